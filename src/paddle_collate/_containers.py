"""The tree that a sample or a batch is: mappings, records and sequences, with leaves in them.

`parts_of` takes one container apart, and `rebuild` puts it together. `flatten` and `map_leaves` go
through a whole tree.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections import UserDict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from ._errors import MAX_DEPTH, CollateError, place_under, too_deep
from ._kinds import ARRAYS, CONTAINERS, Kind, classes_of, kind_of

_EntryT = TypeVar("_EntryT")


class PerSample(list[_EntryT]):
    """A list that holds one entry per sample. Decollating gives each sample its entry, whole.

    It takes what `list` takes. The lists that a `Collator` keeps are of this class.

    >>> import numpy as np
    >>> from paddle_collate import decollate_batch
    >>> boxes = PerSample([np.ones((2, 4)), np.ones((3, 4))])
    >>> [sample["boxes"].shape for sample in decollate_batch({"id": [1, 2], "boxes": boxes})]
    [(2, 4), (3, 4)]
    """


class FieldList(list[Any]):
    """A list of collated fields, in a batch to which the user may add lists of samples."""


_LISTS = (list, PerSample, FieldList)
_PLAIN: frozenset[Any] = frozenset({str, int, float})


def is_tuple(cls: type) -> bool:
    return issubclass(cls, tuple)


@functools.lru_cache(maxsize=1024)
def field_names(cls: Any) -> tuple[str, ...]:
    if not is_tuple(cls):
        return tuple(field.name for field in dataclasses.fields(cls))
    names: tuple[str, ...] = cls._fields
    return names


def parts_of(container: Any, kind: Kind) -> dict[Any, Any]:
    """A container's values by key, name or position. Never triggers `__missing__`."""
    if container.__class__ is dict:
        return dict(container)
    if kind is Kind.MAPPING:
        return {key: container[key] for key in container}
    if kind is Kind.SEQUENCE:
        entries: Iterable[Any] = container
        return dict(enumerate(entries))
    cls = container.__class__
    names = field_names(cls)
    parts = {name: getattr(container, name) for name in names if hasattr(container, name)}
    # What __post_init__ adds is data too; a cached property or a private name is not.
    for name, value in getattr(container, "__dict__", {}).items():
        cached = isinstance(getattr(cls, name, None), functools.cached_property)
        if name not in names and not name.startswith("_") and not cached:
            parts[name] = value
    return parts


def part_of(container: Any, key: Any) -> Any:
    """One of `parts_of`, or None."""
    kind = kind_of(container)
    if kind is Kind.MAPPING:
        return container.get(key)
    if kind is Kind.SEQUENCE:
        return container[key] if key < len(container) else None
    return getattr(container, str(key), None)


def rebuild(like: Any, kind: Kind, parts: dict[Any, Any]) -> Any:
    """The inverse of `parts_of`. A sequence becomes a list, and a non-dict mapping a dict."""
    if kind is Kind.SEQUENCE:
        return PerSample(parts.values()) if like.__class__ is PerSample else list(parts.values())
    cls = like.__class__
    if kind is Kind.RECORD:
        return build_record(cls, parts)
    if cls is dict or not issubclass(cls, dict):
        return parts
    try:
        result = _emptied(like)
        for key, value in parts.items():
            result[key] = value
    except Exception:  # an immutable dict, which may raise anything
        return like.__class__(parts)
    return result


def _emptied(like: Any) -> Any:
    """An empty dict of `like`'s class, with what no constructor call could guess."""
    cls = like.__class__
    result = cls.__new__(cls)
    if hasattr(cls, "default_factory"):
        result.default_factory = like.default_factory
    attributes = getattr(like, "__dict__", None) if cls.__dictoffset__ else None
    if attributes is like:  # keys that double as attributes
        result.__dict__ = result
    elif attributes:
        for name, value in attributes.items():
            # Setting an item may write to these, which must not reach the sample's.
            mutable = value.__class__ in (dict, list, set)
            result.__dict__[name] = copy.copy(value) if mutable else value
    return result


def fast_constructor(cls: type[_EntryT]) -> Callable[[Iterable[Any]], _EntryT]:
    """Makes a NamedTuple from all its fields, in half the time of a call of its class."""
    base: Any = tuple
    return functools.partial(base.__new__, cls)


def build_record(cls: Any, parts: dict[str, Any]) -> Any:
    """Skips `__init__` and `__post_init__`, which would transform the values a second time."""
    if is_tuple(cls):
        return cls._make([parts[name] for name in cls._fields])
    record: Any = object.__new__(cls)
    for name, value in parts.items():
        object.__setattr__(record, name, value)
    return record


def flatten(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Each value in the tree that is no container, with the keys that lead to it, in order."""
    if (kind := kind_of(value)) not in CONTAINERS:
        yield path, value
    elif len(path) >= MAX_DEPTH:
        raise too_deep()
    else:
        for key, part in parts_of(value, kind).items():
            yield from flatten(part, (*path, key))


def map_leaves(
    value: Any, convert: Callable[[Any], Any], *, keep_sequences: bool = True, depth: int = 0
) -> Any:
    """New containers of the same classes, with `convert` applied to each array and Tensor.

    Without `keep_sequences`, the containers are those of a default batch, so a tuple is a list.
    """
    cls, kind = value.__class__, kind_of(value)
    if kind not in CONTAINERS:
        return convert(value) if kind in ARRAYS else value
    if depth >= MAX_DEPTH:
        raise too_deep()
    if keep_sequences and kind is not Kind.RECORD:
        if UserDict in cls.__mro__:  # as tokenizers return
            result = copy.copy(value)
            result.data = map_leaves(value.data, convert, depth=depth)
            return result
        if not issubclass(cls, dict) and cls is not tuple and cls not in _LISTS:
            return value  # a container that could not be built again
        if cls in _LISTS and classes_of(value) <= _PLAIN:
            return value.__class__(value)
    parts = value.copy() if cls is dict else parts_of(value, kind)
    for key, part in parts.items():
        try:
            if part.__class__ is np.ndarray:
                parts[key] = convert(part)
            elif part.__class__ not in _PLAIN:
                parts[key] = map_leaves(
                    part, convert, keep_sequences=keep_sequences, depth=depth + 1
                )
        except CollateError as error:
            place_under(error, key)
            raise
    if cls is dict:
        return parts
    if keep_sequences and kind is Kind.SEQUENCE:
        return value.__class__(parts.values())
    if keep_sequences and kind is Kind.RECORD and not is_tuple(value.__class__):
        record = copy.copy(value)  # keeps private attributes too
        for name, part in parts.items():
            object.__setattr__(record, name, part)
        return record
    return rebuild(value, kind, parts)
