"""Columns that are one array, one Tensor, or one buffer of pickles."""

from __future__ import annotations

import math
import pickle
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._compat.paddle import paddle
from .._containers import map_leaves
from .._devices import Tensor, cpu
from .._kernels.gathered import Dense, Format
from .._kinds import Kind, kind_of
from .._memory import Array
from .._paddle import needs_paddle_ops, to_tensor
from .chunked import Chunks, ListsColumn, NumbersColumn, Placed, constant_shapes, in_format
from .columns import Column, Rows, Selection
from .memory import Indices, Memory, bounds_of, take_rows
from .memory_maps import PortableArray
from .tapes import EvenTape, Tape


def _possible(format: Format, values: Array) -> Format:
    """Python has no number that holds a long double, and no kernel takes its complex ones."""
    return format if values.dtype.kind in "biuf" and values.itemsize <= 8 else Format.NUMPY


class ArrayColumn(Column):
    """Rows of numbers."""

    def __init__(self, array: Array, format: Format = Format.NUMPY) -> None:
        self._array = np.asarray(array)
        self._portable = PortableArray(self._array)
        self._format: Format = format

    def __reduce__(self) -> tuple[Any, ...]:
        return ArrayColumn, (self._portable, self._format)

    def __len__(self) -> int:
        return len(self._array)

    def get(self, index: int) -> Any:
        if self._array.ndim > 1:
            return in_format(self._array[index], self._format)
        return self._array.item(index) if self._format is Format.PYTHON else self._array[index]

    def take(self, rows: Rows) -> Sequence[Any]:
        return Dense(take_rows(self._array, rows.indices), self._format)

    def shapes(self, rows: Selection) -> Sequence[Indices]:
        return constant_shapes(self._array.shape[1:], rows)

    def tape(self, rows: Selection) -> Tape:
        array = self._array
        return EvenTape(
            lambda a, b: [array[a:b]], array.__getitem__, rows, array.shape[1:], array.dtype
        )

    def examples(self) -> Sequence[Any]:
        return [self.get(0)]

    def in_format(self, format: Format) -> Column:
        column = ArrayColumn(self._array, _possible(format, self._array))
        column._portable = self._portable
        return column

    def plain(self) -> Column:
        array = self._array
        step, rest = divmod(array.strides[0], array.itemsize)
        if rest or not (array.size and array[:1].flags.c_contiguous):
            return self
        low, high = bounds_of(array)
        if (found := Memory.spanning([low], [high], array.dtype, array)) is None:
            return self
        values = Placed(found[0], np.array([(array.ctypes.data - low) // array.itemsize]))
        chunks = Chunks.of([len(array)])
        return NumbersColumn(chunks, values, np.array([step]), array.shape[1:], self._format)


class RaggedColumn(ListsColumn):
    """Rows of different lengths: all their `values`, and the `offsets` at which they begin."""

    def __init__(self, values: Array, offsets: Indices, format: Format) -> None:
        self._arrays = values, offsets
        first = np.zeros(1, np.int64)
        flat = np.require(values, requirements=["C", "A"]).reshape(math.prod(values.shape))
        placed = (
            Placed(Memory(np.require(offsets, requirements=["A"])), first),
            Placed(Memory(flat), first),
        )
        super().__init__(Chunks.of([len(offsets) - 1]), *placed, values.shape[1:], format)

    def __reduce__(self) -> tuple[Any, ...]:
        return RaggedColumn, (*self._arrays, self.format)

    def in_format(self, format: Format) -> Column:
        return RaggedColumn(*self._arrays, _possible(format, self._arrays[0]))


class OtherArrayColumn(Column):
    """Text, dates, records or masked values."""

    def __init__(self, array: Array) -> None:
        self._array = array
        self._is_bare = array.__class__ in (np.ndarray, np.memmap)
        self._portable = PortableArray(array) if self._is_bare else array

    def __reduce__(self) -> tuple[Any, ...]:
        return OtherArrayColumn, (self._portable,)

    def __len__(self) -> int:
        return len(self._array)

    def get(self, index: int) -> Any:
        row = self._array[index]
        return row if row is np.ma.masked or not hasattr(row, "copy") else row.copy()

    def examples(self) -> Sequence[Any] | None:
        return [self.get(0)] if self._is_bare else None


class TensorColumn(Column):
    """A Tensor's rows. They are read through NumPy, unless that would lose a graph or a device."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor
        viewable = not needs_paddle_ops(tensor) and 0 not in tensor.shape
        self._view: Array | None = np.from_dlpack(tensor) if viewable else None

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorColumn, (self._tensor,)

    def __len__(self) -> int:
        return int(self._tensor.shape[0])

    def get(self, index: int) -> Any:
        if self._view is None or not self._tensor.stop_gradient:
            return self._tensor[index].clone()
        return to_tensor(self._view[index, ...].copy(), cpu())

    def take(self, rows: Rows) -> Sequence[Any]:
        tensor = self._tensor
        if self._view is not None and tensor.stop_gradient:
            return Dense(take_rows(self._view, rows.indices), Format.TENSOR)
        if 0 in tensor.shape:
            return super().take(rows)
        return Dense(
            paddle().gather(tensor, paddle().Tensor(rows.indices, tensor.place)), Format.TENSOR
        )

    def shapes(self, rows: Selection) -> Sequence[Indices]:
        return constant_shapes(list(self._tensor.shape)[1:], rows)

    def tape(self, rows: Selection) -> Tape | None:
        return None if self._view is None else ArrayColumn(self._view).tape(rows)

    def examples(self) -> Sequence[Any]:
        return [self.get(0)]

    def plain(self) -> Column:
        if self._view is None or not self._tensor.stop_gradient:
            return self
        numbers = ArrayColumn(self._view, Format.TENSOR).plain()
        return numbers if isinstance(numbers, NumbersColumn) else self


class PickledColumn(Column):
    """Any objects. Those that do not pickle, or are in an autograd graph, stay as they are."""

    def __init__(self, data: bytearray, offsets: Indices, objects: Mapping[int, Any]) -> None:
        self._data, self._offsets, self._objects = data, offsets, objects

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def get(self, index: int) -> Any:
        if self._objects and index in self._objects:
            return independent(self._objects[index])
        return pickle.loads(self._data[self._offsets.item(index) : self._offsets.item(index + 1)])


def independent(value: Any) -> Any:
    return map_leaves(
        value, lambda leaf: leaf.copy() if kind_of(leaf) is Kind.ARRAY else leaf.clone()
    )
