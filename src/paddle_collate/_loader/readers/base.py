"""What all readers share: a worker's start, the updates of its dataset, and collating."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

from ..._compat.paddle import set_worker_info
from ..._containers import fast_constructor
from ..._devices import Place, destination
from ..._errors import CollateError, NothingLeftError, locate
from ..._rng import loading
from ..messages import Assignment, Job, Outcome, Task, WorkerContext, WorkerType
from ..notes import USER_ERRORS, noted
from ..updates import DatasetParts, Updates
from .ownership import CollateTurns, owning
from .seeding import Seeding

_IN_A_THREAD = ", with worker_type='thread', under which get_worker_info() is None"
_new_outcome = fast_constructor(Outcome)


class WorkerInfo:
    """Stands in for Paddle's, and notes which of `id` and `num_workers` were asked for."""

    def __init__(self, context: WorkerContext, dataset: object) -> None:
        self.dataset = dataset
        self.seed = 0
        self.asked: set[str] = set()
        self._context = context

    @property
    def id(self) -> int:
        self.asked.add("id")
        return self._context.worker

    @property
    def num_workers(self) -> int:
        self.asked.add("num_workers")
        return self._context.workers


class Reader:
    """Is told `begin`, `load` for each of its tasks, and `end`; and so again for each epoch.

    Args:
        place: where the Tensors land that our own collate functions make.
        turns: what the threads that call one collate function have in common.
    """

    def __init__(
        self, job: Job, context: WorkerContext, place: Place, turns: CollateTurns | None = None
    ) -> None:
        self._job = job
        self._context = context
        self._place = place
        self._has_started = False
        self._info = WorkerInfo(context, job.dataset)
        self._seeding = Seeding(job, context)
        self._runs_user_code = True
        own = job.own_batches or context.worker_type is WorkerType.IN_PROCESS
        self._collate_fn = job.collate if own else owning(job.collate, turns)
        self._parts = DatasetParts(job.dataset) if context.is_updated else None
        self._set_by_init: dict[int, Collection[str]] = {}

    def begin(self, assignment: Assignment) -> None:
        self._assignment = assignment
        self._seeding.begin(assignment)
        if self._context.worker_type is WorkerType.IN_PROCESS:
            if not (self._job.stream and self._has_started) or self._seeding.per_batch:
                self._info.seed = self._worker_seed() >> 22  # the same in all workers, as Paddle's
            set_worker_info(self._info)
        if not self._has_started:
            self._has_started = True
            self._start()
        elif assignment.updates:
            self._update(assignment.updates)

    def load(self, task: Task) -> Outcome:
        outer = loading.randomness, destination.place  # a dataset may use a loader of its own
        destination.place = self._place
        try:
            if self._seeding.is_guarding and self._runs_user_code:
                return self._seeding.guarded(functools.partial(self._load, task))
            return self._load(task)
        finally:
            loading.randomness, destination.place = outer

    def end(self) -> None:
        """The epoch is over or abandoned."""

    def _load(self, task: Task) -> Outcome:
        raise NotImplementedError

    def _worker_seed(self) -> int:
        return self._assignment.key

    def _start(self) -> None:
        if self._context.worker_type is WorkerType.IN_PROCESS:
            self._seed_worker()
        init = self._job.worker_init_fn
        if init and self._context.worker_type is not WorkerType.INLINE:
            before = self._parts.values() if self._parts else []
            try:
                init(self._context.worker)
            except USER_ERRORS as error:
                in_thread = self._context.worker_type is WorkerType.IN_THREAD
                raise noted(error, "running worker_init_fn" + _IN_A_THREAD * in_thread)  # noqa: B904
            if self._parts:  # such as this worker's range, which no update may undo
                self._set_by_init |= self._parts.changed_since(before)
            self._seeding.find_generators()

    def _seed_worker(self) -> None:
        self._seeding.seed_worker(self._assignment, self._worker_seed())

    def _update(self, updates: Updates) -> None:
        assert self._parts
        try:
            with self._seeding.aligned():
                self._parts.apply(updates, self._set_by_init)
        except USER_ERRORS as error:
            raise noted(error, "updating a persistent worker's dataset")  # noqa: B904

    def _collate(
        self, samples: list[Any], indices: Sequence[Any] | None, name: Callable[[], str]
    ) -> Outcome:
        """`name` says which samples these are."""
        job = self._job
        try:
            # The user's function may change the list, by which an error's index is found.
            given = samples if job.collates_purely else samples[:]
            batch = self._collate_fn(given if job.batched else samples[0])
        except NothingLeftError:
            return Outcome(empty=True, vanished=True)
        except USER_ERRORS as error:
            if isinstance(error, CollateError) and job.batched and indices is not None:
                locate(error, samples, indices)
                if error.index is not None:
                    raise
            raise noted(error, f"collating {name()}")  # noqa: B904
        if job.drops_none and indices is not None:
            kept = [index for index, sample in zip(indices, samples) if sample is not None]
            return Outcome(batch, indices=kept)
        return _new_outcome((batch, False, None, None, (), False))
