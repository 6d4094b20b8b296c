"""Which samples may stand in for one that raised."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from ..._rng import derive
from ..._sampler.plans import Floats, Ints
from ..._table.columns import as_indices
from ..messages import Job, Task

_CLOSEST = 64


def candidates(job: Job, task: Task, position: int, seed: tuple[int, ...]) -> Iterator[Any]:
    """For the sample at `position`, the best first. Each is one that the sampler gives too."""
    generator, index = np.random.RandomState(derive(*seed, "replace") >> 21), task.indices[position]

    def shuffled(indices: Sequence[Any]) -> Iterator[Any]:
        return (indices[nth] for nth in generator.permutation(len(indices)).tolist())

    substitutes = job.substitutes
    peers = (
        substitutes.groups.peers(index) if substitutes.groups else range(substitutes.length or 0)
    )
    if (sizes := substitutes.sizes) is not None:
        known = (
            as_indices(peers)
            if substitutes.are_known
            else np.unique(np.array(task.nearby, np.int64))
        )
        yield from _no_larger(sizes, known, task, index, generator)
        mates = (
            m for m in shuffled(task.indices) if not substitutes.packed or sizes[m] <= sizes[index]
        )
        larger = _larger(sizes, known, task, substitutes.budget)
        # In a mix, a batch-mate may be of another group.
        yield from chain(larger, mates) if substitutes.groups else chain(mates, larger)
        return
    if substitutes.are_known:
        own = set(task.indices)
        for _ in range(min(job.max_errors, len(peers) * _CLOSEST) + _CLOSEST):
            if (other := int(peers[generator.randint(len(peers), dtype=np.int64)])) not in own:
                yield other
    elif substitutes.mixes_freely:
        yield from (other for other in shuffled(task.nearby) if other not in task.indices)
    # A sampler of the user's own may give each batch a size of its own, so a batch-mate is safest.
    yield from shuffled(task.indices)
    yield from shuffled(task.nearby)


def _no_larger(
    sizes: Floats, known: Ints, task: Task, index: int, generator: np.random.RandomState
) -> Iterator[int]:
    """Those from outside the batch with which the budget holds, the closest in size first."""
    theirs, own = sizes[known], set(task.indices)
    gaps = sizes[index].prod() - theirs.prod(1)
    fitting = np.asarray((theirs <= sizes[index]).all(1))
    mixed = generator.permutation(len(known))
    order = mixed[np.lexsort((np.abs(gaps)[mixed], ~fitting[mixed]))]
    generator.shuffle(order[: min(int(fitting.sum()), _CLOSEST)])
    return (other for other in map(int, known[order[: fitting.sum()]]) if other not in own)


def _larger(sizes: Floats, known: Ints, task: Task, budget: float) -> Iterator[int]:
    """If no sample is as small: the smallest first, while a batch of them keeps the budget."""
    own = list(task.indices)
    areas = np.maximum(sizes, sizes[own].max(0)).prod(1)
    fitting = np.setdiff1d(known[areas[known] * len(own) <= budget], own)
    return map(int, fitting[np.argsort(areas[fitting], kind="stable")])
