"""A column's rows end to end, from which windows are cut. Nothing is copied to make one."""

from __future__ import annotations

import functools
import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._memory import Array, DType
from .memory import LONG_RUN, Indices, Memory


def ints(array: Array) -> Sequence[int]:
    """For one value at a time, this is several times as fast as NumPy."""
    view: Any = array.data
    numbers: Sequence[int] = view
    return numbers


class Tape:
    """A column's rows as one long sequence of `length` entries, each of the shape `trailing`.

    Its methods take `0 <= start < stop <= length`.
    """

    length: int
    dtype: DType
    trailing: tuple[int, ...]

    def read(self, start: int, stop: int) -> list[Array]:
        """Those entries' numbers, as flat pieces that are only to be read."""
        raise NotImplementedError

    def row_ends(self, start: int, stop: int) -> tuple[int, list[int]]:
        """The row that holds `start`, and where each row ends from that to the last one needed."""
        raise NotImplementedError

    @functools.cached_property
    def whole(self) -> Memory | None:
        """All its numbers, if they lie end to end in one buffer. Arrow's booleans are bits."""
        if not self.length or self.dtype.kind == "b" or not self._is_one_run():
            return None
        return Memory(self.read(0, self.length)[0])

    def _is_one_run(self) -> bool:
        raise NotImplementedError


class EvenTape(Tape):
    """Of `rows` that have one `shape`. Single numbers count as one long row.

    Args:
        views: gives the column's rows from a start to a stop, in one array or several.
        take: copies the column's rows at some indices.
    """

    def __init__(
        self,
        views: Callable[[int, int], list[Array]],
        take: Callable[[Indices], Array],
        rows: range | Indices,
        shape: tuple[int, ...],
        dtype: DType,
    ) -> None:
        self._views, self._take, self._rows = views, take, rows
        self._per_row, self._has_rows = shape[0] if shape else 1, bool(shape)
        self.length, self.dtype, self.trailing = len(rows) * self._per_row, dtype, shape[1:]
        self._width = math.prod(self.trailing)

    def read(self, start: int, stop: int) -> list[Array]:
        per_row, width = self._per_row, self._width
        first, last = start // per_row, -(-stop // per_row)
        pieces = [view.reshape(-1) for view in self._arrays(self._rows[first:last])]
        if self._has_rows:
            pieces[-1] = pieces[-1][: len(pieces[-1]) - (last * per_row - stop) * width]
            pieces[0] = pieces[0][(start - first * per_row) * width :]
        return pieces

    def row_ends(self, start: int, stop: int) -> tuple[int, list[int]]:
        size = self._per_row if self._has_rows else self.length
        first = start // size
        return first, list(range((first + 1) * size, stop + size, size))

    def _is_one_run(self) -> bool:
        if not (isinstance(self._rows, range) and self._rows.step == 1):
            return False
        first, *others = self._arrays(self._rows)
        return not others and first.flags.c_contiguous

    def _arrays(self, rows: range | Indices) -> list[Array]:
        if isinstance(rows, range) and rows.step == 1:
            return self._views(rows.start, rows.stop)
        if self._per_row * self._width < LONG_RUN:
            return [self._take(np.asarray(rows))]
        return [view for row in map(int, rows) for view in self._views(row, row + 1)]


class ListTape(Tape):
    """Of runs of rows, each of which lies end to end in memory: a chunk, or one selected row.

    Args:
        offsets: holds each row's first entry, counted from its run's base in `values`.
        firsts: the position in `offsets` of each run's first row.
        counts: each run's number of rows.
    """

    def __init__(
        self,
        offsets: Memory,
        firsts: Indices,
        counts: Indices,
        values: Memory,
        bases: Indices,
        trailing: tuple[int, ...],
    ) -> None:
        self._offsets, self._values, self._width = offsets, values, math.prod(trailing)
        lasts = offsets.take(firsts + counts).astype(np.int64)
        ends = (lasts - offsets.take(firsts)).cumsum()
        self.length = ends.item(-1) if len(ends) else 0
        self.dtype, self.trailing = values.dtype, trailing
        self._ends, self._firsts, self._counts = ints(ends), ints(firsts), ints(counts)
        self._bases = ints(bases)
        self._shifts = ints(lasts - ends)  # from a place on the tape to the run's own offset
        self._rows_before = (
            range(len(ends)) if (counts == 1).all() else ints(counts.cumsum() - counts)
        )

    def read(self, start: int, stop: int) -> list[Array]:
        ends, width = self._ends, self._width
        pieces: list[Array] = []
        run = bisect_right(ends, start)
        while True:
            end = ends[run]
            origin = self._bases[run] + self._shifts[run] * width
            if end >= stop:
                pieces.append(self._values.run(origin + start * width, origin + stop * width))
                return pieces
            pieces.append(self._values.run(origin + start * width, origin + end * width))
            start, run = end, run + 1

    def row_ends(self, start: int, stop: int) -> tuple[int, list[int]]:
        run = bisect_right(self._ends, start)
        row = self._rows_before[run]
        ends: list[int] = []
        while not ends or ends[-1] < stop:
            if (count := self._counts[run]) == 1:
                ends.append(self._ends[run])
            else:
                first, shift = self._firsts[run] + 1, self._shifts[run]
                own = ints(self._offsets.run(first, first + count))
                skipped = 0 if ends else bisect_right(own, start + shift)
                row += skipped
                needed = own[skipped : bisect_left(own, stop + shift, skipped) + 1]
                ends += [offset - shift for offset in needed]
            run += 1
        return row, ends

    def _is_one_run(self) -> bool:
        return len(self._ends) == 1
