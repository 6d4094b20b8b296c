"""Sharing a large copy with a second thread. NumPy copies without the GIL."""

from __future__ import annotations

import _thread
import multiprocessing
import os
import queue
from collections.abc import Callable
from typing import Any

import numpy as np

from .._memory import LARGE, Array

# Below this, starting the thread costs more than it saves.
WORTH_A_THREAD = 12 << 20
_PIECES = 8


def fill_rows(out: Array, fill: Callable[[slice], object]) -> None:
    """Call `fill` on slices of `out`'s first axis that together cover it."""
    count = len(out)
    if out.nbytes < max(WORTH_A_THREAD, LARGE * count) or not _has_spare_core():
        fill(slice(None))
        return
    step = -(-count // _PIECES)
    starts = iter(range(0, count, step))  # shared, so a thread that is held up takes fewer
    on_float_errors: Any = np.geterr()  # a setting of each thread
    outcome: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

    def work() -> None:
        for start in starts:
            fill(slice(start, start + step))

    def help_out() -> None:
        try:
            with np.errstate(**on_float_errors):
                work()
        except BaseException as error:
            outcome.put(error)
        else:
            outcome.put(None)

    # threading would wait for the thread to start, and the two would then share one core.
    _thread.start_new_thread(help_out, ())
    try:
        work()
    finally:
        failure = outcome.get()
    if failure:
        raise failure


def _has_spare_core() -> bool:
    # A loader's workers, ours or Paddle's, are daemons, and the cores are theirs already.
    return (os.cpu_count() or 1) > 1 and not multiprocessing.current_process().daemon
