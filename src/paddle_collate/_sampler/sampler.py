"""`LengthBatchSampler`: its arguments, its epochs and its ranks."""

from __future__ import annotations

import math
import operator
import sys
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._compat.paddle import data_ranks, paddle, splits_batches
from .._errors import brief
from .._kernels.operands import values_of
from .._rng import derive
from .buckets import Buckets
from .packing import Packer
from .plans import Floats, Planner, split_up, steps_of

if TYPE_CHECKING:
    from paddle.io import BatchSampler
else:
    BatchSampler = paddle().io.BatchSampler


class LengthBatchSampler(BatchSampler):
    """A batch sampler that puts samples of like length together, so that little is padded.

    Over all ranks, each sample comes exactly once per epoch. Every rank takes the same number of
    steps, in every epoch.

    >>> sampler = LengthBatchSampler([9, 2, 8, 3, 2], budget=18)
    >>> sorted(map(sorted, sampler))
    [[0, 2], [1, 3, 4]]

    Args:
        lengths: one number per sample, or one row, such as (height, width).
        budget: the largest padded size of a batch: its samples times their padded box.
        batch_size: the most samples in a batch. Give this, `budget`, or both.
        packed: `budget` bounds the sum of the lengths instead, for `Concat`.
        multiple_of: lengths count as rounded up to a multiple of this, as `Pad` rounds them.
        shuffle: each epoch has other batches in another order. Otherwise, the costliest come first.
        seed: fixes those, together with the epoch. It must be the same on all ranks.
        num_replicas: the number of ranks; by default, Paddle's data ranks.
        rank: this process's rank; by default, its data rank.

    Raises:
        ValueError: if a length is negative or not finite, if a sample exceeds the budget, or if
            the ranks cannot take the same number of steps.
    """

    epoch: int
    nranks: int
    local_rank: int

    def __init__(
        self,
        lengths: ArrayLike,
        *,
        budget: float | None = None,
        batch_size: int | None = None,
        packed: bool = False,
        multiple_of: int = 1,
        shuffle: bool = True,
        seed: int = 0,
        num_replicas: int | None = None,
        rank: int | None = None,
    ) -> None:
        ranks = data_ranks()
        self.nranks = _at_least(1, "num_replicas", num_replicas, ranks.replicas)
        self.local_rank = _at_least(0, "rank", rank, ranks.rank)
        if self.local_rank >= self.nranks:
            raise ValueError(f"rank is {self.local_rank}, but there are {self.nranks} replicas")
        if budget is None and (packed or batch_size is None):
            raise ValueError(
                "packed=True needs a budget" if packed else "pass budget, batch_size or both"
            )
        if budget is not None and not 0 < budget < math.inf:
            raise ValueError(f"budget is {brief(budget)}, but must be a number above 0")
        sizes = _read_lengths(lengths)
        checksum = zlib.crc32(sizes.astype("<f8", copy=False).data.tobytes())
        if (multiple_of := _at_least(1, "multiple_of", multiple_of, 1)) > 1:
            sizes = np.ceil(sizes / multiple_of) * multiple_of
        most = _at_least(1, "batch_size", batch_size, max(len(sizes), 1))
        self._planner = _planner(sizes, float(budget or math.inf), most, packed, self.nranks)
        self._sizes, self._seed = sizes, operator.index(seed)
        self._steps = -(-self._planner.batches // self.nranks)
        self._settings: dict[str, int | float | None] = {
            "lengths_checksum": checksum,
            "budget": budget and float(budget),
            "packed": bool(packed),
            "multiple_of": multiple_of,
            "sampler_seed": self._seed,
        }
        self._batch_size = batch_size and most
        vars(self).update(drop_last=False, shuffle=bool(shuffle))  # what Paddle's loops read
        self.epoch = 0

    @property
    def batch_size(self) -> int | None:  # type: ignore[override]  # pyright: ignore[reportIncompatibleVariableOverride]
        """The most samples in a batch, if that was given."""
        if splits_batches(sys._getframe(1)):  # pyright: ignore[reportPrivateUsage]
            raise TypeError(
                "shard_dataloader would replace this LengthBatchSampler with a sampler of its own. "
                "Pass it is_dataset_splitted=True, and give the sampler the num_replicas and rank "
                "of the mesh's data axis."
            )
        return self._batch_size

    def __len__(self) -> int:
        """The number of steps in an epoch."""
        return self._steps

    def __iter__(self) -> Iterator[list[int]]:
        """This rank's batches of the coming epoch. The next call gives the epoch after it."""
        epoch, total = self.epoch, self._steps * self.nranks
        self.epoch += 1
        if not total:
            return iter(())
        seed = divmod(derive(self._seed, epoch, "lengths"), 1 << 32)
        shuffler = np.random.RandomState(seed) if self.shuffle else None
        plan = self._planner.plan(shuffler, total)
        if len(plan.counts) < total:
            plan = split_up(plan, self._planner.costs(plan), total)
        if shuffler and self.nranks == 1:
            own = shuffler.permutation(total)
        else:
            plan, steps = steps_of(self._planner, plan, self.nranks, shuffler)
            own = steps[:, self.local_rank]
        starts: list[int] = plan.starts()[own].tolist()
        counts: list[int] = plan.counts[own].tolist()
        return (plan.order[start : start + n].tolist() for start, n in zip(starts, counts))

    def set_epoch(self, epoch: int) -> None:
        """Say which epoch comes next.

        Args:
            epoch: its number. Equal numbers give equal batches.
        """
        self.epoch = operator.index(epoch)


def _at_least(least: int, name: str, value: int | None, default: int) -> int:
    if value is not None and not hasattr(value, "__index__"):
        raise TypeError(f"{name} is {brief(value)}, but must be an integer")
    number = operator.index(default if value is None else value)
    if number < least:
        raise ValueError(f"{name} is {number}, but must be {least} or more")
    return number


def _read_lengths(lengths: Any) -> Floats:
    """A new array with a row per sample."""
    try:
        given = values_of(list(lengths) if hasattr(lengths, "__next__") else lengths)
    except ValueError:
        raise ValueError("the rows of lengths differ in size") from None
    if given.dtype.kind not in "iuf" or given.ndim not in (1, 2) or given.shape[1:] == (0,):
        raise (TypeError if given.dtype.kind not in "iuf" else ValueError)(
            f"lengths must hold one number or one row of numbers per sample, but has shape "
            f"{given.shape} and dtype {given.dtype}"
        )
    sizes = np.array(given if given.ndim == 2 else given[:, None], np.float64, order="C")
    if sizes.size and not 0 <= sizes.min() <= sizes.max() < math.inf:
        index = int(np.argmin(((sizes >= 0) & (sizes < math.inf)).all(1)))
        raise ValueError(
            f"lengths[{index}] is {given[index].tolist()}, but must be finite and not negative"
        )
    return sizes


def _planner(sizes: Floats, budget: float, batch_size: int, packed: bool, ranks: int) -> Planner:
    if packed and sizes.shape[1] > 1:
        raise ValueError("packed=True takes one length per sample, not a row")
    if (areas := sizes.prod(1)).max(initial=0) > budget:
        over = np.flatnonzero(areas > budget)
        raise ValueError(
            f"sample {over[0]} has size {areas[over[0]]:.15g}, which exceeds budget={budget:.15g}; "
            f"{len(over)} of {len(sizes)} samples do. Raise the budget, or truncate or leave out "
            "those samples."
        )
    for tight in (False, True):
        planner: Planner = (
            Packer(areas, budget, batch_size, tight)
            if packed
            else Buckets(sizes, budget, batch_size, tight)
        )
        if -(-planner.batches // ranks) * ranks <= len(sizes):
            return planner
    raise ValueError(
        f"{ranks} ranks cannot take the same number of steps: there are only {len(sizes)} samples, "
        "and none is repeated or dropped. Use fewer ranks, or allow larger batches."
    )
