from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeAlias, TypeVar, overload

from typing_extensions import TypeForm

from paddle_collate._declared.rules import Rule

_BatchT = TypeVar("_BatchT")
_BatchT_co = TypeVar("_BatchT_co", covariant=True)

_Rules: TypeAlias = Mapping[Any, Rule | Sequence[Rule]] | None
_Types: TypeAlias = Mapping[Any, Callable[[list[Any]], object]] | None

class Collator(Generic[_BatchT_co]):
    # a class
    @overload
    def __init__(
        self: Collator[_BatchT],
        Batch: type[_BatchT],
        *,
        rules: _Rules = None,
        types: _Types = None,
        skip_none: bool = False,
    ) -> None: ...

    # no declaration
    @overload
    def __init__(
        self: Collator[Any],
        Batch: None = None,
        *,
        rules: _Rules = None,
        types: _Types = None,
        skip_none: bool = False,
    ) -> None: ...

    # any other type, such as Annotated[Tensor, Pad()]
    @overload
    def __init__(
        self: Collator[_BatchT],
        Batch: TypeForm[_BatchT],
        *,
        rules: _Rules = None,
        types: _Types = None,
        skip_none: bool = False,
    ) -> None: ...
    def __call__(self, batch: Sequence[Any], /) -> _BatchT_co: ...
    def decollate(self, batch: object) -> list[Any]: ...
