"""The objects that a dataset or a function holds, found without running any of its code."""

from __future__ import annotations

import contextlib
import functools
import logging
from collections.abc import Collection, Iterable, Iterator
from types import BuiltinMethodType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from .._kinds import CONTAINERS, kind_of_class

SMALL_CONTAINER = 128
_MAX_OBJECTS = 20_000
_ENTRY_POINTS = ("__getitem__", "__getitems__", "__iter__", "__call__")
_HOLDERS = CONTAINERS | {"unknown"}
_OPAQUE: Any = (type, ModuleType, logging.Logger)
_FUNCTIONS = (FunctionType, BuiltinMethodType, staticmethod, classmethod, property)


def reachable(root: object) -> list[object]:
    """`root` and what it leads to, nearest first, in an order that every process agrees on."""
    found, seen = [root], {id(root)}
    for value in found:
        for part in _parts(value):
            if id(part) not in seen and _may_hold_more(type(part)):
                seen.add(id(part))
                found.append(part)
        if len(found) > _MAX_OBJECTS:
            break
    return found


def attributes_of(value: object) -> dict[str, Any]:
    """The instance's own dict, whatever its `__getattr__` would say."""
    try:
        attributes: dict[str, Any] = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return attributes


def _may_hold_more(cls: Any) -> bool:
    return kind_of_class(cls) in _HOLDERS and not issubclass(cls, _OPAQUE)


def _class_of(value: object) -> Any:
    """Not `__class__`, which a proxy may compute."""
    return type(value)


def _parts(value: Any) -> Iterator[object]:
    cls = _class_of(value)
    if cls is FunctionType:
        yield from _of_function(value)
    elif cls is MethodType:
        yield from (value.__self__, value.__func__)
    elif cls is BuiltinMethodType:  # such as rng.random
        yield value.__self__
    elif cls is functools.partial:
        yield from (value.func, value.args, value.keywords)
    else:
        if issubclass(cls, dict):
            yield from _entries(dict[Any, Any].values(value))
        elif cls is list or issubclass(cls, tuple):
            yield from _entries(value)
        yield from list(attributes_of(value).values())
        yield from _of_class(value)


def _entries(entries: Collection[object]) -> Iterable[object]:
    """A large container holds samples, unless it begins with a dataset or a transform."""
    if len(entries) > SMALL_CONTAINER:
        first = type(next(iter(entries)))
        if kind_of_class(first) != "unknown" or not any(
            name in vars(base) for base in first.__mro__ for name in _ENTRY_POINTS
        ):
            return ()
    return list(entries) if any(map(_may_hold_more, set(map(type, entries)))) else ()


def _of_class(value: object) -> Iterator[object]:
    for base, name in _class_members(_class_of(value)):
        member = vars(base).get(name)
        if isinstance(member, MemberDescriptorType):
            with contextlib.suppress(AttributeError):  # an empty slot
                yield member.__get__(value)
        else:
            yield member


@functools.lru_cache(maxsize=1024)
def _class_members(cls: type) -> list[tuple[type, str]]:
    """Slots, class attributes, and the methods that the loader calls."""
    return [
        (base, name)
        for base in cls.__mro__
        if base.__module__ != "builtins"
        for name, member in vars(base).items()
        if name in _ENTRY_POINTS or not (name.endswith("__") or isinstance(member, _FUNCTIONS))
        if _may_hold_more(_class_of(member))
    ]


def _of_function(function: FunctionType) -> Iterator[object]:
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # an empty cell
            yield cell.cell_contents
    yield from (function.__defaults__, function.__kwdefaults__)
    for name in function.__code__.co_names:
        used = function.__globals__.get(name)
        # Following a function of another module would lead through whole libraries.
        if type(used) is not FunctionType or used.__globals__ is function.__globals__:
            yield used
