"""Samples that were gathered by column.

Each `Gathered` is a true sequence of the samples, so any rule can take it. Its methods are fast
paths to a rule's result, which give None wherever the result might differ. `by_column` lets a
kernel try them on any samples, without asking what it was given.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum, auto
from itertools import accumulate, pairwise, repeat
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._containers import build_record
from .._devices import cpu
from .._errors import CollateError
from .._memory import Array, DType
from .._paddle import to_tensor
from .casts import NUMBER_KINDS, cast
from .numbers import BOOL, FLOAT64, INT64


class Format(Enum):
    """What a column of numbers gives as a sample."""

    NUMPY = auto()  # NumPy's scalars and arrays
    PYTHON = auto()  # Python's numbers, and lists of them
    TENSOR = auto()


_OF_PYTHON = {"b": BOOL, "i": INT64, "u": INT64, "f": FLOAT64}
_NO_WIDER_THAN: dict[type, str] = {bool: "biuf", int: "iuf", float: "f"}

if TYPE_CHECKING:
    _Samples = Sequence[Any]
else:  # an abstract base would slow every `isinstance` down
    _Samples = object


class Gathered(_Samples):
    """The base class knows no fast path. `by_column` gives one for samples that are in a list."""

    is_complete = False  # whether it is known that no sample is None
    format: Format | None = None  # if the samples are numbers, or rows of them
    cls: Any = None  # if the samples are records
    columns: Mapping[Any, Sequence[Any]] = {}  # their fields
    _samples: list[Any] | None = None

    def __len__(self) -> int:
        raise NotImplementedError

    def __getitem__(self, position: Any) -> Any:
        return self.samples()[position]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.samples())

    def samples(self) -> list[Any]:
        if self._samples is None:
            self._samples = self._make_samples()
        return self._samples

    def lengths(self) -> list[int] | None:
        """Each sample's length on its first axis."""
        return None

    def stacked(self, dtype: DType | None) -> Any:
        """What `stack` would make of the samples."""
        return None

    def by_default(self) -> Any:
        """What the default rules would make of samples that are no records."""
        return None

    def joined(self, dtype: DType | None) -> Array | None:
        """A new array of the samples, end to end along their first axis."""
        return None

    def wide_rows(self, dtype: DType | None) -> WideRows | None:
        """For samples so large that joining them first would cost more than a step for each."""
        return None

    def filled(self, fill: Any, dtype: DType | None) -> Gathered | None:
        """With `fill` in place of each None, for a field that is joined in `dtype`."""
        return None

    def spread(self, present: NDArray[np.bool_], fill: Any, dtype: DType | None) -> Gathered | None:
        """`filled`, where these are the samples that are `present`."""
        return None

    def _make_samples(self) -> list[Any]:
        raise NotImplementedError


_IN_A_LIST = Gathered()


def by_column(samples: Sequence[Any]) -> Gathered:
    """The fast paths that these samples offer, which may be none."""
    return samples if isinstance(samples, Gathered) else _IN_A_LIST


class Gatherable:
    """A dataset that a collate function can take whole."""

    def _gather_all(self) -> Sequence[Any]:
        raise NotImplementedError


def all_of(dataset: Gatherable) -> Sequence[Any]:
    return dataset._gather_all()  # pyright: ignore[reportPrivateUsage]


class WideRows(NamedTuple):
    """Each sample's values as a flat view of the table, which is only to be read."""

    views: list[Array]
    trailing: tuple[int, ...]  # a sample's shape after its first axis


class _Numbers(Gathered):
    """`_values` is a new array, or a Tensor that only Paddle can hold."""

    is_complete = True
    _is_given = False

    @property
    def _values(self) -> Any:
        raise NotImplementedError

    def by_default(self) -> Any:
        batch = self.stacked(None)
        if batch is None or self.format is not Format.PYTHON or batch.ndim == 1:
            return batch
        return _as_lists(np.moveaxis(batch, 0, -1).copy())  # lists are collated by position

    def _in(self, dtype: DType | None) -> Array | None:
        """An array of the caller's own, in the dtype that the samples would be joined in."""
        values = self._values
        if values.__class__ is not np.ndarray or not values.size:
            return None
        natural: DType = (
            _OF_PYTHON[values.dtype.kind] if self.format is Format.PYTHON else values.dtype
        )
        dtype = natural if dtype is None else dtype
        if dtype == values.dtype:
            own: Array = self._unshared()
            return own
        if self.format is Format.TENSOR or dtype.kind not in NUMBER_KINDS:
            return None
        if values.itemsize < 8 and dtype == _OF_PYTHON.get(values.dtype.kind):
            return values.astype(dtype)
        with contextlib.suppress(CollateError):
            return cast(values, dtype)
        return None

    def _unshared(self) -> Any:
        """Two fields may be made from one column."""
        given, self._is_given = self._is_given, True
        values = self._values
        return values.copy() if given and values.__class__ is np.ndarray else values


def _as_lists(array: Array) -> list[Any]:
    return list(array) if array.ndim == 2 else list(map(_as_lists, array))


class Dense(_Numbers):
    """Samples of one shape, along the first axis of `values`."""

    def __init__(self, values: Any, format: Format) -> None:
        self._array, self.format = values, format

    @property
    def _values(self) -> Any:
        return self._array

    def __len__(self) -> int:
        return int(self._array.shape[0])

    def lengths(self) -> list[int] | None:
        has_rows = self.format is not Format.TENSOR and self._array.ndim > 1
        return [self._array.shape[1]] * len(self) if has_rows else None

    def stacked(self, dtype: DType | None) -> Any:
        if self._array.__class__ is not np.ndarray:
            return self._array.clone() if dtype is None else None
        values = self._in(dtype)
        return to_tensor(values) if values is not None and self.format is Format.TENSOR else values

    def joined(self, dtype: DType | None) -> Array | None:
        values = self._in(dtype) if self.lengths() else None
        return None if values is None else values.reshape(-1, *values.shape[2:])

    def spread(self, present: NDArray[np.bool_], fill: Any, dtype: DType | None) -> Gathered | None:
        kinds = _NO_WIDER_THAN.get(fill.__class__)
        if kinds is None or self._array.ndim > 1 or (values := self._in(dtype)) is None:
            return None
        stand_in = np.array([fill])
        widens = self.format is Format.PYTHON and dtype is None and values.dtype.kind not in kinds
        if widens or stand_in.dtype.hasobject:
            return None
        try:
            if (
                self.format is Format.NUMPY
            ):  # among NumPy's numbers, the fill takes their dtype first
                stand_in = cast(stand_in, self._array.dtype)
            out = cast(stand_in, values.dtype).repeat(len(present))
        except CollateError:
            return None
        out[present] = values
        return Dense(
            out, Format.PYTHON if self.format is Format.PYTHON and dtype is None else Format.NUMPY
        )

    def _make_samples(self) -> list[Any]:
        values = self._unshared()
        if self.format is Format.PYTHON:
            return list(values.tolist())
        if self.format is Format.NUMPY:
            return list(values)
        return list(
            (to_tensor(values, cpu()) if values.__class__ is np.ndarray else values).unbind()
        )


class Ragged(_Numbers):
    """Samples that differ in length.

    Args:
        join: makes a new array of them, end to end.
        wide: gives them one by one, if they are large.
    """

    def __init__(
        self,
        lengths: list[int],
        format: Format,
        join: Callable[[], Array],
        wide: Callable[[], WideRows] | None = None,
    ) -> None:
        self._lengths, self._join, self._wide = lengths, join, wide
        self.format = format
        self._array: Array | None = None

    @property
    def _values(self) -> Any:
        if self._array is None:
            self._array = self._join()
        return self._array

    def __len__(self) -> int:
        return len(self._lengths)

    def lengths(self) -> list[int] | None:
        return self._lengths

    def stacked(self, dtype: DType | None) -> Any:
        count, length = len(self._lengths), self._lengths[0]
        values = self._in(dtype) if self._lengths.count(length) == count else None
        return None if values is None else values.reshape(count, length, *values.shape[1:])

    def joined(self, dtype: DType | None) -> Array | None:
        return self._in(dtype)

    def wide_rows(self, dtype: DType | None) -> WideRows | None:
        if self._wide is None:
            return None
        rows = self._wide()
        own = rows.views[0].dtype
        natural = _OF_PYTHON[own.kind] if self.format is Format.PYTHON else own
        return rows if own == (natural if dtype is None else dtype) else None

    def spread(self, present: NDArray[np.bool_], fill: Any, dtype: DType | None) -> Gathered | None:
        if fill.__class__ is not list or fill or self._values.ndim > 1 or not self.format:
            return None
        lengths = np.zeros(len(present), np.int64)
        lengths[present] = self._lengths
        return Ragged(lengths.tolist(), self.format, self._unshared)

    def _make_samples(self) -> list[Any]:
        values = self._values.tolist() if self.format is Format.PYTHON else self._unshared()
        return [values[start:end] for start, end in pairwise(accumulate(self._lengths, initial=0))]


class WithNulls(Gathered):
    """Samples of which some are None. `others` are those that are `present`, at least one."""

    def __init__(self, present: NDArray[np.bool_], others: Sequence[Any]) -> None:
        self._present, self._others = present, others

    def __len__(self) -> int:
        return len(self._present)

    def filled(self, fill: Any, dtype: DType | None) -> Gathered | None:
        return by_column(self._others).spread(self._present, fill, dtype)

    def _make_samples(self) -> list[Any]:
        others = iter(self._others)
        return [next(others) if present else None for present in self._present.tolist()]


class Records(Gathered):
    """Dicts, tuples, NamedTuples or dataclasses of the class `cls`."""

    is_complete = True

    def __init__(self, cls: Any, columns: Mapping[Any, Sequence[Any]], count: int) -> None:
        self.cls, self.columns, self._count = cls, columns, count

    def __len__(self) -> int:
        return self._count

    def _make_samples(self) -> list[Any]:
        rows = zip(*self.columns.values())
        if self.cls is tuple:
            return list(rows)
        dicts = list(map(dict, map(zip, repeat(tuple(self.columns)), rows)))
        return dicts if self.cls is dict else [build_record(self.cls, parts) for parts in dicts]
