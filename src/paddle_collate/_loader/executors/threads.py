"""The executor with worker threads, which share the dataset."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import queue
import sys
import threading
import time
import weakref
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any, NoReturn

from ..._containers import parts_of
from ..._devices import cpu
from ..._kinds import CONTAINERS, kind_of
from ..options import Workers
from ..reachable import attributes_of
from ..readers import Reader, reader_for
from ..work import Assignment, Job, Outcome, Seat
from .base import GRACE_SECONDS, Ticket

_PAUSE_SECONDS = 5.0
_MAX_PARTS = 10_000


@dataclass
class _Shift:
    """One epoch's work. What is left of it is skipped once it is over."""

    assignment: Assignment
    done: queue.SimpleQueue[Ticket] = field(default_factory=queue.SimpleQueue[Ticket])
    is_over: bool = False


class _Thread(threading.Thread):
    def __init__(self, reader: Reader, number: int, predecessors: list[_Thread]) -> None:
        super().__init__(name=f"DataLoader worker {number}", daemon=True)
        # A shift, its tickets, and an event to set when it has been ended; at last None.
        self.inbox: queue.SimpleQueue[_Shift | Ticket | threading.Event | None] = (
            queue.SimpleQueue()
        )
        self.loading = threading.Lock()
        self._reader, self._predecessors = reader, predecessors
        _threads.add(self)
        self.start()

    def run(self) -> None:
        while self._predecessors:  # one may still be in the dataset, with an abandoned batch
            self._predecessors.pop().join()
        shift, failure = None, None
        while (work := self.inbox.get()) is not None:
            with self.loading:
                if isinstance(work, threading.Event):
                    self._reader.end()
                    shift = None
                    work.set()
                elif isinstance(work, _Shift):
                    shift = work
                    failure = failure or self._begin(shift)
                elif shift and not shift.is_over:
                    self._load(work, failure)
                    shift.done.put(work)
            del work  # only the user may keep a batch's memory in use
        del self._reader

    def _begin(self, shift: _Shift) -> BaseException | None:
        try:
            self._reader.begin(shift.assignment)
        except BaseException as error:
            return error
        return None

    def _load(self, ticket: Ticket, failure: BaseException | None) -> None:
        try:
            outcome = _raise(failure) if failure else self._reader.load(ticket.task)
        except BaseException as error:
            if isinstance(error, SystemExit):  # at the `for` line, it would pass for success
                cause, error = (
                    error,
                    RuntimeError(f"{self.name} exited while loading {ticket.task}"),
                )
                error.__cause__ = cause
            ticket.outcome = functools.partial(_raise, error)
        else:
            ticket.size = functools.partial(_size_of, outcome)
            ticket.outcome = lambda: outcome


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
    def __init__(self, job: Job, options: Workers) -> None:
        self._job = job
        self._options = options
        self._threads: list[_Thread] = []
        self._stragglers: list[_Thread] = []
        self._shift: _Shift | None = None
        # A thread that is inside Paddle when the interpreter exits would abort the process.
        weakref.finalize(self, _stop, self._threads, os.getpid(), GRACE_SECONDS)

    def begin(self, assignment: Assignment) -> None:
        count, self._shift = self._options.count, _Shift(assignment)
        for number in range(len(self._threads), count):
            # Tensors go to the device from the caller's thread, whose current stream it is.
            reader = reader_for(self._job, Seat("thread", number, count), cpu())
            self._threads.append(_Thread(reader, number, self._stragglers[:]))
        for thread in self._threads:
            thread.inbox.put(self._shift)

    def submit(self, ticket: Ticket) -> None:
        self._threads[ticket.worker].inbox.put(ticket)

    def completed(self, seconds: float) -> list[Ticket]:
        assert self._shift
        done = self._shift.done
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
        for ended in self._end_shift():
            ended.wait(max(deadline - time.monotonic(), 0))

    def close(self, grace: float) -> None:
        self._end_shift()
        self._stragglers = _stop(self._threads, os.getpid(), grace)

    def _end_shift(self) -> list[threading.Event]:
        if self._shift:
            self._shift.is_over, self._shift = True, None
        events = [threading.Event() for _ in self._threads]
        for thread, event in zip(self._threads, events):
            thread.inbox.put(event)
        return events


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


def _size_of(outcome: Outcome) -> int:
    """About how many bytes a batch takes."""
    parts: list[Any] = [outcome.batch]
    size = 0
    for part in parts:
        kind = kind_of(part)
        if kind == "tensor":
            size += math.prod(part.shape) * part.element_size()
        elif hasattr(part.__class__, "nbytes"):
            size += part.nbytes
        else:
            size += sys.getsizeof(part)
            if len(parts) < _MAX_PARTS:
                inner = parts_of(part, kind) if kind in CONTAINERS else attributes_of(part)
                parts += inner.values()
    return size
