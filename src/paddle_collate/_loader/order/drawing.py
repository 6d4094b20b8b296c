"""Drawing an epoch's batches of indices from a sampler."""

from __future__ import annotations

import array
import collections
import functools
from collections.abc import Iterator
from itertools import chain, count, islice
from typing import Any

import numpy as np

from ..._randomness import (
    GlobalStates,
    PrivateGlobals,
    numpy_state,
    preserving_globals,
    seed_globals,
)
from ..._rng import derive
from ..._sampler.layouts import Stint
from ..._sampler.ranked import Schedule, advance
from ..._sampler.split import ReplayedSchedule
from ..checksums import of_indices
from ..messages import Task, tasks_of
from ..notes import noted
from ..position import EpochStart, Order, Position, PriorEpoch
from .samplers import SamplerKind, Samplers

_NEARBY, _NEARBY_BATCHES = 128, 16
_END: Any = object()


def begin(
    samplers: Samplers, start: EpochStart, previous: Position, set_to: int | None
) -> tuple[Order, Iterator[Task]]:
    """Start an epoch, and say what it takes to draw the same order again.

    `set_to` is the epoch that the loader has just told the samplers, if it has.
    """
    states, is_custom = samplers.save(set_to), samplers.kind is SamplerKind.CUSTOM
    splitter, stints = samplers.splitter, whole_epoch(samplers)
    start = start._replace(order=Order(stints=stints))
    if splitter and not is_custom:
        checksum = splitter.checksum(samplers.both[0].epoch)
        return Order(states, first_checksum=checksum, stints=stints), split_tasks(samplers, start)
    earlier: tuple[PriorEpoch, ...] = ()
    if is_custom and previous.start.key is not None:
        order = previous.start.order
        epochs = tuple(state.epoch for state in order.samplers)
        is_whole = splitter and previous.finished  # then its batches depend on the ranks
        prior = PriorEpoch(previous.start.epoch, epochs, None if is_whole else previous.batches)
        earlier = (*order.earlier, prior)
    generators = GlobalStates()
    if start.seed is None and is_custom:
        generators = GlobalStates.read()
    elif start.seed is None and samplers.shuffled:
        generators = GlobalStates(numpy=numpy_state())
    tasks = draw(samplers, start, GlobalStates())
    first = list(islice(tasks, 1))
    if not is_custom:
        return Order(states, generators=generators), chain(first, tasks)
    if start.seed is None:
        generators = generators.drawn_from()
    first_checksum = first[0].checksum if first else None
    return Order(states, earlier, generators, first_checksum, stints), chain(first, tasks)


def whole_epoch(samplers: Samplers) -> tuple[Stint, ...]:
    return (Stint(samplers.splitter.layout),) if samplers.splitter else ()


def schedule_of(samplers: Samplers, start: EpochStart) -> Schedule:
    """Of the epoch that the sampler is set to."""
    assert samplers.splitter
    return samplers.splitter.schedule(samplers.both[0].epoch, start.order.stints, start.seed or 0)


def split_tasks(samplers: Samplers, start: EpochStart, first: int = 0) -> Iterator[Task]:
    """This rank's tasks from the step `first` on. A user's sampler is replayed from step 0."""
    schedule = schedule_of(samplers, start)
    begins = start.order.stints[-1].first if samplers.needs_nearby else first
    if isinstance(schedule, ReplayedSchedule):
        tasks, begins = _summed_up(schedule.whole_steps()), 0
    else:
        tasks = tasks_of(schedule.batches(begins), begins)
    advance(samplers.both[0])
    return islice(_with_nearby(tasks), first - begins, None) if samplers.needs_nearby else tasks


def _summed_up(steps: Iterator[tuple[list[Any], list[Any]]]) -> Iterator[Task]:
    """The checksum covers all ranks' indices, so that one rank's state serves them all."""
    checksum = 0
    for number, (whole, own) in enumerate(steps):
        yield Task(number, own, checksum := of_indices(whole, checksum))


def draw(samplers: Samplers, start: EpochStart, saved: GlobalStates) -> Iterator[Task]:
    """Without a seed, the order comes from the `saved` generators, or else from the user's."""
    if samplers.splitter:
        return split_tasks(samplers, start)
    seed = None if start.seed is None else derive(start.seed, start.epoch, "order")
    tasks = (
        _sliced(samplers, seed, saved)
        if samplers.kind is SamplerKind.PLAIN
        else _sampled(samplers, seed, saved)
    )
    return _with_nearby(tasks) if samplers.needs_nearby else tasks


def _sliced(samplers: Samplers, seed: int | None, saved: GlobalStates) -> Iterator[Task]:
    """What the stock sampler yields, without a Python step per index."""
    if not samplers.shuffled:
        return tasks_of(samplers.slices())
    saved.restore()
    # RandomState, because NumPy promises to keep its stream.
    generator: Any = np.random if seed is None else np.random.RandomState(seed >> 21)
    # A slice of this gives Python's ints, and is an array at no cost.
    order = array.array("q", generator.permutation(len(samplers.both[1])).astype("q").tobytes())
    return tasks_of(order[part.start : part.stop] for part in samplers.slices())


def _with_nearby(tasks: Iterator[Task]) -> Iterator[Task]:
    """Each task with indices of the batches before it, or at the start of those after it."""
    first = list(islice(tasks, _NEARBY_BATCHES))
    nearby = collections.deque((index for task in first for index in task.indices), _NEARBY)
    for task in chain(first, tasks):
        yield task._replace(nearby=tuple(nearby))
        nearby += task.indices


def _sampled(samplers: Samplers, seed: int | None, saved: GlobalStates) -> Iterator[Task]:
    def batches() -> Iterator[Any]:
        try:
            yield from samplers.batch_sampler  # so that even its __iter__ runs under the seed
        except Exception as error:
            raise noted(error, f"drawing batch {number} from the batch sampler")  # noqa: B904

    def seeded_pull() -> Any:
        seed_globals(derive(seed, number))
        return next(source, _END)

    source, private = batches(), PrivateGlobals(saved)
    is_private, checksum = seed is not None or saved != GlobalStates(), 0
    for number in count():
        if not is_private or (number and samplers.draws_once):
            indices: Any = next(source, _END)
        elif seed is None:
            indices = private.run(functools.partial(next, source, _END))
        else:
            indices = preserving_globals(seeded_pull)
        if indices is _END:
            return
        indices = indices.tolist() if hasattr(indices, "tolist") else list(indices)
        # Its epoch fixes a distributed order, and one rank's state must serve all ranks.
        if samplers.kind is SamplerKind.CUSTOM:
            checksum = of_indices(indices, checksum)
        yield Task(number, indices, checksum)
