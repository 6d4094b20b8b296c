"""A cheap checksum of samples or indices, which notices when a replay takes another course."""

from __future__ import annotations

import zlib
from itertools import islice
from typing import Any

import numpy as np

from .._containers import parts_of
from .._kinds import CONTAINERS, kind_of
from .._paddle import to_array

_MAX_DEPTH = 4
_MAX_FIELDS = 8
_MAX_VALUES = 32


def fingerprint(value: Any, crc: int, depth: int = 0) -> int:
    """Extend `crc` by a bounded excerpt of `value`. Saved states rely on it staying the same."""
    kind = kind_of(value)
    if kind in CONTAINERS and depth < _MAX_DEPTH:
        if kind == "sequence":
            size = len(value)
            parts = value if size <= 3 else (value[0], value[size // 2], value[size - 1])
        else:
            parts = islice(parts_of(value, kind).values(), _MAX_FIELDS)
        for part in parts:
            crc = fingerprint(part, crc, depth + 1)
        return crc
    if kind == "array" or kind == "tensor":
        array = np.asarray(value) if kind == "array" else to_array(value)
        if not array.dtype.hasobject:
            return zlib.crc32(array.flat[:: array.size // _MAX_VALUES | 1].tobytes(), crc)
    elif kind == "number":
        return zlib.crc32(b"%a" % (value.item() if hasattr(value, "item") else value), crc)
    elif kind == "text":
        text = value if isinstance(value, (str, bytes, bytearray)) else str(value)
        return zlib.crc32(b"%a%a" % (text[:256], text[-256:]), crc)
    return zlib.crc32(kind.encode(), crc)  # its repr may hold an address
