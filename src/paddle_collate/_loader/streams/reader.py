"""Reading a stream, or one worker's share of it, and keeping snapshots of its own state."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Generator
from typing import Any

from ..._compat import huggingface
from ..._randomness import GlobalStates, PrivateGlobals
from ..datasets import has_state
from ..messages import Action, Assignment, Opened, Outcome, ReaderStep, Resume, Task, WorkerType
from ..position import ReaderPosition, Snapshot, StartingRng
from ..readers.base import Reader
from .cursor import Cursor
from .dealing import Block, Dealing
from .handle import StreamHandle, pickled_state
from .replay import Replay, Replayed
from .sharding import BY_THE_LOADER, check_sharding, share_of

# Snapshots come at doubling distances between these bounds, in batches. A large state is saved
# more rarely, so that copying it costs next to nothing: one of 16 KB, about every 1,000 batches.
_LEAST_GAP, _MOST_GAP = 8, 1024
_STATE_BYTES_PER_BATCH = 16
# A replay reports back this often, so that it can be followed and abandoned.
_REPLAY_SLICE_SECONDS = 0.2


class StreamReader(Reader):
    """Its first task in an epoch is an `Action`. Each later one is for its next batch."""

    _handle: StreamHandle | None = None
    _cursor: Cursor | None = None
    _dealing: Dealing | None = None
    _replay: Generator[int, None, Replayed] | None = None
    _private: PrivateGlobals | None = None
    _seeded_with: StartingRng | None = None  # the states are those just after that seed

    def begin(self, assignment: Assignment) -> None:
        self.end()
        resume = assignment.resume
        self._saved = (
            resume.readers[self._context.worker] if resume and resume.readers else ReaderPosition()
        )
        self._is_first_epoch = not self._has_started
        super().begin(assignment)
        if self._job.sharding in BY_THE_LOADER:
            self._info.asked.clear()  # an init function may ask what it likes

    def end(self) -> None:
        handle, self._handle = self._handle, None
        self._cursor = self._dealing = self._replay = self._private = None
        if handle:
            handle.end()

    def _worker_seed(self) -> int:
        if self._seeding.per_batch:
            return self._assignment.key
        saved = self._saved.origin.worker_seed
        return self._assignment.worker_seed if saved is None else saved

    def _seed_worker(self) -> None:
        super()._seed_worker()
        if not self._seeding.per_batch:
            self._seeded_with = StartingRng(self._worker_seed(), GlobalStates.read())

    def _load(self, task: Task) -> Outcome:
        if task.action:
            opened = self._open() if task.action is Action.OPEN else self._replay_a_while()
            return Outcome(empty=True, step=opened)
        cursor = self._cursor
        assert cursor
        if self._dealing:
            first, samples, step = self._dealing.next(functools.partial(self._read_block, cursor))
        else:
            first, samples, step = self._read_block(cursor)
            samples = [] if cursor.ended and self._job.drop_last else samples
        if not samples:
            return Outcome(None, True, step)
        alone, indices = self._context.workers == 1, range(first, first + len(samples))
        whose = "the stream" if alone else f"worker {self._context.worker}'s share"
        collate = functools.partial(
            self._collate,
            samples,
            indices if alone else None,  # a position in a share is no index
            lambda: f"indices {first} to {indices[-1]} of {whose}",
        )
        outcome = self._seeding.collating_stream(collate, self._context.worker, first)
        indices_given = (outcome.indices or indices) if alone else None
        return Outcome(outcome.batch, outcome.empty, step, indices_given, (), outcome.vanished)

    def _read_block(self, cursor: Cursor) -> Block:
        first = cursor.batches * cursor.size
        if cursor.ended:
            return Block(first, [], ReaderStep(cursor.checksum, True))
        self._seed_batch(cursor.batches)
        samples, step = self._read_batch(cursor)
        check_sharding(self._job, self._info.asked)
        return Block(first, samples, step)

    def _open(self) -> Opened:
        self._cursor = self._new_cursor()
        return Opened(origin=self._origin())

    def _origin(self) -> StartingRng | None:
        """What a new process would need, to begin with this one's global generators."""
        if not self._seeded_with:
            return None
        seed, seeded = self._seeded_with
        if self._is_first_epoch:
            return StartingRng(seed, self._saved.origin.generators)
        return StartingRng(seed, GlobalStates.read().differing_from(seeded))

    def _new_cursor(self) -> Cursor:
        job = self._job
        new_stream: Callable[[], Any] = functools.partial(
            share_of, job.dataset, job.sharding, self._context
        )
        stream = new_stream()
        if stream is None and self._assignment.resume and huggingface.is_stream(job.dataset):
            new_stream = functools.partial(huggingface.clone, job.dataset)
            stream = new_stream()
        handle: StreamHandle = job.stream if stream is None else StreamHandle(stream, new_stream)
        handle.begin(self._assignment.set_epoch)
        self._handle, self._last = handle, self._saved.snapshots
        self._keeps_state = has_state(handle.stream)
        size = job.batch_size
        if job.split:
            layout = job.split.layout(size, job.drop_last)
            self._dealing = Dealing(layout, job.split.rank, self._saved.halfway)
            size = layout.full_step
        return Cursor(handle, size, self._assignment.legacy)

    def _seed_batch(self, batch: int) -> None:
        self._seeding.seed_batch(self._context.worker, batch)

    def _replay_a_while(self) -> Opened:
        if self._replay is None:
            assert self._assignment.resume
            self._replay = self._new_replay(self._assignment.resume)
        replay, deadline = self._replay, time.monotonic() + _REPLAY_SLICE_SECONDS

        def replay_a_while() -> Opened:
            try:
                while time.monotonic() < deadline:
                    next(replay)
                return Opened(next(replay))
            except StopIteration as stop:
                self._cursor, warning = stop.value
                return Opened(None, self._origin(), warning)

        if not self._private:
            return replay_a_while()
        opened = self._private.run(replay_a_while)
        if self._cursor and self._private.states.drawn_from() == GlobalStates():
            self._private = None  # it has drawn nothing
        return opened

    def _new_replay(self, resume: Resume) -> Generator[int, None, Replayed]:
        states: list[GlobalStates] = []
        if self._context.worker_type is not WorkerType.IN_THREAD and not self._seeding.per_batch:
            states = [GlobalStates.read(), self._saved.origin.generators]
            # The user's generators stay as they are. The stream goes on with those of its replay.
            if self._context.worker_type is WorkerType.INLINE:
                self._private = PrivateGlobals(states[0])

        def rewind() -> None:
            for each in states:
                each.restore()

        replay = Replay(self._new_cursor(), self._seed_batch, rewind)
        return replay.run(resume, self._context.worker)

    def _read_batch(self, cursor: Cursor) -> tuple[list[Any], ReaderStep]:
        read = functools.partial(self._read, cursor)
        if self._private:
            return self._private.run(read)
        if (
            cursor.batches
            or self._seeding.per_batch
            or self._context.worker_type is not WorkerType.INLINE
        ):
            return self._seeding.reading_stream(read)
        # These are the user's generators. A replay needs those that the stream starts from.
        before = GlobalStates.read()
        samples, step = read()
        return samples, step._replace(origin=StartingRng(None, before.drawn_from()))

    def _read(self, cursor: Cursor) -> tuple[list[Any], ReaderStep]:
        if self._keeps_state and not self._last:
            return self._read_first(cursor)
        samples = cursor.refills.read(cursor.read, cursor.size)
        cursor.count_batch(samples)
        if self._keeps_state and not cursor.ended and self._is_due(cursor.batches):
            return samples, self._step(cursor, self._snapshot(cursor))
        return samples, ReaderStep(cursor.checksum, cursor.ended)

    def _read_first(self, cursor: Cursor) -> tuple[list[Any], ReaderStep]:
        """Reads the first batch, with a snapshot after its first sample.

        Many streams have no state before they are iterated. And a snapshot after the whole batch
        would leave no sample by which to check a replay from it.
        """
        early: list[Snapshot | str] = []
        seeded, has_drawn = GlobalStates.read(), False

        def read(count: int) -> list[Any]:
            nonlocal has_drawn
            if early or not (first := cursor.read(1)):
                return cursor.read(count)
            early.append(self._snapshot(cursor))
            has_drawn = self._seeding.has_drawn_since(seeded)
            return first + cursor.read(count - 1)

        samples = cursor.refills.read(read, cursor.size)
        cursor.count_batch(samples)
        rest = samples[1:]
        if early and isinstance(early[0], Snapshot):
            # No checksum if the first sample drew random numbers: a replay would use them again.
            checksum = cursor.sum_up(rest, 0) if rest and not has_drawn else None
            early[0] = Snapshot(
                cursor.batches, cursor.checksum, early[0].pickled, len(rest), checksum
            )
            if rest and not cursor.ended:
                early.append(self._snapshot(cursor))
        return samples, self._step(cursor, *early)

    def _step(self, cursor: Cursor, *snapshots: Snapshot | str) -> ReaderStep:
        taken = tuple(each for each in snapshots if isinstance(each, Snapshot))
        self._last = (*self._last, *taken)[-2:]
        failure = next((each for each in snapshots if isinstance(each, str)), None)
        return ReaderStep(cursor.checksum, cursor.ended, taken, failure)

    def _is_due(self, batches: int) -> bool:
        if len(self._last) < 2:
            return True
        last = self._last[-1]
        gap = min(max(last.batches, _LEAST_GAP), _MOST_GAP)
        return batches >= last.batches + max(gap, len(last.pickled) // _STATE_BYTES_PER_BATCH)

    def _snapshot(self, cursor: Cursor) -> Snapshot | str:
        """Gives the error's text if `state_dict` fails, which matters only if someone saves."""
        try:
            return Snapshot(cursor.batches, cursor.checksum, pickled_state(cursor.handle.stream))
        except Exception as error:
            self._keeps_state = False
            return f"{type(error).__name__}: {error}"
