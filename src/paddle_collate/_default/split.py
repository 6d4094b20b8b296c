"""Which parts of a batch have a batch axis, and how each splits along it."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable
from itertools import accumulate, repeat, zip_longest
from typing import Any

import numpy as np

from .._containers import FieldList, PerSample, flatten, map_leaves, part_of, parts_of, rebuild
from .._errors import MAX_DEPTH, CollateError, CollateValueError, format_path, place_under, too_deep
from .._kernels.casts import NUMBER_KINDS
from .._kinds import ARRAYS, CONTAINERS, Kind, classes_of, kind_of, kind_of_class
from .._paddle import is_sparse, sparse_error, to_array

_MARK_IT = "If a list holds one entry per sample, wrap it in PerSample()."
_SCALARS = frozenset({Kind.TEXT, Kind.NUMBER, Kind.NONE, Kind.UNKNOWN})


def rows_of(batch: Any, detach: bool) -> list[Any]:
    """An array's or a Tensor's entries along its first axis."""
    if kind_of(batch) is Kind.TENSOR:
        if is_sparse(batch):
            raise sparse_error(None)
        if not detach:
            return list(batch.unbind())
        rows: list[Any] = to_array(batch).tolist() if batch.ndim == 1 else batch.detach().unbind()
        return rows
    if batch.ndim > 1:
        # The rows of a matrix would keep both axes.
        is_matrix = np.matrix in batch.__class__.__mro__
        return list(batch.A if is_matrix else batch)
    if not detach:
        return [batch[row, ...] for row in range(len(batch))]
    # tolist() would turn fine-grained dates into bare ints.
    return list(batch) if batch.dtype.kind in "MmV" else batch.tolist()


def _detached(leaf: Any) -> Any:
    if kind_of(leaf) is Kind.TENSOR:
        return leaf.detach() if leaf.ndim else to_array(leaf).item()
    is_number = not leaf.ndim and leaf.dtype.kind in NUMBER_KINDS
    return leaf.tolist() if is_number else leaf  # unlike item(), it respects a mask


class Splitter:
    """Splits a batch into samples.

    A list in a batch may run over samples, or over fields as `[images, labels]` does. Its entries'
    lengths tell which. With `lists_hold_samples`, only a `FieldList` runs over fields.
    """

    def __init__(
        self,
        batch: Any,
        detach: bool = True,
        pad: bool = True,
        fill_value: Any = None,
        lists_hold_samples: bool = False,
    ) -> None:
        self._batch = batch
        self._lists_hold_samples = lists_hold_samples
        self._detach = detach
        self._pad = pad
        self._fill_value = fill_value

    @functools.cached_property
    def _size(self) -> int | None:
        return _batch_size(self._batch)

    def whole(self, value: Any) -> Any:
        """A value that is not split. Its containers are new, so samples do not share them."""
        return map_leaves(value, _detached if self._detach else lambda leaf: leaf)

    def split(self, value: Any, depth: int) -> list[Any] | None:
        """One entry per sample, or None if `value` has no batch axis."""
        kind = kind_of(value)
        if kind in ARRAYS:
            return rows_of(value, self._detach) if value.ndim else None
        if kind not in CONTAINERS:
            return None
        if depth >= MAX_DEPTH:
            raise too_deep()
        if kind is Kind.SEQUENCE:
            if _holds_scalars(value):
                return list(value)
            if self._holds_samples(value, depth):
                return [self.whole(entry) for entry in value]
        parts = parts_of(value, kind)
        columns: list[list[Any] | None] = []
        for key, part in parts.items():
            try:
                columns.append(self.split(part, depth + 1))
            except CollateError as error:
                place_under(error, key)
                raise
        rows = self._zip(parts, columns)
        if rows is None:
            return None
        if kind is Kind.SEQUENCE:
            return list(map(list, rows))
        samples = list(map(dict, map(zip, repeat(tuple(parts)), rows)))
        return samples if value.__class__ is dict else [rebuild(value, kind, s) for s in samples]

    def _zip(self, parts: dict[Any, Any], columns: list[Any]) -> Iterable[tuple[Any, ...]] | None:
        lengths = [len(column) for column in columns if column is not None]
        if not lengths:
            return None
        if self._pad and min(lengths) < max(lengths):
            _refuse_short_arrays(parts, columns, max(lengths))
        if len(lengths) < len(columns):
            count = max(lengths)
            columns = [
                self.repeated(part, count) if column is None else column
                for part, column in zip(parts.values(), columns)
            ]
        return zip_longest(*columns, fillvalue=self._fill_value) if self._pad else zip(*columns)

    def repeated(self, value: Any, count: int) -> list[Any]:
        if kind_of(value) in CONTAINERS:
            return [self.whole(value) for _ in range(count)]
        return [self.whole(value)] * count

    def _holds_samples(self, entries: Any, depth: int) -> bool:
        """Whether a sequence of arrays or containers runs over samples, not over fields."""
        if issubclass(entries.__class__, PerSample):
            return True
        if self._lists_hold_samples and list in entries.__class__.__mro__:
            return bool(entries) and entries.__class__ is not FieldList
        lengths = {_length(entry, depth + 1) for entry in entries} - {None}
        if not lengths:
            return not _holds_nothing(entries) and self._size in (None, len(entries))
        if lengths != {len(entries)} and len(entries) == self._size:
            raise CollateValueError(
                f"the list runs over fields, but theirs are not {self._size} samples",
                _MARK_IT,
            )
        return False


def _refuse_short_arrays(parts: dict[Any, Any], columns: list[Any], longest: int) -> None:
    """A short list can be filled in. Rows that an array lacks would be invented."""
    lengths = {key: len(column) for key, column in zip(parts, columns) if column is not None}
    long = next(key for key, length in lengths.items() if length == longest)
    for key, length in lengths.items():
        if length < longest and (path := _array_in(parts[key])) is not None:
            raise CollateValueError(
                f"{format_path([long])} has {longest} entries, "
                f"but {format_path([key, *path])} beside it has {length} rows",
                f"Take out what has no batch axis. {_MARK_IT}",
            )


def _array_in(value: Any) -> tuple[Any, ...] | None:
    """The path to an array or Tensor that is split by rows, if `value` holds one."""
    for path, leaf in flatten(value):
        if kind_of(leaf) in ARRAYS and leaf.ndim:
            containers = accumulate(path, part_of, initial=value)
            if not any(isinstance(container, PerSample) for container in containers):
                return path
    return None


def mark_fields(value: Any) -> Any:
    """What the default rules made, with a `FieldList` for each list that runs over fields."""
    kind = kind_of(value)
    if kind not in CONTAINERS or (kind is Kind.SEQUENCE and _holds_scalars(value)):
        return value
    if kind is Kind.SEQUENCE:
        return FieldList(map(mark_fields, value)) if value.__class__ is list else value
    parts = parts_of(value, kind)
    marked = {key: mark_fields(part) for key, part in parts.items()}
    return (
        value
        if all(map(operator.is_, parts.values(), marked.values()))
        else rebuild(value, kind, marked)
    )


def _holds_scalars(entries: Any) -> bool:
    kinds = set(map(kind_of_class, classes_of(entries)))
    return kinds <= _SCALARS and not kinds <= {Kind.NONE}


def _parts(container: Any, depth: int) -> Iterable[Any]:
    if depth >= MAX_DEPTH:
        raise too_deep()
    kind = kind_of(container)
    parts: Iterable[Any] = (
        container if kind is Kind.SEQUENCE else parts_of(container, kind).values()
    )
    return parts


def _holds_nothing(value: Any) -> bool:
    """Whether it holds only None and empty containers, as collated fields of those do."""
    return all(leaf is None for _, leaf in flatten(value))


def _own_length(value: Any) -> int | None:
    """The length of a value that is beyond doubt one field."""
    kind = kind_of(value)
    if kind in ARRAYS:
        return int(value.shape[0]) if value.ndim else None
    if kind is Kind.SEQUENCE and (issubclass(value.__class__, PerSample) or _holds_scalars(value)):
        return len(value)
    return None


def _length(value: Any, depth: int) -> int | None:
    """How many samples `value` would split into; None if it has no batch axis."""
    length = _own_length(value)
    if length is not None or kind_of(value) not in CONTAINERS:
        return length
    found = (_length(part, depth + 1) for part in _parts(value, depth))
    lengths = {length for length in found if length is not None}
    ragged = len(lengths) > 1 and kind_of(value) is Kind.SEQUENCE
    return len(value) if ragged else max(lengths, default=None)


def _batch_size(batch: Any) -> int | None:
    """The longest field outside any list; else, of the outermost lists whose fields agree."""
    lists: dict[int, Any] = {}
    sizes = _lengths([batch], lists, 0)
    depth = 0
    while lists and not sizes:
        outer, lists = lists, {}
        found = [_lengths(_parts(entries, depth), lists, depth + 1) for entries in outer.values()]
        sizes = {size for lengths in found if len(lengths) == 1 for size in lengths}
        depth += 1
    return max(sizes, default=None)


def _lengths(values: Iterable[Any], lists: dict[int, Any], depth: int) -> set[int]:
    """The lengths of the fields among `values`. Lists in doubt are added to `lists`, by id."""
    lengths: set[int] = set()
    for value in values:
        if (length := _own_length(value)) is not None:
            lengths.add(length)
        elif kind_of(value) is Kind.SEQUENCE:
            lists[id(value)] = value
        elif kind_of(value) in CONTAINERS:
            lengths |= _lengths(_parts(value, depth), lists, depth + 1)
    return lengths
