"""Drawing a saved epoch's order again, without loading a sample."""

from __future__ import annotations

import collections
import contextlib
import copy
from collections.abc import Iterator
from itertools import chain, islice, tee

from ..._randomness import GlobalStates, preserving_globals
from ..._sampler.layouts import continued, too_many_steps
from ..._sampler.ranked import advance
from ..messages import Task
from ..position import Order, Position, PriorEpoch, SamplerState
from .drawing import draw, schedule_of, split_tasks, whole_epoch
from .rollback import Rollback
from .samplers import SamplerKind, Samplers

# Fewer batches than this may match those of another order by chance.
_CONVINCING = 8
_ANOTHER_ORDER = (
    "cannot resume exactly: the sampler gives another order than when the state was saved. "
)


class SavedOrder:
    """The rest of a saved epoch's tasks. It keeps those that are taken, to give them again.

    A sampler with an epoch is replayed only when the tasks are asked for. Until then only its
    `epoch` attribute is set. So a `set_epoch` after the load is noticed, and spoils no replay.

    Args:
        tasks: the rest, if it has been drawn already.
    """

    def __init__(
        self, samplers: Samplers, position: Position, tasks: Iterator[Task] | None = None
    ) -> None:
        self._samplers = samplers
        self._position = position
        self._tasks: Iterator[Task] | None = None
        self._as_loaded: Rollback | None = None
        if tasks is not None:
            self._hold(tasks)
        elif position.finished or not samplers.epochs.exist():
            self._replay()
        elif samplers.kind is SamplerKind.CUSTOM:
            samplers.epochs.assign([state.epoch for state in position.start.order.samplers])
            self._as_loaded = Rollback(samplers.both)
        elif samplers.splitter or position.batches <= (samplers.length() or 0):
            samplers.restore(position.start.order.samplers)
        else:
            raise _refusal(samplers)

    def tasks(self) -> Iterator[Task]:
        if self._tasks is None:
            self._replay()
        assert self._tasks
        self._samplers.epochs.assign(self._reached)
        return copy.copy(self._tasks)

    def skip(self, set_to: int | None) -> None:
        """A sampler that shuffles its own list in place has to go through the saved epoch."""
        samplers = self._samplers
        if samplers.kind is SamplerKind.CUSTOM:
            wanted = samplers.epochs.read(set_to)
            with contextlib.suppress(ValueError):  # the later epoch is whole in any case
                left = max((samplers.length() or 0) - self._position.batches, 0)
                preserving_globals(lambda: collections.deque(islice(self.tasks(), left + 1), 0))
            samplers.restore(map(SamplerState, wanted))

    def _hold(self, tasks: Iterator[Task]) -> None:
        (self._tasks,) = tee(tasks, 1)
        self._reached = self._samplers.epochs.read()

    def _replay(self) -> None:
        tasks = preserving_globals(lambda: _resume(self._samplers, self._position))
        if tasks is None and self._as_loaded:  # a `set_epoch` since may have shuffled it once more
            self._as_loaded.restore()
            tasks = preserving_globals(lambda: _resume(self._samplers, self._position))
        if tasks is None:
            raise _refusal(self._samplers)
        self._hold(tasks)


def resharded(samplers: Samplers, position: Position) -> Position:
    """`position`, with the rest of its epoch split over this loader's ranks, or an error.

    It also sets the samplers to the saved epoch.
    """
    splitter, order = samplers.splitter, position.start.order
    if not splitter:
        return position
    if not order.stints:
        raise ValueError("the state is damaged: it does not say how many ranks there were.")
    if not splitter.is_replayed:
        samplers.restore(order.samplers)
        checksum, epoch = order.first_checksum, samplers.both[0].epoch
        if checksum is not None:
            is_found = splitter.find(epoch, checksum, Rollback([splitter.sampler]).restore)
            samplers.restore(order.samplers)
            if not (is_found or position.finished):
                raise ValueError(_ANOTHER_ORDER + "Give it a set_epoch that sets its order.")
    elif not position.batches:  # the first step may now have another size
        order = order._replace(first_checksum=None)
    if position.finished:
        return position
    order = order._replace(stints=continued(order.stints, position.batches, splitter.layout))
    if not splitter.is_replayed or samplers.length() is not None:  # a user's sampler may not end
        schedule = schedule_of(samplers, position.start._replace(order=order))
        if position.batches > schedule.steps():
            raise too_many_steps()
        order = order._replace(steps=schedule.own_steps())
    return position._replace(start=position.start._replace(order=order))


def _refusal(samplers: Samplers) -> ValueError:
    if samplers.kind is not SamplerKind.CUSTOM:
        return too_many_steps()
    return ValueError(
        f"{_ANOTHER_ORDER}Pass seed= if it draws from the global generators of Python, NumPy or "
        "Paddle; otherwise give it state_dict and load_state_dict, or an epoch attribute that "
        "sets its order."
    )


def _resume(samplers: Samplers, position: Position) -> Iterator[Task] | None:
    order = position.start.order
    if samplers.splitter and samplers.kind is not SamplerKind.CUSTOM:
        samplers.restore(order.samplers)
        if not position.finished:
            return split_tasks(samplers, position.start, position.batches)
        advance(samplers.both[0])
        return iter(())
    if samplers.kind is not SamplerKind.CUSTOM:
        return _replay(samplers, position, ())
    # A sampler that shuffles its own list in place has to go through the earlier epochs again.
    histories = [(), order.earlier]
    if not order.earlier or any(state.state is not None for state in order.samplers):
        histories.pop()
    elif position.batches < _CONVINCING:
        histories.reverse()
    rollback = Rollback(samplers.both)
    for history in histories:
        if tasks := _replay(samplers, position, history):
            return tasks
        rollback.restore()
    return None


def _replay(
    samplers: Samplers, position: Position, history: tuple[PriorEpoch, ...]
) -> Iterator[Task] | None:
    start, order = position.start, position.start.order
    for prior in history:
        samplers.restore(map(SamplerState, prior.sampler_epochs))
        batches = (samplers.length() or 0) if prior.batches is None else prior.batches
        whole = start._replace(epoch=prior.epoch, order=Order(stints=whole_epoch(samplers)))
        tasks = draw(samplers, whole, GlobalStates())
        # One more, which runs what follows a sampler's last yield.
        collections.deque(islice(tasks, batches + 1), 0)
    samplers.restore(order.samplers)
    tasks = draw(samplers, start, order.generators)
    first = list(islice(tasks, 1))
    if order.first_checksum is not None and [t.checksum for t in first] != [order.first_checksum]:
        return None
    tasks = chain(first, tasks)
    last = collections.deque(islice(tasks, position.batches), 1)
    reached = (last[0].number + 1, last[0].checksum) if last else (0, 0)
    if reached != (position.batches, position.checksum):
        return None
    # The rank that saved may have had no share in a last step.
    rest = islice(tasks, bool(samplers.splitter), None)
    return None if position.finished and any(rest) else tasks
