"""Padding ragged samples to one shape, and the mask that tells real values from padding."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import countOf
from typing import Any, NamedTuple

import numpy as np

from .._devices import Tensor, move, paddle
from .._errors import CollateError, CollateValueError, brief
from .._kinds import classes_of
from .._memory import LARGE, Array, DType, empty
from .._paddle import dtype_name, is_bfloat16, tensor_dtype, to_tensor
from .casts import NUMBER_KINDS, cast, promote, settle_dtype, to_bfloat16
from .numbers import BOOL, pack_column, pack_rows, packable_dtype
from .operands import join
from .ragged import aligned_operands, first_entry_class
from .stack import ROWS
from .threads import fill_rows

# Below this many bytes a sample, filling the whole batch first beats filling each gap.
_SMALL_SAMPLE = 16 << 10


class Extent(NamedTuple):
    """Where the real values of a padded batch lie. Each member has an entry per padded axis."""

    axes: Sequence[int]
    sizes: Sequence[int]
    lengths: Sequence[list[int]]
    left: bool


@dataclass
class Padder:
    value: Any
    axes: tuple[int, ...]
    left: bool
    multiples: tuple[int, ...]
    truncate: bool
    for_tensor: bool
    _fills: dict[DType, Array] = field(default_factory=dict[DType, Array])

    def pad(
        self, samples: Sequence[Any], dtype: DType | None, to: Sequence[int] | None
    ) -> tuple[Any, Extent]:
        """Pad to the sizes `to`, or to the longest sample."""
        cls = samples[0].__class__
        uniform = countOf(map(type, samples), cls) == len(samples)
        if uniform and self.axes in ((0,), (-1,)):
            if cls in ROWS and (result := self._pad_lists(samples, dtype, to)):
                return result
            if cls is np.ndarray and (result := self._pad_arrays(samples, dtype, to)):
                return result
        if dtype is None and classes_of(samples).issubset(ROWS) and not any(samples):
            dtype = np.asarray(self.value).dtype  # nothing else says what the field holds
        return self._pad_anything(samples, dtype, to)

    def fill(self, dtype: DType) -> Array:
        """The pad value as a 0-d array of `dtype`."""
        if dtype not in self._fills:
            value = np.asarray([self.value], dtype if dtype.kind in "OT" else None)
            try:
                settle_dtype([value], dtype, True)
                self._fills[dtype] = cast(value, dtype).reshape(())
            except CollateError:
                raise CollateValueError(
                    f"the pad value {brief(self.value)} does not fit the field's dtype {dtype}",
                    "Choose another value, or declare a dtype that holds it.",
                ) from None
        return self._fills[dtype]

    def _size(self, lengths: list[int], nth: int, to: Sequence[int] | None) -> tuple[int, bool]:
        """The padded size of the nth padded axis, and whether a sample must be cut to it."""
        longest = max(lengths)
        if to is None:
            return longest + -longest % self.multiples[nth], False
        size = to[nth]
        if longest > size and not self.truncate:
            sample = next(i for i, length in enumerate(lengths) if length > size)
            raise CollateValueError(
                f"has length {lengths[sample]} on axis {self.axes[nth]}, "
                f"but the field is padded to {size}",
                "Pad to a larger size, or allow cutting with truncate=True.",
                sample,
            )
        return size, longest > size

    def _fit_rows(
        self, rows: Sequence[Any], to: Sequence[int] | None
    ) -> tuple[Sequence[Any], list[int], int]:
        lengths = list(map(len, rows))
        size, cut = self._size(lengths, 0, to)
        if cut:
            rows = [row[:size] for row in rows]
            lengths = list(map(len, rows))
        return rows, lengths, size

    def _filled(self, shape: tuple[int, ...], dtype: DType) -> Array:
        fill = self.fill(dtype)
        if math.prod(shape) < LARGE and _is_zero(fill):
            return np.zeros(shape, dtype)
        out = empty(shape, dtype)
        _filler(out, fill)(...)
        return out

    def _pad_lists(
        self, rows: Sequence[Any], declared: DType | None, to: Sequence[int] | None
    ) -> tuple[Array, Extent] | None:
        cls = first_entry_class(rows)
        if (dtype := packable_dtype(cls, declared)) is None:
            return None
        rows, lengths, size = self._fit_rows(rows, to)
        try:
            out = self._filled((len(rows), size), dtype)
        except CollateError:  # later floats may yet widen the dtype
            return None
        masks, counts = _masks_by_length(size, self.left, BOOL), pack_column(lengths, int)

        def write(part: slice, values: Array) -> None:
            out[part][masks[counts[part]]] = values

        if size and pack_rows(rows, cls, dtype, sum(lengths), write):
            return out, Extent((0,), (size,), (lengths,), self.left)
        return None

    def _pad_arrays(
        self, arrays: Sequence[Array], declared: DType | None, to: Sequence[int] | None
    ) -> tuple[Array, Extent] | None:
        """Small arrays, padded on their first axis. The copies check dtypes and shapes."""
        first = arrays[0]
        dtype, rank = first.dtype, first.ndim
        if not first.size or not dtype.isnative or (declared is not None and declared != dtype):
            return None
        if rank != 1 and self.axes != (0,):
            return None
        try:
            arrays, lengths, size = self._fit_rows(arrays, to)
            if size * first.nbytes // len(first) >= LARGE:
                return None
            if rank > 1 or dtype.kind not in NUMBER_KINDS:  # raw bytes will not do for objects
                out = self._interleave(arrays, lengths, size, dtype)
            else:
                out = self._filled((len(arrays), size), dtype)
                flat: Any = out.ravel().data  # quicker to assign to than an array
                start = 0
                for array, length in zip(arrays, lengths):
                    if self.left:
                        flat[start + size - length : start + size] = array
                    else:
                        flat[start : start + length] = array
                    start += size
        except (TypeError, ValueError, NotImplementedError):
            return None
        return out, Extent((0,), (size,), (lengths,), self.left)

    def _interleave(
        self, arrays: Sequence[Array], lengths: list[int], size: int, dtype: DType
    ) -> Array:
        """One concatenation of samples and gaps, which writes each byte once."""
        trailing = arrays[0].shape[1:]
        out = empty((len(arrays), size, *trailing), dtype)
        gaps = self._filled((size - min(lengths), *trailing), dtype)
        gap_of = {length: gaps[: size - length] for length in set(lengths)}
        pieces = [gaps] * (2 * len(arrays))
        pieces[self.left :: 2] = arrays
        pieces[not self.left :: 2] = map(gap_of.__getitem__, lengths)
        np.concatenate(pieces, out=out.reshape(len(arrays) * size, *trailing), casting="no")
        return out

    def _pad_anything(
        self, samples: Sequence[Any], declared: DType | None, to: Sequence[int] | None
    ) -> tuple[Any, Extent]:
        advice = "Add the axes that differ to Pad(axis=...)."
        operands, shapes, axes = aligned_operands(samples, self.axes, declared, advice)
        sizes: list[int] = []
        lengths: list[list[int]] = []
        for nth, axis in enumerate(axes):
            along = [shape[axis] for shape in shapes]
            size, cut = self._size(along, nth, to)
            if cut:
                index = (slice(None),) * axis + (slice(size),)
                operands = [o[index] if n > size else o for o, n in zip(operands, along)]
                along = [min(length, size) for length in along]
            sizes.append(size)
            lengths.append(along)
        extent = Extent(axes, sizes, lengths, self.left)

        def join_arrays(arrays: Sequence[Array], dtype: DType, masks: bool) -> Array:
            fill = np.zeros((), dtype) if masks else self.fill(self._widened(dtype, declared))
            return _place(arrays, extent, fill)

        def join_tensors(tensors: list[Tensor]) -> Tensor:
            return self._pad_tensors(tensors, extent)

        return join(operands, declared, join_arrays, join_tensors, empty_votes=False), extent

    def _widened(self, dtype: DType, declared: DType | None) -> DType:
        """The dtype that the batch ends up with, which may hold a pad value that `dtype` cannot."""
        if dtype.kind in "US" and dtype != declared and isinstance(self.value, (str, bytes)):
            return promote({dtype, np.dtype((dtype.type, len(self.value)))})
        if self.for_tensor and dtype.name in ("uint16", "uint32"):
            return np.dtype(tensor_dtype(dtype))
        return dtype

    def _pad_tensors(self, tensors: list[Tensor], extent: Extent) -> Tensor:
        library, first = paddle(), tensors[0]
        if is_bfloat16(first):
            fill = to_bfloat16(np.asarray(self.value))
        else:
            fill = to_tensor(self.fill(np.dtype(dtype_name(first.dtype))).copy())
        fill = move(fill, first.place)
        padded: list[Tensor] = []
        for tensor in tensors:
            for axis, size in zip(extent.axes, extent.sizes):
                gap = list(tensor.shape)
                if gap[axis] < size:
                    gap[axis] = size - gap[axis]
                    if 0 in tensor.shape:  # Paddle's concat mishandles these
                        gap[axis] = size
                        tensor = library.zeros(gap, fill.dtype) if 0 in gap else fill.expand(gap)
                    else:
                        pieces = [tensor, fill.expand(gap)]
                        tensor = library.concat(pieces[::-1] if self.left else pieces, axis)
            padded.append(tensor)
        return library.stack(padded)


def real_parts(extent: Extent) -> list[tuple[slice, ...]]:
    """For each sample, the index of its real values within its padded row."""
    slices = [[slice(None)] * len(extent.lengths[0])] * (max(extent.axes) + 1)
    for axis, size, lengths in zip(extent.axes, extent.sizes, extent.lengths):
        # Lengths recur, and a slice takes longer to make than to look up.
        of = {n: slice(size - n, size) if extent.left else slice(0, n) for n in set(lengths)}
        slices[axis] = list(map(of.__getitem__, lengths))
    return list(zip(*slices))


def _place(arrays: Sequence[Array], extent: Extent, fill: Array) -> Array:
    shape = list(arrays[0].shape)
    for axis, size in zip(extent.axes, extent.sizes):
        shape[axis] = size
    out = empty((len(arrays), *shape), fill.dtype)
    fill_gaps = out.nbytes >= _SMALL_SAMPLE * len(arrays)
    pad = _filler(out, fill)
    if not fill_gaps:
        pad(...)
    parts = real_parts(extent)

    def write(rows: slice) -> None:
        for row in range(len(arrays))[rows]:
            real = parts[row]
            out[row][real] = arrays[row]
            for axis in extent.axes if fill_gaps else ():
                gap = slice(real[axis].start) if extent.left else slice(real[axis].stop, None)
                pad((row, *real[:axis], gap))

    fill_rows(out, write)
    return out


def _is_zero(fill: Array) -> bool:
    return fill.dtype.kind in NUMBER_KINDS and not any(fill.tobytes())


def _filler(out: Array, fill: Array) -> Callable[[Any], None]:
    """A function that sets `out[index]` to `fill`."""
    if out.nbytes >= LARGE and _is_zero(fill):
        # Zeroing bytes is a memset, twice as fast as NumPy's loop for wider values.
        out, fill = out[..., None].view(np.uint8), np.zeros((), np.uint8)
    return lambda index: out.__setitem__(index, fill)


def mask_of(extent: Extent, dtype: DType) -> Array:
    """True where values are real. It has the batch axis, then the padded axes in order."""
    if len(extent.axes) == 1:
        masks = _masks_by_length(extent.sizes[0], extent.left, dtype)
        mask: Array = masks[pack_column(extent.lengths[0], int)]
        return mask
    ordered = sorted(zip(extent.axes, extent.sizes, extent.lengths))
    sizes = [size for _, size, _ in ordered]
    lengths = [along for _, _, along in ordered]
    one = np.ones((), dtype)
    ones = [np.broadcast_to(one, shape) for shape in zip(*lengths)]
    return _place(ones, Extent(range(len(sizes)), sizes, lengths, extent.left), np.zeros((), dtype))


def _masks_by_length(size: int, left: bool, dtype: DType) -> Array:
    """Row n is the mask of n real values. All are windows onto one step from ones to zeros."""
    step = np.zeros(2 * size + 1, dtype)
    step[slice(size, None) if left else slice(size)] = 1
    windows: Array = np.ndarray((size + 1, size), dtype, step, 0, step.strides * 2)
    return windows if left else windows[::-1]
