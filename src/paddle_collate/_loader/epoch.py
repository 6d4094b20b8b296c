"""One epoch's iterator. Nothing else moves the position."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

from .._errors import printable
from .executors import Feed
from .executors.base import GRACE_SECONDS
from .notes import BadSampleWarning, warn
from .position import Position
from .sources.base import Opening, Source
from .stats import Stats
from .work import Job, Outcome, Task, name_indices


@dataclass(slots=True)
class Progress:
    """What a loader sees of its latest epoch. It does not keep the epoch alive."""

    position: Position
    stats: Stats = field(default_factory=Stats)


@dataclass(frozen=True, kw_only=True)
class Epoch:
    job: Job
    source: Source
    progress: Progress
    replicas: int
    deliver: Callable[[Any], Any] | None

    def run(self, opening: Opening, feed: Feed, give_back: Callable[[], None]) -> Iterator[Any]:
        """Yields once when the workers have started, and then the batches."""
        progress, deliver, advance = self.progress, self.deliver, self.source.advance
        try:
            feed.begin(opening.assignment, opening.tasks)
            yield None
            while taken := feed.take():
                task, outcome = taken
                if outcome.failed or outcome.vanished or outcome.warning:
                    self._report(task, outcome)
                box = (
                    [] if outcome.empty else [deliver(outcome.batch) if deliver else outcome.batch]
                )
                progress.position = advance(progress.position, task, outcome)
                del taken, outcome  # only the user may keep a batch's memory in use
                if box:
                    yield box.pop()
            progress.position = progress.position._replace(finished=True)
        except GeneratorExit:
            pass
        except BaseException as error:
            stuck = isinstance(error, (TimeoutError, KeyboardInterrupt))
            feed.close(0 if stuck else GRACE_SECONDS)
            raise
        feed.end()
        give_back()

    def _report(self, task: Task, outcome: Outcome) -> None:
        if outcome.warning:
            warn(UserWarning(outcome.warning))
        job, earlier = self.job, self.progress.position.errors
        for count, (index, cause) in enumerate(outcome.failed, earlier + 1):
            what = f"{name_indices([index])} raised {printable(cause)}"
            if count > job.max_errors:
                raise RuntimeError(
                    f"more than max_errors={job.max_errors} samples have raised in this epoch. "
                    f"Now {what}"
                )
            self.progress.stats.failed.append(index)
            done = "skipped" if job.on_error == "skip" else "replaced"
            warn(
                BadSampleWarning(
                    f"A sample was {done} in epoch {self.progress.position.start.epoch}: {what}",
                    index,
                    cause,
                )
            )
        if outcome.vanished and self.replicas > 1:
            raise RuntimeError(
                f"no sample is left of {task}, so this rank would take fewer steps than the other "
                "ranks. Let the dataset raise for a bad sample, and pass on_error='replace'."
            )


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
