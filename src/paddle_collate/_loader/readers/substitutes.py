"""Which samples may stand in for one that raised."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._rng import derive
from ..messages import Job, Task

_CLOSEST = 64


def substitutes(job: Job, task: Task, position: int, seed: tuple[int, ...]) -> Iterator[Any]:
    """For the sample at `position`, the best first. Each is one that the sampler gives too."""
    generator, index = np.random.RandomState(derive(*seed, "replace") >> 21), task.indices[position]

    def shuffled(indices: Sequence[Any]) -> Iterator[Any]:
        return (indices[nth] for nth in generator.permutation(len(indices)).tolist())

    spares, sizes = job.spares, job.spares.sizes
    if sizes is not None:  # no larger, so that the budget holds
        areas, fitting = sizes.prod(1), np.asarray((sizes <= sizes[index]).all(1))
        mixed = generator.permutation(len(sizes))
        order = mixed[np.lexsort((np.abs(areas - areas[index])[mixed], ~fitting[mixed]))]
        generator.shuffle(order[: min(int(fitting.sum()), _CLOSEST)])
        own = set(task.indices)
        yield from (other for other in map(int, order[: fitting.sum()]) if other not in own)
    elif spares.length is not None:
        own = set(task.indices)
        for _ in range(min(job.max_errors, spares.length * _CLOSEST) + _CLOSEST):
            if (other := generator.randint(spares.length)) not in own:
                yield other
    elif spares.mixes_freely:
        yield from (other for other in shuffled(task.nearby) if other not in task.indices)
    # A sampler of the user's own may give each batch a size of its own, so a batch-mate is safest.
    yield from shuffled(task.indices)
    yield from shuffled(task.nearby)
    if sizes is not None:  # the whole batch is bad, and no sample is as small
        yield from _larger(sizes, task, spares.budget)


def _larger(sizes: NDArray[np.float64], task: Task, budget: float) -> Iterator[int]:
    """The smallest first, while a batch of them keeps the budget."""
    own = list(task.indices)
    areas = np.maximum(sizes, sizes[own].max(0)).prod(1)
    fitting = np.setdiff1d(np.flatnonzero(areas * len(own) <= budget), own)
    return map(int, fitting[np.argsort(areas[fitting], kind="stable")])
