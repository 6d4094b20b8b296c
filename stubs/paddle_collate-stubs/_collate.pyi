# Narrow overloads come first on purpose: bool before int, str before Sequence.
# pyright: reportOverlappingOverload=false
# mypy: disable-error-code="overload-overlap"

# The order of these overloads is the one that all four checkers resolve alike.

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, overload

import numpy as np
from numpy.typing import NDArray
from paddle import Tensor
from typing_extensions import Never

from ._types import Dataclass, Kept, NumberEnum, Numeric

_ScalarT = TypeVar("_ScalarT", bound=np.generic)
_NumberT = TypeVar("_NumberT", bound=np.number[Any] | np.bool_ | np.datetime64)
_KeptT = TypeVar("_KeptT", bound=Kept)
_KeyT = TypeVar("_KeyT")
_LeafT = TypeVar("_LeafT", bound=Numeric | Kept | None)

# unknown samples; without this, pyright takes list[Any] for arrays
@overload
def default_collate_fn(batch: Sequence[Never]) -> Any: ...

# arrays keep their dtype
@overload
def default_collate_fn(batch: Sequence[NDArray[_ScalarT]]) -> NDArray[_ScalarT]: ...

# text comes before NumPy's scalars, for np.str_
@overload
def default_collate_fn(batch: Sequence[str]) -> list[str]: ...
@overload
def default_collate_fn(batch: Sequence[bytes]) -> list[bytes]: ...

# numbers, the narrowest first
@overload
def default_collate_fn(batch: Sequence[_NumberT]) -> NDArray[_NumberT]: ...
@overload
def default_collate_fn(batch: Sequence[bool]) -> NDArray[np.bool_]: ...
@overload
def default_collate_fn(batch: Sequence[int]) -> NDArray[np.int64]: ...
@overload
def default_collate_fn(batch: Sequence[float]) -> NDArray[np.float64]: ...
@overload
def default_collate_fn(batch: Sequence[complex]) -> NDArray[np.complex128]: ...

# what else stays in a list, and None
@overload
def default_collate_fn(batch: Sequence[_KeptT]) -> list[_KeptT]: ...
@overload
def default_collate_fn(batch: Sequence[None]) -> None: ...
@overload
def default_collate_fn(batch: Sequence[NumberEnum | None]) -> Any: ...
@overload
def default_collate_fn(batch: Sequence[_KeptT | None]) -> list[_KeptT | None] | None: ...

# mappings, by their values
@overload
def default_collate_fn(batch: Sequence[Mapping[str, Never]]) -> dict[str, Any]: ...
@overload
def default_collate_fn(
    batch: Sequence[Mapping[str, NDArray[_ScalarT]]],
) -> dict[str, NDArray[_ScalarT]]: ...
@overload
def default_collate_fn(batch: Sequence[Mapping[str, str]]) -> dict[str, list[str]]: ...
@overload
def default_collate_fn(batch: Sequence[Mapping[str, Numeric]]) -> dict[str, NDArray[Any]]: ...
@overload
def default_collate_fn(batch: Sequence[Mapping[str, Tensor]]) -> dict[str, Tensor]: ...
@overload
def default_collate_fn(batch: Sequence[Mapping[str, object]]) -> dict[str, Any]: ...
@overload
def default_collate_fn(batch: Sequence[Mapping[_KeyT, object]]) -> dict[_KeyT, Any]: ...

# a NamedTuple keeps its class, but not its field types
@overload
def default_collate_fn(batch: Sequence[NamedTuple]) -> Any: ...

# sequences, by their entries
@overload
def default_collate_fn(batch: Sequence[Sequence[Never]]) -> list[Any]: ...
@overload
def default_collate_fn(batch: Sequence[Sequence[NDArray[_ScalarT]]]) -> list[NDArray[_ScalarT]]: ...
@overload
def default_collate_fn(batch: Sequence[Sequence[Numeric]]) -> list[NDArray[Any]]: ...
@overload
def default_collate_fn(batch: Sequence[Sequence[Tensor]]) -> list[Tensor]: ...
@overload
def default_collate_fn(batch: Sequence[Sequence[object]]) -> list[Any]: ...

# Tensors come late: without Paddle installed, this overload takes anything
@overload
def default_collate_fn(batch: Sequence[Tensor]) -> Tensor: ...

# dataclasses
@overload
def default_collate_fn(batch: Sequence[Dataclass]) -> Any: ...

# unknown samples
@overload
def default_convert_fn(sample: Never) -> Any: ...

# leaves stay as they are
@overload
def default_convert_fn(sample: _LeafT) -> _LeafT: ...

# mappings
@overload
def default_convert_fn(sample: Mapping[str, Never]) -> dict[str, Any]: ...
@overload
def default_convert_fn(sample: Mapping[str, NDArray[_ScalarT]]) -> dict[str, NDArray[_ScalarT]]: ...
@overload
def default_convert_fn(sample: Mapping[str, Tensor]) -> dict[str, Tensor]: ...
@overload
def default_convert_fn(sample: Mapping[str, object]) -> dict[str, Any]: ...
@overload
def default_convert_fn(sample: Mapping[_KeyT, object]) -> dict[_KeyT, Any]: ...

# records keep their class, but a tuple in a field becomes a list
@overload
def default_convert_fn(sample: NamedTuple) -> Any: ...

# sequences
@overload
def default_convert_fn(sample: Sequence[_LeafT]) -> list[_LeafT]: ...
@overload
def default_convert_fn(sample: Sequence[Tensor]) -> list[Tensor]: ...
@overload
def default_convert_fn(sample: Sequence[object]) -> list[Any]: ...

# Tensors and dataclasses; an overload for `object` would make every array ambiguous
@overload
def default_convert_fn(sample: Tensor) -> Tensor: ...
@overload
def default_convert_fn(sample: Dataclass) -> Any: ...
