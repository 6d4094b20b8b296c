"""Concatenated fields: the fields that describe them, and splitting them again."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from operator import sub
from typing import Any, NamedTuple

import numpy as np

from .._errors import (
    CollateError,
    CollateTypeError,
    CollateValueError,
    blame_whole,
    describe,
    format_path,
)
from .._kernels.casts import cast
from .._kernels.concat import concat, shift
from .._kernels.numbers import pack_column
from .._kernels.operands import values_of
from .._kernels.pad import Padder
from .._kernels.pieces import Pieces
from .._kernels.ragged import Joining
from .._kernels.rows import Filling, fill_in_order
from .._kinds import Kind, kind_of
from .._memory import Array, DType, empty
from .._paddle import to_array, to_tensor
from .fields import Field, Layouts, Measured, Splitting, axes_alike, layout_of
from .shapes import Path
from .targets import Target


class Joints(NamedTuple):
    offsets: list[int]  # one more than there are samples
    size: int  # of the joined axis, with its padding
    filling: Filling | None = None  # if the samples lie in rows. `offsets` leave the gaps out.

    @property
    def starts(self) -> list[int]:
        return self.filling.starts if self.filling else self.offsets


@dataclass
class Concatenated(Field):
    path: Path
    target: Target
    axis: int
    padder: Padder | None  # for `to`
    first: Padder | None  # whose value is `first`
    rows: int | None = None
    shift_by: Concatenated | None = None
    like: Concatenated | None = None
    offsets: Measured | None = None
    lengths: Measured | None = None

    def collate(self, samples: Sequence[Any], layouts: Layouts) -> Any:
        try:
            batch, offsets = concat(samples, self.axis, self.target.dtype)
        except CollateError as error:
            raise self.target.outline.blamed(error, samples, layouts, self.joining) from None
        if self.like:
            self._require_same(offsets, self.like.path, layouts)
        hollow = not offsets[-1] and not any(hasattr(sample, "dtype") for sample in samples)
        if hollow and self.padder and self.target.dtype is None:
            batch = batch.astype(np.asarray(self.padder.value).dtype)  # empty lists say nothing
        if self.shift_by:
            amounts = layout_of(self.shift_by.path, self.shift_by.path, layouts).starts
            values = batch if kind_of(batch) is Kind.ARRAY else to_array(batch).copy()
            if not values.size and self.target.dtype is None and values.dtype.kind == "f":
                values = values.astype(np.int64)  # empty lists of indices
            shift(values, self.axis, offsets, amounts)
            batch = values if kind_of(batch) is Kind.ARRAY else to_tensor(values)
        filling = self._filling(offsets)
        if self.padder and not filling:
            batch = self._pad(self.padder, batch, offsets)
        if self.first:
            batch = self._replace_firsts(self.first, batch, offsets)
        layouts[self.path] = Joints(offsets, batch.shape[self.axis], filling)
        if self.padder and filling:
            ends = list(accumulate(map(sum, filling.lengths), initial=0))
            batch = self.padder.pad(_slices(batch, self.axis % batch.ndim, ends), None, None)[0]
        return self.target.finish(batch, samples, layouts, self.joining)

    @functools.cached_property
    def joining(self) -> Joining:
        return Joining(bool(self.rows), (self.axis,), self.padder.value if self.padder else 0, True)

    def _filling(self, offsets: list[int]) -> Filling | None:
        if self.rows and self.padder:
            return fill_in_order(offsets, self.rows, self.padder.sizes[0].least)
        return None

    @staticmethod
    def _require_same(offsets: list[int], path: Path, layouts: Layouts) -> None:
        theirs = layout_of(path, path, layouts).offsets
        if offsets != theirs:
            sample = next(i for i, (a, b) in enumerate(zip(offsets[1:], theirs[1:])) if a != b)
            own, other = (each[sample + 1] - each[sample] for each in (offsets, theirs))
            raise CollateValueError(
                f"has length {own}, but {other} in {format_path(path)}, which it is joined like",
                "Every later sample would be shifted against that field.",
                sample,
            )

    def _pad(self, padder: Padder, batch: Any, offsets: list[int]) -> Any:
        size = padder.sizes[0].least
        if offsets[-1] > size:
            sample = next(i for i, end in enumerate(offsets[1:]) if end > size)
            raise CollateValueError(
                f"ends at {offsets[sample + 1]}, but the field is padded to {size}",
                "Pad to a larger size, or form batches with LengthBatchSampler(packed=True).",
                sample,
            )
        if batch.__class__ is not np.ndarray or batch.dtype.kind not in "bif":
            return padder.pad([batch], None, None)[0][0]
        axis, shape = self.axis % batch.ndim, list(batch.shape)
        shape[axis] = size
        out, before = empty(tuple(shape), batch.dtype), (slice(None),) * axis
        out[(*before, slice(offsets[-1]))] = batch
        out[(*before, slice(offsets[-1], None))] = padder.fill(batch.dtype)
        return out

    def _replace_firsts(self, first: Padder, batch: Any, offsets: list[int]) -> Any:
        starts = list(dict.fromkeys(offsets))[:-1]  # an empty sample has none
        if starts:
            is_tensor = kind_of(batch) is Kind.TENSOR
            value = first.tensor_fill(batch) if is_tensor else first.fill(batch.dtype)
            where = pack_column(starts, int)
            before = (slice(None),) * (self.axis % batch.ndim)
            batch[(*before, to_tensor(where) if is_tensor else where)] = value
        return batch

    def split(self, value: Any, splitting: Splitting) -> list[Any] | None:
        value = self.target.squeezed(value)
        parts = self._cut(value, self.axis % max(value.ndim - bool(self.rows), 1), splitting)
        if self.shift_by:
            amounts = self.shift_by.joints(splitting).starts
            parts = [p - n if 0 not in p.shape else p for p, n in zip(parts, amounts)]
            if first := self.first:  # which was written after the shift
                return [self._replace_firsts(first, p, [0, p.shape[self.axis]]) for p in parts]
        return parts

    def split_alike(self, value: Any, splitting: Splitting, own: Any) -> list[Any] | None:
        value = self.target.squeezed(value)
        rank = (value if own is None else self.target.squeezed(own)).ndim
        ranks = (each - bool(self.rows) for each in (rank, value.ndim))
        return self._cut(value, axes_alike([self.axis], *ranks)[0], splitting)

    def _cut(self, value: Any, axis: int, splitting: Splitting) -> list[Any]:
        """`axis` is that of a sample."""
        offsets, _, filling = self.joints(splitting)
        if not filling:
            return _cut(value, axis, offsets, is_padded=bool(self.padder))
        if (*value.shape[:1], *value.shape[axis + 1 : axis + 2]) != (self.rows, filling.size):
            raise CollateValueError(
                f"the field has shape {tuple(value.shape)}, "
                f"but its samples lie in {self.rows} rows of {filling.size}"
            )
        value = value.detach() if kind_of(value) is Kind.TENSOR else value
        return [value[(row, *[slice(None)] * axis, part)] for row, part in filling.places()]

    def joints(self, splitting: Splitting) -> Joints:
        offsets = self.boundaries(splitting)
        if self.rows and offsets != sorted(offsets):
            raise CollateValueError(f"a length of {format_path(self.path)} is negative")
        return Joints(offsets, offsets[-1], self._filling(offsets))

    def boundaries(self, splitting: Splitting) -> list[int]:
        if (offsets := splitting.values(self.offsets)) is not None:
            return list(map(int, offsets.tolist()))
        if (lengths := splitting.values(self.lengths)) is not None:
            return list(accumulate(map(int, lengths.tolist()), initial=0))
        if self.like:
            return self.like.boundaries(splitting)
        raise CollateValueError(
            f"the batch does not say where the samples of {format_path(self.path)} begin",
            f"Add a field with {'' if self.rows else 'Offsets() or '}Lengths() of it to the "
            "declaration.",
        )


@dataclass
class Counted(Field):
    """An added field that holds all samples' rows, of which each has as many as `counts` says."""

    counts: Any
    path: Path  # of the counts

    def split(self, value: Any, splitting: Splitting) -> list[Any] | None:
        is_values = kind_of(self.counts) in (Kind.ARRAY, Kind.TENSOR, Kind.SEQUENCE)
        counts = values_of(self.counts if is_values else None)
        if counts.ndim != 1 or (
            counts.size and (counts.dtype.kind not in "iu" or counts.min() < 0)
        ):
            raise CollateTypeError(
                f"like= names {format_path(self.path)}, which is not declared as ragged, and holds "
                "no count for each sample"
            )
        if not (kind_of(value) is Kind.SEQUENCE or getattr(value, "ndim", False)):
            raise CollateTypeError(f"the field {describe(value)}, which has no rows to count")
        return _cut(value, 0, list(accumulate(counts.tolist(), initial=0)), is_padded=False)


def _cut(value: Any, axis: int, offsets: list[int], is_padded: bool) -> list[Any]:
    size = value.shape[axis] if axis else len(value)
    ends = offsets[-1] == size or (is_padded and offsets[-1] <= size)
    if offsets[0] or not ends or offsets != sorted(offsets):
        raise CollateValueError(
            f"the field has {size} elements, but its offsets or lengths say {offsets[-1]}"
        )
    return _slices(value.detach() if kind_of(value) is Kind.TENSOR else value, axis, offsets)


def _slices(value: Any, axis: int, offsets: list[int]) -> list[Any]:
    if not axis:
        return [value[start:end] for start, end in pairwise(offsets)]
    before = (slice(None),) * axis
    return [value[(*before, slice(start, end))] for start, end in pairwise(offsets)]


def offsets_of(joints: Joints, dtype: DType | None) -> Array:
    return _as(pack_column(joints.starts, int), dtype)


def joined_lengths(joints: Joints, dtype: DType | None) -> Array:
    offsets = pack_column(joints.offsets, int)
    return _as(offsets[1:] - offsets[:-1], dtype)


def positions_of(joints: Joints, dtype: DType | None) -> Array:
    positions = _pieces(joints).positions()
    return _as(positions if joints.filling else positions[0], dtype)


def segments_of(joints: Joints, dtype: DType | None) -> Array:
    segments = _pieces(joints).segments()
    return _as(segments if joints.filling else segments[0], dtype)


def _pieces(joints: Joints) -> Pieces:
    if joints.filling:
        return Pieces(joints.filling.lengths, joints.filling.size, count_on=True)
    return Pieces([list(map(sub, joints.offsets[1:], joints.offsets))], joints.size)


def _as(values: Array, dtype: DType | None) -> Array:
    try:
        return values if dtype is None else cast(values, dtype)
    except CollateError as error:
        blame_whole(error, "the field")
        raise
