"""Stacking on a new first axis, and reading lists of numbers as arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate, chain, pairwise
from operator import attrgetter, countOf
from typing import Any

import numpy as np

from .._compat.paddle import paddle, stacking_ops
from .._devices import Tensor, cpu
from .._errors import (
    RAGGED_ADVICE,
    CollateError,
    CollateValueError,
    MixedKindsError,
    blame_entries,
    describe,
    too_deep,
    unequal_shapes,
)
from .._kinds import Kind, classes_of, kind_of
from .._memory import Array, DType, empty, join_bytes
from .._paddle import (
    is_complex,
    is_sparse,
    is_tensor_class,
    sparse_error,
    wrap,
)
from .casts import NUMBER_KINDS
from .gathered import by_column
from .numbers import DTYPES, PACKED, from_numbers, pack_column, pack_rows, packable_dtype
from .operands import Casting, join
from .threads import fill_rows

ROWS = (list, tuple)

_MAX_RANK = 31  # NumPy 1 stops at 32 axes
# Paddle's own output is fresh memory, whose page faults cost more than the copy from here on.
_LARGE_TENSOR_BATCH = 1 << 20  # values
_ALIGNMENT = 64
_SMALL_ARRAY = 8 << 10  # bytes
_SMALL_BATCH = 1 << 20

_DTYPE, _NDIM, _SHAPE = attrgetter("dtype"), attrgetter("ndim"), attrgetter("shape")


def stack(samples: Sequence[Any], dtype: DType | None = None, depth: int = 0) -> Any:
    """Stack numbers, arrays, Tensors or nested lists of them. Any Tensor makes the result one."""
    if (batch := by_column(samples).stacked(dtype)) is not None:
        return batch
    cls = samples[0].__class__
    if countOf(map(type, samples), cls) == len(samples):
        if cls is np.ndarray:
            return stack_arrays(samples, dtype)
        if cls in PACKED and (dtype is None or dtype == PACKED[cls]):
            return pack_column(samples, cls)
        if dtype is None and DTYPES.get(cls) is not None:
            return np.fromiter(samples, DTYPES[cls], len(samples))
        if cls in ROWS and (batch := _stack_rows(samples, dtype)) is not None:
            return batch
        if dtype is None and is_tensor_class(cls) and (batch := stack_tensors(samples)) is not None:
            return batch
    if (batch := from_numbers(samples, dtype)) is not None:
        return batch
    return _stack_operands(as_operands(samples, dtype, depth), dtype)


def stack_arrays(arrays: Sequence[Array], dtype: DType | None = None) -> Any:
    """`stack` for samples that are all exactly ndarray."""
    first, count = arrays[0], len(arrays)
    own, shape, size = first.dtype, first.shape, first.nbytes
    if (dtype is None or dtype == own) and own.isnative:
        try:
            # Joining bytes is quickest, but checks only that each array is contiguous.
            small = 0 < size <= _SMALL_ARRAY and size * count <= _SMALL_BATCH
            if small and own.kind in NUMBER_KINDS and countOf(map(_DTYPE, arrays), own) == count:
                if len(shape) == 1:  # two ints are quicker to ask for than one tuple
                    flat = countOf(map(_NDIM, arrays), 1) == count
                    alike = flat and countOf(map(len, arrays), shape[0]) == count
                else:
                    alike = countOf(map(_SHAPE, arrays), shape) == count
                if alike:
                    return np.ndarray((count, *shape), own, join_bytes(arrays))
        except (TypeError, ValueError, BufferError):
            pass
        try:
            # concatenate checks the dtypes and every axis but the first.
            if countOf(map(len, arrays), len(first)) == count:
                return _write(arrays, own, False, "no")
        except (TypeError, ValueError):
            pass
    return _stack_operands(arrays, dtype)


def stack_tensors(tensors: Sequence[Any]) -> Tensor | None:
    """The fast path for samples of which the first is a Tensor. None where it does not apply."""
    is_dense, stack_op = stacking_ops()
    try:
        # One pass refuses all that is no Tensor, and sparse ones, on which Paddle would crash.
        if not all(map(is_dense, tensors)):
            return None
        first = tensors[0]
        if not (values := math.prod(first.shape) * len(tensors)):
            return None
        if (
            values >= _LARGE_TENSOR_BATCH
            and first.place.is_cpu_place()
            and paddle().in_dynamic_mode()
        ):
            batch = stack_op(tensors, 0, out=_reused_tensor(values * first.element_size()))
        else:
            batch = stack_op(tensors, 0)
    except (TypeError, ValueError, RuntimeError):
        return None
    # Paddle refuses dtypes and shapes that differ, unless they are complex or hold no values.
    return None if is_complex(batch) else batch


def _reused_tensor(size: int) -> Tensor:
    """Of so many bytes. Unless it is aligned as Paddle's are, a copy takes a sixth longer."""
    data = empty((size + _ALIGNMENT,), np.dtype(np.uint8))
    return wrap(data[-data.ctypes.data % _ALIGNMENT :], cpu())


def _stack_rows(rows: Sequence[Any], declared: DType | None) -> Array | None:
    width = len(rows[0])
    if not width or countOf(map(len, rows), width) != len(rows):
        return None
    cls = rows[0][0].__class__
    if (dtype := packable_dtype(cls, declared)) is None:
        return None
    out = empty((len(rows), width), dtype)

    def write(part: slice, values: Array) -> None:
        out[part] = values.reshape(-1, width)

    return out if pack_rows(rows, cls, dtype, out.size, write) else None


def _stack_operands(operands: Sequence[Any], dtype: DType | None) -> Any:
    shapes: list[tuple[int, ...]] = [tuple(operand.shape) for operand in operands]
    if shapes.count(shapes[0]) != len(shapes):
        raise unequal_shapes(shapes, RAGGED_ADVICE)
    return join(operands, dtype, _write, lambda tensors: paddle().stack(tensors), empty_votes=True)


def _write(arrays: Sequence[Array], dtype: DType, _: bool, casting: Casting = "unsafe") -> Array:
    out = empty((len(arrays), *arrays[0].shape), dtype)
    fill_rows(out, lambda part: _copy(arrays[part], out[part], casting))
    return out


def _copy(arrays: Sequence[Array], out: Array, casting: Casting) -> None:
    if out.ndim == 1:
        np.concatenate(arrays, axis=None, out=out, casting=casting)
    else:
        rows = out.reshape(len(out) * out.shape[1], *out.shape[2:])
        np.concatenate(arrays, out=rows, casting=casting)


def as_operands(samples: Sequence[Any], dtype: DType | None, depth: int = 0) -> Sequence[Any]:
    """Each sample as an array or a Tensor."""
    classes = classes_of(samples)
    if classes == {np.ndarray}:
        return samples
    if classes.issubset(ROWS) and (arrays := _split_numbers(samples, dtype)) is not None:
        return arrays
    return [_as_operand(samples, i, dtype, depth) for i in range(len(samples))]


def _split_numbers(rows: Sequence[Any], dtype: DType | None) -> list[Array] | None:
    """Rows of mixed numbers, converted in one go."""
    values = list(chain.from_iterable(rows))
    try:
        flat = from_numbers(values, dtype) if values else None
    except CollateError:
        return None  # sample by sample, the error will name the right one
    # An integer beyond int64 fits among other rows' floats, but is refused in a row of its own.
    if flat is None or (
        dtype is None and flat.dtype.kind in "fc" and (abs(flat) >= np.float64(2**63)).any()
    ):
        return None
    return [flat[start:end] for start, end in pairwise(accumulate(map(len, rows), initial=0))]


def _as_operand(samples: Sequence[Any], index: int, dtype: DType | None, depth: int) -> Any:
    sample = samples[index]
    kind = kind_of(sample)
    if kind is Kind.TENSOR:
        if is_sparse(sample):
            raise sparse_error(index)
        return sample
    if kind is Kind.ARRAY:
        return sample if np.ma.isMaskedArray(sample) else np.asarray(sample)
    if kind is Kind.SEQUENCE or isinstance(sample, tuple):
        entries = list(samples[index])
        if not entries:
            return np.empty(0, np.float64 if dtype is None else dtype)
        if depth >= _MAX_RANK:
            raise too_deep(index)
        try:
            return stack(entries, dtype, depth + 1)
        except CollateError as error:
            if isinstance(error, RuntimeError):
                error.sample = index
            else:
                blame_entries(error, index)
            raise
    if kind is Kind.NUMBER:
        try:
            number = from_numbers([sample], dtype)
        except CollateError as error:
            error.sample = index
            raise
        return np.asarray(sample) if number is None else number.reshape(())
    if dtype is not None and isinstance(sample, _TEXT_OF_KIND.get(dtype.kind, ())):
        text = np.asarray(samples[index])
        if len(text.item()) != len(samples[index]):
            problem = "ends in a NUL character, which a NumPy string drops"
            raise CollateValueError(problem, "Declare the field as a list.", index)
        return text
    usual = next((i for i, other in enumerate(samples) if kind_of(other) != kind), None)
    raise MixedKindsError(
        describe(sample),
        "An array field takes numbers, lists of numbers, arrays and Tensors. "
        "Declare any other field as a list.",
        index,
        None if usual is None else (usual, describe(samples[usual])),
    )


_TEXT_OF_KIND: dict[str, tuple[type, ...]] = {"U": (str,), "S": (bytes,)}
