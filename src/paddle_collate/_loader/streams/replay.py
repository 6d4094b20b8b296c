"""Bringing a stream back to a saved position.

A stream's own state is not taken on trust, since it may leave out a buffer. So a replay starts
from an earlier snapshot, and must arrive at the saved checksum. If it does not, a replay from the
epoch's start must.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple

from ..messages import Resume
from ..position import ReaderPosition, Snapshot
from .cursor import Cursor
from .handle import pickled_state, same_pickled

_STATES_COMPARED = 4
_DIFFERENT = (
    "cannot resume exactly: the stream gives other samples than when the state was saved. Set its "
    "epoch as it was. If it draws from the global generators, pass seed=, and in a thread use "
    "rng(). If the samples only carry random noise, call load_state_dict(state, verify=False)."
)
_NO_COPY = (
    " The stream's own state did not lead to them, and copy.deepcopy could not copy it for a "
    "replay from the epoch's start."
)
_BY_STATE = (
    "The stream resumes by its own state, which could not be checked against its samples. That is "
    "right if the state holds its whole position."
)


class Replayed(NamedTuple):
    """A cursor at the saved position, and a warning if that could not be verified."""

    cursor: Cursor
    warning: str | None = None


class Replay:
    """Takes one reader's stream to where `resume` says. It yields how many batches it has done.

    Args:
        start: a cursor that has read nothing.
        seed_batch: seeds the generators as for the batch of that number.
        rewind: sets the generators back as they were when the epoch began.
    """

    def __init__(
        self,
        start: Cursor,
        seed_batch: Callable[[int], None],
        rewind: Callable[[], None],
    ) -> None:
        self._handle, self._size, self._legacy = start.handle, start.size, start.legacy
        self._seed_batch = seed_batch
        self._rewind = rewind

    def run(self, resume: Resume, worker: int) -> Generator[int, None, Replayed]:
        handle, verify = self._handle, resume.verify
        saved = resume.readers[worker] if resume.readers else ReaderPosition()
        carried = resume.carried[worker] if resume.carried else None
        if saved.ended or not saved.batches:
            last = saved.snapshots[0] if saved.snapshots else carried
            if last:
                handle.finish_epoch_from(last)
            self._rewind()
            unread = Cursor(handle, self._size, self._legacy)
            unread.ended = saved.ended
            return Replayed(unread)
        snapshots = () if saved.snapshots and handle.has_shuffle_buffer() else saved.snapshots
        snapshot = snapshots[0 if verify else -1] if snapshots else None
        # A snapshot inside the last batch leaves little to compare, so it is the second choice.
        if snapshot and (snapshot.batches < saved.batches or not verify):
            if cursor := (yield from self._attempt(saved, snapshot, verify)):
                return Replayed(cursor)
            if not (handle.switch_to_copy() or self._legacy):
                raise RuntimeError(_DIFFERENT + _NO_COPY)
            snapshot = None
        if carried:
            handle.finish_epoch_from(carried)
        if cursor := (yield from self._attempt(saved, None, verify)):
            return Replayed(cursor)
        if snapshot and not self._legacy:
            if cursor := (yield from self._attempt(saved, snapshot, verify)):
                return Replayed(cursor, _BY_STATE if snapshot.unread_checksum is None else None)
        elif snapshots and self._legacy and (yield from self._is_consistent(snapshots)):
            cursor = yield from self._attempt(saved, snapshots[-1], verify=False)
            assert cursor
            return Replayed(cursor, _BY_STATE)
        raise RuntimeError(_DIFFERENT)

    def _attempt(
        self, saved: ReaderPosition, snapshot: Snapshot | None, verify: bool
    ) -> Generator[int, None, Cursor | None]:
        """The cursor at the saved position, or None if it met other samples on the way."""
        cursor, same = self._cursor_at(snapshot), True
        if snapshot and snapshot.unread:
            rest = cursor.refills.read(cursor.read, snapshot.unread)
            if verify and snapshot.batches == saved.batches:
                same = snapshot.unread_checksum in (None, cursor.sum_up(rest, 0))
        while same and cursor.batches < saved.batches and not cursor.ended:
            yield cursor.batches
            self._seed_batch(cursor.batches)
            cursor.count_batch(cursor.refills.read(cursor.read, cursor.size))
            if verify and cursor.batches == 1:
                same = saved.first_checksum in (None, cursor.checksum)
        if verify and not (same and cursor.checksum == saved.checksum and not cursor.ended):
            cursor.close()
            return None
        cursor.checksum = saved.checksum
        self._handle.arrived()
        return cursor

    def _is_consistent(self, snapshots: Sequence[Snapshot]) -> Generator[int, None, bool]:
        """Whether the stream's state moves with each sample, and leads to the next snapshot.

        Formats 1 and 2 had no `verify=`, and resumed a stream with noise on these terms.
        """
        first, last = snapshots[0], snapshots[-1]
        cursor, stream = self._cursor_at(first), self._handle.stream
        states = [first.pickled]
        for nth in range(first.unread + (last.batches - first.batches) * cursor.size):
            yield first.batches + nth // cursor.size
            if cursor.read(1) and nth < _STATES_COMPARED:
                states.append(pickled_state(stream))
        leads_there = first is last or same_pickled(pickled_state(stream), last.pickled)
        cursor.close()
        return leads_there and not any(map(same_pickled, states, states[1:]))

    def _cursor_at(self, snapshot: Snapshot | None) -> Cursor:
        if snapshot:
            self._handle.load(snapshot)
        self._rewind()
        self._seed_batch(0)
        return Cursor(self._handle, self._size, self._legacy, snapshot)
