"""`DataLoader`: Paddle's constructor and attributes over an engine of our own."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import operator
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Generic, Literal, TypeVar

from .._collate import default_collate_fn, default_convert_fn
from .._compat import huggingface
from .._compat.paddle import data_ranks, paddle, profiled, without_autotuning
from .._declared.annotations import Form
from .._declared.classes import argument_to
from .._declared.entry_reader import EntryReader
from .._declared.traits import traits_of
from .._devices import Place
from .._errors import CollateError
from .._kinds import inherits
from .._sampler.substitutes import SubstitutePool
from . import checkpoint
from .datasets import is_stream, offers_shards
from .delivery import dynamic_delivery, held_to, static_steps
from .epochs import Epochs
from .executors import Feeds
from .iterator import Epoch, EpochIterator
from .messages import Job, OnError
from .notes import warn
from .options import Options, Workers, check_arguments, on_error_of, sharded_of, uses_threads
from .order.samplers import SamplerEpochs, Samplers
from .order.source import IndexedSource
from .position import Position
from .source import Source
from .splitting import batch_sampler_for, check_sampler_fits, rank_in_seeds, ranks_in_step, split_of
from .stats import Stats
from .streams.handle import StreamHandle
from .streams.source import StreamSource
from .updates import SetEpoch, set_epoch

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
        sampler: yields single indices, in place of `shuffle`.
        num_replicas: split each epoch over this many ranks. Alone, it must be Paddle's number.
        rank: this process's rank in that split; by default, its data rank.
        equal_steps: False lets some ranks of that split take a step less, as suits evaluation.
        as_tensors: whether arrays become Tensors. By default they do only without a `collate_fn`.
        seed: fixes each epoch's order, and the random numbers drawn while a batch is loaded.
        reseed: whether generators that the dataset or `collate_fn` holds get a seed for each
            batch; likewise the global ones, under `seed`, for a stream with several readers.
            Unless this is given, a draw from them raises.
        worker_type: "process", or "thread" for workers that share the dataset.
        sharded: True if each worker's copy of a stream yields its own share; False to have one
            worker read it all; "shards" to split it by its shards, as torch does.
        on_error: for a sample that raises: "raise", "skip" it, or "replace" it with another.
        max_errors: the most samples that may be skipped or replaced in an epoch.
    """

    sampler: Any = None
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
        sampler: Any = None,
        num_replicas: int | None = None,
        rank: int | None = None,
        equal_steps: bool = True,
        as_tensors: bool | None = None,
        seed: int | None = None,
        reseed: bool | None = None,
        worker_type: Literal["process", "thread"] = "process",
        sharded: bool | Literal["shards"] | None = None,
        on_error: Literal["raise", "skip", "replace"] = "raise",
        max_errors: int = 100,
    ) -> None:
        check_arguments(feed_list, num_workers, collate_fn)
        self._options = Options(
            is_stream=is_stream(dataset, batch_sampler is not None or sampler is not None),
            shuffle=shuffle,
            persistent=persistent_workers,
            as_tensors=collate_fn is None if as_tensors is None else as_tensors,
            threads=uses_threads(worker_type),
            sharded=sharded_of(sharded),
            reseed=reseed,
            on_error=on_error_of(on_error),
            max_errors=max_errors,
            split=split_of(dataset, batch_sampler, num_replicas, rank, equal_steps),
        )
        if sampler is not None:
            options = self._options
            check_sampler_fits(sampler, batch_sampler, shuffle, options.is_stream, options.split)
            self.sampler = sampler
        if self._options.splits_stream_inline and num_workers and worker_init_fn:
            raise ValueError(
                "a stream that is dealt out over ranks is read without thread workers, so "
                "worker_init_fn would never run. Pass worker_type='process'."
            )
        if sharded == "shards" and not offers_shards(dataset):
            raise ValueError(
                'sharded="shards" needs a stream with `shard` and `num_shards`, as Hugging Face\'s '
                f"have, but this is a {type(dataset).__name__}"
            )
        self._handle: StreamHandle | None = None
        self._set_epoch: SetEpoch | None = None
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
        seed = None if seed is None else operator.index(seed)
        self._singles: Any = None  # stands in for the batch sampler, without `batch_size`
        if batch_sampler is None and not self._options.is_stream:
            own = batch_sampler_for(
                dataset,
                sampler,
                self._options.split,
                batch_size=batch_size,
                shuffle=shuffle,
                drop_last=drop_last,
                seed=seed,
            )
            if batch_size is None:
                self._singles = own
            elif own is not None:
                self.batch_sampler = own
        self._epochs = Epochs(seed, self._sampler_epochs())
        self._source()  # which checks the sampler against the dataset
        if timeout and not num_workers:
            warn(UserWarning("timeout has no effect without workers. For one, pass num_workers=1."))

    def __len__(self) -> int:
        """The number of batches in an epoch."""
        if self._options.is_stream:
            raise _NoLengthError("a loader of an IterableDataset has no length")
        sampler = self._batch_sampler()
        return len(self.dataset if sampler is None else sampler)

    def __iter__(self) -> Iterator[_BatchT_co]:
        """Begin the next epoch, or go on with the one that `load_state_dict` restored."""
        began, source, static = time.perf_counter(), self._source(), not paddle().in_dynamic_mode()
        samplers, place = self._sampler_epochs(), self.places[0]
        plan, progress = self._epochs.begin(source, samplers)
        rank = rank_in_seeds(self._options.split, self.batch_sampler, plan.position.start.legacy)
        plan = plan._replace(
            assignment=plan.assignment._replace(rank=rank, set_epoch=self._set_epoch)
        )
        job, as_tensors = self._job(plan.position), self._options.as_tensors
        epoch = Epoch(
            job=job,
            source=source,
            epochs=self._epochs,
            progress=progress,
            replicas=ranks_in_step(self._options.split, self.batch_sampler),
            deliver=None if static else self._delivery(job),
            on_close=functools.partial(self._epochs.closed, progress, source, samplers),
        )
        # A stream is replayed on new copies, since those of earlier workers have moved on.
        lease = self._feeds.take(job, plan.workers, place, new=bool(plan.assignment.resume))
        batches = epoch.run(plan, lease.feed, functools.partial(self._feeds.give_back, lease))
        next(batches)  # workers start now, not at the first batch
        if static:
            names = None if self.return_list else [variable.name for variable in self.feed_list]
            batches = static_steps(batches, as_tensors, len(self.places), names)
        return EpochIterator(profiled(batches.__next__, self.dataset), self, progress.stats, began)

    @property
    def epoch(self) -> int:
        """The epoch that is under way, also after `load_state_dict`, or else the next."""
        return self._epochs.current(self._sampler_epochs())

    def set_epoch(self, epoch: int) -> None:
        """Say which epoch comes next: to the loader, its samplers, the dataset and its copies.

        >>> loader = DataLoader(range(9), shuffle=True, seed=0, collate_fn=sum)
        >>> first, second = list(loader), list(loader)
        >>> loader.set_epoch(1)
        >>> list(loader) == second, loader.epoch
        (True, 2)

        Args:
            epoch: its number. After `load_state_dict`, a later one than was saved gives that epoch
                whole, and any other continues the saved one.
        """
        if (epoch := operator.index(epoch)) < 0:
            raise ValueError(f"epoch is {epoch}, but must be 0 or more")
        self._set_epoch = set_epoch(self.dataset, self._epochs.set(epoch, self._sampler_epochs()))

    @property
    def indices(self) -> list[Any]:
        """The dataset indices of the batch last handed out, after skipping and replacing.

        Raises:
            AttributeError: if several workers read a stream, whose samples then have no indices.
        """
        if self._epochs.indices is None:
            raise AttributeError("a stream that several workers read has no indices")
        return list(self._epochs.indices)

    @property
    def stats(self) -> Stats:
        """For the latest epoch: `batches`, `waited` and `elapsed` seconds, and `failed` indices."""
        return self._epochs.last_active.stats

    def __call__(self) -> Iterator[_BatchT_co]:
        """The same as `iter(loader)`."""
        return iter(self)

    def state_dict(self) -> dict[str, Any]:
        """The position of the iterator that last handed out a batch or ended, as plain data.

        >>> loader, resumed = (DataLoader(range(3), collate_fn=sum) for _ in range(2))
        >>> next(iter(loader))
        0
        >>> resumed.load_state_dict(loader.state_dict())
        >>> list(resumed)
        [1, 2]
        """
        source, saved = self._source(), self._epochs.save(self._sampler_epochs())
        saved = saved._replace(
            position=source.for_saving(saved.position), reseed=self._options.reseed
        )
        return checkpoint.dump(saved, source.settings())

    def load_state_dict(self, state_dict: Mapping[str, Any], verify: bool = True) -> None:
        """Make the next iteration yield the rest of the saved epoch, or the epoch after it.

        Args:
            state_dict: what `state_dict` gave, in this release or an earlier one.
            verify: False trusts a stream to give the same samples again, as random noise needs.

        Raises:
            ValueError: if the state is from another kind of loader. What only a replay can
                show may be raised by the next iteration.
        """
        self._handle = None  # a copy that an earlier replay fell back on has moved on
        source = self._source()
        saved = checkpoint.load(state_dict, source.settings())
        restored = source.restore(saved.position, verify)
        reseed = saved.reseed if self._options.reseed is None else self._options.reseed
        self._options = dataclasses.replace(self._options, sharded=restored.sharded, reseed=reseed)
        self._epochs.load(saved, restored, self._sampler_epochs())

    # These read the attributes anew each time, since Paddle lets users set them.

    def _source(self) -> Source:
        options, seed = self._options, self._epochs.last_active.position.start.seed
        workers = Workers(
            count=0 if options.splits_stream_inline else self.num_workers,
            depth=self.prefetch_factor,
            timeout=self.timeout,
            shared_memory=self.use_shared_memory,
            persistent=options.persistent,
            threads=options.threads,
            fixed_turns=(self.worker_init_fn is not None and seed is None)
            or options.reseed is False,
        )
        if not options.is_stream:
            return IndexedSource(
                self.dataset, self._samplers(), self.batch_sampler is not None, workers
            )
        if self._handle is None or self._handle.original is not self.dataset:
            self._handle = StreamHandle(self.dataset)
        settings = {
            "batch_size": self.batch_size,
            "drop_last": self.drop_last,
            "replicas": (options.split or data_ranks()).replicas,
            "split": bool(options.split) or None,
            "nodes": huggingface.nodes(self.dataset),
        }
        return StreamSource(self._handle, settings, options.sharded, workers)

    def _batch_sampler(self) -> Any:
        return self._singles if self.batch_sampler is None else self.batch_sampler

    def _samplers(self) -> Samplers:
        sampler = self._batch_sampler()
        if sampler is None:
            sampler = paddle().io.BatchSampler(self.dataset, shuffle=self._options.shuffle)
        return Samplers(sampler, self.dataset, self._options.on_error is OnError.REPLACE)

    def _sampler_epochs(self) -> SamplerEpochs:
        return SamplerEpochs(None if self._options.is_stream else self._batch_sampler())

    def _job(self, position: Position) -> Job:
        options, batched = self._options, self.batch_sampler is not None
        collate = self.collate_fn
        if collate is None:
            collate = default_collate_fn if batched else default_convert_fn
        traits = traits_of(collate)
        job = Job(
            dataset=self.dataset,
            collate=collate,
            worker_init_fn=self.worker_init_fn,
            batched=batched,
            seeded=position.start.seed is not None,
            reseed=options.reseed,
            takes_columns=traits.takes_columns,
            collates_purely=traits.is_pure,
            drops_none=traits.drops_none and batched,
            # A Collator's lists keep the dataset's arrays, which Tensors must not share.
            own_batches=traits.is_pure
            and (collate is default_collate_fn or not options.as_tensors),
            on_error=options.on_error,
            max_errors=options.max_errors,
            substitutes=self._samplers().substitutes
            if options.on_error is OnError.REPLACE
            else SubstitutePool(),
        )
        if not options.is_stream:
            return job
        ranks = 1 if options.split else max(data_ranks().replicas, huggingface.nodes(self.dataset))
        return dataclasses.replace(
            job,
            reseed=True if position.start.legacy else options.reseed,  # or the replay would differ
            stream=self._handle,
            sharding=position.start.sharding,
            several_readers=max(len(position.readers), ranks) > 1,
            split=options.split,
            batch_size=self.batch_size or 1,
            drop_last=self.drop_last,
        )

    def _delivery(self, job: Job) -> Callable[[Any], Any] | None:
        deliver = dynamic_delivery(self._options.as_tensors, self.places[0], job.own_batches)
        form = getattr(self, "__orig_class__", type(self))
        # Checkers vouch only for a function's own result, and for a subclass's own `__iter__`.
        vouched = self.collate_fn is not None and not self._options.as_tensors
        if not vouched and form is not DataLoader and inherits(self, DataLoader, "__iter__"):
            with contextlib.suppress(CollateError):  # its names exist only for checkers
                if (batch := argument_to(DataLoader, form)).form is not Form.ANY:
                    return held_to(EntryReader(()).entry(batch), deliver)
        return deliver
