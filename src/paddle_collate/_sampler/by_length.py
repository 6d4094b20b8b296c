"""Planning the steps of `LengthBatchSampler`'s epochs, and of what a resumed one has left."""

from __future__ import annotations

import functools
import math
import weakref
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._errors import brief
from .._iterables import epoch_of
from .._rng import derive
from .buckets import Buckets
from .foreign import SharedDraws
from .layouts import Layout, Stint, ended, too_many_steps, unequal_steps
from .mixing import MixedOrder, mix_of
from .packing import Packer, RowPacker
from .permutation import key_of, permute
from .plans import Floats, Ints, Plan, Planner, split_up, steps_of
from .ranked import RankSplitter, Schedule
from .substitutes import SubstitutePool


class Batching(NamedTuple):
    """The arguments that decide the batches, apart from the lengths and the layout."""

    budget: float
    packed: bool
    rows: int | None
    shuffle: bool
    seed: int


class _RankPlan(NamedTuple):
    """An epoch's batches, and which rank takes which at each step."""

    plan: Plan
    steps: Ints  # a row for each, with each rank's batch of the plan, or -1 for none

    def handed_out(self, steps: int) -> Ints:
        batches = self.steps[:steps].ravel()
        return self.plan.of(batches[batches >= 0]).order


@dataclass(eq=False)
class _UnderWay:
    """An iterator holds one, so a weak reference to it tells whether its epoch still runs."""

    steps: int


class LengthSplitter(RankSplitter):
    """`sizes` has a row for each sample of the dataset. `sampler` says which of them come."""

    def __init__(
        self,
        sizes: Floats,
        batching: Batching,
        sampler: Any,
        layout: Layout,
        rank: int,
        settings: dict[str, Any],
    ) -> None:
        super().__init__(layout, rank)
        self._sizes, self._batching, self.sampler = sizes, batching, sampler
        self._mix, self._settings = mix_of(sampler), settings
        self._drawn: tuple[int, Ints] | None = None
        self._planned: tuple[object, _RankPlan] | None = None
        self._planner: Planner | None = None  # if all epochs have the same samples
        self._under_way: list[weakref.ref[_UnderWay]] = []
        if self._mix:
            self._mix.check_length(len(sizes), "the lengths number")
        if self._mix or sampler is None:
            self._check_budget(self._mix.groups.drawn() if self._mix else None)
        if sampler is None and not layout.drop_last:
            self._planner = self._planner_of(sizes, layout)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_under_way": []}

    def schedule(self, epoch: int, stints: Sequence[Stint], seed: int) -> Schedule:
        deal = functools.partial(self._rank_plan, epoch, stints)
        if self._planner and list(stints) == [Stint(self.layout)]:
            batches = _batches_for(self._planner, self.layout)
        else:
            batches = int(np.count_nonzero(deal().steps >= 0))
        return _LengthSchedule(deal, batches, stints[-1], self.rank)

    def hold(self, epoch: int) -> object:
        if self.sampler is None:  # all epochs have one length
            return None
        under_way = _UnderWay(super().length(epoch))
        self._under_way = [*(each for each in self._under_way if each()), weakref.ref(under_way)]
        return under_way

    def length(self, next_epoch: int) -> int:
        under_way = next(filter(None, (each() for each in reversed(self._under_way))), None)
        return under_way.steps if under_way else super().length(next_epoch)

    def settings(self) -> dict[str, Any]:
        batching = self._batching
        return self._settings | {
            "batch_size": self.layout.batch_size,
            "shuffle": batching.shuffle,
            "budget": None if batching.budget == math.inf else batching.budget,
            "packed": batching.packed,
            "rows": batching.rows,
            "sampler_seed": batching.seed,
            "inner_sampler": self.sampler is not None or None,
            "mix": self._mix and self._mix.checksum,
        }

    def substitutes(self) -> SubstitutePool:
        length = len(self._sizes) if self.sampler is None else None
        groups = self._mix.groups if self._mix else None
        return SubstitutePool(
            length, self._sizes, self._batching.budget, self._batching.packed, groups
        )

    def check_length(self, length: int) -> None:
        if len(self._sizes) != length:
            raise ValueError(
                f"the sampler has {len(self._sizes)} lengths, but the dataset has {length} samples"
            )

    def checksum(self, epoch: int) -> int | None:
        if self.sampler is None or self._mix:
            return None
        return _checksum_of(self._samples(epoch))

    def find(self, epoch: int, checksum: int, undo: Callable[[], None]) -> bool:
        """A sampler whose order depends on its earlier epochs is taken through those."""
        reached = self._drawn[0] if self._drawn else -1
        if self.checksum(epoch) == checksum:
            return True
        undo()
        self._drawn = self._planned = None
        for earlier in range(reached + 1, epoch + 1):
            # Any epoch may match: a sampler whose generator `undo` cannot reset is one ahead.
            if _checksum_of(samples := self._draw(earlier)) == checksum:
                self._drawn = epoch, samples
                return True
        return False

    def _samples(self, epoch: int) -> Ints:
        """A user's sampler is read only once for an epoch, however often that is asked for."""
        if self._mix:
            return MixedOrder(self._mix, epoch).run(0, self._mix.length)
        if self.sampler is None:
            return np.arange(len(self._sizes), dtype=np.int64)
        if not self._drawn or self._drawn[0] != epoch:
            self._drawn = epoch, self._draw(epoch)
        return self._drawn[1]

    def _draw(self, epoch: int) -> Ints:
        sampler, count = self.sampler, len(self._sizes)
        if hasattr(sampler, "set_epoch") and epoch_of(sampler) != epoch:
            sampler.set_epoch(epoch)
        drawn = SharedDraws(sampler, derive(self._batching.seed, epoch, "order")).take()
        if hasattr(sampler, "set_epoch") and epoch_of(sampler) not in (None, epoch):
            sampler.set_epoch(epoch)  # it has moved on, but this may be only a call of len()
        for index in drawn:
            if not (hasattr(index, "__index__") and 0 <= index < count):
                raise ValueError(f"the sampler gives {brief(index)}, but there are {count} lengths")
        indices = np.array(list(map(int, drawn)), np.int64)
        self._check_budget(indices)
        return indices

    def _rank_plan(self, epoch: int, stints: Sequence[Stint]) -> _RankPlan:
        """The last stint, in the dataset's indices."""
        purpose = epoch, tuple(stints)
        if self._planned and self._planned[0] == purpose:
            return self._planned[1]
        samples = self._samples(epoch)
        for nth, (layout, done) in enumerate(ended(stints)):
            if done > len((earlier := self._split(samples, layout, epoch, nth)).steps):
                raise too_many_steps()
            samples = np.delete(samples, earlier.handed_out(done))
        plan, steps = self._split(samples, stints[-1].layout, epoch, len(stints) - 1)
        if self.sampler is not None or len(stints) > 1:
            plan = Plan(samples[plan.order], plan.counts)
        self._planned = purpose, _RankPlan(plan, steps)
        return self._planned[1]

    def _split(self, samples: Ints, layout: Layout, epoch: int, stint: int) -> _RankPlan:
        """Its plan holds positions in `samples`."""
        planner, kept = self._planner if not stint and layout == self.layout else None, None
        if layout.drop_last:
            kept = self._kept(len(samples), layout, epoch)
        if planner is None:
            planner = self._planner_of(
                self._sizes[samples if kept is None else samples[kept]], layout
            )
        if not (total := _batches_for(planner, layout)):
            return _RankPlan(
                Plan(samples[:0], samples[:0]), samples[:0].reshape(0, layout.replicas)
            )
        seed = derive(self._batching.seed, epoch, "lengths", *[stint] * bool(stint))
        shuffler = np.random.RandomState(divmod(seed, 1 << 32)) if self._batching.shuffle else None
        plan = planner.plan(shuffler, total)
        if len(plan.counts) < total:
            plan = split_up(plan, planner.costs(plan), total)
        if shuffler and layout.replicas == 1:
            steps = shuffler.permutation(total)[:, None]
        else:
            plan, steps = steps_of(planner, plan, layout.replicas, shuffler)
        return _RankPlan(plan if kept is None else Plan(kept[plan.order], plan.counts), steps)

    def _kept(self, count: int, layout: Layout, epoch: int) -> Ints:
        """The positions that fill whole steps. The others take turns, from epoch to epoch."""
        positions, rest = np.arange(count, dtype=np.int64), count % layout.full_step
        if not rest:
            return positions
        turn = (positions[:rest] + epoch * rest % count) % count
        key = key_of(derive(self._batching.seed, "left out"))
        return np.delete(positions, permute(turn, np.array([count], np.int64), key))

    def _planner_of(self, sizes: Floats, layout: Layout) -> Planner:
        budget, packed, rows, _, _ = self._batching
        most = layout.batch_size or max(len(sizes), 1) * (rows or 1)
        if layout.drop_last:
            return Buckets(sizes, math.inf, most, tight=False)
        for tight in (False, True):
            planner: Planner
            if rows:
                planner = RowPacker(sizes[:, 0], budget, most, tight, rows)
            elif packed:
                planner = Packer(sizes[:, 0], budget, most, tight)
            else:
                planner = Buckets(sizes, budget, most, tight)
            if _batches_for(planner, layout) <= len(sizes):
                return planner
        why = f"{len(sizes)} samples are too few to give each rank as many batches"
        raise unequal_steps(layout.replicas, why, can_drop=layout.batch_size is not None)

    def _check_budget(self, samples: Ints | None) -> None:
        sizes = self._sizes if samples is None else self._sizes[samples]
        budget, areas = self._batching.budget, sizes.prod(1)
        if areas.max(initial=0) > budget:
            over = np.flatnonzero(areas > budget)
            index = over[0] if samples is None else samples[over[0]]
            raise ValueError(
                f"sample {index} has size {areas[over[0]]:.15g}, which exceeds "
                f"budget={budget:.15g}; {len(over)} of {len(areas)} samples do. Raise the budget, "
                "or truncate or leave out those samples."
            )
        if self.layout.drop_last and (count := self.layout.batch_size):
            largest = sizes.max(0, initial=0).prod()
            if largest * -(-count // (self._batching.rows or 1)) > budget:
                raise ValueError(
                    f"drop_last=True gives only batches of {count}, but so many samples of size "
                    f"{largest:.15g} exceed the budget. Leave out the budget or drop_last."
                )


def _checksum_of(samples: Ints) -> int:
    return zlib.crc32(samples.astype("<i8").data)


def _batches_for(planner: Planner, layout: Layout) -> int:
    """Over all ranks."""
    return planner.batches + (-planner.batches % layout.replicas if layout.equal_steps else 0)


class _LengthSchedule(Schedule):
    """The batches are planned only when they are needed, if their number is known without."""

    def __init__(
        self, deal: Callable[[], _RankPlan], batches: int, stint: Stint, rank: int
    ) -> None:
        self._deal, self._batches, self._rank = deal, batches, rank
        self._layout, self._first = stint

    def steps(self) -> int:
        return self._first + len(self._layout.share(self._batches, 0))

    def own_steps(self) -> int:
        return self._first + len(self._layout.share(self._batches, self._rank))

    def batches(self, first: int) -> Iterator[list[int]]:
        plan, steps = self._deal()
        own = steps[first - self._first : self.own_steps() - self._first, self._rank]
        starts: list[int] = plan.starts()[own].tolist()
        counts: list[int] = plan.counts[own].tolist()
        return (plan.order[start : start + n].tolist() for start, n in zip(starts, counts))
