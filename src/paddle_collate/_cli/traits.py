"""What one field of one sample is like, for the survey's purposes."""

from __future__ import annotations

import math
from enum import Enum, auto
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from .._errors import CollateError
from .._kernels.casts import NUMBER_KINDS
from .._kernels.stack import stack
from .._kinds import NUMERIC, Kind, classes_of, kind_of, kind_of_class
from .._memory import Array
from .._paddle import dtype_name, is_sparse, to_array


class Group(Enum):
    NUMBERS = auto()  # of any rank
    TEXT = auto()
    NONE = auto()
    LIST = auto()  # of anything but numbers alone
    FIELDS = auto()  # a mapping or a record
    POSITIONS = auto()  # a tuple or a list that serves as a record
    OBJECT = auto()


class Trait(NamedTuple):
    """Samples that share a trait can be batched together, with padding at most."""

    group: Group
    detail: Any = None  # the rank of numbers; the keys of fields; the count of positions


class Observation(NamedTuple):
    """What one value is like."""

    trait: Trait | None  # None for an empty list, which fits numbers and lists alike
    dtype: str | None = None  # "object" for numbers that fit no array
    shape: tuple[int, ...] | None = None  # the least that holds it
    numbers: Array | None = None
    uneven: frozenset[int] = frozenset()  # the axes on which its inner lists differ in length

    def size(self) -> int:
        return (
            self.numbers.size
            if self.uneven and self.numbers is not None
            else math.prod(self.shape or ())
        )


_MAX_DEPTH = 32


def look_at(value: Any, is_sample: bool) -> Observation:
    kind = kind_of(value)
    if kind in NUMERIC:
        return _look_at_numbers(value)
    if kind is Kind.SEQUENCE:
        return _look_at_sequence(value, is_sample)
    if kind is Kind.TEXT or kind is Kind.NONE:
        return Observation(Trait(Group.TEXT if kind is Kind.TEXT else Group.NONE))
    return Observation(Trait(Group.OBJECT if kind is Kind.UNKNOWN else Group.FIELDS))


def _look_at_numbers(value: Any) -> Observation:
    if kind_of(value) is Kind.TENSOR:
        shape = tuple(value.shape)
        if is_sparse(value):
            return Observation(Trait(Group.NUMBERS, len(shape)), "sparse", shape)
        return Observation(
            Trait(Group.NUMBERS, len(shape)), dtype_name(value.dtype), shape, to_array(value)
        )
    array = np.asarray(value)
    if kind_of(value) is Kind.ARRAY and array.dtype.kind not in NUMBER_KINDS:
        return Observation(Trait(Group.OBJECT), str(array.dtype), array.shape)
    dtype = "object" if isinstance(value, int) and array.dtype == np.uint64 else array.dtype.name
    numbers = value.compressed() if np.ma.isMaskedArray(value) else array
    known = array.dtype.kind in NUMBER_KINDS
    return Observation(
        Trait(Group.NUMBERS, array.ndim), dtype, array.shape, numbers if known else None
    )


def _look_at_sequence(entries: Any, is_sample: bool) -> Observation:
    is_tuple = tuple in entries.__class__.__mro__
    if not len(entries):
        return Observation(None, None, (0,))
    kinds = set(map(kind_of_class, classes_of(entries)))
    # (features, label) and [image, mask] are records, though their entries are all numeric.
    if is_sample and (is_tuple or kinds not in ({Kind.NUMBER}, {Kind.TEXT})):
        return Observation(Trait(Group.POSITIONS, len(entries)))
    if (rank := _rank(entries, 0)) is not None:
        return _look_at_nested(entries, rank)
    if kinds == {Kind.NUMBER, Kind.TEXT} or kinds == {Kind.NUMBER, Kind.NONE}:
        if not is_tuple:
            return Observation(Trait(Group.LIST, "of numbers and more"), None, (len(entries),))
    elif not is_tuple or kinds <= {Kind.TEXT, Kind.NONE}:
        return Observation(Trait(Group.LIST), None, (len(entries),))
    return Observation(Trait(Group.POSITIONS, len(entries)))


def _look_at_nested(entries: Any, rank: int) -> Observation:
    level: list[Any] = [entries]
    lengths: list[set[int]] = []
    try:
        for _ in range(rank):
            lengths.append(set(map(len, level)))
            level = list(chain.from_iterable(level))
        numbers = stack(level) if level else np.empty(0)
    except (CollateError, TypeError):  # beyond int64, or numbers at several depths
        return Observation(Trait(Group.NUMBERS, rank), "object")
    uneven = frozenset(axis for axis, along in enumerate(lengths) if len(along) > 1)
    return Observation(
        Trait(Group.NUMBERS, rank), numbers.dtype.name, tuple(map(max, lengths)), numbers, uneven
    )


def _rank(entries: Any, depth: int) -> int | None:
    """The depth of nested lists of plain numbers; None if they hold anything else."""
    kinds = set(map(kind_of_class, classes_of(entries)))
    if kinds <= {Kind.NUMBER}:
        return 1
    if kinds != {Kind.SEQUENCE} or depth > _MAX_DEPTH:
        return None
    deepest = 1
    for entry in entries:
        if (rank := _rank(entry, depth + 1)) is None:
            return None
        deepest = max(deepest, rank)
    return deepest + 1
