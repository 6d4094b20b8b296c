"""Columns of numbers, and of lists of numbers, that lie in any number of chunks."""

from __future__ import annotations

import math
import weakref
from bisect import bisect_right
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._kernels.gathered import Dense, Format, Ragged, WideRows
from .._kernels.threads import share_rows
from .._memory import Array
from .columns import Bundle, Column, Rows, Selection, as_indices, in_blocks
from .memory import LONG_RUN, Indices, Memory
from .tapes import EvenTape, ListTape, Tape, ints

Shape = tuple[int, ...]
# Reading scattered numbers mostly waits for memory, which two cores do twice as fast.
_WORTH_A_THREAD = 1 << 15
_shared: weakref.WeakValueDictionary[bytes, Chunks] = weakref.WeakValueDictionary()


class Chunks:
    """Finds the chunk of a row. No chunk is empty.

    Columns that are cut alike share one of these, and so the search for a batch's rows.
    """

    def __init__(self, sizes: Indices) -> None:
        self.sizes, self._ends = sizes, sizes.cumsum()
        self.starts: Indices = self._ends - sizes
        self.length = int(sizes.sum())
        self._end_of = ints(self._ends)
        is_even = len(sizes) and (sizes[:-1] == sizes[0]).all() and sizes[-1] <= sizes[0]
        self._size = int(sizes[0]) if is_even else 0

    @classmethod
    def of(cls, sizes: Sequence[int] | Indices) -> Chunks:
        array = np.asarray(sizes, np.int64)
        key = array.tobytes()
        return _shared.get(key) or _shared.setdefault(key, cls(array))

    def find(self, index: int) -> int:
        return bisect_right(self._end_of, index)

    def find_all(self, indices: Indices) -> Indices:
        if self._size:
            return indices // self._size
        return self._ends.searchsorted(indices, "right").astype(np.int64, copy=False)

    def pick(self, per_chunk: Indices, rows: Rows) -> Indices:
        """For each row, its chunk's entry. One entry may stand for all."""
        if len(per_chunk) == 1:
            return per_chunk
        return per_chunk.take(rows.once(self.find_all), None, None, "wrap")

    def cut(self, rows: Selection) -> tuple[Indices, Indices]:
        """The rows as runs that each lie in one chunk: the first row of each, and its count."""
        if not (isinstance(rows, range) and rows.step == 1 and rows):
            return as_indices(rows), np.broadcast_to(np.int64(1), len(rows))
        inner = self.starts[self.find(rows.start) + 1 : self.find(rows.stop - 1) + 1]
        bounds = np.concatenate([[rows.start], inner, [rows.stop]])
        return bounds[:-1], np.diff(bounds)


class Placed(NamedTuple):
    """Where each chunk of a column begins in a `Memory`."""

    memory: Memory
    starts: Indices

    @staticmethod
    def joining(parts: Sequence[Placed]) -> Placed | None:
        if (found := Memory.joining([part.memory for part in parts])) is None:
            return None
        memory, shifts = found
        return Placed(memory, np.concatenate([p.starts + at for p, at in zip(parts, shifts)]))


def constant_shapes(shape: Sequence[int], rows: Selection) -> list[Indices]:
    return [np.broadcast_to(np.int64(size), len(rows)) for size in shape]


def in_format(row: Array, format: Format) -> Any:
    """A sample of its own, from a view of a row."""
    return row.tolist() if format is Format.PYTHON else row.copy()


class NumbersColumn(Column):
    """Rows of one `shape`, which may be (). In each chunk they are `steps` numbers apart."""

    def __init__(
        self, chunks: Chunks, values: Placed, steps: Indices, shape: Shape, format: Format
    ) -> None:
        self.chunks, self.values, self.steps, self.shape = chunks, values, steps, shape
        self.format: Format = format
        self._size = math.prod(shape)
        self._step = int(steps[0]) if (steps == steps[0]).all() else None
        # Where each chunk's row 0 would be, if its rows had the numbers that the column gives them.
        self._origins: Indices = values.starts - chunks.starts * steps

    def __len__(self) -> int:
        return self.chunks.length

    def get(self, index: int) -> Any:
        if self.format is Format.TENSOR:
            return self.take(Rows(np.array([index])))[0]
        memory, start = self.values.memory, self._start(index, self.chunks.find(index))
        if self.shape:
            return in_format(memory.run(start, start + self._size).reshape(self.shape), self.format)
        return (
            memory.item(start) if self.format is Format.PYTHON else memory.run(start, start + 1)[0]
        )

    def take(self, rows: Rows) -> Sequence[Any]:
        return Dense(self.gather(rows), self.format)

    def gather(self, rows: Rows) -> Array:
        memory, starts = self.values.memory, self.positions(rows)
        if not self.shape:
            return memory.take(starts)
        return memory.blocks(starts, self._size).reshape(len(starts), *self.shape)

    def positions(self, rows: Rows) -> Indices:
        steps = self.chunks.pick(self.steps, rows) if self._step is None else self._step
        starts: Indices = rows.indices if self._step == 1 else rows.indices * steps
        return starts + self.chunks.pick(self._origins, rows)

    def shapes(self, rows: Selection) -> Sequence[Indices]:
        return constant_shapes(self.shape, rows)

    def tape(self, rows: Selection) -> Tape:
        return EvenTape(
            self._views,
            lambda at: self.gather(Rows(at)),
            rows,
            self.shape,
            self.values.memory.dtype,
        )

    def examples(self) -> Sequence[Any]:
        return [self.get(0)]

    def bundle_key(self) -> Hashable:
        is_flat = not self.shape and self._step == 1
        return (self.chunks, self.values.memory.dtype, self.format) if is_flat else None

    def bundle(self, columns: Sequence[NumbersColumn]) -> Bundle | None:
        if (found := Memory.joining([column.values.memory for column in columns])) is None:
            return None
        memory, shifts = found
        origins = np.stack([column._origins + shift for column, shift in zip(columns, shifts)])

        def take(rows: Rows) -> list[Dense]:
            chunks = rows.once(self.chunks.find_all)
            taken: list[Any] = [None] * len(origins)

            def fill(part: slice) -> None:
                positions = origins[part].take(chunks, 1, None, "wrap")
                positions += rows.indices
                # An array for each, or a field that is kept would keep the others in memory.
                taken[part] = map(memory.take, positions)

            is_large = len(origins) * len(chunks) >= _WORTH_A_THREAD
            share_rows(len(origins), fill, 4 if is_large else 1)
            return [Dense(values, self.format) for values in taken]

        return take

    def _start(self, index: int, chunk: int) -> int:
        return self._origins.item(chunk) + index * self.steps.item(chunk)

    def _views(self, start: int, stop: int) -> list[Array]:
        """Only Arrow's columns are cut into windows, and their rows lie end to end."""
        views: list[Array] = []
        while start < stop:
            chunk = self.chunks.find(start)
            end = min(self.chunks.starts.item(chunk) + self.chunks.sizes.item(chunk), stop)
            run = self.values.memory.run(self._start(start, chunk), self._start(end, chunk))
            views.append(run.reshape(end - start, *self.shape))
            start = end
        return views


class ListsColumn(Column):
    """Rows of any length, whose entries have the shape `trailing`.

    A chunk of n rows has n + 1 `offsets`, which count entries from the start of its `values`.
    """

    def __init__(
        self, chunks: Chunks, offsets: Placed, values: Placed, trailing: Shape, format: Format
    ) -> None:
        self.chunks, self.offsets, self.values, self.trailing = chunks, offsets, values, trailing
        self.format: Format = format
        self._width = math.prod(trailing)
        self._origins: Indices = offsets.starts - chunks.starts

    def __len__(self) -> int:
        return self.chunks.length

    def get(self, index: int) -> Any:
        chunk, offset = self.chunks.find(index), self.offsets.memory.item
        at, first = self._origins.item(chunk) + index, self.values.starts.item(chunk)
        start, stop, width = offset(at), offset(at + 1), self._width
        row = self.values.memory.run(first + start * width, first + stop * width)
        return in_format(
            row.reshape(stop - start, *self.trailing) if self.trailing else row, self.format
        )

    def take(self, rows: Rows) -> Sequence[Any]:
        offsets, lengths = self._bounds(rows)
        memory, trailing, width = self.values.memory, self.trailing, self._width
        starts = offsets * width + self.chunks.pick(self.values.starts, rows)
        counts: list[int] = lengths.tolist()
        total = sum(counts)

        def join() -> Array:
            return memory.runs(starts, lengths * width).reshape(total, *trailing)

        def wide() -> WideRows:
            return WideRows(memory.views(starts, lengths * width), trailing)

        is_wide = total * width >= LONG_RUN * len(counts)
        return Ragged(counts, self.format, join, wide if is_wide else None)

    def shapes(self, rows: Selection) -> Sequence[Indices]:
        lengths = [np.empty(0, np.int64), *(self._bounds(each)[1] for each in in_blocks(rows))]
        return [np.concatenate(lengths), *constant_shapes(self.trailing, rows)]

    def tape(self, rows: Selection) -> Tape:
        firsts, counts = self.chunks.cut(rows)
        located = Rows(firsts)
        at = firsts + self.chunks.pick(self._origins, located)
        bases = np.broadcast_to(self.chunks.pick(self.values.starts, located), len(at))
        return ListTape(self.offsets.memory, at, counts, self.values.memory, bases, self.trailing)

    def examples(self) -> Sequence[Any]:
        dtype = self.values.memory.dtype
        return [in_format(np.zeros((n, *self.trailing), dtype), self.format) for n in (1, 2, 0)]

    def _bounds(self, rows: Rows) -> tuple[Indices, Indices]:
        """Each row's offset and length."""
        at, memory = rows.indices + self.chunks.pick(self._origins, rows), self.offsets.memory
        offsets = memory.take(at).astype(np.int64, copy=False)
        return offsets, memory.take(at + 1) - offsets
