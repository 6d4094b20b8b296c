"""`LengthBatchSampler`: its arguments, its epochs and its ranks."""

from __future__ import annotations

import math
import warnings
import zlib
from collections.abc import Iterable
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from .._errors import brief
from .._iterables import epoch_of
from .._kernels.operands import values_of
from .arguments import at_least, check_sampler, integer
from .by_length import Batching, LengthSplitter
from .layouts import Layout
from .plans import Floats
from .ranked import RankedSampler, ranks_of, unknown_rank


class LengthBatchSampler(RankedSampler):
    """A batch sampler that puts samples of like length together, so that little is padded.

    Over all ranks, each sample comes exactly once per epoch. Every rank takes the same number of
    steps.

    >>> sampler = LengthBatchSampler([9, 2, 8, 3, 2], budget=18)
    >>> sorted(map(sorted, sampler))
    [[0, 2], [1, 3, 4]]

    Args:
        lengths: one number per sample, or one row, such as (height, width).
        budget: the largest padded size of a batch: its samples times their padded box.
        batch_size: the most samples in a batch. Give this, `budget`, or both.
        packed: `budget` bounds the sum of the lengths instead, for `Concat`.
        rows: with `packed`, a batch is up to this many rows of `budget` each, for `Concat(rows=)`.
        multiple_of: lengths count as rounded up to a multiple of this, as `Pad` rounds them.
        sampler: batch the indices of this sampler's epoch, in place of all samples.
        shuffle: each epoch has other batches in another order. Otherwise, the costliest come first.
        seed: fixes those, together with the epoch. It must be the same on all ranks.
        drop_last: with `batch_size`, give only full batches and steps. Each epoch leaves out other
            samples.
        equal_steps: False lets some ranks take a step less, as suits evaluation.
        num_replicas: the number of ranks; by default, Paddle's data ranks.
        rank: this process's rank; by default, its data rank.

    Raises:
        ValueError: if a length is negative or not finite, if a sample exceeds the budget, or if
            the ranks cannot take the same number of steps.
    """

    def __init__(
        self,
        lengths: ArrayLike,
        *,
        budget: float | None = None,
        batch_size: int | None = None,
        packed: bool = False,
        rows: int | None = None,
        multiple_of: int = 1,
        sampler: Iterable[SupportsIndex] | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
        equal_steps: bool = True,
        num_replicas: int | None = None,
        rank: int | None = None,
    ) -> None:
        unknown = rank is None and unknown_rank(num_replicas)
        rank, replicas = ranks_of(num_replicas, rank)
        if unknown:  # no error, since one process may only want to know a cluster's steps
            warnings.warn(unknown, stacklevel=2)
        if budget is None and (packed or batch_size is None):
            raise ValueError(
                "packed=True needs a budget" if packed else "pass budget, batch_size or both"
            )
        if budget is not None and not 0 < budget < math.inf:
            raise ValueError(f"budget is {brief(budget)}, but must be a number above 0")
        if rows is not None and not packed:
            raise ValueError("rows needs packed=True")
        if drop_last and batch_size is None:
            raise ValueError("drop_last=True needs a batch_size, which says when a batch is full")
        if sampler is not None:
            check_sampler(sampler, replicas)
        sizes = _read_lengths(lengths)
        if packed and sizes.shape[1] > 1:
            raise ValueError("packed=True takes one length per sample, not a row")
        checksum = zlib.crc32(sizes.astype("<f8", copy=False).data.tobytes())
        if (multiple_of := at_least(1, "multiple_of", multiple_of, 1)) > 1:
            sizes = np.ceil(sizes / multiple_of) * multiple_of
        rows = None if rows is None else at_least(1, "rows", rows, 1)
        batch_size = None if batch_size is None else at_least(1, "batch_size", batch_size, 1)
        seed = integer("seed", seed)
        batching = Batching(float(budget or math.inf), bool(packed), rows, bool(shuffle), seed)
        layout = Layout(replicas, batch_size, bool(drop_last), bool(equal_steps))
        settings = {"lengths_checksum": checksum, "multiple_of": multiple_of}
        super().__init__(
            LengthSplitter(sizes, batching, sampler, layout, rank, settings), shuffle, seed
        )
        self._epoch, self._inner = 0, sampler if hasattr(sampler, "set_epoch") else None
        self._splitter.length(self.epoch)  # so that an epoch which cannot be planned raises now

    @property
    def epoch(self) -> int:
        """The epoch that comes next. It is that of `sampler`, if this has one that can be set."""
        shown = epoch_of(self._inner)
        return self._epoch if shown is None else shown

    @epoch.setter
    def epoch(self, epoch: int) -> None:  # pyright: ignore[reportIncompatibleVariableOverride]
        inner: Any = self._inner
        self._epoch = epoch
        if epoch_of(inner) not in (None, epoch):
            inner.set_epoch(epoch)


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
