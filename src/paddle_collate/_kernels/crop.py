"""Taking the padding off again, by a batch's mask or lengths."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from operator import getitem
from typing import Any

import numpy as np

from .._errors import CollateValueError
from .._kinds import Kind, kind_of
from .._memory import Array, DType
from .extents import Extent, real_parts
from .operands import values_of


@dataclass
class Cropper:
    """`axes` are a sample's padded axes, from 0. `fill` gives the pad value in a dtype.

    Where a mask or lengths can be read in two ways, the right one cuts nothing but pad values.
    """

    axes: Sequence[int]
    left: bool
    takes_rows: bool
    fill: Callable[[DType], Array]
    padded: Any = None  # the batch that holds the pad values, if the one that is cut does not

    def by_lengths(self, batch: Any, lengths: Array) -> list[Any]:
        if len(self.axes) == 1:
            return self.boxes(batch, [lengths.reshape(-1).astype(int, copy=False).tolist()])
        lengths = lengths.astype(int, copy=False)
        sizes = [batch.shape[axis + 1] for axis in self.axes]
        per_axis = lengths.shape[1:] == (len(self.axes),)
        per_row = self.takes_rows and lengths.shape[1:2] == (batch.shape[1],)
        per_row = per_row and (lengths.ndim > 2 or len(self.axes) == 2)
        if per_axis and per_row:  # two rows, or two axes
            return self._either(batch, lengths, bool((lengths <= sizes).all()))
        return (
            self._rows(batch, lengths, False) if per_row else self.boxes(batch, lengths.T.tolist())
        )

    def by_mask(self, batch: Any, mask: Array) -> list[Any]:
        lengths = self.reaches(mask)
        boxes = self.boxes(batch, lengths)
        if not self.takes_rows or np.count_nonzero(mask) == np.prod(lengths, axis=0).sum():
            return boxes
        # The holes are either those between ragged rows, or a sample's own.
        padded = batch if self.padded is None else self.padded
        is_ragged = self._real(self._rows(padded, mask, True)) == self._real(padded)
        return self._rows(batch, mask, True) if is_ragged else boxes

    def reaches(self, mask: Array) -> list[list[int]]:
        """On each padded axis, how far each sample's true values reach from the unpadded side."""
        if mask.ndim == 2:
            return [_reach(mask, self.left)]
        every = set(range(1, mask.ndim))
        ordered = [_reach(mask.any(tuple(every - {axis})), self.left) for axis in sorted(every)]
        return [ordered[sorted(self.axes).index(axis)] for axis in self.axes]

    def boxes(self, batch: Any, lengths: Sequence[list[int]]) -> list[Any]:
        """`lengths` has a list per padded axis."""
        sizes = [batch.shape[axis + 1] for axis in self.axes]
        for along, size in zip_longest(lengths, sizes):
            if (
                size is None
                or along is None
                or len(along) != batch.shape[0]
                or (along and not 0 <= min(along) <= max(along) <= size)
            ):
                raise CollateValueError(
                    f"the field has shape {tuple(batch.shape)}, unlike its mask or lengths"
                )
        if batch.__class__ is np.ndarray and self.axes == [0] and not self.left:
            return [batch[i, :length] for i, length in enumerate(lengths[0])]
        if kind_of(batch) is Kind.TENSOR:
            batch = batch.detach().unbind()
        return list(map(getitem, batch, real_parts(Extent(self.axes, sizes, lengths, self.left))))

    def _rows(self, batch: Any, measure: Array, is_mask: bool) -> list[Any]:
        """Each sample as a list of rows. Rows of nothing on the padded side count as padding."""
        count, size = measure.shape[:2]
        axes = [axis - 1 for axis in self.axes if axis]
        inner = Cropper(axes, self.left, len(axes) > 1 and 0 in axes, self.fill)
        rows = (inner.by_mask if is_mask else inner.by_lengths)(
            batch.reshape([count * size, *batch.shape[2:]]),
            measure.reshape(count * size, *measure.shape[2:]),
        )
        counts = _reach(measure.any(tuple(range(2, measure.ndim))), self.left)
        starts = [i * size + (size - n) * self.left for i, n in enumerate(counts)]
        return [rows[start : start + n] for start, n in zip(starts, counts)]

    def _either(self, batch: Any, lengths: Array, boxes_fit: bool) -> list[Any]:
        """Lengths of shape (B, 2) may be of two axes or of two rows. The pad values tell which."""
        readings: list[Callable[[Any], list[Any]]] = []
        if boxes_fit:
            readings.append(lambda value: self.boxes(value, lengths.T.tolist()))
        if (lengths <= batch.shape[max(self.axes) + 1]).all():
            readings.append(lambda value: self._rows(value, lengths, False))
        if len(readings) > 1:
            padded = batch if self.padded is None else self.padded
            readings = [cut for cut in readings if self._real(cut(padded)) == self._real(padded)]
        agree = {(0, 0), (2, 2)}.issuperset(map(tuple, lengths.tolist()))
        if len(readings) == 1 or (readings and agree):
            return readings[0](batch)
        raise CollateValueError(
            "its lengths may be those of two rows, or of two axes",
            "Add a field with Mask() of it to the declaration.",
        )

    def _real(self, value: Any) -> int:
        """How many values are not the pad value."""
        if value.__class__ is list:
            return sum(map(self._real, value))
        values = values_of(value)
        fill = self.fill(values.dtype)
        return int(np.sum((values != fill) & ((values == values) | (fill == fill))))  # NaN pads too


def _reach(mask: Any, left: bool) -> list[int]:
    """Past the last true value of each row, or from the first: a sample's own zeros stay in it."""
    count, size = mask.shape
    if not size:
        return [0] * count
    flags = np.ascontiguousarray(mask[:, ::-1] if left else mask, bool)
    return list(map(len, flags.view(f"S{size}").ravel().tolist()))  # NumPy drops trailing NULs
