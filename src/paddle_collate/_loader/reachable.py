"""The objects that a dataset or a function holds, found without running any of its code.

The loader looks among them for random generators, open files and Hugging Face streams. The search
follows attributes, containers and the globals that methods name.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import logging
import random
import sys
from collections.abc import Collection, Iterable, Iterator
from pathlib import PurePath
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from .._kinds import CONTAINERS, Kind, kind_of_class
from .contents import attributes_of, class_of, walk

_SMALL_CONTAINER = 128
_MAX_OBJECTS = 20_000
_MAX_OBJECTS_OF_AN_ENTRY = 64
_ENTRY_POINTS = ("__getitem__", "__getitems__", "__iter__", "__next__", "__call__")
_HOLDERS = CONTAINERS | {Kind.UNKNOWN}
_OPAQUE: Any = (type, ModuleType, logging.Logger)
_METHODS = (FunctionType, staticmethod, classmethod, property, functools.cached_property)
_GENERATORS: Any = (
    random.Random,
    np.random.RandomState,
    np.random.Generator,
    np.random.BitGenerator,
)


def reachable(root: object, most: int = _MAX_OBJECTS) -> list[object]:
    """`root` and what it leads to, nearest first, in an order that every process agrees on."""

    def inner(value: object) -> Iterator[object]:
        parts = _parts(value, probing=most < _MAX_OBJECTS)
        return (part for part in parts if _may_hold_more(type(part)))

    return walk(root, inner, most)


def _may_hold_more(cls: Any) -> bool:
    return kind_of_class(cls) in _HOLDERS and not issubclass(cls, _OPAQUE)


def _parts(value: Any, probing: bool) -> Iterator[object]:
    cls = class_of(value)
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
            yield from _entries(dict[Any, Any].values(value), probing)
        elif cls is list or cls is collections.deque or issubclass(cls, tuple):
            yield from _entries(value, probing)
        yield from list(attributes_of(value).values())
        yield from _of_class(class_of(value), value)


def _entries(entries: Collection[object], probing: bool) -> Iterable[object]:
    """A large container holds samples, unless its first entry says otherwise."""
    if len(entries) > _SMALL_CONTAINER and (probing or not _is_worth_a_search(next(iter(entries)))):
        return ()
    return list(entries) if any(map(_may_hold_more, set(map(type, entries)))) else ()


def _is_worth_a_search(entry: object) -> bool:
    """Whether it is a dataset or a transform, or leads to a generator."""
    cls = class_of(entry)
    if kind_of_class(cls) is Kind.UNKNOWN and any(
        name in vars(base) for base in cls.__mro__ for name in _ENTRY_POINTS
    ):
        return True
    near = reachable(entry, _MAX_OBJECTS_OF_AN_ENTRY) if _may_hold_more(cls) else []
    return any(issubclass(type(part), _GENERATORS) for part in near)


def _of_class(cls: type, instance: object) -> Iterator[object]:
    for base, name in _class_members(cls):
        member = vars(base).get(name)
        if not isinstance(member, MemberDescriptorType):
            yield _function_of(member)
        elif instance is not None:
            with contextlib.suppress(AttributeError):  # an empty slot
                yield member.__get__(instance)


@functools.lru_cache(maxsize=1024)
def _class_members(cls: type) -> list[tuple[type, str]]:
    """Slots, class attributes, and the methods that loading a sample may run.

    Those are all methods of the user's own classes, and the `loading_methods` of installed ones.
    """
    members = [
        (base, name, _function_of(member))
        for base in cls.__mro__
        if base.__module__ != "builtins"
        for name, member in vars(base).items()
        if name in _ENTRY_POINTS or not name.endswith("__")
        if _may_hold_more(class_of(member))
    ]
    loading = loading_methods(cls)
    return [
        (base, name)
        for base, name, member in members
        if type(member) is not FunctionType or member in loading or _is_own(base.__module__)
    ]


@functools.lru_cache(maxsize=1024)
def loading_methods(cls: type) -> list[FunctionType]:
    """The methods that the loader calls, and those that these name in turn."""
    methods = [
        (name, function)
        for base in cls.__mro__
        for name, member in vars(base).items()
        if name in _ENTRY_POINTS or not name.endswith("__")
        if type(function := _function_of(member)) is FunctionType
    ]
    run = set(_ENTRY_POINTS)
    while named := {n for name, f in methods if name in run for n in _names(f.__code__)} - run:
        run |= named
    return [function for name, function in methods if name in run]


def _function_of(member: Any) -> Any:
    """What a method, or a property, runs. Any other member of a class is returned as it is."""
    if issubclass(class_of(member), _METHODS):
        for name in ("__func__", "fget", "func"):
            member = getattr(member, name, member)
    return member


def _of_function(function: FunctionType) -> Iterator[object]:
    names = _names(function.__code__)
    used: list[object] = []
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # an empty cell
            used.append(cell.cell_contents)
    yield from used
    yield from (function.__defaults__, function.__kwdefaults__, attributes_of(function) or None)
    used += (function.__globals__.get(name) for name in names)
    modules: set[int] = set()
    for value in used:  # which grows by what it names in the user's modules, as in `utils.rng`
        cls = class_of(value)
        if cls is ModuleType and id(value) not in modules:
            modules.add(id(value))
            members = attributes_of(value)
            if _is_own(members.get("__name__")):
                used += (members.get(name) for name in names)
        elif isinstance(value, type) and issubclass(cls, type):
            yield from _of_class(value, None) if _is_own(value.__module__) else ()
        elif type(value) is not FunctionType or _is_near(value, function):
            yield value


def _is_near(used: FunctionType, user: FunctionType) -> bool:
    """Following a function into an installed module would lead through whole libraries."""
    return used.__globals__ is user.__globals__ or _is_own(used.__module__)


@functools.lru_cache(maxsize=4096)
def _names(code: CodeType) -> tuple[str, ...]:
    """The globals and attributes that the code names, with its comprehensions and lambdas."""
    inner = (name for c in code.co_consts if isinstance(c, CodeType) for name in _names(c))
    return tuple(dict.fromkeys((*code.co_names, *inner)))


@functools.lru_cache(maxsize=1024)
def _is_own(module: str | None) -> bool:
    """Whether a module is the user's, and not Python's, this package's or an installed one."""
    package = str(module).partition(".")[0]
    if package in sys.stdlib_module_names or package == __name__.partition(".")[0]:
        return False
    file = PurePath(attributes_of(sys.modules.get(str(module))).get("__file__") or "")
    return not {"site-packages", "dist-packages"} & set(file.parts)
