"""What an epoch asks of its source."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from ..._rng import derive, draw_seed
from ..checkpoint import Settings
from ..options import Workers
from ..position import Position, Snapshot, Start
from ..work import Assignment, Outcome, Sharing, Task


class Opening(NamedTuple):
    """An epoch that is ready to be loaded."""

    position: Position
    tasks: Iterator[Task]
    assignment: Assignment
    workers: Workers
    sharing: Sharing | None = None


class Restored(NamedTuple):
    """What `load_state_dict` leaves for the next epoch."""

    tasks: Iterator[Task] | None = None  # the rest of a sampler's epoch
    carried: tuple[Snapshot | None, ...] = ()  # what a stream's readers have yet to run out
    split: bool = False  # whether the state says that the stream splits itself


class Source(Protocol):
    """A position goes in and tasks come out; an outcome goes in and the next position comes out."""

    def settings(self) -> Settings:
        """What a saved position depends on."""
        ...

    def for_saving(self, position: Position) -> Position: ...

    def restore(self, position: Position) -> Restored:
        """Get ready to go on from `position`, or raise if that cannot be exact."""
        ...

    def open(self, previous: Position, restored: Restored | None, rank: int) -> Opening: ...

    def advance(self, position: Position, task: Task, outcome: Outcome) -> Position: ...


def with_key(start: Start, workers: Workers) -> Start:
    """Without a seed the key comes from `np.random`, which advances no more than it must."""
    if start.seed is not None:
        key = derive(start.seed, start.epoch)
    elif start.recipe.generators.numpy is not None:
        key = derive(start.recipe.generators.numpy)
    else:
        key = draw_seed() if workers.count else start.epoch
    return start._replace(key=key)
