"""CollateError, and how a failure finds and names the sample to blame."""

from __future__ import annotations

import reprlib
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

MAX_DEPTH = 64
SAME_KIND_ADVICE = "Give every sample the same kind of value, or declare the field as a list."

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

    def under(self, *keys: object) -> None:
        """Record that the field lies below `keys`."""
        self.path = (*keys, *self.path)

    def renumber(self, positions: Sequence[int]) -> None:
        """Name samples by `positions`, after some were left out of the batch."""
        if self.sample is not None:
            self.sample = positions[self.sample]
        if self._usual:
            self._usual = (positions[self._usual[0]], self._usual[1])

    def raised_on(self, batch: Sequence[object]) -> None:
        """Remember which objects were collated, for `locate`."""
        self._batch_ids = list(map(id, batch))

    def locate(self, samples: Sequence[object], indices: Sequence[object]) -> None:
        """Set `index`, even if a user's function filtered or sorted `samples` on the way."""
        if self.sample is None or self.sample >= len(self._batch_ids):
            return
        blamed, ids = self._batch_ids[self.sample], list(map(id, samples))
        if self._batch_ids != ids and blamed in ids:
            self.index = indices[ids.index(blamed)]
        elif len(self._batch_ids) == len(ids):
            self.index = indices[self.sample]

    def whole(self, subject: str) -> None:
        """Record that no one sample is to blame, but `subject`."""
        if self.sample is not None:
            self._problem, self.sample, self._usual = f"{subject} {self._problem}", None, None

    def inside(self, sample: int) -> None:
        """Record that the values that clashed are the entries of one sample."""
        self._problem = f"holds a list in which {self._sentence('entry')[:-1]}"
        self._usual = None
        self.sample = sample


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
