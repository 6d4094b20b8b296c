"""Making an array field what its annotation promises: Tensor or array, dtype and rank."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .._errors import CollateError, CollateTypeError, CollateValueError, blame_whole
from .._kernels.casts import NUMBER_KINDS, cast, refuse_rounded_ints, to_bfloat16
from .._kernels.operands import values_of
from .._kernels.stack import stack
from .._kinds import kind_of
from .._memory import DType
from .._paddle import (
    TENSOR_DTYPES,
    dtype_name,
    is_sparse,
    is_tensor_class,
    sparse_error,
    tensor_dtype,
    to_array,
    to_tensor,
)
from .annotations import Annotation

# What an abstract annotation, such as np.floating, casts to if the samples are something else.
_WIDEST = (np.int64, np.uint64, np.float64, np.complex128)


@dataclass(frozen=True)
class Target:
    form: Literal["tensor", "array", "masked", "any"]
    dtype: DType | None = None
    bfloat16: bool = False
    scalars: tuple[type, ...] = ()  # if given, the dtype must be one of these
    rank: int | None = None
    new_axes: tuple[int, ...] = ()

    def finish(self, batch: Any, samples: Sequence[Any] = ()) -> Any:
        """Takes a kernel's result, which is of `dtype` already, and what it was made of."""
        is_array = batch.__class__ is np.ndarray or kind_of(batch) == "array"
        if self.new_axes:
            batch = batch.reshape(self._unsqueezed(list(batch.shape)))
        if is_array and self.form == "array" and not self.scalars and self.rank is None:
            return batch
        if self.bfloat16:
            narrowed = to_bfloat16(batch)
            refuse_rounded_ints(samples, values_of(batch), to_array(narrowed), "bfloat16")
            return narrowed
        if self.form == "tensor":
            return to_tensor(batch) if is_array else batch
        if self.form == "any":
            return batch
        if not is_array:
            batch = np.require(to_array(batch), requirements=["C", "W"])
            batch = batch if self.dtype is None else cast(batch, self.dtype)
        if self.scalars and not issubclass(batch.dtype.type, self.scalars):
            try:
                before, batch = batch, self._widen(batch)
            except CollateError as error:
                blame_whole(error, "the field")  # after Concat, rows are not samples
                raise
            refuse_rounded_ints(samples, before, batch, batch.dtype)
        if self.rank is not None and batch.ndim != self.rank:
            raise CollateValueError(
                f"the field has shape {batch.shape}, but is declared with {self.rank} axes"
            )
        return np.ma.MaskedArray[Any, Any](batch) if self.form == "masked" else batch

    def convert(self, value: Any) -> Any:
        """Takes one value that no kernel made, of any dtype."""
        kind = kind_of(value)
        if kind == "tensor" and is_sparse(value):
            same = self.dtype is None or self.dtype.name == dtype_name(value.dtype)
            if self.form != "tensor" or self.bfloat16 or self.new_axes or not same:
                raise sparse_error(0)
            return value
        if kind == "tensor" and self.form == "tensor":
            if self.dtype is None or self.dtype.name == dtype_name(value.dtype):
                return self.finish(value)
        elif kind == "array" and (self.dtype is None or self.dtype == value.dtype):
            # A Tensor in the sample's own memory would let training code write to the dataset.
            return self.finish(to_tensor(value.copy()) if self.form == "tensor" else value)
        return self.finish(stack([value], self.dtype)[0, ...], [value])

    def squeezed(self, value: Any) -> Any:
        """A value of this field without the axes that `finish` added."""
        if not self.new_axes:
            return value
        new = {axis % max(value.ndim, 1) for axis in self.new_axes}
        if value.ndim < len(self.new_axes) or any(value.shape[axis] != 1 for axis in new):
            raise CollateValueError(
                f"the field has shape {tuple(value.shape)}, without the axes that Unsqueeze adds"
            )
        return value.reshape([size for axis, size in enumerate(value.shape) if axis not in new])

    def _unsqueezed(self, shape: list[int]) -> list[int]:
        rank = len(shape) + len(self.new_axes)
        axes = sorted({axis % rank for axis in self.new_axes if -rank <= axis < rank})
        if len(axes) < len(self.new_axes):
            raise CollateValueError(
                f"the field has shape {tuple(shape)}, so Unsqueeze cannot add axes {self.new_axes}"
            )
        for axis in axes:
            shape.insert(axis, 1)
        return shape

    def _widen(self, batch: Any) -> Any:
        candidates: tuple[Any, ...] = (*_WIDEST, *self.scalars)
        for scalar in candidates:
            numeric = batch.dtype.kind in NUMBER_KINDS and issubclass(scalar, np.number)
            if numeric and issubclass(scalar, self.scalars):
                return cast(batch, np.dtype(scalar))  # pyright: ignore[reportUnknownArgumentType]
        names = " or ".join(scalar.__name__ for scalar in self.scalars)
        raise CollateTypeError(f"the field has dtype {batch.dtype}, but is declared as {names}")


def is_array_type(annotation: Annotation) -> bool:
    if not annotation.extends(object):
        return False
    return annotation.origin in (np.ndarray, np.ma.MaskedArray) or is_tensor_class(
        annotation.origin
    )


def target_of(annotation: Annotation, rule_dtype: Any) -> Target:
    """`rule_dtype` is the one in the field's rule, if any."""
    bfloat16 = rule_dtype == "bfloat16"
    dtype: DType | None = None
    if rule_dtype is not None and not bfloat16:
        dtype = np.dtype(str(rule_dtype))
    if annotation.origin is Any:
        return Target("any", dtype, bfloat16)
    if not annotation.extends(np.ndarray):
        if dtype is not None and dtype not in TENSOR_DTYPES:
            wider = tensor_dtype(dtype)
            raise CollateTypeError(
                f"a Tensor cannot have dtype {dtype}",
                "Declare the field as NDArray" + (f", or use {wider}." if wider else "."),
            )
        return Target("tensor", dtype, bfloat16)

    options = annotation.argument(1).argument(0).options()
    scalars = tuple(option.origin for option in options if option.extends(np.generic))
    if bfloat16 or (dtype is not None and scalars and not issubclass(dtype.type, scalars)):
        raise CollateTypeError(
            f"the rule says dtype {rule_dtype}, which the field's annotation does not allow",
            "Name the dtype once, in NDArray[...].",
        )
    if dtype is None and len(scalars) == 1 and scalars[0] in np.sctypeDict.values():
        dtype, scalars = np.dtype(scalars[0]), ()
    shape = annotation.argument(0)
    rank = len(shape.args) if shape.origin is tuple and ... not in shape.args else None
    form: Any = "array" if annotation.origin is np.ndarray else "masked"
    return Target(form, dtype, False, scalars, rank or None)
