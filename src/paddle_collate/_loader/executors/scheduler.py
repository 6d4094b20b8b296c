"""Handing tasks to free workers ahead of the loop, and taking their outcomes in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

from ..messages import Assignment, Outcome, Task
from ..options import Workers
from .base import Executor, Ticket, wait_slices

# How far the others may go on while the loop waits for a late batch.
AHEAD_BYTES = 256 << 20
AHEAD_BATCHES_PER_WORKER = 128
# A sampler that may draw from the step's generators is kept exactly this far ahead. Otherwise
# a late batch would change which of the two gets which random numbers.
_STEADY_BATCHES_PER_WORKER = 32


class Scheduler:
    """The feed of workers. Its window holds the tasks that were submitted and not yet taken.

    Outcomes are taken in the order of their tasks. The window starts at `prefetch_factor` tasks a
    worker. It grows while the oldest task is late and a worker is idle, up to a bound in batches
    and one in bytes. It then stays that large, so that the loop has batches in hand when the next
    one is late.

    A window that is always large would be simpler, but is slower with large batches: each batch in
    flight needs a fresh block of shared memory.
    """

    _tasks: Iterator[Task]
    _failure: Exception | None
    # Sizes of the window. It holds `_least <= _limit <= _most <= _reach`.
    _least: int  # as `prefetch_factor` says
    _limit: int  # what it is filled up to after each batch
    _most: int  # the bound in bytes, as far as batches have been measured
    _reach: int  # the bound in batches

    def __init__(self, executor: Executor, options: Workers) -> None:
        self._executor = executor
        self._options = options
        self._least = options.count * options.depth

    def begin(self, assignment: Assignment, tasks: Iterator[Task]) -> None:
        options = self._options
        self._forget()
        self._tasks = tasks
        self._loads = [0] * options.count
        self._submitted = 0
        self._limit = self._reach = self._least
        if options.runs_ahead:
            each = _STEADY_BATCHES_PER_WORKER if options.draw_steadily else AHEAD_BATCHES_PER_WORKER
            self._reach = max(self._least, options.count * each)
        self._most = self._reach
        self._executor.begin(assignment)
        if options.starts_early:
            self._fill(self._limit, options.depth)

    def take(self) -> tuple[Task, Outcome] | None:
        """The next task in order with its outcome, or None at the end."""
        window, options = self._window, self._options
        if not window:
            self._fill(self._limit, options.depth)
            if not window:
                if self._failure:
                    raise self._failure
                return None
        while (
            options.draw_steadily and len(window) + len(self._drawn) < self._reach and self._draw()
        ):
            pass
        ticket = window[0]
        self._collect(0)
        if ticket.outcome is None:
            waits = wait_slices(options.timeout, ticket)
            while ticket.outcome is None:
                self._run_ahead()
                self._collect(next(waits))
        window.popleft()
        self._fill(self._limit, options.depth)
        return ticket.task, ticket.outcome()

    def _collect(self, seconds: float) -> None:
        if not seconds and self._limit == self._least and not self._options.threads:
            return  # which saves a system call; the loads need not be up to date
        for ticket in self._executor.completed(seconds):
            self._loads[ticket.worker] -= 1
            if ticket is not self._window[0] and self._reach > self._least:
                self._measure(ticket)

    def _run_ahead(self) -> None:
        if 0 in self._loads and len(self._window) < self._most:
            self._fill(self._most, 1)
            # At the full reach, refilling would draw a task before the step, and not after it.
            self._limit = max(self._limit, min(len(self._window), self._most, self._reach - 1))

    def _measure(self, ticket: Ticket) -> None:
        """Every batch in the window counts as the largest that has had to wait in it."""
        self._most = min(self._most, max(AHEAD_BYTES // max(ticket.size(), 1), self._least))
        self._limit = min(self._limit, self._most)

    def _fill(self, limit: int, depth: int) -> None:
        loads, window = self._loads, self._window
        while len(window) < limit and (self._drawn or self._draw()):
            least = min(loads)
            if least >= depth and len(window) >= self._least:
                return
            task = self._drawn.popleft()
            worker = task.worker
            if worker is None:
                fixed = self._options.fixed_turns
                worker = self._submitted % len(loads) if fixed else loads.index(least)
            loads[worker] += 1
            self._submitted += 1
            window.append(Ticket(task, worker))
            self._executor.submit(window[-1])

    def _draw(self) -> bool:
        try:
            task = next(self._tasks, None)
        except Exception as error:  # the sampler's; the batches before it come first
            self._failure, task = error, None
        if task:
            self._drawn.append(task)
        return task is not None

    def end(self) -> None:
        self._forget()
        self._executor.end()

    def close(self, grace: float) -> None:
        self._forget()
        self._executor.close(grace)

    def _forget(self) -> None:
        self._tasks, self._failure = iter(()), None
        self._drawn: deque[Task] = deque()
        self._window: deque[Ticket] = deque()
