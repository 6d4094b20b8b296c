"""What an epoch asks of its source: a batch sampler, or the readers of a stream."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from .._rng import derive, draw_seed
from .checkpoint import Settings
from .messages import Assignment, Outcome, Task
from .options import Sharded, Workers
from .position import EpochStart, Position


class Plan(NamedTuple):
    """An epoch that is ready to be loaded."""

    position: Position
    tasks: Iterator[Task]
    assignment: Assignment
    workers: Workers
    # For the first epoch after a loaded state: how to begin it again if it hands out nothing.
    restart: Restored | None = None


class Source(Protocol):
    """A position goes in and tasks come out; an outcome goes in and the next position comes out."""

    def settings(self) -> Settings:
        """What a saved position depends on."""
        ...

    def for_saving(self, position: Position) -> Position: ...

    def restore(self, position: Position, verify: bool) -> Restored:
        """Get ready to go on from `position`, or raise if that is known not to be exact."""
        ...

    def begin(self, next_epoch: NextEpoch, restored: Restored | None) -> Plan:
        """A whole epoch. It is the first since `restored`, if that is given."""
        ...

    def resume(self, restored: Restored) -> Plan:
        """The rest of the saved epoch. It may be asked for again."""
        ...

    def advance(self, position: Position, task: Task, outcome: Outcome) -> Position: ...

    def has_more(self, position: Position) -> bool:
        """Whether an epoch that is under way may have batches left."""
        ...


class NextEpoch(NamedTuple):
    """What a source is told of the epoch that is about to begin."""

    number: int
    is_set: bool  # whether `loader.set_epoch` gave the number
    previous: Position  # of the last iterator that began, but for peeks
    latest: Position  # of the very last, which a sampler has gone through even if it was a peek

    def start(self) -> EpochStart:
        return self.previous.following()._replace(epoch=self.number)


class RestoredOrder(Protocol):
    """A saved epoch's order, kept until an iterator goes on with it or skips it."""

    def tasks(self) -> Iterator[Task]:
        """The rest of a sampler's epoch."""
        ...

    def skip(self, set_to: int | None) -> None:
        """Leave the sampler as if the saved epoch had run to its end, and then been set."""


class Restored(NamedTuple):
    """What `load_state_dict` leaves for the next iterator."""

    position: Position
    verify: bool = True
    order: RestoredOrder | None = None
    has_finished_last_epoch: bool = (
        False  # whether a stream has been taken through its last epoch's end
    )
    sharded: Sharded = Sharded.UNSPECIFIED  # the argument, as far as the state tells it


def with_epoch_key(start: EpochStart, workers: Workers) -> EpochStart:
    """Gives the epoch the key from which its batches' seeds derive.

    Without `seed=`, the key comes from `np.random`, so that `np.random.seed` repeats a run. If the
    shuffle has drawn from that, its state serves. Otherwise a number is drawn, but only for
    workers: without them no seed is needed, and a draw would change the user's numbers.
    """
    if start.seed is not None:
        key = derive(start.seed, start.epoch)
    elif start.order.generators.numpy is not None:
        key = derive(start.order.generators.numpy)
    else:
        key = draw_seed() if workers.count else start.epoch
    return start._replace(key=key)
