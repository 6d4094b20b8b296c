"""`MixSampler`. Its overloads are in the stubs."""

from __future__ import annotations

from typing import Any

from .._compat.paddle import paddle
from .arguments import at_least, integer
from .groups import MOST_SAMPLES, groups_of_labels, groups_of_sizes
from .mixing import HasMix, Mix

_Sampler: Any = paddle().io.Sampler


class MixSampler(HasMix, _Sampler):  # type: ignore[misc]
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
        self._mix = Mix(groups, length, integer("seed", seed))
        self.data_source, self.epoch = None, 0

    def __len__(self) -> int:
        """The number of indices in an epoch."""
        return self._mix.length

    def set_epoch(self, epoch: int) -> None:
        """Say which epoch comes next.

        Args:
            epoch: its number. Equal numbers give equal orders.
        """
        self.epoch = at_least(0, "epoch", epoch, -1)
