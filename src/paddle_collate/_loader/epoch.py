"""One epoch's iterator. Nothing else moves the position."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass
from typing import Any

from .executors import Feed
from .executors.base import GRACE_SECONDS
from .notes import warn
from .position import Position
from .sources.base import Opening, Source


@dataclass(slots=True)
class Progress:
    """What a loader sees of its latest epoch. It does not keep the epoch alive."""

    position: Position


def run_epoch(
    source: Source,
    opening: Opening,
    feed: Feed,
    progress: Progress,
    deliver: Callable[[Any], Any] | None,
    give_back: Callable[[], None],
) -> Iterator[Any]:
    """Yields once when the workers have started, and then the batches."""
    try:
        feed.begin(opening.assignment, opening.tasks)
        yield None
        while taken := feed.take():
            task, outcome = taken
            if outcome.warning:
                warn(outcome.warning)
            box = [] if outcome.empty else [deliver(outcome.batch) if deliver else outcome.batch]
            progress.position = source.advance(progress.position, task, outcome)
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


class EpochIterator:
    """Dropping it ends the epoch and lets go of its workers."""

    def __init__(self, read: Callable[[], Any], loader: Sized) -> None:
        self._read = read
        self._loader = loader
        self._failed = False

    def __iter__(self) -> EpochIterator:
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
