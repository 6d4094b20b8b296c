"""Joining samples along an axis that they already have."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from operator import countOf
from typing import Any

import numpy as np

from .._compat.paddle import paddle
from .._devices import Tensor
from .._errors import CollateTypeError
from .._memory import Array, DType, empty
from .casts import unrepresentable
from .gathered import by_column
from .numbers import pack_column, pack_rows, packable_dtype
from .operands import Casting, join
from .ragged import aligned_operands, first_entry_class
from .stack import ROWS

# From this many values a sample, shifting sample by sample beats one temporary for all.
_LARGE_SAMPLE = 2048


def concat(samples: Sequence[Any], axis: int, dtype: DType | None) -> tuple[Any, list[int]]:
    """The joined samples, and the boundaries between them: one more than there are samples."""
    column = by_column(samples)
    if not axis and (lengths := column.lengths()) and (values := column.joined(dtype)) is not None:
        return values, list(accumulate(lengths, initial=0))
    first = samples[0]
    cls = first.__class__
    if countOf(map(type, samples), cls) == len(samples):
        if cls in ROWS and axis in (0, -1) and (result := _concat_lists(samples, dtype)):
            return result
        no_cast = cls is np.ndarray and (dtype is None or dtype == first.dtype)
        if no_cast and first.dtype.isnative:
            try:
                sizes = [s.shape[axis] for s in samples] if axis else map(len, samples)
                offsets = list(accumulate(sizes, initial=0))
                return _write(samples, axis, offsets[-1], first.dtype, "no"), offsets
            except (TypeError, ValueError, IndexError):
                pass

    advice = "Concat(axis=...) names the one axis on which samples may differ."
    operands, shapes, (along,) = aligned_operands(samples, (axis,), dtype, advice)
    bounds = list(accumulate((shape[along] for shape in shapes), initial=0))

    def join_arrays(arrays: Sequence[Array], dtype: DType, _: bool) -> Array:
        return _write(arrays, along, bounds[-1], dtype, "unsafe")

    def join_tensors(tensors: list[Tensor]) -> Tensor:
        return paddle().concat([t for t in tensors if t.shape[along]] or tensors[:1], along)

    return join(operands, dtype, join_arrays, join_tensors, empty_votes=False), bounds


def _concat_lists(rows: Sequence[Any], declared: DType | None) -> tuple[Array, list[int]] | None:
    cls = first_entry_class(rows)
    if (dtype := packable_dtype(cls, declared)) is None:
        return None
    offsets = list(accumulate(map(len, rows), initial=0))
    out = empty((offsets[-1],), dtype)

    def write(part: slice, values: Array) -> None:
        out[offsets[part.start] :][: len(values)] = values

    return (out, offsets) if pack_rows(rows, cls, dtype, len(out), write) else None


def _write(arrays: Sequence[Array], axis: int, total: int, dtype: DType, casting: Casting) -> Array:
    shape = list(arrays[0].shape)
    shape[axis] = total
    out = empty(tuple(shape), dtype)
    np.concatenate(arrays, axis, out=out, casting=casting)
    return out


def shift(batch: Array, axis: int, offsets: Sequence[int], amounts: Sequence[int]) -> None:
    """Add each sample's amount to its part of `batch`, in place."""
    if not batch.size:
        return
    if batch.dtype.kind not in "iu":
        raise CollateTypeError(
            f"shift_by adds to indices, but the field has dtype {batch.dtype}",
            "Declare an integer dtype.",
        )
    along_last = np.asarray(batch).swapaxes(axis, -1)
    count = len(offsets) - 1
    limit = np.iinfo(batch.dtype).max
    fits = max(int(along_last.max()), 0) + amounts[count - 1] <= limit
    if fits and batch.size < _LARGE_SAMPLE * count:
        ends = pack_column(offsets, int)
        along_last += np.array(amounts[:count], batch.dtype).repeat(ends[1:] - ends[:-1])
        return
    for sample in range(count):
        part = along_last[..., offsets[sample] : offsets[sample + 1]]
        if part.size:
            if not fits and (top := max(int(part.max()), 0) + amounts[sample]) > limit:
                raise unrepresentable(top, f"{batch.dtype}, after shift_by,", sample)
            part += batch.dtype.type(amounts[sample])
