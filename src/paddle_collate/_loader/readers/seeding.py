"""Which generators a reader seeds, when, and which it only watches."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Generator
from typing import TypeVar

import numpy as np

from ..._randomness import GlobalStates, next_draws, preserving_globals, seed_globals
from ..._rng import derive, loading
from ..generators import DrawWatch, Reseeder, held_by
from ..messages import Assignment, Job, WorkerContext, WorkerType

_T = TypeVar("_T")


class Seeding:
    """The global generators are seeded for each batch, except where that could do harm:

    - In a thread, which shares them with the training step and the other threads.
    - In the loop's own thread without `seed=`, where they are simply the user's.
    - For a stream or an init function without `seed=`, which may have seeded them itself.
    - For a stream with several readers under `reseed=False`, whose split they may decide.

    A worker process is then seeded once, when it starts, as under Paddle's loader.

    All ranks read a stream that is dealt out with the same seeds, even without `seed=`. Only the
    collate function's seed includes the rank.
    """

    def __init__(self, job: Job, context: WorkerContext) -> None:
        self._job = job
        self._context = context
        in_process = context.worker_type is WorkerType.IN_PROCESS
        seeded = job.seeded or job.split is not None
        # In the loop's thread the generators are the user's, so they are put back after each batch.
        self._restores_users = seeded and context.worker_type is WorkerType.INLINE
        self._controls_held = (self._restores_users and job.seeded) or in_process
        self._derives_rng = seeded or context.worker_type is not WorkerType.INLINE
        may_decide_shards = seeded and job.several_readers and self._controls_held
        self._leaves_stream_unseeded = may_decide_shards and job.reseed is False
        self._watches_stream = may_decide_shards and job.reseed is None
        self.per_batch = not self._leaves_stream_unseeded and (
            self._restores_users
            or (in_process and (seeded or not (job.worker_init_fn or job.stream)))
        )
        self.find_generators()

    def find_generators(self) -> None:
        """Again after the user's code has had a chance to replace them."""
        job, owners = self._job, dict[str, object]()
        if self._controls_held and job.reseed is not False:
            owners = {} if job.stream else {"the dataset": job.dataset}
            owners |= {} if job.collates_purely else {"the collate function": job.collate}
        # A stream's generators may decide its split.
        held = held_by(owners.values(), spared=job.dataset if job.stream else None)
        self._held = Reseeder(held if job.reseed else [])
        self._watch = DrawWatch(dict(zip(owners, held))) if any(held) and not job.reseed else None
        self.is_guarding = self._restores_users or self._watch is not None

    def begin(self, assignment: Assignment) -> None:
        self._key = assignment.key, 0 if self._job.split else assignment.rank
        self._rank = assignment.rank

    def seed_worker(self, assignment: Assignment, worker_seed: int) -> None:
        """As a worker process starts, before its init function."""
        job, worker = self._job, self._context.worker
        # A resumed run must not repeat the numbers of the epoch's start, unless it replays.
        start = 0 if job.seeded or job.stream else assignment.first_batch
        own = derive(*self._key, "worker", worker, start)
        self._held.seed(own)
        # Ranks that seed `np.random` alike get the same draws in a stream, and may split by them.
        alike = job.stream and not (self.per_batch or assignment.legacy)
        seed_globals(derive(worker_seed, 0, "worker", worker, 0) if alike else own)

    @contextlib.contextmanager
    def aligned(self) -> Generator[None]:
        """For a `set_epoch`, which must draw the same from a reseeded generator in all workers."""
        self._held.seed(self._key[0])
        yield
        self.find_generators()
        self._held.seed(derive(*self._key, "worker", self._context.worker, 0))

    def guarded(self, load: Callable[[], _T]) -> _T:
        """Load a batch. Leaves the user's generators as they were, and raises for a held one."""
        if self._watch:
            load = functools.partial(self._watch.watching, load)
        if not self._restores_users:
            return load()
        return self._held.preserving(
            functools.partial(preserving_globals, load) if self.per_batch else load
        )

    def seed_batch(self, *batch: int) -> None:
        parts = self._batch = (*self._key, *batch)
        loading.randomness = parts if self._derives_rng else ()
        if self.per_batch:
            seed_globals(seed := derive(*parts))
            if self._job.reseed:
                self._held.seed(seed)

    def has_drawn_since(self, seeded: GlobalStates) -> bool:
        """Whether any numbers of this batch's own seeds have been used."""
        if isinstance(loading.randomness, np.random.Generator):
            return True
        return self.per_batch and seeded.drawn_from() != GlobalStates()

    def reading_stream(self, read: Callable[[], _T]) -> _T:
        """After `seed_batch`. Raises for a draw that `reseed=` has to settle."""
        if not self._watches_stream:
            return read()
        seed, untouched = derive(*self._batch), next_draws()
        seed_globals(seed)
        result = read()
        if next_draws() != untouched:
            raise ValueError(
                "the stream draws from the global random generators, and several workers or ranks "
                "read it under seed=. Pass reseed=True if the numbers are for augmentation: each "
                "reader and batch then gets its own. Pass reseed=False if they decide which "
                "samples a reader takes: the generators are then left as under Paddle's loader. "
                "Or draw from paddle_collate.rng()."
            )
        seed_globals(seed)
        return result

    def collating_stream(self, collate: Callable[[], _T], *batch: int) -> _T:
        """`seed=` holds for the collate function, even where the stream is spared.

        `batch` tells this batch of a stream that is dealt out from all others.
        """
        split = self._job.split
        if not (self._leaves_stream_unseeded or split) or self._job.collates_purely:
            return collate()

        def seeded() -> _T:
            if split:
                self.seed_batch(-1 - self._rank, *batch)  # no reader has a negative number
            if self._leaves_stream_unseeded:
                seed_globals(derive(*self._batch))
            return collate()

        return preserving_globals(seeded) if self._leaves_stream_unseeded else seeded()
