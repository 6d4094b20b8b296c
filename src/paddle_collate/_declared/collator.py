"""`Collator`: one declaration that is both a batch's static type and its recipe."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from .._containers import part_of
from .._default.collate import as_samples
from .._errors import (
    CollateError,
    CollateTypeError,
    CollateValueError,
    NothingLeftError,
    brief,
    raised_on,
    renumber,
)
from .._kernels.operands import values_of
from .._memory import Array
from .fields import Layouts, Path
from .reader import read_declaration
from .rules import Rule

_BatchT_co = TypeVar("_BatchT_co", covariant=True)


class Collator(Generic[_BatchT_co]):
    """A collate function that returns exactly the type `Batch`.

    >>> from typing import Annotated, TypedDict
    >>> from numpy import bool_, int64
    >>> from numpy.typing import NDArray
    >>> from paddle_collate import Mask, Pad
    >>> class Batch(TypedDict):
    ...     ids: Annotated[NDArray[int64], Pad(0)]
    ...     mask: Annotated[NDArray[bool_], Mask("ids")]
    >>> Collator(Batch)([{"ids": [5, 6]}, {"ids": [7]}])["ids"].tolist()
    [[5, 6], [7, 0]]

    Args:
        Batch: a TypedDict, NamedTuple, dataclass or `tuple[...]`, nested at will. Without it,
            every field that has no rule gets the default.
        rules: sets or replaces rules by field name, for values known only at run time.
        types: how a class collates, at any depth.
        skip_none: drop samples that are `None`.

    Raises:
        CollateError: if the declaration is wrong.
    """

    def __init__(
        self,
        Batch: Any = None,
        *,
        rules: Mapping[Any, Rule | Sequence[Rule]] | None = None,
        types: Mapping[Any, Callable[[list[Any]], object]] | None = None,
        skip_none: bool = False,
    ) -> None:
        for cls, fn in (types or {}).items():
            if not isinstance(cls, type) or not callable(fn):
                raise CollateTypeError(f"types= maps classes to functions, not {brief({cls: fn})}")
        caller = sys._getframe(1)  # pyright: ignore[reportPrivateUsage]
        self._root, uses_functions = read_declaration(
            Batch, rules or {}, dict(types or {}), caller.f_locals
        )
        self._makes_own_arrays = not (uses_functions or types)  # the loader need not check
        self._skip_none = skip_none
        options = {"rules": rules, "types": types, "skip_none": skip_none}
        arguments = [f"{name}={value!r}" for name, value in options.items() if value]
        if Batch is not None:
            arguments.insert(0, repr(Batch) if hasattr(Batch, "__origin__") else _name(Batch))
        self._repr = f"Collator({', '.join(arguments)})"

    def __call__(self, batch: Sequence[Any], /) -> _BatchT_co:
        """Collate the samples, or raise a `CollateError` that names the field and the sample."""
        samples = batch if batch.__class__ is list and batch else as_samples(batch)
        collate = self._collate_present if self._skip_none else self._root.collate
        try:
            result: _BatchT_co = collate(samples, {})
        except CollateError as error:
            raised_on(error, samples)
            raise
        return result

    def _collate_present(self, samples: Sequence[Any], layouts: Layouts) -> Any:
        kept = [position for position, sample in enumerate(samples) if sample is not None]
        if not kept:
            raise NothingLeftError(
                f"all {len(samples)} samples are None, so skip_none leaves nothing to collate",
                "paddle_collate.DataLoader skips such a batch.",
            )
        try:
            return self._root.collate([samples[position] for position in kept], layouts)
        except CollateError as error:
            renumber(error, kept)
            raise

    def decollate(self, batch: Any) -> list[Any]:
        """Split a batch into its samples.

        Padding is removed where the batch has a mask or lengths, and concatenation is undone by
        its offsets. Those fields themselves are left out.
        """

        def lookup(path: Path) -> Array | None:
            value = batch
            for key in path:
                value = part_of(value, key)
                if value is None:
                    return None
            return values_of(value)

        samples = self._root.split(batch, lookup)
        if samples is None:
            raise CollateValueError("no field of the batch says how many samples it holds")
        return samples

    def __repr__(self) -> str:
        return self._repr


def _name(form: Any) -> str:
    return str(getattr(form, "__name__", form))
