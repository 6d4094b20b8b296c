"""Columns in NumPy's memory. What one gives never shares memory with it."""

from __future__ import annotations

import pickle
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._compat.paddle import paddle
from .._containers import build_record, map_leaves
from .._devices import Tensor, cpu
from .._kernels.gathered import Dense, Form, Ragged, Records
from .._kinds import kind_of
from .._memory import LARGE, Array, empty
from .._paddle import needs_paddle_ops, to_tensor
from .memory_maps import by_file_name

Indices = NDArray[np.int64]


class Column:
    """Its indices are within range, and not negative."""

    def __len__(self) -> int:
        raise NotImplementedError

    def get(self, index: int) -> Any:
        raise NotImplementedError

    def take(self, indices: Indices) -> Any:
        """The sequence of those samples."""
        return list(map(self.get, indices.tolist()))

    def shapes(self) -> Sequence[Indices] | None:
        """Every sample's size on each axis, if that is known without reading them."""
        return None


def _take_rows(array: Array, indices: Indices) -> Array:
    if not array.flags.c_contiguous:  # `take` would first copy all of it
        return np.ascontiguousarray(array[indices])
    if array.strides[0] * len(indices) < LARGE:
        return array.take(indices, 0)
    out = empty((len(indices), *array.shape[1:]), array.dtype)
    return array.take(indices, 0, out, "clip")  # any other mode takes one more copy


def _constant_shapes(shape: Sequence[int]) -> list[Indices]:
    return [np.broadcast_to(np.int64(size), shape[0]) for size in shape[1:]]


class ArrayColumn(Column):
    """Rows of numbers."""

    def __init__(self, array: Array, form: Form = "numpy") -> None:
        self._array = np.asarray(array)
        self._form: Form = form

    def __reduce__(self) -> tuple[Any, ...]:
        return ArrayColumn, (by_file_name(self._array), self._form)

    def __len__(self) -> int:
        return len(self._array)

    def get(self, index: int) -> Any:
        if self._form == "python":
            return self._array.item(index)
        return self._array[index] if self._array.ndim == 1 else self._array[index].copy()

    def take(self, indices: Indices) -> Any:
        return Dense(_take_rows(self._array, indices), self._form)

    def shapes(self) -> Sequence[Indices] | None:
        return _constant_shapes(self._array.shape)


class OtherArrayColumn(Column):
    """Text, dates, records or masked values."""

    def __init__(self, array: Array) -> None:
        self._array = array

    def __len__(self) -> int:
        return len(self._array)

    def get(self, index: int) -> Any:
        row = self._array[index]
        return row if row is np.ma.masked or not hasattr(row, "copy") else row.copy()


class TensorColumn(Column):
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

    def take(self, indices: Indices) -> Any:
        tensor = self._tensor
        if self._view is not None and tensor.stop_gradient:
            return Dense(_take_rows(self._view, indices), "tensor")
        if 0 in tensor.shape:
            return super().take(indices)
        return Dense(paddle().gather(tensor, paddle().Tensor(indices, tensor.place)), "tensor")

    def shapes(self) -> Sequence[Indices] | None:
        return _constant_shapes(list(self._tensor.shape))


class Chunks:
    """Finds rows in a column that lies in several pieces."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.starts: Indices = np.cumsum([0, *sizes], dtype=np.int64)

    def find(self, indices: Any) -> tuple[Any, Any]:
        """The chunk and the row within it: as ints for an index, as lists for indices."""
        chunks = np.asarray(self.starts[1:].searchsorted(indices, "right"), np.int64)
        return chunks.tolist(), (indices - self.starts[chunks]).tolist()


class RaggedColumn(Column):
    """Rows of different lengths. Each chunk is their values, and where in those each row begins."""

    def __init__(self, chunks: Sequence[tuple[Array, Array]], form: Form) -> None:
        self._values = [values for values, _ in chunks]
        self._form: Form = form
        self._chunks = Chunks([len(offsets) - 1 for _, offsets in chunks])
        self._starts: Indices = np.concatenate(
            [offsets[:-1] for _, offsets in chunks], dtype=np.int64
        )
        self._ends: Indices = np.concatenate([offsets[1:] for _, offsets in chunks], dtype=np.int64)

    def __len__(self) -> int:
        return len(self._starts)

    def get(self, index: int) -> Any:
        values = self._values[self._chunks.find(index)[0] if len(self._values) > 1 else 0]
        row = values[self._starts.item(index) : self._ends.item(index)]
        return row.tolist() if self._form == "python" else row.copy()

    def take(self, indices: Indices) -> Any:
        starts, ends, values = self._starts[indices], self._ends[indices], self._values
        chunks: list[int] = self._chunks.find(indices)[0]
        rows = [values[c][a:b] for c, a, b in zip(chunks, starts.tolist(), ends.tolist())]
        return Ragged(rows, (ends - starts).tolist(), self._form)

    def shapes(self) -> Sequence[Indices] | None:
        return [
            self._ends - self._starts,
            *_constant_shapes((len(self), *self._values[0].shape[1:])),
        ]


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
    return map_leaves(value, lambda leaf: leaf.copy() if kind_of(leaf) == "array" else leaf.clone())


class RecordColumn(Column):
    def __init__(self, cls: Any, columns: Mapping[Any, Column]) -> None:
        self.cls, self.columns = cls, columns

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def get(self, index: int) -> Any:
        parts = {name: column.get(index) for name, column in self.columns.items()}
        if self.cls is dict:
            return parts
        return tuple(parts.values()) if self.cls is tuple else build_record(self.cls, parts)

    def take(self, indices: Indices) -> Any:
        columns = {name: column.take(indices) for name, column in self.columns.items()}
        return Records(self.cls, columns, len(indices))


class MappedColumn(Column):
    """The rows of another column that `rows` names."""

    def __init__(self, column: Column, rows: Indices) -> None:
        self.column, self.rows = column, rows

    def __len__(self) -> int:
        return len(self.rows)

    def get(self, index: int) -> Any:
        return self.column.get(self.rows.item(index))

    def take(self, indices: Indices) -> Any:
        return self.column.take(self.rows[indices])
