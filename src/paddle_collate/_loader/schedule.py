"""Keeping a runner's lanes busy, and taking their results in a fixed order.

Both generators yield once when their first tasks are under way, and then the batches. They
update `progress` just before each batch goes to the user.
"""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from .fetch import Reading
from .order import Batches
from .runner import Runner
from .state import Mark, Progress

Deliver = Callable[[Any], Any]
_HOW_TO_SPLIT = (
    "To use all workers, yield only each one's share, by paddle.io.get_worker_info().id and "
    ".num_workers, in __iter__ or through a worker_init_fn."
)


def indexed_batches(
    runner: Runner, depth: int, order: Batches, progress: Progress, deliver: Deliver | None
) -> Iterator[Any]:
    """Batch n goes to lane n modulo the number of lanes, so nothing needs reordering."""
    checksums: deque[int] = deque()
    failures: list[Exception] = []

    def submit() -> None:
        try:
            batch = None if failures else next(order, None)
        except Exception as error:  # the sampler's; the batches before it come first
            failures.append(error)
            return
        if batch is not None:
            number = progress.batches + len(checksums)
            runner.submit((number - first) % runner.lanes, (number, batch[0]))
            checksums.append(batch[1])

    first = progress.batches
    for _ in range(depth * runner.lanes):
        submit()
    yield None
    while checksums:
        held = runner.receive((progress.batches - first) % runner.lanes)[0]
        submit()
        ready = list(map(deliver, held) if deliver else held)
        del held  # only the user may keep a batch's memory in use
        progress.batches += 1
        progress.checksum = checksums.popleft()
        if ready:
            yield ready.pop()
    if failures:
        raise failures[0]


class _Lanes:
    """A stream's lanes, each with `depth` requests under way once it is opened."""

    def __init__(self, runner: Runner, depth: int) -> None:
        self.comparing = True  # whether batches have to come with digests
        self._runner = runner
        self._depth = depth
        self._peeked: dict[int, Any] = {}

    def open(self, lanes: range) -> None:
        for _ in range(self._depth):
            for lane in lanes:
                self._runner.submit(lane, self.comparing)

    def peek(self, lane: int) -> Reading:
        if lane not in self._peeked:
            self._peeked[lane] = self._runner.receive(lane)
        reading: Reading = self._peeked[lane][1]
        return reading

    def take(self, lane: int) -> tuple[tuple[Any, ...], Reading]:
        reading = self.peek(lane)
        if not reading.mark.ended:
            self._runner.submit(lane, self.comparing)
        return self._peeked.pop(lane)[0], reading


def streamed_batches(
    runner: Runner, depth: int, progress: Progress, deliver: Deliver | None
) -> Iterator[Any]:
    """The lanes take turns, until each has ended."""
    lanes = _Lanes(runner, depth)
    lanes.open(range(len(progress.marks)))
    yield None
    copies = (
        _find_shares(lanes, runner.lanes, progress) if len(progress.marks) < runner.lanes else 0
    )
    lanes.comparing = copies > 0
    count = len(progress.marks)
    turns = deque((progress.turn + offset) % count for offset in range(count))
    while turns:
        lane = turns.popleft()
        held, reading = lanes.take(lane)
        if any(lanes.take(copy)[1].digest != reading.digest for copy in range(1, copies + 1)):
            raise RuntimeError(
                f"the stream began alike in every worker, so it was taken as unsplit, but now it "
                f"differs. {_HOW_TO_SPLIT}"
            )
        ready = list(map(deliver, held) if deliver else held)
        del held
        if not reading.mark.ended:
            turns.append(lane)
        progress.marks[lane], progress.turn = reading.mark, (lane + 1) % count
        if ready:
            progress.batches += 1
            yield ready.pop()


def _find_shares(lanes: _Lanes, count: int, progress: Progress) -> int:
    """Give `progress` a mark per lane if the stream splits itself.

    Only lane 0 has read so far, in case the workers share one source, such as a queue.
    Returns how many other lanes read copies of its samples, which must stay copies.
    """
    first = lanes.peek(0)
    if first.sharing is None:  # the stream had ended before the epoch was resumed
        return 0
    others = range(1, 1 if first.sharing == "whole" else count)
    lanes.open(others)
    alike = first.digest and all(lanes.peek(lane).digest == first.digest for lane in others)
    if alike or not others:
        _warn(f"does not split itself, so its samples come from one of the {count} workers")
        return len(others)
    if progress.marks != [Mark()] or len(progress.carried) == 1:
        raise RuntimeError(
            f"cannot resume exactly: the state is from one reader of the stream, but with "
            f"num_workers={count} the stream splits itself. Resume with the earlier number."
        )
    if first.sharing == "unlikely":
        _warn("differs by worker and is taken as split. If it is not, its samples repeat")
    progress.marks = [Mark()] * count
    return 0


def _warn(problem: str) -> None:
    warnings.warn(f"This IterableDataset {problem}. {_HOW_TO_SPLIT}", stacklevel=7)
