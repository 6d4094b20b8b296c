"""Holding a table's columns against the type that its samples are declared with."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Iterator, Mapping
from typing import Any

from .._containers import field_names
from .._declared.annotations import unwrap
from .._declared.entries import (
    CollectionOption,
    Entry,
    MappingOption,
    NumberOption,
    RecordOption,
    TupleOption,
)
from .._declared.entry_reader import EntryReader
from .._declared.shapes import Path
from .._errors import CollateError, CollateKeyError, CollateTypeError, brief, describe, place_under
from .._kernels.gathered import Format
from .._kinds import Kind, kind_of_class
from .columns import Column, in_blocks
from .records import records

_RecordType = RecordOption | TupleOption | MappingOption
_ROWS_AT_ONCE = 256


def held_to(sample: Any, column: Column) -> Column:
    """A column of the same values that are all of the type `sample`, or an error that names one."""
    return _held(EntryReader((), rebuilds=True).entry(unwrap(sample)), column)


def _held(entry: Entry, column: Column, path: Path = ()) -> Column:
    """`path` leads to the column, for errors that come only when it is read."""
    if object in entry.classes:
        return column
    option, fields = entry.options[0] if len(entry.options) == 1 else None, column.fields()
    if fields and isinstance(option, _RecordType):
        return _held_record(entry, option, column, fields, path)
    if not len(column):
        return column
    if not column.is_stored:
        return _conformed_when_read(entry, column, path)
    if any(map(_builds, _entries_in(entry, set()))):
        with contextlib.suppress(CollateError):  # its values may be of those classes already
            return _in_declared_format(entry, column)
        return _conformed_when_read(entry, column, path)
    return _in_declared_format(entry, column)


def _held_record(
    entry: Entry, option: _RecordType, column: Column, fields: Mapping[Any, Column], path: Path
) -> Column:
    entries = _entries_for(entry, option, fields)
    columns: dict[Any, Column] = {}
    for name, own in entries.items():
        try:
            columns[name] = fields[name] if own is None else _held(own, fields[name], (*path, name))
        except CollateError as error:
            place_under(error, name)
            raise
    cls: Any = option.cls if not isinstance(option, MappingOption) else dict
    if columns == fields and column.is_stored and len(column) and column.get(0).__class__ is cls:
        return column
    if cls in (dict, tuple):
        return records(cls, columns)
    is_bare = kind_of_class(cls) is Kind.RECORD and not hasattr(cls, "__post_init__")
    if is_bare and tuple(columns) == field_names(cls):
        return records(cls, columns)
    return _conformed_when_read(entry, records(dict, columns), path)  # its constructor must run


def _entries_for(
    entry: Entry, option: _RecordType, fields: Mapping[Any, Column]
) -> dict[Any, Entry | None]:
    """The columns that stay, each with its type if it has one."""
    if isinstance(option, MappingOption):
        option.keys.conform_all(list(fields), {})
        return dict.fromkeys(fields, option.values)
    if isinstance(option, TupleOption):
        more = len(fields) - len(option.head) - len(option.tail)
        if more < 0 or (more and not option.run):
            raise CollateTypeError(f"the table has {len(fields)} columns, unlike its sample type")
        return dict(zip(fields, [*option.head, *[option.run] * more, *option.tail]))
    missing = [name for name in option.fields if name not in fields]
    required = option.required if option.cls is dict else _without_default(option.cls)
    if lacking := [name for name in missing if name in required]:
        raise CollateKeyError(
            f"the table has no column {brief(lacking[0])}, which {entry.name} declares",
            f"It has {', '.join(map(brief, fields))}.",
        )
    if option.cls is dict:
        return {name: option.fields.get(name, option.others) for name in fields}
    return {name: own for name, own in option.fields.items() if name in fields}


def _without_default(cls: Any) -> set[str]:
    parameters = inspect.signature(cls).parameters.values()
    return {each.name for each in parameters if each.default is each.empty}


def _in_declared_format(entry: Entry, column: Column) -> Column:
    """Its numbers may come as Python's or as NumPy's. The column's type mostly settles it."""
    formats = [column, column.in_format(Format.PYTHON), column.in_format(Format.NUMPY)]
    names_values = any(each.literals for each in _entries_in(entry, set()))
    for each in () if names_values else formats:
        examples = each.examples()
        if examples and not any(_misfit(entry, value) for value in examples):
            return each
    errors: list[CollateError] = []
    for each in dict.fromkeys(formats):
        if (error := _first_misfit(entry, each)) is None:
            return each
        errors.append(error)
    raise max(errors, key=lambda error: error.sample or 0)


def _first_misfit(entry: Entry, column: Column) -> CollateError | None:
    for rows in in_blocks(range(len(column)), _ROWS_AT_ONCE):
        for index, value in zip(rows.indices.tolist(), column.take(rows)):
            if not isinstance(value, entry.classes) and (error := _misfit(entry, value)):
                error.sample = index
                return error
    return None


def _misfit(entry: Entry, value: Any) -> CollateError | None:
    try:
        if entry.conform_alone(value) is value:
            return None
    except CollateError as error:
        return error
    dtype = f" of dtype {value.dtype}" if getattr(value, "ndim", 0) else ""
    return CollateTypeError(
        f"{describe(value)}{dtype}, which is not exactly the declared {entry.name}",
        "Declare what the column holds, or convert it with map().",
    )


def _builds(entry: Entry) -> bool:
    """Whether it has a class that no column holds: a record's, or a scalar's inside a list."""
    for option in entry.options:
        if isinstance(option, RecordOption) and option.cls is not dict:
            return True
        if isinstance(option, CollectionOption) and any(
            isinstance(inner, NumberOption) for inner in option.entry.options
        ):
            return True
    return False


class _Conformed(Column):
    """Holds each value to a type as it is read."""

    is_stored = False

    def __init__(self, entry: Entry, column: Column, path: Path) -> None:
        self._entry, self._column, self._path = entry, column, path

    def __len__(self) -> int:
        return len(self._column)

    def get(self, index: int) -> Any:
        value = self._column.get(index)
        try:
            return self._entry.conform_alone(value)
        except CollateError as error:
            error.sample = index
            place_under(error, *self._path)
            raise


def _conformed_when_read(entry: Entry, column: Column, path: Path) -> Column:
    """Stored values are all checked now. Of others, only the first can be."""
    trial = _Conformed(entry, column, ())
    for index in range(len(column))[: None if column.is_stored else 1]:
        trial.get(index)
    return _Conformed(entry, column, path)


def _entries_in(entry: Entry, seen: set[int]) -> Iterator[Entry]:
    if id(entry) in seen:
        return
    seen.add(id(entry))
    yield entry
    for option in entry.options:
        inner: list[Entry | None] = []
        if isinstance(option, CollectionOption):
            inner = [option.entry]
        elif isinstance(option, MappingOption):
            inner = [option.keys, option.values]
        elif isinstance(option, TupleOption):
            inner = [*option.head, option.run, *option.tail]
        elif isinstance(option, RecordOption):
            inner = [*option.fields.values(), option.others]
        for each in filter(None, inner):
            yield from _entries_in(each, seen)
