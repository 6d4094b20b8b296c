"""The executor with worker processes: watching them, and keeping them between epochs."""

from __future__ import annotations

import contextlib
import functools
import multiprocessing.connection
import os
import pickle
import select
import sys
import time
import weakref
from collections.abc import Callable
from typing import Any

from ...._containers import fast_constructor
from ...._devices import Place, destination
from ...._memory import Array
from ...messages import Assignment, Job, Outcome, WorkerContext, WorkerType
from ...options import Workers
from ...updates import DatasetWatcher
from ..base import GRACE_SECONDS, Ticket, timed_out, wait_slices
from ..threads import between_batches
from .blocks import SharedBlock
from .failures import Failure
from .worker import Worker

_IDLE_EXIT_SECONDS = 5.0
_new_outcome = fast_constructor(Outcome)


class Processes:
    """Starts its workers in `begin`. Unless they are persistent, `end` stops them."""

    def __init__(self, job: Job, options: Workers, place: Place) -> None:
        self._job = job
        self._options = options
        self._place = place
        self._owner = os.getpid()
        self._workers: list[Worker] = []
        self._original: DatasetWatcher | None = None  # of the datasets of persistent workers
        # Fresh shared pages cost far more than filling them, so forked workers inherit the last.
        self._spare: list[list[SharedBlock]] = []
        weakref.finalize(self, _shut_down, self._workers, self._owner)

    def begin(self, assignment: Assignment) -> None:
        # What is left of an abandoned epoch.
        while busy := [worker for worker in self._workers if worker.tickets]:
            for seconds in wait_slices(self._options.timeout, busy[0].tickets[0]):
                if self.completed(seconds):
                    break
        count = self._options.count
        with between_batches() if len(self._workers) < count else contextlib.nullcontext():
            self._start(assignment)
        self._wait = _waiter(self._workers)

    def _start(self, assignment: Assignment) -> None:
        count, persistent = self._options.count, self._options.persistent
        if self._workers and self._original:
            assignment = assignment._replace(updates=self._original.updates(assignment.set_epoch))
        elif persistent:
            self._original = DatasetWatcher(self._job.dataset, assignment.set_epoch)
        for number in range(count):
            if number == len(self._workers):
                context = WorkerContext(WorkerType.IN_PROCESS, number, count, persistent)
                spare = self._spare.pop(0) if self._spare else []
                self._workers.append(Worker(self._job, context, self._options, spare))
            self._workers[number].assign(assignment)

    def submit(self, ticket: Ticket) -> None:
        self._workers[ticket.worker].submit(ticket)

    def completed(self, seconds: float) -> list[Ticket]:
        speaking, gone = self._wait(seconds)
        if speaking and not gone:
            return list(map(self._receive, speaking))
        # A sentinel stays silent while a process that the worker started lives on.
        for worker in self._workers if gone or seconds else ():
            if worker not in speaking and (worker in gone or not worker.process.is_alive()):
                raise worker.death()
        return list(map(self._receive, speaking))

    def _receive(self, worker: Worker) -> Ticket:
        try:
            received = worker.receiver.receive()
        except (EOFError, OSError) as error:
            worker.process.join(GRACE_SECONDS)
            if not worker.process.is_alive():
                raise worker.death() from None
            if isinstance(error, BlockingIOError):
                raise timed_out(self._options.timeout, worker.tickets[0]) from None
            raise
        ticket = worker.tickets.popleft()
        ticket.size = sum(map(len, received)).__index__
        ticket.outcome = functools.partial(_unpack, received, self._place)
        return ticket

    def end(self) -> None:
        if not self._options.persistent:
            self._spare = [worker.receiver.recent_blocks() for worker in self._workers]
            self.close(GRACE_SECONDS)

    def close(self, grace: float) -> None:
        self._wait = _waiter([])  # the old one holds the workers, and they their blocks
        _shut_down(self._workers, self._owner, grace)


def _unpack(received: list[Any], place: Place) -> Outcome:
    outer, destination.place = destination.place, place
    try:
        buffers: list[Array | bytearray] = received[1:]
        outcome = pickle.loads(received[0], buffers=buffers)
    finally:
        destination.place = outer
    if isinstance(outcome, Failure):
        raise outcome.exception()
    return _new_outcome(outcome)


def _waiter(workers: list[Worker]) -> Callable[[float], tuple[list[Worker], list[Worker]]]:
    """Waits for the workers that have something to say, and for those that have ended."""
    pipes = {worker.pipe.fileno(): worker for worker in workers}
    sentinels = {worker.process.sentinel: worker for worker in workers}
    if sys.platform == "win32":

        def poll(milliseconds: float) -> list[tuple[int, int]]:
            watched = [*(worker.pipe for worker in workers), *sentinels]
            ready = multiprocessing.connection.wait(watched, milliseconds / 1000)
            return [(each if isinstance(each, int) else each.fileno(), 0) for each in ready]

    else:  # `connection.wait` takes longer to set up than a small batch to load
        poller = select.poll()
        for descriptor in (*pipes, *sentinels):
            poller.register(descriptor, select.POLLIN)
        poll = poller.poll

    def wait(seconds: float) -> tuple[list[Worker], list[Worker]]:
        speaking: list[Worker] = []
        gone: list[Worker] = []
        for descriptor, _ in poll(seconds * 1000):
            if descriptor in pipes:
                speaking.append(pipes[descriptor])
            else:
                gone.append(sentinels[descriptor])
        return speaking, gone

    return wait


def _shut_down(workers: list[Worker], owner: int, grace: float = GRACE_SECONDS) -> None:
    if os.getpid() != owner:  # a forked child is dropping its copy of the loader
        return
    now = time.monotonic()
    for worker in workers:
        worker.hang_up()
    while workers:
        worker = workers.pop()
        worker.reap(now + (grace if worker.tickets or not grace else _IDLE_EXIT_SECONDS))
