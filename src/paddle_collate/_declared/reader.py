"""Reads a declaration once, refuses a wrong one, and builds the tree of fields."""

from __future__ import annotations

import collections.abc
import dataclasses
import graphlib
import typing
from collections.abc import Mapping
from typing import Any

import numpy as np
from typing_extensions import is_typeddict

from .._default.collate import TypeRules
from .._errors import (
    MAX_DEPTH,
    CollateError,
    CollateKeyError,
    CollateTypeError,
    CollateValueError,
    brief,
    format_path,
    place_under,
    too_deep,
)
from .._kernels.casts import NUMBER_KINDS, to_bfloat16
from .._kernels.pad import Padder
from .._kinds import kind_of_class
from .annotations import NONE, Annotation, record_fields, unwrap
from .entries import entry_of, runtime_classes
from .fields import Concatenated, Custom, Default, Field, Kept, Measured, Padded, Path, Stacked
from .records import Each, Record, Slot, Undeclared
from .rules import ArrayRule, Concat, From, Lengths, Mask, Measure, Pad, Rule, Using, as_tuple
from .targets import is_array_type, target_of

_LISTS = (list, collections.abc.Sequence, collections.abc.MutableSequence)
_DICTS = (dict, collections.abc.Mapping, collections.abc.MutableMapping)
_ANY = Annotation(Any)


class _Missing(CollateKeyError, ValueError):
    """A declaration names a field that it does not have."""


def read_declaration(
    batch: Any, rules: Mapping[Any, Any], types: TypeRules, namespace: Mapping[str, Any]
) -> tuple[Field, bool]:
    """The root of the tree, and whether any field has a function of the user's."""
    reader = _Reader(rules, types, namespace)
    annotation = _ANY if batch is None else unwrap(batch, {})
    source, rule = _sort_rules(annotation.metadata)
    if source or annotation.optional:
        raise CollateTypeError("From() and `| None` apply to fields, not to the whole batch")
    root = reader.field(annotation, rule, ())
    reader.link()
    return root, any(isinstance(field, Custom) for field in reader.fields.values())


def _sort_rules(items: tuple[Any, ...]) -> tuple[From | None, Rule | None]:
    """The `From` and the one other rule among `items`. Other libraries' metadata is ignored."""
    for item in items:
        if isinstance(item, type) and issubclass(item, Rule):
            raise CollateTypeError(f"{item.__name__} must be called: {item.__name__}(...)")
    sources = [item for item in items if isinstance(item, From)]
    others = [item for item in items if isinstance(item, Rule) and not isinstance(item, From)]
    for rules in (sources, others):
        if len(rules) > 1:
            raise CollateValueError(
                f"the field has both {rules[0]!r} and {rules[1]!r}", "Keep one."
            )
    if sources and others and isinstance(others[0], Measure):
        raise CollateValueError(f"{others[0]!r} reads no samples, so {sources[0]!r} cannot apply")
    return (sources[0] if sources else None), (others[0] if others else None)


def _spellings(name: Any) -> list[Path]:
    """The paths that a field's name may mean, the literal one first."""
    dotted = isinstance(name, str) and "." in name
    return [as_tuple(name), tuple(name.split("."))] if dotted else [as_tuple(name)]


class _Reader:
    def __init__(
        self, rules: Mapping[Any, Any], types: TypeRules, namespace: Mapping[str, Any]
    ) -> None:
        self._overrides = {name: as_tuple(given) for name, given in rules.items()}
        for name, given in self._overrides.items():
            if not given or not all(isinstance(rule, Rule) for rule in given):
                raise CollateTypeError(
                    f"rules[{brief(name)}] is {brief(rules[name])}, which is no rule",
                    "Use Pad(), Concat() and the like; wrap a function in Using().",
                )
        self._types = types
        self._namespace = namespace
        self.fields: dict[Path, Field] = {}
        self._records: dict[Path, Record] = {}
        self._references: list[tuple[Path, Rule, Any]] = []

    def field(self, annotation: Annotation, rule: Rule | None, path: Path) -> Field:
        if len(path) > MAX_DEPTH:
            raise too_deep()
        field = self.fields[path] = self._build(annotation, rule, path)
        return field

    def _build(self, annotation: Annotation, rule: Rule | None, path: Path) -> Field:
        origin = annotation.origin
        if isinstance(rule, Using):
            return self._custom(rule.fn, annotation, None)
        if isinstance(rule, ArrayRule) or is_array_type(annotation):
            return self._array(annotation, rule if isinstance(rule, ArrayRule) else None, path)
        if origin is Any:
            return self._undeclared(path)
        if origin in _LISTS:
            return Kept(entry_of(annotation.argument(0)))
        if origin in self._types:
            return self._custom(None, annotation, None)
        if annotation.is_record():
            form: Any = "dict" if is_typeddict(origin) else "class"
            fields = record_fields(annotation, self._namespace)
            return self._record(form, origin if form == "class" else None, fields, path)
        if origin is tuple and annotation.args and annotation.args[-1] is not ...:
            parts = {i: annotation.argument(i) for i in range(len(annotation.args))}
            return self._record("tuple", None, parts, path)
        if origin is tuple or origin in _DICTS:
            return self._each(annotation, path)
        if origin is NONE:
            return Custom(_only_none, {}, "None", (NONE,), None)
        if self._types and annotation.extends(object) and kind_of_class(origin) == "unknown":
            return self._custom(None, annotation, None)
        raise CollateTypeError(
            f"{annotation} is no type of a batch of values",
            f"Declare Tensor, NDArray[...], list[{annotation}] or a record; or add Using(fn).",
        )

    def _custom(self, fn: Any, annotation: Annotation, dtype: object) -> Custom:
        target = target_of(annotation, dtype) if is_array_type(annotation) else None
        return Custom(fn, self._types, str(annotation), runtime_classes(annotation), target)

    def _array(self, annotation: Annotation, rule: ArrayRule | None, path: Path) -> Field:
        if annotation.origin is not Any and not is_array_type(annotation):
            raise CollateTypeError(
                f"{rule!r} makes an array, but the field is declared as {annotation}",
                "Declare it as Tensor or NDArray.",
            )
        dtype = rule.dtype if rule else None
        target = target_of(annotation, dtype)
        if isinstance(rule, Pad):
            axes, multiples = rule.per_axis(rule.axis), rule.per_axis(rule.multiple_of)
            left, for_tensor = rule.side == "left", target.form == "tensor"
            padder = Padder(rule.value, axes, left, multiples, rule.truncate, for_tensor)
            if target.dtype is not None and target.dtype.kind in NUMBER_KINDS:
                padder.fill(target.dtype)
            if target.bfloat16:
                to_bfloat16(np.asarray(rule.value))
            if rule.like is not None:
                self._references.append((path, rule, rule.like))
            return Padded(path, target, padder, None if rule.to is None else rule.per_axis(rule.to))
        if isinstance(rule, Concat):
            if rule.shift_by is not None:
                self._references.append((path, rule, rule.shift_by))
            return Concatenated(path, target, rule.axis)
        if isinstance(rule, Measure):
            self._references.append((path, rule, rule.field))
            return Measured(target, type(rule))
        return Stacked(target, self._custom(None, annotation, dtype) if self._types else None)

    def _record(
        self, form: Any, cls: Any, annotations: Mapping[Any, Annotation], path: Path
    ) -> Record:
        slots: list[Slot] = []
        position = 0  # masks and the like are not in the samples, so they take none
        for name, annotation in annotations.items():
            try:
                source, rule = _sort_rules(annotation.metadata)
                new_source, new_rule = _sort_rules(self._take_override((*path, name)))
                source, rule = new_source or source, new_rule or rule
                field = self.field(annotation, rule, (*path, name))
            except CollateError as error:
                place_under(error, name)
                raise
            key: Any = position if form == "tuple" else name
            at: int | None = position
            if source:
                key, at = source.key, source.key if isinstance(source.key, int) else None
            slots.append(
                Slot(name, field, key, at, annotation.optional, annotation.required is False)
            )
            position += not isinstance(rule, Measure)
        record = self._records[path] = Record(form, cls, slots)
        return record

    def _take_override(self, path: Path) -> tuple[Any, ...]:
        for name in self._overrides:
            if path in _spellings(name):
                return self._overrides.pop(name)
        return ()

    def _undeclared(self, path: Path) -> Field:
        """With no class to ask, "a.b" is one key; a nested field is ("a", "b")."""
        below = [p for p in map(as_tuple, self._overrides) if p[: len(path)] == path != p]
        if not below:
            return Default(self._types, len(path))
        names = dict.fromkeys((p[len(path)] for p in below), _ANY)
        return Undeclared(self._record("dict", None, names, path), self._types, len(path))

    def _each(self, annotation: Annotation, path: Path) -> Field:
        is_tuple = annotation.origin is tuple
        inner = annotation.argument(0 if is_tuple else 1)
        source, rule = _sort_rules(inner.metadata)
        references = len(self._references)
        field = self.field(inner, rule, (*path, ...))
        if source or inner.optional or len(self._references) > references:
            raise CollateTypeError(
                f"the values of {annotation} cannot be optional, or refer to other fields",
                "Name its fields in a TypedDict.",
            )
        return Each("tuple" if is_tuple else "dict", field)

    def link(self) -> None:
        """Connect the fields that refer to each other, and order them."""
        for name in self._overrides:
            raise self._unknown(name, "rules")
        after: dict[Path, dict[Any, set[Any]]] = {}
        for path, rule, name in self._references:
            try:
                source = self._resolve(name, path, rule)
                self._connect(path, source, rule)
            except CollateError as error:
                place_under(error, *path)
                raise
            shared = next(i for i, (a, b) in enumerate(zip(path, source)) if a != b)
            after.setdefault(path[:shared], {}).setdefault(path[shared], set()).add(source[shared])
        for path, needs in after.items():
            _schedule(self._records[path], needs)
        for field in self.fields.values():
            if isinstance(field, Padded):
                _take_side(field)

    def _resolve(self, name: Any, path: Path, rule: Rule) -> Path:
        """A name means a sibling, or else a field of an enclosing record."""
        for depth in reversed(range(len(path))):
            for spelling in _spellings(name):
                if (source := (*path[:depth], *spelling)) in self.fields and source != path:
                    return source
        raise self._unknown(name, repr(rule))

    def _unknown(self, name: Any, who: str) -> CollateError:
        known = ", ".join(format_path(path) for path in self.fields if path)
        return _Missing(f"{who} names {brief(name)}, which is no other field", f"Fields: {known}")

    def _connect(self, path: Path, source_path: Path, rule: Rule) -> None:
        field, source = self.fields[path], self.fields[source_path]
        wanted = Padded if isinstance(rule, (Pad, Mask, Lengths)) else Concatenated
        if not isinstance(source, wanted):
            raise CollateValueError(
                f"{rule!r} refers to {format_path(source_path)}, "
                f"which is not {wanted.__name__.lower()}",
                f"Give that field the rule {'Pad' if wanted is Padded else 'Concat'}().",
            )
        if isinstance(field, Measured):
            field.source = source_path
            setattr(source, type(rule).__name__.lower(), path)  # mask, lengths or offsets
        elif isinstance(field, Padded):
            field.like = typing.cast(Padded, source)
            if len(field.padder.axes) != len(field.like.padder.axes):
                raise CollateValueError(f"{rule!r} must pad as many axes as that field does")
        elif isinstance(field, Concatenated):
            field.shift_by = typing.cast(Concatenated, source)


def _schedule(record: Record, needs: dict[Any, set[Any]]) -> None:
    by_name = {slot.name: slot for slot in record.slots}
    position = {name: i for i, name in enumerate(by_name)}
    if all(position[first] < position[name] for name in needs for first in needs[name]):
        return
    try:
        order = graphlib.TopologicalSorter({n: needs.get(n, ()) for n in by_name}).static_order()
        record.schedule = [by_name[name] for name in order]
    except graphlib.CycleError as error:
        raise CollateValueError(f"the fields {brief(error.args[1])} refer to each other") from None


def _take_side(field: Padded) -> None:
    leader = field
    while leader.like:
        leader = leader.like
    if field.padder.left and not leader.padder.left:
        raise CollateValueError(
            f"{format_path(field.path)} is padded on the left, "
            f"but like {format_path(leader.path)}, which is padded on the right"
        )
    field.padder = dataclasses.replace(field.padder, left=leader.padder.left)


def _only_none(samples: list[Any]) -> Any:
    return next((sample for sample in samples if sample is not None), None)
