"""The inner nodes of a declaration: they read fields out of samples, and assemble the batch."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from operator import countOf
from typing import Any

import numpy as np

from .._containers import (
    FieldList,
    build_record,
    fast_constructor,
    field_names,
    is_tuple,
    parts_of,
    rebuild,
)
from .._default.collate import (
    TypeRules,
    as_dicts,
    collate,
    collate_dicts,
    common_kind,
    like_samples,
    unequal_keys,
    unequal_lengths,
)
from .._default.split import Splitter, mark_fields
from .._errors import (
    CollateError,
    CollateTypeError,
    CollateValueError,
    MixedKindsError,
    brief,
    describe,
    place_under,
)
from .._kernels.gathered import Records, by_column
from .._kinds import CONTAINERS, Kind, classes_of, kind_of
from .entries import Entry
from .fields import Added, Field, Layouts, Splitting
from .slots import ABSENT, Slot
from .sources import FilledSlot

_ADDED = Added()
_PLAIN: Any = (dict, tuple, list)


@dataclass
class Record(Field):
    """A batch of the class `cls`: dict, tuple, a NamedTuple or a dataclass."""

    cls: Any
    slots: list[Slot]
    # The slots again, so that each comes after those that it refers to.
    schedule: list[Slot] = dataclasses.field(default_factory=list[Slot])

    def collate(self, samples: Sequence[Any], layouts: Layouts) -> Any:
        values = self.collate_slots(samples, layouts)
        if self.cls is dict:
            return values
        return self._from_values(values.values()) if self._from_values else self.cls(**values)

    @functools.cached_property
    def _from_values(self) -> Callable[[Iterable[Any]], Any] | None:
        """For a tuple or a NamedTuple. A subclass of one may have a constructor that must run."""
        is_bare = self.cls is tuple or (is_tuple(self.cls) and "_fields" in vars(self.cls))
        return fast_constructor(self.cls) if is_bare else None

    def collate_slots(self, samples: Sequence[Any], layouts: Layouts) -> dict[Any, Any]:
        """The collated fields by name, without those that may be absent and are."""
        plain = _plain_class(samples)
        values: dict[Any, Any] = {}
        for slot in self.schedule or self.slots:
            try:
                column = slot.column_of(samples, plain)
                if not (slot.optional or slot.omissible):
                    value = slot.field.collate(column, layouts)
                elif (value := slot.collate_optional(column, layouts)) is ABSENT:
                    continue
            except CollateError as error:
                place_under(error, slot.name)
                raise
            values[slot.name] = value
            if slot.result:
                layouts[slot.result] = value
        if self.schedule:
            return {slot.name: values[slot.name] for slot in self.slots if slot.name in values}
        return values

    def split(self, value: Any, splitting: Splitting) -> list[Any] | None:
        kind = kind_of(value)
        if kind not in CONTAINERS:
            raise CollateTypeError(f"the batch {describe(value)}", "Pass what the collator made.")
        fields = {slot.name: slot.field for slot in self.slots}
        columns = _split_parts(parts_of(value, kind), fields, splitting)
        if columns is None:
            return None
        if self.cls is tuple:
            return list(zip(*columns.values()))
        if self.cls is not dict:  # it cannot do without its mask fields, so they hold None
            columns = dict.fromkeys(field_names(self.cls), repeat(None)) | columns
        rows = zip(*columns.values())
        if is_tuple(self.cls):
            return list(map(fast_constructor(self.cls), rows))
        samples = list(map(dict, map(zip, repeat(tuple(columns)), rows)))
        return samples if self.cls is dict else [build_record(self.cls, s) for s in samples]


@dataclass
class Undeclared(Field):
    """A container of which only some fields have rules. The others get the default."""

    ruled: Record
    types: TypeRules
    depth: int

    def collate(self, samples: Sequence[Any], layouts: Layouts) -> Any:
        if not self.ruled.slots:
            batch = mark_fields(collate(samples, self.types, self.depth))
            return list(batch) if batch.__class__ is FieldList else batch
        if (gathered := by_column(samples)).cls in (dict, tuple):
            done = self.ruled.collate_slots(Records(dict, gathered.columns, len(samples)), layouts)
            fields = {
                key: done[key] if key in done else collate(column, self.types, self.depth + 1)
                for key, column in gathered.columns.items()
            }
            samples = [gathered.cls()]  # all that is still asked of them is their class
        else:
            dicts = _same_containers(samples)
            done = self.ruled.collate_slots(dicts, layouts)
            if self._filled:
                dicts = [sample | self._filled for sample in dicts]
            fields = collate_dicts(dicts, self.types, self.depth, done)
        for name, value in fields.items():
            if value.__class__ is not np.ndarray and name not in done:
                fields[name] = mark_fields(value)
        if not done.keys() <= fields.keys():
            by_position = list(fields | done) == list(range(len(fields | done)))
            kind = kind_of(samples[0])
            if kind is Kind.RECORD or (kind is Kind.SEQUENCE and not by_position):
                raise CollateTypeError(
                    f"{type(samples[0]).__name__} has no room for the fields that the rules add",
                    "Declare the batch's own class.",
                )
            fields.update(done)
        return like_samples(samples, fields)

    @functools.cached_property
    def _filled(self) -> dict[Any, None]:
        """The keys with `Fill`. They may be absent, although all samples need the same others."""
        slots = self.ruled.slots
        return {s.key: None for s in slots if isinstance(s, FilledSlot) and s.key == s.name}

    def split(self, value: Any, splitting: Splitting) -> list[Any] | None:
        kind = kind_of(value)
        if not self.ruled.slots and kind is not Kind.MAPPING:
            return Splitter(value).split(value, 0)
        if kind is Kind.RECORD:
            return dataclasses.replace(self.ruled, cls=value.__class__).split(value, splitting)
        rows = self.ruled.split(value, splitting)
        return rows if value.__class__ is dict else rows and [rebuild(value, kind, r) for r in rows]


@dataclass
class Each(Field):
    """`dict[K, X]` or `tuple[X, ...]`: whatever fields the samples have, each collated as X."""

    cls: Any  # dict or tuple
    field: Field
    keys: Entry
    slot: Slot  # which stands for each of them

    def collate(self, samples: Sequence[Any], layouts: Layouts) -> Any:
        if (gathered := by_column(samples)).cls is self.cls:
            by_name = Records(dict, gathered.columns, len(samples))
            values = self._record(gathered.columns).collate_slots(by_name, layouts)
        else:
            dicts = _same_containers(samples)
            if kind_of(samples[0]) is (Kind.SEQUENCE if self.cls is dict else Kind.MAPPING):
                problem = (
                    f"{describe(samples[0])}, but the field is declared as a {self.cls.__name__}"
                )
                raise CollateTypeError(problem, sample=0)
            keys = dicts[0]
            if any(sample.keys() != keys.keys() for sample in dicts):
                if not self.slot.may_be_absent:
                    raise unequal_keys(dicts)
                keys = dict.fromkeys(chain.from_iterable(dicts))
            values = self._record(keys).collate_slots(dicts, layouts)
        return self._with_true_keys(values) if self.cls is dict else tuple(values.values())

    def _with_true_keys(self, values: dict[Any, Any]) -> dict[Any, Any]:
        given = list(values)
        try:
            keys = self.keys.conform_all(given, {})
        except CollateError as error:
            odd = given[error.sample or 0]
            raise CollateTypeError(
                f"the key {brief(odd)} {describe(odd)}, but keys are declared as {self.keys.name}"
            ) from None
        return values if keys is given else dict(zip(keys, values.values()))

    def split(self, value: Any, splitting: Splitting) -> list[Any] | None:
        return self._record(parts_of(value, kind_of(value))).split(value, splitting)

    def _record(self, parts: Iterable[Any]) -> Record:
        return Record(self.cls, [self.slot.reading(key) for key in parts])


def _plain_class(samples: Sequence[Any]) -> type | None:
    """dict, tuple or list, if every sample is exactly that. Raises if one has no fields."""
    if samples.__class__ is not list and by_column(samples).cls is not None:
        return None
    cls: Any = samples[0].__class__
    if cls in _PLAIN and countOf(map(type, samples), cls) == len(samples):
        plain: type = cls
        return plain
    _require_records(samples)
    return None


def _require_records(samples: Sequence[Any]) -> None:
    for index, sample in enumerate(samples):
        if kind_of(sample) not in CONTAINERS and kind_of(sample) is not Kind.UNKNOWN:
            advice = "Fields are read from mappings, objects, tuples and lists."
            if sample is None:
                advice = "To drop samples that are None as a whole, pass skip_none=True."
            raise MixedKindsError(f"{describe(sample)}, which has no fields", advice, index)


def _same_containers(samples: Sequence[Any]) -> Sequence[dict[Any, Any]]:
    if classes_of(samples) == {dict}:
        return samples
    _require_records(samples)
    if common_kind(samples) is Kind.SEQUENCE and len(set(map(len, samples))) > 1:
        raise unequal_lengths(samples)
    return as_dicts(samples)


def _split_parts(
    parts: dict[Any, Any], fields: dict[Any, Field], splitting: Splitting
) -> dict[Any, Iterable[Any]] | None:
    """Each field's samples. Those that were added, such as predictions, get the default rules."""
    columns: dict[Any, list[Any] | None] = {}
    for name, part in parts.items():
        below = splitting.below(name)
        field = fields.get(name, _ADDED)
        if splitting.like:
            field = splitting.like.get(below.path, field)
            if field is _ADDED and any(
                path[: len(below.path)] == below.path for path in splitting.like
            ):
                field = Record(dict, [])  # an added dict, of which like= names a part
        if field.reads_samples:
            try:
                columns[name] = None if part is None else field.split(part, below)
            except CollateError as error:
                place_under(error, name)
                raise
    counts = {name: len(column) for name, column in columns.items() if column is not None}
    if not counts:
        return None
    if len(set(counts.values())) > 1:
        raise CollateValueError(f"the fields have different numbers of samples: {brief(counts)}")
    count, splitter = max(counts.values()), Splitter(None)
    return {
        name: splitter.repeated(parts[name], count) if column is None else column
        for name, column in columns.items()
    }
