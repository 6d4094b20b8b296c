"""The source of a stream: its readers' positions, and their taking turns."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import time
from collections import deque
from collections.abc import Iterator
from itertools import count

from ..._randomness import numpy_state, preserving_globals
from ..._rng import derive
from ..checkpoint import Settings
from ..datasets import has_state, offers_shards
from ..messages import Action, Assignment, Opened, Outcome, ReaderStep, Resume, Task
from ..notes import warn
from ..options import Sharded, Workers
from ..position import EpochStart, Position, ReaderPosition, Sharding
from ..source import NextEpoch, Plan, Restored, with_epoch_key
from .handle import StreamHandle, same_state
from .sharding import Readers, one_reader_warning, readers_of

# A replay says how far it is after this long, or after `timeout`, and then ever more rarely.
_FIRST_NOTICE_SECONDS = 10.0


class StreamSource:
    """The `Source` of a stream, for one epoch.

    Each reader has its own position, and their batches take turns in a fixed order. So the epoch
    does not depend on which worker is faster.
    """

    _turns: _Turns
    _warning: str | None  # for the first batch, so that an error in it comes first

    def __init__(
        self, handle: StreamHandle, settings: Settings, sharded: Sharded, workers: Workers
    ) -> None:
        self._handle = handle
        self._settings = settings
        self._sharded = sharded
        self._workers = workers
        self._is_dealt = bool(settings["split"])
        # Whether the stream may begin an epoch where its last one ended. One with shards cannot.
        self._may_carry = has_state(handle.stream) and not offers_shards(handle.stream)

    def settings(self) -> Settings:
        return {"dataset_length": None, "stream": True, **self._settings}

    def for_saving(self, position: Position) -> Position:
        start = position.start
        was_read = start.carried or start.abandoned or _has_begun(position)
        unread = self._may_carry and not (self._workers.share_dataset and was_read)
        if unread and start.unread_state is None:
            start = start._replace(unread_state=self._unread_state())
        return position._replace(start=start)

    def restore(self, position: Position, verify: bool) -> Restored:
        start = position.start if position.is_under_way else position.following()
        begun = position.is_under_way and _has_begun(position)
        carried = start.carried if self._may_carry else ()
        saved = len(position.readers) if begun else len(carried)
        if (
            saved > 1
            and self._sharded is Sharded.UNSPECIFIED
            and not offers_shards(self._handle.stream)
        ):
            self._sharded = Sharded.BY_ITSELF
        readers = self._saved_readers(position) if begun else self._readers()
        here = min(readers.number, max(self._workers.count, 1))
        if saved not in (0, here) and (saved > 1 or self._sharded is Sharded.BY_ITSELF):
            raise ValueError(
                f"cannot resume exactly: the stream had {saved} reader{'s' * (saved > 1)} when "
                f"the state was saved, but has {here} here. Keep num_workers and sharded."
            )
        if start.abandoned and not (begun and all(each.batches for each in position.readers)):
            raise ValueError(
                "cannot resume exactly: the state was saved after an abandoned epoch, and before "
                "each worker's first batch of the next, when the stream's own position is unknown."
            )
        # Load now where possible, or a later load would undo what the user sets in between.
        self._restore_unread(position.start.unread_state)
        last = carried[0] if self._workers.share_dataset and carried and not begun else None
        if last:
            preserving_globals(lambda: self._handle.finish_epoch_from(last))
        return Restored(position, verify, has_finished_last_epoch=bool(last), sharded=self._sharded)

    def begin(self, next_epoch: NextEpoch, restored: Restored | None) -> Plan:
        start, previous = next_epoch.start(), next_epoch.previous
        left = previous.is_under_way and self.has_more(previous)
        if left and self._may_carry and self._workers.keep_dataset:
            if not _has_begun(previous) and (restored or self._workers.share_dataset):
                start = start._replace(
                    carried=previous.start.carried, abandoned=previous.start.abandoned
                )
            elif not restored:
                start = start._replace(abandoned=True)
        if self._is_dealt:  # the same on all ranks
            start = start._replace(key=derive(start.seed or 0, start.epoch))
        position = self._at_start(start if self._is_dealt else with_epoch_key(start, self._workers))
        again = restored and restored._replace(position=position)
        return self._plan(position, again)._replace(restart=again)

    def resume(self, restored: Restored) -> Plan:
        position = restored.position
        if not _has_begun(position):
            return self._plan(self._at_start(position.start), restored)
        start = position.start._replace(sharding=self._saved_readers(position).sharding)
        return self._plan(position._replace(start=start), restored)

    def advance(self, position: Position, task: Task, outcome: Outcome) -> Position:
        worker, step, readers = task.worker, outcome.step, list(position.readers)
        assert worker is not None and step
        reader = readers[worker]
        if step.origin:
            reader = readers[worker] = reader._replace(origin=step.origin)
        if isinstance(step, Opened):
            self._turns.opened(worker, step)
            return position._replace(readers=tuple(readers))
        if self._warning:
            warning, self._warning = self._warning, None
            warn(UserWarning(warning))
        if reader.ended:  # it was asked ahead
            return position
        if step.ended:
            self._turns.ended.add(worker)
        readers[worker] = self._moved(reader, step)
        batches, turn = position.batches + (not outcome.empty), (worker + 1) % len(readers)
        return Position(position.start, batches, 0, tuple(readers), turn)

    def has_more(self, position: Position) -> bool:
        return not all(reader.ended for reader in position.readers)

    def _moved(self, reader: ReaderPosition, step: ReaderStep) -> ReaderPosition:
        if step.halfway:
            return reader._replace(halfway=True)
        snapshots = (
            (*reader.snapshots, *step.snapshots)[-2:] if step.snapshots else reader.snapshots
        )
        if step.ended and not (self._may_carry and self._workers.keep_dataset):
            snapshots = ()
        return ReaderPosition(
            reader.batches + 1,
            step.checksum,
            reader.first_checksum if reader.batches else step.checksum,
            step.ended,
            snapshots,
            reader.origin,
            reader.failure or step.failure,
        )

    def _readers(self) -> Readers:
        return readers_of(self._handle.original, self._sharded, self._workers.count, self._is_dealt)

    def _saved_readers(self, position: Position) -> Readers:
        """An epoch ends with the readers that it began with, if the arguments allow that."""
        readers, saved = self._readers(), len(position.readers)
        if self._sharded is Sharded.BY_ITSELF or readers.number == saved == 1:
            return readers
        if saved == 1:
            return Readers(Sharding.ALONE)
        if self._sharded is Sharded.NOT or not offers_shards(self._handle.original):
            return readers
        return Readers(position.start.sharding or Sharding.LOADER_SHARDED, saved)

    def _at_start(self, start: EpochStart) -> Position:
        sharding, number = self._readers()
        return Position(start._replace(sharding=sharding), readers=(ReaderPosition(),) * number)

    def _plan(self, position: Position, restored: Restored | None) -> Plan:
        start, resume, workers = position.start, None, self._workers
        key = worker_seed = start.key or 0
        if restored:
            carries = self._may_carry and not restored.has_finished_last_epoch
            carried = (
                start.carried if carries and len(start.carried) == len(position.readers) else ()
            )
            resume = Resume(position.readers, carried, restored.verify)
        # Under `reseed=False`, workers are seeded from `np.random`, which must not be moved.
        if start.seed is not None and not self._is_dealt:
            worker_seed = derive(numpy_state(), start.epoch)
        unspecified = start.sharding is Sharding.UNSPECIFIED
        self._warning = one_reader_warning(self._handle.original) if unspecified else None
        self._turns = _Turns(position, Action.REPLAY if resume else Action.OPEN, workers.timeout)
        workers = dataclasses.replace(
            workers,
            count=min(len(position.readers), workers.count),
            # After a `break`, a stream that keeps its position has lost what was read ahead.
            runs_ahead=False,
            # `iter()` alone must not move a stream that the user holds too.
            starts_early=not workers.share_dataset,
        )
        assignment = Assignment(
            key, position.batches, worker_seed=worker_seed, legacy=start.legacy, resume=resume
        )
        return Plan(position, self._turns, assignment, workers)

    def _restore_unread(self, state: object) -> None:
        # Loading an equal state is not harmless: it may only record where the user's peek ended.
        stream = self._handle.stream
        if self._may_carry and state is not None and not same_state(state, self._unread_state()):
            assert has_state(stream)
            stream.load_state_dict(copy.deepcopy(state))

    def _unread_state(self) -> object:
        stream = self._handle.stream
        # A stream may have no state until it is iterated, and then says so in any way.
        with contextlib.suppress(Exception):
            if has_state(stream):
                return copy.deepcopy(stream.state_dict())
        return None


def _has_begun(position: Position) -> bool:
    return any(reader.batches or reader.halfway for reader in position.readers)


class _Turns(Iterator[Task]):
    """An action for each reader, and then their batches in turn.

    While a reader is still replaying there may be no task, although more will come.
    """

    def __init__(self, position: Position, action: Action, timeout: float) -> None:
        readers = range(len(position.readers))
        self.ended = {worker for worker in readers if position.readers[worker].ended}
        self._actions = deque(Task(position.batches, (), 0, w, (), action) for w in readers)
        self._turns = deque(readers)
        self._turns.rotate(-position.turn)
        self._numbers = count(position.batches)
        self._saved = [reader.batches for reader in position.readers]
        self._replayed = dict.fromkeys(readers if action is Action.REPLAY else (), 0)
        self._began = time.monotonic()
        self._next_notice = min(timeout or _FIRST_NOTICE_SECONDS, _FIRST_NOTICE_SECONDS)

    def __next__(self) -> Task:
        if self._actions:
            return self._actions.popleft()
        while self._turns and not self._replayed:
            if (worker := self._turns.popleft()) not in self.ended:
                self._turns.append(worker)
                return Task(next(self._numbers), (), 0, worker)
        raise StopIteration

    def opened(self, worker: int, answer: Opened) -> None:
        if answer.warning:
            warn(UserWarning(answer.warning))
        if answer.replayed is None:
            self._replayed.pop(worker, None)
            return
        self._replayed[worker] = answer.replayed
        self._actions.append(Task(0, (), 0, worker, (), Action.REPLAY))
        if (elapsed := time.monotonic() - self._began) >= self._next_notice:
            self._next_notice = 2 * elapsed
            done = sum(self._replayed.get(nth, saved) for nth, saved in enumerate(self._saved))
            warn(
                UserWarning(
                    f"Resuming the stream: the replay is at batch {done:,} of {sum(self._saved):,}."
                )
            )
