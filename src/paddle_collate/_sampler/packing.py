"""Planning packed batches.

A pack begins with the longest sample left, takes samples at random, and is closed with the one or
two that fill it best. Only lengths are packed: of a large dataset, a scaled-down copy, whose packs
are then repeated. Each epoch deals the samples of a length to that length's places.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .plans import Floats, Ints, Plan, Shuffler, descending

_MOST_CLASSES = 2048
_CLASSES_PER_MEAN = 256  # so rounding up to a class leaves 0.2% of a pack empty
_PACKED_ONE_BY_ONE = 20_000
_FULL = 0.9995
_PAIRS_TRIED = 12
# With this many samples of a length, dealing them anew is variety enough.
_VARIED = 32


class _Packs(NamedTuple):
    places: Ints  # where the samples go, taken from the longest down
    counts: Ints


class Packer:
    """If `tight`, there are as few packs as can be found."""

    cost_decides = True

    def __init__(self, lengths: Floats, budget: float, batch_size: int, tight: bool) -> None:
        self._lengths, self._batch_size = lengths, batch_size
        self._line = descending(lengths)
        lined = lengths[self._line]
        starts = np.flatnonzero(np.diff(lined, prepend=math.inf))
        if len(starts) > _MOST_CLASSES:
            rounded = np.ceil(lined * (_CLASSES_PER_MEAN / lined.mean()))
            starts = np.flatnonzero(np.diff(rounded, prepend=math.inf))
        self._edges = np.append(starts, len(lined))
        # Classes are numbered from the shortest up. Each counts as long as its longest sample.
        self._sizes: list[float] = lined[starts][::-1].tolist()
        self._stock = np.diff(self._edges)[::-1]
        exact = all(size.is_integer() for size in self._sizes)
        self._budget = budget if exact else budget * (1 - 1e-12)  # sums of floats round
        self._packs = self._pack(None if tight else np.random.RandomState(0))
        self.batches = len(self._packs.counts)

    def plan(self, shuffler: Shuffler, most: int) -> Plan:
        line, packs = self._line.copy(), self._packs
        if shuffler:
            if len(line) < _VARIED * len(self._sizes):
                fresh = self._pack(shuffler)
                packs = fresh if len(fresh.counts) <= most else packs
            for start, end in pairwise(self._edges.tolist()):
                shuffler.shuffle(line[start:end])
        order = np.empty_like(line)
        order[packs.places] = line
        return Plan(order, packs.counts)

    def costs(self, plan: Plan) -> Floats:
        return np.add.reduceat(self._lengths[plan.order], plan.starts())

    def _pack(self, shuffler: Shuffler) -> _Packs:
        stock = self._stock.copy()
        classes, counts = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        while total := int(stock.sum()):
            # What does not divide by the scale is left for the next round.
            scale = max(min(total // _PACKED_ONE_BY_ONE, total // (4 * len(stock))), 1)
            packs = self._pack_one_by_one(stock // scale, shuffler)
            if scale > 1 and len(packs) > 1:
                packs.pop()  # the last is not full
            members = np.array([member for pack in packs for member in pack], np.int64)
            stock -= scale * np.bincount(members, minlength=len(stock))
            classes.append(np.tile(members, scale))
            counts.append(np.tile(list(map(len, packs)), scale))
        return _Packs(descending(np.concatenate(classes).astype(float)), np.concatenate(counts))

    def _pack_one_by_one(self, counts: Ints, shuffler: Shuffler) -> list[list[int]]:
        everything = np.repeat(np.arange(len(counts)), counts)
        left = _Stock(self._sizes, counts, shuffler.permutation(everything) if shuffler else None)
        closing = 2 * self._sizes[int(everything[len(everything) // 2])] if shuffler else math.inf
        slack = (1 - _FULL) * self._budget
        packs: list[list[int]] = []
        while left.sizes:
            pack = [left.take(left.classes[-1])]
            room = self._budget - self._sizes[pack[0]]
            while len(pack) < self._batch_size and left.sizes and left.sizes[0] <= room:
                member = left.at_random(room) if room > closing else None
                if member is None:
                    member = left.filling(room, slack)
                pack.append(left.take(member))
                room -= self._sizes[member]
            packs.append(pack)
        return packs


class RowPacker:
    """Batches of up to `rows` packs.

    Their samples follow each other pack by pack. Filling rows in that order needs no more rows.
    """

    cost_decides = False

    def __init__(
        self, lengths: Floats, budget: float, batch_size: int, tight: bool, rows: int
    ) -> None:
        self._rows = min(rows, batch_size)
        self._packer = Packer(lengths, budget, batch_size // self._rows, tight)
        self.batches = -(-self._packer.batches // self._rows)

    def plan(self, shuffler: Shuffler, most: int) -> Plan:
        packs = self._packer.plan(shuffler, most * self._rows)
        if shuffler:  # they come by their longest sample
            packs = packs.of(shuffler.permutation(len(packs.counts)))
        firsts = np.arange(0, len(packs.counts), self._rows)
        return Plan(packs.order, np.add.reduceat(packs.counts, firsts))

    def costs(self, plan: Plan) -> Floats:
        return self._packer.costs(plan)


class _Stock:
    """The lengths that are still to be packed."""

    def __init__(self, sizes: list[float], counts: Ints, shuffled: Ints | None) -> None:
        self._size_of = sizes
        self._stock: list[int] = counts.tolist()
        self._drawn: list[int] = [] if shuffled is None else shuffled.tolist()
        self.classes: list[int] = np.flatnonzero(counts).tolist()
        self.sizes = [sizes[each] for each in self.classes]

    def take(self, member: int) -> int:
        self._stock[member] -= 1
        if not self._stock[member]:
            at = bisect_right(self.classes, member) - 1
            del self.classes[at], self.sizes[at]
        return member

    def at_random(self, room: float) -> int | None:
        """The next draw, unless it would leave a gap that nothing fits in."""
        while self._drawn:
            if self._stock[member := self._drawn.pop()]:
                return member if self._size_of[member] + self.sizes[0] <= room else None
        return None

    def filling(self, room: float, slack: float) -> int:
        """The longest that fits; or if that leaves a gap, the first of two that leave less."""
        sizes, fitting = self.sizes, bisect_right(self.sizes, room)
        best, gap = fitting - 1, room - sizes[fitting - 1]
        if self._drawn and gap < sizes[0]:
            halves = bisect_right(sizes, room / 2)
            for at in range(halves - 1, -1, -max(halves // _PAIRS_TRIED, 1)):
                if gap <= slack:
                    break
                rest = room - sizes[at]
                if (left := rest - sizes[bisect_right(sizes, rest) - 1]) < gap:
                    best, gap = at, left
        return self.classes[best]
