"""What the scheduler asks of workers, whether they are threads or processes."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

from ..._devices import Place
from ..messages import Action, Assignment, Job, Outcome, Task, WorkerContext
from ..readers.base import Reader
from ..readers.indexed import IndexedReader
from ..readers.ownership import CollateTurns
from ..streams.reader import StreamReader

# How long a batch in the making may take to finish, once nobody wants it.
GRACE_SECONDS = 0.5
_WAIT_SECONDS = 0.2


@dataclass(slots=True)
class Ticket:
    """A task that a worker has been given."""

    task: Task
    worker: int
    # Once it is completed: gives the outcome or raises the worker's error, and its size in bytes.
    outcome: Callable[[], Outcome] | None = None
    size: Callable[[], int] = int


class Executor(Protocol):
    """A fixed number of workers. The scheduler calls it from the loop's thread alone.

    An epoch is `begin`, any number of `submit` and `completed`, and then `end` or `close`. Each
    ticket is completed once, in any order among the workers.
    """

    def begin(self, assignment: Assignment) -> None: ...

    def submit(self, ticket: Ticket) -> None:
        """A worker takes its tickets in order."""

    def completed(self, seconds: float) -> list[Ticket]:
        """The tickets completed since the last call. Waits up to `seconds` for one."""
        ...

    def end(self) -> None:
        """The epoch is over or abandoned; `begin` may follow."""

    def close(self, grace: float) -> None:
        """The epoch has failed."""


def reader_for(
    job: Job, context: WorkerContext, place: Place, turns: CollateTurns | None = None
) -> Reader:
    return (StreamReader if job.stream else IndexedReader)(job, context, place, turns)


def wait_slices(timeout: float, awaited: Ticket) -> Iterator[float]:
    """The seconds to wait next, again and again. Raises after `timeout`, unless that is 0.

    A replay is not timed. The waits are short, because a long one can sleep through a Ctrl-C that
    comes just as it begins.
    """
    is_timed = timeout and awaited.task.action is not Action.REPLAY
    deadline = time.monotonic() + (timeout if is_timed else math.inf)
    while (left := deadline - time.monotonic()) > 0:
        yield min(left, _WAIT_SECONDS)
    raise timed_out(timeout, awaited)


def timed_out(timeout: float, awaited: Ticket) -> TimeoutError:
    return TimeoutError(
        f"DataLoader worker {awaited.worker} gave no batch within timeout={timeout} seconds, "
        f"while loading {awaited.task}"
    )
