"""Pickling a memory map by its file's name. NumPy would pickle all that it holds."""

from __future__ import annotations

import mmap
import os
from typing import Any

import numpy as np

from .._kinds import kind_of
from .._memory import Array


class _View:
    """Unpickles as the array."""

    def __init__(self, array: Array, whole: Any) -> None:
        where = (whole.filename, whole.offset, whole.nbytes, array.ctypes.data - whole.ctypes.data)
        self._arguments = (*where, array.shape, array.dtype, array.strides)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, self._arguments


def by_file_name(array: Array) -> Array | _View:
    whole: Any = array
    while kind_of(whole) == "array" and whole.base.__class__ is not mmap.mmap:
        whole = whole.base
    in_file = whole.__class__ is np.memmap and whole.mode != "c"
    return _View(array, whole) if in_file and os.path.exists(whole.filename or "") else array


def _reopen(
    path: str, offset: int, size: int, within: int, shape: Any, dtype: Any, strides: Any
) -> Array:
    return np.ndarray(shape, dtype, np.memmap(path, np.uint8, "r", offset, size), within, strides)
