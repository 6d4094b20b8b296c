"""What runs in a worker process."""

from __future__ import annotations

import contextlib
import gc
import multiprocessing
import os
import pickle
import signal
import socket
import threading
from typing import NamedTuple

from ...._compat.paddle import current_place, paddle
from ...._devices import cpu, is_cpu
from ...._memory import source
from ...messages import Assignment, WorkerContext
from ...readers.base import Reader
from ..base import reader_for
from .blocks import SharedBlock
from .failures import Failure, carried
from .inheritance import limit_thread_pools, reopen
from .transport import Pipe, Request, Sender

_ORPHAN_CHECK_SECONDS = 0.25


class WorkerArgs(NamedTuple):
    """What a worker starts with."""

    context: WorkerContext
    pipe: Pipe
    channel: socket.socket | None
    reader: Reader | None  # None if its job comes pickled, as the first message
    blocks: list[SharedBlock]
    file_offsets: dict[int, int]


def serve(args: WorkerArgs) -> None:
    """Answer tasks until the loader hangs up."""
    gc.freeze()  # a collection would copy every page that was inherited
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the loader's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, args=(os.getppid(),), daemon=True).start()
    if args.channel:
        args.channel.setblocking(False)  # if it is full, the pipe will do
    sender = Sender(args.pipe, args.channel, args.blocks)
    source.take = sender.take
    with contextlib.suppress(EOFError, ConnectionError):
        _answer(args, sender, args.reader or args.pipe.recv_bytes())


def _answer(args: WorkerArgs, sender: Sender, given: Reader | bytes) -> None:
    reader: Reader | None = None
    failure: Failure | None = None
    while True:
        request = Request.unpack(args.pipe.recv_bytes())
        if request.returns:
            sender.take_back(request.returns)
        try:
            if isinstance(request.work, Assignment):
                reader = reader or _set_up(args, given)
                reader.begin(request.work)
                continue
            worker = args.context.worker
            pickled = _pack(
                sender, failure or (reader and carried(reader.load(request.work), worker))
            )
        except SystemExit:
            raise
        except BaseException as error:
            if isinstance(request.work, Assignment):
                failure = Failure.of(error, args.context.worker)  # the answer to every task
                continue
            pickled = sender.pack(Failure.of(error, args.context.worker))
        sender.send(pickled)


def _pack(sender: Sender, outcome: object) -> memoryview:
    try:
        return sender.pack(outcome)
    except Exception as error:
        raise TypeError(
            f"a batch cannot be pickled, so it cannot leave its worker: {error}. "
            'Return only what pickles, or pass worker_type="thread" or num_workers=0.'
        ) from error


def _set_up(args: WorkerArgs, given: Reader | bytes) -> Reader:
    reopen(args.file_offsets)
    if not paddle().in_dynamic_mode():
        paddle().disable_static()
    if not is_cpu(current_place()):  # a forked process cannot use its parent's device
        paddle().set_device("cpu")
    if isinstance(given, bytes):
        given = reader_for(pickle.loads(given), args.context, cpu())
    limit_thread_pools()
    return given


def _exit_with_parent(parent_id: int) -> None:
    """A worker that is stuck in a sample would not notice that its pipe has closed."""
    parent = multiprocessing.parent_process()
    while parent and parent.is_alive() and os.getppid() == parent_id:
        parent.join(_ORPHAN_CHECK_SECONDS)
    os._exit(1)
