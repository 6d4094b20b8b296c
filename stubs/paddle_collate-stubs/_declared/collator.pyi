# pyright: reportInvalidTypeVarUse=false

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, Literal, TypeAlias, overload

from typing_extensions import TypeForm, TypeVar

from paddle_collate._declared.rules import FieldName, Rule
from paddle_collate._table.table import Table

_SampleT = TypeVar("_SampleT", default=Any)
_RowT = TypeVar("_RowT")
_BatchT_co = TypeVar("_BatchT_co", covariant=True)
_SampleT_contra = TypeVar("_SampleT_contra", contravariant=True, default=Any)

_Rules: TypeAlias = Mapping[Any, Rule | Sequence[Rule]] | None
_Types: TypeAlias = Mapping[Any, Callable[[list[Any]], object]] | None

# The batch is the class's own variable, or pyrefly would take it from the context. The sample is
# not, or pyright and ty would widen it to fit the context.
class Collator(Generic[_BatchT_co, _SampleT_contra]):
    # no declaration
    @overload
    def __init__(
        self: Collator[Any, Any],
        Batch: None = None,
        *,
        sample: None = None,
        before: Callable[[list[Any]], Iterable[object]] | None = None,
        rules: _Rules = None,
        types: _Types = None,
        skip_none: bool = False,
    ) -> None: ...

    # a class, of any samples
    @overload
    def __init__(
        self,
        Batch: type[_BatchT_co],
        *,
        sample: None = None,
        before: Callable[[list[Any]], Iterable[object]] | None = None,
        rules: _Rules = None,
        types: _Types = None,
        skip_none: bool = False,
    ) -> None: ...

    # any other type, such as Annotated[Tensor, Pad()]
    @overload
    def __init__(
        self,
        Batch: TypeForm[_BatchT_co],
        *,
        sample: None = None,
        before: Callable[[list[Any]], Iterable[object]] | None = None,
        rules: _Rules = None,
        types: _Types = None,
        skip_none: bool = False,
    ) -> None: ...

    # samples that may be None
    @overload
    def __init__(
        self: Collator[Any, _SampleT | None],
        Batch: None = None,
        *,
        sample: TypeForm[_SampleT],
        before: Callable[[list[_SampleT]], Iterable[object]] | None = None,
        rules: _Rules = None,
        types: _Types = None,
        skip_none: Literal[True],
    ) -> None: ...
    @overload
    def __init__(
        self: Collator[_BatchT_co, _SampleT | None],
        Batch: TypeForm[_BatchT_co],
        *,
        sample: TypeForm[_SampleT],
        before: Callable[[list[_SampleT]], Iterable[object]] | None = None,
        rules: _Rules = None,
        types: _Types = None,
        skip_none: Literal[True],
    ) -> None: ...

    # samples of one type
    @overload
    def __init__(
        self: Collator[Any, _SampleT],
        Batch: None = None,
        *,
        sample: TypeForm[_SampleT],
        before: Callable[[list[_SampleT]], Iterable[object]] | None = None,
        rules: _Rules = None,
        types: _Types = None,
        skip_none: bool = False,
    ) -> None: ...

    # a class of them
    @overload
    def __init__(
        self: Collator[_BatchT_co, _SampleT],
        Batch: type[_BatchT_co],
        *,
        sample: TypeForm[_SampleT],
        before: Callable[[list[_SampleT]], Iterable[object]] | None = None,
        rules: _Rules = None,
        types: _Types = None,
        skip_none: bool = False,
    ) -> None: ...

    # any other type of them
    @overload
    def __init__(
        self: Collator[_BatchT_co, _SampleT],
        Batch: TypeForm[_BatchT_co],
        *,
        sample: TypeForm[_SampleT],
        before: Callable[[list[_SampleT]], Iterable[object]] | None = None,
        rules: _Rules = None,
        types: _Types = None,
        skip_none: bool = False,
    ) -> None: ...
    def __call__(
        self, batch: Sequence[_SampleT_contra] | Table[_SampleT_contra], /
    ) -> _BatchT_co: ...
    @overload
    def decollate(
        self, batch: object, *, like: Mapping[Any, FieldName] | None = None, into: None = None
    ) -> list[Any]: ...
    @overload
    def decollate(
        self, batch: object, *, like: Mapping[Any, FieldName] | None = None, into: TypeForm[_RowT]
    ) -> list[_RowT]: ...
