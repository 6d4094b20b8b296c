"""`Table`. Its overloads are in the stubs."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, Literal, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._compat.paddle import paddle
from .._errors import CollateError, brief
from .._kernels.gathered import Format, Gatherable
from .._kernels.operands import values_of
from .._kernels.stack import stack
from .._kinds import Kind, classes_of, inherits, kind_of
from .building import build
from .columns import Column, DatasetColumn, HasColumn, MappedColumn, Rows, SelectedColumn
from .fields import field_of, lengths_of
from .holding import held_to
from .selection import out_of_range, selection
from .sources import is_frame, read_table
from .windows import windows_of

_SampleT_co = TypeVar("_SampleT_co", covariant=True)
_Dataset: Any = paddle().io.Dataset


class Table(_Dataset, Gatherable, HasColumn, Generic[_SampleT_co]):  # type: ignore[misc]
    """A map-style dataset that is stored by column, so that the loader gathers batches at once.

    It holds no Python object per sample, so forked workers copy nothing. Writing to a sample or
    a batch never changes it.

    >>> table = Table({"x": np.arange(6).reshape(3, 2), "name": ["a", "b", "c"]})
    >>> len(table), table[1]
    (3, {'x': array([2, 3]), 'name': 'b'})
    >>> list(table[1:]["name"])
    ['b', 'c']

    Args:
        columns: a dict or a tuple of arrays, memory maps, Tensors or lists; a pandas DataFrame;
            a Hugging Face `Dataset`; or any table with `__arrow_c_stream__`, as of Arrow, polars
            or DuckDB. A sample is a dict, or a tuple.
        sample: the samples' type, which the columns are held against now.
        format: "numpy" gives Arrow's numbers, lists of numbers and tensors as NumPy's.

    Raises:
        ValueError: if the columns differ in length.
        CollateError: if they do not fit `sample`.
    """

    def __init__(
        self, columns: Any, *, sample: Any = None, format: Literal["numpy"] | None = None
    ) -> None:
        if format not in (None, "numpy"):
            raise ValueError(f"format is 'numpy' or None, not {brief(format)}")
        root = read_table(columns, Format.NUMPY if format else Format.PYTHON)
        self._root = root if sample is None else held_to(sample, root)
        self._length = len(root)

    @classmethod
    def from_samples(cls, samples: Iterable[Any]) -> Table[Any]:
        """A table whose samples equal these, whatever they hold.

        >>> Table.from_samples({"ids": [7] * n} for n in (1, 2))[1]
        {'ids': [7, 7]}

        Args:
            samples: they are read once, one at a time.
        """
        if is_frame(samples) or kind_of(samples) is Kind.MAPPING:
            raise TypeError(
                f"a loop over this {type(samples).__name__} does not give samples. "
                "For a table of its columns, pass it to Table() itself."
            )
        if not hasattr(samples, "__iter__") and hasattr(samples, "__len__"):
            indexed: Any = samples  # which need not raise IndexError at its end
            samples = map(indexed.__getitem__, range(len(indexed)))
        return cls._of(build(samples))

    @classmethod
    def _of(cls, root: Column) -> Table[Any]:
        table = cls.__new__(cls)
        table._root, table._length = root, len(root)
        return table

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, idx: Any) -> Any:
        """A sample by its number, a column by its name, or a table of some rows."""
        if idx.__class__ is not int:
            if isinstance(idx, str):
                return TableColumn._of(field_of(self._root, idx))
            is_number = hasattr(idx, "__index__") and not getattr(idx, "ndim", 0)
            if not is_number or isinstance(idx, (bool, np.bool_)):
                cls = TableColumn if isinstance(self, TableColumn) else Table[Any]
                return cls._of(SelectedColumn(self._root, selection(idx, self._length)))
            idx = operator.index(idx)
        if not -self._length <= idx < self._length:
            raise out_of_range(idx, self._length)
        return self._root.get(idx % self._length)

    def __iter__(self) -> Iterator[_SampleT_co]:
        return map(self.__getitem__, range(len(self)))

    def map(self, fn: Callable[[Any], Any]) -> Table[Any]:
        """A table of `fn(sample)`, which is applied whenever a sample is read.

        >>> Table({"name": ["a", "b"]}).map(lambda sample: sample["name"].upper())[1]
        'B'
        """
        if not callable(fn):
            raise TypeError(f"map takes a function, not {brief(fn)}")
        return Table._of(MappedColumn(self._as_column(), fn))

    def windows(
        self,
        *fields: Any,
        size: int,
        stride: int | None = None,
        pad: Any = None,
        positions: bool = False,
    ) -> Table[dict[str, NDArray[Any]]]:
        """Join all rows end to end, and cut them into samples of one size.

        >>> windows = Table({"ids": [[1, 2, 3], [4, 5]]}).windows("ids", size=2, pad=0)
        >>> [window["ids"].tolist() for window in windows]
        [[1, 2], [3, 4], [5, 0]]

        Args:
            fields: their rows must have equal lengths. Single numbers count as one long row.
            size: the length of a window.
            stride: how far a window begins after the one before. By default, `size`.
            pad: fills up the last window, which is otherwise left out. One number, or one for
                each field.
            positions: adds "positions" and "segments" of the rows' pieces in each window.
        """
        if not fields or list in map(type, fields) or len(set(fields)) < len(fields):
            raise TypeError(
                'windows takes one or more different fields, as in windows("ids", "labels", '
                f"size=512), but got {brief(fields)}"
            )
        root = self._as_column()
        columns = {str(name): field_of(root, name) for name in fields}
        return Table._of(windows_of(columns, size, stride, pad, positions))

    def lengths(self, field: Any = (), axis: int | tuple[int, ...] = 0) -> NDArray[np.int64]:
        """Each sample's length in a field, as `LengthBatchSampler` takes them.

        >>> Table({"ids": [[5, 6], [7]]}).lengths("ids").tolist()
        [2, 1]

        Args:
            field: its name, position or path. Leave it out for the length of the sample itself.
            axis: the field's axis. A tuple of them, as for height and width, gives rows.
        """
        return lengths_of(self._as_column(), field, axis)

    def _as_column(self) -> Column:
        is_plain = inherits(self, Table, "__getitem__") and len(self) == self._length
        return self._root if is_plain else DatasetColumn(self)

    def _gather_all(self) -> Sequence[Any]:
        root = self._as_column()
        if root.is_stored and len(root):
            with contextlib.suppress(Exception):  # by sample, the bad row raises again
                return root.take(Rows(np.arange(len(root))))
        return list(self)


class TableColumn(Table[Any]):
    """What `table["name"]` gives: a table whose samples are that field's values."""

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a table's column is always copied into an array")
        return np.asarray(_exact_array(self._gather_all()), dtype)

    # Without these, `column == 1` would be False, and select no row without a word.
    def __eq__(self, other: object) -> Any:
        values: NDArray[Any] = self.__array__()
        is_text = (
            values.dtype.hasobject and kind_of(other) is Kind.TEXT
        )  # NumPy would trim its NULs
        return values == (np.array(other, object) if is_text else other)

    def __ne__(self, other: object) -> Any:
        return np.logical_not(self == other)

    __hash__ = object.__hash__


def _exact_array(values: Sequence[Any]) -> NDArray[Any]:
    """NumPy's own guess would round large integers, and give all text the longest one's width."""
    for dtype in (None, np.dtype(np.uint64)) if len(values) else ():
        with contextlib.suppress(CollateError):
            array: NDArray[Any] = values_of(stack(values, dtype))
            return array
    is_dates = classes_of(values) in ({np.datetime64}, {np.timedelta64})
    return np.array(list(values)) if is_dates else np.fromiter(values, object, len(values))
