"""The sizes of one field of a table's samples."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._declared.fields import Field
from .._declared.rules import as_tuple
from .._declared.slots import ABSENT, Slot, position_of, steps_of
from .._errors import brief
from .._kernels.ragged import bounding_shape
from .columns import Column, Indices, MappedColumn, RecordColumn


def lengths_of(root: Column | None, samples: Iterable[Any], field: Any, axis: Any) -> Indices:
    """From the columns below `root` if they hold the field; otherwise from the `samples`."""
    axes: tuple[int, ...] = as_tuple(axis)
    values: Iterable[Any]
    rows = root.rows if isinstance(root, MappedColumn) else None
    column = _find(root.column if isinstance(root, MappedColumn) else root, field)
    shapes = None if column is None else column.shapes()
    if shapes is not None and all(-len(shapes) <= each < len(shapes) for each in axes):
        sizes = np.stack([shapes[each] for each in axes], 1)
        sizes = sizes if rows is None else sizes[rows]
    else:
        if column is not None:
            values = map(column.get, range(len(column)) if rows is None else rows.tolist())
        else:
            slot = Slot(field, Field(), field, position_of(field), steps=steps_of(field))
            values = samples if field == () else map(slot.read, samples)
        found = [_sizes(value, axes, field, index) for index, value in enumerate(values)]
        sizes = np.array(found, np.int64).reshape(-1, len(axes))
    return sizes if isinstance(axis, tuple) else sizes[:, 0]


def _find(column: Column | None, field: Any) -> Column | None:
    if isinstance(column, RecordColumn) and field in column.columns:
        return column.columns[field]
    for step in () if field == () else steps_of(field) or (field,):
        column = column.columns.get(step) if isinstance(column, RecordColumn) else None
    return column


def _sizes(value: Any, axes: tuple[int, ...], field: Any, index: int) -> list[int]:
    if value is ABSENT:
        raise KeyError(f"sample {index} has no field {brief(field)}")
    first_only = axes == (0,) and value.__class__ in (list, str, bytes)
    shape = (len(value),) if first_only else bounding_shape(value)
    if not all(-len(shape) <= axis < len(shape) for axis in axes):
        raise ValueError(
            f"{brief(field)} of sample {index} is {brief(value)}, which has no axis "
            f"{axes[0] if len(axes) == 1 else axes}"
        )
    return [shape[axis] for axis in axes]
