"""The source of a stream: how many workers read it, and their taking turns."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
from collections import deque
from collections.abc import Iterator
from itertools import count

from ..checkpoint import Settings
from ..datasets import Stream, has_state, offers_shards, usable_shards
from ..options import Workers
from ..position import Mark, Position, Start
from ..readers.replay import run_out, same_state
from ..work import Assignment, Outcome, Sharing, Task
from .base import Opening, Restored, with_key


class StreamSource:
    def __init__(
        self, stream: Stream, settings: Settings, sharded: bool | None, workers: Workers
    ) -> None:
        self._stream = stream
        self._settings = settings
        self._sharded = sharded
        self._workers = workers
        self._ended: set[int] = set()
        # One that offers shards begins each epoch anew, so only its place within one is kept.
        self._may_carry = has_state(stream) and not offers_shards(stream)

    def settings(self) -> Settings:
        return {"dataset_length": None, "stream": True, **self._settings}

    def for_saving(self, position: Position) -> Position:
        start = position.start
        was_read = start.carried or start.abandoned or any(m.batches for m in position.marks)
        unread = self._may_carry and not (self._workers.share_dataset and was_read)
        if unread and start.unread_state is None:
            start = start._replace(unread_state=self._unread_state())
        return position._replace(start=start)

    def restore(self, position: Position) -> Restored:
        start = position.start if position.is_under_way else position.following()
        marks = position.marks if position.is_under_way else ()
        begun = any(mark.batches for mark in marks)
        carried = start.carried if self._may_carry else ()
        saved = len(marks) if begun else len(carried)
        split = saved > 1 and self._sharded is None and not offers_shards(self._stream)
        readers = max(self._workers.count, 1) if split else self._readers()[0]
        if saved not in (0, readers) and (saved > 1 or self._sharded):
            raise ValueError(
                f"cannot resume exactly: the stream had {saved} reader{'s' * (saved > 1)} when "
                f"the state was saved, but has {readers} here. Keep num_workers and sharded."
            )
        if start.abandoned and not (marks and all(mark.batches for mark in marks)):
            raise ValueError(
                "cannot resume exactly: the state was saved after an abandoned epoch, and before "
                "each worker's first batch of the next, when the stream's own position is unknown."
            )
        # At once where possible, so that what the user sets before the next epoch stays set.
        self._restore_unread(position.start.unread_state)
        if self._workers.share_dataset and carried and carried[0] and not begun:
            run_out(self._stream, carried[0])
            carried = ()
        return Restored(carried=carried, split=split)

    def open(self, previous: Position, restored: Restored | None, rank: int) -> Opening:
        readers, sharing = self._readers()
        if restored and previous.is_under_way:
            position = previous
        else:
            position = Position(with_key(self._following(previous), self._workers))
        if not any(mark.batches for mark in position.marks):
            position = position._replace(marks=(Mark(),) * readers, turn=0)
        elif len(position.marks) < readers:  # saved by one reader, of what now gets split
            readers, sharing = 1, "alone"
        epoch = getattr(self._stream, "epoch", None) if offers_shards(self._stream) else None
        carried = restored.carried if restored else ()
        assignment = Assignment(
            position.start.key or 0, rank, position.batches, position.marks, carried, epoch
        )
        workers = dataclasses.replace(self._workers, count=min(readers, self._workers.count))
        return Opening(position, self._tasks(position), assignment, workers, sharing)

    def advance(self, position: Position, task: Task, outcome: Outcome) -> Position:
        reader, step, marks = task.worker, outcome.step, position.marks
        assert reader is not None and step
        mark = marks[reader]
        if step.ended:
            self._ended.add(reader)
        if mark.ended:  # it was asked ahead
            return position
        snapshots = (*mark.snapshots, *step.snapshots)[-2:] if step.snapshots else mark.snapshots
        if step.ended and not (self._may_carry and self._workers.keep_dataset):
            snapshots = ()
        opening = mark.opening if mark.batches else step.checksum
        failure = mark.failure or step.failure
        mark = Mark(mark.batches + 1, step.checksum, opening, step.ended, snapshots, failure)
        marks = (*marks[:reader], mark, *marks[reader + 1 :])
        batches = position.batches + (not outcome.empty)
        return Position(position.start, batches, 0, marks, (reader + 1) % len(marks))

    def _readers(self) -> tuple[int, Sharing]:
        workers = self._workers.count
        if workers < 2 or self._sharded is False:
            return 1, "alone"
        if self._sharded:
            return workers, "by itself"
        if not offers_shards(self._stream):
            return 1, "unsaid"
        readers = min(workers, usable_shards(self._stream))
        return readers, "by the loader" if readers > 1 else "alone"

    def _following(self, previous: Position) -> Start:
        start = previous.following()
        if not (previous.is_under_way and self._may_carry and self._workers.keep_dataset):
            return start
        if self._workers.count or any(mark.batches for mark in previous.marks):
            return start._replace(abandoned=True)
        return start._replace(carried=previous.start.carried, abandoned=previous.start.abandoned)

    def _tasks(self, position: Position) -> Iterator[Task]:
        turns = deque(range(len(position.marks)))
        turns.rotate(-position.turn)
        numbers = count(position.batches)
        while turns:
            if (reader := turns.popleft()) not in self._ended:
                yield Task(next(numbers), (), 0, reader)
                turns.append(reader)

    def _restore_unread(self, state: object) -> None:
        # An equal state may only say where a look at the stream ended, and not where to begin.
        differs = (
            self._may_carry and state is not None and not same_state(state, self._unread_state())
        )
        if differs and has_state(self._stream):
            self._stream.load_state_dict(copy.deepcopy(state))

    def _unread_state(self) -> object:
        # A stream may have no state until it is iterated, and then says so in any way.
        with contextlib.suppress(Exception):
            if has_state(self._stream):
                return copy.deepcopy(self._stream.state_dict())
        return None
