"""Samples that were gathered by column.

Each is a true sequence of the samples, so any rule can take it. A kernel that knows the class
takes its arrays instead, as one more short way: it gives up wherever the result might differ.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise, repeat
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from .._containers import build_record
from .._devices import cpu
from .._errors import CollateError
from .._memory import Array, DType, join_bytes
from .._paddle import to_tensor
from .casts import NUMBER_KINDS, cast
from .numbers import BOOL, FLOAT64, INT64

# What a sample is: NumPy's values, Python's numbers or lists of them, or a Tensor.
Form: TypeAlias = Literal["numpy", "python", "tensor"]
_OF_PYTHON = {"b": BOOL, "i": INT64, "u": INT64, "f": FLOAT64}


if TYPE_CHECKING:
    _Samples = Sequence[Any]
else:  # an abstract base would slow every `isinstance` down
    _Samples = object


class Gathered(_Samples):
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

    def stacked(self, dtype: DType | None) -> Any:
        """What `stack` would make of the samples, or None."""
        return None

    def _make_samples(self) -> list[Any]:
        raise NotImplementedError


class _Numbers(Gathered):
    """`values` is a new array, or a Tensor that only Paddle can hold."""

    form: Form
    _gathered: Any = None
    _is_given = False

    @property
    def _values(self) -> Any:
        if self._gathered is None:
            self._gathered = self._gather()
        return self._gathered

    def _gather(self) -> Any:
        raise NotImplementedError

    def values(self, dtype: DType | None) -> Array | None:
        """An array of the caller's own, in the dtype that the samples would be joined in."""
        values = self._values
        if values.__class__ is not np.ndarray or not values.size:
            return None
        natural: DType = _OF_PYTHON[values.dtype.kind] if self.form == "python" else values.dtype
        dtype = natural if dtype is None else dtype
        if dtype == values.dtype:
            own: Array = self._unshared()
            return own
        if self.form == "tensor" or dtype.kind not in NUMBER_KINDS:
            return None
        if values.itemsize < 8 and dtype is _OF_PYTHON.get(values.dtype.kind):
            return values.astype(dtype)
        with contextlib.suppress(CollateError):
            return cast(values, dtype)
        return None

    def _unshared(self) -> Any:
        """Two fields may be made from one column."""
        given, self._is_given = self._is_given, True
        return (
            self._values.copy() if given and self._values.__class__ is np.ndarray else self._values
        )


class Dense(_Numbers):
    """Samples of one shape, along the first axis."""

    def __init__(self, values: Any, form: Form) -> None:
        self._gathered, self.form = values, form

    def __len__(self) -> int:
        return int(self._values.shape[0])

    def stacked(self, dtype: DType | None) -> Any:
        if self._values.__class__ is not np.ndarray:
            return self._values.clone() if dtype is None else None
        values = self.values(dtype)
        return to_tensor(values) if values is not None and self.form == "tensor" else values

    def _make_samples(self) -> list[Any]:
        values = self._unshared()
        if self.form == "python":
            return list(values.tolist())
        if self.form == "numpy":
            return list(values)
        return list(
            (to_tensor(values, cpu()) if values.__class__ is np.ndarray else values).unbind()
        )


class Ragged(_Numbers):
    """Samples that differ in length. `rows` are views of the table, and only to be read."""

    def __init__(self, rows: list[Array], lengths: list[int], form: Form) -> None:
        self.rows, self.lengths, self.form = rows, lengths, form

    def _gather(self) -> Any:
        first = self.rows[0]
        return np.ndarray((sum(self.lengths), *first.shape[1:]), first.dtype, join_bytes(self.rows))

    def __len__(self) -> int:
        return len(self.lengths)

    def stacked(self, dtype: DType | None) -> Any:
        count, length = len(self.lengths), self.lengths[0]
        values = self.values(dtype) if self.lengths.count(length) == count else None
        return None if values is None else values.reshape(count, length, *values.shape[1:])

    def _make_samples(self) -> list[Any]:
        values = self._values.tolist() if self.form == "python" else self._unshared()
        return [values[start:end] for start, end in pairwise(accumulate(self.lengths, initial=0))]


class Records(Gathered):
    """Dicts, tuples, NamedTuples or dataclasses of the class `cls`."""

    def __init__(self, cls: Any, columns: Mapping[Any, Any], count: int) -> None:
        self.cls, self.columns, self._count = cls, columns, count

    def __len__(self) -> int:
        return self._count

    def as_dicts(self) -> Records:
        return self if self.cls is dict else Records(dict, self.columns, self._count)

    def _make_samples(self) -> list[Any]:
        rows = zip(*self.columns.values())
        if self.cls is tuple:
            return list(rows)
        dicts = list(map(dict, map(zip, repeat(tuple(self.columns)), rows)))
        return dicts if self.cls is dict else [build_record(self.cls, parts) for parts in dicts]
