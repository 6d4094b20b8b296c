"""Padding ragged samples to one shape."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from itertools import accumulate, chain, pairwise
from operator import countOf
from typing import Any

import numpy as np

from .._containers import fast_constructor
from .._devices import Tensor
from .._errors import (
    SAME_KIND_ADVICE,
    CollateError,
    CollateValueError,
    MixedKindsError,
    brief,
    describe,
    renumber,
)
from .._kinds import Kind, classes_of, kind_of
from .._memory import LARGE, Array, DType, empty, join_bytes, may_allocate
from .._paddle import dtype_name, is_bfloat16, tensor_dtype, to_tensor
from .casts import NUMBER_KINDS, cast, promote, settle_dtype, to_bfloat16
from .extents import Extent, filler, is_zero, masks_by_length, place, row_masks
from .gathered import Gathered, WideRows, by_column
from .numbers import BOOL, pack_column, pack_rows, packable_dtype
from .operands import join
from .pad_tensors import pad_tensors
from .ragged import Joining, aligned_operands, are_alike, bounding_shape, first_entry_class
from .stack import ROWS

_new_extent = fast_constructor(Extent)
_KEPT_GAPS = 256
_LARGEST_GAP = 256 << 10  # bytes
# The least size of each padded axis in this batch, if other fields have a say in it.
Floors = Sequence[int] | None


class Side(Enum):
    LEFT = "left"
    RIGHT = "right"


@dataclass(eq=False)
class Size:
    """How large a padded axis gets. Fields that are padded alike share one."""

    multiple: int = 1
    least: int = 0
    most: int | None = None


@dataclass
class Padder:
    """Pads the samples' `axes` with `value`, each to its entry of `sizes`, and stacks them."""

    value: Any
    axes: tuple[int, ...]
    sizes: tuple[Size, ...]
    left: bool = False
    truncate: Side | None = None  # where a longer sample is cut
    for_tensor: bool = False
    depth: int = 0  # how many lists lie between the user's sample and what this pads
    _fills: dict[DType, Array] = field(default_factory=dict[DType, Array])

    def __post_init__(self) -> None:
        self.joining = Joining(True, self.axes, self.value)
        self._pads_an_end = self.axes in ((0,), (-1,))

    def pad(
        self, samples: Sequence[Any], dtype: DType | None, floors: Floors
    ) -> tuple[Any, Extent]:
        """The batch, and where its real values lie."""
        padded = self._pad_fast(samples, dtype, floors) or self._pad_slowly(samples, dtype, floors)
        if self.truncate and (uncut := self.lengths(samples)) != list(padded[1].lengths):
            batch, extent = padded
            cut = any(max(along) > size for along, size in zip(uncut, extent.sizes))
            return batch, extent._replace(uncut=uncut if cut else None)
        return padded

    def _pad_fast(
        self, samples: Sequence[Any], dtype: DType | None, floors: Floors
    ) -> tuple[Any, Extent] | None:
        """For samples of one class that are padded on one axis. None where it does not apply."""
        if not self._pads_an_end:
            return None
        if samples.__class__ is not list and self.axes == (0,):
            column = by_column(samples)
            if (lengths := column.lengths()) and (
                result := self._pad_gathered(column, lengths, dtype, floors)
            ):
                return result
        cls = samples[0].__class__
        if countOf(map(type, samples), cls) != len(samples):
            return None
        if cls is np.ndarray:
            return self._pad_arrays(samples, dtype, floors)
        return self._pad_lists(samples, dtype, floors) if cls in ROWS else None

    def _pad_slowly(
        self, samples: Sequence[Any], dtype: DType | None, floors: Floors
    ) -> tuple[Any, Extent]:
        only_lists = classes_of(samples).issubset(ROWS)
        if self.takes_rows and (only_lists or any(s.__class__ in ROWS and s for s in samples)):
            return self._pad_rows(samples, dtype, floors)
        if dtype is None and only_lists and not any(samples):
            dtype = np.asarray(self.value).dtype  # nothing else says what the field holds
        cut = list(map(self._blanked, samples)) if self.truncate else samples
        return self._pad_anything(cut, dtype, floors)

    def _blanked(self, sample: Any) -> Any:
        """A list of numbers with False for what will be cut, so that it cannot widen the dtype."""
        most = self.sizes[0].most if self._pads_an_end else None
        if not most or kind_of(sample) is not Kind.SEQUENCE or len(sample) <= most:
            return sample
        kept, blanks = list(sample)[self._kept(most)], [False] * (len(sample) - most)
        if not all(issubclass(cls, (int, float)) for cls in classes_of(kept)):
            return sample
        return blanks + kept if self.truncate is Side.LEFT else kept + blanks

    @property
    def takes_rows(self) -> bool:
        """Whether a sample that is a list may hold rows of different sizes."""
        return len(self.axes) > 1 and min(self.axes) == 0

    def lengths(self, samples: Sequence[Any]) -> list[list[int]]:
        """On each padded axis. What is wrong with a sample is left for `pad` to say."""
        if self.axes == (0,) and (lengths := by_column(samples).lengths()):
            return [lengths]
        if self.axes == (0,) and classes_of(samples).issubset(ROWS):
            return [list(map(len, samples))]
        shapes = list(map(bounding_shape, samples))
        return [
            [shape[axis] if -len(shape) <= axis < len(shape) else 0 for shape in shapes]
            for axis in self.axes
        ]

    def fill(self, dtype: DType) -> Array:
        """The pad value as a 0-d array of `dtype`."""
        if dtype not in self._fills:
            value = np.asarray([self.value], dtype if dtype.kind in "OT" else None)
            try:
                settle_dtype([value], dtype, True)
                self._fills[dtype] = cast(value, dtype).reshape(())
            except CollateError:
                what = "the pad value " if self.axes else "first="  # which pads no axis
                raise CollateValueError(
                    f"{what}{brief(self.value)} does not fit the field's dtype {dtype}",
                    "Choose another value, or declare a dtype that holds it.",
                ) from None
        return self._fills[dtype]

    def gap_after(self, length: int, dtype: DType) -> memoryview | None:
        """The bytes that pad so many numbers to a fixed size, if that is small and holds them."""
        size = self.sizes[0].least
        if length > size or size * dtype.itemsize > _LARGEST_GAP:
            return None
        return _gaps(self.fill(dtype).tobytes(), size, dtype.itemsize)[length]

    def tensor_fill(self, like: Tensor) -> Tensor:
        if is_bfloat16(like):
            return to_bfloat16(np.asarray(self.value))
        return to_tensor(self.fill(np.dtype(dtype_name(like.dtype))).copy())

    def _size(self, lengths: list[int], nth: int, floors: Floors) -> tuple[int, bool]:
        """The padded size of the nth padded axis, and whether a sample must be cut to it."""
        rule, longest = self.sizes[nth], max(lengths)
        size = longest if longest >= rule.least else rule.least  # `max` takes five times as long
        if floors and floors[nth] > size:
            size = floors[nth]
        size += -size % rule.multiple
        if rule.most is None or size <= rule.most:
            return size, False
        if longest > rule.most and not self.truncate:
            sample = next(i for i, length in enumerate(lengths) if length > rule.most)
            raise CollateValueError(
                f"has length {lengths[sample]} on axis {self.axes[nth] + self.depth}, but the "
                f"field is padded to {'at most ' * (rule.least < rule.most)}{rule.most}",
                "Pad to a larger size, or allow cutting with truncate=True.",
                sample,
            )
        return rule.most, longest > rule.most

    def _kept(self, size: int) -> slice:
        """The part of a longer sample that stays."""
        return slice(-size, None) if self.truncate is Side.LEFT and size else slice(size)

    def _fit(self, rows: Sequence[Any], nth: int, floors: Floors) -> tuple[Any, list[int], int]:
        lengths = list(map(len, rows))
        size, cut = self._size(lengths, nth, floors)
        if cut:
            kept = self._kept(size)
            rows = [row[kept] if length > size else row for row, length in zip(rows, lengths)]
            lengths = list(map(len, rows))
        return rows, lengths, size

    def _filled(self, shape: tuple[int, ...], dtype: DType) -> Array:
        fill = self.fill(dtype)
        if math.prod(shape) < LARGE and is_zero(fill):
            return np.zeros(shape, dtype)
        out = empty(shape, dtype)
        filler(out, fill)(...)
        return out

    def _pad_lists(
        self, rows: Sequence[Any], declared: DType | None, floors: Floors
    ) -> tuple[Array, Extent] | None:
        cls = first_entry_class(rows)
        if (dtype := packable_dtype(cls, declared)) is None:
            return None
        try:
            rows, lengths, size = self._fit(rows, 0, floors)
            out = self._filled((len(rows), size), dtype)
        except CollateError:  # later floats may yet widen the dtype
            return None
        masks, counts = masks_by_length(size, self.left, BOOL), pack_column(lengths, int)

        def write(part: slice, values: Array) -> None:
            out[part][masks[counts[part]]] = values

        if size and pack_rows(rows, cls, dtype, sum(lengths), write):
            return out, self._extent(size, lengths)
        return None

    def _pad_gathered(
        self, rows: Gathered, uncut: list[int], declared: DType | None, floors: Floors
    ) -> tuple[Array, Extent] | None:
        try:
            size, cut = self._size(uncut, 0, floors)
            lengths = [min(length, size) for length in uncut] if cut else uncut
            extent = self._extent(size, lengths)
            if size and (wide := rows.wide_rows(declared)):
                return self._pad_wide(wide, lengths, size, cut), extent
            if not size or (values := rows.joined(declared)) is None:
                return None
            out = self._filled((len(lengths), size, *values.shape[1:]), values.dtype)
        except CollateError:
            return None
        if cut:
            # Each row is a part that stays and a part that is cut, or the other way round.
            parts = [(kept, n - kept) for n, kept in zip(uncut, lengths)]
            order = slice(None, None, -1 if self.truncate is Side.LEFT else 1)
            stays = np.tile([True, False][order], len(parts))
            values = values[stays.repeat(np.array(parts)[:, order].ravel())]
        out[row_masks(lengths, size, self.left)] = values
        return out, extent

    def _pad_wide(self, rows: WideRows, lengths: list[int], size: int, cut: bool) -> Array:
        """One copy, straight from the table."""
        views, width = rows.views, math.prod(rows.trailing)
        if cut:
            kept = self._kept(size * width)
            views = [view[kept] for view in views]
        dtype, shape = views[0].dtype, (len(views), size, *rows.trailing)
        row = size * width * dtype.itemsize
        is_small = row < LARGE and may_allocate(len(views) * row)
        if is_small and (out := self._join_bytes(views, lengths, shape, dtype, row)) is not None:
            return out
        flat_lengths = [length * width for length in lengths]
        return self._interleave(views, flat_lengths, size * width, dtype).reshape(shape)

    def _pad_arrays(
        self, arrays: Sequence[Array], declared: DType | None, floors: Floors
    ) -> tuple[Array, Extent] | None:
        """Arrays that are padded on their first axis, and small enough that each call counts."""
        first = arrays[0]
        dtype, rank = first.dtype, first.ndim
        if not rank or not dtype.isnative or (declared is not None and declared != dtype):
            return None
        if rank != 1 and self.axes != (0,):
            return None
        try:
            arrays, lengths, size = self._fit(arrays, 0, floors)
            trailing = first.shape[1:]
            row = size * math.prod(trailing) * dtype.itemsize
            if not row or (row >= LARGE and len(arrays) > 1):
                return None
            out = None
            # Joining bytes is quickest, but checks only that each array is contiguous.
            is_small = row < LARGE and may_allocate(len(arrays) * row)
            if is_small and dtype.kind in NUMBER_KINDS and are_alike(arrays, dtype, trailing):
                out = self._join_bytes(arrays, lengths, (len(arrays), size, *trailing), dtype, row)
            if out is None:
                out = self._interleave(arrays, lengths, size, dtype)
        except (TypeError, ValueError):
            return None
        return out, self._extent(size, lengths)

    def _extent(self, size: int, lengths: list[int]) -> Extent:
        return _new_extent(((0,), (size,), (lengths,), self.left, None, None))

    def _pieces(self, arrays: Sequence[Any], gaps: Iterable[Any]) -> list[Any]:
        pieces: list[Any] = [None] * (2 * len(arrays))
        pieces[::2], pieces[1::2] = (gaps, arrays) if self.left else (arrays, gaps)
        return pieces

    def _join_bytes(
        self,
        arrays: Sequence[Array],
        lengths: list[int],
        shape: tuple[int, ...],
        dtype: DType,
        row: int,
    ) -> Array | None:
        """`row` is the bytes of one padded sample. None if an array is not contiguous."""
        gaps = _gaps(self.fill(dtype).tobytes(), shape[1], row // shape[1])
        try:
            joined = join_bytes(self._pieces(arrays, map(gaps.__getitem__, lengths)))
        except (TypeError, BufferError):
            return None
        return np.ndarray(shape, dtype, joined)

    def _interleave(
        self, arrays: Sequence[Array], lengths: list[int], size: int, dtype: DType
    ) -> Array:
        """One concatenation of samples and gaps, which writes each byte once."""
        trailing = arrays[0].shape[1:]
        out = empty((len(arrays), size, *trailing), dtype)
        gaps = self._filled((size - min(lengths), *trailing), dtype)
        gap_of = {length: gaps[: size - length] for length in set(lengths)}
        pieces = self._pieces(arrays, map(gap_of.__getitem__, lengths))
        np.concatenate(pieces, out=out.reshape(len(arrays) * size, *trailing), casting="no")
        return out

    def _pad_rows(
        self, samples: Sequence[Any], declared: DType | None, floors: Floors
    ) -> tuple[Any, Extent]:
        """Lists of ragged rows: first all rows to one size, then each sample's number of them."""
        outer = self.axes.index(0)
        others = [nth for nth in range(len(self.axes)) if nth != outer]
        has_rows = [
            s.__class__ is list or kind_of(s) is Kind.SEQUENCE or getattr(s, "ndim", 0) > 0
            for s in samples
        ]
        if not all(has_rows):
            odd, usual = has_rows.index(False), has_rows.index(True)
            contrast = (usual, describe(samples[usual]))
            raise MixedKindsError(describe(samples[odd]), SAME_KIND_ADVICE, odd, contrast)
        samples, counts, size = self._fit(samples, outer, floors)
        of_rows = dataclasses.replace(
            self,
            axes=tuple(self.axes[nth] - 1 for nth in others),
            sizes=tuple(self.sizes[nth] for nth in others),
            depth=self.depth + 1,
        )
        try:
            rows = list(chain.from_iterable(samples)) or [[]]
            batch, inner = of_rows.pad(rows, declared, floors and [floors[n] for n in others])
        except CollateError as error:
            renumber(error, np.repeat(range(len(counts)), counts).tolist() or [0])
            raise
        parts = [slice(*ends) for ends in pairwise(accumulate(counts, initial=0))]
        if len(rows) == len(counts) * size:
            batch = batch.reshape([len(counts), size, *batch.shape[1:]])
        elif batch.__class__ is np.ndarray:
            of_all, batch = batch, self._filled((len(counts), size, *batch.shape[1:]), batch.dtype)
            batch[row_masks(counts, size, self.left)] = of_all[: sum(counts)]
        else:
            by_count = dataclasses.replace(self, axes=(0,), sizes=(Size(least=size),))
            batch = by_count.pad([batch[part] for part in parts], None, None)[0]
        sizes = list(inner.sizes)
        lengths = [[max(along[part] or (0,)) for part in parts] for along in inner.lengths]
        sizes.insert(outer, size)
        lengths.insert(outer, counts)
        return batch, Extent(self.axes, sizes, lengths, self.left, inner)

    def _pad_anything(
        self, samples: Sequence[Any], declared: DType | None, floors: Floors
    ) -> tuple[Any, Extent]:
        advice = "Add the axes that differ to Pad(axis=...)."
        operands, shapes, axes = aligned_operands(samples, self.axes, declared, advice)
        sizes: list[int] = []
        lengths: list[list[int]] = []
        for nth, axis in enumerate(axes):
            along = [shape[axis] for shape in shapes]
            size, cut = self._size(along, nth, floors)
            if cut:
                index = (slice(None),) * axis + (self._kept(size),)
                operands = [o[index] if n > size else o for o, n in zip(operands, along)]
                along = [min(length, size) for length in along]
            sizes.append(size)
            lengths.append(along)
        extent = Extent(axes, sizes, lengths, self.left)

        def join_arrays(arrays: Sequence[Array], dtype: DType, masks: bool) -> Array:
            fill = np.zeros((), dtype) if masks else self.fill(self._widened(dtype, declared))
            return place(arrays, extent, fill)

        def join_tensors(tensors: list[Tensor]) -> Tensor:
            return pad_tensors(tensors, extent, self.tensor_fill(tensors[0]))

        return join(operands, declared, join_arrays, join_tensors, empty_votes=False), extent

    def _widened(self, dtype: DType, declared: DType | None) -> DType:
        """The dtype that the batch ends up with, which may hold a pad value that `dtype` cannot."""
        if dtype.kind in "US" and dtype != declared and isinstance(self.value, (str, bytes)):
            return promote({dtype, np.dtype((dtype.type, len(self.value)))})
        if self.for_tensor and dtype.name in ("uint16", "uint32"):
            return np.dtype(tensor_dtype(dtype))
        return dtype


class _Gaps(dict[int, memoryview]):
    """By a sample's length, the bytes that pad it to `size`. They recur from batch to batch."""

    def __init__(self, fill: bytes, size: int, width: int) -> None:
        self._whole, self._width = memoryview(fill * (size * width // len(fill))), width

    def __missing__(self, length: int) -> memoryview:
        gap = self._whole[length * self._width :]
        if len(self) < _KEPT_GAPS:
            self[length] = gap
        return gap


_gaps = functools.lru_cache(maxsize=32)(_Gaps)
