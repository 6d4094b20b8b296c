"""One epoch from start to end: choosing a runner, and keeping or closing it afterwards."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._collate import default_collate_fn
from .delivery import owning
from .fetch import Epoch, Job
from .order import Batches
from .runner import GRACE_SECONDS, AdaptiveRunner, LockstepRunner, Runner, ThreadRunner
from .schedule import Deliver, indexed_batches, streamed_batches
from .state import Mark, Progress
from .workers import ProcessRunner


class Plan(NamedTuple):
    job: Job
    num_workers: int
    depth: int
    timeout: float
    shared_memory: bool
    persistent: bool
    seeded: bool
    as_tensors: bool

    def identity(self) -> object:
        """Equal if one runner serves both plans. A forked copy of a loader owns no runner."""
        return os.getpid(), tuple(map(id, self.job)), self[1:]

    def keeps_dataset(self) -> bool:
        """Whether the next epoch reads the same copies of the dataset as this one."""
        return self.persistent or not self.num_workers

    def new_runner(self) -> Runner:
        job = self.job
        if self.num_workers:
            options = (self.depth, self.timeout, self.shared_memory, self.persistent)
            return ProcessRunner(job, self.num_workers, *options)
        declared = getattr(job.collate, "_makes_own_arrays", False) and not self.as_tensors
        if job.collate is not default_collate_fn and not declared:
            job = job._replace(collate=owning(job.collate))
        if self.seeded:
            return LockstepRunner(job, self.timeout)
        # A timeout needs a thread to give up on, and a stream must stay in one thread.
        needs_thread = self.timeout or job.stream_batch_size
        return (ThreadRunner if needs_thread else AdaptiveRunner)(job, self.timeout)


class Engine:
    """Keeps one idle runner. Iterators that are live at the same time each have their own."""

    def __init__(self) -> None:
        self._idle: list[tuple[Plan, object, Runner]] = []

    def run(
        self,
        plan: Plan,
        progress: Progress,
        order: Batches | None,
        epoch: Epoch,
        deliver: Deliver | None,
    ) -> Iterator[Any]:
        """Yields once when loading has started, and then the batches."""
        identity = plan.identity()
        runner = self._take_idle(identity) or plan.new_runner()
        try:
            runner.begin(epoch)
            if order is None:
                yield from streamed_batches(runner, plan.depth, progress, deliver)
            else:
                yield from indexed_batches(runner, plan.depth, order, progress, deliver)
            progress.finished = True
            stateful = any(mark.state is not None for mark in progress.marks)
            if not (stateful and plan.keeps_dataset()):
                progress.marks, progress.turn = [Mark()], 0
        except GeneratorExit:
            pass
        except BaseException as error:
            stuck = isinstance(error, (TimeoutError, KeyboardInterrupt))
            runner.close(0 if stuck else GRACE_SECONDS)
            raise
        runner.end(GRACE_SECONDS)
        self._idle[:] = [(plan, identity, runner)]  # the plan keeps the ids in use

    def _take_idle(self, identity: object) -> Runner | None:
        if not self._idle:
            return None
        _, kept, runner = self._idle.pop()
        return runner if kept == identity else None
