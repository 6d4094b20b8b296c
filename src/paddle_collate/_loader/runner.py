"""Runners fetch batches, in order within each lane. These need no other process."""

from __future__ import annotations

import math
import queue
import re
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterator
from typing import Any, Protocol

from .failures import unstoppable
from .fetch import Epoch, Fetcher, Job, Result, Task
from .seeds import sparing_globals

# How long a batch in the making may take to finish, once nobody wants it.
GRACE_SECONDS = 0.5
_WAIT_SECONDS = 0.2
_LIGHT_STEP_SECONDS = 150e-6
_LIGHT_STEPS = 8  # in a row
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


def patience(timeout: float, who: str) -> Iterator[float]:
    """How long to wait next; raises once `timeout` is over, unless that is 0.

    The waits are short, because one can sleep through a Ctrl-C that comes just as it begins.
    """
    deadline = time.monotonic() + (timeout or math.inf)
    while (left := deadline - time.monotonic()) > 0:
        yield min(left, _WAIT_SECONDS)
    raise TimeoutError(f"DataLoader {who} gave no batch within timeout={timeout} seconds")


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
        self._fetcher = fetcher = Fetcher(self._job)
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
        result: Result | BaseException | None = None
        waits = patience(self._timeout, "thread")
        while result is None:
            try:
                result = self._results.get(timeout=next(waits))
            except queue.Empty:
                continue
        if isinstance(result, BaseException):
            raise result
        return result

    def end(self, grace: float) -> None:
        if self._thread and self._at_exit.detach():
            _stop(self._thread, self._tasks, self._stopped, grace)
            del self._results, self._fetcher  # lets go of prefetched batches and an open stream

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


def _fetch_here(fetcher: Fetcher, task: Task) -> Result:
    try:
        return fetcher.fetch(task)
    except StopIteration as error:
        raise unstoppable(error) from error


class AdaptiveRunner(ThreadRunner):
    """Loads in the caller's thread while the caller does next to nothing between batches.

    There is nothing to overlap then, and passing the GIL to and fro would double the time.
    """

    _bound_to_thread = False

    def begin(self, epoch: Epoch) -> None:
        super().begin(epoch)
        self._held: deque[Task] = deque()
        self._in_thread = 0
        self._light_steps = 0
        self._returned_at = 0.0

    def submit(self, lane: int, task: Task) -> None:
        self._held.append(task)
        if self._light_steps < _LIGHT_STEPS or self._bound_to_thread:
            self._hand_over()

    def receive(self, lane: int) -> Result:
        if time.perf_counter() - self._returned_at < _LIGHT_STEP_SECONDS:
            self._light_steps += 1
        else:
            self._light_steps = 0
        result = None if self._in_thread else self._try_here()
        if result is None:
            self._in_thread -= 1
            result = super().receive(lane)
        self._returned_at = time.perf_counter()
        return result

    def _try_here(self) -> Result | None:
        try:
            result = _fetch_here(self._fetcher, self._held[0])
        except Exception as error:
            # sqlite3, for one, refuses a connection that another thread opened, and says so.
            if not re.search("(same|another|different) thread", str(error)):
                raise
            self._bound_to_thread = True
            self._hand_over()
            return None
        self._held.popleft()
        return result

    def _hand_over(self) -> None:
        while self._held:
            self._in_thread += 1
            super().submit(0, self._held.popleft())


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
        return _fetch_here(self._fetcher, self._tasks.popleft())

    def end(self, grace: float) -> None:
        self._tasks.clear()
        self._fetcher = Fetcher(self._job)
        if self._thread:
            self._thread.end(grace)

    close = end
