"""The inner nodes of a declaration: they read fields out of samples, and assemble the batch."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat
from operator import countOf
from types import BuiltinMethodType, MethodType
from typing import Any, Literal

from .._containers import build_record, field_names, is_tuple, parts_of, rebuild
from .._default.collate import (
    TypeRules,
    as_dicts,
    collate_dicts,
    common_kind,
    like_samples,
    unequal_keys,
    unequal_lengths,
)
from .._default.split import Splitter
from .._errors import (
    CollateError,
    CollateKeyError,
    CollateTypeError,
    CollateValueError,
    MixedKindsError,
    brief,
    describe,
    mixed_kinds,
    odd_and_usual,
    place_under,
)
from .._kinds import CONTAINERS, classes_of, kind_of
from .fields import Default, Field, Kept, Layouts, Lookup, Measured

_ABSENT: Any = object()
_METHODS = (MethodType, BuiltinMethodType)
_UNRULED = Field()


@dataclass
class Slot:
    """One field of a record, and where each sample holds it."""

    name: Hashable
    field: Field
    key: Any  # in mappings and objects
    position: int | None  # in plain tuples and lists
    optional: bool = False
    omissible: bool = False

    def read(self, sample: Any) -> Any:
        kind = kind_of(sample)
        if kind == "mapping":
            return sample[self.key] if self.key in sample else _ABSENT  # noqa: SIM401 (proxies)
        if kind != "sequence" and isinstance(self.key, str):
            value = getattr(sample, self.key, _ABSENT)
            return _ABSENT if isinstance(value, _METHODS) else value  # such as a tuple's index
        if self.position is None or not issubclass(sample.__class__, Sequence):
            return _ABSENT
        return sample[self.position] if -len(sample) <= self.position < len(sample) else _ABSENT

    def read_all(self, samples: Sequence[Any]) -> list[Any]:
        column = list(map(self.read, samples))
        if any(value is _ABSENT for value in column):
            raise self.missing(column) from None
        return column

    def collate_optional(
        self, samples: Sequence[Any], layouts: Layouts, values: dict[Any, Any]
    ) -> None:
        """Put the field in `values`, unless it may be absent and every sample leaves it out."""
        if isinstance(self.field, Measured):
            column, vacant, absent = samples, [self.field.source not in layouts], [False]
        else:
            column = list(map(self.read, samples))
            vacant = absent = [value is _ABSENT for value in column]
            # A list, and the default, have their own place for None.
            if self.optional or not isinstance(self.field, (Kept, Default)):
                vacant = [value is None or value is _ABSENT for value in column]
        if not any(vacant):
            values[self.name] = self.field.collate(column, layouts)
        elif not all(vacant):
            raise self.missing(column) if any(absent) else mixed_kinds(column, vacant)
        elif self.optional and not (self.omissible and all(absent)):
            values[self.name] = None

    def missing(self, column: Sequence[Any]) -> CollateError:
        absent = [value is _ABSENT for value in column]
        what = "this field" if self.key == self.name else f"the field {brief(self.key)}"
        if all(absent):
            advice = "Check the name, read it with From(), or declare it as NotRequired."
            return CollateKeyError(f"lacks {what}, as every sample does", advice, 0)
        odd, usual = absent.index(True), absent.index(False)
        advice = "Give it to every sample, or to none."
        if self.optional or self.omissible:
            odd, usual = odd_and_usual([None if gone else "held" for gone in absent])
        if absent[odd]:
            return CollateKeyError(f"lacks {what}", advice, odd, (usual, "has it"))
        return CollateKeyError(f"has {what}", advice, odd, (usual, "lacks it"))


@dataclass
class Record(Field):
    """A TypedDict, NamedTuple, dataclass or tuple."""

    form: Literal["dict", "tuple", "class"]
    cls: Any
    slots: list[Slot]
    # The slots again, so that each comes after those that it refers to.
    schedule: list[Slot] = dataclasses.field(default_factory=list[Slot])

    def collate(self, samples: Sequence[Any], layouts: Layouts) -> Any:
        values = self.collate_slots(samples, layouts)
        if self.form == "dict":
            return values
        return tuple(values.values()) if self.form == "tuple" else self.cls(**values)

    def collate_slots(self, samples: Sequence[Any], layouts: Layouts) -> dict[Any, Any]:
        cls = samples[0].__class__
        plain = cls in (dict, tuple, list) and countOf(map(type, samples), cls) == len(samples)
        if not plain:
            _require_records(samples)
        values: dict[Any, Any] = {}
        for slot in self.schedule or self.slots:
            try:
                if slot.optional or slot.omissible:
                    slot.collate_optional(samples, layouts, values)
                    continue
                key = slot.key if cls is dict else slot.position
                try:
                    if slot.field.__class__ is Measured:
                        column = samples
                    elif plain and (cls is dict or key is not None):
                        column = [sample[key] for sample in samples]
                    else:
                        column = slot.read_all(samples)
                except LookupError:
                    column = slot.read_all(samples)  # which says what is missing
                values[slot.name] = slot.field.collate(column, layouts)
            except CollateError as error:
                place_under(error, slot.name)
                raise
        if self.schedule:
            return {slot.name: values[slot.name] for slot in self.slots if slot.name in values}
        return values

    def split(self, value: Any, lookup: Lookup) -> list[Any] | None:
        kind = kind_of(value)
        if kind not in CONTAINERS:
            raise CollateTypeError(f"the batch {describe(value)}", "Pass what the collator made.")
        fields = {slot.name: slot.field for slot in self.slots}
        columns = _split_parts(parts_of(value, kind), fields, lookup)
        if columns is None:
            return None
        if self.form == "tuple":
            return list(zip(*columns.values()))
        if self.form == "class":  # it cannot do without its mask fields, so they hold None
            columns = dict.fromkeys(field_names(self.cls), repeat(None)) | columns
        rows = zip(*columns.values())
        if self.form == "class" and is_tuple(self.cls):
            return list(map(self.cls._make, rows))
        samples = list(map(dict, map(zip, repeat(tuple(columns)), rows)))
        return samples if self.form == "dict" else [build_record(self.cls, s) for s in samples]


@dataclass
class Undeclared(Field):
    """A container of which only some fields have rules. The others get the default."""

    ruled: Record
    types: TypeRules
    depth: int

    def collate(self, samples: Sequence[Any], layouts: Layouts) -> Any:
        dicts = _same_containers(samples)
        done = self.ruled.collate_slots(dicts, layouts)
        fields = collate_dicts(dicts, self.types, self.depth, done)
        if not done.keys() <= fields.keys():
            by_position = list(fields | done) == list(range(len(fields | done)))
            kind = kind_of(samples[0])
            if kind == "record" or (kind == "sequence" and not by_position):
                raise CollateTypeError(
                    f"{type(samples[0]).__name__} has no room for the fields that the rules add",
                    "Declare the batch's own class.",
                )
            fields.update(done)
        return like_samples(samples, fields)

    def split(self, value: Any, lookup: Lookup) -> list[Any] | None:
        kind = kind_of(value)
        if kind == "record":
            return dataclasses.replace(self.ruled, form="class", cls=value.__class__).split(
                value, lookup
            )
        rows = self.ruled.split(value, lookup)
        return rows and [rebuild(value, "sequence", r) if kind == "sequence" else r for r in rows]


@dataclass
class Each(Field):
    """`dict[K, X]` or `tuple[X, ...]`: whatever fields the samples have, each collated as X."""

    form: Literal["dict", "tuple"]
    field: Field

    def collate(self, samples: Sequence[Any], layouts: Layouts) -> Any:
        dicts = _same_containers(samples)
        if kind_of(samples[0]) == ("sequence" if self.form == "dict" else "mapping"):
            problem = f"{describe(samples[0])}, but the field is declared as a {self.form}"
            raise CollateTypeError(problem, sample=0)
        if any(sample.keys() != dicts[0].keys() for sample in dicts):
            raise unequal_keys(dicts)
        values = self._record(dicts[0]).collate_slots(dicts, layouts)
        return values if self.form == "dict" else tuple(values.values())

    def split(self, value: Any, lookup: Lookup) -> list[Any] | None:
        return self._record(parts_of(value, kind_of(value))).split(value, lookup)

    def _record(self, parts: dict[Any, Any]) -> Record:
        return Record(self.form, None, [Slot(key, self.field, key, None) for key in parts])


def _require_records(samples: Sequence[Any]) -> None:
    for index, sample in enumerate(samples):
        if kind_of(sample) not in CONTAINERS and kind_of(sample) != "unknown":
            advice = "Fields are read from mappings, objects, tuples and lists."
            if sample is None:
                advice = "To drop samples that are None as a whole, pass skip_none=True."
            raise MixedKindsError(f"{describe(sample)}, which has no fields", advice, index)


def _same_containers(samples: Sequence[Any]) -> Sequence[dict[Any, Any]]:
    if classes_of(samples) == {dict}:
        return samples
    _require_records(samples)
    if common_kind(samples) == "sequence" and len(set(map(len, samples))) > 1:
        raise unequal_lengths(samples)
    return as_dicts(samples)


def _split_parts(
    parts: dict[Any, Any], fields: dict[Any, Field], lookup: Lookup
) -> dict[Any, Iterable[Any]] | None:
    """Fields that were added to the batch, such as predictions, split by the default rules."""
    columns: dict[Any, list[Any] | None] = {}
    for name, part in parts.items():
        field = fields.get(name, _UNRULED)
        if not isinstance(field, Measured):
            try:
                columns[name] = None if part is None else field.split(part, lookup)
            except CollateError as error:
                place_under(error, name)
                raise
    counts = {name: len(column) for name, column in columns.items() if column is not None}
    if not counts:
        return None
    if len(set(counts.values())) > 1:
        raise CollateValueError(f"the fields have different numbers of samples: {brief(counts)}")
    count, splitter = max(counts.values()), Splitter(None, True, True, None)
    return {
        name: splitter.repeated(parts[name], count) if column is None else column
        for name, column in columns.items()
    }
