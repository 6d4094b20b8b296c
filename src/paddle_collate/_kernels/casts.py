"""Which dtype a batch gets, and proof that no value changes on the way there."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from .._containers import flatten
from .._devices import Tensor
from .._errors import (
    SAME_KIND_ADVICE,
    CollateError,
    CollateValueError,
    MixedKindsError,
    brief,
    odd_and_usual,
    renumber,
)
from .._kinds import Kind, classes_of, kind_of
from .._memory import LARGE, Array, DType
from .._paddle import to_array, to_tensor

NUMBER_KINDS = "biufc"
_OPEN = ("U0", "S0", "M8", "m8")


def _family(dtype: DType) -> Hashable:
    """Dtypes of one family hold the same sort of thing; NumPy would also mix numbers and text."""
    if dtype.kind in NUMBER_KINDS:
        return Kind.NUMBER
    return dtype if dtype.kind == "V" else dtype.kind


def promote(dtypes: set[DType]) -> DType:
    # Sorted, because NumPy's promotion is not associative.
    return np.result_type(*(sorted(dtypes, key=str) if len(dtypes) > 1 else dtypes))


def settle_dtype(arrays: Sequence[Array], declared: DType | None, empty_votes: bool) -> DType:
    """The batch's dtype. Raises unless every sample can be cast to it.

    Overflow of a narrowed float is left to the cast itself, which finds it for free.
    """
    voters = arrays if empty_votes else [array for array in arrays if array.size] or arrays
    dtypes = {array.dtype for array in voters}
    families = set(map(_family, dtypes))
    if declared is not None and families != {_family(declared)}:
        for sample, array in enumerate(arrays):
            if array.size and _family(array.dtype) != _family(declared):
                raise MixedKindsError(
                    f"has dtype {array.dtype}, but the field is declared as {declared}",
                    "Convert it in the dataset, or declare what it holds.",
                    sample,
                )
    if len(families) > 1:
        raise _mixed_dtypes(arrays, voters, _family)
    try:
        dtype = promote(dtypes)
    except (TypeError, OverflowError):  # units of time that no one unit can express
        raise _mixed_dtypes(arrays, voters, str) from None
    # np.str_ names no length and np.datetime64 no unit: the samples do.
    if declared is not None and (declared.kind != dtype.kind or declared.str[1:] not in _OPEN):
        dtype = declared
    for source in dtypes:
        if _needs_proof(source, dtype):
            for chunk in _chunks([array for array in arrays if array.dtype == source]):
                if _changed(chunk, dtype).any():
                    raise changed_value(arrays, dtype)
    return dtype


def changed_value(arrays: Sequence[Array], dtype: DType) -> CollateError:
    """The error for the first value that a cast to `dtype` would change."""
    for sample, array in enumerate(arrays):
        values = np.asarray(array).reshape(-1)
        if values.size and values.dtype != dtype and (lost := _changed(values, dtype)).any():
            value = values[lost][0]
            return unrepresentable(
                str(value) if dtype.kind in "Mm" else value.item(), dtype, sample
            )
    raise AssertionError(f"every value fits {dtype}")


def unrepresentable(value: object, dtype: object, sample: int | None) -> CollateError:
    return CollateValueError(
        f"{'the field ' if sample is None else ''}holds {brief(value)}, which {dtype} cannot hold",
        "Declare a dtype that holds every value, or declare the field as a list.",
        sample,
    )


def cast(array: Array, dtype: DType) -> Array:
    """`array` as `dtype`, with its first axis taken as the samples if a value would change."""
    if array.dtype == dtype:
        return array
    if array.size and (lost := _changed(array, dtype)).any():
        raise unrepresentable(array[lost][0].item(), dtype, int(np.nonzero(lost)[0][0]))
    return real_if_needed(array, dtype).astype(dtype)


def real_if_needed(array: Any, dtype: DType) -> Array:
    """Avoids NumPy's warning about imaginary parts, once they are known to be zero."""
    real: Array = array.real if array.dtype.kind == "c" and dtype.kind != "c" else array
    return real


def to_bfloat16(batch: Any) -> Tensor:
    """NumPy has no bfloat16, so this cast is made by Paddle and checked afterwards."""
    tensor = to_tensor(batch) if hasattr(batch, "__array_function__") else batch
    narrowed = tensor.astype("bfloat16")
    before, after = to_array(tensor), to_array(narrowed)
    if before.dtype.kind == "f":
        lost = np.isinf(after) & np.isfinite(before)
    else:
        lost = after != before
        if before.dtype.kind == "i":  # the comparison above rounds int64 to float64
            lost |= _changed(before, after.dtype)
    if lost.any():
        raise unrepresentable(before[lost][0].item(), "bfloat16", None)
    return narrowed


def refuse_rounded_ints(samples: Sequence[Any], before: Array, after: Array, name: object) -> None:
    """Raise if a cast of floats rounded one that a sample gave as an integer."""
    if before.dtype.kind != "f":
        return
    rounded = before[(before != after) & (np.trunc(before) == before)]
    for position, sample in enumerate(samples if rounded.size else ()):
        for whole in _integers(sample):
            if (found := np.isin(whole, rounded)).any():
                raise unrepresentable(whole[found][0].item(), name, position)


def _integers(sample: Any) -> Iterator[Array]:
    if sample.__class__ is list and classes_of(sample) == {float}:
        return
    for _, leaf in flatten(sample):
        values = to_array(leaf) if kind_of(leaf) is Kind.TENSOR else np.asarray(leaf)
        if values.dtype.kind in "iu":
            yield values.reshape(-1)


def _mixed_dtypes(
    arrays: Sequence[Array], voters: Sequence[Array], trait: Callable[[DType], Hashable]
) -> CollateError:
    voting = set(map(id, voters))
    odd, usual = odd_and_usual([trait(array.dtype) for array in voters])
    error = MixedKindsError(
        f"has dtype {voters[odd].dtype}",
        SAME_KIND_ADVICE,
        odd,
        (usual, f"has {voters[usual].dtype}"),
    )
    renumber(error, [i for i, array in enumerate(arrays) if id(array) in voting])
    return error


def _needs_proof(source: DType, target: DType) -> bool:
    if source == target or source.kind == "b" or _family(source) != _family(target):
        return False
    if source.kind in "iu" and target.kind in "fc":
        return 8 * source.itemsize > np.finfo(target).nmant  # NumPy calls int64 to float64 safe
    if source.kind + target.kind in ("ff", "fc", "cc"):
        return False
    return source.kind in "Mm" or not np.can_cast(source, target)


def _chunks(arrays: list[Array]) -> Iterator[Array]:
    """All values, in pieces large enough to check fast and small enough to need no memory."""
    pending: list[Array] = []
    size = 0
    for array in arrays:
        if array.nbytes > LARGE:
            flags: Any = ["external_loop", "buffered", "refs_ok"]
            pieces: Any = np.nditer(array, flags, buffersize=LARGE // 4)
            yield from pieces
            continue
        pending.append(array)
        size += array.nbytes
        if size > LARGE:
            yield np.concatenate(pending, axis=None)
            pending, size = [], 0
    if pending:
        yield np.concatenate(pending, axis=None)


def _changed(values: Any, target: DType) -> Any:
    """True where a cast to `target` would change a value by more than a float's rounding."""
    source: Any = values.dtype
    lost: Any
    with np.errstate(all="ignore"):
        if source.kind not in NUMBER_KINDS:
            try:
                lost = (values.astype(target).astype(source) != values) & (values == values)
            except OverflowError:  # units of time that are too far apart
                lost = np.ones(values.shape, bool)
        elif source.kind == "b":
            lost = np.zeros(values.shape, bool)
        elif source.kind == "c":
            if target.kind == "c":
                part = np.finfo(target).dtype
                return _changed(values.real, part) | _changed(values.imag, part)
            lost = _changed(values.real, target) | (values.imag != 0)
        elif target.kind in "fc":
            rounded = values.astype(target).real
            if source.kind == "f":
                lost = np.isinf(rounded) & np.isfinite(values)
            else:
                lost = _changed(rounded, source) | (rounded.astype(source) != values)
        else:
            low, high = (0, 1) if target.kind == "b" else _limits(target)
            if source.kind == "f":
                wide = values.astype(np.promote_types(source, np.float64), copy=False)
                lost = ~((wide >= float(low)) & (wide < float(high + 1)) & (np.trunc(wide) == wide))
            else:
                least, most = _limits(source)
                scalar = source.type
                lost = (values < scalar(max(low, least))) | (values > scalar(min(high, most)))
    return lost


def _limits(dtype: DType) -> tuple[int, int]:
    limits = np.iinfo(dtype)
    return limits.min, limits.max
