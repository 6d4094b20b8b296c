"""An epoch's order as a pure function of the position, so that reading may begin anywhere."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

import numpy as np

from .permutation import key_of, permute
from .plans import Ints

_AT_ONCE = 4096  # positions: enough to outweigh NumPy's calls, and few enough for the cache


class IndexOrder:
    """The indices up to `length`, in order."""

    overhead = 0  # what each run costs beyond its size, in positions

    def __init__(self, length: int) -> None:
        self.length = length

    def __iter__(self) -> Iterator[int]:
        size = max(_AT_ONCE, self.overhead)
        starts = range(0, self.length, size)
        return chain.from_iterable(
            self.run(at, min(size, self.length - at)).tolist() for at in starts
        )

    def runs(self, starts: Ints, size: int) -> Ints:
        """A row with `size` indices from each of these ascending positions."""
        return starts[:, None] + np.arange(size, dtype=np.int64)

    def run(self, start: int, size: int) -> Ints:
        row: Ints = self.runs(np.array([start], np.int64), size)[0]
        return row

    def batches(self, starts: range, size: int) -> Iterator[list[int]]:
        count = max(max(_AT_ONCE, self.overhead) // min(starts.step, size + self.overhead), 1)
        for first in range(0, len(starts), count):
            some = starts[first : first + count]
            yield from self.runs(np.array(some, np.int64), size).tolist()


class Shuffled(IndexOrder):
    """The indices up to `length`, in an order that the seed fixes."""

    def __init__(self, length: int, seed: int) -> None:
        super().__init__(length)
        self._size, self._key = np.array([length], np.int64), key_of(seed)

    def runs(self, starts: Ints, size: int) -> Ints:
        positions = super().runs(starts, size)
        return permute(positions.ravel(), self._size, self._key).reshape(positions.shape)
