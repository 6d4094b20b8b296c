"""Where tasks are carried out: in the caller, or by workers."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from ..._devices import Place
from ..messages import Assignment, Job, Outcome, Task
from ..options import Workers
from .inline import Inline
from .processes.pool import Processes
from .scheduler import Scheduler
from .threads import Threads


class Feed(Protocol):
    """Turns an epoch's tasks into outcomes, in their order."""

    def begin(self, assignment: Assignment, tasks: Iterator[Task]) -> None: ...

    def take(self) -> tuple[Task, Outcome] | None: ...

    def end(self) -> None:
        """The epoch is over or abandoned; `begin` may follow."""

    def close(self, grace: float) -> None:
        """The epoch has failed."""


class Lease(NamedTuple):
    """A feed that one iterator has taken, and gives back unless its epoch fails."""

    feed: Feed
    purpose: object  # equal if the same feed will do


class Feeds:
    """Keeps one idle feed. Iterators that are live at the same time each have their own."""

    def __init__(self) -> None:
        self._idle: list[Lease] = []

    def take(self, job: Job, workers: Workers, place: Place, *, new: bool) -> Lease:
        # A forked copy of a loader owns no feed.
        purpose = (os.getpid(), job.identity(), workers, str(place))
        idle = self._idle.pop() if self._idle else None
        if idle and idle.purpose == purpose and not new:
            return idle
        if not workers.count:
            return Lease(Inline(job, place), purpose)
        executor = Threads(job, workers) if workers.threads else Processes(job, workers, place)
        return Lease(Scheduler(executor, workers), purpose)

    def give_back(self, lease: Lease) -> None:
        self._idle[:] = [lease]
