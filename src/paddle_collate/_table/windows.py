"""Cutting a table's rows, joined end to end, into samples of one size."""

from __future__ import annotations

import functools
import math
import operator
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise, repeat, zip_longest
from typing import Any, NamedTuple

import numpy as np

from .._errors import CollateError, brief
from .._kernels.casts import NUMBER_KINDS, cast
from .._kernels.concat import concat
from .._kernels.gathered import Dense, Format, Records, by_column
from .._kernels.numbers import pack_column
from .._kernels.pieces import Pieces
from .._kernels.stack import stack
from .._kinds import Kind, kind_of
from .._memory import Array
from .arrays import ArrayColumn, RaggedColumn
from .chunked import constant_shapes
from .columns import Column, Rows, Selection
from .memory import Indices, join_flat
from .records import GatheredFields
from .tapes import Tape

_MANY_WINDOWS = 8
_ADDED = ("positions", "segments")


class Windowing:
    """The windows of one table's fields.

    Args:
        pads: each field's pad value, or None to leave out a last window that is not full.
    """

    def __init__(
        self, columns: Mapping[Any, Column], size: int, stride: int, pads: Sequence[Any] | None
    ) -> None:
        self._arguments = columns, size, stride, pads
        self.size, self._stride = size, stride
        self.tapes = {name: _tape_of(name, column) for name, column in columns.items()}
        self._first, *self._others = self.tapes.values()
        self._fills = {n: _fill(n, pad, self.tapes[n]) for n, pad in zip(columns, pads or ())}
        length = self._first.length
        self.count = max((length - size) // stride + 1, 0)
        covered = (self.count - 1) * stride + size if self.count else 0
        self.count += bool(pads) and max(covered, self.count * stride) < length
        if not self.count and any(tape.length != length for tape in self._others):
            raise ValueError(self._mismatch)

    def __reduce__(self) -> tuple[Any, ...]:
        return Windowing, self._arguments

    def read(self, name: Any, window: int) -> list[Array]:
        tape, start = self.tapes[name], window * self._stride
        if (gap := start + self.size - tape.length) <= 0:
            return tape.read(start, start + self.size)
        padding = self._fills[name].repeat(gap * math.prod(tape.trailing))
        return [*tape.read(start, tape.length), padding]

    def read_at_once(self, name: Any, windows: list[int]) -> Array | None:
        """A row for each window, without a step for each. None where that cannot be."""
        tape = self.tapes[name]
        if max(windows) * self._stride + self.size > tape.length or tape.whole is None:
            return None
        width = math.prod(tape.trailing)
        starts = pack_column(windows, int) * (self._stride * width)
        return tape.whole.blocks(starts, self.size * width)

    def pieces(self, window: int) -> list[int]:
        """The lengths of the rows' parts in it. Raises unless all fields have the same."""
        start, length = window * self._stride, self._first.length
        stop = min(start + self.size, length)
        found = self._first.row_ends(start, stop)
        for tape in self._others:
            if tape.length != length or tape.row_ends(start, stop) != found:
                raise ValueError(self._mismatch)
        return [b - a for a, b in pairwise([start, *found[1][:-1], stop]) if b > a]

    @functools.cached_property
    def _mismatch(self) -> str:
        (first, own), *others = self.tapes.items()
        name, other = next((n, t) for n, t in others if _ends_of(t) != _ends_of(own))
        ends = zip_longest(_ends_of(own), _ends_of(other), fillvalue=-1)
        row = next(row for row, (a, b) in enumerate(ends) if a != b)
        lengths = [np.diff([0, *_ends_of(t), t.length][row : row + 2]).sum() for t in (own, other)]
        return (
            f"row {row} has length {lengths[0]} in {brief(first)}, but {lengths[1]} in "
            f"{brief(name)}, so their windows would be shifted against each other"
        )


def _ends_of(tape: Tape) -> list[int]:
    """Of all rows but the empty ones at its end."""
    row, ends = tape.row_ends(0, tape.length) if tape.length else (0, list[int]())
    return [0] * row + ends


def _tape_of(name: Any, column: Column) -> Tape:
    if not column.is_stored:
        raise TypeError(
            f"windows need stored rows, but those of {brief(name)} are made as they are read. "
            "Store them first, as with Table.from_samples(table). For a Hugging Face dataset that "
            'only has a format, pass format="numpy" to Table.'
        )
    every = range(len(column))
    if (tape := column.tape(every)) is None:
        tape = _as_numbers(name, column).tape(every)
    assert tape is not None
    return tape


def _as_numbers(name: Any, column: Column) -> Column:
    """A copy, for rows that are stored in any other way."""
    rows: list[Any] = []
    for index in range(len(column)):
        rows.append(row := column.get(index))
        if kind_of(row) not in (Kind.NUMBER, Kind.SEQUENCE, Kind.ARRAY):
            raise TypeError(
                f"windows are cut from numbers, but {brief(name)} is {brief(row)} in row {index}"
            )
    try:
        if not rows or kind_of(rows[0]) is Kind.NUMBER:
            values, lengths = stack(rows) if rows else np.empty(0), None
        else:
            values, lengths = concat(rows, 0, None)
    except CollateError as error:
        problem = str(error).partition(". ")[0]  # its advice is for a Collator
        raise TypeError(f"the rows of {brief(name)} cannot be joined: {problem}") from None
    if values.__class__ is not np.ndarray or values.dtype.kind not in NUMBER_KINDS:
        kind = values.dtype if values.__class__ is np.ndarray else f"a {type(values).__name__}"
        raise TypeError(f"windows are cut from numbers, but {brief(name)} holds {kind}")
    return (
        ArrayColumn(values)
        if lengths is None
        else RaggedColumn(values, np.cumsum([0, *lengths]), Format.NUMPY)
    )


def _fill(name: Any, pad: Any, tape: Tape) -> Array:
    if kind_of(pad) is not Kind.NUMBER:
        raise TypeError(f"pad is a number, or one for each field, but got {brief(pad)}")
    try:
        return cast(stack([pad]), tape.dtype)
    except CollateError:
        raise ValueError(
            f"the pad value {brief(pad)} does not fit {brief(name)}, whose dtype is {tape.dtype}"
        ) from None


def windows_of(
    columns: Mapping[Any, Column], size: int, stride: int | None, pad: Any, positions: bool
) -> Column:
    size, stride = operator.index(size), operator.index(size if stride is None else stride)
    if min(size, stride) < 1:
        raise ValueError(f"size and stride must be 1 or more, but are {size} and {stride}")
    if positions and (taken := [name for name in _ADDED if name in columns]):
        raise ValueError(f"positions=True adds {brief(taken[0])}, which is one of the fields")
    pads = None if pad is None else _pads_of(pad, list(columns))
    return WindowsColumn([Windowing(columns, size, stride, pads)], positions)


def _pads_of(pad: Any, names: list[Any]) -> list[Any]:
    if kind_of(pad) is Kind.MAPPING and set(pad) == set(names):
        return [pad[name] for name in names]
    if kind_of(pad) is Kind.SEQUENCE and len(pad) == len(names):
        return list(pad)
    if kind_of(pad) in (Kind.MAPPING, Kind.SEQUENCE):
        raise ValueError(f"pad is {brief(pad)}, but the fields are {brief(names)}")
    return [pad] * len(names)


class _Layout(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class WindowsColumn(Column):
    """The windows of one table, or of several in turn that have the same layout."""

    def __init__(self, windowings: Sequence[Windowing], positions: bool) -> None:
        self._windowings, self._size = windowings, windowings[0].size
        *self._starts, self._length = accumulate((each.count for each in windowings), initial=0)
        self._stored = windowings[0].tapes.keys()
        self.layouts = {
            name: _Layout((self._size, *tape.trailing), tape.dtype)
            for name, tape in windowings[0].tapes.items()
        }
        self._positions = positions
        if positions:
            self.layouts |= dict.fromkeys(_ADDED, _Layout((self._size,), np.dtype(np.int64)))

    def __reduce__(self) -> tuple[Any, ...]:
        return WindowsColumn, (self._windowings, self._positions)

    @staticmethod
    def joining(parts: Sequence[WindowsColumn]) -> Column | None:
        if len({(part._positions, *part.layouts.items()) for part in parts}) > 1:
            return None
        return WindowsColumn(
            [each for part in parts for each in part._windowings], parts[0]._positions
        )

    def __len__(self) -> int:
        return self._length

    def get(self, index: int) -> Any:
        gather = self._gatherer([index])
        return {name: gather(name)[0] for name in self.layouts}

    def take(self, rows: Rows) -> Sequence[Any]:
        gather = self._gatherer(rows.indices.tolist())
        fields = GatheredFields(self.layouts, lambda name: Dense(gather(name), Format.NUMPY))
        return Records(dict, fields, len(rows.indices))

    def fields(self) -> Mapping[Any, Column]:
        return {name: _WindowsField(self, name) for name in self.layouts}

    def _gatherer(self, indices: list[int]) -> Callable[[Any], Array]:
        starts, windowings = self._starts, self._windowings
        is_one_table = len(windowings) == 1
        if is_one_table:
            windows = list(zip(repeat(windowings[0]), indices))
        else:
            windows = [
                (windowings[part := bisect_right(starts, index) - 1], index - starts[part])
                for index in indices
            ]
        needs_rows = self._positions or len(self._stored) > 1
        lengths = [windowing.pieces(window) for windowing, window in windows] if needs_rows else []
        pieces = Pieces(lengths, self._size) if self._positions else None

        def gather(name: Any) -> Array:
            if pieces and name not in self._stored:
                return pieces.positions() if name == "positions" else pieces.segments()
            shape = (len(windows), *self.layouts[name].shape)
            at_once = is_one_table and len(indices) >= _MANY_WINDOWS
            if at_once and (rows := windowings[0].read_at_once(name, indices)) is not None:
                return rows.reshape(shape)
            views = [view for windowing, window in windows for view in windowing.read(name, window)]
            return join_flat(views, math.prod(shape)).reshape(shape)

        return gather


class _WindowsField(Column):
    def __init__(self, windows: WindowsColumn, name: Any) -> None:
        self._windows, self._name = windows, name

    def __len__(self) -> int:
        return len(self._windows)

    def get(self, index: int) -> Any:
        return self.take(Rows(np.array([index])))[0]

    def take(self, rows: Rows) -> Sequence[Any]:
        return by_column(self._windows.take(rows)).columns[self._name]

    def shapes(self, rows: Selection) -> Sequence[Indices]:
        return constant_shapes(self._windows.layouts[self._name].shape, rows)

    def examples(self) -> Sequence[Any]:
        return [np.zeros(*self._windows.layouts[self._name])]
