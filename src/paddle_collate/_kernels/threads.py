"""Sharing a large copy with a second thread. NumPy copies without the GIL.

One core cannot use all of the memory's bandwidth. The caller works through the pieces too, so it is
never left waiting for a thread that gets no core.
"""

from __future__ import annotations

import _thread
import contextlib
import functools
import multiprocessing
import os
import queue
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from .._memory import LARGE, Array

# Below this, waking the thread costs more than it saves.
WORTH_A_THREAD = 12 << 20
_PIECES = 8
_LINGER_SECONDS = 0.5


class _Helper:
    """A thread that stays while jobs keep coming. A job may be run late, or never."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._running = threading.Lock()

    def offer(self, job: Callable[[], None]) -> None:
        self._jobs.put(job)
        if self._running.acquire(blocking=False):
            with contextlib.suppress(RuntimeError):  # no thread to be had
                _thread.start_new_thread(self._run, ())  # threading would wait for it to start

    def _run(self) -> None:
        with contextlib.suppress(queue.Empty):
            while True:
                self._jobs.get(timeout=_LINGER_SECONDS)()
        self._running.release()


@functools.lru_cache(maxsize=1)
def _helper_of(process: int) -> _Helper | None:
    # A loader's workers, ours or Paddle's, are daemons, and the cores are theirs already.
    spare_core = (os.cpu_count() or 1) > 1 and not multiprocessing.current_process().daemon
    return _Helper() if spare_core else None


def fill_rows(out: Array, fill: Callable[[slice], object]) -> None:
    """Call `fill` on slices of `out`'s first axis that together cover it."""
    is_large = out.nbytes >= max(WORTH_A_THREAD, LARGE * len(out))
    share_rows(len(out), fill, _PIECES if is_large else 1)


def share_rows(count: int, fill: Callable[[slice], object], parts: int) -> None:
    """Call `fill` on up to `parts` slices that together cover `count` rows, in two threads."""
    if parts < 2 or not (helper := _helper_of(os.getpid())):
        fill(slice(None))
        return
    # The two threads work towards each other, so one that is held up takes fewer pieces.
    step = -(-count // parts)
    pieces = deque(functools.partial(fill, slice(i, i + step)) for i in range(0, count, step))
    on_float_errors: Any = np.geterr()  # a setting of each thread
    failures: list[Exception] = []
    helping = threading.Lock()

    def help_out() -> None:
        with helping, np.errstate(**on_float_errors):
            try:
                _work(pieces.pop)
            except Exception as error:
                failures.append(error)

    helper.offer(help_out)
    try:
        _work(pieces.popleft)
        with helping:
            if failures:
                raise failures.pop()
    finally:
        pieces.clear()
        with helping:
            failures.clear()  # a traceback would keep `out` in use


def _work(take: Callable[[], Callable[[], object]]) -> None:
    while True:
        try:
            piece = take()
        except IndexError:
            return
        piece()
