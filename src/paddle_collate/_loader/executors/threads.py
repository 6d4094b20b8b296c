"""The executor with worker threads, which share the dataset."""

from __future__ import annotations

import contextlib
import functools
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable, Generator
from typing import NoReturn

from ..._devices import cpu
from ..messages import Assignment, Job, WorkerContext, WorkerType
from ..options import Workers
from ..readers.base import Reader
from ..readers.ownership import CollateTurns
from .base import GRACE_SECONDS, Ticket, reader_for
from .sizes import size_of

_PAUSE_SECONDS = 5.0


class _EpochWork:
    """One epoch's work for one thread. What is left of it is skipped once it is over."""

    def __init__(self, reader: Reader, done: queue.SimpleQueue[Ticket]) -> None:
        self._reader = reader
        self._done = done
        self._failure: BaseException | None = None
        self.is_over = False
        self.has_ended = threading.Event()

    def begin(self, assignment: Assignment) -> None:
        try:
            self._reader.begin(assignment)
        except BaseException as error:
            self._failure = error

    def load(self, ticket: Ticket) -> None:
        if self.is_over:
            return
        try:
            outcome = _raise(self._failure) if self._failure else self._reader.load(ticket.task)
        except BaseException as error:
            if isinstance(error, SystemExit):  # at the `for` line, it would pass for success
                who = f"DataLoader worker {ticket.worker}"
                cause, error = error, RuntimeError(f"{who} exited while loading {ticket.task}")
                error.__cause__ = cause
            ticket.outcome = functools.partial(_raise, error)
        else:
            ticket.size = functools.partial(size_of, outcome.batch)
            ticket.outcome = lambda: outcome
        self._done.put(ticket)

    def end(self) -> None:
        self._reader.end()
        self.has_ended.set()


class _Thread(threading.Thread):
    """Calls what is put in its inbox, until None.

    In between it holds nothing of the user's, which would keep a loader's owner alive for ever.
    """

    def __init__(self, number: int, predecessors: list[_Thread]) -> None:
        super().__init__(name=f"DataLoader worker {number}", daemon=True)
        self.inbox: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self.loading = threading.Lock()
        self._predecessors = predecessors
        _threads.add(self)
        self.start()

    def run(self) -> None:
        while self._predecessors:  # one may still be in the dataset, with an abandoned batch
            self._predecessors.pop().join()
        while (work := self.inbox.get()) is not None:
            with self.loading:
                work()
            del work


_threads: weakref.WeakSet[_Thread] = weakref.WeakSet()


@contextlib.contextmanager
def between_batches() -> Generator[None]:
    """Holds the worker threads back, so that a forked child inherits no lock that one has taken.

    A thread that is stuck in a sample is not waited for long.
    """
    deadline = time.monotonic() + _PAUSE_SECONDS
    with contextlib.ExitStack() as held:
        for thread in list(_threads):
            other = thread.is_alive() and thread is not threading.current_thread()
            if other and thread.loading.acquire(timeout=max(deadline - time.monotonic(), 0)):
                held.callback(thread.loading.release)
        yield


class Threads:
    """A thread cannot be killed. One that is stuck is left behind, and later ones wait for it."""

    def __init__(self, job: Job, options: Workers) -> None:
        self._job = job
        self._options = options
        self._threads: list[_Thread] = []
        self._stragglers: list[_Thread] = []
        self._readers: list[Reader] = []
        self._work: list[_EpochWork] = []
        self._done: queue.SimpleQueue[Ticket] = queue.SimpleQueue()
        # A thread that is inside Paddle when the interpreter exits would abort the process.
        weakref.finalize(self, _stop, self._threads, os.getpid(), GRACE_SECONDS)

    def begin(self, assignment: Assignment) -> None:
        count = self._options.count
        if not self._threads:
            turns = CollateTurns() if count > 1 and not self._job.collates_purely else None
            contexts = (
                WorkerContext(WorkerType.IN_THREAD, number, count) for number in range(count)
            )
            # Tensors go to the device from the caller's thread, whose current stream it is.
            self._readers = [reader_for(self._job, context, cpu(), turns) for context in contexts]
            self._threads += (_Thread(number, self._stragglers[:]) for number in range(count))
        self._work = [_EpochWork(reader, self._done) for reader in self._readers]
        for thread, work in zip(self._threads, self._work):
            thread.inbox.put(functools.partial(work.begin, assignment))

    def submit(self, ticket: Ticket) -> None:
        load = functools.partial(self._work[ticket.worker].load, ticket)
        self._threads[ticket.worker].inbox.put(load)

    def completed(self, seconds: float) -> list[Ticket]:
        done = self._done
        if not seconds and done.empty():  # which is quicker than an exception
            return []
        try:
            first = done.get(timeout=seconds)
        except queue.Empty:
            return []
        return [first, *(done.get() for _ in range(done.qsize()))]

    def end(self) -> None:
        if not self._options.persistent:
            self.close(GRACE_SECONDS)
            return
        deadline = time.monotonic() + GRACE_SECONDS
        for work in self._end_epoch():
            work.has_ended.wait(max(deadline - time.monotonic(), 0))

    def close(self, grace: float) -> None:
        self._end_epoch()
        self._stragglers = _stop(self._threads, os.getpid(), grace)

    def _end_epoch(self) -> list[_EpochWork]:
        ending, self._work = self._work, []
        self._done = queue.SimpleQueue()  # a late batch must not reach the next epoch
        for thread, work in zip(self._threads, ending):
            work.is_over = True
            thread.inbox.put(work.end)
        return ending


def _stop(threads: list[_Thread], owner: int, grace: float) -> list[_Thread]:
    """Returns those that have not ended yet."""
    stopping, threads[:] = threads[:] if os.getpid() == owner else [], []
    deadline = time.monotonic() + grace
    for thread in stopping:
        thread.inbox.put(None)
    for thread in stopping:
        if thread is not threading.current_thread():
            thread.join(max(deadline - time.monotonic(), 0))
    return [thread for thread in stopping if thread.is_alive()]


def _raise(error: BaseException) -> NoReturn:
    raise error
