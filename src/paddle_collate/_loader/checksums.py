"""Checksums that notice when a replay takes another course. Saved states rely on them."""

from __future__ import annotations

import contextlib
import marshal
import struct
import zlib
from collections.abc import Iterable, Sequence
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from .._containers import parts_of
from .._kernels.operands import values_of
from .._kinds import Kind, classes_of, kind_of
from .._paddle import is_sparse
from .contents import SEQUENCES, contents_of
from .excerpts import of_excerpt

_WHOLE_ARRAY_BYTES = 64 << 10
_SAMPLED_VALUES = 2048
_MAX_DEPTH = 64
# A part of this many objects is remembered, in case that later samples point to it too.
_HEAVY, _HEAVY_REMEMBERED = 1024, 8
_CODE: Any = (type, ModuleType, FunctionType)


def of_indices(indices: Sequence[Any], crc: int = 0) -> int:
    """Extend `crc` by every index."""
    try:
        return zlib.crc32(struct.pack(f"<{len(indices)}q", *indices), crc)
    except (struct.error, TypeError):
        for index in indices:
            crc = of_excerpt(index, crc)
        return crc


class SampleChecksum:
    """Covers the first, the middle and the last sample of a batch, and each of them whole.

    Only arrays of over 64 KiB are sampled. Equal values give equal sums in every process, so
    nothing here depends on an address, a hash or a pickle's memo.
    """

    def __init__(self) -> None:
        self._heavy: dict[int, tuple[object, int]] = {}
        self._open: set[int] = set()  # the containers that lead to the value in hand
        self._visited = 0

    def __call__(self, samples: list[Any], crc: int) -> int:
        count = len(samples)
        for sample in samples if count <= 3 else (samples[0], samples[count // 2], samples[-1]):
            crc = self._extend(sample, crc)
        return crc

    def _extend(self, value: Any, crc: int) -> int:
        kind = kind_of(value)
        if kind is Kind.NUMBER:
            return zlib.crc32(_of_number(value), crc)
        if kind is Kind.ARRAY and not value.dtype.hasobject:
            return _of_array(value, crc)
        if kind is Kind.TEXT or kind is Kind.NONE:
            is_bytes = issubclass(value.__class__, (bytes, bytearray))
            return zlib.crc32(
                value if is_bytes else str(value).encode(errors="surrogatepass"), crc + 1
            )
        if value.__class__ is list and (flat := _of_flat(value)) is not None:
            return zlib.crc32(flat, crc)
        return zlib.crc32(b"%d" % self._of_container(value), crc)

    def _of_container(self, value: Any) -> int:
        key, is_part = id(value), bool(self._open)
        if key in self._open or len(self._open) >= _MAX_DEPTH:
            return 0
        if is_part and key in self._heavy:
            self._heavy[key] = self._heavy.pop(key)
            return self._heavy[key][1]
        crc, before = 0, self._visited
        self._open.add(key)
        try:
            if issubclass(value.__class__, (set, frozenset)):  # whose order varies by process
                crc = sum(self._extend(entry, 0) for entry in value)
            else:
                for part in _contents(value):
                    self._visited += 1
                    crc = self._extend(part, crc)
        finally:
            self._open.remove(key)
        if is_part and self._visited - before > _HEAVY:
            self._heavy[key] = value, crc
            if len(self._heavy) > _HEAVY_REMEMBERED:
                del self._heavy[next(iter(self._heavy))]
        return crc


def _of_number(number: Any) -> bytes:
    number = number.item() if hasattr(number, "item") else number
    return b"%x," % number if isinstance(number, int) else b"%a," % number


def _of_flat(values: list[Any]) -> bytes | None:
    """A list of ids, floats or words, without a Python step for each."""
    if values and values[0].__class__ in (int, float) and values[-1].__class__ in (int, float):
        with contextlib.suppress(ValueError):  # it holds other things too
            return marshal.dumps(values, 2)  # the last version that ignores identity
    return "\0".join(values).encode(errors="surrogatepass") if classes_of(values) == {str} else None


def _of_array(array: Any, crc: int) -> int:
    array, crc = np.asarray(array), zlib.crc32(b"%a" % (array.shape,), crc)
    if array.nbytes > _WHOLE_ARRAY_BYTES:
        array = array.flat[:: array.size // _SAMPLED_VALUES | 1]
    if array.dtype.names:  # the padding between its fields holds anything
        return sum(_of_array(array[name], crc) for name in array.dtype.names) & 0xFFFFFFFF
    return zlib.crc32(array.tobytes(), crc)


def _contents(value: Any) -> Iterable[Any]:
    """What a value holds. An iterator is not consumed, and a lazy container is not opened."""
    cls, kind = value.__class__, kind_of(value)
    if issubclass(cls, SEQUENCES):
        entries: Iterable[Any] = value
        return entries
    if issubclass(cls, dict):
        return [*value, *value.values()]
    if kind is Kind.ARRAY:
        return list(value.flat)
    if kind is Kind.TENSOR:
        return [value.values() if is_sparse(value) else values_of(value)]
    if kind is Kind.RECORD:
        return parts_of(value, kind).values()
    if issubclass(cls, _CODE):
        return ()
    # A checksum must not fail where the loop would not, as on an image whose file is closed.
    with contextlib.suppress(Exception):
        if hasattr(cls, "__array_interface__"):
            return [np.asarray(value)]
    with contextlib.suppress(Exception):
        if hasattr(cls, "__dlpack__"):
            return [np.from_dlpack(value)]
    if attributes := contents_of(value):
        return list(attributes.values())
    with contextlib.suppress(Exception):
        return [np.asarray(memoryview(value))]
    with contextlib.suppress(Exception):  # a compiled class tells its contents only to pickle
        return list(value.__reduce_ex__(4)[1:3])
    return list(value.items()) if kind is Kind.MAPPING else ()
