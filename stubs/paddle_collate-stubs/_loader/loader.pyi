# Checkers differ, so a few names are declared for mypy and for the others apart.
# pyright: reportRedeclaration=false
# ruff: noqa: PYI002, PYI015, PYI052

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import (
    Any,
    ClassVar,
    Generic,
    Literal,
    NamedTuple,
    ParamSpec,
    Protocol,
    TypeAlias,
    overload,
)

import numpy as np
import paddle.io
from numpy.typing import NDArray
from paddle import Tensor
from paddle.io import ConcatDataset, Subset, TensorDataset
from paddle_collate._types import Dataclass, Kept, Number, Numeric
from typing_extensions import Never, TypedDict, TypeVar, Unpack

from paddle_collate._loader.stats import Stats

_ResultT = TypeVar("_ResultT")
_SampleT = TypeVar("_SampleT")
_BatchT_co = TypeVar("_BatchT_co", covariant=True, default=Any)
_SampleT_co = TypeVar("_SampleT_co", covariant=True)
_ScalarT = TypeVar("_ScalarT", bound=np.generic)

class _Indexed(Protocol[_SampleT_co]):
    def __getitem__(self, index: int, /) -> _SampleT_co: ...
    def __len__(self) -> int: ...

# Hugging Face types its rows as `dict`, though they are of whatever type the user says.
class _HuggingFace(Protocol):
    def with_format(self) -> object: ...
    def remove_columns(self, column_names: str, /) -> object: ...

# A dict or a pandas Series is read by its keys, so iterating it says nothing of its samples.
class _Keyed(Protocol):
    def keys(self) -> object: ...
    def __getitem__(self, key: Any, /) -> object: ...

# It can be used as Any can. But no Batch is one, so a DataLoader[Batch] needs its function.
class _Unknown(Any):
    def __getattr__(self, name: str) -> Any: ...
    def __getitem__(self, key: Any, /) -> Any: ...
    def __iter__(self) -> Iterator[Any]: ...

_Dataset: TypeAlias = Iterable[_SampleT] | _Indexed[_SampleT]

# No value is a _NoSuchArgument[None]. That it could be one of another kind makes checkers blame
# the argument, and not list every overload.
class _NoSuchArgument(Protocol[_SampleT_co]):
    def __reduce__(self) -> _SampleT_co: ...  # type: ignore[override]  # pyright: ignore[reportIncompatibleMethodOverride]

# No value is one of these either. It makes mypy blame an argument of the wrong type.
class _OfAnotherType(_NoSuchArgument[_SampleT_co], Protocol): ...

_Wrong: TypeAlias = _OfAnotherType[None]

class _Options(TypedDict, total=False, closed=True):
    feed_list: None
    return_list: bool
    places: object
    batch_sampler: Iterable[Iterable[Any]] | None
    shuffle: bool
    drop_last: bool
    num_workers: int
    use_buffer_reader: bool
    reader_buffer_size: int
    prefetch_factor: int
    use_shared_memory: bool
    timeout: float
    worker_init_fn: Callable[[int], object] | None
    persistent_workers: bool
    sampler: Iterable[object] | None
    num_replicas: int | None
    rank: int | None
    equal_steps: bool
    seed: int | None
    reseed: bool | None
    worker_type: Literal["process", "thread"]
    sharded: bool | Literal["shards"] | None
    on_error: Literal["raise", "skip", "replace"]
    max_errors: int

# mypy takes this name for True. It tries each member of a union by itself, and gives Any if two
# overloads with other results both fit. The other checkers need the opposite help.
MYPY = False
TYPE_CHECKING_WITH_PYREFLY = False  # and pyrefly this one

class _Mismatch(Generic[_BatchT_co]): ...

if not MYPY:
    _OptionalFn: TypeAlias = Callable[[list[_SampleT]], object] | None
    _LastResort: TypeAlias = DataLoader[_Mismatch[_SampleT]]
elif not TYPE_CHECKING_WITH_PYREFLY:
    _OptionalFn: TypeAlias = _Mismatch[_SampleT]
    _LastResort: TypeAlias = DataLoader[_SampleT]

_P = ParamSpec("_P")

def _unnamed(function: Callable[_P, None], /) -> Callable[_P, None]: ...

class DataLoader(paddle.io.DataLoader, Generic[_BatchT_co]):
    # with a function, the batch is what it returns
    @overload
    def __init__(
        self,
        dataset: _Dataset[_SampleT],
        *,
        collate_fn: Callable[[list[_SampleT]], _BatchT_co],
        batch_size: int = 1,
        as_tensors: Literal[False] | None = None,
        **options: Unpack[_Options],
    ) -> None: ...

    # without batching, the function gets one sample
    @overload
    def __init__(
        self,
        dataset: _Dataset[_SampleT],
        *,
        collate_fn: Callable[[_SampleT], _BatchT_co],
        batch_size: None,
        as_tensors: Literal[False] | None = None,
        **options: Unpack[_Options],
    ) -> None: ...

    # rows of unknown type
    @overload
    def __init__(
        self,
        dataset: _HuggingFace,
        *,
        collate_fn: Callable[[Any], _BatchT_co],
        batch_size: int | None = 1,
        as_tensors: Literal[False] | None = None,
        **options: Unpack[_Options],
    ) -> None: ...

    # as_tensors rewrites the function's result
    @overload
    def __init__(
        self,
        dataset: _HuggingFace,
        *,
        collate_fn: Callable[[Any], object],
        batch_size: int | None = 1,
        as_tensors: Literal[True],
        **options: Unpack[_Options],
    ) -> None: ...
    @overload
    def __init__(
        self,
        dataset: _Dataset[_SampleT],
        *,
        collate_fn: Callable[[list[_SampleT]], object],
        batch_size: int = 1,
        as_tensors: bool,
        **options: Unpack[_Options],
    ) -> None: ...
    @overload
    def __init__(
        self,
        dataset: _Dataset[_SampleT],
        *,
        collate_fn: Callable[[_SampleT], object],
        batch_size: None,
        as_tensors: bool,
        **options: Unpack[_Options],
    ) -> None: ...

    # without a function, the samples decide; first those that are unknown. Paddle's wrappers
    # may hide a TensorDataset, whose samples are not the Tensors that it says
    @overload
    def __init__(
        self,
        dataset: _Dataset[Never] | _HuggingFace | _Keyed | Subset[Tensor] | ConcatDataset[Tensor],
        *,
        collate_fn: None = None,
        batch_size: int | None = 1,
        as_tensors: bool | None = None,
        **options: Unpack[_Options],
    ) -> None: ...

    # Paddle types this one's samples as Tensors, but they are tuples
    @overload
    def __init__(
        self: DataLoader[list[Tensor]],
        dataset: TensorDataset,
        *,
        collate_fn: None = None,
        batch_size: int | None = 1,
        as_tensors: bool | None = None,
        **options: Unpack[_Options],
    ) -> None: ...

    # text
    @overload
    def __init__(
        self: DataLoader[list[str]],
        dataset: _Dataset[str],
        *,
        collate_fn: None = None,
        batch_size: int = 1,
        as_tensors: bool | None = None,
        **options: Unpack[_Options],
    ) -> None: ...

    # as Tensors, the default
    @overload
    def __init__(
        self: DataLoader[Tensor],
        dataset: _Dataset[Numeric | Tensor],
        *,
        collate_fn: None = None,
        batch_size: int = 1,
        as_tensors: Literal[True] | None = None,
        **options: Unpack[_Options],
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[dict[str, Any]],
        dataset: _Dataset[Mapping[str, Never]],
        *,
        collate_fn: None = None,
        batch_size: int | None = 1,
        as_tensors: bool | None = None,
        **options: Unpack[_Options],
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[dict[str, Tensor]],
        dataset: _Dataset[Mapping[str, Numeric | Tensor]],
        *,
        collate_fn: None = None,
        batch_size: int = 1,
        as_tensors: Literal[True] | None = None,
        **options: Unpack[_Options],
    ) -> None: ...
    @overload
    def __init__(
        self,
        dataset: _Dataset[Sequence[Never] | NamedTuple | bytes | bytearray | str],
        *,
        collate_fn: None = None,
        batch_size: int | None = 1,
        as_tensors: bool | None = None,
        **options: Unpack[_Options],
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[list[Tensor]],
        dataset: _Dataset[Sequence[Numeric | Tensor]],
        *,
        collate_fn: None = None,
        batch_size: int = 1,
        as_tensors: Literal[True] | None = None,
        **options: Unpack[_Options],
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[Tensor],
        dataset: _Dataset[NDArray[Any] | Tensor],
        *,
        collate_fn: None = None,
        batch_size: None,
        as_tensors: Literal[True] | None = None,
        **options: Unpack[_Options],
    ) -> None: ...

    # as arrays
    @overload
    def __init__(
        self: DataLoader[NDArray[_ScalarT]],
        dataset: _Dataset[NDArray[_ScalarT]],
        *,
        collate_fn: None = None,
        batch_size: int | None = 1,
        as_tensors: Literal[False],
        **options: Unpack[_Options],
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[NDArray[Any]],
        dataset: _Dataset[Numeric],
        *,
        collate_fn: None = None,
        batch_size: int = 1,
        as_tensors: Literal[False],
        **options: Unpack[_Options],
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[dict[str, NDArray[Any]]],
        dataset: _Dataset[Mapping[str, Numeric]],
        *,
        collate_fn: None = None,
        batch_size: int = 1,
        as_tensors: Literal[False],
        **options: Unpack[_Options],
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[list[NDArray[Any]]],
        dataset: _Dataset[Sequence[Numeric]],
        *,
        collate_fn: None = None,
        batch_size: int = 1,
        as_tensors: Literal[False],
        **options: Unpack[_Options],
    ) -> None: ...

    # only the container is known
    @overload
    def __init__(
        self: DataLoader[dict[str, Any]],
        dataset: _Dataset[Mapping[str, object]],
        *,
        collate_fn: None = None,
        batch_size: int | None = 1,
        as_tensors: bool | None = None,
        **options: Unpack[_Options],
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[list[Any]],
        dataset: _Dataset[Sequence[object]],
        *,
        collate_fn: None = None,
        batch_size: int | None = 1,
        as_tensors: bool | None = None,
        **options: Unpack[_Options],
    ) -> None: ...

    # records, and single values
    @overload
    def __init__(
        self,
        dataset: _Dataset[Dataclass | Kept | Number | Mapping[int, object] | None],
        *,
        collate_fn: None = None,
        batch_size: int | None = 1,
        as_tensors: bool | None = None,
        **options: Unpack[_Options],
    ) -> None: ...

    # any other samples
    @overload
    def __init__(
        self: DataLoader[_Unknown],
        dataset: _Dataset[object],
        *,
        collate_fn: None = None,
        batch_size: int | None = 1,
        as_tensors: bool | None = None,
        **options: Unpack[_Options],
    ) -> None: ...

    # a function that may be None
    @overload
    def __init__(
        self: DataLoader[_Unknown],
        dataset: _Dataset[_SampleT],
        *,
        collate_fn: _OptionalFn[_SampleT],
        batch_size: int = 1,
        as_tensors: bool | None = None,
        **options: Unpack[_Options],
    ) -> None: ...

    # a static graph's feeds, or arguments by position
    @overload
    def __init__(
        self,
        dataset: _Dataset[object],
        feed_list: Sequence[object] | None,
        places: object = None,
        return_list: bool = True,
        batch_sampler: Iterable[Iterable[Any]] | None = None,
        batch_size: int | None = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[Any], object] | None = None,
        num_workers: int = 0,
        use_buffer_reader: bool = True,
        reader_buffer_size: int = 2,
        prefetch_factor: int = 2,
        use_shared_memory: bool = True,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        persistent_workers: bool = False,
        *,
        sampler: Iterable[object] | None = None,
        num_replicas: int | None = None,
        rank: int | None = None,
        equal_steps: bool = True,
        as_tensors: bool | None = None,
        seed: int | None = None,
        reseed: bool | None = None,
        worker_type: Literal["process", "thread"] = "process",
        sharded: bool | Literal["shards"] | None = None,
        on_error: Literal["raise", "skip", "replace"] = "raise",
        max_errors: int = 100,
    ) -> None: ...

    # No right call gets here. A wrong one is held against this overload, and not against all.
    @overload
    def __init__(
        self: _LastResort[_ResultT],
        dataset: _Dataset[_SampleT] | _Wrong,
        feed_list: Sequence[object] | _Wrong | None = None,
        places: object = None,
        return_list: bool | _Wrong = True,
        batch_sampler: Iterable[Iterable[Any]] | _Wrong | None = None,
        batch_size: int | _Wrong = 1,
        shuffle: bool | _Wrong = False,
        drop_last: bool | _Wrong = False,
        collate_fn: Callable[[list[_SampleT]], _ResultT] | _Wrong = ...,
        num_workers: int | _Wrong = 0,
        use_buffer_reader: bool | _Wrong = True,
        reader_buffer_size: int | _Wrong = 2,
        prefetch_factor: int | _Wrong = 2,
        use_shared_memory: bool | _Wrong = True,
        timeout: float | _Wrong = 0,
        worker_init_fn: Callable[[int], object] | _Wrong | None = None,
        persistent_workers: bool | _Wrong = False,
        *,
        sampler: Iterable[object] | _Wrong | None = None,
        num_replicas: int | _Wrong | None = None,
        rank: int | _Wrong | None = None,
        equal_steps: bool | _Wrong = True,
        as_tensors: bool | _Wrong | None = None,
        seed: int | _Wrong | None = None,
        reseed: bool | _Wrong | None = None,
        worker_type: Literal["process", "thread"] | _Wrong = "process",
        sharded: bool | Literal["shards"] | _Wrong | None = None,
        on_error: Literal["raise", "skip", "replace"] | _Wrong = "raise",
        max_errors: int | _Wrong = 100,
        **unknown: _NoSuchArgument[None],
    ) -> None: ...
    # ty lists every overload of a function that it knows by name, which is 22 KB.
    if not MYPY:
        __init__: ClassVar = _unnamed(__init__)
    sampler: Any
    @property  # type: ignore[override]
    def collate_fn(self) -> Callable[[Any], _BatchT_co] | None: ...
    @collate_fn.setter
    def collate_fn(self, fn: Callable[[Any], _BatchT_co] | None) -> None: ...  # pyright: ignore[reportIncompatibleVariableOverride]
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[_BatchT_co]: ...  # type: ignore[override]  # pyright: ignore[reportIncompatibleMethodOverride]
    def __call__(self) -> Iterator[_BatchT_co]: ...  # type: ignore[override]  # pyright: ignore[reportIncompatibleMethodOverride]
    @property
    def epoch(self) -> int: ...
    def set_epoch(self, epoch: int) -> None: ...
    @property
    def indices(self) -> list[Any]: ...
    @property
    def stats(self) -> Stats: ...
    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, state_dict: Mapping[str, Any], verify: bool = True) -> None: ...
