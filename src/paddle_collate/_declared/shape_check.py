"""Holding an array to its declared shapes: whom to blame, and what shape empty samples have."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._errors import CollateError, CollateValueError, brief, place_under
from .._kernels.operands import values_of
from .._kernels.ragged import Joining, bounding_shape
from .._kinds import ARRAY_LIKE, Kind, kind_of
from .._paddle import to_tensor
from .shapes import NamedSizes, Path, Pattern

# The key under which a batch's checks wait for names that only a later field gives.
UNSETTLED = frozenset({"unsettled"})


STACKED, ALONE = Joining(True), Joining(False)


class _Waiting(NamedTuple):
    pattern: Pattern
    shape: Sequence[int | None]  # None where empty samples lacked a named size
    path: Path


@dataclass(frozen=True)
class ShapeCheck:
    """The shapes that the field at `path` is declared with, and the axes that `Unsqueeze` adds.

    The first field of a batch that has a named axis sets its size, and later fields must agree. A
    check that needs a name from a later field waits for `settle`.
    """

    patterns: tuple[Pattern, ...] = ()
    new_axes: tuple[int, ...] = ()
    path: Path = ()

    def shaped(
        self, batch: Any, samples: Sequence[Any], named: NamedSizes, joining: Joining | None
    ) -> Any:
        """A kernel's result in its final shape. `joining` is None if it is not of the samples."""
        result = batch.reshape(self._unsqueezed(batch.shape)) if self.new_axes else batch
        shape = result.shape
        for pattern in self.patterns:
            if not pattern.plainly_fits(shape, named, self.path):
                return self._shaped_slowly(batch, samples, named, joining)
        return result

    def _shaped_slowly(
        self, batch: Any, samples: Sequence[Any], named: NamedSizes, joining: Joining | None
    ) -> Any:
        shape: list[Any] = list(batch.shape)
        if joining and all(_is_shapeless(sample, joining) for sample in samples):
            shape = self._of_shapeless(shape, named, joining)
            if (sizes := [size or 0 for size in shape]) != list(batch.shape):
                filled = np.full(sizes, joining.fill, values_of(batch).dtype)
                batch = (
                    filled
                    if kind_of(batch) is Kind.ARRAY
                    else to_tensor(filled).astype(batch.dtype)
                )
        shape = self._unsqueezed(shape)
        for pattern in self.patterns:
            if not pattern.fit(shape, named, self.path):
                result = tuple(size or 0 for size in shape)
                raise self._misfit(pattern, result, samples if joining else (), named, joining)
            if None in shape or pattern.unknown_formulas(named):
                named.setdefault(UNSETTLED, []).append(_Waiting(pattern, shape, self.path))
        return batch.reshape([size or 0 for size in shape]) if self.new_axes else batch

    def _of_shapeless(self, own: list[Any], named: NamedSizes, joining: Joining) -> list[Any]:
        """The declared sizes, but for the batch axis and the empty ones. None if not known yet."""
        least = len(own) + len(self.new_axes)
        rank = max(
            least, *(p.least_rank + (p.run is not None and bool(p.tail)) for p in self.patterns)
        )
        if not all(pattern.allows_rank(rank) for pattern in self.patterns):
            return own
        new = {axis % rank for axis in self.new_axes}
        shape: list[Any] = []
        for at, axes in enumerate(zip(*(pattern.axes(rank) for pattern in self.patterns))):
            known = [size for axis in axes if (size := axis.expected(named)) is not None]
            known += (axis.sizes[0] for axis in axes if axis.sizes)
            if at not in new:
                shape.append(known[0] if known else None)
        kept = [axis + joining.stacks * (axis >= 0) for axis in joining.free or (0,)]
        for at in [0] * joining.stacks + kept:
            shape[at] = own[at]
        return shape

    def sample_rank(self, joining: Joining) -> int | None:
        """That of the samples, if a declared shape tells it."""
        ranks = (pattern.least_rank for pattern in self.patterns if pattern.run is None)
        return next((rank - joining.stacks - len(self.new_axes) for rank in ranks), None)

    def _misfit(
        self,
        pattern: Pattern,
        shape: tuple[int, ...],
        samples: Sequence[Any],
        named: NamedSizes,
        joining: Joining | None,
    ) -> CollateError:
        declared = pattern.declared(len(shape), named, self.path)
        if joining and not joining.stacks and not joining.adds_up:
            return CollateValueError(f"has shape {shape}, but is {declared}", sample=0)
        sample = joining and self._culprit(pattern, samples, named, joining)
        if sample is None:
            return CollateValueError(f"the field has shape {shape}, but is {declared}")
        own = bounding_shape(samples[sample])
        problem = f"has shape {own}, so the field has shape {shape}, but is {declared}"
        return CollateValueError(problem, sample=sample)

    def blamed(
        self, error: CollateError, samples: Sequence[Any], named: NamedSizes, joining: Joining
    ) -> CollateError:
        """A kernel blames the sample that differs from most. A declared shape knows better."""
        if not all(kind_of(sample) in ARRAY_LIKE for sample in samples):
            return error
        for pattern in self.patterns:
            if (
                sample := self._culprit(pattern, samples, named, joining, by_length=False)
            ) is not None:
                own = bounding_shape(samples[sample])
                rank = len(own) + joining.stacks + len(self.new_axes)
                declared = pattern.declared(rank, named, self.path)
                return CollateValueError(
                    f"has shape {own}, but the field is {declared}", sample=sample
                )
        return error

    def _culprit(
        self,
        pattern: Pattern,
        samples: Sequence[Any],
        named: NamedSizes,
        joining: Joining,
        by_length: bool = True,
    ) -> int | None:
        """The first sample that cannot fit, unless several are there and none can."""
        unfit = [
            position
            for position, sample in enumerate(samples)
            if not self._may_fit(pattern, bounding_shape(sample), named, joining, by_length)
        ]
        return unfit[0] if unfit and (len(unfit) < len(samples) or len(samples) == 1) else None

    def _may_fit(
        self,
        pattern: Pattern,
        own: Sequence[int],
        named: NamedSizes,
        joining: Joining,
        by_length: bool,
    ) -> bool:
        if own == (0,) and joining.free:
            return True
        free = {axis % len(own) for axis in joining.free if own}
        lead: list[Any] = [None] * joining.stacks
        try:
            lengths = self._unsqueezed([*lead, *own])
            shape = self._unsqueezed(
                [*lead, *(None if n in free else s for n, s in enumerate(own))]
            )
        except CollateError:
            return False
        if not pattern.fit(shape, dict(named), self.path):
            return False
        limits = (axis.expected(named) for axis in pattern.axes(len(shape)))
        return not by_length or all(
            n is None or most is None or n <= most for n, most in zip(lengths, limits)
        )

    def squeezed(self, value: Any) -> Any:
        """A value of this field without the axes that were added."""
        if not self.new_axes:
            return value
        new = {axis % max(value.ndim, 1) for axis in self.new_axes}
        if value.ndim < len(self.new_axes) or any(value.shape[axis] != 1 for axis in new):
            raise CollateValueError(
                f"the field has shape {tuple(value.shape)}, without the axes that Unsqueeze adds"
            )
        return value.reshape([size for axis, size in enumerate(value.shape) if axis not in new])

    def _unsqueezed(self, own: Sequence[Any]) -> list[Any]:
        shape = list(own)
        axes = _from_the_front(self.new_axes, len(own) + len(self.new_axes))
        if len(axes) < len(self.new_axes):
            raise CollateValueError(
                f"the field has shape {tuple(shape)}, so Unsqueeze cannot add axes {self.new_axes}"
            )
        for axis in axes:
            shape.insert(axis, 1)
        return shape


@functools.cache
def _from_the_front(axes: tuple[int, ...], rank: int) -> list[int]:
    """Those of the axes that a shape of that rank has, each once and in order."""
    return sorted({axis % rank for axis in axes if -rank <= axis < rank})


def settle(named: NamedSizes) -> NamedSizes | None:
    """Make the checks that had to wait for the end of a batch.

    Returns the named sizes to collate it again with, if empty samples have lacked one of them.
    """
    waiting: Sequence[_Waiting] = named.pop(UNSETTLED, ())
    for pattern, shape, _ in waiting:
        if any(
            size is None and axis.expected(named)
            for axis, size in zip(pattern.axes(len(shape)), shape)
        ):
            return {name: size for name, size in named.items() if isinstance(name, str)}
    for pattern, shape, path in waiting:
        sizes = tuple(size or 0 for size in shape)
        if unknown := pattern.unknown_formulas(named):
            error = CollateValueError(
                f"the axis {brief(unknown[0])} names one that the batch lacks"
            )
        elif not pattern.fit(sizes, named, path):
            declared = pattern.declared(len(sizes), named, path)
            error = CollateValueError(f"the field has shape {sizes}, but is {declared}")
        else:
            continue
        place_under(error, *path)
        raise error
    return None


def _is_shapeless(sample: Any, joining: Joining) -> bool:
    """Whether it holds nothing, and so does not show its other axes: `[]`, or rows that are."""
    shape = bounding_shape(sample)
    if shape == (0,) or kind_of(sample) is not Kind.SEQUENCE:
        return shape == (0,)
    return shape[-1] == 0 and set(range(len(shape))) <= set(joining.free)
