"""Moving results from a worker to the loader: large buffers in shared blocks, the rest by pipe.

A block belongs to the worker until it is sent, and again once the loader says that nothing
reaches it any more. Where no block can be had, the bytes go through the pipe.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import pickle
import socket
from collections import deque
from collections.abc import Generator
from typing import Any, TypeAlias

import numpy as np

from .._memory import LARGE, Array, Block, Pool
from .pickling import dumps
from .shared_memory import SharedBlock, allocate, mapped_count

# Where a buffer's bytes are: a block's number, an offset and a size; or right here.
Span: TypeAlias = tuple[int, int, int] | bytearray
# The blocks that the worker may use again, and those that it must never use again.
Returns: TypeAlias = tuple[list[int], list[int]]

_BLOCKS_PER_BATCH = 32  # bounds the descriptors in flight
_MAX_MAPPED = 4096  # a process may have only so many mappings; beyond this, batches are copied
_MAX_PIPED = 32 << 10  # a larger pickle would fill the pipe and stall the worker


@contextlib.contextmanager
def _as_socket(connection: Any) -> Generator[socket.socket]:
    channel = socket.socket(fileno=connection.fileno())
    channel.setblocking(True)  # whatever socket.setdefaulttimeout says
    try:
        yield channel
    finally:
        channel.detach()


class _SharedPool(Pool):
    def __init__(self, inherited: list[SharedBlock]) -> None:
        super().__init__(math.inf)
        self.by_number = {block.number: block for block in inherited}
        self.blocks.extend(inherited)
        self.created: list[tuple[int, int, int]] = []  # number, size, descriptor
        self.forgotten: list[int] = []
        self._numbers = itertools.count(max(self.by_number, default=0) + 1)

    def create(self, size: int) -> Block | None:
        try:
            descriptor = allocate(size)
        except OSError:
            return None
        try:
            block = SharedBlock(descriptor, size, next(self._numbers))
        except OSError:
            os.close(descriptor)
            return None
        self.by_number[block.number] = block
        self.created.append((block.number, size, descriptor))
        return block

    def forget(self, block: Any) -> None:
        super().forget(block)
        del self.by_number[block.number]
        self.forgotten.append(block.number)


class Sender:
    """The worker's end."""

    def __init__(self, connection: Any, shared: bool, inherited: list[SharedBlock]) -> None:
        self._connection = connection
        self._quota = _BLOCKS_PER_BATCH if shared else 0
        self._pool = _SharedPool(inherited)
        self._taken: list[Any] = []
        self._lent: dict[int, Array] = {}  # holding a block's data keeps the pool off it
        self._held: dict[int, Array] = {}
        self._spans: list[Span] = []

    def take(self, size: int) -> Array | None:
        """Shared memory for the batch in the making."""
        if len(self._taken) >= self._quota or (data := self._pool.take(size)) is None:
            return None
        self._taken.append(self._pool.blocks[-1])
        self._taken[-1].page_in()
        return data

    def take_back(self, returns: Returns) -> None:
        reusable, retired = returns
        for number in retired:
            if number in self._pool.by_number:
                self._pool.forget(self._pool.by_number[number])
        for number in reusable + retired:
            del self._lent[number]

    def pack(self, result: object) -> memoryview:
        """The caller then drops `result`, and calls `send`."""
        self._held, self._spans = {}, []
        return dumps(result, self._in_band)

    def _in_band(self, buffer: pickle.PickleBuffer) -> bool:
        raw = buffer.raw()
        if len(raw) < LARGE:
            return True
        data = np.frombuffer(raw, np.uint8)
        address = data.ctypes.data
        for block in self._taken:
            if 0 <= address - block.address < block.size and block.number in self._pool.by_number:
                self._held[block.number] = block.data
                self._spans.append((block.number, address - block.address, len(raw)))
                return False
        if span := self._copy(data):
            self._spans.append(span)
        return span is None

    def _copy(self, data: Array) -> tuple[int, int, int] | None:
        if (target := self.take(data.size)) is None:
            return None
        target[: data.size] = data
        self._held[self._taken[-1].number] = target
        return self._taken[-1].number, 0, data.size

    def send(self, pickled: memoryview) -> None:
        spans = list(map(self._unshared, self._spans))
        large = len(pickled) > _MAX_PIPED
        payload = (large and self._copy(np.frombuffer(pickled, np.uint8))) or bytearray(pickled)
        for span in (payload, *spans):
            if isinstance(span, tuple):
                self._lent[span[0]] = self._held[span[0]]
        pool = self._pool
        created = [(number, size) for number, size, _ in pool.created]
        self._connection.send_bytes(pickle.dumps((payload, spans, created, pool.forgotten), 5))
        if created:
            descriptors = [descriptor for _, _, descriptor in pool.created]
            with _as_socket(self._connection) as channel:
                socket.send_fds(channel, [b"\0"], descriptors)
            for descriptor in descriptors:
                os.close(descriptor)
        self._held, self._taken, pool.created, pool.forgotten = {}, [], [], []

    def _unshared(self, span: Any) -> Span:
        """If the collate function kept the array, it may write to it again: send a copy."""
        number, offset, size = span
        block = next(block for block in self._taken if block.number == number)
        if block.references() == 1:
            unchanged: Span = span
            return unchanged
        data = block.data[offset : offset + size]
        return self._copy(data) or bytearray(data.data)


class Receiver:
    """The loader's end."""

    def __init__(self, connection: Any, inherited: list[SharedBlock], depth: int) -> None:
        self._connection = connection
        self._recent: deque[list[Any]] = deque(maxlen=2 * (depth + 2))
        self._blocks = {block.number: block for block in inherited}
        self._lent: dict[int, SharedBlock] = {}
        self._forgotten: list[int] = []

    def receive(self) -> tuple[Any, list[Any]]:
        """The next result's pickle, and its buffers."""
        payload, spans, created, forgotten = pickle.loads(self._connection.recv_bytes())
        if created:
            self._map(created)
        received = self._open(payload), list(map(self._open, spans))
        self._recent.append([s[0] for s in (payload, *spans) if s.__class__ is tuple])
        for number in forgotten:
            del self._blocks[number]  # the user's arrays keep the mapping alive
            if self._lent.pop(number, None):
                self._forgotten.append(number)
        return received

    def recent_blocks(self) -> list[SharedBlock]:
        """Those of the last few batches: as many as can be in flight, and not all ever used."""
        numbers = {number for batch in self._recent for number in batch}
        return [block for number, block in self._blocks.items() if number in numbers]

    def _map(self, created: list[tuple[int, int]]) -> None:
        with _as_socket(self._connection) as channel:
            marker, descriptors, _, _ = socket.recv_fds(channel, 1, len(created))
        try:
            if not marker:
                raise EOFError
            if len(descriptors) < len(created):
                raise OSError("too many open files to receive a batch's shared memory")
            for (number, size), descriptor in zip(created, descriptors):
                self._blocks[number] = SharedBlock(descriptor, size, number)
        finally:
            for descriptor in descriptors:
                os.close(descriptor)

    def _open(self, span: Span) -> Any:
        if not isinstance(span, tuple):
            return span
        number, offset, size = span
        block = self._lent[number] = self._blocks[number]
        data = block.data[offset : offset + size]
        return data if mapped_count() <= _MAX_MAPPED else data.copy()

    def returns(self) -> Returns:
        reusable: list[int] = []
        retired, self._forgotten = self._forgotten, []
        for block in [block for block in self._lent.values() if not block.references()]:
            del self._lent[block.number]
            (retired if block.forked else reusable).append(block.number)
        return reusable, retired
