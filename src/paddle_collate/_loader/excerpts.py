"""A checksum of a bounded excerpt. Saved states rely on it, so it may never change.

It sums up indices that are no integers, and the samples of an epoch that began under format 1 or 2.
"""

from __future__ import annotations

import zlib
from itertools import islice
from typing import Any

from .._containers import parts_of
from .._kernels.operands import values_of
from .._kinds import Kind, classes_of, kind_of
from .._paddle import is_sparse

_MAX_DEPTH = 4
_MAX_FIELDS = 8
_MAX_ENTRIES = 32
_MAX_VALUES = 2048


def of_excerpt(value: Any, crc: int, depth: int = 0) -> int:
    """Extend `crc` by a bounded excerpt of `value`."""
    kind = kind_of(value)
    if kind is Kind.NUMBER:
        return zlib.crc32(b"%a" % (value.item() if hasattr(value, "item") else value), crc)
    if kind is Kind.TEXT:
        text = value if isinstance(value, (str, bytes, bytearray)) else str(value)
        return zlib.crc32(b"%a%a" % (text[:256], text[-256:]), crc)
    if kind is Kind.TENSOR and is_sparse(value):
        return of_excerpt(value.values(), crc, depth)
    if kind is Kind.TENSOR or hasattr(value.__class__, "__array_interface__"):
        array = values_of(value)
        if array.dtype.hasobject:
            return of_excerpt(list(array.flat[:_MAX_ENTRIES]), crc, depth + 1)
        spread = array if array.size < _MAX_VALUES else array.flat[:: array.size // 512 | 1]
        return zlib.crc32(spread.tobytes(), crc)
    if depth >= _MAX_DEPTH:
        return crc
    if kind is Kind.SEQUENCE:
        size = len(value)
        start: list[Any] = list(islice(value, _MAX_ENTRIES))
        if classes_of(start) <= {int, float}:
            crc = zlib.crc32(b"%a" % start, crc)
        parts = start if size <= 3 else (value[0], value[size // 2], value[size - 1])
    elif kind is Kind.MAPPING or kind is Kind.RECORD:
        parts = list(islice(parts_of(value, kind).values(), _MAX_FIELDS))
    else:  # not its repr, which may hold an address
        names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
        parts = [getattr(value, name, None) for name in names[:_MAX_FIELDS]]
    for part in parts:
        crc = of_excerpt(part, crc, depth + 1)
    return crc
