"""The leaves of a declaration. Each collates one field, and can split it again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from operator import getitem
from typing import Any, TypeAlias

import numpy as np

from .._containers import per_sample
from .._default.collate import TypeRules, collate, rule_for
from .._default.split import Splitter, rows_of
from .._errors import (
    CollateError,
    CollateTypeError,
    CollateValueError,
    blame_whole,
    describe,
    format_path,
)
from .._kernels.concat import concat, shift
from .._kernels.numbers import BOOL
from .._kernels.operands import values_of
from .._kernels.pad import Extent, Padder, mask_of, real_parts
from .._kernels.stack import stack
from .._kinds import kind_of
from .._memory import Array
from .._paddle import to_array, to_tensor
from .entries import Entry
from .rules import Lengths, Mask, Measure
from .targets import Target

Path: TypeAlias = tuple[Any, ...]
# What ragged fields leave for the fields that refer to them: an Extent, or offsets.
Layouts: TypeAlias = dict[Path, Any]
# Gives another field of the batch that is being split, as an array; None if it is absent.
Lookup: TypeAlias = Callable[[Path], "Array | None"]


class Field:
    def collate(self, samples: Sequence[Any], layouts: Layouts) -> Any:
        raise NotImplementedError

    def split(self, value: Any, lookup: Lookup) -> list[Any] | None:
        """One entry per sample, or None if `value` has no batch axis."""
        return Splitter(value, True, True, None).split(value, 0)


@dataclass
class Default(Field):
    types: TypeRules
    depth: int

    def collate(self, samples: Sequence[Any], layouts: Layouts) -> Any:
        return collate(samples, self.types, self.depth)


@dataclass
class Kept(Field):
    entry: Entry

    def collate(self, samples: Sequence[Any], layouts: Layouts) -> Any:
        return per_sample(self.entry.conform_all(samples))

    def split(self, value: Any, lookup: Lookup) -> list[Any] | None:
        return list(value)


@dataclass
class Custom(Field):
    """A user's function, from `Using` or else from `types`, held to the declared type."""

    fn: Callable[[list[Any]], Any] | None
    types: TypeRules
    declared: str
    classes: tuple[type, ...]
    target: Target | None

    def collate(self, samples: Sequence[Any], layouts: Layouts) -> Any:
        fn = self.fn or rule_for(samples, self.types)
        if fn is None:
            raise CollateTypeError(
                f"{describe(samples[0])}, and nothing says how to make {self.declared} of it",
                "Give the field a function with Using(), or the class one with types=.",
                0,
            )
        return self.conform(fn(list(samples)), len(samples))

    def conform(self, batch: Any, count: int) -> Any:
        if self.target and kind_of(batch) in ("array", "tensor"):
            try:
                return self.target.convert(batch)
            except CollateError as error:
                blame_whole(error, "the function's result")
                raise
        if list in self.classes and batch.__class__ is list and len(batch) == count:
            return per_sample(batch)
        if not isinstance(batch, self.classes):
            raise CollateTypeError(
                f"the function's result {describe(batch)}, "
                f"but the field is declared as {self.declared}"
            )
        return batch


@dataclass
class Stacked(Field):
    target: Target
    custom: Custom | None  # if there are `types`

    def collate(self, samples: Sequence[Any], layouts: Layouts) -> Any:
        if self.custom and (fn := rule_for(samples, self.custom.types)):
            return self.custom.conform(fn(list(samples)), len(samples))
        return self.target.finish(stack(samples, self.target.dtype))


@dataclass
class Padded(Field):
    path: Path
    target: Target
    padder: Padder
    to: tuple[int, ...] | None
    like: Padded | None = None
    mask: Path | None = None
    lengths: Path | None = None

    def collate(self, samples: Sequence[Any], layouts: Layouts) -> Any:
        to = layout_of(self.like.path, layouts).sizes if self.like else self.to
        batch, layouts[self.path] = self.padder.pad(samples, self.target.dtype, to)
        return self.target.finish(batch)

    def split(self, value: Any, lookup: Lookup) -> list[Any] | None:
        axes = [axis % (value.ndim - 1) for axis in self.padder.axes]
        sizes = [value.shape[axis + 1] for axis in axes]
        lengths = self._true_lengths(axes, lookup)
        borrowed, leader = lengths is None, self.like
        while leader and lengths is None:
            lengths, leader = leader._true_lengths(axes, lookup), leader.like
        if lengths is None:
            return rows_of(value, True)
        parts = real_parts(Extent(axes, sizes, lengths, self.padder.left))
        if borrowed and not self._only_padding_outside(value, parts):
            return rows_of(value, True)  # the other field's lengths are not this one's
        return list(map(getitem, rows_of(value, True), parts))

    def _true_lengths(self, axes: list[int], lookup: Lookup) -> list[list[int]] | None:
        if self.lengths is not None and (lengths := lookup(self.lengths)) is not None:
            by_axis: list[list[int]] = lengths.reshape(len(lengths), -1).T.astype(int).tolist()
            return by_axis
        if self.mask is None or (mask := lookup(self.mask)) is None:
            return None
        if mask.ndim == 2:
            return [mask.astype(bool, copy=False).sum(1).tolist()]
        counts = [
            np.count_nonzero(mask.any(tuple({*range(1, mask.ndim)} - {axis})), axis=1).tolist()
            for axis in range(1, mask.ndim)
        ]
        return [counts[sorted(axes).index(axis)] for axis in axes]

    def _only_padding_outside(self, value: Any, parts: list[tuple[slice, ...]]) -> bool:
        values = values_of(value)
        fill = self.padder.fill(values.dtype)
        real = (values != fill) & ((values == values) | (fill == fill))  # NaN pads too
        return bool(real.sum() == sum(row[part].sum() for row, part in zip(real, parts)))


@dataclass
class Concatenated(Field):
    path: Path
    target: Target
    axis: int
    shift_by: Concatenated | None = None
    offsets: Path | None = None

    def collate(self, samples: Sequence[Any], layouts: Layouts) -> Any:
        batch, offsets = concat(samples, self.axis, self.target.dtype)
        layouts[self.path] = offsets
        if self.shift_by:
            amounts = layout_of(self.shift_by.path, layouts)
            values = batch if kind_of(batch) == "array" else to_array(batch).copy()
            if not values.size and self.target.dtype is None and values.dtype.kind == "f":
                values = values.astype(np.int64)  # empty lists of indices
            shift(values, self.axis, offsets, amounts)
            batch = values if kind_of(batch) == "array" else to_tensor(values)
        return self.target.finish(batch)

    def split(self, value: Any, lookup: Lookup) -> list[Any] | None:
        before = (slice(None),) * (self.axis % value.ndim)
        value = value.detach() if kind_of(value) == "tensor" else value
        bounds = pairwise(self._offsets(lookup))
        parts = [value[(*before, slice(start, end))] for start, end in bounds]
        if self.shift_by:
            amounts = self.shift_by._offsets(lookup)
            return [p - n if 0 not in p.shape else p for p, n in zip(parts, amounts)]
        return parts

    def _offsets(self, lookup: Lookup) -> list[int]:
        offsets = None if self.offsets is None else lookup(self.offsets)
        if offsets is None:
            raise CollateValueError(
                f"the batch does not say where the samples of {format_path(self.path)} begin",
                "Add a field with Offsets() of it to the declaration.",
            )
        return list(map(int, offsets))


@dataclass
class Measured(Field):
    """A mask, lengths or offsets. It reads no samples."""

    target: Target
    rule: type[Measure]
    source: Path = ()

    def collate(self, samples: Sequence[Any], layouts: Layouts) -> Any:
        layout, dtype = layout_of(self.source, layouts), self.target.dtype
        if self.rule is Mask:
            return self.target.finish(mask_of(layout, BOOL if dtype is None else dtype))
        if self.rule is Lengths:
            layout = layout.lengths[0] if len(layout.axes) == 1 else list(zip(*layout.lengths))
        return self.target.finish(stack(layout, dtype))


def layout_of(path: Path, layouts: Layouts) -> Any:
    if path not in layouts:
        raise CollateValueError(
            f"it refers to {format_path(path)}, which no sample has",
            "Declare this field as optional too.",
        )
    return layouts[path]
