"""Handing tasks to workers ahead of the loop, and taking their outcomes in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

from ..options import Workers
from ..work import Assignment, Outcome, Task
from .base import Executor, Ticket, patience


class Scheduler:
    def __init__(self, executor: Executor, options: Workers) -> None:
        self._executor = executor
        self._options = options

    def begin(self, assignment: Assignment, tasks: Iterator[Task]) -> None:
        self._tasks = tasks
        self._failure: Exception | None = None
        self._window: deque[Ticket] = deque()
        self._submitted = 0
        self._executor.begin(assignment)
        self._fill()

    def take(self) -> tuple[Task, Outcome] | None:
        """The next task in order with its outcome, or None at the end."""
        if not self._window:
            if self._failure:
                raise self._failure
            return None
        ticket = self._window[0]
        waits = patience(self._options.timeout, ticket)
        while ticket.outcome is None:
            self._executor.completed(next(waits))
        self._window.popleft()
        self._fill()
        return ticket.task, ticket.outcome()

    def _fill(self) -> None:
        count = self._options.count
        while len(self._window) < count * self._options.depth:
            try:
                task = next(self._tasks, None)
            except Exception as error:  # the sampler's; the batches before it come first
                self._failure, task = error, None
            if task is None:
                return
            ticket = Ticket(task, self._submitted % count if task.worker is None else task.worker)
            self._submitted += 1
            self._window.append(ticket)
            self._executor.submit(ticket)

    def end(self) -> None:
        self._forget()
        self._executor.end()

    def close(self, grace: float) -> None:
        self._forget()
        self._executor.close(grace)

    def _forget(self) -> None:
        self._tasks, self._window, self._failure = iter(()), deque(), None
