"""Keeping a declared type true of a value that no kernel made: a list's entry, a function's result.

Each part, at every depth, is checked against its type, or converted to it without loss.
"""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._containers import build_record, is_tuple, parts_of
from .._default.split import rows_of
from .._errors import (
    MAX_DEPTH,
    CollateError,
    CollateKeyError,
    CollateTypeError,
    CollateValueError,
    blame_entries,
    blame_part,
    brief,
    describe,
    too_deep,
)
from .._kernels.stack import stack
from .._kinds import ARRAY_LIKE, ARRAYS, CONTAINERS, Kind, classes_of, kind_of
from .shape_check import settle
from .shapes import NamedSizes
from .targets import Target

_NUMPY_NUMBERS: Any = (np.number, np.bool_)
_BUILT_IN: Any = (list, tuple, set, frozenset)


@dataclass
class Entry:
    """A declared type, as a check of values.

    A value of one of `classes`, or among the `literals`, is right as it is. Any other must fit one
    of the `options`. `conform` returns the very same object if it is right, a converted one if that
    loses nothing, and otherwise raises. It never changes its argument.
    """

    name: str
    classes: tuple[type, ...] = ()
    literals: tuple[Any, ...] = ()
    options: list[Option] = field(default_factory=list["Option"])

    def conform_all(
        self, values: Sequence[Any], named: NamedSizes, depth: int = 0
    ) -> Sequence[Any]:
        """`values` itself if all are right as they are."""
        if all(issubclass(cls, self.classes) for cls in classes_of(values)):
            return values
        entries: list[Any] = []
        try:
            for value in values:
                entries.append(self.conform(value, named, depth))
        except CollateError as error:
            error.sample = len(entries)
            raise
        return values if all(a is b for a, b in zip(entries, values)) else entries

    def conform_alone(self, value: Any) -> Any:
        """For a value that is in no batch, so that a name stands for one size within it."""
        named: NamedSizes = {}
        result = self.conform(value, named)
        settle(named)
        return result

    def conform(self, value: Any, named: NamedSizes, depth: int = 0) -> Any:
        if isinstance(value, self.classes):
            return value
        if depth > MAX_DEPTH:
            raise too_deep(0)
        for literal in self.literals:
            if value.__class__ is literal.__class__ and value == literal:
                return value
        if issubclass(value.__class__, _NUMPY_NUMBERS):
            number = value.item()
            if isinstance(number, self.classes) and value.dtype.kind != "m":
                return number
        converted: list[Any] = []
        failure: CollateError | None = None
        options = self.options
        if len(options) > 1:  # one of the value's own class comes before another converts it
            options = sorted(options, key=lambda option: not isinstance(value, option.cls))
        for option in options:
            try:
                if option.takes(value):
                    converted.append(option.conform(value, named, depth + 1))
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


ANYTHING = Entry("Any", (object,))


@dataclass
class Option:
    """One class that a value may have, with what it must hold."""

    cls: Any

    def takes(self, value: Any) -> bool:
        return isinstance(value, self.cls)

    def conform(self, value: Any, named: NamedSizes, depth: int) -> Any:
        raise NotImplementedError


@dataclass
class ArrayOption(Option):
    """An array or a Tensor, with its declared dtype and shape."""

    target: Target

    def takes(self, value: Any) -> bool:
        return kind_of(value) in ARRAY_LIKE

    def conform(self, value: Any, named: NamedSizes, depth: int) -> Any:
        return self.target.convert(value, named)


class NumberOption(Option):
    """A class of numbers that a batch does not keep: an IntEnum, or one of NumPy's scalars."""

    def takes(self, value: Any) -> bool:
        return kind_of(value) is Kind.NUMBER

    def conform(self, value: Any, named: NamedSizes, depth: int) -> Any:
        if np.generic in self.cls.__mro__:
            return stack([value], np.dtype(self.cls))[0]
        try:
            return self.cls(value)
        except ValueError:
            raise CollateValueError(
                f"is {brief(value)}, which is no {self.cls.__name__}", sample=0
            ) from None


@dataclass
class CollectionOption(Option):
    """A list, a set or a tuple of any length."""

    entry: Entry
    takes_arrays: bool = False

    def takes(self, value: Any) -> bool:
        if self.takes_arrays and _has_rows(value):
            return isinstance([], self.cls) or self.cls is tuple
        return super().takes(value) or (
            self.cls in (list, tuple) and kind_of(value) is Kind.SEQUENCE
        )

    def conform(self, value: Any, named: NamedSizes, depth: int) -> Any:
        entries = _rows(value)
        try:
            conformed = self.entry.conform_all(entries, named, depth)
        except CollateError as error:
            blame_entries(error, 0)
            raise
        if conformed is entries and isinstance(value, self.cls):
            return value
        cls: Any = self.cls if self.cls in _BUILT_IN else list
        return cls(conformed)


@dataclass
class MappingOption(Option):
    """A mapping with one type for its keys, and one for its values."""

    keys: Entry
    values: Entry

    def conform(self, value: Any, named: NamedSizes, depth: int) -> Any:
        keys = list(value)
        conformed = CollectionOption(list, self.keys).conform(keys, named, depth)
        parts = _conform_parts(value, dict.fromkeys(keys, self.values), named, depth)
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
class TupleOption(Option):
    """`run` is the type of any number of entries between `head` and `tail`."""

    head: list[Entry]
    run: Entry | None
    tail: list[Entry]
    takes_arrays: bool = False

    def takes(self, value: Any) -> bool:
        is_sequence = is_tuple(value.__class__) or kind_of(value) is Kind.SEQUENCE
        if not (is_sequence or (self.takes_arrays and _has_rows(value))):
            return False
        more = len(value) - len(self.head) - len(self.tail)
        return more == 0 or (more > 0 and self.run is not None)

    def conform(self, value: Any, named: NamedSizes, depth: int) -> Any:
        parts = dict(enumerate(_rows(value)))
        run = [self.run or ANYTHING] * (len(parts) - len(self.head) - len(self.tail))
        changed = _conform_parts(
            parts, dict(enumerate([*self.head, *run, *self.tail])), named, depth
        )
        return (
            value
            if not changed and is_tuple(value.__class__)
            else tuple((parts | changed).values())
        )


@dataclass
class RecordOption(Option):
    """A TypedDict, a NamedTuple or a dataclass."""

    fields: dict[Any, Entry] = field(default_factory=dict[Any, Entry])
    required: set[Any] = field(default_factory=set[Any])
    others: Entry | None = None  # the type of a TypedDict's other keys, if it says that
    built_from: tuple[str, ...] | None = None  # its arguments, if another record may become one

    def takes(self, value: Any) -> bool:
        return super().takes(value) or (
            self.built_from is not None and kind_of(value) in CONTAINERS
        )

    def conform(self, value: Any, named: NamedSizes, depth: int) -> Any:
        kind = kind_of(value)
        if kind not in CONTAINERS:  # a model, which is right as it is
            return value
        parts = parts_of(value, kind)
        if kind is Kind.SEQUENCE:
            if len(parts) > len(self.fields):
                problem = f"has {len(parts)} entries, but {self.cls.__name__} has only"
                raise CollateValueError(f"{problem} {len(self.fields)} fields", sample=0)
            parts = dict(zip(self.fields, parts.values()))
        for name in self.fields:
            if name in self.required and name not in parts:
                raise CollateKeyError(f"lacks the declared field {brief(name)}", sample=0)
        entries = dict.fromkeys(parts, self.others) | self.fields if self.others else self.fields
        changed = _conform_parts(parts, entries, named, depth)
        if not isinstance(value, self.cls):
            return self._built(parts | changed)
        if not changed:
            return value
        if is_tuple(self.cls):
            return build_record(value.__class__, parts | changed)
        result = copy.copy(value)
        for name, part in changed.items():
            if self.cls is dict:
                result[name] = part
            else:
                object.__setattr__(result, name, part)
        return result

    def _built(self, parts: dict[Any, Any]) -> Any:
        if self.cls is dict:
            return parts
        given = {name: parts[name] for name in self.built_from or () if name in parts}
        if problem := _refusal(self.cls, tuple(given)):
            raise CollateKeyError(f"cannot become a {self.cls.__name__}: {problem}", sample=0)
        return self.cls(**given)


@functools.lru_cache(maxsize=256)
def _refusal(cls: Any, names: tuple[str, ...]) -> str | None:
    """Why the class cannot be called with just these arguments, if it cannot."""
    try:
        inspect.signature(cls).bind(**dict.fromkeys(names))
    except TypeError as error:
        return str(error)
    return None


def _has_rows(value: Any) -> bool:
    return kind_of(value) in ARRAYS and value.ndim > 0


def _rows(value: Any) -> list[Any]:
    """An array's last axis gives Python's numbers, and any other gives arrays."""
    return rows_of(value, True) if _has_rows(value) and value.ndim == 1 else list(value)


def _conform_parts(
    parts: Any, entries: Mapping[Any, Entry], named: NamedSizes, depth: int
) -> dict[Any, Any]:
    """Those parts that had to be converted."""
    changed: dict[Any, Any] = {}
    for name, entry in entries.items():
        if name in parts:
            try:
                if (conformed := entry.conform(part := parts[name], named, depth)) is not part:
                    changed[name] = conformed
            except CollateError as error:
                blame_part(error, name)
                raise
    return changed
