"""Reading a stream, or one worker's share of it, and keeping snapshots of its own state."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..._devices import Place
from ..datasets import Stream, has_state
from ..position import Mark, Snapshot
from ..randomness import GlobalStates
from ..work import Assignment, Job, Outcome, Seat, Step, Task
from .aliasing import read_watching
from .base import Reader
from .replay import Cursor, Replay, Resumed, pickled_state, run_out

# Snapshots come at doubling distances between these bounds, in batches. A large state is rarer
# still, so that copying it costs next to nothing.
_LEAST_GAP, _MOST_GAP = 8, 1024
_STATE_BYTES_PER_BATCH = 16
_SAY_WHICH = (
    "Pass sharded=True if each worker's copy yields its own share, as by "
    "paddle.io.get_worker_info().id and .num_workers, or sharded=False to have one worker read it."
)


class StreamReader(Reader):
    def __init__(self, job: Job, seat: Seat, place: Place) -> None:
        super().__init__(job, seat, place)
        self._cursor: Cursor | None = None
        self._unload: Callable[[], None] | None = None

    def begin(self, assignment: Assignment) -> None:
        self.end()
        super().begin(assignment)
        if self._job.sharing == "by the loader":
            self._info.asked.clear()  # an init function may ask what it likes

    def end(self) -> None:
        unload, self._cursor, self._unload = self._unload, None, None
        if unload:
            unload()

    def _load(self, task: Task) -> Outcome:
        cursor, warning = self._cursor, None
        if cursor is None:
            cursor, warning, self._unload = self._open()
            self._cursor = cursor
            if self._job.sharing == "unsaid":
                unsaid = f"This IterableDataset is read by one of the workers. {_SAY_WHICH}"
                warning = f"{unsaid} Also, {warning}" if warning else unsaid
        if cursor.ended:
            return Outcome(None, True, Step(cursor.checksum, True), warning)
        first = cursor.batches * cursor.size
        samples, step = self._read(cursor)
        self._check_sharing()
        if not samples or (cursor.ended and self._job.drop_last):
            return Outcome(None, True, step, warning)
        indices = range(first, first + len(samples))
        whose = "the stream" if self._seat.workers == 1 else f"worker {self._seat.worker}'s share"
        outcome = self._collate(
            samples,
            indices if self._seat.workers == 1 else None,  # a position in a share is no index
            lambda: f"indices {first} to {indices[-1]} of {whose}",
        )
        return Outcome(outcome.batch, outcome.empty, step, warning, (), outcome.vanished)

    def _open(self) -> Resumed:
        worker, assignment = self._seat.worker, self._assignment
        stream = self._share()
        mark = assignment.marks[worker] if assignment.marks else Mark()
        self._last = mark.snapshots
        self._keeps_state = has_state(stream)
        cursor = Cursor(stream, self._job.batch_size)
        carried = assignment.carried[worker] if assignment.carried else None
        if not (mark.batches or carried):
            return Resumed(cursor)
        states = GlobalStates() if self._seat.kind == "thread" else GlobalStates.read()
        if mark.ended and mark.snapshots:
            carried = mark.snapshots[0]
        if carried:
            run_out(stream, carried)
            states.restore()
        if mark.ended or not mark.batches:
            cursor.ended = mark.ended
            return Resumed(cursor)
        resumed = Replay(cursor, self._seed_share, states.restore).to(mark)
        if self._seat.kind == "inline":  # they are the user's
            states.restore()
        return resumed

    def _share(self) -> Stream:
        stream: Any = self._job.dataset
        if self._job.sharing == "by the loader":
            stream = stream.shard(num_shards=self._seat.workers, index=self._seat.worker)
        # A shard begins at epoch 0, and a persistent worker's copy stays at its first.
        if self._assignment.stream_epoch is not None and hasattr(stream, "set_epoch"):
            stream.set_epoch(self._assignment.stream_epoch)
        share: Stream = stream
        return share

    def _seed_share(self, batch: int) -> None:
        self._seed_batch(self._seat.worker, batch)

    def _read(self, cursor: Cursor) -> tuple[list[Any], Step]:
        self._seed_share(cursor.batches)
        states: list[bytes | str] = []

        def read(count: int) -> list[Any]:
            samples = cursor.read(count)
            # After the first sample: the stream may have no state before it, and this batch may
            # be its last.
            if samples and self._keeps_state and not (self._last or states):
                states.append(self._state(cursor))
            return samples

        if self._watching and cursor.size > 1:
            self._watching, samples = False, read_watching(read, cursor.size)
        else:
            samples = read(cursor.size)
        cursor.count_batch(samples)
        if not self._keeps_state and not states:
            return samples, Step(cursor.checksum, cursor.ended)
        unread = [len(samples) - 1] * len(states)
        if not cursor.ended and (any(unread) or (not states and self._is_due(cursor.batches))):
            states.append(self._state(cursor))
        taken = tuple(
            Snapshot(cursor.batches, cursor.checksum, count, state)
            for count, state in zip([*unread, 0], states)
            if isinstance(state, bytes)
        )
        self._last = (*self._last, *taken)[-2:]
        failure = next((state for state in states if isinstance(state, str)), None)
        return samples, Step(cursor.checksum, cursor.ended, taken, failure)

    def _is_due(self, batches: int) -> bool:
        if len(self._last) < 2:
            return True
        last = self._last[-1]
        gap = min(max(last.batches, _LEAST_GAP), _MOST_GAP)
        return batches >= last.batches + max(gap, len(last.pickled) // _STATE_BYTES_PER_BATCH)

    def _state(self, cursor: Cursor) -> bytes | str:
        """The pickled state, or why there is none, which matters only if someone saves."""
        try:
            return pickled_state(cursor.stream)
        except Exception as error:
            self._keeps_state = False
            return f"{type(error).__name__}: {error}"

    def _check_sharing(self) -> None:
        """Refuse the two cases in which the loader's choice of readers could lose samples."""
        sharing, asked = self._job.sharing, self._info.asked
        if sharing == "unsaid" and "num_workers" not in asked:
            if self._job.worker_init_fn or "id" in asked:
                cause = "asked for its worker's id" if "id" in asked else "has a worker_init_fn"
                raise ValueError(
                    f"this stream {cause}, but never asked how many workers there are, so it may "
                    f"split itself by a count of its own. {_SAY_WHICH}"
                )
        elif sharing == "by the loader" and {"id", "num_workers"} <= asked:
            raise ValueError(
                f"this stream offers shards, and may split itself by worker too. {_SAY_WHICH}"
            )
