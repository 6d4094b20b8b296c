"""What is known of Paddle's samplers, so that their order can be had or resumed without them."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Sized
from enum import Enum
from itertools import chain
from typing import Any, Protocol

from ..._compat.paddle import accumulation_steps, paddle
from ..._iterables import epoch_of
from ..._sampler.mixing import mix_of
from ..._sampler.ranked import RankedSampler, RankSplitter, splitter_of
from ..._sampler.sampler import LengthBatchSampler
from ..._sampler.substitutes import SubstitutePool
from ..checkpoint import Settings
from ..datasets import has_length, has_state
from ..position import SamplerState


class SamplerKind(Enum):
    """States hold these values."""

    PLAIN = "plain"  # in order or shuffled, over the whole dataset
    # These three are fixed by their epoch, and one rank's state serves all ranks.
    DISTRIBUTED = "distributed"
    LENGTHS = "lengths"
    SPLIT = "split"  # the loader's own, unless a user's sampler gives the order
    CUSTOM = "custom"


class BatchSampler(Protocol):
    def __iter__(self) -> Iterator[Iterable[Any]]: ...


class SamplerEpochs:
    """The epochs of a batch sampler and of the sampler inside it; None where one shows none."""

    def __init__(self, batch_sampler: object) -> None:
        self.both: tuple[Any, Any] = (batch_sampler, getattr(batch_sampler, "sampler", None))

    def exist(self) -> bool:
        return any(hasattr(each, "set_epoch") or epoch_of(each) is not None for each in self.both)

    def read(self, set_to: int | None = None) -> list[int | None]:
        """`set_to` stands in for the epoch of a sampler that was told it, but does not show it."""
        return [
            set_to if epoch is None and hasattr(sampler, "set_epoch") else epoch
            for sampler, epoch in zip(self.both, map(epoch_of, self.both))
        ]

    def baseline(self) -> list[int | None]:
        """An `epoch` without a `set_epoch` may count anything, so only a rise requests an epoch."""
        return [None if hasattr(each, "set_epoch") else epoch_of(each) for each in self.both]

    def set_epoch(self, epoch: int) -> None:
        for sampler in reversed(self.both):
            if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(epoch)

    def assign(self, epochs: Iterable[int | None]) -> None:
        """Changes the attributes alone where it can, since `set_epoch` may do more than that."""
        for sampler, epoch in zip(self.both, epochs):
            if epoch is not None and epoch_of(sampler) not in (None, epoch):
                try:
                    sampler.epoch = epoch
                except AttributeError:  # a property
                    if hasattr(sampler, "set_epoch"):
                        sampler.set_epoch(epoch)


class Samplers:
    """A batch sampler, and the sampler inside it if it has one; `both` has the two in that order.

    `kind` says how an epoch's order is had again. That of a known class is computed from the epoch
    and the seed. That of any other is replayed, and compared with a checksum.
    """

    def __init__(self, batch_sampler: BatchSampler, dataset: Sized, replacing: bool) -> None:
        io = paddle().io
        self.batch_sampler = batch_sampler
        self.epochs = SamplerEpochs(batch_sampler)
        self.both = self.epochs.both
        inner = self.both[1]
        splitter = splitter_of(batch_sampler) if isinstance(batch_sampler, RankedSampler) else None
        if has_length(dataset):
            if splitter:
                splitter.check_length(len(dataset))
            if mix := mix_of(inner):
                mix.check_length(len(dataset), "the dataset has")
        stock = batch_sampler.__class__ is io.BatchSampler
        self.shuffled = (
            stock
            and inner.__class__ is io.RandomSampler
            and not (inner.replacement or inner.generator)
            and len(inner) == len(inner.data_source)
        )
        draws = getattr(type(batch_sampler), "__iter__", None)
        self.splitter: RankSplitter | None = splitter if draws is RankedSampler.__iter__ else None
        self.kind = SamplerKind.CUSTOM
        if self.shuffled or (stock and inner.__class__ is io.SequenceSampler):
            self.kind = SamplerKind.PLAIN
        elif batch_sampler.__class__ is io.DistributedBatchSampler:
            self.kind = SamplerKind.DISTRIBUTED
        elif self.splitter and not self.splitter.is_replayed:
            by_length = isinstance(batch_sampler, LengthBatchSampler)
            self.kind = SamplerKind.LENGTHS if by_length else SamplerKind.SPLIT
        is_paddles = inner.__class__.__module__.startswith("paddle.")
        # Paddle's own samplers draw all their random numbers for the first batch.
        self.draws_once = self.kind is not SamplerKind.CUSTOM or (stock and is_paddles)
        self.substitutes = SubstitutePool()
        if replacing:
            self.substitutes = self._substitutes(
                draws, draws is io.BatchSampler.__iter__ and is_paddles
            )
        self.needs_nearby = replacing and not self.substitutes.are_known

    def _substitutes(self, draws: object, mixes_freely: bool) -> SubstitutePool:
        """A sample may be replaced by any other only if the sampler is known to give them all."""
        outer, inner = self.both
        if self.kind is SamplerKind.PLAIN:
            return SubstitutePool(len(inner))
        if draws is paddle().io.DistributedBatchSampler.__iter__:
            return SubstitutePool(len(outer.dataset))
        if self.splitter:
            return self.splitter.substitutes()
        if draws is paddle().io.BatchSampler.__iter__ and (mix := mix_of(inner)):
            return SubstitutePool(groups=mix.groups)
        return SubstitutePool(mixes_freely=mixes_freely)

    def length(self) -> int | None:
        """The number of batches, if the sampler tells it."""
        try:
            return len(self.both[0])
        except (TypeError, NotImplementedError, AttributeError):  # as from Paddle's base classes
            return None

    def settings(self) -> Settings:
        """What a saved position depends on."""
        if self.splitter:
            return {"sampler": self.kind.value, **self.splitter.settings()}
        sampler = self.batch_sampler
        settings: dict[str, Any] = {
            "batch_size": getattr(sampler, "batch_size", None),
            "accumulation_steps": accumulation_steps(sampler),
            "drop_last": getattr(sampler, "drop_last", None),
            "shuffle": self.shuffled
            if self.kind is SamplerKind.PLAIN
            else getattr(sampler, "shuffle", None),
            "replicas": getattr(sampler, "nranks", 1),
            "sampler": self.kind.value,
        }
        return {k: v if isinstance(v, (int, str)) else None for k, v in settings.items()}

    def slices(self) -> Iterator[range]:
        """Where a plain sampler cuts its indices."""
        outer, inner = self.both
        length, size = len(inner), outer.batch_size * accumulation_steps(outer)
        end = length - length % size if outer.drop_last else length
        return map(range, range(0, end, size), chain(range(size, end, size), [end]))

    def save(self, set_to: int | None) -> tuple[SamplerState, ...]:
        return tuple(
            SamplerState(epoch, copy.deepcopy(sampler.state_dict()) if has_state(sampler) else None)
            for sampler, epoch in zip(self.both, self.epochs.read(set_to))
        )

    def restore(self, states: Iterable[SamplerState]) -> None:
        for sampler, saved in zip(self.both, states):
            if saved.epoch is not None:
                if hasattr(sampler, "set_epoch"):
                    sampler.set_epoch(saved.epoch)
                else:
                    sampler.epoch = saved.epoch
            if saved.state is not None:
                sampler.load_state_dict(copy.deepcopy(saved.state))
