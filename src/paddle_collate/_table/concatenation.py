"""Several columns end to end as one, so that a batch costs the same however many there are.

The result is for `take`, in the process that made it.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .arrow import all_present
from .chunked import Chunks, ListsColumn, NumbersColumn, Placed
from .columns import Column, Deferred, NullableColumn, Rows, SelectedColumn, as_indices
from .records import RecordColumn
from .windows import WindowsColumn


def concatenate(columns: Sequence[Column]) -> Column:
    columns = [column for column in columns if len(column)] or columns[:1]
    if len(columns) == 1:
        return columns[0]
    if any(isinstance(column, SelectedColumn) for column in columns):
        return _Renumbered(columns)
    parts: list[Any] = [column.plain() for column in columns]
    classes = {ListsColumn if isinstance(part, ListsColumn) else part.__class__ for part in parts}
    if NullableColumn in classes:
        return _of_nullable(parts)
    join = _JOINS.get(classes.pop()) if len(classes) == 1 else None
    joined = join(parts) if join else None
    return _Chained(columns) if joined is None else joined


def _of_records(parts: list[RecordColumn]) -> Column | None:
    if len({(part.cls, *map(repr, part.columns)) for part in parts}) > 1:
        return None
    length, by_field = sum(map(len, parts)), zip(*(part.columns.values() for part in parts))
    fields = (Deferred(length, functools.partial(concatenate, each)) for each in by_field)
    return RecordColumn(parts[0].cls, dict(zip(parts[0].columns, fields)))


def _of_nullable(parts: list[Column]) -> Column:
    each = [
        part if isinstance(part, NullableColumn) else NullableColumn(part, all_present(len(part)))
        for part in parts
    ]
    values, present = [part.values for part in each], [part.present for part in each]
    return NullableColumn(concatenate(values), concatenate(present))


def _of_numbers(parts: list[NumbersColumn]) -> Column | None:
    first, values = parts[0], Placed.joining([part.values for part in parts])
    if values is None or len({(part.shape, part.format) for part in parts}) > 1:
        return None
    steps = np.concatenate([part.steps for part in parts])
    return NumbersColumn(_chunks_of(parts), values, steps, first.shape, first.format)


def _of_lists(parts: list[ListsColumn]) -> Column | None:
    first, values = parts[0], Placed.joining([part.values for part in parts])
    offsets = Placed.joining([part.offsets for part in parts])
    if values is None or offsets is None or len({(p.trailing, p.format) for p in parts}) > 1:
        return None
    return ListsColumn(_chunks_of(parts), offsets, values, first.trailing, first.format)


def _chunks_of(parts: Sequence[NumbersColumn | ListsColumn]) -> Chunks:
    return Chunks.of(np.concatenate([part.chunks.sizes for part in parts]))


_JOINS: dict[type, Any] = {
    RecordColumn: _of_records,
    NumbersColumn: _of_numbers,
    ListsColumn: _of_lists,
    WindowsColumn: WindowsColumn.joining,
}


class _Chained(Column):
    """Columns that have nothing in common."""

    def __init__(self, parts: Sequence[Column]) -> None:
        self._parts, self._chunks = parts, Chunks.of(list(map(len, parts)))

    def __len__(self) -> int:
        return self._chunks.length

    def get(self, index: int) -> Any:
        part = self._chunks.find(index)
        return self._parts[part].get(index - self._chunks.starts.item(part))

    def take(self, rows: Rows) -> Sequence[Any]:
        parts = rows.once(self._chunks.find_all)
        inner = rows.indices - self._chunks.starts[parts]
        if len(parts) < 8 * len(self._parts):
            return super().take(rows)
        numbers: list[int] = parts.tolist()
        taken = {p: iter(self._parts[p].take(Rows(inner[parts == p]))) for p in set(numbers)}
        return [next(taken[part]) for part in numbers]


class _Renumbered(Column):
    """Selections from columns, as one selection from all those columns."""

    def __init__(self, columns: Sequence[Column]) -> None:
        parts = [SelectedColumn(column, range(len(column))) for column in columns]
        wholes = {id(part.column): part.column for part in parts}  # many may be of one column
        firsts = dict(zip(wholes, Chunks.of(list(map(len, wholes.values()))).starts.tolist()))
        self._whole = concatenate(list(wholes.values()))
        self._chunks = Chunks.of(list(map(len, parts)))
        self._shifts = np.array([firsts[id(part.column)] for part in parts])
        ranges = [part.rows for part in parts if isinstance(part.rows, range)]
        self._listed = None
        if len(ranges) == len(parts):
            self._steps = np.array([rows.step for rows in ranges])
            self._shifts += [rows.start for rows in ranges] - self._chunks.starts * self._steps
        else:
            self._listed = np.concatenate([as_indices(part.rows) for part in parts])

    def __len__(self) -> int:
        return self._chunks.length

    def get(self, index: int) -> Any:
        return self.take(Rows(np.array([index])))[0]

    def take(self, rows: Rows) -> Sequence[Any]:
        if self._listed is None:
            inner = rows.indices * self._chunks.pick(self._steps, rows)
        else:
            inner = self._listed[rows.indices]
        return self._whole.take(Rows(inner + self._chunks.pick(self._shifts, rows)))
