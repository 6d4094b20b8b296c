"""Blocks that two processes map. They have no name, so nothing outlives the processes.

They are Linux memfds: these do not count against /dev/shm, and once mapped need no descriptor.
"""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
import sys
import weakref
from typing import Any

import numpy as np

from .._memory import Block

AVAILABLE = sys.platform == "linux"
_MADV_POPULATE_READ = 22

_mappings: weakref.WeakSet[_Mapping] = weakref.WeakSet()
_blocks: weakref.WeakValueDictionary[int, SharedBlock] = weakref.WeakValueDictionary()


@functools.cache
def _libc() -> Any:
    """The mmap module would keep a descriptor open for every batch that the user holds."""
    libc: Any = ctypes.CDLL(None, use_errno=True)
    region = [ctypes.c_void_p, ctypes.c_size_t]
    libc.mmap.argtypes = [*region, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
    libc.mmap.restype = ctypes.c_ssize_t
    libc.munmap.argtypes = region
    libc.madvise.argtypes = [*region, ctypes.c_int]
    return libc


class _Mapping:
    """Unmapped when the last array in it goes."""

    def __init__(self, descriptor: int, size: int) -> None:
        access = mmap.PROT_READ | mmap.PROT_WRITE
        self.address: int = _libc().mmap(None, size, access, mmap.MAP_SHARED, descriptor, 0)
        if self.address == -1:
            raise OSError(ctypes.get_errno(), "cannot map shared memory for a batch")
        self.__array_interface__ = {
            "data": (self.address, False),
            "shape": (size,),
            "typestr": "u1",
        }
        # At exit, other handlers may still read their batches.
        weakref.finalize(self, _libc().munmap, self.address, size).atexit = False
        _mappings.add(self)


class SharedBlock(Block):
    def __init__(self, descriptor: int, size: int, number: int) -> None:
        mapping = _Mapping(descriptor, size)
        super().__init__(np.asarray(mapping))
        self.address = mapping.address
        self.number = number
        self.forked = False  # whether a child process may hold arrays in it
        self._paged_in_by = 0
        _blocks[id(self)] = self

    def page_in(self) -> None:
        """One call is several times faster than a fault per page. Old kernels ignore it."""
        if self._paged_in_by != os.getpid():
            self._paged_in_by = os.getpid()
            _libc().madvise(self.address, self.size, _MADV_POPULATE_READ)


def allocate(size: int) -> int:
    """A descriptor of `size` bytes that exist, so that writing cannot end in a bus error."""
    if sys.platform != "linux":
        raise OSError("shared memory needs Linux")
    descriptor = os.memfd_create("paddle-collate")
    try:
        os.posix_fallocate(descriptor, 0, size)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def mapped_count() -> int:
    return len(_mappings)


def _before_fork() -> None:
    for reference in _blocks.valuerefs():
        if (block := reference()) is not None and block.references():
            block.forked = True


if sys.platform == "linux":
    os.register_at_fork(before=_before_fork)
