"""Storing samples by column as they come, in a few flat buffers."""

from __future__ import annotations

import array
import dataclasses
from collections.abc import Iterable
from operator import countOf
from typing import Any

import numpy as np

from .._containers import field_names, parts_of
from .._errors import MAX_DEPTH
from .._kernels.casts import NUMBER_KINDS
from .._kernels.gathered import Format
from .._kernels.numbers import DTYPES
from .._kinds import Kind, kind_of
from .._pickling import dumps_whole
from .arrays import ArrayColumn, PickledColumn, RaggedColumn, independent
from .columns import Column
from .records import RecordColumn

_CODES = {int: "q", float: "d", bool: "b"}


class _Store:
    """Holds values of one sort."""

    def add(self, value: Any) -> bool:
        """False, with nothing changed, if `value` is of another sort."""
        raise NotImplementedError

    def column(self) -> Column:
        raise NotImplementedError


class _Numbers(_Store):
    """Single numbers of exactly one class."""

    def __init__(self, cls: Any) -> None:
        self._cls, self._data = cls, bytearray()

    def add(self, value: Any) -> bool:
        if value.__class__ is not self._cls or (self._cls is int and not -(2**63) <= value < 2**63):
            return False
        self._data += (
            array.array(_CODES[self._cls], [value]) if self._cls in _CODES else value.tobytes()
        )
        return True

    def column(self) -> Column:
        values = np.frombuffer(self._data, DTYPES[self._cls])
        return ArrayColumn(values, Format.PYTHON if self._cls in _CODES else Format.NUMPY)


class _Lists(_Store):
    """Lists of ints, or lists of floats."""

    def __init__(self) -> None:
        self._cls: type = int
        self._values: array.array[Any] = array.array("q")
        self._offsets = array.array("q", [0])

    def add(self, value: Any) -> bool:
        if value.__class__ is not list:
            return False
        if value and not self._values and value[0].__class__ in (int, float):
            self._cls = value[0].__class__
            self._values = array.array(_CODES[self._cls])
        if countOf(map(type, value), self._cls) != len(value):
            return False
        try:
            self._values.fromlist(value)
        except OverflowError:
            return False
        self._offsets.append(len(self._values))
        return True

    def column(self) -> Column:
        values = np.frombuffer(self._values, DTYPES[self._cls])
        return RaggedColumn(values, np.asarray(self._offsets), Format.PYTHON)


class _Arrays(_Store):
    """Arrays of numbers that differ at most in their first axis."""

    def __init__(self, first: Any) -> None:
        self._dtype, self._trailing = first.dtype, first.shape[1:]
        self._data, self._offsets = bytearray(), array.array("q", [0])

    def add(self, value: Any) -> bool:
        if value.__class__ is not np.ndarray or not value.ndim:
            return False
        if value.dtype != self._dtype or value.shape[1:] != self._trailing:
            return False
        self._data += value.tobytes()
        self._offsets.append(self._offsets[-1] + len(value))
        return True

    def column(self) -> Column:
        offsets, count = np.asarray(self._offsets), len(self._offsets) - 1
        values: Any = np.ndarray((offsets[-1], *self._trailing), self._dtype, self._data)
        if (np.diff(offsets) == offsets[1]).all():
            return ArrayColumn(values.reshape(count, offsets[1], *self._trailing))
        return RaggedColumn(values, offsets, Format.NUMPY)


class _Records(_Store):
    """Containers of one class with the same keys, each field in a store of its own."""

    def __init__(self, cls: type, names: Iterable[Any], depth: int) -> None:
        self._cls = cls
        self._builders = {name: _Builder(depth + 1) for name in names}
        self._names = [(name, name.__class__) for name in self._builders]  # 1 == 1.0 == True

    def add(self, value: Any) -> bool:
        parts = _plain_parts(value) if value.__class__ is self._cls else None
        if parts is None or [(name, name.__class__) for name in parts] != self._names:
            return False
        for builder, part in zip(self._builders.values(), parts.values()):
            builder.add(part)
        return True

    def column(self) -> Column:
        return RecordColumn(
            self._cls, {name: each.column() for name, each in self._builders.items()}
        )


def _plain_parts(value: Any) -> dict[Any, Any] | None:
    """The parts of a container that is nothing but those."""
    if value.__class__ is dict:
        return value or None
    if value.__class__ is tuple:
        return parts_of(value, Kind.SEQUENCE) or None
    if kind_of(value) is not Kind.RECORD or issubclass(value.__class__, dict):
        return None
    names, attributes = field_names(value.__class__), getattr(value, "__dict__", None)
    if attributes and not (dataclasses.is_dataclass(value) and tuple(attributes) == names):
        return None
    return parts_of(value, Kind.RECORD) or None


class _Pickles(_Store):
    """Takes any value, so it is the store of last resort."""

    def __init__(self) -> None:
        self._data, self._offsets = bytearray(), array.array("q", [0])
        self._objects: dict[int, Any] = {}

    def add(self, value: Any) -> bool:
        try:
            self._data += dumps_whole(value)
        except Exception:  # an object's own methods may raise anything
            self._objects[len(self._offsets) - 1] = independent(value)
        self._offsets.append(len(self._data))
        return True

    def column(self) -> Column:
        return PickledColumn(self._data, np.asarray(self._offsets), self._objects)


class _Builder:
    """Begins with the store for its first value, and turns to pickles when another does not fit."""

    def __init__(self, depth: int) -> None:
        self._depth = depth
        self._store: _Store | None = None
        self._count = 0

    def add(self, value: Any) -> None:
        store = self._store = self._store or self._store_for(value)
        if not store.add(value):
            self._store = _Pickles()
            for earlier in map(store.column().get, range(self._count)) if self._count else ():
                self._store.add(earlier)
            self._store.add(value)
        self._count += 1

    def column(self) -> Column:
        return (self._store or _Pickles()).column()

    def _store_for(self, value: Any) -> _Store:
        cls = value.__class__
        if cls in _CODES or (cls is not complex and DTYPES.get(cls) is not None):
            return _Numbers(cls)
        if cls is list:
            return _Lists()
        if value.__class__ is np.ndarray and holds_numbers(value):
            return _Arrays(value)
        parts = _plain_parts(value) if self._depth < MAX_DEPTH // 2 else None
        return _Records(cls, parts, self._depth) if parts else _Pickles()


def holds_numbers(values: Any) -> bool:
    return bool(values.dtype.kind in NUMBER_KINDS and values.dtype.isnative)


def build(samples: Iterable[Any]) -> Column:
    builder = _Builder(0)
    for sample in samples:
        builder.add(sample)
    return builder.column()
