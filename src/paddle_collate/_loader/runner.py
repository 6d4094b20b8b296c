"""Runners fetch batches, in order within each lane. These two need no other process."""

from __future__ import annotations

import queue
import threading
import weakref
from collections import deque
from typing import Any, Protocol

from .failures import unstoppable
from .fetch import Epoch, Fetcher, Job, Result, Task
from .seeds import sparing_globals

# How long a batch in the making may take to finish, once nobody wants it.
GRACE_SECONDS = 0.5
_STOP: Any = object()


class Runner(Protocol):
    lanes: int

    def begin(self, epoch: Epoch) -> None: ...

    def submit(self, lane: int, task: Task) -> None: ...

    def receive(self, lane: int) -> Result:
        """The result of the lane's oldest task, or the exception that it raised."""
        ...

    def end(self, grace: float) -> None:
        """The epoch is over or abandoned; `begin` may follow."""

    def close(self, grace: float) -> None: ...


def timed_out(seconds: float, who: str) -> TimeoutError:
    return TimeoutError(f"DataLoader {who} gave no batch within timeout={seconds} seconds")


class ThreadRunner:
    """Loads ahead in a thread, while the caller trains."""

    lanes = 1

    def __init__(self, job: Job, timeout: float) -> None:
        self._job = job
        self._timeout = timeout
        self._thread: threading.Thread | None = None

    def begin(self, epoch: Epoch) -> None:
        self._tasks: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._results: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._stopped = threading.Event()
        fetcher = Fetcher(self._job)
        fetcher.begin(epoch)
        channel = (self._tasks, self._results, self._stopped)
        self._thread = threading.Thread(
            target=_load, args=(fetcher, self._thread, *channel), name="DataLoader", daemon=True
        )
        # A thread that is inside Paddle when the interpreter exits would abort the process.
        self._at_exit = weakref.finalize(self, _stop, self._thread, self._tasks, self._stopped)
        self._thread.start()

    def submit(self, lane: int, task: Task) -> None:
        self._tasks.put(task)

    def receive(self, lane: int) -> Result:
        try:
            result: Result | BaseException = self._results.get(timeout=self._timeout or None)
        except queue.Empty:
            raise timed_out(self._timeout, "thread") from None
        if isinstance(result, BaseException):
            raise result
        return result

    def end(self, grace: float) -> None:
        if self._thread and self._at_exit.detach():
            _stop(self._thread, self._tasks, self._stopped, grace)
            self._results = queue.SimpleQueue()  # lets go of the prefetched batches

    close = end


def _load(
    fetcher: Fetcher,
    predecessor: threading.Thread | None,
    tasks: queue.SimpleQueue[Any],
    results: queue.SimpleQueue[Any],
    stopped: threading.Event,
) -> None:
    if predecessor:  # it may still be inside the dataset, with an abandoned epoch's batch
        predecessor.join()
    while (task := tasks.get()) is not _STOP and not stopped.is_set():
        try:
            results.put(fetcher.fetch(task))
        except BaseException as error:
            results.put(unstoppable(error))
            return


def _stop(
    thread: threading.Thread,
    tasks: queue.SimpleQueue[Any],
    stopped: threading.Event,
    grace: float = GRACE_SECONDS,
) -> None:
    stopped.set()
    tasks.put(_STOP)
    if thread.is_alive() and thread is not threading.current_thread():
        thread.join(grace)


class LockstepRunner:
    """Loads each batch while the caller waits for it.

    Seeded batches use the process's global generators. The training step uses them too, so the
    two must take turns.
    """

    lanes = 1

    def __init__(self, job: Job, timeout: float) -> None:
        self._job = job
        self._thread = ThreadRunner(job, timeout) if timeout else None  # one can give up on it
        self._tasks: deque[Task] = deque()
        self._fetcher = Fetcher(job)

    def begin(self, epoch: Epoch) -> None:
        (self._thread or self._fetcher).begin(epoch)

    def submit(self, lane: int, task: Task) -> None:
        self._tasks.append(task)

    def receive(self, lane: int) -> Result:
        return sparing_globals(self._fetch)

    def _fetch(self) -> Result:
        if self._thread:
            self._thread.submit(0, self._tasks.popleft())
            return self._thread.receive(0)
        try:
            return self._fetcher.fetch(self._tasks.popleft())
        except StopIteration as error:
            raise unstoppable(error) from error

    def end(self, grace: float) -> None:
        self._tasks.clear()
        self._fetcher = Fetcher(self._job)
        if self._thread:
            self._thread.end(grace)

    close = end
