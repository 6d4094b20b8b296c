"""Planning padded batches.

Samples of like size are lined up, and the line is cut into buckets of some batches each. A
bucket's batches are sized for its largest sample, so each epoch can shuffle it freely, and all
epochs have the same number of batches.
"""

from __future__ import annotations

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .plans import Floats, Ints, Plan, Shuffler, descending

# Two samples of a bucket of this many batches meet again once in as many epochs.
_BATCHES_PER_BUCKET = 16
_MOST_BUCKETS = 256
# How much more of a bucket may be padding than of its first batch. The first of these is taken
# that adds no more than _ADDED_PADDING to the whole epoch, or else the last.
_ALLOWANCES = (1.0, 0.2, 0.08, 0.04, 0.02)
_ADDED_PADDING = 0.015
# With this many batches, variety comes cheap enough for the last allowance to be left out.
_MANY_BATCHES = 1000


class _Bucket(NamedTuple):
    """A run of the line of samples, whose batches all have `batch_size`."""

    samples: int
    batch_size: int
    cost: float
    added_padding: float


class Buckets:
    """`sizes` has a row per sample. If `tight`, there are as few batches as can be found."""

    cost_decides = True

    def __init__(self, sizes: Floats, budget: float, batch_size: int, tight: bool) -> None:
        self._sizes, self._budget, self._batch_size = sizes, budget, batch_size
        estimate = max(sizes.prod(1).sum() / budget, len(sizes) / batch_size)
        self._line = _line_up(sizes, estimate)
        lined = sizes[self._line]
        most = max(_BATCHES_PER_BUCKET, int(estimate / _MOST_BUCKETS) if sizes.shape[1] == 1 else 0)
        buckets: list[_Bucket] = []
        allowances = _ALLOWANCES[:-1] if estimate > _MANY_BATCHES else _ALLOWANCES
        for allowance in (0.0,) if tight else allowances:
            buckets, start = [], 0
            while start < len(lined):
                buckets.append(self._bucket(lined[start:], 1 if tight else most, allowance))
                start += buckets[-1].samples
            added = sum(bucket.added_padding for bucket in buckets)
            if added <= _ADDED_PADDING * sum(bucket.cost for bucket in buckets):
                break
        counts = [[size] * (n // size) + [n % size] * (n % size > 0) for n, size, _, _ in buckets]
        self._counts = np.array([count for some in counts for count in some], np.int64)
        self.batches = len(self._counts)
        ends = np.cumsum([0, *(bucket.samples for bucket in buckets)])
        self._shuffled = [*_ties_across(lined, ends[1:-1]), *pairwise(ends.tolist())]

    def plan(self, shuffler: Shuffler, most: int) -> Plan:
        order = self._line.copy()
        if shuffler:
            for start, end in self._shuffled:
                shuffler.shuffle(order[start:end])
        return Plan(order, self._counts)

    def costs(self, plan: Plan) -> Floats:
        boxes: Floats = np.maximum.reduceat(self._sizes[plan.order], plan.starts()).prod(1)
        return boxes * plan.counts

    def _capacity(self, boxes: Floats) -> Ints:
        """How many samples fit in a batch that is padded to each of these boxes."""
        with np.errstate(divide="ignore", invalid="ignore"):
            fit = np.minimum(np.floor(self._budget / boxes), self._batch_size)
        return (fit - (fit * boxes > self._budget)).astype(np.int64)

    def _bucket(self, rest: Floats, most: int, allowance: float) -> _Bucket:
        """The longest run of whole batches at the start of `rest` that is not padded too much."""
        window = rest[: most * int(self._capacity(rest[:1].prod(1))[0])]
        boxes, samples = np.maximum.accumulate(window).prod(1), np.arange(1, len(window) + 1)
        capacity, costs = self._capacity(boxes), boxes * samples
        padding = 1 - np.cumsum(window.prod(1)) / np.maximum(costs, np.finfo(float).tiny)
        first = int(np.count_nonzero(samples <= capacity)) - 1
        whole = (samples % np.maximum(capacity, 1) == 0) | (samples == len(rest))
        fitting = np.flatnonzero(whole & (capacity > 0) & (padding <= padding[first] + allowance))
        last = int(fitting.max(initial=first))
        added = float((padding[last] - padding[first]) * costs[last])
        return _Bucket(last + 1, int(capacity[last]), float(costs[last]), added)


def _line_up(sizes: Floats, batches: float) -> Ints:
    """From the longest down. With several axes, to and fro in strips of the first ones."""
    count, axes = sizes.shape
    if axes == 1 or not count:
        return descending(sizes[:, 0])
    buckets = batches / min(max(batches / 64, 1), _BATCHES_PER_BUCKET)
    strips = max(math.ceil(buckets ** (1 / axes)), 1)
    places = [
        np.searchsorted(
            np.unique(np.sort(along)[np.arange(1, strips) * count // strips]), along, "right"
        )
        for along in (sizes[:, axis] for axis in range(axes - 1))
    ]
    strip: Ints = np.unique(
        np.ravel_multi_index(places, [strips] * len(places)), return_inverse=True
    )[1]
    return np.lexsort((-sizes[:, 0], np.where(strip % 2, 1, -1) * sizes[:, -1], -strip))


def _ties_across(lined: Floats, cuts: Ints) -> list[tuple[int, int]]:
    """The runs of equal samples that are cut: those may change buckets too."""
    changes = np.flatnonzero((lined[1:] != lined[:-1]).any(1)) + 1
    edges = np.concatenate([[0], changes, [len(lined)]])
    runs = np.unique(np.searchsorted(edges, cuts[~np.isin(cuts, changes)]))
    return list(zip(edges[runs - 1].tolist(), edges[runs].tolist()))
