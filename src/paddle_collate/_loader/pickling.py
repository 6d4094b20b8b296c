"""Pickling that keeps a Tensor's values, and leaves the bytes of arrays where they are."""

from __future__ import annotations

import copyreg
import hashlib
import io
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from .._kernels.casts import NUMBER_KINDS
from .._memory import Array, empty
from .._paddle import Tensor, is_bfloat16, paddle, to_array, wrap


def _reduce_array(array: Any) -> Any:
    dtype = array.dtype
    if dtype.kind not in NUMBER_KINDS or dtype.metadata or not array.size:
        return array.__reduce_ex__(5)
    if not array.flags.c_contiguous:
        contiguous = empty(array.shape, dtype)  # in a worker, that is shared memory
        contiguous[...] = array
        array = contiguous
    return np.ndarray, (array.shape, dtype.str, pickle.PickleBuffer(array))


def _reduce_tensor(tensor: Tensor) -> Any:
    bits = is_bfloat16(tensor)
    return _rebuild_tensor, (tensor.numpy() if bits else to_array(tensor), tensor.stop_gradient)


def _rebuild_tensor(array: Array, stop_gradient: bool) -> Tensor:
    tensor = wrap(array if array.flags.carray else array.copy())
    if not stop_gradient:
        tensor.stop_gradient = False
    return tensor


REDUCERS: dict[Any, Any] = {np.ndarray: _reduce_array, paddle().Tensor: _reduce_tensor}


def digest(value: object) -> bytes | None:
    """A hash of all of `value`, to compare within one run; None if it does not pickle."""
    try:
        return hashlib.sha1(dumps(value, lambda _: True), usedforsecurity=False).digest()
    except Exception:
        return None


def dumps(value: object, in_band: Callable[[pickle.PickleBuffer], bool]) -> memoryview:
    """`in_band` sees each buffer, and says whether the pickle has to hold its bytes."""
    file = io.BytesIO()
    pickler = pickle.Pickler(file, 5, buffer_callback=in_band)
    pickler.dispatch_table = copyreg.dispatch_table | REDUCERS
    pickler.dump(value)
    return file.getbuffer()
