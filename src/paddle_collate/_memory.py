"""Where a batch's memory comes from.

A large batch costs more in page faults than in copying, so large outputs reuse memory.
"""

from __future__ import annotations

import math
import os
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

LARGE = 64 << 10
join_bytes: Any = bytearray().join
_REUSED_BY_MALLOC = 4 << 20
POOL_BYTES = 512 << 20
# A block that this many requests in a row did not use is let go.
POOL_PATIENCE = 256


class Block:
    """Reusable bytes. NumPy makes `data` the base of every array and view cut from it."""

    def __init__(self, data: Array) -> None:
        self.data = data
        self.size = data.size
        self.last_used = 0

    def references(self) -> int:
        """How many arrays reach these bytes. A Tensor or a buffer holds its array."""
        return sys.getrefcount(self.data) - 2  # the attribute, and the argument


class Pool:
    """Hands out a block of memory again once no array refers to it.

    The pool only remembers blocks. One that it forgets lives on for as long as its arrays do.
    """

    def __init__(self, limit: float = POOL_BYTES) -> None:
        self.blocks: list[Block] = []  # least recently used first
        self._limit = limit
        self._requests = 0
        self._lock = threading.Lock()

    def take(self, size: int) -> Array | None:
        """At least `size` bytes, or None if the caller should allocate them itself."""
        # Never wait: the holder may be this thread, interrupted by a signal handler.
        if size > self._limit or not self._lock.acquire(blocking=False):
            return None
        try:
            block = self._reuse(size) or self._grow(size)
            if block is None:
                return None
            self._requests += 1
            block.last_used = self._requests
            self.blocks.append(block)
            if self.blocks[0].last_used + POOL_PATIENCE < self._requests:
                self.forget(self.blocks[0])
            return block.data
        finally:
            self._lock.release()

    def create(self, size: int) -> Block | None:
        return Block(np.empty(size, np.uint8))

    def forget(self, block: Block) -> None:
        self.blocks.remove(block)

    def _reuse(self, size: int) -> Block | None:
        for block in reversed(self.blocks):
            if size <= block.size <= 2 * size and not block.references():
                self.blocks.remove(block)
                return block
        return None

    def _grow(self, size: int) -> Block | None:
        # Ragged batches creep upwards, so replace a block that was nearly large enough.
        for block in self.blocks:
            if size // 2 <= block.size < size and not block.references():
                self.forget(block)
                break
        step = 1 << max(size.bit_length() - 5, 0)  # wastes a sixteenth at most
        size = -(-size // step) * step
        while self.blocks and size + sum(block.size for block in self.blocks) > self._limit:
            self.forget(self.blocks[0])
        return self.create(size)


class _Source(threading.local):
    """Lets a loader's worker point its own thread at shared memory."""

    take: Callable[[int], Array | None] | None = None


source = _Source()
_pool = Pool()


def _after_fork() -> None:
    global _pool
    _pool = Pool()
    source.take = None


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)


def empty(shape: tuple[int, ...], dtype: DType) -> Array:
    """A C-contiguous array with undefined contents."""
    size = math.prod(shape) * dtype.itemsize
    if size >= LARGE and not dtype.hasobject:
        data = (source.take or _pool.take)(size)
        if data is not None:
            return np.ndarray(shape, dtype, data)
    return np.empty(shape, dtype)


def may_allocate(size: int) -> bool:
    """Whether a kernel that allocates for itself loses little by not taking from `empty`."""
    return size <= (LARGE if source.take else _REUSED_BY_MALLOC)


def is_only_view(array: Array) -> bool:
    """Whether no other array can write to `array`'s memory."""
    if array.base is None:
        return True
    if isinstance(array.base, bytearray):
        return sys.getrefcount(array.base) == 2
    return any(block.data is array.base and block.references() == 1 for block in _pool.blocks[:])
