"""What the batch samplers share that split an epoch over ranks, and resume it on any number."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from .._compat.paddle import DataRanks, data_ranks, paddle, splits_batches
from .arguments import at_least
from .layouts import Layout, Stint
from .substitutes import SubstitutePool

if TYPE_CHECKING:
    from paddle.io import BatchSampler
else:
    BatchSampler = paddle().io.BatchSampler

_FIXED = ("nranks", "local_rank", "drop_last", "shuffle")


class Schedule:
    """One epoch, as one rank sees it. Its steps are numbered on through all its stints."""

    def steps(self) -> int:
        """Of the ranks that take most. Raises if the layout cannot be kept."""
        raise NotImplementedError

    def own_steps(self) -> int:
        raise NotImplementedError

    def batches(self, first: int) -> Iterator[list[Any]]:
        """From the step `first` on, which is in the last stint."""
        raise NotImplementedError


class RankSplitter:
    """Says which indices each rank gets at each step. It is the loader's interface to a sampler.

    A schedule depends only on the epoch, the stints and the seed. So ranks agree without talking.
    The sampler, and not its splitter, knows which epoch is next.
    """

    layout: Layout
    rank: int
    sampler: Any = None  # of single indices, if the samples come from one
    is_replayed = False  # whether that is a user's, and is read as its indices are needed

    def __init__(self, layout: Layout, rank: int) -> None:
        self.layout, self.rank = layout, rank

    def schedule(self, epoch: int, stints: Sequence[Stint], seed: int) -> Schedule:
        """`seed` is the loader's, for a sampler that has none of its own."""
        raise NotImplementedError

    def begin(self) -> None:
        """The epoch that was last scheduled begins."""

    def settings(self) -> dict[str, Any]:
        """What a saved position depends on. A layout is no part of that."""
        raise NotImplementedError

    def substitutes(self) -> SubstitutePool:
        raise NotImplementedError

    def check_length(self, length: int) -> None:
        """Raises unless it is for a dataset of that length."""

    def checksum(self, epoch: int) -> int | None:
        """Of that epoch's samples, if they come from a user's sampler that may give others."""
        return None

    def find(self, epoch: int, checksum: int, undo: Callable[[], None]) -> bool:
        """Whether that epoch can be made to have this `checksum`. `undo` resets `sampler`."""
        return self.checksum(epoch) == checksum

    def hold(self, epoch: int) -> object:
        """That epoch counts as under way, for `length`, as long as someone keeps the result."""
        return None

    def length(self, next_epoch: int) -> int:
        """This rank's steps in a whole epoch: the one that is under way, or else the next."""
        return self.whole(next_epoch, 0).own_steps()

    def whole(self, epoch: int, seed: int) -> Schedule:
        return self.schedule(epoch, [Stint(self.layout)], seed)


class RankedSampler(BatchSampler):
    """The attributes that Paddle's loops read, over a `RankSplitter`."""

    epoch: int
    nranks: int
    local_rank: int
    drop_last: bool
    shuffle: bool

    def __init__(self, splitter: RankSplitter, shuffle: bool, seed: int) -> None:
        self.nranks, self.local_rank = splitter.layout.replicas, splitter.rank
        self.drop_last, self.shuffle = splitter.layout.drop_last, bool(shuffle)
        self._splitter, self._seed = splitter, seed

    def __setattr__(self, name: str, value: object) -> None:
        if name in _FIXED and getattr(self, name, value) != value and hasattr(self, "_splitter"):
            raise AttributeError(f"a sampler's {name} is fixed when it is built. Build a new one.")
        super().__setattr__(name, value)

    @property
    def batch_size(self) -> int | None:  # type: ignore[override]  # pyright: ignore[reportIncompatibleVariableOverride]
        """The most samples in a batch, if that was given."""
        if splits_batches(sys._getframe(1)):  # pyright: ignore[reportPrivateUsage]
            raise TypeError(
                f"shard_dataloader would replace this {type(self).__name__} with a sampler of its "
                "own. Pass it is_dataset_splitted=True, and split the epoch with the num_replicas "
                "and rank of the mesh's data axis."
            )
        return self._splitter.layout.batch_size

    def __len__(self) -> int:
        """This rank's number of steps in the epoch that is under way, or else in the next."""
        return self._splitter.length(self.epoch)

    def __iter__(self) -> Iterator[list[int]]:
        """This rank's batches of the coming epoch. The next call gives the epoch after it."""
        batches = self._splitter.whole(self.epoch, self._seed).batches(0)
        under_way = self._splitter.hold(self.epoch)
        advance(self)
        return batches if under_way is None else _holding(batches, under_way)

    def set_epoch(self, epoch: int) -> None:
        """Say which epoch comes next.

        Args:
            epoch: its number. Equal numbers give equal batches.
        """
        self.epoch = operator.index(epoch)


def splitter_of(sampler: RankedSampler) -> RankSplitter:
    return sampler._splitter  # pyright: ignore[reportPrivateUsage]


def advance(sampler: RankedSampler) -> None:
    splitter_of(sampler).begin()
    sampler.epoch += 1


def _holding(batches: Iterator[list[int]], _: object) -> Iterator[list[int]]:
    yield from batches


def ranks_of(num_replicas: int | None, rank: int | None) -> DataRanks:
    """What is not given comes from Paddle's data ranks."""
    paddles = data_ranks()
    replicas = at_least(1, "num_replicas", num_replicas, paddles.replicas)
    if (rank := at_least(0, "rank", rank, paddles.rank)) >= replicas:
        raise ValueError(f"rank is {rank}, but there are {replicas} replicas")
    return DataRanks(rank, replicas)


def unknown_rank(num_replicas: int | None) -> str | None:
    """Why Paddle's rank cannot stand in for one that was not given, if it cannot."""
    known = data_ranks().replicas
    if at_least(1, "num_replicas", num_replicas, known) == known:
        return None
    return (
        f"num_replicas is {num_replicas}, but Paddle has {known} data rank{'s' * (known > 1)}, so "
        "some ranks' samples may never be read. Pass Paddle's number, or pass rank= too."
    )
