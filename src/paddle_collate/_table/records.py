"""Columns whose values are records, of which a batch gathers only the fields that it reads."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

from .._containers import build_record
from .._errors import CollateValueError
from .._kernels.gathered import Format, Records
from .columns import Bundle, Column, Rows, SelectedColumn

_WORTH_A_BUNDLE = 3  # columns


class GatheredFields(Mapping[Any, Sequence[Any]]):
    """Gathers a field when it is first asked for."""

    def __init__(self, names: Mapping[Any, object], gather: Callable[[Any], Sequence[Any]]) -> None:
        self._names, self._gather = names, gather
        self._gathered: dict[Any, Sequence[Any]] = {}

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __getitem__(self, name: Any) -> Sequence[Any]:
        if name not in self._names:
            raise KeyError(name)
        if name not in self._gathered:
            try:
                self._gathered[name] = self._gather(name)
            except Exception as error:  # the caller reads by sample, which finds the bad row
                raise CollateValueError("a row of the table cannot be read") from error
        return self._gathered[name]


class RecordColumn(Column):
    """Dicts, tuples, NamedTuples or dataclasses of the class `cls`.

    A batch mostly reads the fields that the last one read, so those are gathered in bundles.
    """

    def __init__(self, cls: Any, columns: Mapping[Any, Column]) -> None:
        self.cls, self.columns = cls, columns
        self.is_stored = all(column.is_stored for column in columns.values())
        self._last_read: list[Any] = []
        self._bundled: tuple[list[Any], list[tuple[list[Any], Bundle]]] = [], []

    def __reduce__(self) -> tuple[Any, ...]:
        return RecordColumn, (self.cls, self.columns)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def get(self, index: int) -> Any:
        return self._record({name: column.get(index) for name, column in self.columns.items()})

    def take(self, rows: Rows) -> Sequence[Any]:
        taken: dict[Any, Sequence[Any]] = {}
        if len(self._last_read) >= _WORTH_A_BUNDLE:
            for names, bundle in self._bundles(self._last_read[:]):
                taken.update(zip(names, bundle(rows)))
        read = self._last_read = list[Any]()

        def gather(name: Any) -> Sequence[Any]:
            read.append(name)
            return taken[name] if name in taken else self.columns[name].take(rows)

        return Records(self.cls, GatheredFields(self.columns, gather), len(rows.indices))

    def _bundles(self, names: list[Any]) -> list[tuple[list[Any], Bundle]]:
        known, bundles = self._bundled
        if names != known:
            alike: dict[Hashable, dict[Any, Column]] = {}
            for name in names:
                if (key := (column := self.columns[name].plain()).bundle_key()) is not None:
                    alike.setdefault(key, {})[name] = column
            large = (
                (list(e), list(e.values())) for e in alike.values() if len(e) >= _WORTH_A_BUNDLE
            )
            bundles = [(own, bundle) for own, parts in large if (bundle := parts[0].bundle(parts))]
            self._bundled = names, bundles
        return bundles

    def fields(self) -> Mapping[Any, Column]:
        return self.columns

    def examples(self) -> Sequence[Any] | None:
        found = {name: list(column.examples() or ()) for name, column in self.columns.items()}
        if not all(found.values()):
            return None
        first = {name: values[0] for name, values in found.items()}
        return [self._record(first | {name: value}) for name in found for value in found[name]]

    def in_format(self, format: Format) -> Column:
        return RecordColumn(
            self.cls, {n: each.in_format(format) for n, each in self.columns.items()}
        )

    def _record(self, parts: dict[Any, Any]) -> Any:
        if self.cls is dict:
            return parts
        return tuple(parts.values()) if self.cls is tuple else build_record(self.cls, parts)


def records(cls: Any, columns: Mapping[Any, Column]) -> Column:
    """Columns that share a selection get it once for all."""
    selected = {name: each for name, each in columns.items() if isinstance(each, SelectedColumn)}
    if len(selected) < len(columns) or len({id(each.rows) for each in selected.values()}) > 1:
        return RecordColumn(cls, columns)
    whole = RecordColumn(cls, {name: each.column for name, each in selected.items()})
    if len({len(each) for each in whole.columns.values()}) > 1:
        return RecordColumn(cls, columns)
    return SelectedColumn(whole, next(iter(selected.values())).rows)
