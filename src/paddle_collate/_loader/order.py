"""Which indices make up each batch of a map-style dataset, from any point of an epoch."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from itertools import chain, count, islice
from typing import Any, cast

import numpy as np

from .._paddle import paddle
from .datasets import has_state, own_state
from .fingerprint import of_indices
from .paddle_private import samples_per_batch
from .seeds import derive, get_numpy_state, seed_globals, sparing_globals
from .state import Progress

# A batch's indices, and the checksum of the order up to and including them.
Batches = Iterator[tuple[Sequence[Any], int]]
_END: Any = object()


class Order:
    def __init__(self, batch_sampler: Any) -> None:
        io = paddle().io
        self._batch_sampler = batch_sampler
        self._sampler = cast(Any, getattr(batch_sampler, "sampler", None))
        self._distributed = batch_sampler.__class__ is io.DistributedBatchSampler
        stock = batch_sampler.__class__ is io.BatchSampler
        self._shuffled = (
            stock
            and self._sampler.__class__ is io.RandomSampler
            and not (self._sampler.replacement or self._sampler.generator)
            and len(self._sampler) == len(self._sampler.data_source)
        )
        self._plain = self._shuffled or (stock and self._sampler.__class__ is io.SequenceSampler)
        # Paddle's own samplers draw all their random numbers for the first batch.
        self._draws_once = self._distributed or (
            stock and self._sampler.__class__.__module__.startswith("paddle.")
        )

    def settings(self) -> dict[str, object]:
        """What a saved position depends on."""
        sampler = self._batch_sampler
        shuffle = self._shuffled if self._plain else getattr(sampler, "shuffle", None)
        settings: dict[str, Any] = {
            "batch_size": getattr(sampler, "batch_size", None),
            "drop_last": getattr(sampler, "drop_last", None),
            "shuffle": shuffle,
            "replicas": getattr(sampler, "nranks", 1),
            "sampler": "plain" if self._plain else "distributed" if self._distributed else "custom",
        }
        return {k: v if isinstance(v, (int, str)) else None for k, v in settings.items()}

    def begin(self, progress: Progress) -> Batches:
        """Start an epoch, and note in `progress` what it takes to draw the same order again."""
        progress.samplers = [_save(self._batch_sampler), _save(self._sampler)]
        before = None if progress.seed is not None else get_numpy_state()
        batches = self._draw(progress, 0)
        if before is not None and before != get_numpy_state():
            progress.numpy_state = before
        return batches

    def resume(self, progress: Progress) -> Batches:
        """The rest of the epoch. No sample is loaded."""
        for sampler, saved in zip((self._batch_sampler, self._sampler), progress.samplers):
            _restore(sampler, saved)
        if progress.numpy_state is not None:
            np.random.set_state(progress.numpy_state)
        if self._plain:
            if progress.batches > len(self._batch_sampler):
                raise ValueError("the state is damaged: it counts more batches than there are.")
            return self._draw(progress, progress.batches)
        batches = self._draw(progress, 0)
        replayed, checksum = 0, 0
        for _, checksum in islice(batches, progress.batches):  # noqa: B007
            replayed += 1
        if progress.finished:
            replayed += next(batches, None) is not None  # runs what follows a sampler's last yield
        if (replayed, checksum) != (progress.batches, progress.checksum):
            raise ValueError(
                "cannot resume exactly: the batch sampler gives another order than when the state "
                "was saved. Pass seed= if it draws from the global generators; otherwise give it "
                "state_dict and load_state_dict, or an epoch attribute that sets its order."
            )
        return batches

    def _draw(self, progress: Progress, skip: int) -> Batches:
        """The first batch is drawn at once, so its random numbers race with no loading thread."""
        seed = None if progress.seed is None else derive(progress.seed, progress.epoch, "order")
        batches = self._slices(seed, skip) if self._plain else self._sampled(seed)
        return chain(list(islice(batches, 1)), batches)

    def _slices(self, seed: int | None, skip: int) -> Batches:
        """What the stock sampler yields, without a Python step per index."""
        length, size = len(self._sampler), samples_per_batch(self._batch_sampler)
        end = length - length % size if self._batch_sampler.drop_last else length
        starts = range(skip * size, end, size)
        if not self._shuffled:
            return ((range(start, min(start + size, end)), 0) for start in starts)
        # RandomState, because NumPy promises to keep its stream.
        generator: Any = np.random if seed is None else np.random.RandomState(seed >> 21)
        indices = generator.permutation(length)
        return ((indices[start : start + size].tolist(), 0) for start in starts)

    def _sampled(self, seed: int | None) -> Batches:
        def batches() -> Iterator[Any]:
            yield from self._batch_sampler  # so that even its __iter__ runs under the seed

        def seeded_pull() -> Any:
            seed_globals(derive(seed, number))
            return next(source, _END)

        source = batches()
        checksum = 0
        for number in count():
            seeded = seed is not None and not (number and self._draws_once)
            indices: Any = sparing_globals(seeded_pull) if seeded else next(source, _END)
            if indices is _END:
                return
            indices = indices.tolist() if hasattr(indices, "tolist") else list(indices)
            # Its epoch fixes a distributed order, and one rank's state must serve all ranks.
            if not self._distributed:
                checksum = of_indices(indices, checksum)
            yield indices, checksum


def _save(sampler: Any) -> dict[str, Any]:
    saved: dict[str, Any] = {}
    if isinstance(getattr(sampler, "epoch", None), (int, np.integer)):
        saved["epoch"] = int(sampler.epoch)
    if has_state(sampler):
        saved["state"] = own_state(sampler)
    return saved


def _restore(sampler: Any, saved: dict[str, Any]) -> None:
    if "epoch" in saved:
        if hasattr(sampler, "set_epoch"):
            sampler.set_epoch(saved["epoch"])
        else:
            sampler.epoch = saved["epoch"]
    if "state" in saved:
        sampler.load_state_dict(copy.deepcopy(saved["state"]))
