"""Reads a declaration once, refuses a wrong one, and builds the tree of fields."""

from __future__ import annotations

import collections.abc
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import is_typeddict

from .._containers import PerSample
from .._default.collate import TypeRules
from .._errors import (
    MAX_DEPTH,
    CollateError,
    CollateTypeError,
    brief,
    place_under,
    too_deep,
)
from .._kernels.casts import NUMBER_KINDS, to_bfloat16
from .._kernels.pad import Padder, Side, Size
from .._kinds import Kind
from .annotations import ANY, Annotation, Form, unwrap
from .arrays import is_array, target_of
from .classes import fields_of
from .entry_reader import EntryReader
from .fields import Custom, Default, Derived, Field, Listed, Measured, ResultCheck, Stacked
from .joined import Concatenated
from .links import Reference, SizeSharer, link, spellings, unknown_field
from .modifiers import Rules
from .padded import Masked, Padded, PaddedEach
from .records import Each, Record, Undeclared
from .rules import (
    ArrayRule,
    Computed,
    Concat,
    Mask,
    Measure,
    Pad,
    Rule,
    Stack,
    Using,
    as_tuple,
    axes_of,
    overridden,
    per_axis,
)
from .shapes import Path
from .slots import Slot
from .sources import slot_for
from .targets import ArrayType, Target

# The collections and mappings that a batch's list or dict is an instance of.
_LISTS = (list, collections.abc.Sequence, collections.abc.MutableSequence, PerSample)
_DICTS = (dict, collections.abc.Mapping, collections.abc.MutableMapping)
_IN_A_LIST = " For a list's entries, write list[Annotated[Tensor, Shape(...)]]."


class Declaration(NamedTuple):
    root: Field
    fields: Mapping[Path, Field]
    size_sharers: list[SizeSharer]


def read_declaration(batch: Any, rules: Mapping[Any, Any], types: TypeRules) -> Declaration:
    annotation = ANY if batch is None else unwrap(batch)
    own = Rules.among(annotation.metadata)
    if own.source or own.fill or annotation.optional:
        raise CollateTypeError(
            "From(), Fill() and `| None` apply to fields, not to the whole batch"
        )
    return _Reader(rules, types).read(annotation, own)


class _Reader:
    """Builds the fields depth first, and connects those that name each other at the end."""

    def __init__(self, rules: Mapping[Any, Any], types: TypeRules) -> None:
        self._overrides = {name: as_tuple(given) for name, given in rules.items()}
        for name, given in self._overrides.items():
            if not given or not all(isinstance(rule, Rule) for rule in given):
                raise CollateTypeError(
                    f"rules[{brief(name)}] is {brief(rules[name])}, which is no rule",
                    "Use Pad(), Concat() and the like; wrap a function in Using().",
                )
        self._types = types
        self._fields: dict[Path, Field] = {}
        self._records: dict[Path, Record] = {}
        self._references: list[Reference] = []

    def read(self, annotation: Annotation, rules: Rules) -> Declaration:
        root = self._field(annotation, rules, ())
        for name in self._overrides:
            raise unknown_field(name, "rules", self._fields)
        return Declaration(root, self._fields, link(self._references, self._fields, self._records))

    def _field(self, annotation: Annotation, rules: Rules, path: Path) -> Field:
        if len(path) > MAX_DEPTH:
            raise too_deep()
        field = self._fields[path] = self._build(annotation, rules, path)
        return field

    def _build(self, annotation: Annotation, rules: Rules, path: Path) -> Field:
        origin, form, rule = annotation.origin, annotation.form, rules.main
        if isinstance(rule, Using):
            return Custom(rule.fn, self._types, _result_check(annotation, rules, path))
        if isinstance(rule, Computed):
            self._references += [Reference(path, rule, name) for name in rule.fields]
            return Derived(rule.fn, _result_check(annotation, rules, path))
        if origin in _LISTS and not rules.needs_array:
            return self._list(annotation, rule, path)
        is_stacked = form is Form.ANY and rules.source and rules.source.more
        if rule or rules.needs_array or is_array(annotation) or is_stacked:
            return self._array(annotation, rules, path)
        if form is Form.ANY:
            return self._undeclared(path)
        if origin in self._types:
            return Custom(None, self._types, _result_check(annotation, rules, path))
        if form is Form.RECORD:
            cls = dict if is_typeddict(origin) else origin
            return self._record(cls, fields_of(annotation), path)
        if form is Form.TUPLE and not (positions := annotation.positions()).run:
            return self._record(tuple, dict(enumerate(positions.head)), path)
        if (form is Form.COLLECTION and origin is tuple) or origin in _DICTS:
            return self._each(annotation, path)
        if form is Form.NONE:
            return Custom(_only_none, {}, _result_check(annotation, rules, path))
        if self._types and annotation.kind is Kind.UNKNOWN:
            return Custom(None, self._types, _result_check(annotation, rules, path))
        raise CollateTypeError(
            f"{annotation} is no type of a batch of values",
            f"Declare Tensor, NDArray[...], list[{annotation}] or a record; or add Using(fn).",
        )

    def _list(self, annotation: Annotation, given: Rule | None, path: Path) -> Field:
        entry = annotation.argument(0)
        own = Rules.among(entry.metadata)
        if given and not (isinstance(own.main, Pad) and isinstance(given, Pad)):
            _target(annotation, Rules(given), path)  # which raises
        own = own._replace(main=overridden(own.main, given))
        reading = own.source or own.fill
        if isinstance(own.main, Pad) and own.main.like is not None and not reading:
            return self._padded(PaddedEach, own.main, _target(entry, own, path), path)
        only_dtype = isinstance(own.main, Stack) and is_array(entry)
        if odd := reading or own.unsqueeze or (not only_dtype and own.main):
            raise CollateTypeError(
                f"{odd!r} cannot apply to the entries of a list, which are kept one by one",
                "They take Stack(dtype=...), Pad(like=...) and Shape(...).",
            )
        return Listed(EntryReader(path).entry(entry), entry.origin is list)

    def _array(self, annotation: Annotation, rules: Rules, path: Path) -> Field:
        target, rule = _target(annotation, rules, path), rules.main
        if isinstance(rule, Pad):
            return self._padded(Padded, rule, target, path)
        if isinstance(rule, Concat):
            if rule.shift_by is not None:
                self._references.append(Reference(path, rule, rule.shift_by, shifts=True))
            if rule.like is not None:
                self._references.append(Reference(path, rule, rule.like))
            padder = first = None
            if rule.to is not None or rule.like is not None:
                size = Size(1, rule.to or 0, rule.to)
                padder = _padder(rule.value, (rule.axis,), (size,), target)
            if rule.first is not None:
                first = _padder(rule.first, (), (), target)
            return Concatenated(
                path, target, rule.axis, padder, first, rule.rows and int(rule.rows)
            )
        if isinstance(rule, Measure):
            self._references.append(Reference(path, rule, rule.field))
            return (Masked if isinstance(rule, Mask) else Measured)(path, target)
        custom = (
            Custom(None, self._types, _result_check(annotation, rules, path))
            if self._types
            else None
        )
        return Stacked(target, custom)

    def _padded(self, cls: type[Padded], rule: Pad, target: Target, path: Path) -> Padded:
        sizes = tuple(
            Size(multiple, least or 0, most) if to is None else Size(multiple, to, to)
            for multiple, to, least, most in per_axis(rule)
        )
        padder = _padder(rule.value, tuple(map(int, axes_of(rule))), sizes, target)
        padder.left = rule.side == "left"
        if rule.truncate:
            padder.truncate = Side.LEFT if rule.truncate == "left" else Side.RIGHT
        if rule.like is not None:
            self._references.append(Reference(path, rule, rule.like))
        return cls(path, target, padder, has_axis=rule.axis is not None)

    def _record(self, cls: Any, annotations: Mapping[Any, Annotation], path: Path) -> Record:
        slots: list[Slot] = []
        position = 0  # masks and the like are not in the samples, so they take none
        for name, annotation in annotations.items():
            try:
                given = Rules.among(self._take_override((*path, name)))
                rules = Rules.among(annotation.metadata).overridden_by(given)
                field = self._field(annotation, rules, (*path, name))
                plain = Slot(name, field, position if cls is tuple else name, position)
                plain.optional, plain.omissible = annotation.optional, annotation.required is False
                slot = slot_for(plain, rules)
            except CollateError as error:
                place_under(error, name)
                raise
            slots.append(slot)
            position += field.reads_samples
        record = self._records[path] = Record(cls, slots)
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
        names = dict.fromkeys((p[len(path)] for p in below), ANY)
        # Computed may name a field that has no rule of its own.
        for rule in (rule for p in below if len(p) == len(path) + 1 for rule in self._given(p)):
            for name in rule.fields if isinstance(rule, Computed) and not path else ():
                names.setdefault(as_tuple(name)[0], ANY)
        return Undeclared(self._record(dict, names, path), self._types, len(path))

    def _given(self, path: Path) -> tuple[Any, ...]:
        return next(given for name, given in self._overrides.items() if as_tuple(name) == path)

    def _each(self, annotation: Annotation, path: Path) -> Field:
        is_tuple = annotation.origin is tuple
        inner = annotation.entry()
        rules, references = Rules.among(inner.metadata), len(self._references)
        field = self._field(inner, rules, (*path, ...))
        if rules.source or inner.optional or len(self._references) > references:
            raise CollateTypeError(
                f"the values of {annotation} cannot be optional, or refer to other fields",
                "Name its fields in a TypedDict.",
            )
        keys = EntryReader(path).entry(ANY if is_tuple else annotation.argument(0))
        slot = slot_for(Slot(..., field, ..., None), rules)
        return Each(tuple if is_tuple else dict, field, keys, slot)


def _result_check(annotation: Annotation, rules: Rules, path: Path) -> ResultCheck:
    is_union = annotation.form is Form.UNION and not rules.unsqueeze
    makes_array = is_array(annotation) or (rules.needs_array and not is_union)
    target = _target(annotation, rules, path) if makes_array else None
    return ResultCheck(EntryReader(path).entry(annotation), target, annotation.origin in _LISTS)


def _target(annotation: Annotation, rules: Rules, path: Path) -> Target:
    rule = rules.main
    if annotation.form is not Form.ANY and not is_array(annotation):
        raise CollateTypeError(
            f"{rules.needs_array or rule!r} makes an array, "
            f"but the field is declared as {annotation}",
            "Declare it as Tensor or NDArray."
            + _IN_A_LIST * bool(rules.shape and annotation.origin in _LISTS),
        )
    dtype = rule.dtype if isinstance(rule, ArrayRule) else None
    new_axes = rules.unsqueeze.axes if rules.unsqueeze else ()
    return target_of(annotation, dtype, rules.shape, path, new_axes)


def _padder(
    value: object, axes: tuple[int, ...], sizes: tuple[Size, ...], target: Target
) -> Padder:
    padder = Padder(value, axes, sizes, for_tensor=target.array_type is ArrayType.TENSOR)
    if target.dtype is not None and target.dtype.kind in NUMBER_KINDS:
        padder.fill(target.dtype)
    if target.bfloat16:
        to_bfloat16(np.asarray(value))
    return padder


def _only_none(samples: list[Any]) -> Any:
    return next((sample for sample in samples if sample is not None), None)
