"""Making an array field what its annotation promises: Tensor or array, dtype and shape."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from .._compat.paddle import paddle
from .._errors import CollateError, CollateTypeError, blame_whole
from .._kernels.casts import NUMBER_KINDS, cast, refuse_rounded_ints, to_bfloat16
from .._kernels.gathered import Format, by_column
from .._kernels.operands import values_of
from .._kernels.ragged import Joining, bounding_shape
from .._kernels.stack import stack
from .._kinds import Kind, kind_of
from .._memory import DType
from .._paddle import dtype_name, is_sparse, sparse_error, tensor_dtype, to_array, to_tensor
from .shape_check import ALONE, ShapeCheck
from .shapes import NamedSizes

# What an abstract annotation, such as np.floating, casts to if the samples are something else.
_WIDEST = (np.int64, np.uint64, np.float64, np.complex128)


class Family(NamedTuple):
    """Dtypes of which a field has one, as under jaxtyping's `Float`. Arrays are not cast to it."""

    name: str
    dtypes: tuple[str, ...]


class ArrayType(Enum):
    TENSOR = auto()
    NDARRAY = auto()
    MASKED = auto()
    ANY = auto()  # a Tensor if any sample is one, and otherwise an ndarray


@dataclass(frozen=True)
class Target:
    """What an array field is declared as. `finish` makes a value that, or raises."""

    array_type: ArrayType
    dtype: DType | None = None
    bfloat16: bool = False
    scalars: tuple[type, ...] = ()  # if given, the dtype is made one of these
    family: Family | None = None
    shapes: ShapeCheck = field(default_factory=ShapeCheck)

    @property
    def settles_late(self) -> bool:
        """Whether `finish` may cast, for which it looks at what each sample was."""
        return bool(self.bfloat16 or self.family or self.scalars)

    @functools.cached_property
    def _takes_any_ndarray(self) -> bool:
        is_bare = not (self.settles_late or self.shapes.patterns or self.shapes.new_axes)
        return is_bare and self.array_type in (ArrayType.NDARRAY, ArrayType.ANY)

    def finish(
        self, batch: Any, samples: Sequence[Any], named: NamedSizes, joining: Joining | None = None
    ) -> Any:
        """Makes a kernel's result, which has `dtype` already, the declared type and shape."""
        if self._takes_any_ndarray and batch.__class__ is np.ndarray:
            return batch
        shapes = self.shapes
        if shapes.patterns or shapes.new_axes:
            batch = shapes.shaped(batch, samples, named, joining)
        if self.family:
            batch = self._of_family(self.family, batch, samples)
        is_array = batch.__class__ is np.ndarray or kind_of(batch) is Kind.ARRAY
        if is_array and self.array_type is ArrayType.NDARRAY and not self.scalars:
            return batch
        if self.bfloat16:
            return _as_bfloat16(batch, samples)
        if self.array_type is ArrayType.TENSOR:
            return to_tensor(batch) if is_array else batch
        if self.array_type is ArrayType.ANY:
            return batch
        if not is_array:
            batch = np.require(to_array(batch), requirements=["C", "W"])
            batch = batch if self.dtype is None else cast(batch, self.dtype)
        if self.scalars and not issubclass(batch.dtype.type, self.scalars):
            batch = _cast_whole(batch, self._widened(batch.dtype), samples)
        return np.ma.MaskedArray[Any, Any](batch) if self.array_type is ArrayType.MASKED else batch

    def convert(self, value: Any, named: NamedSizes) -> Any:
        """Makes any single value the declared type, dtype and shape."""
        is_ndarray = value.__class__ is np.ndarray and self._takes_any_ndarray
        if is_ndarray and (self.dtype is None or self.dtype == value.dtype):
            return value
        kind, batch = kind_of(value), None
        if kind is Kind.TENSOR and is_sparse(value):
            same = self.dtype is None or self.dtype.name == dtype_name(value.dtype)
            if (
                self.array_type is not ArrayType.TENSOR
                or self.bfloat16
                or self.shapes.new_axes
                or not same
            ):
                raise sparse_error(0)
        if kind is Kind.TENSOR and self.array_type is ArrayType.TENSOR:
            if self.dtype is None or self.dtype.name == dtype_name(value.dtype):
                batch = value
        elif kind is Kind.ARRAY and (self.dtype is None or self.dtype == value.dtype):
            # A Tensor in the sample's own memory would let training code write to the dataset.
            batch = to_tensor(value.copy()) if self.array_type is ArrayType.TENSOR else value
        if batch is None:
            batch = stack([value], self.dtype)[0, ...]
        return self.finish(batch, [value], named, ALONE)

    def squeezed(self, value: Any) -> Any:
        """A value of this field without the axes that `finish` added."""
        return self.shapes.squeezed(value)

    def _widened(self, dtype: DType) -> DType:
        candidates: tuple[Any, ...] = (*_WIDEST, *self.scalars)
        for scalar in candidates:
            numeric = dtype.kind in NUMBER_KINDS and issubclass(scalar, np.number)
            if numeric and issubclass(scalar, self.scalars):
                return _dtype_of(scalar)
        names = " or ".join(scalar.__name__ for scalar in self.scalars)
        raise CollateTypeError(f"the field has dtype {dtype}, but is declared as {names}")

    def _of_family(self, family: Family, batch: Any, samples: Sequence[Any]) -> Any:
        name = self._final_dtype(batch)
        if name == "float64" or name not in family.dtypes:
            all_empty = bool(samples) and all(0 in bounding_shape(sample) for sample in samples)
            is_open = (all_empty or name == "float64") and kind_of(batch) is Kind.ARRAY
            if is_open and samples and not _has_own_dtype(samples):
                choices = (self._default_float(), *(("int64", "uint8") if all_empty else ()))
                name = next((each for each in choices if each in family.dtypes), name)
                if name == "bfloat16":
                    return _as_bfloat16(batch, samples)
                batch = _cast_whole(batch, np.dtype(name), samples)
        if name not in family.dtypes:
            raise CollateTypeError(
                f"the field has dtype {name}, but is declared as {family.name}",
                "To have it cast, declare one dtype, such as Float32 or Int64.",
            )
        return batch

    def _final_dtype(self, batch: Any) -> str:
        if kind_of(batch) is Kind.TENSOR:
            name = str(dtype_name(batch.dtype))
            return (
                "float32"
                if name == "bfloat16" and self.array_type is not ArrayType.TENSOR
                else name
            )
        dtype: DType | None = (
            tensor_dtype(batch.dtype) if self.array_type is ArrayType.TENSOR else None
        )
        return _NAMES.get(dtype or batch.dtype) or str(batch.dtype.name)

    def _default_float(self) -> str:
        name = str(paddle().get_default_dtype()) if "paddle" in sys.modules else "float32"
        return "float32" if name == "bfloat16" and self.array_type is not ArrayType.TENSOR else name


# Asking a dtype for its name takes microseconds.
_NAMES: dict[DType, str] = {np.dtype(code): np.dtype(code).name for code in "?bhiqBHIQefdFD"}


def _dtype_of(scalar: Any) -> DType:
    dtype: DType = np.dtype(scalar)
    return dtype


def _has_own_dtype(samples: Sequence[Any]) -> bool:
    """Whether a sample is made of NumPy's or Paddle's float64, and not of Python's numbers."""
    if format := by_column(samples).format:
        return format is not Format.PYTHON
    for sample in samples:
        while sample.__class__ in (list, tuple) and sample:
            sample = sample[0]
        dtype = getattr(sample, "dtype", None)
        if dtype is not None and (dtype_name(dtype) or dtype) == "float64" and sample.shape != (0,):
            return True
    return False


def _cast_whole(batch: Any, dtype: DType, samples: Sequence[Any]) -> Any:
    try:
        result = cast(batch, dtype)
    except CollateError as error:
        blame_whole(error, "the field")  # after Concat, rows are not samples
        raise
    refuse_rounded_ints(samples, batch, result, dtype)
    return result


def _as_bfloat16(batch: Any, samples: Sequence[Any]) -> Any:
    narrowed = to_bfloat16(batch)
    refuse_rounded_ints(samples, values_of(batch), to_array(narrowed), "bfloat16")
    return narrowed
