"""Loading a state into a stream, and what has to follow from that in later epochs."""

from __future__ import annotations

import collections
import contextlib
import copy
import importlib
import pickle
from collections.abc import Callable, Iterator
from itertools import chain, islice, repeat
from typing import Any

from ..._compat import huggingface
from ..._iterables import epoch_of
from ..datasets import Stream, has_state
from ..position import Snapshot
from ..reachable import reachable
from ..updates import DatasetParts, DatasetWatcher, SetEpoch


class StreamHandle:
    """The stream that is read: the user's own, or a copy from before a state was loaded into it.

    The copy takes over when that state turns out to have spoilt the stream: if it leads to other
    samples, or if the stream applies it again in the next epoch. From then on the copy is told
    what is set on the original, as a persistent worker's is.

    Args:
        make_copy: gives a copy of the stream as it is, or raises.
    """

    def __init__(
        self, stream: Stream, make_copy: Callable[[], Stream | None] | None = None
    ) -> None:
        self.original = stream
        self.stream: Any = stream
        self._make_copy = make_copy
        self._copy: DatasetParts | None = None
        self._watch: DatasetWatcher | None = None
        self._set_epoch: SetEpoch | None = None
        self._inner_states: huggingface.LoadedStates | None = None
        # The state that was loaded, and what the stream's state was one sample later.
        self._loaded: bytes | None = None
        self._after_load: bytes | None = None

    def begin(self, set_epoch: SetEpoch | None) -> None:
        """An epoch begins. `set_epoch` is the latest call of the loader's."""
        self._set_epoch = set_epoch
        if self._copy and self._watch and (updates := self._watch.updates(set_epoch)):
            self._copy.apply(updates, {})

    def end(self) -> None:
        if self._inner_states:
            self._inner_states.clear()
            self._inner_states = None
        if self._copy and self.stream is self.original:  # reading has changed its attributes
            self._watch = DatasetWatcher(self.original, self._set_epoch)

    def load(self, snapshot: Snapshot) -> None:
        stream = self.stream
        if not has_state(stream):
            raise ValueError(
                "the state is from a stream with load_state_dict, which this one lacks."
            )
        if self.stream is self.original and not self._copy:
            with contextlib.suppress(Exception):  # as for one that holds an open file
                made = self._make_copy() if self._make_copy else copy.deepcopy(self.original)
                self._copy = DatasetParts(made)
        self._inner_states = self._inner_states or huggingface.LoadedStates(self._inner_streams())
        stream.load_state_dict(pickle.loads(snapshot.pickled))
        self._loaded, self._after_load = snapshot.pickled, None

    def arrived(self) -> None:
        """The replay is over, but the epoch goes on."""
        if self._inner_states:
            self._inner_states.clear(only_used=True)

    def finish_epoch_from(self, snapshot: Snapshot) -> None:
        """Take the stream through the end of an epoch, from a snapshot before it.

        A state from after the end would not do: some streams read it as the next epoch's start,
        and others as an epoch with nothing left.
        """
        stream: Any = self.stream
        epoch = epoch_of(stream) if hasattr(stream, "set_epoch") else None
        self.load(snapshot)
        collections.deque(self.samples(), maxlen=0)
        if epoch is not None and epoch > (epoch_of(stream) or 0):  # the user had set the next
            stream.set_epoch(epoch)
        self.end()

    def switch_to_copy(self) -> bool:
        """False if there is none."""
        self.end()
        self._loaded = None
        if not self._copy or self.stream is not self.original:
            return False
        self.stream = self._copy.dataset
        return True

    def samples(self) -> Iterator[Any]:
        """A new pass over the stream.

        Some streams apply a loaded state again at every `iter()`, which would cut later epochs
        short. That shows after one sample: the stream is then just where it was one sample after
        the load.
        """
        loaded, expected = self._loaded, self._after_load
        if loaded is None:
            self._forget_copy()
            return _for_loop(self.stream)
        before, samples = self._state(), _for_loop(self.stream)
        first = list(islice(samples, 1))
        after = self._state() if first else None
        if expected is None and after and not same_pickled(after, loaded):
            self._after_load = after  # this is the pass that the state was loaded for
            return chain(first, samples)
        self._loaded = None
        # `iter()` has jumped back to the loaded state, although the stream stood elsewhere.
        if expected and same_pickled(after, expected) and not same_pickled(before, loaded):
            del samples
            if not self.switch_to_copy():
                raise RuntimeError(
                    "the stream applies its loaded state again, so this epoch would lack its first "
                    "samples. Let load_state_dict hold for the next __iter__ alone."
                )
            return _for_loop(self.stream)
        if expected:
            self._forget_copy()
        return chain(first, samples)

    def has_shuffle_buffer(self) -> bool:
        """Whether its state is known to leave samples out."""
        return any(map(huggingface.has_shuffle_buffer, self._inner_streams()))

    def _forget_copy(self) -> None:
        if self.stream is self.original:
            self._copy = self._watch = None

    def _inner_streams(self) -> list[object]:
        return list(filter(huggingface.is_stream, reachable(self.stream)))

    def _state(self) -> bytes | None:
        # A stream may have no state until it is iterated, and then says so in any way.
        with contextlib.suppress(Exception):
            return pickled_state(self.stream)
        return None


def pickled_state(stream: object) -> bytes:
    """A copy, and many times quicker than `deepcopy` makes one."""
    return pickle.dumps(stream.state_dict() if has_state(stream) else None)


def same_pickled(first: bytes | None, second: bytes) -> bool:
    return first is not None and same_state(pickle.loads(first), pickle.loads(second))


def same_state(first: object, second: object) -> bool:
    """Arrays compare by value, and a tuple equals the list that JSON made of it."""
    try:
        importlib.import_module("numpy.testing").assert_equal(first, second)
    except (AssertionError, TypeError, ValueError):
        return False
    return True


def _for_loop(stream: Stream) -> Iterator[Any]:
    """Calls `iter()` once. `islice` would call it on the iterator again, which may rewind that."""
    return map(next, repeat(iter(stream)))
