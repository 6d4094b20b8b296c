"""Pickling that keeps a Tensor's values, and leaves the bytes of arrays where they are."""

from __future__ import annotations

import copyreg
import io
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from ._compat.paddle import paddle
from ._devices import Tensor
from ._kernels.casts import NUMBER_KINDS
from ._memory import Array, empty
from ._paddle import is_bfloat16, is_sparse, to_array, wrap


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
    if is_sparse(tensor):
        coo = tensor.is_sparse_coo()
        where = [tensor.indices()] if coo else [tensor.crows(), tensor.cols()]
        parts = [part.detach() for part in (*where, tensor.values())]
        return _rebuild_sparse, (parts, list(tensor.shape), tensor.stop_gradient)
    bits = is_bfloat16(tensor)
    return _rebuild_tensor, (tensor.numpy() if bits else to_array(tensor), tensor.stop_gradient)


def _rebuild_tensor(array: Array, stop_gradient: bool) -> Tensor:
    tensor = wrap(array if array.flags.carray else array.copy())
    if not stop_gradient:
        tensor.stop_gradient = False
    return tensor


def _rebuild_sparse(parts: list[Tensor], shape: list[int], stop_gradient: bool) -> Tensor:
    sparse = paddle().sparse
    build = sparse.sparse_coo_tensor if len(parts) == 2 else sparse.sparse_csr_tensor
    return build(*parts, shape, place=parts[-1].place, stop_gradient=stop_gradient)


REDUCERS: dict[Any, Any] = {np.ndarray: _reduce_array, paddle().Tensor: _reduce_tensor}


def dumps(
    value: object,
    in_band: Callable[[pickle.PickleBuffer], bool],
    reducers: dict[Any, Any] = REDUCERS,
) -> memoryview:
    """`in_band` sees each buffer, and says whether the pickle has to hold its bytes."""
    file = io.BytesIO()
    pickler = pickle.Pickler(file, 5, buffer_callback=in_band)
    pickler.dispatch_table = copyreg.dispatch_table | reducers
    pickler.dump(value)
    return file.getbuffer()


def dumps_whole(value: object) -> memoryview:
    """Raises for a Tensor that would lose its graph or its device."""
    return dumps(value, lambda _: True, _WITHOUT_LOSS)


def _reduce_plain_tensor(tensor: Tensor) -> Any:
    if not tensor.stop_gradient or not tensor.place.is_cpu_place():
        raise pickle.PicklingError("the Tensor is in a graph or on a device")
    return _reduce_tensor(tensor)


_WITHOUT_LOSS: dict[Any, Any] = {paddle().Tensor: _reduce_plain_tensor}
