"""Keeping `list[X]` true: each entry is checked against X, or converted to it without loss."""

from __future__ import annotations

import typing
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from typing_extensions import is_typeddict

from .._errors import CollateError, CollateTypeError, blame_entries, brief, describe
from .._kinds import classes_of, kind_of
from .annotations import NONE, Annotation
from .rules import Rule, Stack
from .targets import Target, is_array_type, target_of

# What a checker lets stand for these classes.
_PROMOTED: dict[Any, tuple[type, ...]] = {float: (float, int), complex: (complex, float, int)}


@dataclass(frozen=True)
class Entry:
    name: str
    classes: tuple[type, ...]  # an instance of one of these is right as it is
    literals: tuple[Any, ...] = ()
    target: Target | None = None
    inner: Entry | None = None  # for a list within the list

    def conform_all(self, values: Sequence[Any]) -> list[Any]:
        if all(issubclass(cls, self.classes) for cls in classes_of(values)):
            return list(values)
        entries: list[Any] = []
        try:
            for value in values:
                entries.append(self._conform(value))
        except CollateError as error:
            error.sample = len(entries)
            raise
        return entries

    def _conform(self, value: Any) -> Any:
        if isinstance(value, self.classes):
            return value
        if any(value.__class__ is option.__class__ and value == option for option in self.literals):
            return value
        kind = kind_of(value)
        if kind == "number" and issubclass(value.__class__, (np.number, np.bool_)):
            number = value.item()
            if isinstance(number, self.classes) and value.dtype.kind != "m":
                return number
        if self.inner and kind == "sequence":
            try:
                return self.inner.conform_all(value)
            except CollateError as error:
                blame_entries(error, 0)
                raise
        if self.target and kind in ("array", "tensor", "sequence", "number"):
            return self.target.convert(value)
        raise CollateTypeError(
            f"{f'is {brief(value)}' if self.literals else describe(value)}, "
            f"but the list is declared to hold {self.name}",
            "Declare what the samples hold, or list[Any].",
        )


def entry_of(annotation: Annotation) -> Entry:
    rules = [item for item in annotation.metadata if isinstance(item, Rule)]
    dtype = None
    if len(rules) == 1 and isinstance(rules[0], Stack) and is_array_type(annotation):
        dtype = rules[0].dtype
    elif rules:
        raise CollateTypeError(
            f"{rules[0]!r} cannot apply to the entries of a list, which are kept one by one"
        )
    classes: list[type] = [NONE] if annotation.optional else []
    literals: list[Any] = []
    target = inner = None
    options = annotation.options()
    for option in options:
        if option.origin is typing.Literal:
            literals += option.args
        elif len(options) == 1 and is_array_type(option):
            target = target_of(option, dtype)
        elif len(options) == 1 and option.origin is list:
            inner = entry_of(option.argument(0))
        else:
            classes += runtime_classes(option)
    name = brief(literals) if literals else str(annotation)
    return Entry(name, tuple(classes), tuple(literals), target, inner)


def runtime_classes(annotation: Annotation) -> tuple[type, ...]:
    """The classes of which a value of this type is an instance; `object` if that is unknowable."""
    classes: list[type] = [NONE] if annotation.optional else []
    for option in annotation.options():
        origin = option.origin
        if is_typeddict(origin):
            classes.append(dict)
        elif origin is Any or not option.extends(object) or getattr(origin, "_is_protocol", False):
            classes.append(object)
        else:
            classes += _PROMOTED.get(origin, (origin,))
    return tuple(classes)
