"""Which kind of value a class is. Every walk over samples or batches asks here."""

from __future__ import annotations

import dataclasses
import datetime
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import PurePath
from typing import Any, Literal, TypeAlias
from uuid import UUID

import numpy as np

from ._paddle import is_tensor_class

Kind: TypeAlias = Literal[
    "array", "tensor", "number", "text", "none", "mapping", "record", "sequence", "unknown"
]

NUMERIC = frozenset({"array", "tensor", "number"})
CONTAINERS = frozenset({"mapping", "record", "sequence"})

_TEXT = (str, bytes, bytearray)
_LIKE_TEXT = (PurePath, datetime.date, datetime.time, datetime.timedelta, UUID, Decimal, Fraction)


def _classify(cls: type[Any]) -> Kind:
    def extends(bases: Any) -> bool:
        return issubclass(cls, bases)

    if cls is type(None):
        return "none"
    if extends(np.ndarray):
        # A subclass with its own NumPy functions, such as one with units, holds more than values.
        return "array" if cls.__array_function__ is np.ndarray.__array_function__ else "unknown"
    if extends(_TEXT):  # before NumPy's scalars, for np.str_
        return "text"
    if extends((int, float, complex, np.generic)):  # before Enum, for IntEnum
        return "number"
    if extends((*_LIKE_TEXT, Enum)):
        return "text"
    if is_tensor_class(cls):
        return "tensor"
    if extends(Mapping):
        return "mapping"
    if (extends(tuple) and hasattr(cls, "_fields")) or dataclasses.is_dataclass(cls):
        return "record"
    return "sequence" if extends(Sequence) else "unknown"


# "text" stands for all that is batched as a list; "record", for NamedTuple and dataclass.
kind_of_class: Callable[[Any], Kind] = functools.lru_cache(maxsize=1024)(_classify)


def kind_of(value: object) -> Kind:
    return kind_of_class(type(value))


def classes_of(values: Iterable[object]) -> set[type[Any]]:
    return set(map(type, values))
