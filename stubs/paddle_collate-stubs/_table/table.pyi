from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol, overload

import numpy as np
from numpy.typing import NDArray
from paddle.io import Dataset
from typing_extensions import TypeVar

from paddle_collate._declared.rules import FieldName

_SampleT = TypeVar("_SampleT")
_EntryT_co = TypeVar("_EntryT_co", covariant=True)
_SampleT_co = TypeVar("_SampleT_co", covariant=True, default=dict[str, Any])

# pandas, Arrow and Hugging Face, which need not be installed.
class _Frame(Protocol):
    @property
    def shape(self) -> tuple[int, int]: ...

class _Indexed(Protocol[_EntryT_co]):
    def __getitem__(self, index: int, /) -> _EntryT_co: ...
    def __len__(self) -> int: ...

class Table(Dataset[_SampleT_co]):  # type: ignore[type-var]  # pyright: ignore[reportInvalidTypeArguments]
    # a sample is a dict, or what `Table[Sample](...)` says
    @overload
    def __init__(self, columns: Mapping[Any, object] | _Frame) -> None: ...
    @overload
    def __init__(self: Table[tuple[Any, ...]], columns: tuple[object, ...]) -> None: ...
    @classmethod
    def from_samples(cls, samples: Iterable[_SampleT] | _Indexed[_SampleT]) -> Table[_SampleT]: ...
    def __len__(self) -> int: ...
    def __getitem__(self, idx: int) -> _SampleT_co: ...
    def __iter__(self) -> Iterator[_SampleT_co]: ...
    def lengths(
        self, field: FieldName = (), axis: int | tuple[int, ...] = 0
    ) -> NDArray[np.int64]: ...
