"""One field of a table's samples: as a column, and by its sizes."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._declared.fields import Field
from .._declared.rules import as_tuple
from .._declared.slots import ABSENT, Slot, position_of, steps_of
from .._errors import brief
from .._kernels.ragged import bounding_shape
from .columns import Column
from .memory import Indices


def field_of(column: Column, field: Any) -> Column:
    """By its name, position or path."""
    if (fields := column.fields()) is None:
        return _FieldOfSamples(column, field)
    if field in fields:
        return fields[field]
    first, *rest = steps_of(field) or (field,)
    position = position_of(first)
    if first not in fields and position is not None and -len(fields) <= position < len(fields):
        return _FieldOfSamples(column, field)  # of a tuple or a NamedTuple, perhaps
    if first not in fields:
        known = ", ".join(map(brief, fields))
        raise KeyError(f"the table has no field {brief(field)}. It has {known}.")
    return field_of(fields[first], tuple(rest)) if rest else fields[first]


class _FieldOfSamples(Column):
    """For samples that have to be made whole before a field of theirs can be read."""

    def __init__(self, samples: Column, field: Any) -> None:
        self._samples, self._field = samples, field
        self._slot = Slot(field, Field(), field, position_of(field), steps=steps_of(field))
        self.is_stored = samples.is_stored

    def __len__(self) -> int:
        return len(self._samples)

    def get(self, index: int) -> Any:
        if (value := self._slot.read(self._samples.get(index))) is ABSENT:
            raise KeyError(f"sample {index} has no field {brief(self._field)}")
        return value


def lengths_of(root: Column, field: Any, axis: Any) -> Indices:
    axes: tuple[int, ...] = as_tuple(axis)
    column, every = root if field == () else field_of(root, field), range(len(root))
    shapes = column.shapes(every)
    if shapes is not None and all(-len(shapes) <= each < len(shapes) for each in axes):
        sizes = np.stack([shapes[each] for each in axes], 1).view(np.int64)  # and not longlong
    else:
        found = [_sizes(column.get(index), axes, field, index) for index in every]
        sizes = np.array(found, np.int64).reshape(-1, len(axes))
    return sizes if isinstance(axis, tuple) else sizes[:, 0]


def _sizes(value: Any, axes: tuple[int, ...], field: Any, index: int) -> list[int]:
    first_only = axes == (0,) and value.__class__ in (list, str, bytes)
    shape = (len(value),) if first_only else bounding_shape(value)
    if not all(-len(shape) <= axis < len(shape) for axis in axes):
        raise ValueError(
            f"{brief(field)} of sample {index} is {brief(value)}, which has no axis "
            f"{axes[0] if len(axes) == 1 else axes}"
        )
    return [shape[axis] for axis in axes]
