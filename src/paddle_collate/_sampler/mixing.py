"""The order of one epoch of a mix.

A group's draws divide the epoch into equal spans, and each falls at a random time within its own.
The order is that of the times. At any time, each group is within one draw of its share, so a
position can be found from the draws near it alone. Saved states rely on this order.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._rng import derive
from .groups import Groups
from .orders import IndexOrder
from .permutation import key_of, permute, scrambled
from .plans import Ints
from .quotas import Quotas


class Mix:
    """A `MixSampler`'s arguments. With an epoch's number, they fix that epoch's order."""

    def __init__(self, groups: Groups, length: int, seed: int) -> None:
        self.groups, self.length, self.seed = groups, length, seed
        self.quotas = Quotas(groups.weights, length)
        self.checksum = derive(groups.checksum(), length, seed)

    def check_length(self, length: int, what: str) -> None:
        if (own := self.groups.samples) != length:
            given = "sizes add up to" if self.groups.members is None else "labels number"
            raise ValueError(f"the MixSampler's {given} {own:,}, but {what} {length:,}")


class MixedOrder(IndexOrder):
    """One epoch of a mix. Making it costs time for each group, but none for each sample."""

    def __init__(self, mix: Mix, epoch: int) -> None:
        super().__init__(mix.length)
        before, counts = mix.quotas.of(epoch)
        active, groups = np.flatnonzero(counts), mix.groups
        self._groups, self.overhead = groups, 4 * len(active)
        self._counts = np.array(counts, np.int64)[active]
        self._sizes, self._starts = groups.sizes[active], groups.starts[active]
        # A group is gone through again and again, and each pass is shuffled anew.
        done = [divmod(before[g], size) for g, size in zip(active.tolist(), self._sizes.tolist())]
        passes = np.array([whole % 2**64 for whole, _ in done], np.uint64)
        self._done = np.array([rest for _, rest in done], np.int64)
        numbers = scrambled(active)
        self._pass_keys = scrambled(numbers + key_of(derive(mix.seed, "passes"))) + passes
        self._time_keys = scrambled(numbers + key_of(derive(mix.seed, epoch, "times")))

    def runs(self, starts: Ints, size: int) -> Ints:
        span = int(starts[-1] - starts[0]) + size
        if span < len(starts) * (size + self.overhead):  # they are so close that one run is quicker
            wanted = super().runs(starts - starts[0], size).ravel()
            group, draw = (each[wanted] for each in self._draws(starts[:1], span))
        else:
            group, draw = self._draws(starts, size)
        sizes = self._sizes[group]
        passes, place = np.divmod(self._done[group] + draw, sizes)
        keys = scrambled(self._pass_keys[group] + passes.astype(np.uint64))
        places = self._starts[group] + permute(place, sizes, keys)
        return self._groups.indices(places).reshape(len(starts), size)

    def _draws(self, starts: Ints, size: int) -> tuple[Ints, Ints]:
        """For each position of those runs: its group, and which of that group's draws it is."""
        counts, margin = self._counts, len(self._counts) + 1
        shares = counts / self.length
        passed = (np.maximum(starts - margin, 0)[:, None] * shares).astype(np.int64)
        widths = np.ceil((size + 2 * margin) * shares).astype(np.int64) + 2
        groups: Ints = np.arange(len(counts), dtype=np.int64).repeat(widths)
        draws: Any = passed[:, groups] + (
            np.arange(len(groups)) - (widths.cumsum() - widths)[groups]
        )
        within = scrambled(self._time_keys[groups] + draws.astype(np.uint64)) >> np.uint64(11)
        times = (draws + within * 2.0**-53) / counts[groups]
        times[draws >= counts[groups]] = np.inf
        wanted = super().runs(starts - passed.sum(1), size)
        chosen = np.take_along_axis(np.argsort(times, 1, "stable"), wanted, 1)
        return groups[chosen].ravel(), np.take_along_axis(draws, chosen, 1).ravel()


class HasMix:
    """What a `MixSampler` shows to the modules that read its order at any position."""

    _mix: Mix
    epoch: int

    def __iter__(self) -> Iterator[int]:
        """The indices of the coming epoch. The next call gives the epoch after it."""
        order = MixedOrder(self._mix, self.epoch)
        self.epoch += 1
        return iter(order)


def mix_of(sampler: object) -> Mix | None:
    """None for any other sampler, and for a subclass that draws in a way of its own."""
    if isinstance(sampler, HasMix) and type(sampler).__iter__ is HasMix.__iter__:
        return sampler._mix  # pyright: ignore[reportPrivateUsage]
    return None
