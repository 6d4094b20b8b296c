"""What both planners share: a plan, and making steps of it for several ranks."""

from __future__ import annotations

import heapq
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]
# RandomState, because NumPy promises to keep its stream. None stands for no shuffling.
Shuffler: TypeAlias = np.random.RandomState | None
_EVEN = 1.04  # how much costlier than their mean the ranks of a step may be


class Plan(NamedTuple):
    """An epoch's batches: the next `counts[i]` samples of `order` each."""

    order: Ints
    counts: Ints

    def starts(self) -> Ints:
        return np.cumsum(self.counts) - self.counts

    def of(self, batches: Ints) -> Plan:
        """Those batches alone, in that order."""
        counts = self.counts[batches]
        shifts = self.starts()[batches] - (np.cumsum(counts) - counts)
        return Plan(self.order[shifts.repeat(counts) + np.arange(counts.sum())], counts)


class Planner(Protocol):
    """Cuts a fixed set of samples into batches. Each plan holds every sample exactly once."""

    batches: int  # what every epoch needs, at most
    cost_decides: bool  # whether any batch is within the budget if a costlier one is

    def plan(self, shuffler: Shuffler, most: int) -> Plan:
        """A plan of at most `most` batches, which is no less than `batches`."""
        ...

    def costs(self, plan: Plan) -> Floats: ...


def descending(values: Floats) -> Ints:
    """The order that sorts `values`, with ties in their own order on every machine."""
    bits, top = len(values).bit_length(), values.max(initial=0)
    if top < 2 ** (62 - bits) and ((whole := values.astype(np.int64)) == values).all():
        # Sorting values is several times quicker than a stable argsort.
        keys = (int(top) - whole) << bits | np.arange(len(values))
        keys.sort()
        return keys & ((1 << bits) - 1)
    return np.argsort(-values, kind="stable")


def split_up(plan: Plan, costs: Floats, total: int) -> Plan:
    """`plan` with `total` batches, of which the costliest have been split."""
    extra, counts = total - len(plan.counts), plan.counts
    candidates: list[int] = np.flatnonzero(counts > 1).tolist()
    heap = [(-float(costs[i]), i) for i in candidates]
    heapq.heapify(heap)
    pieces = np.ones(len(counts), np.int64)
    for _ in range(extra):
        _, i = heapq.heappop(heap)
        pieces[i] += 1
        if pieces[i] < counts[i]:
            heapq.heappush(heap, (-float(costs[i] / pieces[i]), i))
    nth = np.arange(total) - np.repeat(np.cumsum(pieces) - pieces, pieces)
    size, larger = np.divmod(np.repeat(counts, pieces), np.repeat(pieces, pieces))
    return Plan(plan.order, size + (nth < larger))


def steps_of(planner: Planner, plan: Plan, replicas: int, shuffler: Shuffler) -> tuple[Plan, Ints]:
    """A row per step with each rank's batch, and the plan that those refer to.

    Batches that do not fill a step come last, and the ranks without one have -1 there.
    """
    costs = planner.costs(plan)
    mixed = shuffler.permutation(len(costs)) if shuffler else np.arange(len(costs))
    lined, lacking = mixed[descending(costs[mixed])], -len(costs) % replicas
    steps, last = np.split(lined, [len(costs) - len(costs) % replicas])
    steps = steps.reshape(-1, replicas)
    last = np.pad(last, (0, lacking), constant_values=-1).reshape(-1, replicas)
    uneven = costs[steps[:, 0]] > _EVEN * costs[steps].mean(1)
    if uneven.any() and planner.cost_decides:
        plan = _dealt_anew(planner, plan, costs, steps, uneven)
    if shuffler:
        # No rank may get the costliest batch of every step.
        turns = (np.arange(replicas) + shuffler.randint(replicas, size=(len(steps), 1))) % replicas
        steps = np.take_along_axis(steps, turns, 1)[shuffler.permutation(len(steps))]
    return plan, np.concatenate([steps, last])


def _dealt_anew(
    planner: Planner, plan: Plan, costs: Floats, steps: Ints, uneven: NDArray[np.bool_]
) -> Plan:
    """Deal out the samples of the uneven steps by size, unless that makes a step costlier.

    Changes `steps` to name the new batches, which come after the old ones.
    """
    starts, replicas = plan.starts(), steps.shape[1]
    dealt: list[Ints] = []
    for step in np.flatnonzero(uneven).tolist():
        batches: list[int] = steps[step].tolist()
        pool = np.concatenate([plan.order[starts[i] : starts[i] + plan.counts[i]] for i in batches])
        pool = pool[descending(planner.costs(Plan(pool, np.ones(len(pool), np.int64))))]
        rounds, turns = np.divmod(np.arange(len(pool)), replicas)
        to_and_fro = np.where(rounds % 2, replicas - 1 - turns, turns)
        hands = [pool[to_and_fro == rank] for rank in range(replicas)]
        trial = Plan(np.concatenate(hands), np.array(list(map(len, hands))))
        if planner.costs(trial).max() <= costs[batches[0]]:
            steps[step] = len(costs) + len(dealt) + np.arange(replicas)
            dealt += hands
    counts = np.array([*plan.counts.tolist(), *map(len, dealt)], np.int64)
    return Plan(np.concatenate([plan.order, *dealt]), counts)
