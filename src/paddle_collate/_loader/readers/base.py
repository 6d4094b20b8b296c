"""What all readers share: seeding, the init function, and collating."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from ..._compat.paddle import set_worker_info
from ..._devices import Place, destination
from ..._errors import CollateError, NothingLeftError, locate
from ..._rng import derive, loading
from ..notes import USER_ERRORS, noted
from ..randomness import HeldGenerators, seed_globals
from ..work import Assignment, Job, Outcome, Seat, Task
from .aliasing import owning


class WorkerInfo:
    """Stands in for Paddle's, and notes which of `id` and `num_workers` were asked for."""

    def __init__(self, worker: int, workers: int, dataset: object) -> None:
        self.dataset = dataset
        self.seed = 0
        self.asked: set[str] = set()
        self._worker, self._workers = worker, workers

    @property
    def id(self) -> int:
        self.asked.add("id")
        return self._worker

    @property
    def num_workers(self) -> int:
        self.asked.add("num_workers")
        return self._workers


class Reader:
    def __init__(self, job: Job, seat: Seat, place: Place) -> None:
        self._job = job
        self._seat = seat
        self._place = place
        self._init = None if seat.kind == "inline" else job.worker_init_fn
        self._info = WorkerInfo(seat.worker, seat.workers, job.dataset)
        # Threads share the global generators with each other and with the training step. An
        # unseeded stream or init function may have seeded them itself, which has to last.
        self._borrows = job.seeded and seat.kind == "inline"
        self._seeds_batches = self._borrows or (
            seat.kind == "process" and (job.seeded or not (job.worker_init_fn or job.sharing))
        )
        self._held = self._find_generators()
        self._runs_user_code = True
        own = job.own_batches or seat.kind == "process"
        self._collate_fn = job.collate if own else owning(job.collate)

    def begin(self, assignment: Assignment) -> None:
        self._assignment = assignment
        self._watching = self._job.batched  # for a dataset that refills its samples
        if self._seat.kind == "process":
            self._info.seed = assignment.key >> 22  # the same in all workers, as Paddle's
            set_worker_info(self._info)
            # A resumed run must not repeat the numbers of the epoch's start, unless it replays.
            start = 0 if self._job.seeded or self._job.sharing else assignment.first_batch
            self._seed(derive(assignment.key, assignment.rank, "worker", self._seat.worker, start))
        if self._init:
            init, self._init = self._init, None
            try:
                init(self._seat.worker)
            except USER_ERRORS as error:
                raise noted(error, "running worker_init_fn")  # noqa: B904
            self._held = self._find_generators()

    def load(self, task: Task) -> Outcome:
        outer = loading.randomness, destination.place  # a dataset may use a loader of its own
        destination.place = self._place
        try:
            if self._borrows and self._runs_user_code:
                return self._held.sparing(functools.partial(self._load, task))
            return self._load(task)
        finally:
            loading.randomness, destination.place = outer

    def end(self) -> None:
        """The epoch is over or abandoned."""

    def _load(self, task: Task) -> Outcome:
        raise NotImplementedError

    def _find_generators(self) -> HeldGenerators:
        job = self._job
        if not (self._borrows or self._seat.kind == "process"):
            return HeldGenerators()
        if job.sharing:  # a stream's generators may decide its split
            return HeldGenerators(job.collate, spared=job.dataset)
        return HeldGenerators(job.dataset, job.collate)

    def _seed_batch(self, *batch: int) -> None:
        parts = (self._assignment.key, self._assignment.rank, *batch)
        loading.randomness = parts if self._job.seeded or self._seat.kind != "inline" else ()
        if self._seeds_batches:
            self._seed(derive(*parts))

    def _seed(self, seed: int) -> None:
        seed_globals(seed)
        self._held.seed(seed)

    def _collate(
        self, samples: list[Any], indices: Sequence[Any] | None, name: Callable[[], str]
    ) -> Outcome:
        """`name` says which samples these are."""
        try:
            return Outcome(self._collate_fn(samples[:] if self._job.batched else samples[0]))
        except NothingLeftError:
            return Outcome(empty=True, vanished=True)
        except USER_ERRORS as error:
            if isinstance(error, CollateError) and self._job.batched and indices is not None:
                locate(error, samples, indices)
                if error.index is not None:
                    raise
            raise noted(error, f"collating {name()}")  # noqa: B904
