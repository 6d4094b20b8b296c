"""About how many bytes a batch takes, for the bound on what threads load ahead."""

from __future__ import annotations

import contextlib
import math
import sys
from typing import Any

from ..._kinds import Kind, kind_of
from ..contents import SEQUENCES, contents_of, walk

_MAX_PARTS = 10_000
_MEASURED_ENTRIES = 64  # of a longer container, these stand for all
_TOO_LARGE = 1 << 62


def size_of(batch: object) -> int:
    """A batch that hides its size counts as too large to be loaded far ahead."""
    stands_for: dict[int, float] = {id(batch): 1}  # by id: how many like objects each one counts as
    size = 0.0

    def measured(part: Any) -> list[Any]:
        nonlocal size
        own, inner = _measure(part)
        size += own * stands_for[id(part)]
        some = inner[:: len(inner) // _MEASURED_ENTRIES or 1]
        for entry in some:
            stands_for.setdefault(id(entry), stands_for[id(part)] * len(inner) / len(some))
        return some

    return _TOO_LARGE if len(walk(batch, measured, _MAX_PARTS)) > _MAX_PARTS else int(size)


def _measure(part: Any) -> tuple[int, list[Any]]:
    """Its own bytes, and the objects that it holds."""
    cls, kind = part.__class__, kind_of(part)
    if kind is Kind.TENSOR:
        return math.prod(part.shape) * part.element_size(), []
    if hasattr(cls, "nbytes"):
        return part.nbytes, list(part.flat) if kind is Kind.ARRAY and part.dtype.hasobject else []
    if hasattr(cls, "getbands"):  # Pillow keeps up to four bytes a pixel, out of Python's sight
        return 4 * math.prod(part.size), []
    if kind in (Kind.NUMBER, Kind.TEXT, Kind.NONE) or callable(part):
        return sys.getsizeof(part), []
    if (contents := contents_of(part)) or issubclass(cls, (dict, *SEQUENCES)):
        return sys.getsizeof(part), list(contents.values())
    with contextlib.suppress(TypeError, ValueError):
        return memoryview(part).nbytes, []
    tells = hasattr(part, "__dict__") or cls.__module__ == "builtins"
    return sys.getsizeof(
        part
    ) if tells or cls.__sizeof__ is not object.__sizeof__ else _TOO_LARGE, []
