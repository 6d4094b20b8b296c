"""Counting what a dataset's samples hold, in memory that does not grow with their number."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np

from .._containers import parts_of
from .._declared.shapes import Path
from .._errors import MAX_DEPTH, printable, too_deep
from .._kernels.casts import NUMBER_KINDS
from .._kernels.numbers import DTYPES
from .._kinds import Kind, classes_of, kind_of
from .._memory import Array
from .agreements import Agreements
from .measures import Shape, Shapes, Values
from .tallies import Tallies, Tally
from .traits import Group, Observation, Trait, look_at

MAX_FIELDS = 20_000  # in all; beyond this, keys are data and not fields
_INT64 = range(-(2**63), 2**63)


@dataclass
class FieldSurvey:
    """What was seen of one field. Surveys of parts of a dataset merge, in any order."""

    count: int = 0
    types: Counter[str] = field(default_factory=Counter[str])
    entry_types: set[str] = field(default_factory=set[str])
    groups: set[tuple[str, Group | None]] = field(default_factory=set[tuple[str, Group | None]])
    dtypes: Tallies = field(default_factory=Tallies)
    values: Values = field(default_factory=Values)
    shapes: dict[int, Shapes] = field(default_factory=dict[int, Shapes])
    traits: Tallies = field(default_factory=Tallies)
    empty_lists: Tally = field(default_factory=Tally)
    children: dict[Any, FieldSurvey] = field(default_factory=dict[Any, "FieldSurvey"])
    # What `observe` was given. It is not merged, so it lives only as long as those samples.
    given: tuple[list[Any], Sequence[Any]] = field(default_factory=lambda: ([], ()))

    def merge(self, other: FieldSurvey, whole: Survey) -> None:
        self.count += other.count
        self.types.update(other.types)
        self.entry_types |= other.entry_types
        self.groups |= other.groups
        self.dtypes.merge(other.dtypes)
        self.values.merge(other.values)
        for shapes in other.shapes.values():
            self._add_shapes(shapes)
        self.traits.merge(other.traits)
        self.empty_lists.merge(other.empty_lists)
        for key, child in other.children.items():
            if key not in self.children:
                if whole.fields >= MAX_FIELDS:
                    whole.incomplete = True
                    continue
                whole.fields += 1
                self.children[key] = FieldSurvey()
            self.children[key].merge(child, whole)

    def is_small(self, values: int) -> bool:
        """Whether no array seen so far has more `values`, and nothing is of unknown size."""
        return (
            Trait(Group.OBJECT) not in self.traits
            and "bytes" not in self.types
            and self.entry_types <= {"int", "float", "str"}
            and all(math.prod(shapes.most) <= values for shapes in self.shapes.values())
            and all(child.is_small(values) for child in self.children.values())
        )

    def count_empty_arrays_as_lists(self) -> None:
        """`np.array([])` has one axis, but stands for no rows of any rank, as `[]` does."""
        flat, is_empty = Trait(Group.NUMBERS, 1), 1 in self.shapes and self.shapes[1].most == (0,)
        varies = any(rank > 1 and s.least[0] < s.most[0] for rank, s in self.shapes.items())
        if is_empty and varies and flat in self.traits:
            self.empty_lists.merge(self.traits.pop(flat))
        for child in self.children.values():
            child.count_empty_arrays_as_lists()

    def sized(self, path: Path = ()) -> Iterator[tuple[Path, FieldSurvey]]:
        """The fields that have an axis, at any depth."""
        if any(self.shapes):
            yield path, self
        for key, child in self.children.items():
            yield from child.sized((*path, key))

    def observe(self, values: list[Any], indices: Sequence[Any], depth: int) -> None:
        if depth > MAX_DEPTH:
            raise too_deep()
        self.given = values, indices
        self.count += len(values)
        classes = classes_of(values)
        for cls, count in Counter[type](map(type, values)).items():
            self.types[_name(cls)] += count
        if len(classes) > 1 or not self._observe_alike(values, indices, depth):
            self._observe_each(values, indices, depth)

    def _observe_alike(self, values: list[Any], indices: Sequence[Any], depth: int) -> bool:
        """The common cases, without a Python call per value."""
        first = values[0]
        cls = first.__class__
        if cls is np.ndarray:
            dtypes = set(map(attrgetter("dtype"), values))
            ranks = set(map(attrgetter("ndim"), values))
            if (
                len(ranks) > 1
                or len(dtypes) > 1
                or any(dtype.kind not in NUMBER_KINDS for dtype in dtypes)
            ):
                return False
            # An empty array's dtype does not count.
            if filled := [index for value, index in zip(values, indices) if value.size]:
                self.dtypes.add(first.dtype.name, len(filled), filled)
            self._add_shapes(Shapes.of(list(map(attrgetter("shape"), values)), indices))
            self.values.observe(values, indices)
            trait = Trait(Group.NUMBERS, ranks.pop())
        elif cls is dict and all(value.keys() == first.keys() for value in values):
            trait = Trait(Group.FIELDS, frozenset(first))
            self._observe_parts(first, values, indices, depth)
        elif cls is tuple and not depth and first and len(set(map(len, values))) == 1:
            trait = Trait(Group.POSITIONS, len(first))
            self._observe_parts(range(len(first)), values, indices, depth)
        elif cls is list and all(values) and (joined := _plain(list(chain(*values)))) is not None:
            self.entry_types.add(_name(first[0].__class__))
            self.dtypes.add(joined.dtype.name, len(values), indices)
            self._add_shapes(Shapes.of([(len(value),) for value in values], indices))
            self.values.observe(values, indices, joined)
            trait = Trait(Group.NUMBERS, 1)
        elif kind_of(first) is Kind.NUMBER and (joined := _plain(values)) is not None:
            self.dtypes.add(joined.dtype.name, len(values), indices)
            self.values.observe(values, indices, joined)
            self._add_shapes(Shapes.of([()], indices[:1]))
            trait = Trait(Group.NUMBERS, 0)
        elif kind_of(first) in (Kind.TEXT, Kind.NONE):
            trait = Trait(Group.NONE if first is None else Group.TEXT)
        else:
            return False
        self.traits.add(trait, len(values), indices)
        self.groups.add((_name(cls), trait.group))
        return True

    def _observe_parts(
        self, keys: Iterable[Any], values: list[Any], indices: Sequence[Any], depth: int
    ) -> None:
        for key in keys:
            column = [value[key] for value in values]
            self.children.setdefault(key, FieldSurvey()).observe(column, indices, depth + 1)

    def _observe_each(self, values: list[Any], indices: Sequence[Any], depth: int) -> None:
        holders: dict[Trait | None, list[int]] = {}
        by_rank: dict[int, list[tuple[Shape, Observation, Any]]] = {}
        columns: dict[Any, tuple[list[Any], list[Any]]] = {}
        for value, index in zip(values, indices):
            look = look_at(value, not depth)
            trait, dtype, shape = look[:3]
            self.groups.add((_name(value.__class__), trait and trait.group))
            if trait and trait.group in (Group.FIELDS, Group.POSITIONS):
                parts = parts_of(value, kind_of(value))
                if trait.group is Group.FIELDS:
                    trait = Trait(Group.FIELDS, frozenset(parts))
                for key, part in parts.items():
                    column, owners = columns.setdefault(key, ([], []))
                    column.append(part)
                    owners.append(index)
            elif kind_of(value) is Kind.SEQUENCE:
                self.entry_types |= set(map(_name, classes_of(value)))
            holders.setdefault(trait, []).append(index)
            if dtype and 0 not in (shape or ()):  # an empty array's dtype does not count
                self.dtypes.add(dtype, 1, [index])
            if look.numbers is not None:
                self.values.observe([look.numbers], [index], look.numbers)
            if shape is not None:
                by_rank.setdefault(len(shape), []).append((shape, look, index))
        for trait, owners in holders.items():
            if trait is None:
                self.empty_lists.add(len(owners), owners)
            else:
                self.traits.add(trait, len(owners), owners)
        for seen in by_rank.values():
            uneven = [(look.size(), look.uneven) for _, look, _ in seen]
            self._add_shapes(
                Shapes.of([each[0] for each in seen], [each[2] for each in seen], uneven)
            )
        for key, (column, owners) in columns.items():
            self.children.setdefault(key, FieldSurvey()).observe(column, owners, depth + 1)

    def _add_shapes(self, shapes: Shapes) -> None:
        if (known := self.shapes.setdefault(len(shapes.least), shapes)) is not shapes:
            known.merge(shapes)


class Survey:
    """No dataclass: as a batch, the loader would look through one for arrays."""

    def __init__(self) -> None:
        self.count = 0
        self.root = FieldSurvey()
        self.agreements = Agreements()
        self.failures = Tallies()
        self.fields = 0
        self.incomplete = False  # whether fields beyond MAX_FIELDS were passed over

    @classmethod
    def of(cls, numbered: list[tuple[Any, Any]]) -> Survey:
        survey = cls()
        survey.observe([sample for _, sample in numbered], [index for index, _ in numbered])
        return survey

    def merge(self, other: Survey) -> None:
        self.count += other.count
        self.incomplete |= other.incomplete
        self.root.merge(other.root, self)
        self.agreements.merge(other.agreements)
        self.failures.merge(other.failures)

    def observe(self, samples: list[Any], indices: Sequence[Any]) -> None:
        """A sample that cannot be looked through, such as a cycle, counts as a failure."""
        if not samples:
            return
        seen, indices = FieldSurvey(), list(indices)
        try:
            seen.observe(samples, indices, 0)
        except Exception as error:
            if len(samples) == 1:
                self.fail(indices[0], f"{type(error).__name__}: {error}")
            else:
                for sample, index in zip(samples, indices):
                    self.observe([sample], [index])
        else:
            self.count += len(samples)
            self.root.merge(seen, self)
            self.agreements.observe(((path, *f.given) for path, f in seen.sized()), indices)

    def fail(self, index: object, cause: str) -> None:
        self.count += 1
        self.failures.add(printable(cause[:300]), 1, [index])


def _name(cls: type) -> str:
    return "None" if cls is type(None) else printable(cls.__name__)


def _plain(numbers: list[Any]) -> Array | None:
    """Numbers of one class as an array; None if there is anything else."""
    cls, *others = classes_of(numbers)
    if others or DTYPES.get(cls) is None:
        return None
    if cls is int and not (min(numbers) in _INT64 and max(numbers) in _INT64):
        return None
    return np.array(numbers, DTYPES[cls])
