"""Positions and segments of rows that are each filled with several pieces, and then padding."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._memory import Array
from .numbers import pack_column


class Pieces:
    """`rows` has the lengths of each row's pieces. What they leave of `size` is padding.

    Args:
        count_on: whether a row's pieces are numbered on from the row before, and not from 0.
    """

    def __init__(self, rows: Sequence[Sequence[int]], size: int, count_on: bool = False) -> None:
        self._rows, self._shape, self._count_on = rows, (len(rows), size), count_on
        self._gaps = [size - sum(row) for row in rows]
        lengths: list[int] = []
        for row, gap in zip(rows, self._gaps):
            lengths += row
            if gap:
                lengths.append(gap)
        self._lengths = pack_column(lengths, int)

    def positions(self) -> Array:
        """Each counts from 0 within its piece, and padding has 0."""
        starts = np.add.accumulate(self._lengths) - self._lengths
        positions = starts.repeat(self._lengths)
        np.subtract(np.arange(len(positions)), positions, out=positions)
        rows: Array = positions.reshape(self._shape)
        for row, gap in enumerate(self._gaps):
            if gap:
                rows[row, -gap:] = 0
        return rows

    def segments(self) -> Array:
        """Each piece's number, and -1 for padding."""
        numbers: list[int] = []
        first = 0
        for row, gap in zip(self._rows, self._gaps):
            numbers += range(first, first + len(row))
            first += len(row) * self._count_on
            if gap:
                numbers.append(-1)
        return pack_column(numbers, int).repeat(self._lengths).reshape(self._shape)
