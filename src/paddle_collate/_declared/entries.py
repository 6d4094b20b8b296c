"""Keeping a declared type true of a value that no kernel made: a list's entry, a function's result.

Each part, at every depth, is checked against its type, or converted to it without loss.
"""

from __future__ import annotations

import collections.abc
import copy
import typing
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from typing_extensions import is_typeddict

from .._containers import build_record, is_tuple, parts_of
from .._errors import (
    MAX_DEPTH,
    CollateError,
    CollateKeyError,
    CollateTypeError,
    blame_entries,
    blame_part,
    brief,
    describe,
    too_deep,
)
from .._kinds import classes_of, kind_of
from .annotations import NONE, Annotation, record_fields
from .rules import ArrayRule
from .targets import Target, is_array_type, target_of

# What a checker lets stand for these classes.
_PROMOTED: dict[Any, tuple[type, ...]] = {float: (float, int), complex: (complex, float, int)}
_BUILT_IN: Any = (list, tuple, set, frozenset)
_COLLECTIONS = (collections.abc.Sequence, collections.abc.Set)


@dataclass
class Entry:
    """A type. A value of one of `classes` is right as it is; any other must fit an option."""

    name: str
    classes: tuple[type, ...] = ()
    literals: tuple[Any, ...] = ()
    options: list[Option] = field(default_factory=list["Option"])

    def conform_all(self, values: Sequence[Any], depth: int = 0) -> Sequence[Any]:
        """`values` itself if all are right as they are."""
        if all(issubclass(cls, self.classes) for cls in classes_of(values)):
            return values
        entries: list[Any] = []
        try:
            for value in values:
                entries.append(self.conform(value, depth))
        except CollateError as error:
            error.sample = len(entries)
            raise
        return values if all(a is b for a, b in zip(entries, values)) else entries

    def conform(self, value: Any, depth: int = 0) -> Any:
        if isinstance(value, self.classes):
            return value
        if depth > MAX_DEPTH:
            raise too_deep(0)
        if any(value.__class__ is option.__class__ and value == option for option in self.literals):
            return value
        if kind_of(value) == "number" and issubclass(value.__class__, (np.number, np.bool_)):
            number = value.item()
            if isinstance(number, self.classes) and value.dtype.kind != "m":
                return number
        converted: list[Any] = []
        failure: CollateError | None = None
        # A value of an option's own class goes to that option before another converts it.
        for option in sorted(self.options, key=lambda option: not isinstance(value, option.cls)):
            try:
                if option.takes(value):
                    converted.append(option.conform(value, depth + 1))
            except CollateError as error:
                failure = failure or error
            if converted and converted[-1] is value:
                return value
        if converted:
            return converted[0]
        raise failure or CollateTypeError(
            f"{f'is {brief(value)}' if self.literals else describe(value)}, "
            f"but is declared as {self.name}",
            "Declare what it is, or Any.",
            0,
        )


@dataclass
class Option:
    """One class that a value may have, with what it must hold."""

    cls: Any

    def takes(self, value: Any) -> bool:
        return isinstance(value, self.cls)

    def conform(self, value: Any, depth: int) -> Any:
        raise NotImplementedError


@dataclass
class ArrayOption(Option):
    target: Target

    def takes(self, value: Any) -> bool:
        return kind_of(value) in ("array", "tensor", "sequence", "number")

    def conform(self, value: Any, depth: int) -> Any:
        return self.target.convert(value)


@dataclass
class CollectionOption(Option):
    """A list, a set or a tuple of any length."""

    entry: Entry

    def takes(self, value: Any) -> bool:
        return super().takes(value) or (self.cls in (list, tuple) and kind_of(value) == "sequence")

    def conform(self, value: Any, depth: int) -> Any:
        entries = list(value)
        try:
            conformed = self.entry.conform_all(entries, depth)
        except CollateError as error:
            blame_entries(error, 0)
            raise
        if conformed is entries and isinstance(value, self.cls):
            return value
        cls: Any = self.cls if self.cls in _BUILT_IN else list
        return cls(conformed)


@dataclass
class MappingOption(Option):
    keys: Entry
    values: Entry

    def conform(self, value: Any, depth: int) -> Any:
        keys = list(value)
        conformed = CollectionOption(list, self.keys).conform(keys, depth)
        parts = _conform_parts(value, dict.fromkeys(keys, self.values), depth)
        if conformed is not keys:
            return self._like(value, zip(conformed, ({**value} | parts).values()))
        return self._like(value, ({**value} | parts).items()) if parts else value

    def _like(self, value: Any, items: Iterable[tuple[Any, Any]]) -> Any:
        if not issubclass(value.__class__, dict):
            return dict(items)
        result = copy.copy(value)
        result.clear()
        result.update(items)
        return result


@dataclass
class RecordOption(Option):
    """A TypedDict, a NamedTuple, a dataclass or a tuple of fixed length."""

    fields: dict[Any, Entry] = field(default_factory=dict[Any, Entry])
    required: set[Any] = field(default_factory=set[Any])

    def takes(self, value: Any) -> bool:
        if self.cls is tuple:
            is_sequence = isinstance(value, tuple) or kind_of(value) == "sequence"
            return is_sequence and value.__len__() == len(self.fields)
        return super().takes(value)

    def conform(self, value: Any, depth: int) -> Any:
        parts = parts_of(value, "sequence" if self.cls is tuple else kind_of(value))
        for name in self.fields:
            if name in self.required and name not in parts:
                raise CollateKeyError(f"lacks the declared field {brief(name)}", sample=0)
        changed = _conform_parts(parts, self.fields, depth)
        if not changed and isinstance(value, self.cls):
            return value
        if self.cls is tuple:
            return tuple((parts | changed).values())
        if is_tuple(self.cls):
            return build_record(value.__class__, parts | changed)
        result = copy.copy(value)
        for name, part in changed.items():
            if self.cls is dict:
                result[name] = part
            else:
                object.__setattr__(result, name, part)
        return result


def _conform_parts(parts: Any, entries: Mapping[Any, Entry], depth: int) -> dict[Any, Any]:
    """Those parts that had to be converted."""
    changed: dict[Any, Any] = {}
    for name, entry in entries.items():
        if name in parts:
            try:
                if (conformed := entry.conform(part := parts[name], depth)) is not part:
                    changed[name] = conformed
            except CollateError as error:
                blame_part(error, name)
                raise
    return changed


class EntryReader:
    """Turns annotations into entries. A type may contain itself."""

    def __init__(self, namespace: Mapping[str, Any]) -> None:
        self._namespace = namespace
        self._open: list[tuple[Annotation, Entry]] = []

    def entry(self, annotation: Annotation) -> Entry:
        for outer, entry in self._open:
            if _is_same(outer, annotation) or len(self._open) > MAX_DEPTH:
                return entry if _is_same(outer, annotation) else Entry("Any", (object,))
        entry = Entry(str(annotation), (NONE,) if annotation.optional else ())
        self._open.append((annotation, entry))
        self._add(entry, annotation)
        self._open.pop()
        if entry.literals:
            entry.name = brief(list(entry.literals))
        return entry

    def _add(self, entry: Entry, annotation: Annotation) -> None:
        origin, args = annotation.origin, annotation.args
        if origin is typing.Union:
            for option in annotation.options():
                entry.classes += (NONE,) if option.optional else ()
                self._add(entry, option)
        elif origin is typing.Literal:
            entry.literals += args
        elif is_array_type(annotation):
            dtypes = [item.dtype for item in annotation.metadata if isinstance(item, ArrayRule)]
            target = target_of(annotation, dtypes[0] if dtypes else None)
            entry.options.append(ArrayOption(origin, target))
        elif annotation.is_record():
            entry.options.append(self._record(annotation))
        elif origin is tuple and args and args[-1] is not ...:
            fields = {i: self._argument(annotation, i) for i in range(len(args))}
            entry.options.append(RecordOption(tuple, fields))
        elif args and annotation.extends(_COLLECTIONS) and annotation.is_standard():
            entry.options.append(CollectionOption(origin, self._argument(annotation, 0)))
        elif len(args) == 2 and annotation.extends(Mapping) and annotation.is_standard():
            keys, values = self._argument(annotation, 0), self._argument(annotation, 1)
            entry.options.append(MappingOption(origin, keys, values))
        elif origin is list:
            entry.options.append(CollectionOption(list, Entry("Any", (object,))))
        elif (
            origin is Any
            or not annotation.extends(object)
            or getattr(origin, "_is_protocol", False)
        ):
            entry.classes += (object,)
        else:
            entry.classes += _PROMOTED.get(origin, (origin,))

    def _argument(self, annotation: Annotation, position: int) -> Entry:
        try:
            argument = annotation.argument(position)
        except CollateError:  # a name in quotes, as in an alias that contains itself
            return Entry("Any", (object,))
        return self.entry(argument)

    def _record(self, annotation: Annotation) -> Option:
        option = RecordOption(dict if is_typeddict(annotation.origin) else annotation.origin)
        try:
            fields = record_fields(annotation, self._namespace, every=True)
        except CollateError:  # its names exist only for checkers, so its class has to do
            return option
        option.fields = {name: self.entry(inner) for name, inner in fields.items()}
        if option.cls is dict:
            option.required = {
                name for name, inner in fields.items() if inner.required is not False
            }
        return option


def _is_same(first: Annotation, second: Annotation) -> bool:
    return (
        first.extends(object)
        and all(
            getattr(first, name) == getattr(second, name) for name in ("origin", "args", "optional")
        )
        and (not first.args or first.bound == second.bound)
    )
