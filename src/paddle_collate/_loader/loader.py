"""`DataLoader`: Paddle's constructor and attributes over an engine of our own."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

from .._collate import default_collate_fn, default_convert_fn
from .._devices import Place, paddle
from . import checkpoint
from .datasets import is_stream
from .epoch import EpochIterator, Progress, run_epoch
from .executors import Feeds
from .notes import warn
from .options import Workers, check_arguments
from .paddle_compat.delivery import dynamic_delivery, static_steps
from .paddle_compat.private import profiled, without_autotuning
from .paddle_compat.samplers import Samplers
from .position import Position, Start
from .randomness import sparing_globals
from .sources.base import Restored, Source
from .sources.indexed import IndexedSource
from .sources.stream import StreamSource
from .work import Job, Sharing

_BatchT_co = TypeVar("_BatchT_co", covariant=True)
_StockLoader: Any = paddle().io.DataLoader


class _NoLengthError(ValueError, TypeError):
    """Paddle raises ValueError; `list(loader)` goes on only after a TypeError."""


class DataLoader(_StockLoader, Generic[_BatchT_co]):  # type: ignore[misc]
    """A `paddle.io.DataLoader` that yields exactly what `collate_fn` returned.

    It takes Paddle's arguments, and these:

    Args:
        as_tensors: whether arrays become Tensors. By default they do only without a `collate_fn`.
        seed: fixes each epoch's order, and the random numbers drawn while a batch is loaded.
    """

    # Set by Paddle's constructor.
    dataset: Any
    feed_list: Any
    places: Sequence[Place]
    return_list: bool
    batch_sampler: Any
    batch_size: int | None
    drop_last: bool
    collate_fn: Callable[[Any], Any] | None
    prefetch_factor: int
    timeout: float
    worker_init_fn: Callable[[int], object] | None

    def __init__(
        self,
        dataset: Any,
        feed_list: Any = None,
        places: Any = None,
        return_list: bool = True,
        batch_sampler: Any = None,
        batch_size: int | None = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[Any], Any] | None = None,
        num_workers: int = 0,
        use_buffer_reader: bool = True,
        reader_buffer_size: int = 2,
        prefetch_factor: int = 2,
        use_shared_memory: bool = True,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        persistent_workers: bool = False,
        *,
        as_tensors: bool | None = None,
        seed: int | None = None,
        sharded: bool | None = None,
    ) -> None:
        check_arguments(feed_list, num_workers, collate_fn, sharded)
        self._is_stream = is_stream(dataset, batch_sampler)
        if self._is_stream and shuffle:
            raise ValueError("a stream cannot be shuffled by the loader, but got shuffle=True")
        if sharded is not None and not self._is_stream:
            raise ValueError("sharded= is for streams, but this dataset is read by index")
        self._shuffle = shuffle
        self._sharded = sharded
        self._as_tensors = collate_fn is None if as_tensors is None else as_tensors
        self._persistent = persistent_workers
        self._progress = Progress(Position(Start(None if seed is None else operator.index(seed))))
        self._restored: Restored | None = None
        self._feeds = Feeds()
        with without_autotuning():
            # Paddle would turn workers off on macOS and Windows, so it is not told of them.
            super().__init__(  # pyright: ignore[reportUnknownMemberType]
                dataset,
                feed_list,
                places,
                return_list,
                batch_sampler,
                batch_size,
                shuffle,
                drop_last,
                collate_fn,
                use_buffer_reader=use_buffer_reader,
                prefetch_factor=prefetch_factor,
                timeout=timeout,
                worker_init_fn=worker_init_fn,
                persistent_workers=persistent_workers,
            )
        self.num_workers = num_workers
        self.use_shared_memory = use_shared_memory and num_workers > 0
        self.reader_buffer_size = reader_buffer_size
        self._source()  # which checks the sampler against the dataset
        if timeout and not num_workers:
            warn("timeout has no effect without workers. To have one, pass num_workers=1.")

    def __len__(self) -> int:
        """The number of batches in an epoch."""
        if self._is_stream:
            raise _NoLengthError("a loader of an IterableDataset has no length")
        return len(self.dataset if self.batch_sampler is None else self.batch_sampler)

    def __iter__(self) -> Iterator[_BatchT_co]:
        """Begin the next epoch, or go on with the one that `load_state_dict` restored."""
        source, static = self._source(), not paddle().in_dynamic_mode()
        opening = source.open(self._progress.position, self._restored, self._rank())
        self._progress, self._restored = Progress(opening.position), None
        job, place = self._job(opening.sharing), self.places[0]
        deliver = None if static else dynamic_delivery(self._as_tensors, place, job.own_batches)
        lease = self._feeds.take(job, opening.workers, place)
        give_back = functools.partial(self._feeds.give_back, lease)
        batches = run_epoch(source, opening, lease.feed, self._progress, deliver, give_back)
        next(batches)  # workers start now, not at the first batch
        if static:
            names = None if self.return_list else [variable.name for variable in self.feed_list]
            batches = static_steps(batches, self._as_tensors, len(self.places), names)
        return EpochIterator(profiled(batches.__next__, self.dataset), self)

    def __call__(self) -> Iterator[_BatchT_co]:
        """The same as `iter(loader)`."""
        return iter(self)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that the latest iterator handed out, as plain data."""
        source = self._source()
        return checkpoint.dump(source.for_saving(self._progress.position), source.settings())

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Make the next iteration yield the rest of the saved epoch, or the epoch after it.

        Raises:
            ValueError: if the state is from another kind of loader, or cannot be resumed exactly.
        """
        source = self._source()
        position = checkpoint.load(state_dict, source.settings())
        restored = sparing_globals(functools.partial(source.restore, position))
        self._progress, self._restored = Progress(position), restored
        self._sharded = restored.split or self._sharded

    # These read the attributes anew each time, since Paddle lets users set them.

    def _source(self) -> Source:
        workers = Workers(
            count=self.num_workers,
            depth=self.prefetch_factor,
            timeout=self.timeout,
            shared_memory=self.use_shared_memory,
            persistent=self._persistent,
        )
        if self._is_stream:
            settings = {"batch_size": self.batch_size, "drop_last": self.drop_last}
            return StreamSource(self.dataset, settings, self._sharded, workers)
        sampler, batched = self.batch_sampler, self.batch_sampler is not None
        if not batched:
            sampler = paddle().io.BatchSampler(self.dataset, shuffle=self._shuffle)
        return IndexedSource(self.dataset, Samplers(sampler), batched, workers)

    def _job(self, sharing: Sharing | None) -> Job:
        batched, collate = self.batch_sampler is not None, self.collate_fn
        if collate is None:
            collate = default_collate_fn if batched else default_convert_fn
        declared = getattr(collate, "_makes_own_arrays", False) is True and not self._as_tensors
        return Job(
            dataset=self.dataset,
            collate=collate,
            worker_init_fn=self.worker_init_fn,
            batched=batched,
            seeded=self._progress.position.start.seed is not None,
            own_batches=declared or collate is default_collate_fn,
            sharing=sharing,
            batch_size=self.batch_size or 1,
            drop_last=self.drop_last,
        )

    def _rank(self) -> int:
        """Ranks that share a replica of the data, as under tensor parallelism, count as one."""
        rank = getattr(self.batch_sampler, "local_rank", None)
        return int(paddle().distributed.get_rank() if rank is None else rank)
