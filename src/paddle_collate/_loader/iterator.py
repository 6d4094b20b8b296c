"""One epoch's iterator. Nothing else moves the position."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass
from time import perf_counter
from typing import Any

from .._errors import printable
from .checksums import of_indices
from .epochs import Epochs, Progress
from .executors import Feed
from .executors.base import GRACE_SECONDS
from .messages import Failed, Job, OnError, Outcome, Task, name_indices
from .notes import warn
from .source import Plan, Source
from .stats import Stats


@dataclass(frozen=True, kw_only=True)
class Epoch:
    """Takes outcomes from a feed, moves the position past each, and hands out its batch.

    The position moves before the batch is yielded, so a state that is saved inside the loop counts
    the batch in hand.
    """

    job: Job
    source: Source
    epochs: Epochs
    progress: Progress
    replicas: int  # that must stay in step
    deliver: Callable[[Any], Any] | None
    on_close: Callable[[], None]

    def run(self, plan: Plan, feed: Feed, give_back: Callable[[], None]) -> Iterator[Any]:
        """Yields once when the workers have started, and then the batches."""
        progress, deliver, advance = self.progress, self.deliver, self.source.advance
        epochs, is_indexed, is_finalizing = self.epochs, self.job.stream is None, sys.is_finalizing
        # A state is saved after a batch, so an epoch that resumes past its start has had one.
        has_batch, failure = bool(progress.position.batches), None
        try:
            feed.begin(plan.assignment, plan.tasks)
            del plan  # or the tasks that it can give again would pile up
            yield None
            while taken := feed.take():
                task, outcome = taken
                if outcome.failed or outcome.vanished:
                    self._report(task, outcome)
                    failure = None if has_batch else (*outcome.failed, failure)[0]
                box = (
                    [] if outcome.empty else [deliver(outcome.batch) if deliver else outcome.batch]
                )
                progress.position = advance(progress.position, task, outcome)
                indices = outcome.indices or (task.indices if is_indexed else None)
                del taken, outcome  # only the user may keep a batch's memory in use
                if box:
                    has_batch, progress.indices = True, indices
                    epochs.acted(progress)
                    yield box.pop()
            if failure and not has_batch:
                raise RuntimeError(
                    f"no sample of this epoch could be read. For one, {_told(failure)}"
                ) from failure.error
            progress.position = progress.position._replace(finished=True)
            epochs.acted(progress)
        except GeneratorExit:
            if is_finalizing():  # the workers have been ended, and modules may be gone
                return
        except BaseException as error:
            stuck = isinstance(error, (TimeoutError, KeyboardInterrupt))
            feed.close(0 if stuck else GRACE_SECONDS)
            self.on_close()
            raise
        feed.end()
        give_back()
        self.on_close()

    def _report(self, task: Task, outcome: Outcome) -> None:
        job, progress = self.job, self.progress
        bad = progress.bad_samples
        for failed in outcome.failed:
            # A pack may have no room for any other sample, and does not need a certain number.
            if failed.has_no_substitute and (outcome.vanished or not job.substitutes.packed):
                raise RuntimeError(
                    f"{_told(failed)}, and no sample could be read in place of it."
                ) from failed.error
            if (key := of_indices([failed.at])) in bad.keys:
                continue
            if bad.count >= job.max_errors:
                raise RuntimeError(
                    f"more than max_errors={job.max_errors} samples have raised in this epoch. "
                    f"Now {_told(failed)}"
                ) from failed.error
            bad.keys.add(key)
            bad.count += 1
            progress.stats.failed.append(failed.at)
            done = (
                "skipped"
                if job.on_error is OnError.SKIP or failed.has_no_substitute
                else "replaced"
            )
            message = f"A sample was {done} in epoch {progress.position.start.epoch}"
            warn(UserWarning(f"{message}: {_told(failed)}"))
        if outcome.vanished and self.replicas > 1:
            raise RuntimeError(
                f"no sample is left of {task}, so this rank would take fewer steps than the other "
                "ranks. Let the dataset raise for a bad sample, and pass on_error='replace'."
            ) from (outcome.failed[0].error if outcome.failed else None)


def _told(failed: Failed) -> str:
    return f"{name_indices([failed.at])} raised {printable(failed.cause)}"


class EpochIterator:
    """Dropping it ends the epoch and lets go of its workers."""

    def __init__(self, read: Callable[[], Any], loader: Sized, stats: Stats, began: float) -> None:
        self._read = read
        self._loader = loader
        self._stats = stats
        self._began = began
        self._failed = self._ended = False
        stats.waited = stats.elapsed = perf_counter() - began

    def __iter__(self) -> EpochIterator:
        return self

    def __next__(self) -> Any:
        if self._ended:
            if self._failed:  # a StopIteration would say that every sample has arrived
                raise RuntimeError("this epoch ended in an error; call iter(loader) for a new one")
            raise StopIteration
        stats, asked = self._stats, perf_counter()
        try:
            batch = self._read()
        except BaseException as error:
            self._ended, self._failed = True, not isinstance(error, StopIteration)
            raise
        finally:
            now = perf_counter()
            stats.waited += now - asked
            stats.elapsed = now - self._began
        stats.batches += 1
        return batch

    def __len__(self) -> int:
        return len(self._loader)
