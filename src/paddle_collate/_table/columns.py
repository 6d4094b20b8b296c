"""What every column can do, and the columns that are made of other columns."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from .._kernels.gathered import Format, WithNulls
from .memory import Indices
from .tapes import Tape

# Rows that are within range, and not negative. A range costs nothing per row.
Selection: TypeAlias = range | Indices
Bundle: TypeAlias = Callable[["Rows"], Sequence[Sequence[Any]]]
_T = TypeVar("_T")


def as_indices(rows: Selection) -> Indices:
    return np.arange(rows.start, rows.stop, rows.step) if isinstance(rows, range) else rows


def within(outer: Selection, inner: Selection) -> Selection:
    """`outer[inner]`."""
    if not isinstance(outer, range):
        if not isinstance(inner, range):
            return outer[inner]
        return outer[inner.start :: inner.step][: len(inner)]
    if not isinstance(inner, range):
        return outer.start + inner * outer.step
    start, step = outer.start + inner.start * outer.step, inner.step * outer.step
    return range(start, start + len(inner) * step, step)


class Rows:
    """The rows of one batch, at least one. What a column works out about them serves the others."""

    def __init__(self, indices: Indices) -> None:
        self.indices = indices
        self._known: dict[Hashable, Any] = {}

    def once(self, work: Callable[[Indices], _T]) -> _T:
        """`work(indices)`. Methods of one object count as the same work."""
        if work not in self._known:
            self._known[work] = work(self.indices)
        result: _T = self._known[work]
        return result


class Column:
    """A sequence of values that never changes. What it gives shares no memory with it.

    Only `__len__` and `get` are needed. The other methods are for what a column can do better
    than by reading one row at a time.
    """

    # False if reading runs code that may fail or draw random numbers, as a user's function does.
    is_stored = True

    def __len__(self) -> int:
        raise NotImplementedError

    def get(self, index: int) -> Any:
        raise NotImplementedError

    def take(self, rows: Rows) -> Sequence[Any]:
        return list(map(self.get, rows.indices.tolist()))

    def fields(self) -> Mapping[Any, Column] | None:
        """The columns of its values' fields, if those are records."""
        return None

    def shapes(self, rows: Selection) -> Sequence[Indices] | None:
        """The size of those rows on each axis, if that is known without reading them."""
        return None

    def tape(self, rows: Selection) -> Tape | None:
        """Those rows end to end, if they are numbers that need not be copied for it."""
        return None

    def examples(self) -> Sequence[Any] | None:
        """Values such that a type which fits all of them fits every row, unless it names values."""
        return None

    def in_format(self, format: Format) -> Column:
        """With its numbers as Python's or as NumPy's, where it has that choice."""
        return self

    def plain(self) -> Column:
        """An equal column of a class that `concatenation` may know."""
        return self

    def bundle_key(self) -> Hashable:
        """Equal for `plain` columns that are quicker to gather together. None if it is not."""
        return None

    def bundle(self, columns: Sequence[Any]) -> Bundle | None:
        """What takes all these columns at once. They have this one's `bundle_key`."""
        return None


class Deferred(Column):
    """Is made when it is first read, so that a column which nothing reads costs nothing."""

    def __init__(self, length: int, make: Callable[[], Column]) -> None:
        self._length, self._make = length, make

    @functools.cached_property
    def _column(self) -> Column:
        return self._make()

    def __len__(self) -> int:
        return self._length

    def get(self, index: int) -> Any:
        return self._column.get(index)

    def take(self, rows: Rows) -> Sequence[Any]:
        return self._column.take(rows)

    def shapes(self, rows: Selection) -> Sequence[Indices] | None:
        return self._column.shapes(rows)

    def tape(self, rows: Selection) -> Tape | None:
        return self._column.tape(rows)

    def examples(self) -> Sequence[Any] | None:
        return self._column.examples()

    def plain(self) -> Column:
        return self._column.plain()


class SelectedColumn(Column):
    """The `rows` of another column."""

    def __init__(self, column: Column, rows: Selection) -> None:
        if isinstance(column, SelectedColumn):
            rows = within(column.rows, rows)
            column = column.column
        self.column: Column = column
        self.rows: Selection = rows
        self.is_stored = column.is_stored

    def __len__(self) -> int:
        return len(self.rows)

    def get(self, index: int) -> Any:
        return self.column.get(int(self.rows[index]))

    def take(self, rows: Rows) -> Sequence[Any]:
        return self.column.take(Rows(as_indices(within(self.rows, rows.indices))))

    def fields(self) -> Mapping[Any, Column] | None:
        fields = self.column.fields()
        return fields and {name: SelectedColumn(each, self.rows) for name, each in fields.items()}

    def shapes(self, rows: Selection) -> Sequence[Indices] | None:
        return self.column.shapes(within(self.rows, rows))

    def tape(self, rows: Selection) -> Tape | None:
        return self.column.tape(within(self.rows, rows))

    def examples(self) -> Sequence[Any] | None:
        return self.column.examples()

    def in_format(self, format: Format) -> Column:
        return SelectedColumn(self.column.in_format(format), self.rows)


class NullableColumn(Column):
    """None where `present` is false. What `values` holds there is never read."""

    def __init__(self, values: Column, present: Column) -> None:
        self.values, self.present = values, present

    def __len__(self) -> int:
        return len(self.values)

    def get(self, index: int) -> Any:
        return self.values.get(index) if self.present.get(index) else None

    def take(self, rows: Rows) -> Sequence[Any]:
        present = self._present(rows)
        if present.all():
            return self.values.take(rows)
        if not present.any():
            return [None] * len(present)
        return WithNulls(present, self.values.take(Rows(rows.indices[present])))

    def shapes(self, rows: Selection) -> Sequence[Indices] | None:
        return self.values.shapes(rows) if self._has_all(rows) else None

    def tape(self, rows: Selection) -> Tape | None:
        return self.values.tape(rows) if self._has_all(rows) else None

    def examples(self) -> Sequence[Any] | None:
        examples = self.values.examples()
        return examples and [*examples, None]

    def in_format(self, format: Format) -> Column:
        return NullableColumn(self.values.in_format(format), self.present)

    def _present(self, rows: Rows) -> Any:
        flags: Any = self.present.take(rows)
        return flags.stacked(None)

    def _has_all(self, rows: Selection) -> bool:
        return all(self._present(block).all() for block in in_blocks(rows))


def in_blocks(rows: Selection, size: int = 1 << 16) -> Iterator[Rows]:
    """For reading many rows in little memory."""
    return (Rows(as_indices(rows[at : at + size])) for at in range(0, len(rows), size))


class MappedColumn(Column):
    """What a function makes of each value, whenever that is read."""

    is_stored = False

    def __init__(self, column: Column, function: Callable[[Any], Any]) -> None:
        self._column, self._function = column, function

    def __len__(self) -> int:
        return len(self._column)

    def get(self, index: int) -> Any:
        return self._function(self._column.get(index))


class DatasetColumn(Column):
    """The samples of a dataset that makes them itself."""

    is_stored = False

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __len__(self) -> int:
        return len(self._dataset)

    def get(self, index: int) -> Any:
        return self._dataset[index]


class HasColumn:
    """What a `Table` shows to the modules that it is built on."""

    def _as_column(self) -> Column:
        raise NotImplementedError


def column_of(table: HasColumn) -> Column:
    """A column whose values are the table's samples."""
    return table._as_column()  # pyright: ignore[reportPrivateUsage]
