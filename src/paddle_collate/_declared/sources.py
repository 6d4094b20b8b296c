"""Slots that do more than read one field: those with `Fill`, and with `From` of several."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from .._errors import CollateError, CollateValueError, blame_source, blame_whole, brief
from .._kernels.casts import cast
from .._kernels.gathered import Dense, Format, by_column
from .._kernels.ragged import bounding_shape
from .._kernels.stack import ROWS, stack
from .._kinds import Kind, classes_of, kind_of, kind_of_class
from .._memory import DType
from .fields import Stacked
from .joined import Concatenated
from .modifiers import Rules
from .padded import Padded
from .slots import ABSENT, Slot, steps_of
from .targets import Target


def slot_for(plain: Slot, rules: Rules) -> Slot:
    """`plain`, as `From` and `Fill` change it."""
    field = plain.field
    target = field.target if isinstance(field, (Stacked, Padded, Concatenated)) else None
    dtype = target.dtype if target else None
    if rules.fill and target and kind_of(rules.fill.value) in (Kind.NUMBER, Kind.TEXT):
        try:
            stack([rules.fill.value], dtype)
        except CollateError as error:
            blame_whole(error, f"{rules.fill!r}")
            raise

    def reading(key: Any) -> Slot:
        slot = dataclasses.replace(plain)
        if rules.source:
            slot.key, slot.position, slot.steps = (
                key,
                key if isinstance(key, int) else None,
                steps_of(key),
            )
        if not rules.fill:
            return slot
        return FilledSlot(**vars(slot), fill=rules.fill.value, target=target)

    if not (rules.source and rules.source.more):
        return reading(rules.source and rules.source.key)
    parts = list(map(reading, (rules.source.key, *rules.source.more)))
    return StackingSlot(**vars(plain), parts=parts, dtype=dtype)


@dataclass(kw_only=True)
class FilledSlot(Slot):
    """With a `target` the values are joined, so that the fill is never handed out itself."""

    fill: Any
    target: Target | None
    is_plain = False

    @property
    def may_be_absent(self) -> bool:
        return True

    def read_column(self, samples: Sequence[Any]) -> Sequence[Any]:
        column = super().read_column(samples)
        gathered, target = by_column(column), self.target
        if gathered.is_complete:
            return column
        if not target:
            return [copy.deepcopy(self.fill) if v is None or v is ABSENT else v for v in column]
        if not target.settles_late and (filled := gathered.filled(self.fill, target.dtype)):
            return filled
        present = next(
            (value for value in column if value is not None and value is not ABSENT), None
        )
        fill = self.fill_like(present)
        return [fill if value is None or value is ABSENT else value for value in column]

    def read_all(self, samples: Sequence[Any]) -> Sequence[Any]:
        return self.read_column(samples)  # in which nothing is absent

    def fills_all(self, samples: Sequence[Any]) -> bool:
        return all(value is None or value is ABSENT for value in super().read_column(samples))

    def fill_like(self, present: Any) -> Any:
        """Python's numbers would widen the dtype of just those batches in which they stand in."""
        dtype = getattr(present, "dtype", None)
        if issubclass(dtype.__class__, np.dtype) and not hasattr(self.fill, "dtype"):
            with contextlib.suppress(CollateError):
                return cast(stack([self.fill]), present.dtype)[0]
        return self.fill


@dataclass(kw_only=True)
class StackingSlot(Slot):
    """Gives each sample's `parts`, stacked on a new last axis. `dtype` is the declared one."""

    parts: list[Slot]
    dtype: DType | None
    is_plain = False

    @property
    def may_be_absent(self) -> bool:
        return super().may_be_absent or self.parts[0].may_be_absent

    def sources(self) -> Sequence[Slot]:
        return self.parts

    def read_column(self, samples: Sequence[Any]) -> Sequence[Any]:
        is_strict = not (self.optional or self.omissible)
        columns = [p.read_all(samples) if is_strict else p.read_column(samples) for p in self.parts]
        if samples.__class__ is not list and (whole := self._whole(columns)):
            return whole
        rows = list(zip(*self._with_like_fills(samples, columns)))
        if set(map(kind_of_class, classes_of(chain(*rows)))) == {Kind.NUMBER}:
            return list(map(list, rows))
        return [self._sample(row, position) for position, row in enumerate(rows)]

    def _with_like_fills(
        self, samples: Sequence[Any], columns: list[Sequence[Any]]
    ) -> list[Sequence[Any]]:
        """A part that every sample lacks is filled in the dtype of the others."""
        typed = next((column[0] for column in columns if hasattr(column[0], "dtype")), None)
        return [
            [part.fill_like(typed)] * len(column)
            if typed is not None and isinstance(part, FilledSlot) and part.fills_all(samples)
            else column
            for part, column in zip(self.parts, columns)
        ]

    def _whole(self, columns: list[Sequence[Any]]) -> Dense | None:
        """A table's columns, without a step for each sample."""
        arrays = [by_column(column).stacked(self.dtype) for column in columns]
        formats = {by_column(column).format for column in columns}
        if classes_of(arrays) == {np.ndarray}:
            with contextlib.suppress(CollateError):  # by sample, it names the right one
                values = np.ascontiguousarray(np.moveaxis(stack(arrays), 0, -1))
                is_python = formats == {Format.PYTHON} and self.dtype is None
                return Dense(values, Format.PYTHON if is_python else Format.NUMPY)
        return None

    def _sample(self, row: tuple[Any, ...], position: int) -> Any:
        vacant = [value is None or value is ABSENT for value in row]
        if all(vacant):
            return row[0]
        if any(vacant):
            part = self.parts[vacant.index(True)]
            problem = f"has no value for {brief(part.key)}, but has for the other fields"
            raise CollateValueError(problem, "Stand one in with Fill().", position)
        shapes = list(map(bounding_shape, row))
        for part, shape in zip(self.parts, shapes):
            if shape != shapes[0]:
                raise CollateValueError(
                    f"has shape {shape} in {brief(part.key)}, but {shapes[0]} in "
                    f"{brief(self.parts[0].key)}",
                    "From() stacks fields of one shape.",
                    position,
                )
        try:
            return self._stacked(row)
        except CollateError as error:
            odd = 0 if error.sample is None else error.sample
            blame_source(error, self.parts[min(odd, len(row) - 1)].key, position)
            raise

    def _stacked(self, values: Sequence[Any]) -> Any:
        """Lists stay lists, so that they may be ragged and their floats remain Python's."""
        if classes_of(values).issubset(ROWS) and len(set(map(len, values))) == 1 and values[0]:
            return list(map(self._stacked, zip(*values)))
        if all(kind_of(value) is Kind.NUMBER for value in values):
            return list(values)
        batch = stack(values, self.dtype)
        if batch.ndim == 1:
            return batch
        return batch.transpose([*range(1, batch.ndim), 0])
