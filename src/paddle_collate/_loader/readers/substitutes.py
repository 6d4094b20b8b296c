"""Which samples may stand in for one that raised."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._rng import derive
from ..work import Job, Task

_CLOSEST = 64


def substitutes(job: Job, task: Task, position: int, seed: tuple[int, ...]) -> Iterator[Any]:
    """For the sample at `position`, the best first. Each is one that the sampler gives too."""
    generator, index = np.random.RandomState(derive(*seed, "replace") >> 21), task.indices[position]
    if job.sample_sizes is not None:  # no larger, so that the budget holds
        sizes = job.sample_sizes
        areas, fitting = sizes.prod(1), np.asarray((sizes <= sizes[index]).all(1))
        mixed = generator.permutation(len(sizes))
        order = mixed[np.lexsort((np.abs(areas - areas[index])[mixed], ~fitting[mixed]))]
        generator.shuffle(order[: min(int(fitting.sum()), _CLOSEST)])
        own = set(task.indices)
        yield from (other for other in map(int, order[: fitting.sum()]) if other not in own)
    elif not task.spares:  # the sampler covers the dataset
        own, length = set(task.indices), len(job.dataset)
        for _ in range(job.max_errors + _CLOSEST):
            if (other := generator.randint(length)) not in own:
                yield other
    # Another sampler may hold samples out, or give a batch a size of its own.
    for others in (task.indices, task.spares):
        yield from (others[nth] for nth in generator.permutation(len(others)).tolist())
    if job.sample_sizes is not None:  # the whole batch is bad, and no sample is as small
        yield from _larger(job.sample_sizes, task, job.budget)


def _larger(sizes: NDArray[np.float64], task: Task, budget: float) -> Iterator[int]:
    """The smallest first, while a batch of them keeps the budget."""
    own = list(task.indices)
    areas = np.maximum(sizes, sizes[own].max(0)).prod(1)
    fitting = np.setdiff1d(np.flatnonzero(areas * len(own) <= budget), own)
    return map(int, fitting[np.argsort(areas[fitting], kind="stable")])
