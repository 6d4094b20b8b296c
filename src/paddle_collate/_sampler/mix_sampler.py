"""`MixSampler`: its arguments and its epochs."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, SupportsFloat, SupportsIndex, overload

from .._compat.paddle import paddle
from .arguments import at_least
from .groups import MOST_SAMPLES, groups_of_labels, groups_of_sizes
from .mixing import Mix, MixedOrder

if TYPE_CHECKING:
    from paddle import Tensor
    from paddle.io import Sampler

    _Sampler = Sampler[int]
else:
    _Sampler = paddle().io.Sampler


class MixSampler(_Sampler):
    """A sampler of single indices that mixes sources or balances classes, in exact shares.

    Each group is spread evenly through the epoch, and is drawn without replacement, across epochs
    too. The order depends only on the arguments and the epoch, so it is the same on all ranks.

    >>> sampler = MixSampler(sizes=[2, 100], weights=[0.4, 0.6], num_samples=10)
    >>> sorted(index for index in sampler if index < 2)
    [0, 0, 1, 1]

    Args:
        sizes: those of consecutive groups, such as the parts of a `ConcatDataset`.
        labels: each sample's group. Give this or `sizes`.
        weights: the groups' shares, in any unit: a sequence for `sizes`, and a mapping for
            `labels`. By default they are equal.
        num_samples: the indices in an epoch. By default, as many as there are samples.
        seed: fixes the order, together with the epoch. It must be the same on all ranks.

    Raises:
        ValueError: if a weight is negative or not finite, or is for a group without samples.
    """

    epoch: int

    @overload
    def __init__(
        self,
        *,
        sizes: Iterable[SupportsIndex],
        labels: None = None,
        weights: Iterable[SupportsFloat] | None = None,
        num_samples: int | None = None,
        seed: int = 0,
    ) -> None: ...
    @overload
    def __init__(
        self,
        *,
        sizes: None = None,
        labels: Iterable[Hashable] | Tensor,
        weights: Mapping[Any, SupportsFloat] | None = None,
        num_samples: int | None = None,
        seed: int = 0,
    ) -> None: ...
    def __init__(
        self,
        *,
        sizes: object = None,
        labels: object = None,
        weights: object = None,
        num_samples: int | None = None,
        seed: int = 0,
    ) -> None:
        if (sizes is None) == (labels is None):
            raise ValueError("pass either sizes or labels")
        groups = (
            groups_of_labels(labels, weights) if sizes is None else groups_of_sizes(sizes, weights)
        )
        if (length := at_least(1, "num_samples", num_samples, groups.samples)) > MOST_SAMPLES:
            raise ValueError(f"num_samples is {length:,}, but can be at most {MOST_SAMPLES:,}")
        self._mix = Mix(groups, length, operator.index(seed))
        self.data_source, self.epoch = None, 0

    def __len__(self) -> int:
        """The number of indices in an epoch."""
        return self._mix.length

    def __iter__(self) -> Iterator[int]:
        """The indices of the coming epoch. The next call gives the epoch after it."""
        order = MixedOrder(self._mix, self.epoch)
        self.epoch += 1
        return iter(order)

    def set_epoch(self, epoch: int) -> None:
        """Say which epoch comes next.

        Args:
            epoch: its number. Equal numbers give equal orders.
        """
        self.epoch = at_least(0, "epoch", epoch, -1)


def mix_of(sampler: object) -> Mix | None:
    """None for any other sampler, and for a subclass that draws in a way of its own."""
    if isinstance(sampler, MixSampler) and type(sampler).__iter__ is vars(MixSampler)["__iter__"]:
        return sampler._mix  # pyright: ignore[reportPrivateUsage]
    return None
