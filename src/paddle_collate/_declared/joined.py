"""Concatenated fields: the fields that describe them, and splitting them again."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from operator import sub
from typing import Any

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
from .._memory import Array, DType
from .._paddle import to_array, to_tensor
from .fields import Field, Layouts, Measured, Splitting, axes_alike, layout_of
from .shapes import Path
from .targets import Target


class Boundaries:
    """Where a concatenated field's samples lie in one batch."""

    __slots__ = ("filling", "lengths", "size")

    def __init__(self, lengths: list[int], size: int, filling: Filling | None) -> None:
        self.lengths = lengths
        self.size = size  # of the joined axis, with its padding
        self.filling = filling  # if the samples lie in rows

    def starts(self) -> list[int]:
        """Without rows, the end of the last sample follows."""
        return self.filling.starts if self.filling else _offsets(self.lengths)


@dataclass
class Concatenated(Field):
    """A field with the rule `Concat`. It leaves its `Boundaries` in the layouts, under `path`."""

    path: Path
    target: Target
    axis: int
    padder: Padder | None  # for `to`
    first: Padder | None  # whose value is `first`
    rows: int | None = None
    # Set once all fields are linked.
    shift_by: Concatenated | None = None
    like: Concatenated | None = None
    offsets: Measured | None = None
    lengths: Measured | None = None

    def collate(self, samples: Sequence[Any], layouts: Layouts) -> Any:
        target, axis, padder = self.target, self.axis, self.padder
        try:
            pads_last = self.shift_by or self.rows
            batch, lengths = concat(samples, axis, target.dtype, None if pads_last else padder)
        except CollateError as error:
            raise target.shapes.blamed(error, samples, layouts, self.joining) from None
        if self.like:
            self._require_same(lengths, self.like.path, layouts)
        is_empty = padder and target.dtype is None and not batch.shape[axis]
        if padder and is_empty and not any(hasattr(sample, "dtype") for sample in samples):
            batch = batch.astype(np.asarray(padder.value).dtype)  # empty lists say nothing
        if self.shift_by:
            batch = self._shifted(batch, lengths, self.shift_by.path, layouts)
        filling = self._filling(lengths) if self.rows else None
        if padder and not filling:
            batch = self._padded(padder, batch, lengths)
        if self.first:
            batch = self._replace_firsts(self.first, batch, lengths)
        layouts[self.path] = Boundaries(lengths, batch.shape[axis], filling)
        if padder and filling:
            rows = _slices(batch, axis % batch.ndim, _offsets(map(sum, filling.lengths)))
            batch = padder.pad(rows, None, None)[0]
        return target.finish(batch, samples, layouts, self.joining)

    @functools.cached_property
    def joining(self) -> Joining:
        return Joining(bool(self.rows), (self.axis,), self.padder.value if self.padder else 0, True)

    def _filling(self, lengths: list[int]) -> Filling | None:
        if self.rows and self.padder:
            return fill_in_order(lengths, self.rows, self.padder.sizes[0].least)
        return None

    @staticmethod
    def _require_same(lengths: list[int], path: Path, layouts: Layouts) -> None:
        theirs = layout_of(path, path, layouts).lengths
        if lengths != theirs:
            sample = next(i for i, (a, b) in enumerate(zip(lengths, theirs)) if a != b)
            raise CollateValueError(
                f"has length {lengths[sample]}, but {theirs[sample]} in {format_path(path)}, "
                "which it is joined like",
                "Every later sample would be shifted against that field.",
                sample,
            )

    def _shifted(self, batch: Any, lengths: list[int], by: Path, layouts: Layouts) -> Any:
        is_array = batch.__class__ is np.ndarray or kind_of(batch) is Kind.ARRAY
        values = batch if is_array else to_array(batch).copy()
        if not values.size and self.target.dtype is None and values.dtype.kind == "f":
            values = values.astype(np.int64)  # empty lists of indices
        shift(values, self.axis, lengths, layout_of(by, by, layouts).starts())
        return values if is_array else to_tensor(values)

    def _padded(self, padder: Padder, batch: Any, lengths: list[int]) -> Any:
        size, total = padder.sizes[0].least, sum(lengths)
        if total < batch.shape[self.axis]:  # `concat` has padded it
            return batch
        if total > size:
            sample, end = next(each for each in enumerate(accumulate(lengths)) if each[1] > size)
            raise CollateValueError(
                f"ends at {end}, but the field is padded to {size}",
                "Pad to a larger size, or form batches with LengthBatchSampler(packed=True).",
                sample,
            )
        return padder.pad([batch], None, None)[0][0]

    def _replace_firsts(self, first: Padder, batch: Any, lengths: list[int]) -> Any:
        # An empty sample has no first element.
        if lengths := lengths if all(lengths) else list(filter(None, lengths)):
            starts = np.add.accumulate(pack_column([0, *lengths[:-1]], int))
            before = (slice(None),) * (self.axis % batch.ndim)
            if batch.__class__ is np.ndarray or kind_of(batch) is Kind.ARRAY:
                batch[(*before, starts)] = first.fill(batch.dtype)
            else:
                batch[(*before, to_tensor(starts))] = first.tensor_fill(batch)
        return batch

    def split(self, value: Any, splitting: Splitting) -> list[Any] | None:
        value = self.target.squeezed(value)
        parts = self._cut(value, self.axis % max(value.ndim - bool(self.rows), 1), splitting)
        if self.shift_by:
            amounts = self.shift_by.boundaries(splitting).starts()
            parts = [p - n if 0 not in p.shape else p for p, n in zip(parts, amounts)]
            if first := self.first:  # which was written after the shift
                return [self._replace_firsts(first, p, [p.shape[self.axis]]) for p in parts]
        return parts

    def split_alike(self, value: Any, splitting: Splitting, own: Any) -> list[Any] | None:
        value = self.target.squeezed(value)
        rank = (value if own is None else self.target.squeezed(own)).ndim
        ranks = (each - bool(self.rows) for each in (rank, value.ndim))
        return self._cut(value, axes_alike([self.axis], *ranks)[0], splitting)

    def _cut(self, value: Any, axis: int, splitting: Splitting) -> list[Any]:
        """`axis` is that of a sample."""
        if not (self.rows and (filling := self.boundaries(splitting).filling)):
            return _cut(value, axis, self._offsets_in(splitting), is_padded=bool(self.padder))
        if (*value.shape[:1], *value.shape[axis + 1 : axis + 2]) != (self.rows, filling.size):
            raise CollateValueError(
                f"the field has shape {tuple(value.shape)}, "
                f"but its samples lie in {self.rows} rows of {filling.size}"
            )
        value = value.detach() if kind_of(value) is Kind.TENSOR else value
        return [value[(row, *[slice(None)] * axis, part)] for row, part in filling.places()]

    def boundaries(self, splitting: Splitting) -> Boundaries:
        offsets = self._offsets_in(splitting)
        if self.rows and offsets != sorted(offsets):
            raise CollateValueError(f"a length of {format_path(self.path)} is negative")
        lengths = list(map(sub, offsets[1:], offsets))
        return Boundaries(lengths, offsets[-1], self._filling(lengths))

    def _offsets_in(self, splitting: Splitting) -> list[int]:
        if (offsets := splitting.values(self.offsets)) is not None:
            return list(map(int, offsets.tolist()))
        if (lengths := splitting.values(self.lengths)) is not None:
            return _offsets(map(int, lengths.tolist()))
        if self.like:
            return self.like._offsets_in(splitting)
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
        return _cut(value, 0, _offsets(counts.tolist()), is_padded=False)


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


def _offsets(lengths: Iterable[int]) -> list[int]:
    return list(accumulate(lengths, initial=0))


def offsets_of(boundaries: Boundaries, dtype: DType | None) -> Array:
    return _as(pack_column(boundaries.starts(), int), dtype)


def joined_lengths(boundaries: Boundaries, dtype: DType | None) -> Array:
    return _as(pack_column(boundaries.lengths, int), dtype)


def positions_of(boundaries: Boundaries, dtype: DType | None) -> Array:
    positions = _pieces(boundaries).positions()
    return _as(positions if boundaries.filling else positions[0], dtype)


def segments_of(boundaries: Boundaries, dtype: DType | None) -> Array:
    segments = _pieces(boundaries).segments()
    return _as(segments if boundaries.filling else segments[0], dtype)


def _pieces(boundaries: Boundaries) -> Pieces:
    if filling := boundaries.filling:
        return Pieces(filling.lengths, filling.size, count_on=True)
    return Pieces([boundaries.lengths], boundaries.size)


def _as(values: Array, dtype: DType | None) -> Array:
    try:
        return values if dtype is None else cast(values, dtype)
    except CollateError as error:
        blame_whole(error, "the field")
        raise
