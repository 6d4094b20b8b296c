"""Reading numbers that lie in many buffers, with one call of NumPy for a whole batch.

A step for each chunk would cost more than the copying, and joining the chunks would read a mapped
file into memory. So a `Memory` is one array that spans all the buffers, with whatever lies between
them. That may not be readable: only positions that lie within a buffer may ever be used, and the
array itself must never be copied, pickled or handed out.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray
from typing_extensions import Self

from .._memory import LARGE, Array, DType, empty

Indices: TypeAlias = NDArray[np.int64]
# From this many numbers in a run, a slice for each run beats a position for each number.
LONG_RUN = 96
_WIDEST_WINDOW = 1 << 12  # NumPy multiplies this by the span, which must not overflow


def take_rows(array: Array, indices: Indices) -> Array:
    if not (array.flags.c_contiguous and array.flags.aligned):  # `take` would first copy all of it
        return np.ascontiguousarray(array[indices])
    if array.strides[0] * len(indices) < LARGE:
        return array.take(indices, 0)
    out = empty((len(indices), *array.shape[1:]), array.dtype)
    return array.take(indices, 0, out, "clip")  # any other mode takes one more copy


def bounds_of(array: Array) -> tuple[int, int]:
    """The address of its lowest byte, and the one after its highest."""
    reaches = [stride * (size - 1) for stride, size in zip(array.strides, array.shape)]
    first = array.ctypes.data
    low, high = sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches)
    return first + low, first + high + array.itemsize if array.size else first + low


def join_flat(views: Sequence[Array], size: int) -> Array:
    out = empty((size,), views[0].dtype)
    np.concatenate(views, out=out)
    return out


class _Span:
    """NumPy makes an array of this, and keeps it and so the owner alive."""

    def __init__(self, address: int, count: int, dtype: DType, owner: object) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "data": (address, True),
            "shape": (count,),
            "typestr": dtype.str,
        }


class Memory:
    """Numbers of one dtype, by their position in a flat array."""

    _PER_ITEM = 1

    def __init__(self, array: Array) -> None:
        self._array = array
        self.dtype: DType = array.dtype

    def __reduce__(self) -> NoReturn:
        raise TypeError("a span of memory cannot be copied")

    @classmethod
    def spanning(
        cls, starts: Sequence[int], ends: Sequence[int], dtype: DType, owner: object
    ) -> tuple[Self, Indices] | None:
        """Over buffers that `owner` keeps, with the position of each. None if one is unaligned."""
        first, last = np.asarray(starts, np.int64), np.asarray(ends, np.int64)
        used = last > first  # an empty buffer may have any address
        if not used.any():
            return cls(np.empty(0, dtype)), np.zeros(len(first), np.int64)
        low, high = int(first[used].min()), int(last[used].max())
        positions, rests = np.divmod((first - low) * used, dtype.itemsize)
        if low % dtype.alignment or rests.any():
            return None
        span = _Span(low, (high - low) // dtype.itemsize, dtype, owner)
        return cls(np.asarray(span)), positions * cls._PER_ITEM

    @staticmethod
    def joining(parts: Sequence[Memory]) -> tuple[Memory, Indices] | None:
        """Over all `parts`, with the position at which each begins. None if they differ in kind."""
        if len({(part.__class__, part.dtype) for part in parts}) > 1:
            return None
        starts, ends = zip(*(bounds_of(part._array) for part in parts))
        return parts[0].spanning(starts, ends, parts[0]._array.dtype, parts)

    def item(self, position: int) -> Any:
        return self._array.item(position)

    def run(self, start: int, stop: int) -> Array:
        """It may be a view, which is only to be read."""
        return self._array[start:stop]

    def take(self, positions: Indices) -> Array:
        return self._array.take(positions, None, None, "wrap")  # the quickest mode

    def blocks(self, starts: Indices, size: int) -> Array:
        """A new array with a row of `size` numbers from each start."""
        array = self._array
        if self._PER_ITEM > 1 or not 0 < size <= _WIDEST_WINDOW:
            return self.runs(starts, np.full(len(starts), size)).reshape(len(starts), size)
        windows = as_strided(array, (len(array) - size + 1, size), array.strides * 2)
        rows: Array = windows[starts]
        return rows

    def views(self, starts: Indices, sizes: Indices) -> list[Array]:
        array, bounds = self._array, zip(starts.tolist(), (starts + sizes).tolist())
        return [array[start:stop] for start, stop in bounds]

    def runs(self, starts: Indices, sizes: Indices) -> Array:
        """A new array of these runs of numbers, end to end."""
        ends: Indices = np.cumsum(sizes)
        total = ends.item(-1)
        if total >= LONG_RUN * len(sizes):
            return join_flat(self.views(starts, sizes), total)
        positions: Indices = np.repeat(sizes - ends + starts, sizes)
        positions += np.arange(total)
        return self.take(positions)


class Bits(Memory):
    """Arrow's booleans, of which a byte holds eight, the first in its lowest bit."""

    _PER_ITEM = 8

    def __init__(self, array: Array) -> None:
        super().__init__(array)
        self.dtype = np.dtype(bool)

    def item(self, position: int) -> bool:
        return bool(self._array.item(position >> 3) >> (position & 7) & 1)

    def run(self, start: int, stop: int) -> Array:
        bits = np.unpackbits(self._array[start >> 3 : stop + 7 >> 3], bitorder="little")
        return bits[start & 7 :][: stop - start].view(bool)

    def views(self, starts: Indices, sizes: Indices) -> list[Array]:
        return list(map(self.run, starts.tolist(), (starts + sizes).tolist()))

    def take(self, positions: Indices) -> Array:
        bits: Array = super().take(positions >> 3) >> (positions.astype(np.uint8) & 7) & 1
        return bits.view(bool)
