"""What Arrow's types hold, and their values as NumPy's. Arrow is in use if any of this runs."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._memory import Array, DType


def arrow() -> Any:
    return sys.modules["pyarrow"]


def dtype_of(kind: Any) -> DType | None:
    """For numbers and booleans."""
    types = arrow().types
    is_number = types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)
    return np.dtype(kind.to_pandas_dtype()) if is_number else None


def has_offsets(kind: Any) -> bool:
    return bool(arrow().types.is_list(kind) or arrow().types.is_large_list(kind))


def is_list(kind: Any) -> bool:
    """Of any layout. A map is none."""
    return hasattr(kind, "value_field")


def is_tensor(kind: Any) -> bool:
    """Arrow's fixed-shape tensor, or one of Hugging Face's arrays."""
    name = getattr(kind, "extension_name", "")
    return name == "arrow.fixed_shape_tensor" or (
        name.startswith("datasets.") and hasattr(kind, "shape")
    )


def list_levels(kind: Any) -> list[Any]:
    """The types of the nested lists that it is stored as, from the outermost."""
    stored = kind.storage_type if is_tensor(kind) else kind
    return [stored, *list_levels(stored.value_type)] if is_list(stored) else []


def types_in(kind: Any) -> Iterator[Any]:
    """The type, and all that it is made of."""
    yield kind
    if arrow().types.is_dictionary(kind):
        yield from types_in(kind.value_type)
    for position in range(kind.num_fields):
        yield from types_in(kind.field(position).type)


class Block(NamedTuple):
    """The array that a value of some type is. Only its first size may be None, for any."""

    dtype: DType
    shape: tuple[Any, ...]


def block_of(kind: Any) -> Block | None:
    """None if its values are no arrays, as with text or lists of ragged lists."""
    if (dtype := dtype_of(kind)) is not None:
        return Block(dtype, ())
    if is_tensor(kind):
        dtype = dtype_of(list_levels(kind)[-1].value_type)
        return None if dtype is None else Block(dtype, tuple(kind.shape))
    entry = (
        block_of(kind.value_type) if is_list(kind) and not is_permuted(kind.value_type) else None
    )
    if entry is None or None in entry.shape:
        return None
    return Block(entry.dtype, (getattr(kind, "list_size", None), *entry.shape))


def is_permuted(kind: Any) -> bool:
    order: list[int] = getattr(kind, "permutation", None) or []
    return order != sorted(order)


def storage_of(array: Any) -> Any:
    return getattr(array, "storage", array)


def numbers_in(array: Any) -> Any:
    """The numbers at the bottom of nested lists; None if anything on the way there is null."""
    while not (array := storage_of(array)).null_count:
        if not is_list(array.type):
            return array
        array = array.flatten()
    return None


def as_numpy(scalar: Any, kind: Any) -> Any:
    """`scalar.as_py()`, but with NumPy's scalars and arrays. An array cannot hold a null."""
    types = arrow().types
    if not scalar.is_valid:
        return None
    if (dtype := dtype_of(kind)) is not None:
        return dtype.type(scalar.as_py())
    if is_tensor(kind) or is_list(kind):
        entries = getattr(scalar, "value", scalar).values
        if (block := block_of(kind)) and (numbers := numbers_in(entries)) is not None:
            return _as_array(numbers, block, len(entries), kind)
        return [as_numpy(entries[at], entries.type) for at in range(len(entries))]
    if types.is_struct(kind):
        return {field.name: as_numpy(scalar[field.name], field.type) for field in kind}
    if types.is_map(kind):
        pairs = scalar.values
        return [tuple(as_numpy(pair, pairs.type).values()) for pair in pairs]
    if types.is_dictionary(kind) or types.is_run_end_encoded(kind) or types.is_union(kind):
        return as_numpy(scalar.value, scalar.value.type)
    return scalar.as_py()


def _as_array(numbers: Any, block: Block, length: int, kind: Any) -> Array:
    shape = [length if size is None else size for size in block.shape]
    array: Array = numbers.to_numpy(zero_copy_only=False).reshape(shape)
    return (array.transpose(kind.permutation) if is_permuted(kind) else array).copy()
