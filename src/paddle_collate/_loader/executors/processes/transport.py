"""Moving outcomes from a worker to the loader: large buffers in shared blocks, the rest by pipe.

A block belongs to the worker until it is sent, and again once the loader says that nothing
reaches it any more. Its descriptor goes ahead, over a socket of its own, before anything is
written to it. Where no block can be had or sent, the bytes go through the pipe.

The records that go with every batch are pickled as plain tuples, which takes half the time.
"""

from __future__ import annotations

import itertools
import math
import os
import pickle
import socket
from collections import deque
from typing import NamedTuple, Protocol

import numpy as np

from ...._containers import fast_constructor
from ...._memory import LARGE, Array, Block, Pool
from ...._pickling import dumps
from ...messages import Assignment, Task
from .blocks import SharedBlock, allocate, mapped_count

_BLOCKS_PER_BATCH = 32  # bounds the descriptors in flight
_MAX_MAPPED = 4096  # a process may have only so many mappings; beyond this, batches are copied
_MAX_PIPED = 32 << 10  # a larger pickle would fill the pipe and stall the worker


class Pipe(Protocol):
    def send_bytes(self, data: bytes, /) -> None: ...

    def recv_bytes(self) -> bytes: ...

    def fileno(self) -> int: ...

    def close(self) -> None: ...


class Span(NamedTuple):
    """Where a buffer's bytes are."""

    block: int
    offset: int
    size: int


class Parcel(NamedTuple):
    """An outcome on its way: its pickle and buffers, and the news of the worker's blocks."""

    pickled: Span | bytearray
    buffers: list[Span | bytearray]
    created: dict[int, int]  # sizes by number, in the order of their descriptors
    forgotten: list[int]


_new_task, _new_parcel = fast_constructor(Task), fast_constructor(Parcel)


class Returns(NamedTuple):
    """The blocks that the worker may use again, and those that it must never use again."""

    reusable: list[int]
    retired: list[int]


class Request(NamedTuple):
    """A message to a worker: its next work, and the blocks that the loop is done with."""

    work: Assignment | Task
    returns: Returns | None

    def pack(self) -> bytes:
        work = tuple(self.work) if isinstance(self.work, Task) else self.work
        return pickle.dumps((work, self.returns and tuple(self.returns)), 5)

    @classmethod
    def unpack(cls, data: bytes) -> Request:
        work, returns = pickle.loads(data)
        work = work if isinstance(work, Assignment) else _new_task(work)
        return cls(work, returns and Returns(*returns))


class _SharedPool(Pool):
    """A worker's blocks. The next parcel tells the loader of those created or forgotten."""

    def __init__(self, channel: socket.socket, inherited: list[SharedBlock]) -> None:
        super().__init__(math.inf)
        self.by_number = {block.number: block for block in inherited}
        self.blocks.extend(inherited)
        self.created: dict[int, int] = {}
        self.forgotten: list[int] = []
        self._channel = channel
        self._numbers = itertools.count(max(self.by_number, default=0) + 1)

    def create(self, size: int) -> SharedBlock | None:
        try:
            descriptor = allocate(size)
            try:
                block = SharedBlock(descriptor, size, next(self._numbers))
                socket.send_fds(self._channel, [b"\0"], [descriptor])
            finally:
                os.close(descriptor)
        except OSError:  # descriptors in flight count against the user's limit, too
            return None
        self.by_number[block.number] = block
        self.created[block.number] = size
        return block

    def forget(self, block: Block) -> None:
        assert isinstance(block, SharedBlock)
        super().forget(block)
        del self.by_number[block.number]
        self.forgotten.append(block.number)


class Sender:
    """The worker's end. Without a `channel` for descriptors, it uses no shared memory."""

    def __init__(
        self, pipe: Pipe, channel: socket.socket | None, inherited: list[SharedBlock]
    ) -> None:
        self._pipe = pipe
        self._pool = channel and _SharedPool(channel, inherited)
        self._taken: dict[int, SharedBlock] = {}
        self._lent: dict[int, Array] = {}  # holding a block's data keeps the pool off it
        self._held: dict[int, Array] = {}
        self._buffers: list[Span] = []

    def take(self, size: int) -> Array | None:
        """Shared memory for the batch in the making."""
        pool = self._pool
        if not pool or len(self._taken) >= _BLOCKS_PER_BATCH or (data := pool.take(size)) is None:
            return None
        block = pool.blocks[-1]
        assert isinstance(block, SharedBlock)
        self._taken[block.number] = block
        block.page_in()
        return data

    def take_back(self, returns: Returns) -> None:
        for number in returns.retired:
            if self._pool and number in self._pool.by_number:
                self._pool.forget(self._pool.by_number[number])
        for number in returns.reusable + returns.retired:
            del self._lent[number]

    def pack(self, outcome: object) -> memoryview:
        """The caller then drops `outcome`, and calls `send`."""
        self._held, self._buffers = {}, []
        return dumps(outcome, self._in_band)

    def _in_band(self, buffer: pickle.PickleBuffer) -> bool:
        raw = buffer.raw()
        if len(raw) < LARGE or not self._pool:
            return True
        data = np.frombuffer(raw, np.uint8)
        if span := self._in_place(data, self._pool) or self._copy(data):
            self._buffers.append(span)
        return span is None

    def _in_place(self, data: Array, pool: _SharedPool) -> Span | None:
        address = data.ctypes.data
        for number, block in self._taken.items():
            start = address - block.address
            if 0 <= start < block.size and number in pool.by_number:
                # Two views of one array, such as ids and labels, arrive independent.
                if any(
                    other.block == number and -data.size < start - other.offset < other.size
                    for other in self._buffers
                ):
                    return None
                self._held[number] = block.data
                return Span(number, start, data.size)
        return None

    def _copy(self, data: Array) -> Span | None:
        if (target := self.take(data.size)) is None:
            return None
        target[: data.size] = data
        number = next(number for number, block in self._taken.items() if block.data is target)
        self._held[number] = target
        return Span(number, 0, data.size)

    def send(self, pickled: memoryview) -> None:
        buffers = list(map(self._unshared, self._buffers))
        large = len(pickled) > _MAX_PIPED
        payload = (large and self._copy(np.frombuffer(pickled, np.uint8))) or bytearray(pickled)
        for span in (payload, *buffers):
            if isinstance(span, Span):
                self._lent[span.block] = self._held[span.block]
        parcel: tuple[object, ...] = (payload, buffers, {}, [])  # the fields of a `Parcel`
        if pool := self._pool:
            parcel = (payload, buffers, pool.created, pool.forgotten)
            pool.created, pool.forgotten = {}, []
        self._held, self._taken = {}, {}
        self._pipe.send_bytes(pickle.dumps(parcel, 5))

    def _unshared(self, span: Span) -> Span | bytearray:
        """If the collate function kept the array, it may write to it again: send a copy."""
        block = self._taken[span.block]
        if block.references() == 1:
            return span
        data = block.data[span.offset : span.offset + span.size]
        return self._copy(data) or bytearray(data.data)


class Receiver:
    """The loader's end."""

    def __init__(
        self, pipe: Pipe, channel: socket.socket | None, inherited: list[SharedBlock], depth: int
    ) -> None:
        self._pipe = pipe
        self._channel = channel
        self._recent: deque[list[int]] = deque(maxlen=2 * (depth + 2))
        self._blocks = {block.number: block for block in inherited}
        self._lent: dict[int, SharedBlock] = {}
        self._forgotten: list[int] = []

    def receive(self) -> list[Array | bytearray]:
        """The next outcome's pickle, and then its buffers."""
        parcel = _new_parcel(pickle.loads(self._pipe.recv_bytes()))
        for number, size in parcel.created.items():
            self._map(number, size)
        if not (parcel.buffers or parcel.forgotten or isinstance(parcel.pickled, Span)):
            self._recent.append([])  # a small batch, which has come whole through the pipe
            return [parcel.pickled]
        spans = [parcel.pickled, *parcel.buffers]
        received = list(map(self._open, spans))
        self._recent.append([span.block for span in spans if isinstance(span, Span)])
        for number in parcel.forgotten:
            del self._blocks[number]  # the user's arrays keep the mapping alive
            if self._lent.pop(number, None):
                self._forgotten.append(number)
        return received

    def recent_blocks(self) -> list[SharedBlock]:
        """Those of the last few batches: as many as can be in flight, and not all ever used."""
        numbers = {number for batch in self._recent for number in batch}
        return [block for number, block in self._blocks.items() if number in numbers]

    def _map(self, number: int, size: int) -> None:
        assert self._channel
        descriptors = socket.recv_fds(self._channel, 1, 1)[1]
        if not descriptors:
            raise OSError("too many open files to receive a batch's shared memory")
        try:
            self._blocks[number] = SharedBlock(descriptors[0], size, number)
        finally:
            os.close(descriptors[0])

    def _open(self, span: Span | bytearray) -> Array | bytearray:
        if not isinstance(span, Span):
            return span
        block = self._lent[span.block] = self._blocks[span.block]
        data = block.hand_out()[span.offset : span.offset + span.size]
        return data if mapped_count() <= _MAX_MAPPED else data.copy()

    def returns(self) -> Returns | None:
        if not (self._lent or self._forgotten):
            return None
        returns, self._forgotten = Returns([], self._forgotten), []
        for block in [block for block in self._lent.values() if not block.references()]:
            del self._lent[block.number]
            (returns.retired if block.forked else returns.reusable).append(block.number)
        return returns
