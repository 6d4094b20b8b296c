"""What every kernel shares: samples become operands, and dtypes, masks and graphs are kept."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from .._devices import Tensor
from .._errors import CollateError
from .._kinds import Kind, classes_of, kind_of
from .._memory import Array, DType
from .._paddle import TENSOR_DTYPES, dtype_name, needs_paddle_ops, to_array, to_tensor
from .casts import changed_value, real_if_needed, settle_dtype

# "no" checks that the dtypes are equal; "unsafe" follows our own proof.
Casting = Literal["no", "unsafe"]
# Joins arrays into one of the given dtype. The flag says that they are masks, not values.
JoinArrays = Callable[[Sequence[Array], DType, bool], Array]
JoinTensors = Callable[[list[Tensor]], Tensor]


def join(
    operands: Sequence[Any],
    declared: DType | None,
    join_arrays: JoinArrays,
    join_tensors: JoinTensors,
    *,
    empty_votes: bool,
) -> Any:
    """Join arrays and Tensors whose shapes are known to fit. Any Tensor makes the result one."""
    if classes_of(operands) == {np.ndarray}:
        return _join_arrays(operands, declared, join_arrays, empty_votes)
    tensors = [operand for operand in operands if kind_of(operand) is Kind.TENSOR]
    if any(map(needs_paddle_ops, tensors)):
        return join_tensors(_as_tensors(operands, tensors, declared, empty_votes))
    batch = _join_arrays(list(map(values_of, operands)), declared, join_arrays, empty_votes)
    if any(map(np.ma.isMaskedArray, operands)):
        first = next(filter(np.ma.isMaskedArray, operands))
        masks = [
            np.ma.getmaskarray(o if kind_of(o) is Kind.ARRAY else values_of(o)) for o in operands
        ]
        mask = join_arrays(masks, np.ma.make_mask_descr(batch.dtype), True)
        same_dtype = first is not np.ma.masked and first.dtype == batch.dtype
        batch = np.ma.MaskedArray(batch, mask, fill_value=first.fill_value if same_dtype else None)
    # A declared dtype that Tensors lack belongs to an array field, and must stay as it is.
    return (
        to_tensor(batch) if tensors and (declared is None or declared in TENSOR_DTYPES) else batch
    )


def values_of(operand: Any) -> Array:
    return to_array(operand) if kind_of(operand) is Kind.TENSOR else np.asarray(operand)


def _join_arrays(
    arrays: Sequence[Array], declared: DType | None, join_arrays: JoinArrays, empty_votes: bool
) -> Array:
    dtype = settle_dtype(arrays, declared, empty_votes)
    sources = {array.dtype for array in arrays}
    if sources == {dtype}:
        return join_arrays(arrays, dtype, False)
    if len(sources) > 1 or sources.pop().kind not in "biuf":
        arrays = [real_if_needed(a, dtype) if a.size else np.empty(a.shape, dtype) for a in arrays]
    try:
        with np.errstate(over="raise", under="ignore", invalid="ignore"):
            return join_arrays(arrays, dtype, False)
    except FloatingPointError:
        raise changed_value(arrays, dtype) from None


def _as_tensors(
    operands: Sequence[Any], tensors: list[Tensor], declared: DType | None, empty_votes: bool
) -> list[Tensor]:
    """Every operand as a Tensor of one dtype, still in its graph."""
    names = {dtype_name(tensor.dtype) for tensor in tensors}
    others = [o for o in operands if kind_of(o) is not Kind.TENSOR and (o.size or empty_votes)]
    if len(names) == 1 and not others and (declared is None or declared.name in names):
        name = names.pop()
    else:
        # Checked like any other batch, on the values alone.
        values = [values_of(operand) for operand in operands]
        checked = _join_arrays(values, declared, _flatten, empty_votes)
        name = dtype_name(to_tensor(checked).dtype)
    result: list[Tensor] = []
    for sample, operand in enumerate(operands):
        if kind_of(operand) is not Kind.TENSOR:
            try:
                operand = to_tensor(operand.copy(), tensors[0].place)
            except CollateError as error:
                error.sample = sample
                raise
        result.append(operand if dtype_name(operand.dtype) == name else operand.astype(name))
    return result


def _flatten(arrays: Sequence[Array], dtype: DType, _: bool) -> Array:
    return np.concatenate(arrays, axis=None, dtype=dtype, casting="unsafe")
