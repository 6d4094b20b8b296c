"""Filling rows of one size with samples, in their order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .._errors import CollateValueError


class Filling(NamedTuple):
    """Where the samples lie. A sample that does not fit in its row begins the next."""

    size: int
    lengths: list[list[int]]  # of each row's samples
    starts: list[int]  # of each sample, in the flattened rows

    def places(self) -> list[tuple[int, slice]]:
        """Each sample's row, and its part of that."""
        starts = iter(self.starts)
        return [
            (row, slice(start := next(starts) - row * self.size, start + length))
            for row, lengths in enumerate(self.lengths)
            for length in lengths
        ]


def fill_in_order(sample_lengths: Sequence[int], rows: int, size: int) -> Filling:
    lengths: list[list[int]] = [[] for _ in range(rows)]
    starts: list[int] = []
    row = used = 0
    for sample, length in enumerate(sample_lengths):
        if length > size:
            raise CollateValueError(
                f"has length {length}, but a row holds {size}",
                "Make the rows longer, or truncate or leave out that sample.",
                sample,
            )
        if used + length > size:
            row, used = row + 1, 0
        if row == rows:
            raise CollateValueError(
                f"does not fit, since the samples before it fill all {rows} rows of {size}",
                f"Form batches with LengthBatchSampler(budget={size}, packed=True, rows={rows}).",
                sample,
            )
        lengths[row].append(length)
        starts.append(row * size + used)
        used += length
    return Filling(size, lengths, starts)
