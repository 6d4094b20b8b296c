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

from ...._memory import Array, Block

_MADV_POPULATE_READ = 22
_MFD_CLOEXEC = 1
_MAP_NORESERVE = 0x4000
_MREMAP_ONTO = 3  # MAYMOVE | FIXED

_mappings: weakref.WeakSet[_Mapping] = weakref.WeakSet()
# A mapping that has outlived its block is in the user's hands for certain.
_handed_out: weakref.WeakKeyDictionary[_Mapping, weakref.ref[SharedBlock]]
_handed_out = weakref.WeakKeyDictionary()


@functools.cache
def _libc() -> Any:
    """The mmap module would keep a descriptor open for every batch that the user holds."""
    libc: Any = ctypes.CDLL(None, use_errno=True)
    region = [ctypes.c_void_p, ctypes.c_size_t]
    libc.mmap.argtypes = [*region, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
    libc.mmap.restype = ctypes.c_ssize_t
    libc.munmap.argtypes = region
    libc.madvise.argtypes = [*region, ctypes.c_int]
    libc.mremap.argtypes = [*region, ctypes.c_size_t, ctypes.c_int, ctypes.c_void_p]
    libc.mremap.restype = ctypes.c_ssize_t
    return libc


def available() -> bool:
    return sys.platform == "linux" and hasattr(_libc(), "memfd_create")


def _checked(result: int) -> int:
    if result == -1:
        raise OSError(ctypes.get_errno(), "cannot have shared memory for a batch")
    return result


class _Mapping:
    """Unmapped when the last array in it goes."""

    def __init__(self, descriptor: int, size: int) -> None:
        self._size = size
        self.is_private = False
        self.address, _ = self._map(descriptor, mmap.MAP_SHARED)
        # Untouched, this costs nothing. It can be made only while there is a descriptor.
        self._private, self._unmap_private = self._map(
            descriptor, mmap.MAP_PRIVATE | _MAP_NORESERVE
        )
        self.__array_interface__ = {
            "data": (self.address, False),
            "shape": (size,),
            "typestr": "u1",
        }
        _mappings.add(self)

    def make_private(self) -> None:
        """From now on a write changes this process's view alone, as in ordinary memory."""
        self.is_private = True
        if self._unmap_private.detach():
            _libc().mremap(self._private, self._size, self._size, _MREMAP_ONTO, self.address)

    def _map(self, descriptor: int, flags: int) -> tuple[int, weakref.finalize[Any, Any]]:
        access = mmap.PROT_READ | mmap.PROT_WRITE
        address = _checked(_libc().mmap(None, self._size, access, flags, descriptor, 0))
        unmap = weakref.finalize(self, _libc().munmap, address, self._size)
        unmap.atexit = False  # other handlers may still read their batches
        return address, unmap


class SharedBlock(Block):
    """One process's view of a block. Worker and loader know it by the same `number`."""

    def __init__(self, descriptor: int, size: int, number: int) -> None:
        self._mapping = _Mapping(descriptor, size)
        super().__init__(np.asarray(self._mapping))
        self.address = self._mapping.address
        self.number = number
        self._paged_in_by = 0

    @property
    def forked(self) -> bool:
        """Whether a child process may hold arrays in it, so that it can never be used again."""
        return self._mapping.is_private

    def hand_out(self) -> Array:
        """The bytes, for the user, who may fork while holding them."""
        _handed_out[self._mapping] = weakref.ref(self)
        return self.data

    def page_in(self) -> None:
        """One call is several times faster than a fault per page. Old kernels ignore it."""
        if self._paged_in_by != os.getpid():
            self._paged_in_by = os.getpid()
            _libc().madvise(self.address, self.size, _MADV_POPULATE_READ)


def allocate(size: int) -> int:
    """A descriptor of `size` bytes that exist, so that writing cannot end in a bus error."""
    if sys.platform != "linux":
        raise OSError("shared memory needs Linux")
    # Through libc, because conda's Python lacks os.memfd_create.
    descriptor = _checked(_libc().memfd_create(b"paddle-collate", _MFD_CLOEXEC))
    try:
        os.posix_fallocate(descriptor, 0, size)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def mapped_count() -> int:
    return len(_mappings)


def _before_fork() -> None:
    for mapping, reference in _handed_out.copy().items():
        if (block := reference()) is None or block.references():
            mapping.make_private()


if sys.platform == "linux":
    os.register_at_fork(before=_before_fork)
