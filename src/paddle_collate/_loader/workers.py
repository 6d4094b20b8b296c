"""The runner with worker processes: starting them, watching them, and ending them."""

from __future__ import annotations

import contextlib
import io
import multiprocessing.connection
import os
import pickle
import queue
import select
import signal
import sys
import threading
import time
import weakref
from multiprocessing.reduction import ForkingPickler
from typing import Any

from . import shared_memory
from .failures import Failure
from .fetch import Epoch, Job, Result, Task
from .pickling import REDUCERS
from .runner import GRACE_SECONDS, patience
from .shared_memory import SharedBlock
from .transport import Receiver
from .worker import serve

_IDLE_EXIT_SECONDS = 5.0
# What a pipe surely takes without blocking, and what it charges for each message.
_PIPE_BYTES = (96 << 10) if sys.platform == "linux" else (4 << 10)
_MESSAGE_OVERHEAD = 1 << 10

_connections: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def _close_inherited() -> None:
    """A worker sees its loader hang up only if no other process holds the loader's end."""
    for connection in list(_connections.values()):
        connection.close()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_close_inherited)


def _wait(watched: list[Any], seconds: float) -> list[Any]:
    """`multiprocessing.connection.wait`, whose set-up would take longer than a small batch."""
    if sys.platform == "win32":
        return multiprocessing.connection.wait(watched, seconds)
    poll = select.poll()
    for source in watched:
        poll.register(source, select.POLLIN)
    ready = dict(poll.poll(seconds * 1000))
    return [s for s in watched if (s if isinstance(s, int) else s.fileno()) in ready]


class _Parcel:
    """Pickles a job while a process is being spawned, the only time that its locks allow it.

    The bytes follow by pipe: `start` would wait for each child to import Paddle, and for ever
    if the child died.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self.file = io.BytesIO()

    def __reduce__(self) -> tuple[Any, ...]:
        pickler: Any = ForkingPickler(self.file, 5)
        pickler.dispatch_table.update(REDUCERS)
        pickler.dump(self._job)
        return type(None), ()


class _Postman(threading.Thread):
    """Sends what is put in its outbox, and hangs up at None."""

    def __init__(self, connection: Any) -> None:
        super().__init__(name="DataLoader", daemon=True)
        self._connection = connection
        self.outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self.start()

    def run(self) -> None:
        while (data := self.outbox.get()) is not None:
            with contextlib.suppress(ConnectionError):
                self._connection.send_bytes(data)
        self._connection.close()


class _Worker:
    def __init__(
        self, job: Job, lane: int, lanes: int, shared: bool, depth: int, spare: list[SharedBlock]
    ) -> None:
        context: Any = multiprocessing.get_context()
        parcel = None if context.get_start_method() == "fork" else _Parcel(job)
        inherited = [] if parcel else [b for b in spare if not b.references() and not b.forked]
        for block in inherited:
            block.last_used = 0
        self.connection, theirs = context.Pipe()
        _connections[id(self.connection)] = self.connection
        self.receiver = Receiver(self.connection, inherited, depth)
        self.pending = 0
        self._message_limit = _PIPE_BYTES // (depth + 2) - _MESSAGE_OVERHEAD
        self._postman: _Postman | None = None
        self.process = context.Process(
            target=serve,
            args=(theirs, parcel or job, lane, lanes, shared, inherited),
            name=f"DataLoader worker {lane}",
            daemon=True,
        )
        with theirs:
            self.process.start()
        self.sentinel = self.process.sentinel
        if parcel:
            self._send(parcel.file.getvalue())

    def post(self, message: Epoch | Task) -> None:
        self._send(pickle.dumps((self.receiver.returns(), message), 5))

    def _send(self, data: bytes) -> None:
        # If both ends blocked on a full pipe, neither would read. So large messages, and to keep
        # the order all later ones, go through a thread.
        if self._postman is None and len(data) > self._message_limit:
            self._postman = _Postman(self.connection)
        if self._postman:
            self._postman.outbox.put(data)
        else:
            with contextlib.suppress(ConnectionError):  # receiving will report the death
                self.connection.send_bytes(data)

    def hang_up(self) -> None:
        if self._postman:
            self._postman.outbox.put(None)
        else:
            self.connection.close()

    def reap(self, deadline: float) -> None:
        self.process.join(max(deadline - time.monotonic(), 0))
        if self.process.is_alive():
            self.process.kill()
            self.process.join()
        if self._postman:
            self._postman.join(GRACE_SECONDS)
        self.process.close()


def _shut_down(workers: list[_Worker], owner: int, grace: float = GRACE_SECONDS) -> None:
    if os.getpid() != owner:  # a forked child is dropping its copy of the loader
        return
    now = time.monotonic()
    for worker in workers:
        worker.hang_up()
    while workers:
        worker = workers.pop()
        worker.reap(now + (grace if worker.pending or not grace else _IDLE_EXIT_SECONDS))


class ProcessRunner:
    def __init__(
        self, job: Job, lanes: int, depth: int, timeout: float, shared: bool, persistent: bool
    ) -> None:
        self.lanes = lanes
        self._job = job
        self._depth = depth
        self._timeout = timeout
        self._shared = shared and shared_memory.AVAILABLE
        self._persistent = persistent
        self._owner = os.getpid()
        self._workers: list[_Worker] = []
        # Fresh shared pages cost far more than filling them, so forked workers inherit the last.
        self._spare: list[list[SharedBlock]] = [[] for _ in range(lanes)]
        weakref.finalize(self, _shut_down, self._workers, self._owner)

    def begin(self, epoch: Epoch) -> None:
        for lane in range(self.lanes):
            if lane == len(self._workers):
                spare, self._spare[lane] = self._spare[lane], []
                arguments = (self._job, lane, self.lanes, self._shared, self._depth, spare)
                self._workers.append(_Worker(*arguments))
            while self._workers[lane].pending:  # left over from an abandoned epoch
                self._receive(lane)
            self._workers[lane].post(epoch)

    def submit(self, lane: int, task: Task) -> None:
        self._workers[lane].pending += 1
        self._workers[lane].post(task)

    def receive(self, lane: int) -> Result:
        pickled, buffers = self._receive(lane)
        result: Result | Failure = pickle.loads(pickled, buffers=buffers)
        if isinstance(result, Failure):
            raise result.exception()
        return result

    def _receive(self, lane: int) -> tuple[Any, list[Any]]:
        worker = self._workers[lane]
        watched = [worker.connection, *[other.sentinel for other in self._workers]]
        waits = patience(self._timeout, f"worker {lane}")
        while (ready := _wait(watched, next(waits))) != watched[:1]:
            # A sentinel stays silent while a process that the worker started lives on.
            for index, other in enumerate(self._workers):
                if other.sentinel in ready or not other.process.is_alive():
                    raise self._died(index)
        try:
            received = worker.receiver.receive()
        except (EOFError, OSError):
            worker.process.join(GRACE_SECONDS)
            if worker.process.is_alive():
                raise
            raise self._died(lane) from None
        worker.pending -= 1
        return received

    def _died(self, lane: int) -> RuntimeError:
        process = self._workers[lane].process
        process.join(GRACE_SECONDS)
        code = process.exitcode
        cause = f"exited with code {code}"
        if code is not None and code < 0:
            name = next((known.name for known in signal.Signals if known == -code), "unnamed")
            cause = f"was killed by signal {-code} ({name})"
            if name == "SIGKILL":
                cause += ", perhaps for lack of memory"
        return RuntimeError(f"DataLoader worker {lane} (pid {process.pid}) {cause}")

    def end(self, grace: float) -> None:
        if not self._persistent:
            self._spare = [worker.receiver.recent_blocks() for worker in self._workers]
            self.close(grace)

    def close(self, grace: float) -> None:
        _shut_down(self._workers, self._owner, grace)
