"""Pickling that keeps a Tensor's values, and leaves the bytes of arrays where they are."""

from __future__ import annotations

import copyreg
import io
import pickle
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np

from ...._devices import Tensor, paddle
from ...._errors import brief
from ...._kernels.casts import NUMBER_KINDS
from ...._memory import Array, empty
from ...._paddle import is_bfloat16, is_sparse, to_array, wrap
from ...reachable import attributes_of
from ...work import Job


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


def dumps(value: object, in_band: Callable[[pickle.PickleBuffer], bool]) -> memoryview:
    """`in_band` sees each buffer, and says whether the pickle has to hold its bytes."""
    file = io.BytesIO()
    pickler = pickle.Pickler(file, 5, buffer_callback=in_band)
    pickler.dispatch_table = copyreg.dispatch_table | REDUCERS
    pickler.dump(value)
    return file.getbuffer()


def dump_job(job: Job) -> bytes:
    """Works only while a process is being spawned, the one time that its locks allow it."""
    try:
        return _for_spawning(job)
    except Exception as error:
        parts = {
            "the dataset": job.dataset,
            "collate_fn": job.collate,
            "worker_init_fn": job.worker_init_fn,
        }
        name = _unpicklable(parts) or "the dataset"
        attribute = _unpicklable(attributes_of(parts[name]))
        what = f"the attribute {brief(attribute)} of {name}" if attribute else name
        raise TypeError(
            f"{what} cannot be pickled ({error}), and workers that are not forked need that. "
            "Define classes and functions at a module's top level, and open files and "
            'connections on first use. Or pass worker_type="thread" or num_workers=0, or '
            'call multiprocessing.set_start_method("fork").'
        ) from error


def _unpicklable(parts: dict[str, Any]) -> str | None:
    for name, part in parts.items():
        try:
            _for_spawning(part)
        except Exception:
            return name
    return None


def _for_spawning(value: object) -> bytes:
    file = io.BytesIO()
    pickler: Any = ForkingPickler(file, 5)
    pickler.dispatch_table.update(REDUCERS)
    pickler.dump(value)
    return file.getvalue()
