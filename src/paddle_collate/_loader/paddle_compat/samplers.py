"""What is known of Paddle's samplers, so that their order can be had or resumed without them."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Iterator, Sized
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..._compat.paddle import accumulation_steps, paddle
from ..._sampler.sampler import LengthBatchSampler
from ..checkpoint import Settings
from ..datasets import has_length, has_state
from ..position import SamplerState

# "plain" is in order or shuffled, over the whole dataset. "distributed" and "lengths" are fixed
# by their epoch, and one rank's state serves all ranks.
SamplerKind: TypeAlias = Literal["plain", "distributed", "lengths", "custom"]


class BatchSampler(Protocol):
    def __iter__(self) -> Iterator[Iterable[Any]]: ...


class Samplers:
    """A batch sampler, and the sampler inside it if it has one."""

    def __init__(self, batch_sampler: BatchSampler, dataset: Sized, replacing: bool) -> None:
        io, sizes = paddle().io, sample_sizes(batch_sampler)
        if sizes is not None and has_length(dataset) and len(sizes) != len(dataset):
            raise ValueError(
                f"the sampler has {len(sizes)} lengths, but the dataset has {len(dataset)} samples"
            )
        self.batch_sampler = batch_sampler
        inner: Any = getattr(batch_sampler, "sampler", None)
        self.both: tuple[Any, Any] = (batch_sampler, inner)
        stock = batch_sampler.__class__ is io.BatchSampler
        self.shuffled = (
            stock
            and inner.__class__ is io.RandomSampler
            and not (inner.replacement or inner.generator)
            and len(inner) == len(inner.data_source)
        )
        self.kind: SamplerKind = "custom"
        if self.shuffled or (stock and inner.__class__ is io.SequenceSampler):
            self.kind = "plain"
        elif batch_sampler.__class__ is io.DistributedBatchSampler:
            self.kind = "distributed"
        elif getattr(type(batch_sampler), "__iter__", None) is LengthBatchSampler.__iter__:
            self.kind = "lengths"
        # A sample may be replaced by any other only if the sampler is known to give them all.
        whole = self.kind == "lengths" or (self.kind == "plain" and inner.data_source is dataset)
        whole = whole or (self.kind == "distributed" and vars(batch_sampler)["dataset"] is dataset)
        self.with_spares = replacing and not whole
        # Paddle's own samplers draw all their random numbers for the first batch.
        self.draws_once = self.kind != "custom" or (
            stock and inner.__class__.__module__.startswith("paddle.")
        )

    def settings(self) -> Settings:
        """What a saved position depends on."""
        sampler = self.batch_sampler
        settings: dict[str, Any] = {
            "batch_size": getattr(sampler, "batch_size", None),
            "accumulation_steps": accumulation_steps(sampler),
            "drop_last": getattr(sampler, "drop_last", None),
            "shuffle": self.shuffled if self.kind == "plain" else getattr(sampler, "shuffle", None),
            "replicas": getattr(sampler, "nranks", 1),
            "sampler": self.kind,
        }
        plain = {k: v if isinstance(v, (int, str)) else None for k, v in settings.items()}
        return {**plain, **vars(sampler)["_settings"]} if self.kind == "lengths" else plain

    def slices(self) -> Iterator[range]:
        """Where a plain sampler cuts its indices."""
        outer, inner = self.both
        length, size = len(inner), outer.batch_size * accumulation_steps(outer)
        end = length - length % size if outer.drop_last else length
        return (range(start, min(start + size, end)) for start in range(0, end, size))

    def save(self) -> tuple[SamplerState, ...]:
        return tuple(map(_save, self.both))

    def epochs(self) -> list[int | None]:
        return list(map(_epoch, self.both))

    def restore(self, states: Iterable[SamplerState]) -> None:
        for sampler, saved in zip(self.both, states):
            if saved.epoch is not None:
                if hasattr(sampler, "set_epoch"):
                    sampler.set_epoch(saved.epoch)
                else:
                    sampler.epoch = saved.epoch
            if saved.state is not None:
                sampler.load_state_dict(copy.deepcopy(saved.state))


def sample_sizes(batch_sampler: object) -> NDArray[np.float64] | None:
    return vars(batch_sampler)["_sizes"] if isinstance(batch_sampler, LengthBatchSampler) else None


def budget(batch_sampler: object) -> float:
    own: Any = (
        vars(batch_sampler)["_settings"] if isinstance(batch_sampler, LengthBatchSampler) else {}
    )
    return float(own.get("budget") or math.inf)


def _epoch(sampler: object) -> int | None:
    epoch = getattr(sampler, "epoch", None)
    return epoch.__index__() if isinstance(epoch, (int, np.integer)) else None


def _save(sampler: object) -> SamplerState:
    state = copy.deepcopy(sampler.state_dict()) if has_state(sampler) else None
    return SamplerState(_epoch(sampler), state)
