"""Keeping a runner's lanes busy, and taking their results in a fixed order.

Both generators yield once when their first tasks are under way, and then the batches. They
update `progress` just before each batch goes to the user.
"""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from .fetch import Result
from .order import Batches
from .runner import Runner
from .state import Mark, Progress

Deliver = Callable[[Any], Any]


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
        self._runner = runner
        self._depth = depth
        self._peeked: dict[int, Result] = {}

    def open(self, lanes: range) -> None:
        for _ in range(self._depth):
            for lane in lanes:
                self._runner.submit(lane, None)

    def peek(self, lane: int) -> Any:
        if lane not in self._peeked:
            self._peeked[lane] = self._runner.receive(lane)
        return self._peeked[lane]

    def take(self, lane: int) -> tuple[tuple[Any, ...], Mark]:
        held, mark, _, _ = self.peek(lane)
        del self._peeked[lane]
        if not mark.ended:
            self._runner.submit(lane, None)
        return held, mark


def streamed_batches(
    runner: Runner, depth: int, progress: Progress, deliver: Deliver | None
) -> Iterator[Any]:
    """The lanes take turns, until each has ended."""
    lanes = _Lanes(runner, depth)
    lanes.open(range(len(progress.marks)))
    yield None
    copies = 0
    if len(progress.marks) < runner.lanes:
        copies = _find_shares(lanes, runner.lanes, progress)
    count = len(progress.marks)
    turns = deque((progress.turn + offset) % count for offset in range(count))
    while turns:
        lane = turns.popleft()
        held, mark = lanes.take(lane)
        for other in range(1, copies + 1):
            if lanes.take(other)[1].checksum != mark.checksum:
                raise RuntimeError(
                    "the stream began alike in every worker, so it was taken as unsplit, but now "
                    "it differs. Split it by paddle.io.get_worker_info().num_workers and .id."
                )
        ready = list(map(deliver, held) if deliver else held)
        del held
        if not mark.ended:
            turns.append(lane)
        progress.marks[lane], progress.turn = mark, (lane + 1) % count
        if ready:
            progress.batches += 1
            yield ready.pop()


def _find_shares(lanes: _Lanes, count: int, progress: Progress) -> int:
    """Give `progress` a mark per lane if the stream splits itself.

    Only lane 0 has read so far, in case the workers share one source, such as a queue.
    Returns how many other lanes read copies of its samples, which must stay copies.
    """
    _, mark, sharing, _ = lanes.peek(0)
    if sharing is None:  # the stream had ended before the epoch was resumed
        return 0
    if sharing != "whole":
        lanes.open(range(1, count))
    if sharing == "split" or (
        sharing == "unclear"
        and any(lanes.peek(lane)[1].checksum != mark.checksum for lane in range(1, count))
    ):
        if progress.marks != [Mark()]:
            raise RuntimeError(
                f"cannot resume exactly: the state is from one reader of the stream, but with "
                f"num_workers={count} the stream splits itself. Resume with the earlier number."
            )
        # A persistent worker's copy of the stream has a state before its first batch arrives.
        stateful = mark.state is not None
        progress.marks = [Mark(state=lanes.peek(i)[3] if stateful else None) for i in range(count)]
        return 0
    warnings.warn(
        f"This IterableDataset does not split itself, so its samples come from one of the {count} "
        "workers. To use them all, yield only each worker's share, by "
        "paddle.io.get_worker_info().id and .num_workers, in __iter__ or in a worker_init_fn.",
        stacklevel=6,
    )
    return 0 if sharing == "whole" else count - 1
