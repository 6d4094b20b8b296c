"""Arrow's columns. Numbers are read where they lie, and any other value as Arrow's scalar.

Arrow's own `take` joins the chunks first, and gives other rows' values on a slice of nested
fixed-size lists. So it is used only on single chunks, of types on which it is known to be right.
"""

from __future__ import annotations

import functools
import math
from array import array as int_list
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from .._kernels.gathered import Format
from .._memory import DType
from .arrow_types import (
    Block,
    arrow,
    as_numpy,
    block_of,
    dtype_of,
    has_offsets,
    is_permuted,
    is_tensor,
    list_levels,
    numbers_in,
    storage_of,
    types_in,
)
from .chunked import Chunks, ListsColumn, NumbersColumn, Placed
from .columns import Column, Deferred, NullableColumn, Rows
from .memory import Bits, Memory
from .memory_maps import PortableArrow
from .records import RecordColumn

_BYTE = np.dtype(np.uint8)
_WORTH_A_TAKE = 32  # rows for each chunk
_ALL_PRESENT = np.array([255], _BYTE)


class ArrowSource(Protocol):
    """It pickles in the best way for where its table came from."""

    @property
    def data(self) -> Any: ...


class ArrowColumn(Deferred):
    """The column at `path` in a source's table: a position, and then the fields of structs."""

    def __init__(self, source: ArrowSource, path: tuple[int, ...], format: Format) -> None:
        self._source, self._path = source, path
        self._format: Format = format
        self._data = data = source.data.column(path[0])
        for position in path[1:]:
            self._data = data = data.flatten()[position]
        super().__init__(len(data), functools.partial(_read, data, format))

    def __reduce__(self) -> tuple[Any, ...]:
        return ArrowColumn, (self._source, self._path, self._format)

    def fields(self) -> Mapping[Any, Column] | None:
        if self._data.null_count or not (names := _field_names(self._data.type)):
            return None
        paths = ((*self._path, position) for position in range(len(names)))
        return {n: ArrowColumn(self._source, path, self._format) for n, path in zip(names, paths)}

    def in_format(self, format: Format) -> Column:
        return ArrowColumn(self._source, self._path, format)


def arrow_columns(table: Any, format: Format) -> list[tuple[str, Column]]:
    source = PortableArrow(table)
    return [(n, ArrowColumn(source, (at,), format)) for at, n in enumerate(table.schema.names)]


def arrow_column(data: Any, format: Format) -> Column:
    return arrow_columns(arrow().table([data], [""]), format)[0][1]


def _field_names(kind: Any) -> list[str]:
    """Of a struct whose values are dicts."""
    names = [field.name for field in kind] if arrow().types.is_struct(kind) else []
    return names if len(set(names)) == len(names) else []


def _chunks_of(data: Any) -> Iterator[Any]:
    """One at a time, since a large file has so many that their objects would fill the memory."""
    return filter(len, data.iterchunks())


def _read(data: Any, format: Format) -> Column:
    if not getattr(data, "is_cpu", True):
        raise TypeError("a Table cannot read Arrow data that is on a device")
    data.validate()  # that each buffer is as large as its chunk says
    chunks = Chunks.of(list(map(len, _chunks_of(data))))
    values: Column | None = None
    if chunks.length and not data.null_count and (names := _field_names(data.type)):
        fields = (Deferred(len(data), functools.partial(_read, f, format)) for f in data.flatten())
        return RecordColumn(dict, dict(zip(names, fields)))
    if chunks.length and (block := _block_in_place(data.type, format)):
        values = _read_numbers(data, chunks, block, format)
    if values is None:
        return _ScalarsColumn(data, chunks, format)
    return NullableColumn(values, _validity(data, chunks)) if data.null_count else values


def _block_in_place(kind: Any, format: Format) -> Block | None:
    """The block of a type whose rows can be read straight from its buffers."""
    block = block_of(kind)
    if is_permuted(kind) or not all(
        has_offsets(k) or hasattr(k, "list_size") for k in list_levels(kind)
    ):
        return None
    if format is Format.PYTHON and any(map(is_tensor, types_in(kind))):  # `as_py` gives it flat
        return None
    # Older releases of Arrow give a half-precision number as NumPy's.
    return None if block and block.dtype == np.float16 and format is Format.PYTHON else block


class _Buffers:
    """One buffer of each chunk, and the item in it at which the chunk begins."""

    def __init__(self, dtype: DType, owner: object) -> None:
        self._dtype, self._owner = dtype, owner
        self._starts, self._ends, self._skips = int_list("q"), int_list("q"), int_list("q")

    def add(self, buffer: Any, skip: int) -> None:
        address, size = (0, 0) if buffer is None else (buffer.address, buffer.size)
        self._starts.append(address)
        self._ends.append(address + size)
        self._skips.append(skip)

    def placed(self) -> Placed | None:
        cls, dtype = (Bits, _BYTE) if self._dtype.kind == "b" else (Memory, self._dtype)
        found = cls.spanning(self._starts, self._ends, dtype, self._owner)
        return found and Placed(found[0], found[1] + np.asarray(self._skips))


def _read_numbers(data: Any, chunks: Chunks, block: Block, format: Format) -> Column | None:
    """None if a row holds a null, or if the buffers are not as the type says."""
    levels = list_levels(data.type)
    is_ragged = bool(levels) and has_offsets(levels[0])
    is_large = is_ragged and arrow().types.is_large_list(levels[0])
    shape, inner = (block.shape[1:], levels[1:]) if is_ragged else (block.shape, levels)
    offsets = _Buffers(np.dtype(np.int64 if is_large else np.int32), data)
    values, size = _Buffers(block.dtype, data), math.prod(shape)
    for chunk in map(storage_of, _chunks_of(data)):
        buffers, items = chunk.buffers(), chunk.values if is_ragged else chunk
        if is_ragged:
            offsets.add(buffers[1], chunk.offset)
        start, stop, has_nulls = _numbers_below(items, inner)
        # What lies under a row that is null may be null too, and is never read.
        if levels and has_nulls and numbers_in(chunk.flatten()) is None:
            return None
        if stop - start != len(items) * size:
            return None
        values.add(buffers[-1], start)
    if (numbers := values.placed()) is None:
        return None
    if is_ragged:
        bounds = offsets.placed()
        return bounds and ListsColumn(chunks, bounds, numbers, shape, format)
    return NumbersColumn(chunks, numbers, np.full(len(chunks.sizes), size), shape, format)


def _numbers_below(array: Any, levels: list[Any]) -> tuple[int, int, bool]:
    """Where in their buffer its numbers start and stop, and whether it may hold nulls."""
    bounds, nulls = [0, len(array)], array.null_count
    for level in levels:
        array = storage_of(array)
        if has_offsets(level):
            bounds = [array.offsets[at].as_py() if len(array) else 0 for at in bounds]
        else:
            bounds = [(array.offset + at) * level.list_size for at in bounds]
        array = array.values  # which ignores the array's own offset
        nulls += array.null_count
    return array.offset + bounds[0], array.offset + bounds[1], bool(nulls)


def _validity(data: Any, chunks: Chunks) -> Column:
    """Whether each row is present. A chunk without a bitmap stays on one bit that is set."""
    bitmaps, steps = _Buffers(np.dtype(bool), data), int_list("q")
    for chunk in _chunks_of(data):
        steps.append(bool(chunk.null_count))
        if chunk.null_count:
            bitmaps.add(chunk.buffers()[0], chunk.offset)
        else:
            bitmaps.add(arrow().py_buffer(_ALL_PRESENT), 0)
    placed = bitmaps.placed()
    assert placed  # bytes are always aligned
    return NumbersColumn(chunks, placed, np.asarray(steps), (), Format.PYTHON)


def all_present(length: int) -> Column:
    placed = Placed(Bits(_ALL_PRESENT), np.zeros(1, np.int64))
    return NumbersColumn(Chunks.of([length]), placed, np.zeros(1, np.int64), (), Format.PYTHON)


class _ScalarsColumn(Column):
    """Any type, with nulls at any depth."""

    def __init__(self, data: Any, chunks: Chunks, format: Format) -> None:
        self._data, self._chunks, self._pieces = data, chunks, list(_chunks_of(data))
        self._format: Format = format
        self._kind, kinds = data.type, list(types_in(data.type))
        self._is_as_py = format is Format.PYTHON or not any(
            dtype_of(k) is not None or is_tensor(k) for k in kinds
        )
        self._may_take = self._is_as_py and all(map(_is_taken_rightly, kinds))

    def __len__(self) -> int:
        return self._chunks.length

    def get(self, index: int) -> Any:
        chunk = self._chunks.find(index)
        return self._values([self._pieces[chunk][index - self._chunks.starts.item(chunk)]])[0]

    def take(self, rows: Rows) -> Sequence[Any]:
        chunks, pieces = rows.once(self._chunks.find_all), self._pieces
        inner = rows.indices - self._chunks.starts[chunks]
        if not self._may_take or len(inner) < _WORTH_A_TAKE * len(pieces):
            return self._values([pieces[c][row] for c, row in zip(chunks.tolist(), inner.tolist())])
        taken = [iter(piece.take(inner[chunks == c]).to_pylist()) for c, piece in enumerate(pieces)]
        return list(map(next, map(taken.__getitem__, chunks.tolist())))

    def examples(self) -> Sequence[Any] | None:
        data, kind, types = self._data, self._kind, arrow().types
        found: Sequence[Any] | None = None
        if types.is_dictionary(kind):
            found = _examples(
                [each.dictionary for each in self._pieces], kind.value_type, self._format
            )
        elif has_offsets(kind) and not (self._format is Format.NUMPY and block_of(kind)):
            entries = _examples(
                [each.flatten() for each in self._pieces], kind.value_type, self._format
            )
            found = None if entries is None else [[], list(entries)]
        elif not (kind.num_fields or hasattr(kind, "storage_type")):
            some = next((each for each in self._pieces if each.null_count < len(each)), None)
            found = [] if some is None else self._values([next(s for s in some if s.is_valid)])
        return None if found is None else [*found, *[None] * bool(data.null_count)]

    def _values(self, scalars: list[Any]) -> list[Any]:
        if self._is_as_py:
            return [scalar.as_py() for scalar in scalars]
        return [as_numpy(scalar, self._kind) for scalar in scalars]


def _is_taken_rightly(kind: Any) -> bool:
    names = ("primitive", "string", "large_string", "list", "large_list", "struct", "dictionary")
    return any(getattr(arrow().types, f"is_{name}")(kind) for name in names)


def _examples(pieces: list[Any], kind: Any, format: Format) -> Sequence[Any] | None:
    return _read(arrow().chunked_array(pieces, kind), format).examples()
