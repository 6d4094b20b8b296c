"""Which axes have the same length in the same sample, as token ids and their labels do."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from .._declared.shapes import Path
from .._kinds import ARRAYS, kind_of
from .tallies import LISTED, Tally

MAX_AXES = 64  # each is compared with every other
_ABSENT = -1


class FieldAxis(NamedTuple):
    path: Path
    axis: int


class Pair:
    """Two axes, or one with itself."""

    def __init__(self) -> None:
        self.present = 0  # the samples that have both
        self.empty = 0  # those in which both are empty, which is no evidence
        self.differing = Tally()


class Agreements(dict[frozenset[FieldAxis], Pair]):
    """For each pair of axes, in how many samples their lengths differ."""

    def observe(
        self, fields: Iterable[tuple[Path, list[Any], Sequence[Any]]], indices: Sequence[Any]
    ) -> None:
        """`fields` has each field's path, its values, and the indices of their samples."""
        # An index need not be hashable.
        rows = {id(index): row for row, index in enumerate(indices)}
        lengths: dict[FieldAxis, Any] = {}
        for path, values, owners in fields:
            if len(lengths) >= MAX_AXES:
                break
            for own, index in zip(map(_lengths, values), owners):
                for axis, length in enumerate(own):
                    if (along := lengths.get(key := FieldAxis(path, axis))) is None:
                        along = lengths[key] = [_ABSENT] * len(indices)
                    along[rows[id(index)]] = length
        axes, table = list(lengths), np.array(list(lengths.values()))
        for at, first in enumerate(axes):
            others = table[at:]
            present = (others != _ABSENT) & (table[at] != _ABSENT)
            empty = ((others == 0) & (table[at] == 0)).sum(1).tolist()
            differing = present & (others != table[at])
            for second, both, none, row in zip(axes[at:], present.sum(1), empty, differing):
                seen = Pair()
                seen.present, seen.empty = int(both), none
                found = np.flatnonzero(row)
                seen.differing = Tally(len(found), [indices[i] for i in found[:LISTED].tolist()])
                self._add(frozenset((first, second)), seen)

    def merge(self, other: Agreements) -> None:
        for axes, pair in other.items():
            self._add(axes, pair)

    def between(self, first: FieldAxis, second: FieldAxis) -> Pair:
        return self.get(frozenset((first, second))) or Pair()

    def _add(self, axes: frozenset[FieldAxis], seen: Pair) -> None:
        if axes in self or len(self) < 2 * MAX_AXES**2:  # later samples may have other fields
            pair = self.setdefault(axes, Pair())
            pair.present += seen.present
            pair.empty += seen.empty
            pair.differing.merge(seen.differing)


def _lengths(value: Any) -> Sequence[int]:
    """One for each axis. Inner lists of several lengths give a negative fingerprint of them."""
    if not isinstance(value, (list, tuple)):
        return tuple(value.shape) if kind_of(value) in ARRAYS else ()
    level: list[Any] = [value]
    lengths: list[int] = []
    while True:
        along = tuple(map(len, level))
        lengths.append(along[0] if len(set(along)) == 1 else _ABSENT - 1 - abs(hash(along)) // 4)
        first: Any = next(chain.from_iterable(level), None)
        if not isinstance(first, (list, tuple)):
            return lengths
        level = list(chain.from_iterable(level))
        if not all(isinstance(entry, (list, tuple)) for entry in level):
            return lengths
