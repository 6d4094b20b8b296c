"""What a worker must not take over from its parent as it is: file offsets and thread pools."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import stat
import sys
from typing import Any

import threadpoolctl  # type: ignore[import-untyped]  # pyright: ignore[reportMissingTypeStubs]

from ...messages import Job
from ...reachable import reachable

_THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def file_offsets(job: Job) -> dict[int, int]:
    """The offsets of the files that are open for reading, by descriptor.

    One that can be written too counts only if the job holds it: others may be logs, whose writers
    need their common offset.
    """
    if sys.platform != "linux":
        return {}
    import fcntl

    held = functools.cache(lambda: _held_files(job))
    offsets: dict[int, int] = {}
    with contextlib.suppress(FileNotFoundError):  # no /proc
        for descriptor in map(int, os.listdir("/proc/self/fd")):
            with contextlib.suppress(OSError):  # closed since
                if stat.S_ISREG(os.fstat(descriptor).st_mode):
                    mode = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE
                    if mode == os.O_RDONLY or (mode == os.O_RDWR and descriptor in held()):
                        offsets[descriptor] = os.lseek(descriptor, 0, os.SEEK_CUR)
    return offsets


def _held_files(job: Job) -> set[int]:
    descriptors: set[int] = set()
    for value in reachable([job.dataset, job.collate]):
        if issubclass(type(value), io.IOBase) and isinstance(value, io.IOBase):
            with contextlib.suppress(OSError, ValueError):  # in memory, or closed
                descriptors.add(value.fileno())
    return descriptors - {1, 2}


def reopen(offsets: dict[int, int]) -> None:
    """Give each of these descriptors an offset of its own, under the same number."""
    if sys.platform != "linux":
        return
    import fcntl

    for descriptor, offset in offsets.items():
        try:
            flags = fcntl.fcntl(descriptor, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND)
            fresh = os.open(f"/proc/self/fd/{descriptor}", flags)
        except OSError:  # closed meanwhile, or no longer ours to open
            continue
        os.lseek(fresh, offset, os.SEEK_SET)
        os.dup2(fresh, descriptor, os.get_inheritable(descriptor))
        os.close(fresh)


def find_thread_pools() -> list[Any]:
    """The search takes milliseconds, so a parent does it once for the workers that it forks."""
    return [pool for pool in _thread_pools(len(sys.modules)) if pool.num_threads != 1]


@functools.lru_cache(maxsize=1)
def _thread_pools(modules: int) -> list[Any]:
    controller: Any = threadpoolctl.ThreadpoolController()
    return list(controller.lib_controllers)


def limit_thread_pools() -> None:
    """OpenMP hangs in a forked process that wants its parent's threads. Workers need none."""
    os.environ.update(dict.fromkeys(_THREAD_COUNTS, "1"))  # for libraries that load later
    for pool in find_thread_pools():
        pool.set_num_threads(1)
        # That starts OpenBLAS's threads anew, and they would spin on the workers' cores.
        if pool.internal_api == "openblas" and hasattr(pool.dynlib, "blas_thread_shutdown_"):
            pool.dynlib.blas_thread_shutdown_()
    # OpenCV is left alone: `setNumThreads` would wait for ever for the parent's threads.
    if limit := getattr(sys.modules.get("torch"), "set_num_threads", None):
        limit(1)
