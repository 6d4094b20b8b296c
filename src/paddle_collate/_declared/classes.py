"""The fields of a record's or a model's class, each in the scope of the class that declared it."""

from __future__ import annotations

import dataclasses
import inspect
import re
from collections.abc import Iterator, Mapping
from typing import Any, ForwardRef

import typing_extensions
from typing_extensions import get_args, get_origin, is_typeddict

from .._containers import field_names
from .._errors import CollateTypeError, brief
from .annotations import ANY, Annotation, Form, Scope, TypeArgument, bind, unwrap
from .scopes import Names


def fields_of(record: Annotation, every: bool = False) -> dict[str, Annotation]:
    """The fields that the class is built from, or `every` one."""
    cls = record.origin
    declared = _declared(cls, record.args, record.scope)
    if not is_typeddict(cls):
        names = _model_fields(cls) if record.form is Form.MODEL else field_names(cls)
        if dataclasses.is_dataclass(cls):
            names = tuple(field.name for field in dataclasses.fields(cls) if field.init or every)
        return {name: unwrap(*declared[name]) if name in declared else ANY for name in names}
    fields = {name: unwrap(*declared[name]) for name in inspect.get_annotations(cls)}
    # With postponed annotations the class knows total=False, but not NotRequired.
    for name in cls.__optional_keys__:
        if fields[name].required is None:
            fields[name] = dataclasses.replace(fields[name], required=False)
    return fields


def other_fields(record: Annotation) -> Annotation | None:
    """The type of the fields that the class allows beyond its own, if it allows any."""
    cls = record.origin
    if not is_typeddict(cls):
        return ANY if getattr(cls, "model_config", {}).get("extra") == "allow" else None
    for owner, scope in _lineage(cls, record.args, record.scope):
        extra = getattr(owner, "__extra_items__", typing_extensions.NoExtraItems)
        if extra is not typing_extensions.NoExtraItems:
            return None if extra is typing_extensions.Never else unwrap(extra, scope)
    return None


def argument_to(base: type, form: Any) -> Annotation:
    """What the class `form` gives its generic `base` as its first type argument."""
    cls = unwrap(form)
    scope = next(scope for each, scope in _lineage(cls.origin, cls.args, cls.scope) if each is base)
    return unwrap(_own(base)["__parameters__"][0], scope)


def _model_fields(cls: Any) -> tuple[str, ...]:
    if hasattr(cls, "__attrs_attrs__"):
        return tuple(field.name for field in cls.__attrs_attrs__)
    for mark in ("__struct_fields__", "__pydantic_fields__"):
        if hasattr(cls, mark):
            return tuple(getattr(cls, mark))
    return tuple(cls.__fields__)


def _declared(cls: Any, args: tuple[Any, ...], outer: Scope) -> dict[str, TypeArgument]:
    lineage = list(_lineage(cls, args, outer))
    declared: dict[str, TypeArgument] = {}
    if not is_typeddict(cls):
        scopes = dict(reversed(lineage))
        for owner in reversed(cls.__mro__[:-1]):
            own = inspect.get_annotations(owner)
            declared |= {name: TypeArgument(form, scopes[owner]) for name, form in own.items()}
        return declared
    # A TypedDict copies its bases' annotations, so the owner is the oldest with the same object.
    for name, form in inspect.get_annotations(cls).items():
        owner, scope = next(
            each for each in reversed(lineage) if inspect.get_annotations(each[0]).get(name) is form
        )
        if not hasattr(owner, "__orig_bases__"):
            scope = _of_lost_base(owner, name, form) or scope
        declared[name] = TypeArgument(form, scope)
    return declared


def _lineage(cls: Any, args: tuple[Any, ...], outer: Scope) -> Iterator[tuple[Any, Scope]]:
    """The class and then its bases, each with its own type variables."""
    scope = Scope(bind(_own(cls).get("__parameters__", ()), args, outer), Names(cls))
    yield cls, scope
    spelt = {
        get_origin(base) or base: get_args(base) for base in _own(cls).get("__orig_bases__", ())
    }
    for base in filter(is_typeddict, spelt) if is_typeddict(cls) else cls.__bases__:
        yield from _lineage(base, spelt.get(base, ()), scope)


def _of_lost_base(cls: Any, name: str, form: Any) -> Scope | None:
    """Before Python 3.12, a TypedDict forgets bases that it names without type arguments."""
    earlier: list[Any] = type.__subclasses__(dict)  # in the order of their making
    holders = [
        c for c in filter(is_typeddict, earlier) if inspect.get_annotations(c).get(name) is form
    ]
    if any(
        _mentions(form, variable) for c in holders for variable in _own(c).get("__parameters__", ())
    ):
        raise CollateTypeError(
            f"{cls.__name__} inherits the generic field {brief(name)} from a base that it has lost",
            "Use typing_extensions.TypedDict, which remembers its bases.",
        )
    return Scope(names=Names(holders[0])) if holders and isinstance(form, ForwardRef) else None


def _own(cls: Any) -> Mapping[str, Any]:
    """What a class has not inherited."""
    own: Mapping[str, Any] = cls.__dict__
    return own


def _mentions(form: Any, variable: Any) -> bool:
    if isinstance(form, ForwardRef):
        return variable.__name__ in re.findall(r"\w+", form.__forward_arg__)
    return form is variable or any(_mentions(arg, variable) for arg in get_args(form))
