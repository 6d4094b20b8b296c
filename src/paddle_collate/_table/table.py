"""`Table`. Its overloads are in the stubs."""

from __future__ import annotations

import copy
import operator
from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._compat.paddle import paddle
from .building import build
from .columns import Column
from .frames import is_instance
from .lengths import lengths_of
from .sources import read_table

_SampleT_co = TypeVar("_SampleT_co", covariant=True)
_Dataset: Any = paddle().io.Dataset


class Table(_Dataset, Generic[_SampleT_co]):  # type: ignore[misc]
    """A map-style dataset that is stored by column, so that the loader gathers batches at once.

    It holds no Python object per sample, so forked workers copy nothing. Writing to a sample or
    a batch never changes it.

    >>> table = Table({"x": np.arange(6).reshape(3, 2), "name": ["a", "b", "c"]})
    >>> len(table), table[1]
    (3, {'x': array([2, 3]), 'name': 'b'})

    Args:
        columns: a dict or a tuple of arrays, memory maps, Tensors or lists; a pandas DataFrame;
            an Arrow table; or a Hugging Face `Dataset`. A sample is a dict, or a tuple.

    Raises:
        ValueError: if the columns differ in length.
    """

    def __init__(self, columns: Any) -> None:
        # A copy, so that a later set_transform reaches neither this process nor a spawned one.
        self._rows = copy.copy(columns) if is_instance(columns, "datasets", "Dataset") else None
        self._root: Column = read_table(columns if self._rows is None else self._rows)
        self._length = len(self._root)

    def __getstate__(self) -> dict[str, Any]:
        # Hugging Face's rows pickle by the names of their files, and our views of them would not.
        return {**vars(self), "_root": self._root if self._rows is None else None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value)
        if self._rows is not None:
            self._root = read_table(self._rows)

    @classmethod
    def from_samples(cls, samples: Iterable[Any]) -> Table[Any]:
        """A table whose samples equal these, whatever they hold.

        >>> Table.from_samples({"ids": [7] * n} for n in (1, 2))[1]
        {'ids': [7, 7]}

        Args:
            samples: they are read once, one at a time.
        """
        if not hasattr(samples, "__iter__") and hasattr(samples, "__len__"):
            indexed: Any = samples  # which need not raise IndexError at its end
            samples = map(indexed.__getitem__, range(len(indexed)))
        table = cls.__new__(cls)
        table._root, table._rows = build(samples), None
        table._length = len(table._root)
        return table

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, idx: int) -> _SampleT_co:
        position = operator.index(idx)
        if not -self._length <= position < self._length:
            raise IndexError(f"index {position} is out of range for a table of {self._length}")
        sample: _SampleT_co = self._root.get(position % self._length)
        return sample

    def __iter__(self) -> Iterator[_SampleT_co]:
        return map(self.__getitem__, range(len(self)))

    def lengths(self, field: Any = (), axis: int | tuple[int, ...] = 0) -> NDArray[np.int64]:
        """Each sample's length in a field, as `LengthBatchSampler` takes them.

        >>> Table({"ids": [[5, 6], [7]]}).lengths("ids").tolist()
        [2, 1]

        Args:
            field: its name, position or path. Leave it out for the length of the sample itself.
            axis: the field's axis. A tuple of them, as for height and width, gives rows.
        """
        stored = type(self).__getitem__ is vars(Table)["__getitem__"]
        return lengths_of(self._root if stored else None, self, field, axis)
