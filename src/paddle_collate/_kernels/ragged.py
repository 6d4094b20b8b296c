"""What padding and concatenating share: samples that may differ along some axes only."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest
from operator import attrgetter, countOf
from typing import Any, NamedTuple

from .._errors import MAX_DEPTH, CollateValueError, renumber, unequal_shapes
from .._kinds import Kind, kind_of
from .._memory import Array, DType
from .stack import as_operands

_DTYPE, _NDIM = attrgetter("dtype"), attrgetter("ndim")


class Joining(NamedTuple):
    """How the samples' shapes make up the result's."""

    stacks: bool  # whether the result has a batch axis before the samples' own
    free: Sequence[int] = ()  # the samples' axes that are padded or concatenated
    fill: object = 0
    adds_up: bool = False  # whether they are concatenated


def first_entry_class(rows: Sequence[Any]) -> type[Any]:
    for row in rows:
        if row:
            cls: type[Any] = row[0].__class__
            return cls
    return object


def are_alike(arrays: Sequence[Array], dtype: DType, trailing: tuple[int, ...]) -> bool:
    """Whether all have this dtype, and this shape after their first axis."""
    count = len(arrays)
    if countOf(map(_DTYPE, arrays), dtype) != count:
        return False
    if not trailing:
        return countOf(map(_NDIM, arrays), 1) == count
    return [array.shape[1:] for array in arrays].count(trailing) == count


def aligned_operands(
    samples: Sequence[Any], axes: Sequence[int], dtype: DType | None, advice: str
) -> tuple[list[Any], list[tuple[int, ...]], list[int]]:
    """The samples as operands that agree on all other axes, their shapes, and `axes` from 0.

    An empty list says nothing of its shape, so it takes the others', empty along `axes`.
    """
    operands = list(as_operands(samples, dtype))
    shapes: list[tuple[int, ...]] = [tuple(operand.shape) for operand in operands]
    distinct = set(shapes) - {(0,)}
    fewest_axes = max(max(axes) + 1, -min(axes), len(axes))
    model = next((shape for shape in shapes if shape != (0,)), (0,) * fewest_axes)
    rank = len(model)
    if any(len(shape) != rank for shape in distinct):
        raise _unequal(shapes, [len(shape) for shape in shapes], "Give them the same rank.")
    free = [axis + rank if axis < 0 else axis for axis in axes]
    if len(set(free)) < len(free) or not all(0 <= axis < rank for axis in free):
        raise CollateValueError(
            f"has shape {model}, which has no axis {axes[0] if len(axes) == 1 else tuple(axes)}",
            "Name axes that the samples have; the batch axis does not count.",
            shapes.index(model) if model in shapes else 0,
        )
    fixed = [axis for axis in range(rank) if axis not in free]
    if any(shape[axis] != model[axis] for axis in fixed for shape in distinct):
        traits = [shape != (0,) and tuple(shape[axis] for axis in fixed) for shape in shapes]
        raise _unequal(shapes, traits, advice)
    if rank > 1 and (0,) in shapes:
        empty_shape = tuple(0 if axis in free else size for axis, size in enumerate(model))
        for sample, shape in enumerate(shapes):
            if shape == (0,):
                operands[sample], shapes[sample] = (
                    operands[sample].reshape(empty_shape),
                    empty_shape,
                )
    return operands, shapes, free


def _unequal(shapes: list[tuple[int, ...]], traits: list[Any], advice: str) -> Exception:
    shaped = [sample for sample, shape in enumerate(shapes) if shape != (0,)]
    error = unequal_shapes([shapes[i] for i in shaped], advice, [traits[i] for i in shaped])
    renumber(error, shaped)
    return error


def bounding_shape(sample: Any, depth: int = 0) -> tuple[int, ...]:
    """The least shape that holds an array, a Tensor, or nested lists of any lengths."""
    if kind_of(sample) is not Kind.SEQUENCE or depth > MAX_DEPTH:
        return tuple(getattr(sample, "shape", ()))
    if not sample or kind_of(sample[0]) is Kind.NUMBER:
        return (len(sample),)
    inner = {bounding_shape(entry, depth + 1) for entry in sample}
    return (len(sample), *map(max, zip_longest(*inner, fillvalue=0)))
