from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray
from paddle.io import Dataset
from typing_extensions import TypeForm, TypeVar

from paddle_collate._declared.rules import FieldName

_SampleT = TypeVar("_SampleT")
_EntryT_co = TypeVar("_EntryT_co", covariant=True)
_SampleT_co = TypeVar("_SampleT_co", covariant=True, default=dict[str, Any])

# pandas, Arrow and Hugging Face, which need not be installed.
class _Frame(Protocol):
    @property
    def shape(self) -> tuple[int, int]: ...

class _ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> object: ...

class _Indexed(Protocol[_EntryT_co]):
    def __getitem__(self, index: int, /) -> _EntryT_co: ...
    def __len__(self) -> int: ...

_Named: TypeAlias = Mapping[Any, object] | _Frame | _ArrowStream
_Format: TypeAlias = Literal["numpy"] | None
_Rows: TypeAlias = slice | range | list[int] | list[bool] | NDArray[np.integer[Any] | np.bool_]
_Number: TypeAlias = float | np.number[Any] | np.bool_

class Table(Dataset[_SampleT_co]):  # type: ignore[type-var]  # pyright: ignore[reportInvalidTypeArguments]
    @overload
    def __init__(
        self,
        columns: _Named | tuple[object, ...] | Table[object],
        *,
        sample: TypeForm[_SampleT_co],
        format: _Format = None,
    ) -> None: ...
    # a sample is a dict, or what `Table[Sample](...)` says
    @overload
    def __init__(self, columns: _Named, *, sample: None = None, format: _Format = None) -> None: ...
    @overload
    def __init__(
        self: Table[tuple[Any, ...]],
        columns: tuple[object, ...],
        *,
        sample: None = None,
        format: _Format = None,
    ) -> None: ...
    @classmethod
    def from_samples(cls, samples: Iterable[_SampleT] | _Indexed[_SampleT]) -> Table[_SampleT]: ...
    def __len__(self) -> int: ...
    @overload
    def __getitem__(self, idx: int | np.integer[Any]) -> _SampleT_co: ...
    @overload
    def __getitem__(self, idx: str) -> TableColumn: ...
    @overload
    def __getitem__(self, idx: _Rows) -> Table[_SampleT_co]: ...
    def __iter__(self) -> Iterator[_SampleT_co]: ...
    def map(self, fn: Callable[[_SampleT_co], _SampleT]) -> Table[_SampleT]: ...
    def windows(
        self,
        *fields: str,
        size: int,
        stride: int | None = None,
        pad: _Number | Sequence[_Number] | Mapping[str, _Number] | None = None,
        positions: bool = False,
    ) -> Table[dict[str, NDArray[Any]]]: ...
    def lengths(
        self, field: FieldName = (), axis: int | tuple[int, ...] = 0
    ) -> NDArray[np.int64]: ...

class TableColumn(Table[Any]):
    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> NDArray[Any]: ...
    def __eq__(self, other: object) -> NDArray[np.bool_]: ...  # type: ignore[override]  # pyright: ignore[reportIncompatibleMethodOverride]
    def __ne__(self, other: object) -> NDArray[np.bool_]: ...  # type: ignore[override]  # pyright: ignore[reportIncompatibleMethodOverride]
    def __hash__(self) -> int: ...
