"""Reads a declaration once, refuses a wrong one, and builds the tree of fields."""

from __future__ import annotations

import collections.abc
import dataclasses
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from typing_extensions import is_typeddict

from .._containers import PerSample
from .._default.collate import TypeRules
from .._errors import (
    MAX_DEPTH,
    CollateError,
    CollateTypeError,
    CollateValueError,
    brief,
    place_under,
    too_deep,
)
from .._kernels.casts import NUMBER_KINDS, to_bfloat16
from .._kernels.pad import Padder, Size
from .._kinds import kind_of_class
from .annotations import NONE, Annotation, record_fields, unwrap
from .entries import EntryReader
from .fields import Custom, Default, Derived, Field, Held, Kept, Measured, Path, Stacked
from .joined import Concatenated
from .links import Reference, Voter, link, spellings, unknown_field
from .padded import Masked, Padded, PaddedEach
from .records import Each, Record, Undeclared
from .rules import (
    ArrayRule,
    Computed,
    Concat,
    From,
    Mask,
    Measure,
    Pad,
    Rule,
    Stack,
    Unsqueeze,
    Using,
    as_tuple,
    overridden,
    per_axis,
)
from .slots import Slot, steps_of
from .targets import Target, is_array_type, target_of

_LISTS = (list, collections.abc.Sequence, collections.abc.MutableSequence, PerSample)
_DICTS = (dict, collections.abc.Mapping, collections.abc.MutableMapping)
_ANY = Annotation(Any)


class Declaration(NamedTuple):
    root: Field
    fields: Mapping[Path, Field]
    voters: list[Voter]


class _Rules(NamedTuple):
    main: Rule | None = None
    source: From | None = None
    unsqueeze: Unsqueeze | None = None


def read_declaration(
    batch: Any, rules: Mapping[Any, Any], types: TypeRules, namespace: Mapping[str, Any]
) -> Declaration:
    annotation = _ANY if batch is None else unwrap(batch, {})
    own = _sort_rules(annotation.metadata)
    if own.source or annotation.optional:
        raise CollateTypeError("From() and `| None` apply to fields, not to the whole batch")
    return _Reader(rules, types, namespace).read(annotation, own)


def _sort_rules(items: tuple[Any, ...]) -> _Rules:
    """Other libraries' metadata is ignored."""
    for item in items:
        if isinstance(item, type) and issubclass(item, Rule):
            raise CollateTypeError(f"{item.__name__} must be called: {item.__name__}(...)")
    found: dict[int, Any] = {}
    for rule in (item for item in items if isinstance(item, Rule)):
        role = 1 if isinstance(rule, From) else 2 if isinstance(rule, Unsqueeze) else 0
        if role in found:
            raise CollateValueError(f"the field has both {found[role]!r} and {rule!r}", "Keep one.")
        found[role] = rule
    rules = _Rules(found.get(0), found.get(1), found.get(2))
    if rules.source and isinstance(rules.main, (Measure, Computed)):
        raise CollateValueError(
            f"{rules.main!r} reads no samples, so {rules.source!r} cannot apply"
        )
    return rules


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
        self._entries = EntryReader(namespace)
        self._fields: dict[Path, Field] = {}
        self._records: dict[Path, Record] = {}
        self._references: list[Reference] = []

    def read(self, annotation: Annotation, rules: _Rules) -> Declaration:
        root = self._field(annotation, rules, ())
        for name in self._overrides:
            raise unknown_field(name, "rules", self._fields)
        return Declaration(root, self._fields, link(self._references, self._fields, self._records))

    def _field(self, annotation: Annotation, rules: _Rules, path: Path) -> Field:
        if len(path) > MAX_DEPTH:
            raise too_deep()
        field = self._fields[path] = self._build(annotation, rules, path)
        return field

    def _build(self, annotation: Annotation, rules: _Rules, path: Path) -> Field:
        origin, rule = annotation.origin, rules.main
        if isinstance(rule, Using):
            return Custom(rule.fn, self._types, self._held(annotation, rules))
        if isinstance(rule, Computed):
            self._references += [Reference(path, rule, name) for name in rule.fields]
            return Derived(rule.fn, self._held(annotation, rules))
        if origin in _LISTS and not rules.unsqueeze:
            return self._list(annotation, rule, path)
        if rule or rules.unsqueeze or is_array_type(annotation):
            return self._array(annotation, rules, path)
        if origin is Any:
            return self._undeclared(path)
        if origin in self._types:
            return Custom(None, self._types, self._held(annotation, rules))
        if annotation.is_record():
            form: Literal["dict", "class"] = "dict" if is_typeddict(origin) else "class"
            fields = record_fields(annotation, self._namespace)
            return self._record(form, origin if form == "class" else None, fields, path)
        if origin is tuple and annotation.args and annotation.args[-1] is not ...:
            parts = {i: annotation.argument(i) for i in range(len(annotation.args))}
            return self._record("tuple", None, parts, path)
        if origin is tuple or origin in _DICTS:
            return self._each(annotation, path)
        if origin is NONE:
            return Custom(_only_none, {}, self._held(annotation, rules))
        if self._types and annotation.extends(object) and kind_of_class(origin) == "unknown":
            return Custom(None, self._types, self._held(annotation, rules))
        raise CollateTypeError(
            f"{annotation} is no type of a batch of values",
            f"Declare Tensor, NDArray[...], list[{annotation}] or a record; or add Using(fn).",
        )

    def _held(self, annotation: Annotation, rules: _Rules) -> Held:
        is_array = rules.unsqueeze or is_array_type(annotation)
        target = _target(annotation, rules) if is_array else None
        return Held(self._entries.entry(annotation), target, annotation.origin in _LISTS)

    def _list(self, annotation: Annotation, given: Rule | None, path: Path) -> Field:
        entry = annotation.argument(0)
        own = _sort_rules(entry.metadata)
        if given and not (isinstance(own.main, Pad) and isinstance(given, Pad)):
            _target(annotation, _Rules(given))  # which raises
        own = own._replace(main=overridden(own.main, given))
        if isinstance(own.main, Pad) and own.main.like is not None and not own.source:
            return self._padded(PaddedEach, own.main, _target(entry, own), path)
        only_dtype = isinstance(own.main, Stack) and is_array_type(entry)
        if odd := own.source or own.unsqueeze or (not only_dtype and own.main):
            raise CollateTypeError(
                f"{odd!r} cannot apply to the entries of a list, which are kept one by one",
                "They take Stack(dtype=...) or Pad(like=...).",
            )
        return Kept(self._entries.entry(entry), entry.origin is list)

    def _array(self, annotation: Annotation, rules: _Rules, path: Path) -> Field:
        target, rule = _target(annotation, rules), rules.main
        if isinstance(rule, Pad):
            return self._padded(Padded, rule, target, path)
        if isinstance(rule, Concat):
            if rule.shift_by is not None:
                self._references.append(Reference(path, rule, rule.shift_by))
            padder = first = None
            if rule.to is not None:
                padder = _padder(rule.value, (rule.axis,), (Size(1, rule.to, rule.to),), target)
            if rule.first is not None:
                first = _padder(rule.first, (), (), target)
            return Concatenated(path, target, rule.axis, padder, first)
        if isinstance(rule, Measure):
            self._references.append(Reference(path, rule, rule.field))
            return (Masked if isinstance(rule, Mask) else Measured)(path, target)
        custom = Custom(None, self._types, self._held(annotation, rules)) if self._types else None
        return Stacked(target, custom)

    def _padded(self, cls: type[Padded], rule: Pad, target: Target, path: Path) -> Padded:
        sizes = tuple(
            Size(multiple, least or 0, most) if to is None else Size(multiple, to, to)
            for multiple, to, least, most in per_axis(rule)
        )
        padder = _padder(rule.value, tuple(map(int, as_tuple(rule.axis))), sizes, target)
        padder.left = rule.side == "left"
        if rule.truncate:
            padder.truncate = "left" if rule.truncate == "left" else "right"
        if rule.like is not None:
            self._references.append(Reference(path, rule, rule.like))
        return cls(path, target, padder)

    def _record(
        self,
        form: Literal["dict", "tuple", "class"],
        cls: Any,
        annotations: Mapping[Any, Annotation],
        path: Path,
    ) -> Record:
        slots: list[Slot] = []
        position = 0  # masks and the like are not in the samples, so they take none
        for name, annotation in annotations.items():
            try:
                own = _sort_rules(annotation.metadata)
                new = _sort_rules(self._take_override((*path, name)))
                main = overridden(own.main, new.main)
                rules = _Rules(main, new.source or own.source, new.unsqueeze or own.unsqueeze)
                field = self._field(annotation, rules, (*path, name))
            except CollateError as error:
                place_under(error, name)
                raise
            slot = Slot(name, field, position if form == "tuple" else name, position)
            slot.optional, slot.omissible = annotation.optional, annotation.required is False
            if rules.source:
                key = slot.key = rules.source.key
                slot.position, slot.steps = key if isinstance(key, int) else None, steps_of(key)
            slots.append(slot)
            position += field.reads_samples
        record = self._records[path] = Record(form, cls, slots)
        return record

    def _take_override(self, path: Path) -> tuple[Any, ...]:
        for name in self._overrides:
            if path in spellings(name):
                return self._overrides.pop(name)
        return ()

    def _undeclared(self, path: Path) -> Field:
        """With no class to ask, "a.b" is one key; a nested field is ("a", "b")."""
        below = [p for p in map(as_tuple, self._overrides) if p[: len(path)] == path != p]
        if ... in path or (path and not below):
            return Default(self._types, len(path))
        names = dict.fromkeys((p[len(path)] for p in below), _ANY)
        # Computed may name a field that has no rule of its own.
        for rule in (rule for p in below if len(p) == len(path) + 1 for rule in self._given(p)):
            for name in rule.fields if isinstance(rule, Computed) and not path else ():
                names.setdefault(as_tuple(name)[0], _ANY)
        return Undeclared(self._record("dict", None, names, path), self._types, len(path))

    def _given(self, path: Path) -> tuple[Any, ...]:
        return next(given for name, given in self._overrides.items() if as_tuple(name) == path)

    def _each(self, annotation: Annotation, path: Path) -> Field:
        is_tuple = annotation.origin is tuple
        inner = annotation.argument(0 if is_tuple else 1)
        rules, references = _sort_rules(inner.metadata), len(self._references)
        field = self._field(inner, rules, (*path, ...))
        if rules.source or inner.optional or len(self._references) > references:
            raise CollateTypeError(
                f"the values of {annotation} cannot be optional, or refer to other fields",
                "Name its fields in a TypedDict.",
            )
        return Each("tuple" if is_tuple else "dict", field)


def _target(annotation: Annotation, rules: _Rules) -> Target:
    rule = rules.main
    if annotation.origin is not Any and not is_array_type(annotation):
        raise CollateTypeError(
            f"{rules.unsqueeze or rule!r} makes an array, "
            f"but the field is declared as {annotation}",
            "Declare it as Tensor or NDArray.",
        )
    target = target_of(annotation, rule.dtype if isinstance(rule, ArrayRule) else None)
    return dataclasses.replace(target, new_axes=rules.unsqueeze.axes if rules.unsqueeze else ())


def _padder(
    value: object, axes: tuple[int, ...], sizes: tuple[Size, ...], target: Target
) -> Padder:
    padder = Padder(value, axes, sizes, for_tensor=target.form == "tensor")
    if target.dtype is not None and target.dtype.kind in NUMBER_KINDS:
        padder.fill(target.dtype)
    if target.bfloat16:
        to_bfloat16(np.asarray(value))
    return padder


def _only_none(samples: list[Any]) -> Any:
    return next((sample for sample in samples if sample is not None), None)
