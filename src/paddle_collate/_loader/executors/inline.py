"""No workers: each batch is loaded in the caller's thread, when it is asked for."""

from __future__ import annotations

from collections.abc import Iterator

from ..._devices import Place
from ..messages import Assignment, Job, Outcome, Task, WorkerContext, WorkerType
from .base import reader_for


class Inline:
    """The feed of `num_workers=0`. It loads nothing ahead."""

    def __init__(self, job: Job, place: Place) -> None:
        self._job = job
        self._place = place

    def begin(self, assignment: Assignment, tasks: Iterator[Task]) -> None:
        self._tasks = tasks
        self._reader = reader_for(self._job, WorkerContext(WorkerType.INLINE), self._place)
        self._reader.begin(assignment)

    def take(self) -> tuple[Task, Outcome] | None:
        task = next(self._tasks, None)
        return task and (task, self._reader.load(task))

    def end(self) -> None:
        self._tasks = iter(())
        self._reader.end()

    def close(self, grace: float) -> None:
        self.end()
