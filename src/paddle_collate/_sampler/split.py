"""The batch sampler that a loader makes, to split one order over ranks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence, Sized
from functools import partial
from itertools import count, islice
from typing import Any

from .._iterables import epoch_of
from .._rng import derive
from .foreign import SharedDraws
from .layouts import Layout, Steps, Stint, ended, too_many_steps
from .mixing import MixedOrder, mix_of
from .orders import IndexOrder, Shuffled
from .ranked import RankedSampler, RankSplitter, Schedule
from .substitutes import SubstitutePool

_DRAWN_AT_ONCE = 256  # since switching generators costs as much as drawing that many


class SplitSampler(RankedSampler):
    """The order is that of `sampler`, or else of the whole dataset."""

    def __init__(
        self, dataset: Sized, sampler: Any, shuffle: bool, seed: int, layout: Layout, rank: int
    ) -> None:
        super().__init__(_OrderSplitter(dataset, sampler, shuffle, layout, rank), shuffle, seed)
        self.sampler, self.epoch = sampler, 0

    def set_epoch(self, epoch: int) -> None:
        super().set_epoch(epoch)
        inner: Any = self.sampler
        if hasattr(inner, "set_epoch") and epoch_of(inner) != epoch:
            inner.set_epoch(epoch)


class _OrderSplitter(RankSplitter):
    """Cuts one order of single indices into steps, and each step into the ranks' batches."""

    def __init__(
        self, dataset: Sized, sampler: Any, shuffle: bool, layout: Layout, rank: int
    ) -> None:
        super().__init__(layout, rank)
        self._dataset, self.sampler, self._shuffle = dataset, sampler, bool(shuffle)
        self._mix = mix_of(sampler)
        self.is_replayed = sampler is not None and not self._mix

    def schedule(self, epoch: int, stints: Sequence[Stint], seed: int) -> Schedule:
        seed = derive(seed, epoch, "order")
        if self.is_replayed:
            return ReplayedSchedule(self.sampler, seed, stints, self.rank)
        if self._mix:
            mixed = partial(MixedOrder, self._mix, self.sampler.epoch)
            return _OrderSchedule(self._mix.length, mixed, stints, self.rank)
        length = len(self._dataset)
        order = partial(Shuffled, length, seed) if self._shuffle else partial(IndexOrder, length)
        return _OrderSchedule(length, order, stints, self.rank)

    def begin(self) -> None:
        if self._mix:
            self.sampler.epoch += 1

    def settings(self) -> dict[str, Any]:
        return {"split": True, "shuffle": self._shuffle, "mix": self._mix and self._mix.checksum}

    def substitutes(self) -> SubstitutePool:
        if self._mix:
            return SubstitutePool(groups=self._mix.groups)
        return (
            SubstitutePool(mixes_freely=True)
            if self.is_replayed
            else SubstitutePool(len(self._dataset))
        )


class _SplitSchedule(Schedule):
    def __init__(self, stints: Sequence[Stint], rank: int) -> None:
        self._stints, self._rank = stints, rank
        self._layout, self._first = stints[-1]

    def _length(self) -> int:
        raise NotImplementedError

    def _last_stint(self) -> tuple[int, Steps]:
        """The position in the order at which it begins, and its steps."""
        taken, length = 0, self._length()
        for layout, done in ended(self._stints):
            if done > len(steps := layout.steps(length - taken)):
                raise too_many_steps()
            taken += steps.samples_in(done)
        return taken, self._layout.steps(length - taken)

    def steps(self) -> int:
        return self._first + len(self._last_stint()[1])

    def own_steps(self) -> int:
        last = self._last_stint()[1].last
        return self.steps() - bool(last and not self._layout.share(last[-1], self._rank))


class _OrderSchedule(_SplitSchedule):
    """It reads only this rank's positions, so any step is as near as the first.

    The order is made only for the batches, since that of a mix costs time for each group.
    """

    def __init__(
        self, length: int, order: Callable[[], IndexOrder], stints: Sequence[Stint], rank: int
    ) -> None:
        super().__init__(stints, rank)
        self._samples, self._make_order = length, order

    def _length(self) -> int:
        return self._samples

    def batches(self, first: int) -> Iterator[list[int]]:
        (taken, steps), layout, done = self._last_stint(), self._layout, first - self._first
        order, own = self._make_order(), layout.share(steps.size, self._rank)
        starts = range(taken, taken + steps.full * steps.size, steps.size)[done:]
        yield from order.batches(
            range(starts.start + own.start, starts.stop + own.start, steps.size), len(own)
        )
        for step in range(max(done, steps.full), len(steps)):
            if own := layout.share(steps.last[step - steps.full], self._rank):
                start = taken + steps.samples_in(step) + own.start
                yield order.run(start, len(own)).tolist()


class ReplayedSchedule(_SplitSchedule):
    """Of a user's sampler, which can only be read from its start, and may have no end."""

    def __init__(self, sampler: Any, seed: int, stints: Sequence[Stint], rank: int) -> None:
        super().__init__(stints, rank)
        self._sampler, self._seed = sampler, seed

    def _length(self) -> int:
        return len(self._sampler)

    def whole_steps(self) -> Iterator[tuple[list[Any], list[Any]]]:
        """From the epoch's start: all ranks' indices, and this rank's, which may be none."""
        draws, held, has_more = SharedDraws(self._sampler, self._seed), list[Any](), True
        for layout, done in [*ended(self._stints), (self._layout, None)]:
            for _ in islice(count(), done):
                if has_more and len(held) < 2 * layout.full_step:
                    held += (more := draws.take(asked := max(2 * layout.full_step, _DRAWN_AT_ONCE)))
                    has_more = len(more) == asked
                if not (size := layout.next_step(len(held))):
                    break
                step, held = held[:size], held[size:]
                own = layout.share(size, self._rank)
                yield step, step[own.start : own.stop]

    def batches(self, first: int) -> Iterator[list[Any]]:
        return (own for _, own in islice(self.whole_steps(), first, None) if own)
