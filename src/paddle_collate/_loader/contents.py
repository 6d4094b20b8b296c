"""What any object holds, as opposed to the tree of containers that is collated.

A sample or a dataset may be any object, and may point to itself. These functions read what Python
stores for it, so they run none of its code and open no lazy container.
"""

from __future__ import annotations

import collections
import contextlib
import copy
import functools
from collections.abc import Callable, Iterable
from types import MemberDescriptorType
from typing import Any

from .._containers import fast_constructor, is_tuple

SEQUENCES: Any = (list, tuple, collections.deque)
_BY_POSITION: Any = (*SEQUENCES, set, frozenset, bytearray)


def walk(root: object, inner: Callable[[Any], Iterable[Any]], most: int) -> list[Any]:
    """`root` and all that `inner` leads to from it: each object once, and the nearest first.

    It stops once it has found more than `most`.
    """
    found, seen = [root], {id(root)}
    for value in found:  # which grows on the way
        for part in inner(value):
            if id(part) not in seen:
                seen.add(id(part))
                found.append(part)
        if len(found) > most:
            break
    return found


def contents_of(value: Any) -> dict[Any, Any]:
    """A dict's items, a list's or a set's entries by position, or an object's attributes."""
    cls = value.__class__
    if issubclass(cls, dict):
        return dict(value)
    if issubclass(cls, _BY_POSITION):
        entries: Iterable[Any] = value
        return dict(enumerate(entries))
    return slots_of(value) | attributes_of(value)


def with_contents(like: Any, contents: dict[Any, Any]) -> Any:
    """A copy of `like` that holds these instead."""
    cls = like.__class__
    if is_tuple(cls):
        return fast_constructor(cls)(contents.values())
    result = copy.copy(like)
    if issubclass(cls, dict):
        result.clear()
        result.update(contents)
    elif issubclass(cls, _BY_POSITION):
        result.clear()
        result.extend(contents.values())
    else:
        attributes = attributes_of(result)
        attributes.clear()
        attributes.update(contents)
        for name, slot in _slots(like.__class__):
            if name in contents:
                attributes.pop(name, None)
                slot.__set__(result, contents[name])
    return result


def attributes_of(value: object) -> dict[str, Any]:
    """The instance's own dict, whatever its `__getattr__` would say."""
    try:
        attributes: dict[str, Any] = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return attributes


def slots_of(value: object) -> dict[str, Any]:
    """The instance's slots that are set."""
    slots: dict[str, Any] = {}
    for name, slot in _slots(class_of(value)):
        with contextlib.suppress(AttributeError):
            slots[name] = slot.__get__(value)
    return slots


def class_of(value: object) -> Any:
    """Not `__class__`, which a proxy may compute."""
    return type(value)


@functools.lru_cache(maxsize=1024)
def _slots(cls: type) -> list[tuple[str, MemberDescriptorType]]:
    return [
        (name, member)
        for base in cls.__mro__
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, MemberDescriptorType)
    ]
