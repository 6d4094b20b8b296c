"""`DataLoader`: Paddle's constructor and attributes over an engine of our own."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, TypeVar

import numpy as np

from .._collate import default_collate_fn, default_convert_fn
from .._paddle import paddle
from . import state
from .datasets import has_length, has_state, is_stream, own_state, restore_stream
from .delivery import dynamic_delivery, static_steps
from .engine import Engine, Plan
from .fetch import Epoch, Job
from .order import Batches, Order
from .paddle_private import profiled
from .seeds import derive
from .state import Progress

_BatchT_co = TypeVar("_BatchT_co", covariant=True)
# An epoch's record, its batches of indices, and the stream states that its workers start from.
_Start = tuple[Progress, Batches | None, list[Any]]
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
    places: list[Any]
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
    ) -> None:
        if operator.index(num_workers) < 0:
            raise ValueError(f"num_workers is {num_workers}, but must be 0 or more")
        if collate_fn is not None and not callable(collate_fn):
            raise TypeError(f"collate_fn must be callable, not {type(collate_fn).__name__}")
        self._is_stream = is_stream(dataset, batch_sampler)
        if self._is_stream and shuffle:
            raise ValueError("a stream cannot be shuffled by the loader, but got shuffle=True")
        self._shuffle = shuffle
        self._as_tensors = collate_fn is None if as_tensors is None else as_tensors
        self._persistent = persistent_workers
        self._progress = Progress(None if seed is None else operator.index(seed))
        self._resumed: _Start | None = None
        self._engine = Engine()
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

    def __len__(self) -> int:
        """The number of batches in an epoch."""
        if self._is_stream:
            raise _NoLengthError("a loader of an IterableDataset has no length")
        return len(self.dataset if self.batch_sampler is None else self.batch_sampler)

    def __iter__(self) -> Iterator[_BatchT_co]:
        """Begin the next epoch, or go on with the one that `load_state_dict` restored."""
        static = not paddle().in_dynamic_mode()
        deliver = None if static else dynamic_delivery(self._as_tensors, self.places[0])
        plan = self._plan()
        progress, order, carried = self._begin_epoch(plan)
        position = (progress.batches, progress.marks[:], carried)
        epoch = Epoch(progress.key or 0, self._rank(), plan.seeded, *position)
        batches = self._engine.run(plan, progress, order, epoch, deliver)
        next(batches)  # loading starts now, not at the first batch
        if static:
            names = None if self.return_list else [variable.name for variable in self.feed_list]
            batches = static_steps(batches, self._as_tensors, len(self.places), names)
        return _EpochIterator(profiled(batches.__next__, self.dataset), self)

    def __call__(self) -> Iterator[_BatchT_co]:
        """The same as `iter(loader)`."""
        return iter(self)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that the latest iterator handed out, as plain data."""
        progress = self._progress
        unread = progress.key is None or (progress.finished and self.num_workers)
        if self._is_stream and unread:
            progress = dataclasses.replace(progress, stream_state=own_state(self.dataset))
        return state.dump(progress, self._settings())

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Make the next iteration yield the rest of the saved epoch, or the epoch after it.

        Raises:
            ValueError: if the state is from another kind of loader, or cannot be resumed exactly.
        """
        progress = state.load(state_dict, self._settings())
        order = None
        upcoming = progress.following() if progress.finished else progress
        if self._is_stream:
            carried = restore_stream(
                self.dataset, progress.stream_state, upcoming, self.num_workers
            )
        else:
            carried = []
            order = None if progress.key is None else self._order().resume(progress)
        self._progress, self._resumed = progress, (upcoming, order, carried)

    def _order(self) -> Order:
        if self.batch_sampler is not None:
            return Order(self.batch_sampler)
        return Order(paddle().io.BatchSampler(self.dataset, shuffle=self._shuffle))

    def _settings(self) -> dict[str, object]:
        settings: dict[str, object] = {
            "dataset_length": None,
            "batch_size": self.batch_size,
            "drop_last": self.drop_last,
            "stream": self._is_stream,
        }
        if not self._is_stream:
            if has_length(self.dataset):
                settings["dataset_length"] = len(self.dataset)
            settings |= self._order().settings()
            if self.batch_sampler is None:
                settings["batch_size"] = None
        return settings

    def _begin_epoch(self, plan: Plan) -> _Start:
        previous = self._progress
        progress, order, carried = self._resumed or (previous.following(), None, [])
        if progress.key is None:
            if not self._is_stream:
                order = self._order().begin(progress)
            elif has_state(self.dataset):
                abandoned = previous.key is not None and not previous.finished
                progress.start_unknown = abandoned and plan.keeps_dataset()
                if self.num_workers or not (progress.carried or abandoned):
                    progress.stream_state = own_state(self.dataset)
            progress.key = _epoch_key(progress, self.num_workers)
        elif progress.seed is None:
            _epoch_key(progress, self.num_workers)  # draws what the unbroken run drew
        self._progress, self._resumed = progress, None
        return progress, order, carried

    def _plan(self) -> Plan:
        """Read anew for each epoch, since Paddle lets users set these attributes."""
        batched = self.batch_sampler is not None
        collate = self.collate_fn
        if collate is None:
            collate = default_collate_fn if batched else default_convert_fn
        size = (self.batch_size or 1) if self._is_stream else None
        job = Job(self.dataset, collate, batched, size, self.drop_last, self.worker_init_fn)
        options = (self.prefetch_factor, self.timeout, self.use_shared_memory, self._persistent)
        return Plan(
            job, self.num_workers, *options, self._progress.seed is not None, self._as_tensors
        )

    def _rank(self) -> int:
        """Ranks that share a replica of the data, as under tensor parallelism, count as one."""
        rank = getattr(self.batch_sampler, "local_rank", None)
        return int(paddle().distributed.get_rank() if rank is None else rank)


class _EpochIterator:
    """Dropping it ends the epoch and lets go of its workers."""

    def __init__(self, read: Callable[[], Any], loader: Any) -> None:
        self._read = read
        self._loader = loader
        self._failed = False

    def __iter__(self) -> _EpochIterator:
        return self

    def __next__(self) -> Any:
        if self._failed:  # a StopIteration would say that every sample has arrived
            raise RuntimeError("this epoch ended in an error; call iter(loader) for a new one")
        try:
            return self._read()
        except BaseException as error:
            self._failed = not isinstance(error, StopIteration)
            raise

    def __len__(self) -> int:
        return len(self._loader)


def _epoch_key(progress: Progress, num_workers: int) -> int:
    """Without a seed the key comes from `np.random`, which advances no more than it must."""
    if progress.seed is not None:
        return derive(progress.seed, progress.epoch)
    if progress.numpy_state is not None:
        return derive(progress.numpy_state)
    return int(np.random.randint(1 << 53, dtype=np.int64)) if num_workers else progress.epoch
