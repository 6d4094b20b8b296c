"""Joining samples along an axis that they already have."""

from __future__ import annotations

from collections.abc import Sequence
from operator import countOf
from typing import Any

import numpy as np

from .._compat.paddle import paddle
from .._devices import Tensor
from .._errors import CollateTypeError
from .._memory import Array, DType, empty, join_bytes, may_allocate
from .casts import NUMBER_KINDS, unrepresentable
from .gathered import by_column
from .numbers import pack_column, pack_rows, packable_dtype
from .operands import Casting, join
from .pad import Padder
from .ragged import aligned_operands, are_alike, first_entry_class
from .stack import ROWS

# Shifting sample by sample beats one temporary for all if they are this few, or this large.
_FEW_SAMPLES, _LARGE_SAMPLE = 4, 2048


def concat(
    samples: Sequence[Any], axis: int, dtype: DType | None, padder: Padder | None = None
) -> tuple[Any, list[int]]:
    """The joined samples, and each one's length.

    With a `padder`, a fast path may give them padded already, which saves a copy.
    """
    if samples.__class__ is not list and not axis:
        column = by_column(samples)
        if (lengths := column.lengths()) and (values := column.joined(dtype)) is not None:
            return values, lengths
    first = samples[0]
    cls = first.__class__
    if countOf(map(type, samples), cls) == len(samples):
        if cls is np.ndarray:
            if (dtype is None or dtype == first.dtype) and first.dtype.isnative:
                try:
                    return _concat_arrays(samples, axis, padder)
                except (TypeError, ValueError, IndexError):
                    pass
        elif cls in ROWS and axis in (0, -1) and (result := _concat_lists(samples, dtype)):
            return result

    advice = "Concat(axis=...) names the one axis on which samples may differ."
    operands, shapes, (along,) = aligned_operands(samples, (axis,), dtype, advice)
    lengths = [shape[along] for shape in shapes]
    total = sum(lengths)

    def join_arrays(arrays: Sequence[Array], dtype: DType, _: bool) -> Array:
        return _write(arrays, along, total, dtype, "unsafe")

    def join_tensors(tensors: list[Tensor]) -> Tensor:
        return paddle().concat([t for t in tensors if t.shape[along]] or tensors[:1], along)

    return join(operands, dtype, join_arrays, join_tensors, empty_votes=False), lengths


def _concat_arrays(
    arrays: Sequence[Array], axis: int, padder: Padder | None
) -> tuple[Array, list[int]]:
    """Raises one of NumPy's errors unless they have one dtype, and agree on the other axes."""
    first = arrays[0]
    lengths = [array.shape[axis] for array in arrays] if axis else list(map(len, arrays))
    dtype, total = first.dtype, sum(lengths)
    is_flat = first.ndim == 1 and dtype.kind in NUMBER_KINDS
    if is_flat and total and may_allocate(total * dtype.itemsize) and are_alike(arrays, dtype, ()):
        # Joining bytes is quickest, but checks only that each array is contiguous.
        gap = padder and padder.gap_after(total, dtype)
        try:
            joined = join_bytes([*arrays, gap] if gap else arrays)
            return np.ndarray((len(joined) // dtype.itemsize,), dtype, joined), lengths
        except (TypeError, ValueError, BufferError):
            pass
    return _write(arrays, axis, total, dtype, "no"), lengths


def _concat_lists(rows: Sequence[Any], declared: DType | None) -> tuple[Array, list[int]] | None:
    cls = first_entry_class(rows)
    if (dtype := packable_dtype(cls, declared)) is None:
        return None
    lengths, done = list(map(len, rows)), 0
    out = empty((sum(lengths),), dtype)

    def write(_: slice, values: Array) -> None:
        nonlocal done
        out[done : done + len(values)] = values
        done += len(values)

    return (out, lengths) if pack_rows(rows, cls, dtype, len(out), write) else None


def _write(arrays: Sequence[Array], axis: int, total: int, dtype: DType, casting: Casting) -> Array:
    shape = list(arrays[0].shape)
    shape[axis] = total
    out = empty(tuple(shape), dtype)
    np.concatenate(arrays, axis, out, casting=casting)
    return out


def shift(batch: Array, axis: int, lengths: Sequence[int], amounts: Sequence[int]) -> None:
    """Add each sample's amount to its part of `batch`, in place. The amounts never fall."""
    if not batch.size:
        return
    dtype, count = batch.dtype, len(lengths)
    if dtype.kind not in "iu":
        raise CollateTypeError(
            f"shift_by adds to indices, but the field has dtype {dtype}",
            "Declare an integer dtype.",
        )
    values = np.asarray(batch)
    along_last = values.swapaxes(axis, -1)
    limit = (1 << 8 * dtype.itemsize - (dtype.kind == "i")) - 1
    fits = _largest(values) + amounts[count - 1] <= limit
    if fits and count > _FEW_SAMPLES and batch.size < _LARGE_SAMPLE * count:
        along_last += np.array(amounts[:count], dtype).repeat(pack_column(lengths, int))
        return
    end = 0
    for sample, (length, amount) in enumerate(zip(lengths, amounts)):
        end += length
        if length and amount:
            part = along_last[..., end - length : end]
            if not fits and (top := _largest(part) + amount) > limit:
                raise unrepresentable(top, f"{dtype}, after shift_by,", sample)
            part += np.array(amount, dtype)


def _largest(values: Array) -> int:
    """Or 0, if that is more. For a few values, `argmax` takes a third of the time of `max`."""
    return max(int(values.item(values.argmax())), 0)
