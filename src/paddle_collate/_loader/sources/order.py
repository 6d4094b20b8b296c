"""Which indices make up each batch of a map-style dataset, from any point of an epoch."""

from __future__ import annotations

import array
import collections
from collections.abc import Iterator, Sized
from itertools import chain, count, islice
from typing import Any

import numpy as np

from ..._rng import derive
from ..fingerprint import of_indices
from ..notes import noted
from ..paddle_compat.samplers import Samplers
from ..position import Past, Position, Recipe, SamplerState, Start
from ..randomness import GlobalStates, numpy_state, seed_globals, sparing_globals
from ..rollback import Rollback
from ..work import Task

# Fewer batches than this may match those of another order by chance.
_CONVINCING = 8
_SPARES, _SPARE_BATCHES = 128, 16
_END: Any = object()


def begin(samplers: Samplers, start: Start, previous: Position) -> tuple[Recipe, Iterator[Task]]:
    """Start an epoch, and say what it takes to draw the same order again."""
    states = samplers.save()
    earlier: tuple[Past, ...] = ()
    if samplers.kind == "custom" and previous.start.key is not None:
        recipe = previous.start.recipe
        past = Past(tuple(state.epoch for state in recipe.samplers), previous.batches)
        earlier = (*recipe.earlier, past)
    generators = GlobalStates()
    if start.seed is None and samplers.kind == "custom":
        generators = GlobalStates.read()
    elif start.seed is None and samplers.shuffled:
        generators = GlobalStates(numpy=numpy_state())
    tasks = _draw(samplers, start, GlobalStates())
    first = list(islice(tasks, 1))
    if samplers.kind != "custom":
        return Recipe(states, generators=generators), chain(first, tasks)
    generators = generators if start.seed is not None else generators.drawn_from()
    opening = first[0].checksum if first else None
    return Recipe(states, earlier, generators, opening), chain(first, tasks)


def resume(samplers: Samplers, position: Position) -> Iterator[Task]:
    """The rest of the epoch. No sample is loaded, and the caller spares the global generators."""
    recipe = position.start.recipe
    if samplers.kind != "custom":
        if tasks := _replay(samplers, position, ()):
            return _continued(samplers, recipe, samplers.epochs(), tasks)
        raise ValueError("the state is damaged: it counts more batches than there are.")
    # A sampler that shuffles its own list in place has to go through the earlier epochs again.
    histories = [(), recipe.earlier]
    if not recipe.earlier or any(state.state is not None for state in recipe.samplers):
        histories.pop()
    elif position.batches < _CONVINCING:
        histories.reverse()
    rollback = Rollback(samplers.both)
    for history in histories:
        if tasks := _replay(samplers, position, history):
            return _continued(samplers, recipe, samplers.epochs(), tasks)
        rollback.restore()
    raise ValueError(
        "cannot resume exactly: the batch sampler gives another order than when the state "
        "was saved. Pass seed= if it draws from the global generators; otherwise give it "
        "state_dict and load_state_dict, or an epoch attribute that sets its order."
    )


def _continued(
    samplers: Samplers, recipe: Recipe, reached: list[int | None], tasks: Iterator[Task]
) -> Iterator[Task]:
    """A set_epoch for the resumed epoch must not undo the step that the sampler took in it."""
    samplers.restore(
        SamplerState(after if now == saved.epoch != after else None)
        for now, saved, after in zip(samplers.epochs(), recipe.samplers, reached)
    )
    yield from tasks


def _replay(
    samplers: Samplers, position: Position, history: tuple[Past, ...]
) -> Iterator[Task] | None:
    start, recipe = position.start, position.start.recipe
    for back, past in zip(range(len(history), 0, -1), history):
        samplers.restore(map(SamplerState, past.epochs))
        length = len(samplers.batch_sampler) if isinstance(samplers.batch_sampler, Sized) else 0
        tasks = _draw(samplers, start._replace(epoch=start.epoch - back), GlobalStates())
        # One more, which runs what follows a sampler's last yield.
        collections.deque(islice(tasks, (length if past.batches is None else past.batches) + 1), 0)
    samplers.restore(recipe.samplers)
    tasks = _draw(samplers, start, recipe.generators)
    first = list(islice(tasks, 1))
    if recipe.opening is not None and [task.checksum for task in first] != [recipe.opening]:
        return None
    tasks = chain(first, tasks)
    last = collections.deque(islice(tasks, position.batches), 1)
    reached = (last[0].number + 1, last[0].checksum) if last else (0, 0)
    if reached != (position.batches, position.checksum) or (position.finished and any(tasks)):
        return None
    return tasks


def _draw(samplers: Samplers, start: Start, saved: GlobalStates) -> Iterator[Task]:
    """Without a seed, the order comes from the `saved` generators, or else from the user's."""
    seed = None if start.seed is None else derive(start.seed, start.epoch, "order")
    tasks = (
        _sliced(samplers, seed, saved)
        if samplers.kind == "plain"
        else _sampled(samplers, seed, saved)
    )
    return _with_spares(tasks) if samplers.with_spares else tasks


def _sliced(samplers: Samplers, seed: int | None, saved: GlobalStates) -> Iterator[Task]:
    """What the stock sampler yields, without a Python step per index."""
    if not samplers.shuffled:
        return map(Task, count(), samplers.slices())
    saved.restore()
    # RandomState, because NumPy promises to keep its stream.
    generator: Any = np.random if seed is None else np.random.RandomState(seed >> 21)
    # A slice of this gives Python's ints, and is an array at no cost.
    order = array.array("q", generator.permutation(len(samplers.both[1])).astype("q").tobytes())
    return map(Task, count(), (order[part.start : part.stop] for part in samplers.slices()))


def _with_spares(tasks: Iterator[Task]) -> Iterator[Task]:
    """Each task with indices of the batches before it, or at the start of those after it."""
    first = list(islice(tasks, _SPARE_BATCHES))
    spares = collections.deque((index for task in first for index in task.indices), _SPARES)
    for task in chain(first, tasks):
        yield task._replace(spares=tuple(spares))
        spares += task.indices


def _sampled(samplers: Samplers, seed: int | None, saved: GlobalStates) -> Iterator[Task]:
    def batches() -> Iterator[Any]:
        try:
            yield from samplers.batch_sampler  # so that even its __iter__ runs under the seed
        except Exception as error:
            raise noted(error, f"drawing batch {number} from the batch sampler")  # noqa: B904

    def private_pull() -> Any:
        nonlocal saved
        if seed is not None:
            seed_globals(derive(seed, number))
            return next(source, _END)
        saved.restore()
        indices = next(source, _END)
        saved = GlobalStates.read()
        return indices

    source, private = batches(), seed is not None or saved != GlobalStates()
    checksum = 0
    for number in count():
        draws = private and not (number and samplers.draws_once)
        indices: Any = sparing_globals(private_pull) if draws else next(source, _END)
        if indices is _END:
            return
        indices = indices.tolist() if hasattr(indices, "tolist") else list(indices)
        # Its epoch fixes a distributed order, and one rank's state must serve all ranks.
        if samplers.kind == "custom":
            checksum = of_indices(indices, checksum)
        yield Task(number, indices, checksum)
