"""The sizes and the values of a field that holds numbers."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._memory import Array
from .tallies import MAX_KINDS, Tallies, Tally

PADDED_BATCH = 32  # the batch size for which padding is counted
PLANNED = 20_000  # the samples whose shapes are kept, to be batched by length
UNEVEN = "uneven"  # in place of a size: the sample's inner lists differ in length
_JOINED = 1 << 16  # values

Shape = tuple[int, ...]


@dataclass
class Shapes:
    """The shapes of one rank."""

    least: Shape
    most: Shape
    sizes: list[Tallies | None]  # for each axis; None once there are too many to matter
    kept: Counter[Shape] = field(default_factory=Counter[Shape])
    values: int = 0
    boxes: int = 0  # the values of the samples' bounding shapes
    cells: int = 0  # of padded batches

    @classmethod
    def of(cls, shapes: list[Shape], indices: Sequence[Any], uneven: Sequence[Any] = ()) -> Shapes:
        """`uneven` has, for each sample, its number of values and the axes that are uneven."""
        axes: list[Sequence[Hashable]] = list(zip(*shapes))
        least, most = tuple(map(min, zip(*shapes))), tuple(map(max, zip(*shapes)))
        batches = [shapes[i : i + PADDED_BATCH] for i in range(0, len(shapes), PADDED_BATCH)]
        cells = sum(len(batch) * math.prod(map(max, zip(*batch))) for batch in batches)
        boxes = sum(map(math.prod, shapes))
        sizes: list[Tallies | None] = []
        for axis, along in enumerate(axes):
            if uneven:
                along = [UNEVEN if axis in own else n for n, (_, own) in zip(along, uneven)]
            sizes.append(tallies := Tallies() if len(set(along)) < MAX_KINDS else None)
            if tallies is not None:
                tallies.add_each(along, indices)
        values = sum(count for count, _ in uneven) if uneven else boxes
        return cls(least, most, sizes, Counter(shapes), values, boxes, cells)

    def merge(self, other: Shapes) -> None:
        self.least = tuple(map(min, self.least, other.least))
        self.most = tuple(map(max, self.most, other.most))
        for axis, (own, theirs) in enumerate(zip(self.sizes, other.sizes)):
            if own is None or theirs is None or len(own.keys() | theirs.keys()) >= MAX_KINDS:
                self.sizes[axis] = None
            else:
                own.merge(theirs)
        if self.kept.total() < PLANNED:
            self.kept += other.kept
        self.values += other.values
        self.boxes += other.boxes
        self.cells += other.cells


@dataclass
class Values:
    """The range of a field's finite numbers, and the samples that hold others."""

    least: float = math.inf
    most: float = -math.inf
    largest_int: float = 0
    nans: Tally = field(default_factory=Tally)
    infinities: Tally = field(default_factory=Tally)

    def observe(self, values: Sequence[Any], indices: Sequence[Any], joined: Any = None) -> None:
        """Each sample's numbers. `joined` is all of them in one array, if that is at hand."""
        if (
            joined is None
            and len({a.dtype for a in values}) == 1
            and sum(a.size for a in values) < _JOINED
        ):
            joined = np.concatenate(values, axis=None)
        if joined is None or not self._widen(joined):
            for value, index in zip(values, indices):
                if not self._widen(array := np.asarray(value)):
                    self._observe_not_finite(array, index)

    def _widen(self, array: Array) -> bool:
        """Takes the array into the range, unless something in it is not finite."""
        if not array.size or array.dtype.kind == "c":
            return bool(np.isfinite(array).all())
        least, most = array.min().item(), array.max().item()
        if not -math.inf < least <= most < math.inf:
            return False
        self.least, self.most = min(self.least, least), max(self.most, most)
        if array.dtype.kind in "iu":
            self.largest_int = max(self.largest_int, most, -least)
        return True

    def _observe_not_finite(self, array: Array, index: Any) -> None:
        for tally, test in ((self.nans, np.isnan), (self.infinities, np.isinf)):
            if test(array).any():
                tally.add(1, [index])
        self._widen(array[np.isfinite(array)])

    def merge(self, other: Values) -> None:
        self.least, self.most = min(self.least, other.least), max(self.most, other.most)
        self.largest_int = max(self.largest_int, other.largest_int)
        self.nans.merge(other.nans)
        self.infinities.merge(other.infinities)
