"""What runs in a worker process."""

from __future__ import annotations

import contextlib
import gc
import multiprocessing
import os
import pickle
import signal
import threading
from typing import Any

from .._memory import source
from .._paddle import paddle
from .failures import Failure
from .fetch import Epoch, Fetcher, Job, WorkerInfo
from .paddle_private import set_worker_info
from .shared_memory import SharedBlock
from .transport import Sender

_ORPHAN_CHECK_SECONDS = 0.25


def serve(
    connection: Any,
    job: Job | None,
    lane: int,
    lanes: int,
    shared: bool,
    inherited: list[SharedBlock],
) -> None:
    """Answer tasks until the loader hangs up. Without `job`, the first message holds it."""
    gc.freeze()  # a collection would copy every page that was inherited
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the loader's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, args=(os.getppid(),), daemon=True).start()
    sender = Sender(connection, shared, inherited)
    source.take = sender.take
    with contextlib.suppress(EOFError, ConnectionError):
        _answer(connection, sender, job or connection.recv_bytes(), lane, lanes)


def _answer(connection: Any, sender: Sender, job: Job | bytes, lane: int, lanes: int) -> None:
    fetcher: Any = None
    failure: Failure | None = None
    while True:
        returns, task = pickle.loads(connection.recv_bytes())
        sender.take_back(returns)
        if isinstance(task, Epoch):
            try:
                fetcher = fetcher or _set_up(job, lane, lanes)
                fetcher.begin(task)
            except Exception as error:
                failure = Failure.of(error, lane)  # the answer to every task from now on
            continue
        try:
            pickled = _pack(sender, failure or fetcher.fetch(task))
        except (Exception, KeyboardInterrupt) as error:
            pickled = sender.pack(Failure.of(error, lane))
        sender.send(pickled)


def _pack(sender: Sender, result: object) -> memoryview:
    try:
        return sender.pack(result)
    except Exception as error:
        raise TypeError(
            f"a batch cannot be pickled, so it cannot leave its worker: {error}. "
            "Return only what pickles, or use num_workers=0."
        ) from error


def _set_up(job: Job | bytes, lane: int, lanes: int) -> Fetcher:
    library = paddle()
    if not library.in_dynamic_mode():
        library.disable_static()
    if library.get_device() != "cpu":  # a forked process cannot use its parent's GPU
        library.set_device("cpu")
    loaded: Job = pickle.loads(job) if isinstance(job, bytes) else job
    info = WorkerInfo(id=lane, num_workers=lanes, dataset=loaded.dataset)
    set_worker_info(info)
    return Fetcher(loaded, info)


def _exit_with_parent(parent_id: int) -> None:
    """A worker that is stuck in a sample would not notice that its pipe has closed."""
    parent: Any = multiprocessing.parent_process()
    while parent.is_alive() and os.getppid() == parent_id:
        parent.join(_ORPHAN_CHECK_SECONDS)
    os._exit(1)
