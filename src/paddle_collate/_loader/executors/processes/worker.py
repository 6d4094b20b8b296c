"""The loader's handle on one worker process: starting it, writing to it, and ending it."""

from __future__ import annotations

import contextlib
import math
import multiprocessing
import os
import queue
import signal
import socket
import struct
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

from ...._devices import cpu
from ...messages import Assignment, Job, WorkerContext
from ...options import Workers
from ..base import GRACE_SECONDS, Ticket, reader_for
from . import blocks
from .blocks import SharedBlock
from .child import WorkerArgs, serve
from .inheritance import file_offsets, find_thread_pools
from .spawning import dump_job
from .transport import Pipe, Receiver, Request

# What a pipe surely takes without blocking, and what it charges for each message.
_PIPE_BYTES = (96 << 10) if sys.platform == "linux" else (4 << 10)
_MESSAGE_OVERHEAD = 1 << 10

_our_ends: weakref.WeakValueDictionary[int, Pipe | socket.socket] = weakref.WeakValueDictionary()


def _close_inherited() -> None:
    """A worker sees its loader hang up only if no other process holds the loader's end."""
    for end in list(_our_ends.values()):
        end.close()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_close_inherited)


class _JobByPipe:
    """Pickles a job while its process is being spawned, and stands for None there.

    The bytes follow by pipe: `start` would wait for each child to import Paddle, and for ever
    if the child died.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self.pickled = b""

    def __reduce__(self) -> tuple[Callable[[], None], tuple[()]]:
        self.pickled = dump_job(self._job)
        return type(None), ()


class _PipeWriter(threading.Thread):
    """Sends what is put in its outbox, and hangs up at None."""

    def __init__(self, pipe: Pipe) -> None:
        super().__init__(name="DataLoader", daemon=True)
        self._pipe = pipe
        self.outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self.start()

    def run(self) -> None:
        while (data := self.outbox.get()) is not None:
            with contextlib.suppress(ConnectionError):
                self._pipe.send_bytes(data)
        self._pipe.close()


class Worker:
    """`tickets` are those that it has not answered yet. It answers them in order."""

    def __init__(
        self, job: Job, context: WorkerContext, options: Workers, spare: list[SharedBlock]
    ) -> None:
        forks = multiprocessing.get_start_method() == "fork"
        inherited = [b for b in spare if forks and not b.references() and not b.forked]
        for block in inherited:
            block.last_used = 0
        self.number = context.worker
        self.tickets: deque[Ticket] = deque()
        self._unread: deque[int] = deque()  # the sizes of the tasks' messages
        self._writer: _PipeWriter | None = None
        self.pipe, their_pipe = multiprocessing.Pipe()
        self._channel = their_channel = None
        if options.shared_memory and blocks.available():
            self._channel, their_channel = socket.socketpair()
            _our_ends[id(self._channel)] = self._channel
        _our_ends[id(self.pipe)] = self.pipe
        self.receiver = Receiver(self.pipe, self._channel, inherited, options.depth)
        if options.timeout and sys.platform == "linux":
            _limit_reading(self.pipe, options.timeout)
        # What is prepared here costs the child no copies of the pages that it would touch.
        sent: Any = reader_for(job, context, cpu()) if forks else _JobByPipe(job)
        if forks:
            find_thread_pools()
        offsets = file_offsets(job) if forks else {}
        self.process = multiprocessing.Process(
            target=serve,
            args=(WorkerArgs(context, their_pipe, their_channel, sent, inherited, offsets),),
            name=f"DataLoader worker {context.worker}",
            daemon=True,
        )
        with their_pipe, their_channel or contextlib.nullcontext():
            self.process.start()
        if not forks:
            self._send(sent.pickled)

    def assign(self, assignment: Assignment) -> None:
        self._send(Request(assignment, self.receiver.returns()).pack())

    def submit(self, ticket: Ticket) -> None:
        data = Request(ticket.task, self.receiver.returns()).pack()
        while len(self._unread) > len(self.tickets):
            self._unread.popleft()
        self.tickets.append(ticket)
        self._send(data)
        self._unread.append(len(data) + _MESSAGE_OVERHEAD)

    def _send(self, data: bytes) -> None:
        # If both ends blocked on a full pipe, neither would read. So a message that may not fit,
        # and to keep the order all later ones, go through a thread.
        if self._writer is None and sum(self._unread) + len(data) > _PIPE_BYTES:
            self._writer = _PipeWriter(self.pipe)
        if self._writer:
            self._writer.outbox.put(data)
            return
        try:  # noqa: SIM105 (a microsecond in every batch)
            self.pipe.send_bytes(data)
        except ConnectionError:
            pass  # receiving will report the death

    def death(self) -> RuntimeError:
        self.process.join(GRACE_SECONDS)
        code = self.process.exitcode
        cause = f"exited with code {code}"
        if code is not None and code < 0:
            name = next((known.name for known in signal.Signals if known == -code), "unnamed")
            cause = f"was killed by signal {-code} ({name})"
            if name == "SIGKILL":
                cause += ", perhaps for lack of memory,"
        doing = f"while loading {self.tickets[0].task}" if self.tickets else "between batches"
        who = f"DataLoader worker {self.number} (pid {self.process.pid})"
        return RuntimeError(f"{who} {cause} {doing}")

    def hang_up(self) -> None:
        if self._channel:
            self._channel.close()
        if self._writer:
            self._writer.outbox.put(None)
        else:
            self.pipe.close()

    def reap(self, deadline: float) -> None:
        self.process.join(max(deadline - time.monotonic(), 0))
        if self.process.is_alive():
            self.process.kill()
            self.process.join()
        if self._writer:
            self._writer.join(GRACE_SECONDS)
        self.process.close()


def _limit_reading(pipe: Pipe, seconds: float) -> None:
    """A worker that stops halfway through a message must time out too."""
    with socket.socket(fileno=os.dup(pipe.fileno())) as end:
        end.setblocking(True)  # whatever socket.setdefaulttimeout says
        limit = struct.pack("ll", math.ceil(min(seconds, 2**30)), 0)
        end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, limit)
