"""About how many bytes a batch takes, for the bound on what threads load ahead."""

from __future__ import annotations

import contextlib
import math
import sys
from itertools import repeat
from typing import Any

import numpy as np

from ..._containers import parts_of
from ..._kinds import Kind, kind_of
from ..reachable import attributes_of, slots_of

_MAX_PARTS = 10_000
_MEASURED_ENTRIES = 64  # of a longer container, these stand for all
_TOO_LARGE = 1 << 62


def size_of(batch: object) -> int:
    """A batch that hides its size counts as too large to be loaded far ahead."""
    parts: list[tuple[Any, float]] = [(batch, 1)]  # each with how many it stands for
    seen: set[int] = set()
    size = 0.0
    for part, count in parts:
        if id(part) in seen:
            continue
        seen.add(id(part))
        if part.__class__ is np.ndarray and not part.dtype.hasobject:
            size += part.nbytes * count
            continue
        own, inner = _measure(part)
        if own is None or len(parts) > _MAX_PARTS:
            return _TOO_LARGE
        size += own * count
        if inner:
            measured = inner[:: len(inner) // _MEASURED_ENTRIES or 1]
            parts += zip(measured, repeat(count * len(inner) / len(measured)))
    return int(size)


def _measure(part: Any) -> tuple[int | None, list[Any]]:
    """Its own bytes, if they can be told, and the objects that it holds."""
    cls = part.__class__
    if cls is dict or cls is tuple or cls is list:
        return sys.getsizeof(part), list(part.values() if cls is dict else part)
    kind = kind_of(part)
    if kind is Kind.TENSOR:
        return math.prod(part.shape) * part.element_size(), []
    if hasattr(cls, "nbytes"):
        return part.nbytes, list(part.flat) if kind is Kind.ARRAY and part.dtype.hasobject else []
    if hasattr(cls, "getbands"):  # Pillow keeps up to four bytes a pixel, out of Python's sight
        return 4 * math.prod(part.size), []
    if issubclass(cls, (list, tuple, set, frozenset)):
        return sys.getsizeof(part), list(part)
    if issubclass(cls, dict) or kind is Kind.RECORD:
        return sys.getsizeof(part), list(parts_of(part, kind).values())
    if kind in (Kind.NUMBER, Kind.TEXT, Kind.NONE) or callable(part):
        return sys.getsizeof(part), []
    if attributes := {**slots_of(part), **attributes_of(part)}:
        return sys.getsizeof(part), list(attributes.values())
    with contextlib.suppress(TypeError, ValueError):
        return memoryview(part).nbytes, []
    tells = hasattr(part, "__dict__") or cls.__module__ == "builtins"
    return sys.getsizeof(part) if tells or cls.__sizeof__ is not object.__sizeof__ else None, []
