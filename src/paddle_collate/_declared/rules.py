"""The rules that users write inside `Annotated`. They are plain, checked values."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from .._errors import CollateTypeError, CollateValueError, brief
from .._paddle import dtype_name

# A field's name or position; for a nested field, a tuple of them or "outer.inner".
FieldName: TypeAlias = str | int | tuple[str | int, ...]
Sizes: TypeAlias = int | tuple[int, ...]


def as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if issubclass(value.__class__, (tuple, list)) else (value,)


@dataclass(frozen=True, repr=False)
class Rule:
    """Base class of the rules."""

    def __repr__(self) -> str:
        arguments = [
            ("" if field.default is dataclasses.MISSING else f"{field.name}=") + brief(value)
            for field in sorted(dataclasses.fields(self), key=lambda field: bool(field.kw_only))
            if repr(value := getattr(self, field.name)) != repr(field.default)
        ]
        return f"{type(self).__name__}({', '.join(arguments)})"

    def _require(self, holds: bool, expectation: str) -> None:
        if not holds:
            raise CollateValueError(f"{self!r} is wrong: {expectation}")

    def _require_ints(self, name: str, least: int | None, count: int) -> None:
        values = as_tuple(getattr(self, name))
        whole = all(issubclass(value.__class__, (int, np.integer)) for value in values)
        self._require(whole and bool(values), f"{name} takes integers")
        self._require(least is None or min(values) >= least, f"{name} must be {least} or more")
        self._require(len(values) in (1, count), f"{name} needs one value, or one per axis")


@dataclass(frozen=True, repr=False)
class ArrayRule(Rule):
    """A rule that gives an array or a Tensor. `dtype` is a NumPy or Paddle dtype, or its name."""

    _: KW_ONLY
    dtype: object = None

    def __post_init__(self) -> None:
        dtype: Any = dtype_name(self.dtype) or self.dtype
        if dtype is not None and str(dtype) != "bfloat16":
            try:
                dtype = str(np.dtype(dtype))
            except TypeError:
                raise CollateTypeError(f"{self!r} is wrong: that is no dtype") from None
        object.__setattr__(self, "dtype", dtype)  # a name, which pickles and compares plainly


@dataclass(frozen=True, repr=False)
class Stack(ArrayRule):
    """Stack equal shapes on a new first axis. This is the default for an array field."""

    dtype: object = None


@dataclass(frozen=True, repr=False)
class Pad(ArrayRule):
    """Pad the samples' `axis`, or tuple of axes, with `value`, then stack.

    Args:
        side: where the padding goes.
        multiple_of: round the longest length up to a multiple of this.
        to: pad to this size, not to the longest. A longer sample is an error unless `truncate`.
        truncate: cut the end off samples that are longer than the padded size.
        like: take the size and the side of this other padded field.
    """

    value: object = 0
    _: KW_ONLY
    axis: Sizes = 0
    side: Literal["left", "right"] = "right"
    multiple_of: Sizes = 1
    to: Sizes | None = None
    truncate: bool = False
    like: FieldName | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        axes = as_tuple(self.axis)
        self._require(np.isscalar(self.value), "the pad value must be one number or string")
        self._require(self.side in ("left", "right"), "side is 'left' or 'right'")
        self._require_ints("axis", None, len(axes))
        self._require(len(set(axes)) == len(axes), "an axis is named twice")
        self._require_ints("multiple_of", 1, len(axes))
        if self.like is not None:
            self._require(self.to is None and self.multiple_of == 1, "like already sets the size")
        elif self.to is None:
            self._require(not self.truncate, "truncate needs a size to cut to: to= or like=")
        else:
            self._require_ints("to", 0, len(axes))
            pairs = zip(self.per_axis(self.to), self.per_axis(self.multiple_of))
            self._require(not any(to % n for to, n in pairs), "to is no multiple of multiple_of")

    def per_axis(self, sizes: Sizes) -> tuple[int, ...]:
        """`sizes` with one entry for each padded axis."""
        values = tuple(map(int, as_tuple(sizes)))
        return values * (len(as_tuple(self.axis)) // len(values))


@dataclass(frozen=True, repr=False)
class Concat(ArrayRule):
    """Join the samples along their own `axis`.

    Args:
        shift_by: add each sample's offset in this other concatenated field to its values.
    """

    axis: int = 0
    _: KW_ONLY
    shift_by: FieldName | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(np.isscalar(self.axis), "axis takes one integer")
        self._require_ints("axis", None, 1)


@dataclass(frozen=True, repr=False)
class Measure(ArrayRule):
    """A rule whose field is not read from the samples, but describes another `field`."""

    field: FieldName


@dataclass(frozen=True, repr=False)
class Mask(Measure):
    """True where the padded `field` holds real values. Its axes: the batch, then the padded."""


@dataclass(frozen=True, repr=False)
class Lengths(Measure):
    """The true lengths of the padded `field`: one per sample, or one per sample and axis."""


@dataclass(frozen=True, repr=False)
class Offsets(Measure):
    """The batch size + 1 boundaries between the samples of the concatenated `field`."""


@dataclass(frozen=True, repr=False)
class From(Rule):
    """Read the field from this key, attribute or position of each sample."""

    key: Hashable


@dataclass(frozen=True, repr=False)
class Using(Rule):
    """Collate the field with `fn`, whose result must be of the declared class."""

    fn: Callable[[list[Any]], object]

    def __post_init__(self) -> None:
        self._require(callable(self.fn), "it takes a collate function")
