"""Where the real values of a padded batch lie: as slices, as a mask, and as lengths."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._memory import LARGE, Array, DType, empty, join_bytes
from .casts import NUMBER_KINDS
from .numbers import BOOL, INT64, pack_column
from .threads import fill_rows

# Below this many bytes a sample, filling the whole batch first beats filling each gap.
_SMALL_SAMPLE = 16 << 10
_KEPT_SIZE = 1024
_FEW_ROWS = 4  # whose masks are quicker to write as bytes than to look up


class Extent(NamedTuple):
    """The first three members have an entry per padded axis."""

    axes: Sequence[int]
    sizes: Sequence[int]
    lengths: Sequence[list[int]]
    left: bool
    rows: Extent | None = None  # if the samples are lists of rows: of all rows, one after another
    uncut: Sequence[list[int]] | None = None  # the lengths before truncation, if it cut any


def real_parts(extent: Extent) -> list[tuple[slice, ...]]:
    """For each sample, the index of its real values within its padded row."""
    slices = [[slice(None)] * len(extent.lengths[0])] * (max(extent.axes) + 1)
    for axis, size, lengths in zip(extent.axes, extent.sizes, extent.lengths):
        # Lengths recur, and a slice takes longer to make than to look up.
        of = {n: slice(size - n, size) if extent.left else slice(0, n) for n in set(lengths)}
        slices[axis] = list(map(of.__getitem__, lengths))
    return list(zip(*slices))


def place(arrays: Sequence[Array], extent: Extent, fill: Array) -> Array:
    """The batch of `arrays`, with `fill` around them."""
    shape = list(arrays[0].shape)
    for axis, size in zip(extent.axes, extent.sizes):
        shape[axis] = size
    out = empty((len(arrays), *shape), fill.dtype)
    fill_gaps = out.nbytes >= _SMALL_SAMPLE * len(arrays)
    pad = filler(out, fill)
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


def is_zero(fill: Array) -> bool:
    return fill.dtype.kind in NUMBER_KINDS and not any(fill.tobytes())


def filler(out: Array, fill: Array) -> Callable[[Any], None]:
    """A function that sets `out[index]` to `fill`."""
    if out.nbytes >= LARGE and is_zero(fill):
        # Zeroing bytes is a memset, twice as fast as NumPy's loop for wider values.
        out, fill = out[..., None].view(np.uint8), np.zeros((), np.uint8)
    return lambda index: out.__setitem__(index, fill)


def mask_of(extent: Extent, dtype: DType) -> Array:
    """True where values are real. It has the batch axis, then the padded axes in order."""
    if len(extent.axes) == 1:
        return row_masks(extent.lengths[0], extent.sizes[0], extent.left, dtype)
    if extent.rows:
        return _by_sample(mask_of(extent.rows, dtype), extent)
    ordered = sorted(zip(extent.axes, extent.sizes, extent.lengths))
    sizes = [size for _, size, _ in ordered]
    lengths = [along for _, _, along in ordered]
    one = np.ones(sizes, dtype)
    ones = [one[tuple(map(slice, shape))] for shape in zip(*lengths)]
    return place(ones, Extent(range(len(sizes)), sizes, lengths, extent.left), np.zeros((), dtype))


def row_masks(lengths: Sequence[int], size: int, left: bool, dtype: DType = BOOL) -> Array:
    if len(lengths) <= _FEW_ROWS and not dtype.hasobject:
        one, zero = _one_and_zero(dtype)
        rows = [
            zero * (size - n) + one * n if left else one * n + zero * (size - n) for n in lengths
        ]
        return np.ndarray((len(rows), size), dtype, join_bytes(rows))
    masks: Array = masks_by_length(size, left, dtype)[pack_column(lengths, int)]
    return masks


@functools.cache
def _one_and_zero(dtype: DType) -> tuple[bytes, bytes]:
    return np.ones((), dtype).tobytes(), np.zeros((), dtype).tobytes()


def masks_by_length(size: int, left: bool, dtype: DType) -> Array:
    """Row n is the mask of n real values. All are windows onto one step from ones to zeros."""
    return (_kept_windows if size <= _KEPT_SIZE else _windows)(size, left, dtype)


def _windows(size: int, left: bool, dtype: DType) -> Array:
    step = np.zeros(2 * size + 1, dtype)
    step[slice(size, None) if left else slice(size)] = 1
    windows: Array = np.ndarray((size + 1, size), dtype, step, 0, step.strides * 2)
    return windows if left else windows[::-1]


_kept_windows = functools.lru_cache(maxsize=256)(_windows)


def lengths_of(extent: Extent) -> Array:
    """One length per sample, per sample and axis, or per sample and row."""
    if extent.rows:
        return _by_sample(lengths_of(extent.rows), extent)
    if len(extent.axes) == 1:
        return pack_column(extent.lengths[0], int)
    return np.array(list(zip(*extent.lengths)), INT64).reshape(-1, len(extent.axes))


def _by_sample(of_rows: Array, extent: Extent) -> Array:
    outer = extent.axes.index(0)
    counts, size = extent.lengths[outer], extent.sizes[outer]
    shape = (len(counts), size, *of_rows.shape[1:])
    if len(of_rows) == len(counts) * size:
        return of_rows.reshape(shape)
    out = np.zeros(shape, of_rows.dtype)
    out[row_masks(counts, size, extent.left)] = of_rows[: sum(counts)]
    return out
