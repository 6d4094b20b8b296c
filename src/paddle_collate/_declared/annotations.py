"""Python's many spellings of a type, reduced to one plain form."""

from __future__ import annotations

import dataclasses
import sys
import types
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import typing_extensions
from typing_extensions import get_args, get_origin, get_type_hints, is_typeddict

from .._containers import field_names
from .._errors import CollateTypeError, printable, too_deep
from .._kinds import kind_of_class

_MAX_UNWRAPPING = 100


def _forms(*names: str) -> list[Any]:
    modules = (typing, typing_extensions)
    return [getattr(module, n) for module in modules for n in names if hasattr(module, n)]


_ANNOTATED = _forms("Annotated")
_REQUIRED = _forms("Required")
_NOT_REQUIRED = _forms("NotRequired")
_QUALIFIERS = _forms("Required", "NotRequired", "ReadOnly", "Final")
_ANY = [*_forms("Any"), object]
_LITERAL = _forms("Literal")
_ALIASES = tuple(_forms("TypeAliasType"))
_UNIONS = [*_forms("Union"), types.UnionType]
NONE = type(None)


@dataclass(frozen=True)
class Annotation:
    """A type with its aliases, qualifiers, `Annotated` and `| None` taken off.

    `origin` is a class, or `Any`, or `Union` or `Literal` with the options in `args`.
    """

    origin: Any
    args: tuple[Any, ...] = ()
    metadata: tuple[Any, ...] = ()
    optional: bool = False
    required: bool | None = None
    bound: Mapping[Any, Any] = dataclasses.field(default_factory=dict[Any, Any])

    def argument(self, position: int) -> Annotation:
        return unwrap(self.args[position] if position < len(self.args) else Any, self.bound)

    def options(self) -> list[Annotation]:
        if self.origin is typing.Union:
            return [self.argument(position) for position in range(len(self.args))]
        return [self]

    def extends(self, cls: Any) -> bool:
        return isinstance(self.origin, type) and issubclass(self.origin, cls)

    def is_standard(self) -> bool:
        """Whether its arguments are known to say what it holds."""
        return self.origin.__module__ in ("builtins", "collections", "collections.abc")

    def is_record(self) -> bool:
        if not self.extends(object):
            return False
        return is_typeddict(self.origin) or kind_of_class(self.origin) == "record"

    def __str__(self) -> str:
        if self.origin is typing.Union:
            return " | ".join(map(str, self.options()))
        return printable(str(getattr(self.origin, "__name__", self.origin)))


@dataclass(frozen=True)
class _Bound:
    """A type argument, with the meaning of the type variables inside it."""

    form: Any
    bound: Mapping[Any, Any]


def unwrap(form: Any, bound: Mapping[Any, Any]) -> Annotation:
    """`bound` gives the type variables of the enclosing generic class or alias."""
    metadata: tuple[Any, ...] = ()
    optional, required = False, None
    for _ in range(_MAX_UNWRAPPING):
        origin: Any = get_origin(form) or form
        args = get_args(form)
        if isinstance(form, (str, typing.ForwardRef)):
            raise CollateTypeError(
                f"the annotation {form!r} is a string that cannot be resolved here",
                "Write it without quotes.",
            )
        if isinstance(form, TypeVar):
            given = bound.get(form) or _Bound(_default_of(form), bound)
            form, bound = given.form, given.bound
        elif origin in _ANNOTATED:
            form, metadata = args[0], (*args[1:], *metadata)
        elif origin in _QUALIFIERS:
            if origin in _REQUIRED or origin in _NOT_REQUIRED:
                required = origin in _REQUIRED
            form = args[0] if args else Any
        elif isinstance(origin, _ALIASES):
            form, bound = origin.__value__, _bind(origin.__type_params__, args, bound)
        elif hasattr(form, "__supertype__"):  # NewType
            form = form.__supertype__
        elif origin in _UNIONS:
            options: Any = tuple(arg for arg in args if arg is not NONE)
            optional = optional or len(options) < len(args)
            if len(options) > 1:
                return Annotation(typing.Union, options, metadata, optional, required, bound)
            (form,) = options
        else:
            if origin in _ANY:
                origin = Any
            elif origin in _LITERAL:
                origin = typing.Literal
            elif origin is None:
                origin = NONE
            return Annotation(origin, args, metadata, optional, required, bound)
    raise too_deep()


def _default_of(variable: object) -> Any:
    default = getattr(variable, "__default__", typing_extensions.NoDefault)
    return Any if default is typing_extensions.NoDefault else default


def _bind(parameters: Any, args: tuple[Any, ...], outer: Mapping[Any, Any]) -> dict[Any, Any]:
    return {parameter: _Bound(arg, outer) for parameter, arg in zip(parameters, args)}


def record_fields(
    record: Annotation, namespace: Mapping[str, Any], every: bool = False
) -> dict[str, Annotation]:
    """The fields that a TypedDict, NamedTuple or dataclass is built from, or `every` one.

    `namespace` resolves names that its module lacks, such as classes local to a function.
    """
    cls = record.origin
    try:
        try:
            hints = get_type_hints(cls, include_extras=True)
        except NameError:
            hints = get_type_hints(cls, localns=namespace, include_extras=True)
    except NameError as error:
        raise CollateTypeError(
            f"the annotations of {record} cannot be read: {error}",
            "Every name in them must exist at run time, not only under TYPE_CHECKING.",
        ) from error
    names_in_reach = {**namespace, **getattr(sys.modules.get(cls.__module__), "__dict__", {})}
    hints = {name: _unquoted(hint, names_in_reach) for name, hint in hints.items()}
    bound = _inherited(cls, record.args, record.bound)
    if is_typeddict(cls):
        fields = {name: unwrap(hint, bound) for name, hint in hints.items()}
        # With postponed annotations the class knows total=False, but not NotRequired.
        for name in cls.__optional_keys__:
            if fields[name].required is None:
                fields[name] = dataclasses.replace(fields[name], required=False)
        return fields
    names = field_names(cls)
    if dataclasses.is_dataclass(cls):
        names = tuple(field.name for field in dataclasses.fields(cls) if field.init or every)
    return {name: unwrap(hints.get(name, Any), bound) for name in names}


def _unquoted(hint: Any, names: Mapping[str, Any]) -> Any:
    """Python 3.10 leaves the name in `list["Tree"]` a string."""
    if type(hint) is types.GenericAlias:
        parts = (
            names.get(a, a) if isinstance(a, str) else _unquoted(a, names) for a in hint.__args__
        )
        return types.GenericAlias(typing.cast(type, hint.__origin__), tuple(parts))
    return hint


def _inherited(cls: Any, args: tuple[Any, ...], outer: Mapping[Any, Any]) -> dict[Any, Any]:
    """The type variables of a generic class and of its generic bases."""
    own = _bind(getattr(cls, "__parameters__", ()), args, outer)
    bound: dict[Any, Any] = {}
    for base in getattr(cls, "__orig_bases__", ()):
        bound |= _inherited(get_origin(base) or base, get_args(base), own)
    return bound | own
