"""Runs each rank of a program in a process group of its own, with a time limit.

Importing Paddle takes seconds, so one server imports it and forks for every run. It is not
multiprocessing's forkserver, because other tests share that one and its preloaded modules.
"""

import contextlib
import functools
import gc
import importlib
import multiprocessing
import os
import pickle
import random
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import NamedTuple

import numpy as np
import paddle

from gallery import indexed, libraries, streams  # noqa: F401 (they register their programs)
from gallery.program import PROGRAMS
from gallery.stock import StockLoader
from paddle_collate import DataLoader
from support import told

# A run takes a fraction of a second. The limit only turns a hang into a failure.
LIMIT = 30


class Outcome(NamedTuple):
    """What one rank saw. With neither passes nor an error, it hung or died."""

    passes: list | None = None
    error: str | None = None
    details: str = ""


class Server:
    def __init__(self, folder):
        environment = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
            "HF_HOME": str(folder / "hugging-face"),
            "HF_HUB_OFFLINE": "1",
            "NO_ALBUMENTATIONS_UPDATE": "1",
        }
        # Setting it would switch off the library's own care after a fork.
        environment.pop("TOKENIZERS_PARALLELISM", None)
        self.process = subprocess.Popen(
            [sys.executable, "-W", "ignore", "-c", f"import {__name__}; {__name__}.serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=folder,
            env=environment,
        )
        self.asked = 0

    def run(self, name, loader, ranks, options):
        """Each rank's outcome, under the "stock" loader or "ours"."""
        self.asked += 1
        pickle.dump((self.asked, name, loader, ranks, options), self.process.stdin)
        self.process.stdin.flush()
        # A test that was interrupted has left its answer unread.
        while True:
            number, outcomes = pickle.load(self.process.stdout)
            if number == self.asked:
                return outcomes

    def close(self):
        self.process.communicate()


def serve():
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    importlib.import_module("paddle.incubate.multiprocessing")
    while requests.peek(1):
        number, name, loader, ranks, options = pickle.load(requests)
        for module in PROGRAMS[name].needs:
            importlib.import_module(module)
        gc.freeze()  # so that no run spends its time on Paddle's objects
        pickle.dump((number, run_ranks(name, loader, ranks, options)), answers)
        answers.flush()


def run_ranks(name, loader, ranks, options):
    context, deadline, runs = multiprocessing.get_context("fork"), time.monotonic() + LIMIT, []
    with contextlib.ExitStack() as stack:
        for rank in range(ranks):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=Path.cwd())))
            (folder / "output").touch()
            (folder / "workers").mkdir()
            receiver, sender = context.Pipe(duplex=False)
            arguments = (sender, folder, name, loader, rank, ranks, options)
            process = context.Process(target=run_rank, args=arguments)
            process.start()
            os.setpgid(process.pid, process.pid)
            stack.callback(end_group, process, folder)
            stack.enter_context(receiver)
            sender.close()
            runs.append((receiver, folder))
        return [outcome_of(receiver, folder, deadline) for receiver, folder in runs]


def end_group(process, folder):
    """Paddle's loader may leave its workers running, and their files in shared memory."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.join()
    for worker in (folder / "workers").iterdir():
        for path in Path("/dev/shm").glob(f"paddle_{worker.name}_*"):
            path.unlink(missing_ok=True)


def outcome_of(receiver, folder, deadline):
    try:
        answered = receiver.poll(max(deadline - time.monotonic(), 0))
        outcome = receiver.recv() if answered else Outcome(details=f"hung for {LIMIT} seconds")
    except EOFError:
        outcome = Outcome(details="died")
    output = (folder / "output").read_text(errors="replace")
    return outcome._replace(details=f"{outcome.details}\n{output}")


def run_rank(sender, folder, name, loader, rank, ranks, options):
    os.setpgid(0, 0)  # the server does it too, since either may come first
    signal.alarm(2 * LIMIT)  # in case the server is killed
    os.register_at_fork(after_in_child=lambda: (folder / "workers" / str(os.getpid())).touch())
    os.chdir(folder)
    for descriptor in (1, 2):
        os.dup2(os.open("output", os.O_WRONLY | os.O_APPEND), descriptor)
    multiprocessing.set_start_method("fork", force=True)
    os.environ.update(PADDLE_TRAINER_ID=str(rank), PADDLE_TRAINERS_NUM=str(ranks))
    # Ranks begin with different random numbers, as real ones do, but with the same in every run.
    for seed in (random.seed, np.random.seed, paddle.seed):
        seed(1000 + rank)
    try:
        # Paddle keeps what it first read from those variables, so the server must not have asked.
        assert (paddle.distributed.get_rank(), paddle.distributed.get_world_size()) == (rank, ranks)
        make = functools.partial({"stock": StockLoader, "ours": DataLoader}[loader], **options)
        outcome = Outcome(list(PROGRAMS[name].main(make)))
        gc.collect()  # a loader must not hang when it is dropped, either
    except Exception as error:
        outcome = Outcome(error=told(error), details=traceback.format_exc())
    sender.send(outcome)
    os._exit(0)
