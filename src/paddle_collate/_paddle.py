"""The bridge between arrays and Tensors. Paddle is imported only when a Tensor is asked for."""

from __future__ import annotations

import functools
import math
import sys

import numpy as np

from ._compat.paddle import current_place, new_static_tensor, paddle, tensor_init
from ._devices import Place, Tensor, cpu, destination, is_cpu, upload
from ._errors import CollateError, CollateTypeError, CollateValueError
from ._memory import Array, DType

_REAL = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")
TENSOR_DTYPES: frozenset[DType] = frozenset(map(np.dtype, (*_REAL, "complex64", "complex128")))
# Paddle reads uint16 as bfloat16, and has no kernels for the wider two.
_WIDER: dict[DType, DType] = {
    np.dtype(np.uint16): np.dtype(np.int32),
    np.dtype(np.uint32): np.dtype(np.int64),
    np.dtype(np.uint64): np.dtype(np.int64),
}
_COPY_IS_FASTER = 2048  # elements


@functools.cache
def _real_dtypes() -> frozenset[int]:
    """By id, since hashing or comparing a Paddle dtype takes as long as stacking two Tensors."""
    return frozenset(id(getattr(paddle(), name)) for name in _REAL)


def is_complex(tensor: Tensor) -> bool:
    dtype = tensor.dtype
    return id(dtype) not in _real_dtypes() and dtype in (paddle().complex64, paddle().complex128)


def is_tensor_class(cls: type) -> bool:
    return "paddle" in sys.modules and issubclass(cls, paddle().Tensor)


def dtype_name(dtype: object) -> str | None:
    """The name of a Paddle dtype, such as "float32"; None for anything else."""
    if type(dtype).__module__.partition(".")[0] != "paddle":
        return None
    return str(dtype).removeprefix("paddle.")


def is_bfloat16(tensor: Tensor) -> bool:
    return bool(tensor.dtype == paddle().bfloat16)


def is_sparse(tensor: Tensor) -> bool:
    return not (tensor.is_dense() or tensor.is_dist())


def sparse_error(sample: int | None) -> CollateError:
    """Paddle's dense operations would crash the process on one."""
    return CollateTypeError(
        f"{'the field ' * (sample is None)}is a sparse Tensor",
        "Declare the field as list[Tensor], or call to_dense() in the dataset.",
        sample,
    )


def needs_paddle_ops(tensor: Tensor) -> bool:
    """Whether a trip through NumPy would lose the graph, the device or the dtype."""
    return not tensor.stop_gradient or not tensor.place.is_cpu_place() or is_bfloat16(tensor)


def to_array(tensor: Tensor) -> Array:
    """A Tensor's values, perhaps in its own memory. bfloat16 widens to float32."""
    if is_sparse(tensor):
        raise sparse_error(None)
    if is_bfloat16(tensor):
        bits: Array = tensor.numpy()  # as uint16, which is the upper half of a float32
        return np.asarray(bits.astype(np.uint32) << np.uint32(16)).view(np.float32)
    shares = (
        math.prod(tensor.shape) >= _COPY_IS_FASTER
        and tensor.place.is_cpu_place()
        and paddle().in_dynamic_mode()  # detach() crashes Paddle while it builds a static graph
    )
    array: Array = np.from_dlpack(tensor.detach()) if shares else tensor.numpy()
    return array


def tensor_dtype(dtype: DType) -> DType | None:
    """The dtype in which a Tensor holds such values, if there is one."""
    if dtype in TENSOR_DTYPES:
        return dtype
    native = dtype.newbyteorder("=") if dtype.kind in "iufc" else dtype
    return native if native in TENSOR_DTYPES else _WIDER.get(native)


def to_tensor(array: Array, place: Place | None = None) -> Tensor:
    """A Tensor with `array`'s values, in the same memory if it can be.

    It lands on `place`, or on the loader's, or on the current device. No one else may write to
    `array` afterwards.
    """
    if type(array) is not np.ndarray or array.dtype not in TENSOR_DTYPES or not array.flags.carray:
        array = _tensor_form(array)
    return wrap(array, place)


def wrap(array: Array, place: Place | None = None) -> Tensor:
    """Like `to_tensor`, for a writable C-contiguous array. Reads uint16 as bfloat16 bits."""
    library = paddle()
    if not library.in_dynamic_mode():  # making an eager Tensor would crash Paddle
        # A copy: to free NumPy's memory, the executor's threads would wait for the GIL for ever.
        fed = new_static_tensor()
        fed.set(array, cpu())
        return fed
    tensor = library.Tensor.__new__(library.Tensor)
    tensor_init()(tensor, array, cpu(), False, True)  # not persistable, zero-copy
    place = place or destination.place or current_place()
    return tensor if is_cpu(place) else upload(tensor, array.size, place)


def _tensor_form(array: Array) -> Array:
    """`array` in a dtype and layout that Paddle reads right."""
    advice = "Keep it an array: declare the field as NDArray, or pass as_tensors=False."
    if np.ma.isMaskedArray(array):
        raise CollateTypeError(
            "a masked array cannot become a Tensor without losing its mask",
            f"{advice} Or call .filled() in the dataset.",
        )
    dtype = tensor_dtype(array.dtype)
    if dtype is None:
        raise CollateTypeError(f"an array of dtype {array.dtype} has no Tensor form", advice)
    if array.dtype.kind == "u" and array.size and int(array.max()) > np.iinfo(dtype).max:
        raise CollateValueError(
            f"the {array.dtype} value {array.max()} does not fit a Tensor's {dtype}", advice
        )
    return np.require(array, dtype, ["C", "A", "W", "E"])
