"""Counting what a dataset's samples hold, in memory that does not grow with their number."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np

from .._containers import parts_of
from .._errors import MAX_DEPTH, printable, too_deep
from .._kernels.casts import NUMBER_KINDS
from .._kinds import classes_of, kind_of
from .traits import Trait, look_at

LISTED = 100  # indices kept for each finding
PADDED_BATCH = 32  # the batch size for which padding is counted
MAX_FIELDS = 20_000  # in all; beyond this, keys are data and not fields
_MAX_FINDINGS = 200
_INT64 = range(-(2**63), 2**63)

Shape = tuple[int, ...]


@dataclass
class Tally:
    count: int = 0
    indices: list[int] = field(default_factory=list[int])

    def add(self, count: int, indices: Iterable[int]) -> None:
        self.count += count
        self.indices = sorted([*self.indices, *indices])[:LISTED]


class Tallies(dict[Any, Tally]):
    """Beyond a bound, the rarest are merged under None."""

    def add(self, key: Hashable, count: int, indices: Sequence[int]) -> None:
        if key not in self and len(self) >= _MAX_FINDINGS:
            rarest = min((k for k in reversed(self) if k is not None), key=lambda k: self[k].count)
            merged = self.pop(rarest)
            self.setdefault(None, Tally()).add(merged.count, merged.indices)
        self.setdefault(key, Tally()).add(count, indices[:LISTED])

    def merge(self, other: Tallies) -> None:
        for key, tally in other.items():
            self.add(key, tally.count, tally.indices)


@dataclass
class Shapes:
    """The shapes of one rank."""

    least: Shape
    most: Shape
    values: int = 0
    cells: int = 0  # of padded batches

    def merge(self, other: Shapes) -> None:
        self.least = tuple(map(min, self.least, other.least))
        self.most = tuple(map(max, self.most, other.most))
        self.values += other.values
        self.cells += other.cells


@dataclass
class FieldSurvey:
    count: int = 0
    types: Counter[str] = field(default_factory=Counter[str])
    entry_types: set[str] = field(default_factory=set[str])
    dtypes: set[str] = field(default_factory=set[str])
    shapes: dict[int, Shapes] = field(default_factory=dict[int, Shapes])
    traits: Tallies = field(default_factory=Tallies)
    empty_lists: Tally = field(default_factory=Tally)
    children: dict[Any, FieldSurvey] = field(default_factory=dict[Any, "FieldSurvey"])

    def merge(self, other: FieldSurvey, whole: Survey) -> None:
        self.count += other.count
        self.types.update(other.types)
        self.entry_types |= other.entry_types
        self.dtypes |= other.dtypes
        for shapes in other.shapes.values():
            self._add_shapes(shapes)
        self.traits.merge(other.traits)
        self.empty_lists.add(other.empty_lists.count, other.empty_lists.indices)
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
            Trait("object") not in self.traits
            and "bytes" not in self.types
            and self.entry_types <= {"int", "float", "str"}
            and all(math.prod(shapes.most) <= values for shapes in self.shapes.values())
            and all(child.is_small(values) for child in self.children.values())
        )

    def observe(self, values: list[Any], indices: Sequence[int], depth: int) -> None:
        if depth > MAX_DEPTH:
            raise too_deep()
        self.count += len(values)
        classes = classes_of(values)
        for cls, count in Counter[type](map(type, values)).items():
            self.types[_name(cls)] += count
        if len(classes) > 1 or not self._observe_alike(values, indices, depth):
            self._observe_each(values, indices, depth)

    def _observe_alike(self, values: list[Any], indices: Sequence[int], depth: int) -> bool:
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
            if any(value.size for value in values):
                self.dtypes.update(dtype.name for dtype in dtypes)
            self._observe_shapes(list(map(attrgetter("shape"), values)))
            trait = Trait("numbers", ranks.pop())
        elif cls is dict and all(value.keys() == first.keys() for value in values):
            trait = Trait("fields", frozenset(first))
            self._observe_parts(first, values, indices, depth)
        elif cls is tuple and not depth and first and len(set(map(len, values))) == 1:
            trait = Trait("positions", len(first))
            self._observe_parts(range(len(first)), values, indices, depth)
        elif cls is list and all(values) and (dtypes := _plain_dtypes(list(chain(*values)))):
            self.dtypes |= dtypes
            self.entry_types |= {_name(cls) for cls in classes_of(chain(*values))}
            self._observe_shapes([(len(value),) for value in values])
            trait = Trait("numbers", 1)
        elif kind_of(first) in ("text", "none", "number") and (
            cls is not int or _plain_dtypes(values)
        ):
            look = look_at(first, False)
            assert look.trait
            trait = look.trait
            if look.dtype:
                self.dtypes.add(look.dtype)
                self._observe_shapes([()])
        else:
            return False
        self.traits.add(trait, len(values), indices)
        return True

    def _observe_parts(
        self, keys: Iterable[Any], values: list[Any], indices: Sequence[int], depth: int
    ) -> None:
        for key in keys:
            column = [value[key] for value in values]
            self.children.setdefault(key, FieldSurvey()).observe(column, indices, depth + 1)

    def _observe_each(self, values: list[Any], indices: Sequence[int], depth: int) -> None:
        holders: dict[Trait | None, list[int]] = {}
        shapes: dict[int, list[Shape]] = {}
        columns: dict[Any, tuple[list[Any], list[int]]] = {}
        for value, index in zip(values, indices):
            trait, dtype, shape = look_at(value, not depth)
            if trait and trait.group in ("fields", "positions"):
                parts = parts_of(value, kind_of(value))
                if trait.group == "fields":
                    trait = Trait("fields", frozenset(parts))
                for key, part in parts.items():
                    column, owners = columns.setdefault(key, ([], []))
                    column.append(part)
                    owners.append(index)
            elif kind_of(value) == "sequence":
                self.entry_types |= set(map(_name, classes_of(value)))
            holders.setdefault(trait, []).append(index)
            if dtype and 0 not in (shape or ()):  # an empty array's dtype does not count
                self.dtypes.add(dtype)
            if shape is not None:
                shapes.setdefault(len(shape), []).append(shape)
        for trait, owners in holders.items():
            if trait is None:
                self.empty_lists.add(len(owners), owners)
            else:
                self.traits.add(trait, len(owners), owners)
        for of_one_rank in shapes.values():
            self._observe_shapes(of_one_rank)
        for key, (column, owners) in columns.items():
            self.children.setdefault(key, FieldSurvey()).observe(column, owners, depth + 1)

    def _observe_shapes(self, shapes: list[Shape]) -> None:
        axes = list(zip(*shapes))
        batches = [shapes[i : i + PADDED_BATCH] for i in range(0, len(shapes), PADDED_BATCH)]
        cells = sum(len(batch) * math.prod(map(max, zip(*batch))) for batch in batches)
        values = sum(map(math.prod, shapes))
        self._add_shapes(Shapes(tuple(map(min, axes)), tuple(map(max, axes)), values, cells))

    def _add_shapes(self, shapes: Shapes) -> None:
        rank = len(shapes.least)
        self.shapes.setdefault(rank, Shapes(shapes.least, shapes.most)).merge(shapes)


@dataclass
class Survey:
    count: int = 0
    root: FieldSurvey = field(default_factory=FieldSurvey)
    failures: Tallies = field(default_factory=Tallies)
    fields: int = 0
    incomplete: bool = False  # whether fields beyond MAX_FIELDS were passed over

    def merge(self, other: Survey) -> None:
        self.count += other.count
        self.incomplete |= other.incomplete
        self.root.merge(other.root, self)
        self.failures.merge(other.failures)

    def observe(self, samples: list[Any], indices: Sequence[int]) -> None:
        """A sample that cannot be looked through, such as a cycle, counts as a failure."""
        if not samples:
            return
        seen = FieldSurvey()
        try:
            seen.observe(samples, indices, 0)
        except Exception as error:
            if len(samples) == 1:
                self.fail(indices[0], error)
            else:
                for sample, index in zip(samples, indices):
                    self.observe([sample], [index])
        else:
            self.root.merge(seen, self)

    def fail(self, index: int, error: BaseException) -> None:
        self.failures.add(printable(f"{type(error).__name__}: {error}"[:300]), 1, [index])


def _name(cls: type) -> str:
    return "None" if cls is type(None) else printable(cls.__name__)


def _plain_dtypes(numbers: list[Any]) -> set[str]:
    """The dtypes of plain ints and floats; empty if there is anything else."""
    classes = classes_of(numbers)
    if classes == {float}:
        return {"float64"}
    if classes == {int} and min(numbers) in _INT64 and max(numbers) in _INT64:
        return {"int64"}
    return set()
