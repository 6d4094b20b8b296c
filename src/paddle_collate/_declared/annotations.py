"""Python's many spellings of a type, reduced to one plain form.

This is the one place where an annotation is classified. Its readers go by `Annotation.form`.
"""

from __future__ import annotations

import collections.abc
import dataclasses
import types
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

import numpy as np
import typing_extensions
from typing_extensions import get_args, get_origin, is_typeddict

from .._compat import jaxtyping
from .._errors import CollateTypeError, printable, too_deep
from .._kinds import Kind, kind_of_class
from .._paddle import is_tensor_class
from .scopes import Names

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
_UNPACK = _forms("Unpack")
_ALIASES = tuple(_forms("TypeAliasType"))
_VARIADIC_VARIABLES = tuple(_forms("TypeVarTuple"))
_UNIONS = [*_forms("Union"), types.UnionType]
_COLLECTIONS = (collections.abc.Sequence, collections.abc.Set)
_STANDARD_MODULES = ("builtins", "collections", "collections.abc")
_MODEL_MARKS = ("__attrs_attrs__", "__struct_fields__", "__pydantic_fields__", "__fields__")
NONE = type(None)


class Form(Enum):
    """What sort of type an annotation is. Each annotation has exactly one."""

    ANY = auto()
    NONE = auto()
    UNION = auto()
    LITERAL = auto()
    ARRAY = auto()  # an ndarray, a masked one or a Tensor
    RECORD = auto()  # a TypedDict, NamedTuple or dataclass
    MODEL = auto()  # an attrs, msgspec or pydantic class: its fields are known, but not built
    TUPLE = auto()  # with a type for each position, but for one run of any length
    # These two are Python's own classes, whose arguments are known to say what they hold.
    COLLECTION = auto()  # a sequence or a set, and `tuple[X, ...]`
    MAPPING = auto()
    CLASS = auto()  # any other class
    OPAQUE = auto()  # what `isinstance` cannot ask, such as a protocol


class Scope(NamedTuple):
    """What the type variables and the quoted names in an annotation stand for."""

    variables: Mapping[Any, TypeArgument | list[TypeArgument]] = types.MappingProxyType({})
    names: Names | None = None


class TypeArgument(NamedTuple):
    """A type argument, in the scope where it was written."""

    form: Any
    scope: Scope


class Positions(NamedTuple):
    """A tuple's types. `run` is that of any number of entries between `head` and `tail`."""

    head: list[Annotation]
    run: Annotation | None = None
    tail: tuple[Annotation, ...] = ()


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
    scope: Scope = dataclasses.field(default_factory=Scope)

    @property
    def form(self) -> Form:
        origin = self.origin
        for special, form in (
            (Any, Form.ANY),
            (typing.Union, Form.UNION),
            (typing.Literal, Form.LITERAL),
            (NONE, Form.NONE),
        ):
            if origin is special:
                return form
        if not self.extends(object) or getattr(origin, "_is_protocol", False):
            return Form.OPAQUE
        if origin in (np.ndarray, np.ma.MaskedArray) or is_tensor_class(origin):
            return Form.ARRAY
        if is_typeddict(origin) or self.kind is Kind.RECORD:
            return Form.RECORD
        if any(hasattr(origin, mark) for mark in _MODEL_MARKS):
            return Form.MODEL
        if origin is tuple:
            head, run, tail = self.positions()
            return Form.COLLECTION if run and not (head or tail) else Form.TUPLE
        if origin.__module__ in _STANDARD_MODULES and self.kind is not Kind.TEXT:
            if self.extends(Mapping):
                return Form.MAPPING
            if self.extends(_COLLECTIONS):
                return Form.COLLECTION
        return Form.CLASS

    @property
    def kind(self) -> Kind | None:
        """That of its values, if they are of a known class."""
        if self.origin is Any or not self.extends(object):
            return None
        return kind_of_class(self.origin)

    def argument(self, position: int) -> Annotation:
        return unwrap(self.args[position] if position < len(self.args) else Any, self.scope)

    def entry(self) -> Annotation:
        """What a collection holds, or a mapping as its values; `Any` for other forms."""
        if self.origin is tuple:
            head, run, tail = self.positions()
            return run if run and not (head or tail) else ANY
        if self.form is Form.MAPPING:
            return self.argument(1)
        return self.argument(0) if self.form is Form.COLLECTION else ANY

    def positions(self) -> Positions:
        """Of a tuple, with what is unpacked in it spelt out."""
        if not self.args:
            return Positions([], ANY)
        if self.args[-1] is ...:
            return Positions([], self.argument(0))
        head: list[Annotation] = []
        run: Annotation | None = None
        tail: list[Annotation] = []
        for form, scope in _spelt_out([arg for arg in self.args if arg != ()], self.scope):
            inner = _unpacked(form)
            own = (
                Positions([unwrap(form, scope)])
                if inner is None
                else unwrap(inner, scope).positions()
            )
            (tail if run else head).extend(own.head)
            run = run or own.run
            tail += own.tail
        return Positions(head, run, tuple(tail))

    def options(self) -> list[Annotation]:
        if self.origin is not typing.Union:
            return [self]
        options = (self.argument(position) for position in range(len(self.args)))
        return [each for option in options for each in option._within(self).options()]

    def _within(self, union: Annotation) -> Annotation:
        return dataclasses.replace(self, metadata=(*self.metadata, *union.metadata))

    def extends(self, cls: Any) -> bool:
        return isinstance(self.origin, type) and issubclass(self.origin, cls)

    def __str__(self) -> str:
        if self.origin is typing.Union:
            return " | ".join(map(str, self.options()))
        return printable(str(getattr(self.origin, "__name__", self.origin)))


ANY = Annotation(Any)


def unwrap(form: Any, scope: Scope | None = None) -> Annotation:
    """`scope` is that of the enclosing class or alias."""
    metadata: tuple[Any, ...] = ()
    optional, required, scope = False, None, scope or Scope()
    for _ in range(_MAX_UNWRAPPING):
        origin: Any = get_origin(form) or form
        args = get_args(form)
        if isinstance(form, (str, typing.ForwardRef)):
            form = _evaluated(form, scope)
        elif isinstance(form, TypeVar):
            given = scope.variables.get(form)
            form, scope = given if isinstance(given, TypeArgument) else (_default_of(form), scope)
        elif origin in _ANNOTATED:
            form, metadata = args[0], (*args[1:], *metadata)
        elif origin in _QUALIFIERS:
            if origin in _REQUIRED or origin in _NOT_REQUIRED:
                required = origin in _REQUIRED
            form = args[0] if args else Any
        elif isinstance(origin, _ALIASES):
            form, scope = (
                origin.__value__,
                Scope(bind(origin.__type_params__, args, scope), Names(origin)),
            )
        elif hasattr(form, "__supertype__"):  # NewType
            form = form.__supertype__
        elif array := jaxtyping.read(form):
            form, metadata = array.array_type, (array, *metadata)
        elif origin in _UNIONS:
            options: Any = tuple(arg for arg in args if arg is not NONE)
            optional = optional or len(options) < len(args)
            if len(options) > 1:
                return Annotation(typing.Union, options, metadata, optional, required, scope)
            (form,) = options
        else:
            if origin in _ANY or isinstance(origin, _VARIADIC_VARIABLES):
                origin = Any
            elif origin in _LITERAL:
                origin = typing.Literal
            elif origin is None:
                origin = NONE
            elif origin is tuple and not args and getattr(form, "__args__", None) == ():
                args = ((),)  # as Python 3.10 has `tuple[()]`, which is not a bare tuple
            return Annotation(origin, args, metadata, optional, required, scope)
    raise too_deep()


def bind(
    parameters: Any, args: tuple[Any, ...], outer: Scope
) -> dict[Any, TypeArgument | list[TypeArgument]]:
    """A generic class's or alias's type variables. A variadic one takes what the others leave."""
    given = _spelt_out(args, outer)
    for nth, parameter in enumerate(parameters if args else ()):
        if isinstance(parameter, _VARIADIC_VARIABLES):
            end = max(len(given) - len(parameters) + nth + 1, nth)
            return dict(zip(parameters, [*given[:nth], given[nth:end], *given[end:]]))
    return dict(zip(parameters, given))


def _spelt_out(args: Any, scope: Scope) -> list[TypeArgument]:
    """The arguments, with those that a variadic variable stands for in its place."""
    spelt: list[TypeArgument] = []
    for arg in args:
        inner = _unpacked(arg)
        given = scope.variables.get(inner) if isinstance(inner, _VARIADIC_VARIABLES) else None
        spelt += given if isinstance(given, list) else [TypeArgument(arg, scope)]
    return spelt


def _unpacked(form: Any) -> Any:
    """X of `*X` or `Unpack[X]`, and None for any other form."""
    if get_origin(form) in _UNPACK:
        return get_args(form)[0]
    return form if getattr(form, "__unpacked__", False) is True else None


def _evaluated(form: str | typing.ForwardRef, scope: Scope) -> Any:
    text = form if isinstance(form, str) else form.__forward_arg__
    if scope.names is None:
        raise CollateTypeError(
            f"the annotation {text!r} is a string that cannot be resolved here",
            "Write it without quotes.",
        )
    return scope.names.evaluate(text)


def _default_of(variable: object) -> Any:
    default = getattr(variable, "__default__", typing_extensions.NoDefault)
    return Any if default is typing_extensions.NoDefault else default
