"""Reading an array's annotation and rules into a `Target`."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from .._compat.jaxtyping import ArrayAnnotation
from .._errors import CollateTypeError
from .._memory import DType
from .._paddle import TENSOR_DTYPES, tensor_dtype
from .annotations import Annotation, Form
from .modifiers import Shape
from .shape_check import ShapeCheck
from .shapes import Path, from_jaxtyping, from_numpy, from_rule
from .targets import ArrayType, Family, Target

_KIND_CODES: dict[Any, str] = {
    np.floating: "f",
    np.signedinteger: "i",
    np.unsignedinteger: "u",
}


def is_array(annotation: Annotation) -> bool:
    """Also for `Any` under jaxtyping, which stands for an array of any class."""
    has_axes = any(isinstance(item, ArrayAnnotation) for item in annotation.metadata)
    return annotation.form is Form.ARRAY or (has_axes and annotation.form is Form.ANY)


def target_of(
    annotation: Annotation,
    rule_dtype: Any,
    shape: Shape | None,
    path: Path,
    new_axes: tuple[int, ...] = (),
) -> Target:
    """`rule_dtype` and `shape` are those of the field's rules, if any."""
    is_numpy = annotation.extends(np.ndarray)
    jaxtyped = [item for item in annotation.metadata if isinstance(item, ArrayAnnotation)]
    patterns = [from_jaxtyping(each.axes) for each in jaxtyped]
    if is_numpy and (literal := from_numpy(annotation.argument(0))):
        patterns.append(literal)
    if shape:
        patterns.append(from_rule(shape))
    shapes = ShapeCheck(tuple(patterns), new_axes, path)
    name, family = _within_family(rule_dtype, jaxtyped)
    bfloat16 = name == "bfloat16"
    dtype = None if name is None or bfloat16 else _dtype_named(name)
    if annotation.form is Form.ANY:
        return Target(ArrayType.ANY, dtype, bfloat16, (), family, shapes)
    if not is_numpy:
        if dtype is not None and dtype not in TENSOR_DTYPES:
            wider = tensor_dtype(dtype)
            raise CollateTypeError(
                f"a Tensor cannot have dtype {dtype}",
                "Declare the field as NDArray" + (f", or use {wider}." if wider else "."),
            )
        return Target(ArrayType.TENSOR, dtype, bfloat16, (), family, shapes)
    scalars = _scalars_of(annotation.argument(1))
    if bfloat16 or (dtype is not None and scalars and not issubclass(dtype.type, scalars)):
        raise _conflict(name)
    if dtype is None and scalars == (str,):  # the scalar type of StringDType
        dtype, scalars = np.dtype("T"), ()
    if dtype is None and len(scalars) == 1 and scalars[0] in np.sctypeDict.values():
        dtype, scalars = np.dtype(scalars[0]), ()
    array_type = ArrayType.NDARRAY if annotation.origin is np.ndarray else ArrayType.MASKED
    return Target(array_type, dtype, False, scalars, family, shapes)


def _within_family(name: Any, jaxtyped: list[ArrayAnnotation]) -> tuple[Any, Family | None]:
    """The field's one dtype, by its name, or else the family that it must be of."""
    for each in jaxtyped:
        if each.dtypes is None:
            continue
        dtypes = [dtype for dtype in each.dtypes if dtype != "bool_"]
        if name is not None and name not in dtypes:
            raise _conflict(name)
        if name is None and len(dtypes) > 1:
            return None, Family(each.family, tuple(dtypes))
        name = name or dtypes[0]
    return name, None


def _dtype_named(name: Any) -> DType:
    try:
        return np.dtype(str(name))
    except TypeError:
        raise CollateTypeError(f"no batch can have the dtype {name}") from None


def _scalars_of(dtype: Annotation) -> tuple[type, ...]:
    """The scalar types that an ndarray's second type argument allows; none for all."""
    scalars: list[Any] = []
    for option in dtype.options():
        if option.origin is np.dtype:
            scalars += map(_scalar_of, option.argument(0).options())
        else:  # a class of np.dtypes, such as Float32DType
            scalars.append(option.origin.type if option.extends(np.dtype) else None)
    return () if None in scalars else tuple(scalars)


def _scalar_of(scalar: Annotation) -> Any:
    bits = re.fullmatch(r"_(\d+)Bit", str(scalar.argument(0)))  # as in np.floating[_32Bit]
    if bits and scalar.origin in _KIND_CODES:
        return np.dtype(f"{_KIND_CODES[scalar.origin]}{int(bits[1]) // 8}").type
    return scalar.origin if scalar.extends(np.generic) else None


def _conflict(name: object) -> CollateTypeError:
    return CollateTypeError(
        f"the rule says dtype {name}, which the field's annotation does not allow",
        "Name the dtype once, in the annotation.",
    )
