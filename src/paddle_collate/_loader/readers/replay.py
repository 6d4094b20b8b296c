"""Bringing a stream back to a saved mark.

A stream's own state is not taken on trust: Hugging Face's leaves out its shuffle buffer. So a
replay starts from an earlier snapshot, and must arrive at the saved checksum. If it does not, a
replay from the epoch's start must.
"""

from __future__ import annotations

import collections
import importlib
import pickle
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from ..datasets import Stream, has_state
from ..fingerprint import of_excerpt
from ..notes import USER_ERRORS, noted
from ..position import Mark, Snapshot
from ..reachable import reachable
from ..rollback import Rollback, put_back

_OTHER_SAMPLES = (
    "the stream resumes by its own state, but gives other samples than before it was saved. That "
    "is right if they only carry random noise. If its order is random, pass seed=."
)


class Cursor:
    """Reads a stream, and counts and sums up its batches."""

    def __init__(self, stream: Stream, size: int, batches: int = 0, checksum: int = 0) -> None:
        self.stream = stream
        self.size = size
        self.batches = batches
        self.checksum = checksum
        self.ended = False
        self._samples: Iterator[Any] | None = None
        self._position = batches * size

    def read(self, count: int) -> list[Any]:
        samples: list[Any] = []
        try:
            if self._samples is None:
                self._samples = iter(self.stream)
            samples += islice(self._samples, 0 if self.ended else count)
        except USER_ERRORS as error:
            position = self._position + len(samples)
            raise noted(error, f"reading index {position} of the stream")  # noqa: B904
        self._position += len(samples)
        self.ended = self.ended or len(samples) < count
        return samples

    def abandon(self) -> None:
        """An iterator that prefetches in threads moves its stream for as long as it lives."""
        self._samples, self.ended = None, True

    def count_batch(self, samples: list[Any]) -> None:
        self.batches += 1
        self.checksum = of_excerpt(samples, self.checksum)
        self._position = self.batches * self.size


def pickled_state(stream: object) -> bytes:
    """A copy, and many times quicker than `deepcopy` makes one."""
    return pickle.dumps(stream.state_dict() if has_state(stream) else None)


def same_state(first: object, second: object) -> bool:
    """Arrays compare by value, and a tuple equals the list that JSON made of it."""
    try:
        importlib.import_module("numpy.testing").assert_equal(first, second)
    except (AssertionError, TypeError, ValueError):
        return False
    return True


def _load(stream: Stream, snapshot: Snapshot) -> None:
    if not has_state(stream):
        raise ValueError("the state is from a stream with load_state_dict, which this one lacks.")
    stream.load_state_dict(pickle.loads(snapshot.pickled))


def _rollback(stream: Stream) -> Rollback:
    return Rollback(part for part in reachable(stream) if hasattr(type(part), "load_state_dict"))


def _states_after(stream: Stream, snapshot: Snapshot, counts: list[int]) -> list[list[object]]:
    """A trial: for each count a new iterator, and the state after each of so many samples."""
    rollback = _rollback(stream)
    _load(stream, snapshot)
    states = [[pickle.loads(pickled_state(stream)) for _ in islice(stream, n)] for n in counts]
    rollback.restore()
    return states


def _is_sticky(stream: Stream, snapshot: Snapshot) -> bool:
    """Whether a loaded state applies again at each `iter()`, which would cut later epochs short."""
    return same_state(*_states_after(stream, snapshot, [1, 1]))


def _counts_each_sample(stream: Stream, snapshot: Snapshot) -> bool:
    """A state that stands still while samples come out of a buffer does not hold them."""
    (states,) = _states_after(stream, snapshot, [4])
    return not any(map(same_state, states, states[1:]))


def run_out(stream: Stream, snapshot: Snapshot) -> None:
    """Take a stream through the end of an epoch, from a snapshot before it.

    A state from after the end would not do: some streams read it as the next epoch's start,
    and others as an epoch with nothing left.
    """
    if not _is_sticky(stream, snapshot):  # one that is begins each epoch anew
        _load(stream, snapshot)
        collections.deque(stream, maxlen=0)


class Resumed(NamedTuple):
    cursor: Cursor
    warning: str | None = None
    unload: Callable[[], None] | None = None  # to be called when the epoch is over


class _Attempt(NamedTuple):
    resumed: Resumed
    same_samples: bool | None  # None if no batch was there to compare
    same_state: bool


class Replay:
    """`seed_batch` seeds as for that batch; `rewind` sets the generators back between attempts."""

    def __init__(
        self, start: Cursor, seed_batch: Callable[[int], None], rewind: Callable[[], None]
    ) -> None:
        self._stream, self._size = start.stream, start.size
        self._seed_batch = seed_batch
        self._rewind = rewind

    def to(self, mark: Mark) -> Resumed:
        snapshot = mark.snapshots[0] if mark.snapshots else None
        rollback = _rollback(self._stream)
        by_snapshot = snapshot and self._attempt(mark, snapshot)
        if by_snapshot and by_snapshot.same_samples:
            return by_snapshot.resumed
        if by_snapshot:
            by_snapshot.resumed.cursor.abandon()
        rollback.restore()
        if (by_start := self._attempt(mark, None)).same_samples:
            return by_start.resumed
        by_start.resumed.cursor.abandon()
        rollback.restore()
        # Samples with unseeded noise never verify. The state has to vouch for itself then.
        vouched = by_snapshot and by_snapshot.same_state
        if by_snapshot and snapshot and vouched and _counts_each_sample(self._stream, snapshot):
            warning = None if by_snapshot.same_samples is None else _OTHER_SAMPLES
            return self._attempt(mark, snapshot).resumed._replace(warning=warning)
        raise RuntimeError(
            "cannot resume exactly: the stream gives other samples than when the state was "
            "saved. Pass seed= if it draws from the global generators, set its epoch as it was, "
            "or give it a state_dict and load_state_dict that hold its whole position."
        )

    def _attempt(self, mark: Mark, snapshot: Snapshot | None) -> _Attempt:
        stream, unload = self._stream, None
        cursor = Cursor(stream, self._size, *(snapshot[:2] if snapshot else ()))
        if snapshot:
            sticky, before = _is_sticky(stream, snapshot), _rollback(stream)
            _load(stream, snapshot)
            replaced = before.replaced()
            unload = (lambda: put_back(replaced)) if sticky else None
        self._rewind()
        if snapshot and snapshot.unread:
            self._seed_batch(0)
            cursor.read(snapshot.unread)
        first, newest = cursor.batches, mark.snapshots[-1] if mark.snapshots else None
        vouched = len(mark.snapshots) == 1
        while not cursor.ended:
            if snapshot and newest and not vouched and cursor.batches == newest.batches:
                states = map(pickle.loads, (pickled_state(stream), newest.pickled))
                vouched = same_state(*states)
            if cursor.batches == mark.batches:
                break
            self._seed_batch(cursor.batches)
            cursor.count_batch(cursor.read(self._size))
            if cursor.batches == 1 and mark.opening not in (None, cursor.checksum):
                break
        arrived = cursor.batches == mark.batches and not cursor.ended
        same = arrived and cursor.checksum == mark.checksum
        compared = not arrived or cursor.batches > first
        cursor.checksum = mark.checksum
        resumed = Resumed(cursor, unload=unload)
        return _Attempt(resumed, same if compared else None, arrived and vouched)
