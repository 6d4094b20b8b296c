"""How many of each epoch's indices a group gets."""

from __future__ import annotations

import heapq
from itertools import accumulate, pairwise


class Quotas:
    """Over any first epochs, a group has had its exact share, rounded up or down.

    Args:
        per_epoch: the number of indices in an epoch.
    """

    def __init__(self, weights: list[int], per_epoch: int) -> None:
        self._weights, self._total, self._per_epoch = weights, sum(weights), per_epoch
        self._has_rare = any(0 < weight * per_epoch < self._total for weight in weights)
        self._reached = 0, [0] * len(weights)

    def before(self, epoch: int) -> list[int]:
        """Each group's count in all epochs before that one. No count ever falls."""
        if not self._has_rare:
            twice, total = 2 * epoch * self._per_epoch, self._total
            ends = accumulate(self._weights, initial=0)
            rounded = [(twice * end + total) // (2 * total) for end in ends]
            return [end - start for start, end in pairwise(rounded)]
        # Rounding could take back a draw from a group that is due less than once an epoch.
        reached, counts = (
            self._reached if self._reached[0] <= epoch else (0, [0] * len(self._weights))
        )
        for later in range(reached + 1, epoch + 1):
            counts = self._topped_up(counts, later * self._per_epoch)
        self._reached = epoch, counts
        return counts

    def of(self, epoch: int) -> tuple[list[int], list[int]]:
        """The counts before it, and those in it."""
        before = self.before(epoch)
        reached, after = self._reached, self.before(epoch + 1)
        self._reached = reached  # the same epoch is often asked for again
        return before, [end - start for start, end in zip(before, after)]

    def _topped_up(self, earlier: list[int], draws: int) -> list[int]:
        """Each group gets what it is due, and what is left goes to those that are due next."""
        weights, total = self._weights, self._total
        counts = [max(count, draws * weight // total) for count, weight in zip(earlier, weights)]
        behind = (
            (-(-(count + 1) * total // weight), group)
            for group, (count, weight) in enumerate(zip(counts, weights))
            if count * total < draws * weight
        )
        for _, group in heapq.nsmallest(draws - sum(counts), behind):
            counts[group] += 1
        return counts
