"""`DataLoader`: Paddle's constructor and attributes over an engine of our own."""

from __future__ import annotations

import dataclasses
import functools
import operator
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Generic, Literal, TypeVar

from .._collate import default_collate_fn, default_convert_fn
from .._compat.paddle import paddle, profiled, without_autotuning
from .._declared.collator import Collator
from .._devices import Place
from . import checkpoint
from .datasets import is_stream
from .epoch import Epoch, EpochIterator, Progress
from .executors import Feeds
from .notes import warn
from .options import Options, Workers, check_arguments
from .paddle_compat.delivery import dynamic_delivery, static_steps
from .paddle_compat.samplers import Samplers, budget, sample_sizes
from .position import Position, Start
from .randomness import sparing_globals
from .sources.base import Restored, Source
from .sources.indexed import IndexedSource
from .sources.stream import StreamSource
from .stats import Stats
from .work import Job, OnError, Sharing

_BatchT_co = TypeVar("_BatchT_co", covariant=True)
_StockLoader: Any = paddle().io.DataLoader


class _NoLengthError(ValueError, TypeError):
    """Paddle raises ValueError; `list(loader)` goes on only after a TypeError."""


class DataLoader(_StockLoader, Generic[_BatchT_co]):  # type: ignore[misc]
    """A `paddle.io.DataLoader` that yields exactly what `collate_fn` returned, and can resume.

    >>> loader = DataLoader(range(5), batch_size=2, collate_fn=sum)
    >>> list(loader), loader.stats.batches
    ([1, 5, 4], 3)

    Args:
        dataset: anything with `__getitem__` and `__len__`, or a stream with `__iter__`.
        feed_list: in a static graph, the variables that a batch's arrays feed.
        places: where Tensors land: the first of these. The current device by default.
        return_list: in a static graph, False gives feed dicts, one per place.
        batch_sampler: yields each batch's indices, in place of the next three arguments.
        batch_size: the samples in a batch. With None, `collate_fn` gets single samples.
        shuffle: each epoch has another order.
        drop_last: leave out a last batch that is smaller.
        collate_fn: turns a list of samples into a batch. `default_collate_fn` by default.
        num_workers: how many load ahead. With 0, batches are loaded inside `next()`.
        use_buffer_reader: has no effect.
        reader_buffer_size: has no effect.
        prefetch_factor: the batches that each worker has under way.
        use_shared_memory: whether large arrays leave worker processes without a copy.
        timeout: the seconds to wait for a worker's batch; 0 waits for ever.
        worker_init_fn: each worker calls it with its number, when it starts.
        persistent_workers: keep the workers from epoch to epoch.
        as_tensors: whether arrays become Tensors. By default they do only without a `collate_fn`.
        seed: fixes each epoch's order, and the random numbers drawn while a batch is loaded.
        worker_type: "process", or "thread" for workers that share the dataset.
        sharded: True if each worker's copy of a stream yields its own share; False to have one
            worker read it all.
        on_error: for a sample that raises: "raise", "skip" it, or "replace" it with another.
        max_errors: the most samples that may be skipped or replaced in an epoch.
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
        worker_type: Literal["process", "thread"] = "process",
        sharded: bool | None = None,
        on_error: OnError = "raise",
        max_errors: int = 100,
    ) -> None:
        check_arguments(feed_list, num_workers, collate_fn)
        self._options = Options(
            is_stream=is_stream(dataset, batch_sampler),
            shuffle=shuffle,
            persistent=persistent_workers,
            as_tensors=collate_fn is None if as_tensors is None else as_tensors,
            worker_type=worker_type,
            sharded=sharded,
            on_error=on_error,
            max_errors=max_errors,
        )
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
            warn(UserWarning("timeout has no effect without workers. For one, pass num_workers=1."))

    def __len__(self) -> int:
        """The number of batches in an epoch."""
        if self._options.is_stream:
            raise _NoLengthError("a loader of an IterableDataset has no length")
        return len(self.dataset if self.batch_sampler is None else self.batch_sampler)

    def __iter__(self) -> Iterator[_BatchT_co]:
        """Begin the next epoch, or go on with the one that `load_state_dict` restored."""
        began, source, static = time.perf_counter(), self._source(), not paddle().in_dynamic_mode()
        opening = source.open(self._progress.position, self._restored, self._rank())
        progress = self._progress = Progress(opening.position)
        self._restored = None
        job, place, as_tensors = (
            self._job(opening.sharing),
            self.places[0],
            self._options.as_tensors,
        )
        epoch = Epoch(
            job=job,
            source=source,
            progress=progress,
            replicas=getattr(self.batch_sampler, "nranks", paddle().distributed.get_world_size()),
            deliver=None if static else dynamic_delivery(as_tensors, place, job.own_batches),
        )
        lease = self._feeds.take(job, opening.workers, place)
        batches = epoch.run(opening, lease.feed, functools.partial(self._feeds.give_back, lease))
        next(batches)  # workers start now, not at the first batch
        if static:
            names = None if self.return_list else [variable.name for variable in self.feed_list]
            batches = static_steps(batches, as_tensors, len(self.places), names)
        return EpochIterator(profiled(batches.__next__, self.dataset), self, progress.stats, began)

    @property
    def stats(self) -> Stats:
        """For the latest epoch: `batches`, `waited` and `elapsed` seconds, and `failed` indices."""
        return self._progress.stats

    def __call__(self) -> Iterator[_BatchT_co]:
        """The same as `iter(loader)`."""
        return iter(self)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that the latest iterator handed out, as plain data.

        >>> loader, resumed = (DataLoader(range(3), collate_fn=sum) for _ in range(2))
        >>> next(iter(loader))
        0
        >>> resumed.load_state_dict(loader.state_dict())
        >>> list(resumed)
        [1, 2]
        """
        source = self._source()
        return checkpoint.dump(source.for_saving(self._progress.position), source.settings())

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Make the next iteration yield the rest of the saved epoch, or the epoch after it.

        Args:
            state_dict: what `state_dict` gave, in this release or an earlier one.

        Raises:
            ValueError: if the state is from another kind of loader, or cannot be resumed exactly.
        """
        source = self._source()
        position = checkpoint.load(state_dict, source.settings())
        restored = sparing_globals(functools.partial(source.restore, position))
        if restored.split:
            self._options = dataclasses.replace(self._options, sharded=True)
        self._progress, self._restored = Progress(position), restored

    # These read the attributes anew each time, since Paddle lets users set them.

    def _source(self) -> Source:
        workers = Workers(
            count=self.num_workers,
            depth=self.prefetch_factor,
            timeout=self.timeout,
            shared_memory=self.use_shared_memory,
            persistent=self._options.persistent,
            threads=self._options.worker_type == "thread",
            fixed_turns=self.worker_init_fn is not None
            and self._progress.position.start.seed is None,
        )
        if self._options.is_stream:
            settings = {"batch_size": self.batch_size, "drop_last": self.drop_last}
            return StreamSource(self.dataset, settings, self._options.sharded, workers)
        sampler, batched = self.batch_sampler, self.batch_sampler is not None
        if not batched:
            sampler = paddle().io.BatchSampler(self.dataset, shuffle=self._options.shuffle)
        return IndexedSource(
            self.dataset,
            Samplers(sampler, self.dataset, self._options.on_error == "replace"),
            batched,
            workers,
        )

    def _job(self, sharing: Sharing | None) -> Job:
        batched, collate = self.batch_sampler is not None, self.collate_fn
        if collate is None:
            collate = default_collate_fn if batched else default_convert_fn
        is_default = collate is default_collate_fn
        declared = type(collate).__call__ is vars(Collator)["__call__"]  # a subclass may differ
        alone = is_default or (declared and not vars(collate)["_runs_user_code"])
        return Job(
            dataset=self.dataset,
            collate=collate,
            worker_init_fn=self.worker_init_fn,
            batched=batched,
            seeded=self._progress.position.start.seed is not None,
            takes_columns=is_default or declared,
            collates_alone=alone,
            # A Collator's lists keep the dataset's arrays, which Tensors must not share.
            own_batches=is_default or (alone and not self._options.as_tensors),
            on_error=self._options.on_error,
            max_errors=self._options.max_errors,
            budget=budget(self.batch_sampler),
            sample_sizes=sample_sizes(self.batch_sampler)
            if self._options.on_error == "replace"
            else None,
            sharing=sharing,
            batch_size=self.batch_size or 1,
            drop_last=self.drop_last,
        )

    def _rank(self) -> int:
        """Ranks that share a replica of the data, as under tensor parallelism, count as one."""
        rank = getattr(self.batch_sampler, "local_rank", None)
        return int(paddle().distributed.get_rank() if rank is None else rank)
