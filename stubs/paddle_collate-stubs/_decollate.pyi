# Narrow overloads come first on purpose: bool before int, str before Sequence.
# pyright: reportOverlappingOverload=false
# mypy: disable-error-code="overload-overlap"

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeVar, overload

import numpy as np
from numpy.typing import NDArray
from paddle import Tensor
from typing_extensions import Never

from paddle_collate._containers import PerSample

from ._types import Dataclass, Kept, Number

_ScalarT = TypeVar("_ScalarT", bound=np.generic)
_WholeT = TypeVar("_WholeT", bound=Number | Kept | None)
_EntryT = TypeVar("_EntryT")
_KeyT = TypeVar("_KeyT")

# an unknown batch
@overload
def decollate_batch(
    batch: Never, detach: bool = True, pad: bool = True, fill_value: object = None
) -> Any: ...

# what has no batch axis comes back as it is
@overload
def decollate_batch(
    batch: _WholeT, detach: bool = True, pad: bool = True, fill_value: object = None
) -> _WholeT: ...

# with detach, the rows of a 1-d array are Python numbers, and types cannot see the rank
@overload
def decollate_batch(
    batch: NDArray[_ScalarT], detach: Literal[False], pad: bool = True, fill_value: object = None
) -> list[NDArray[_ScalarT]]: ...
@overload
def decollate_batch(
    batch: NDArray[Any], detach: bool = True, pad: bool = True, fill_value: object = None
) -> list[Any]: ...

# mappings: of unknown values, of settings, which have no batch axis, and of fields
@overload
def decollate_batch(
    batch: Mapping[_KeyT, Never], detach: bool = True, pad: bool = True, fill_value: object = None
) -> Any: ...
@overload
def decollate_batch(
    batch: Mapping[_KeyT, Number | Kept | None],
    detach: bool = True,
    pad: bool = True,
    fill_value: object = None,
) -> dict[_KeyT, Any]: ...
@overload
def decollate_batch(
    batch: Mapping[str, object], detach: bool = True, pad: bool = True, fill_value: object = None
) -> list[dict[str, Any]]: ...
@overload
def decollate_batch(
    batch: Mapping[_KeyT, object], detach: bool = True, pad: bool = True, fill_value: object = None
) -> list[dict[_KeyT, Any]]: ...

# sequences: of one entry per sample, and of fields
@overload
def decollate_batch(
    batch: PerSample[_EntryT], detach: Literal[False], pad: bool = True, fill_value: object = None
) -> list[_EntryT]: ...
@overload
def decollate_batch(
    batch: list[str], detach: bool = True, pad: bool = True, fill_value: object = None
) -> list[str]: ...
@overload
def decollate_batch(
    batch: Sequence[object], detach: bool = True, pad: bool = True, fill_value: object = None
) -> list[Any]: ...

# Tensors come late: without Paddle installed, these overloads take anything
@overload
def decollate_batch(
    batch: Tensor, detach: Literal[False], pad: bool = True, fill_value: object = None
) -> list[Tensor]: ...
@overload
def decollate_batch(
    batch: Tensor | Dataclass, detach: bool = True, pad: bool = True, fill_value: object = None
) -> list[Any]: ...
