"""CollateError, and how a failure finds and names the sample to blame."""

# The functions here are the error's own workings, kept out of its public members.
# pyright: reportPrivateUsage=false

from __future__ import annotations

import reprlib
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

MAX_DEPTH = 64
SAME_KIND_ADVICE = "Give every sample the same kind of value, or declare the field as a list."
RAGGED_ADVICE = "To batch different lengths, declare the field with Pad() in a Collator."

_repr = reprlib.Repr()
_repr.maxstring = _repr.maxother = 80


def brief(value: object) -> str:
    """A user's value as bounded text, with control characters escaped."""
    return printable(_repr.repr(value))


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def format_path(path: Sequence[object]) -> str:
    return "".join(f"[{brief(key)}]" for key in path)


class CollateError(Exception):
    """Samples that cannot be batched faithfully, or a wrong declaration.

    Each is also a `TypeError`, `ValueError`, `KeyError` or `RuntimeError`.

    >>> from paddle_collate import default_collate_fn
    >>> try:
    ...     default_collate_fn([{"x": 1}, {"x": 2}, {"x": None}])
    ... except CollateError as error:
    ...     error.path, error.sample
    (('x',), 2)

    Attributes:
        path: the keys and positions that lead to the field; empty for the whole sample.
        sample: the odd sample's position in the batch, if one is to blame.
        index: that sample's index in the dataset, if a `DataLoader` read it.
    """

    path: tuple[Any, ...]
    sample: int | None
    index: Any

    def __init__(
        self,
        problem: str,
        advice: str = "",
        sample: int | None = None,
        usual: tuple[int, str] | None = None,
    ) -> None:
        super().__init__(problem)
        self.path = ()
        self.sample = sample
        self.index = None
        self._problem = problem
        self._advice = advice
        self._usual = usual
        self._batch_ids: list[int] = []

    def __str__(self) -> str:
        text = self._sentence("sample")
        if self.path:
            text = f"{format_path(self.path)}: {text}"
        if self.index is not None:
            text += f" Sample {self.sample} is dataset index {brief(self.index)}."
        return f"{text} {self._advice}".rstrip()

    def _sentence(self, noun: str) -> str:
        subject = "" if self.sample is None else f"{noun} {self.sample} "
        contrast = f" but {noun} {self._usual[0]} {self._usual[1]}" if self._usual else ""
        return f"{subject}{self._problem}{contrast}."


def place_under(error: CollateError, *keys: object) -> None:
    """Record that the field lies below `keys`."""
    error.path = (*keys, *error.path)


def renumber(error: CollateError, positions: Sequence[int]) -> None:
    """Name samples by `positions`, after some were left out of the batch."""
    if error.sample is not None:
        error.sample = positions[error.sample]
    if error._usual:
        error._usual = (positions[error._usual[0]], error._usual[1])


def raised_on(error: CollateError, batch: Sequence[object]) -> None:
    """Remember which objects were collated."""
    error._batch_ids = list(map(id, batch))


def locate(error: CollateError, samples: Sequence[object], indices: Sequence[object]) -> None:
    """Set `index` if the odd sample is one of `samples`, however they were filtered or sorted.

    A copy that a user's function made could be that of any sample, so it gets no index.
    """
    if error.sample is None or error.sample >= len(error._batch_ids):
        return
    blamed, ids = error._batch_ids[error.sample], list(map(id, samples))
    if error._batch_ids == ids:
        error.index = indices[error.sample]
    elif blamed in ids:
        position = ids.index(blamed)
        # Python shares these, so a value that the function computed may be another sample too.
        is_shared = isinstance(samples[position], (int, str, type(None)))
        if not is_shared or not Counter(error._batch_ids) - Counter(ids):
            error.index = indices[position]


def blame_whole(error: CollateError, subject: str) -> None:
    """Record that no one sample is to blame, but `subject`."""
    if error.sample is not None:
        error._problem, error.sample, error._usual = f"{subject} {error._problem}", None, None


def blame_entries(error: CollateError, sample: int) -> None:
    """Record that the values that clashed are the entries of one sample."""
    error._problem = f"holds a list in which {error._sentence('entry')[:-1]}"
    error._usual = None
    error.sample = sample
    if error._advice is RAGGED_ADVICE:
        error._advice = "Give its entries one shape, or name all axes that differ in Pad(axis=...)."


def blame_source(error: CollateError, key: object, sample: int) -> None:
    """Record that what is wrong is the field `key` of one sample, of several that are stacked."""
    error._problem, error._usual, error.sample = f"in {brief(key)} {error._problem}", None, sample


def blame_part(error: CollateError, key: object) -> None:
    """Record that what is wrong is the part `key` of a value that is kept as it is."""
    part = format_path([key])
    error._problem = (
        part + error._problem if error._problem[0] == "[" else f"{part} {error._problem}"
    )


class CollateTypeError(CollateError, TypeError):
    pass


class CollateValueError(CollateError, ValueError):
    pass


class CollateKeyError(CollateError, KeyError):
    pass


class CollateRuntimeError(CollateError, RuntimeError):
    pass


class MixedKindsError(CollateTypeError, ValueError):
    """Paddle raises either built-in here, depending on which kind comes first."""


class UnknownFieldError(CollateKeyError, ValueError):
    """A declaration names a field that it does not have."""


class EmptyBatchError(CollateValueError, IndexError):
    """Paddle fails on `batch[0]`."""


class NothingLeftError(CollateValueError):
    """`skip_none` dropped every sample. The loader moves on to the next batch."""


def odd_and_usual(traits: Sequence[Hashable]) -> tuple[int, int]:
    """The first sample that differs from most, and the first that is like most.

    On a tie the earlier trait is the usual one, but None never wins a tie.
    """
    counts = Counter(traits)
    usual = max(counts, key=lambda trait: (counts[trait], trait is not None))
    return next(i for i, trait in enumerate(traits) if trait != usual), traits.index(usual)


def describe(value: object) -> str:
    return "is None" if value is None else f"has type {printable(type(value).__name__)}"


def mixed_kinds(samples: Sequence[object], kinds: Sequence[Hashable]) -> CollateError:
    odd, usual = odd_and_usual([None if s is None else kind for s, kind in zip(samples, kinds)])
    return MixedKindsError(
        describe(samples[odd]),
        SAME_KIND_ADVICE,
        odd,
        (usual, describe(samples[usual])),
    )


def unequal_shapes(
    shapes: Sequence[Sequence[int]], advice: str, traits: Sequence[Hashable] | None = None
) -> CollateError:
    """`traits` is the part of each shape that has to agree; by default, all of it."""
    odd, usual = odd_and_usual(traits or [tuple(shape) for shape in shapes])
    return CollateValueError(
        f"has shape {tuple(shapes[odd])}", advice, odd, (usual, f"has {tuple(shapes[usual])}")
    )


def too_deep(sample: int | None = None) -> CollateError:
    problem = f"is nested more than {MAX_DEPTH} levels deep, or contains itself"
    if sample is None:
        problem = f"the data {problem}"
    return CollateRuntimeError(problem, "Flatten it, or remove the cycle.", sample)
