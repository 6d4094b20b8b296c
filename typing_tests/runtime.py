"""Holds a value against a type at run time, so that a stub cannot lie."""

import dataclasses
import types
from typing import Any, TypeVar, Union

import numpy as np
from typing_extensions import get_args, get_origin, get_type_hints, is_typeddict

_T = TypeVar("_T")


def check(value: _T, expected: object) -> _T:
    """Use as `check(assert_type(expression, T), T)`. Generic, so that it steers no inference."""
    assert conforms(value, expected), f"{value!r} is no {expected}"
    return value


def conforms(value: Any, form: Any) -> bool:
    origin: Any = get_origin(form) or form
    args = get_args(form)
    if form is Any:
        return True
    if form is None:
        return value is None
    if origin in (Union, types.UnionType):
        return any(conforms(value, option) for option in args)
    if origin is np.ndarray or getattr(origin, "__name__", "") == "NDArray":
        scalar: Any = get_args(args[1])[0] if origin is np.ndarray else args[0]
        return value.__class__ is np.ndarray and scalar in (Any, value.dtype.type)
    if is_typeddict(origin):
        hints = get_type_hints(origin)
        keys = origin.__required_keys__ <= value.keys() <= hints.keys()
        return value.__class__ is dict and keys and all(conforms(value[k], hints[k]) for k in value)
    if not issubclass(value.__class__, origin):
        return False
    if hasattr(origin, "_fields") or dataclasses.is_dataclass(origin):
        hints = get_type_hints(origin)
        return all(conforms(getattr(value, name), hint) for name, hint in hints.items())
    if origin is tuple:
        return len(value) == len(args) and all(map(conforms, value, args))
    if origin is list:
        return all(conforms(entry, args[0]) for entry in value)
    if origin is dict:
        return all(conforms(k, args[0]) and conforms(v, args[1]) for k, v in value.items())
    return True
