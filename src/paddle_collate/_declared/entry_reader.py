"""Turning annotations into the entries that hold values to them."""

from __future__ import annotations

from enum import IntEnum, IntFlag
from typing import Any

import numpy as np
from typing_extensions import is_typeddict

from .._errors import MAX_DEPTH, CollateError, CollateTypeError, brief
from .annotations import NONE, Annotation, Form
from .arrays import is_array, target_of
from .classes import fields_of, other_fields
from .entries import (
    ANYTHING,
    ArrayOption,
    CollectionOption,
    Entry,
    MappingOption,
    NumberOption,
    Option,
    RecordOption,
    TupleOption,
)
from .modifiers import Shape
from .rules import ArrayRule
from .shapes import Path

# What a checker lets stand for these classes.
_PROMOTED: dict[Any, tuple[type, ...]] = {float: (float, int), complex: (complex, float, int)}
_SCALARS = frozenset(np.dtype(code).type for code in "?bhilqBHILQefdFD")


class EntryReader:
    """Reads the types of the field at `path`. A type may contain itself.

    Args:
        rebuilds: whether arrays may become lists again, and any record may become a declared one.
    """

    def __init__(self, path: Path, rebuilds: bool = False) -> None:
        self._path = path
        self._rebuilds = rebuilds
        self._open: list[tuple[Annotation, Entry]] = []

    def entry(self, annotation: Annotation) -> Entry:
        for outer, entry in self._open:
            if _is_same(outer, annotation):
                return entry
        if len(self._open) > MAX_DEPTH:
            return ANYTHING
        entry = Entry(str(annotation), (NONE,) if annotation.optional else ())
        self._open.append((annotation, entry))
        options = annotation.options()
        shape = _shape_of(annotation)
        if shape and not any(is_array(each) or each.form is Form.ANY for each in options):
            raise CollateTypeError(f"{shape!r} is for arrays, but stands beside {annotation}")
        for option in options:
            entry.classes += (NONE,) if option.optional and option is not annotation else ()
            self._add(entry, option)
        self._open.pop()
        if entry.literals:
            entry.name = brief(list(entry.literals))
        return entry

    def _add(self, entry: Entry, annotation: Annotation) -> None:
        origin, form, shape = annotation.origin, annotation.form, _shape_of(annotation)
        if is_array(annotation) or (shape and form is Form.ANY):
            dtypes = [item.dtype for item in annotation.metadata if isinstance(item, ArrayRule)]
            target = target_of(annotation, dtypes[0] if dtypes else None, shape, self._path)
            entry.options.append(ArrayOption(object if form is Form.ANY else origin, target))
        elif form is Form.LITERAL:
            entry.literals += annotation.args
        elif form is Form.RECORD or (form is Form.MODEL and self._rebuilds):
            entry.options.append(self._record(annotation))
        elif form is Form.TUPLE:
            head, run, tail = annotation.positions()
            parts = [list(map(self.entry, each)) for each in (head, tail)]
            entry.options.append(
                TupleOption(
                    tuple, parts[0], self.entry(run) if run else None, parts[1], self._rebuilds
                )
            )
        elif form is Form.COLLECTION and (annotation.args or origin is list):
            inner = (
                self.entry(annotation.entry()) if origin is tuple else self._argument(annotation, 0)
            )
            entry.options.append(CollectionOption(origin, inner, self._rebuilds))
        elif form is Form.MAPPING and len(annotation.args) == 2:
            keys, values = self._argument(annotation, 0), self._argument(annotation, 1)
            entry.options.append(MappingOption(origin, keys, values))
        elif form is Form.ANY or form is Form.OPAQUE:
            entry.classes += (object,)
        else:
            entry.classes += _PROMOTED.get(origin, (origin,))
            if self._rebuilds and (origin in _SCALARS or annotation.extends((IntEnum, IntFlag))):
                entry.options.append(NumberOption(origin))

    def _argument(self, annotation: Annotation, position: int) -> Entry:
        try:
            argument = annotation.argument(position)
        except CollateError:  # a name in quotes, as in another module's alias that contains itself
            return ANYTHING
        return self.entry(argument)

    def _record(self, annotation: Annotation) -> Option:
        is_dict = is_typeddict(annotation.origin)
        option = RecordOption(dict if is_dict else annotation.origin)
        try:
            fields = fields_of(annotation, every=True)
        except CollateError:  # its names exist only for checkers, so its class has to do
            if self._rebuilds:
                raise
            return option
        option.fields = {name: self.entry(inner) for name, inner in fields.items()}
        option.built_from = tuple(fields_of(annotation)) if self._rebuilds else None
        if is_dict:
            option.required = {name for name, each in fields.items() if each.required is not False}
            others = other_fields(annotation)
            is_closed = others is None and getattr(annotation.origin, "__closed__", False)
            option.others = (
                self.entry(others) if others else Entry("nothing") if is_closed else None
            )
        return option


def _shape_of(annotation: Annotation) -> Shape | None:
    return next((item for item in annotation.metadata if isinstance(item, Shape)), None)


def _is_same(first: Annotation, second: Annotation) -> bool:
    return (
        first.extends(object)
        and not is_array(first)
        and all(
            getattr(first, name) == getattr(second, name) for name in ("origin", "args", "optional")
        )
        and (not first.args or first.scope.variables == second.scope.variables)
    )
