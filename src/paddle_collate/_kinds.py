"""Which kind of value a class is. Every walk over samples or batches asks here."""

from __future__ import annotations

import dataclasses
import datetime
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from enum import Enum, auto
from fractions import Fraction
from pathlib import PurePath
from typing import Any
from uuid import UUID

import numpy as np

from ._paddle import is_tensor_class


class Kind(Enum):
    """Values of one kind are batched by one rule."""

    ARRAY = auto()
    TENSOR = auto()
    NUMBER = auto()
    TEXT = auto()  # and all else that is batched as a list, such as paths and dates
    NONE = auto()
    MAPPING = auto()
    RECORD = auto()  # a NamedTuple or a dataclass
    SEQUENCE = auto()
    UNKNOWN = auto()

    # Enum's own hash is written in Python, and sets of kinds are asked for every field.
    __hash__ = object.__hash__


ARRAYS = frozenset({Kind.ARRAY, Kind.TENSOR})
NUMERIC = ARRAYS | {Kind.NUMBER}
ARRAY_LIKE = NUMERIC | {Kind.SEQUENCE}
CONTAINERS = frozenset({Kind.MAPPING, Kind.RECORD, Kind.SEQUENCE})

_TEXT = (str, bytes, bytearray)
_LIKE_TEXT = (PurePath, datetime.date, datetime.time, datetime.timedelta, UUID, Decimal, Fraction)


def _classify(cls: type[Any]) -> Kind:
    def extends(bases: Any) -> bool:
        return issubclass(cls, bases)

    if cls is type(None):
        return Kind.NONE
    if extends(np.ndarray):
        # A subclass with its own NumPy functions, such as one with units, holds more than values.
        return (
            Kind.ARRAY if cls.__array_function__ is np.ndarray.__array_function__ else Kind.UNKNOWN
        )
    if extends(_TEXT):  # before NumPy's scalars, for np.str_
        return Kind.TEXT
    if extends((int, float, complex, np.generic)):  # before Enum, for IntEnum
        return Kind.NUMBER
    if extends((*_LIKE_TEXT, Enum)):
        return Kind.TEXT
    if is_tensor_class(cls):
        return Kind.TENSOR
    if extends(Mapping):
        return Kind.MAPPING
    if (extends(tuple) and hasattr(cls, "_fields")) or dataclasses.is_dataclass(cls):
        return Kind.RECORD
    return Kind.SEQUENCE if extends(Sequence) else Kind.UNKNOWN


kind_of_class: Callable[[Any], Kind] = functools.lru_cache(maxsize=1024)(_classify)


def kind_of(value: object) -> Kind:
    return kind_of_class(type(value))


def classes_of(values: Iterable[object]) -> set[type[Any]]:
    return set(map(type, values))


def inherits(value: object, base: object, method: str) -> bool:
    """Whether `value` has that very method of the class `base`, which a subclass may override."""
    return getattr(type(value), method, None) is getattr(base, method)
