"""The loader never hangs, and says what went wrong."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path

import numpy as np
import pytest

from paddle_collate import DataLoader, default_collate_fn
from support import Made, Stream, eventually, linux_only, refusal, resources, script, told

WORKERS = pytest.mark.parametrize("workers", [0, 2])


class NeedsArguments(Exception):
    def __init__(self, path, line):
        super().__init__(f"bad {path}:{line}")
        self.line = line


class HoldsLock(Exception):
    def __init__(self):
        super().__init__("bad lock")
        self.lock = threading.Lock()


ERRORS = [
    lambda: KeyError("bad key"),
    lambda: OSError(2, "No such file", "a.jpg"),
    lambda: json.JSONDecodeError("bad", "{", 0),
    lambda: NeedsArguments("a", 3),
    HoldsLock,
]


def failing_at(bad, action):
    return lambda value: action() if bad in np.atleast_1d(value) else value


def throw(error):
    raise error


def received_before(error_class, loader, match=None):
    received = []
    with pytest.raises(error_class, match=match) as caught:
        for batch in loader:
            received += np.ravel(batch).tolist()
    return received, caught.value


@WORKERS
@pytest.mark.parametrize("where", ["dataset", "stream", "collate"])
@pytest.mark.parametrize("error", ERRORS)
def test_an_exception_comes_at_the_for_line_after_the_earlier_batches(
    new_loader, workers, where, error
):
    error = error()
    act = failing_at(45, lambda: throw(error))
    dataset = {"dataset": Made(99, act), "stream": Stream(lambda: map(act, range(99)))}.get(where)
    collate = act if where == "collate" else None
    workers = min(workers, 1) if where == "stream" else workers
    loader = new_loader(
        range(99) if collate else dataset, batch_size=2, collate_fn=collate, num_workers=workers
    )
    received, caught = received_before(type(error), loader)
    assert received == list(range(44)) and str(caught) == str(error)
    assert "45" in told(caught)
    assert "in throw" in "".join(traceback.format_exception(caught))


def test_an_exception_of_a_local_class_is_still_readable():
    class Local(Exception):
        pass

    loader = DataLoader(Made(2, lambda i: throw(Local("the cause"))), num_workers=1)
    received_before(RuntimeError, loader, "Local: the cause")


@WORKERS
def test_an_iterator_that_failed_does_not_report_a_normal_end(new_loader, workers):
    data = Made(99, failing_at(50, lambda: throw(OSError("cannot read threads/50.json"))))
    batches = iter(new_loader(data, num_workers=workers))
    received_before(OSError, batches)
    received_before(RuntimeError, batches, "ended in an error")


def test_a_failing_init_function(
    new_loader,
):
    init = failing_at(1, lambda: throw(OSError("no device")))
    loader = new_loader(range(9), num_workers=2, worker_init_fn=init)
    assert received_before(OSError, loader, "no device")[0] == [0]


@WORKERS
def test_a_failing_sampler(new_loader, workers):
    class Sampler:
        def __iter__(self):
            yield from ([0], [1])
            raise LookupError

    loader = new_loader(range(9), batch_sampler=Sampler(), num_workers=workers)
    assert received_before(LookupError, loader)[0] == [0, 1]


@WORKERS
@pytest.mark.parametrize("collate", [None, lambda samples: default_collate_fn(samples[::-1])])
def test_a_collate_error_gives_the_dataset_index(new_loader, workers, collate):
    data = Made(100, lambda i: {"x": np.ones(3 if i == 73 else 2)})
    options = {"batch_size": 10, "shuffle": True, "collate_fn": collate, "num_workers": workers}
    error = refusal(list, new_loader(data, **options))
    assert (error.path, error.index) == (("x",), 73) and "dataset index 73" in str(error)


@WORKERS
@pytest.mark.parametrize("seed", [None, 1])
@pytest.mark.parametrize("bad", [1, 200])
@pytest.mark.parametrize("stop", [StopIteration, GeneratorExit])
def test_nothing_passes_for_the_epochs_end(new_loader, workers, seed, bad, stop):
    data = Made(300, failing_at(bad, lambda: throw(stop())))
    loader = new_loader(data, num_workers=workers, seed=seed)
    received_before(RuntimeError, loader, f"{stop.__name__} .* index {bad}")


@WORKERS
def test_nor_does_it_in_a_stream_or_a_collate_function(new_loader, workers):
    act = failing_at(5, lambda: throw(GeneratorExit()))
    loader = new_loader(Stream(lambda: map(act, range(9))), num_workers=min(workers, 1))
    received_before(RuntimeError, loader, "GeneratorExit .* index 5")
    loader = new_loader(range(9), collate_fn=act, num_workers=workers)
    received_before(RuntimeError, loader, "GeneratorExit .* index 5")


def test_a_batch_that_cannot_be_pickled():
    loader = DataLoader([1], collate_fn=lambda _: threading.Lock(), num_workers=2)
    received_before(TypeError, loader, "cannot be pickled")


@linux_only
@pytest.mark.parametrize(
    ("die", "cause"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), r"signal 9 \(SIGKILL\)"),
        (lambda: os._exit(3), "code 3"),
        (lambda: sys.exit(0), "code 0"),
    ],
)
def test_a_dead_worker_is_named_even_while_another_is_stuck(die, cause):
    before = resources()
    data = Made(9, lambda i: die() if i else time.sleep(999))
    received_before(RuntimeError, DataLoader(data, num_workers=2), f"worker 1 .*{cause}.*index 1")
    assert resources() == before


@pytest.mark.parametrize("seed", [None, 1])
def test_a_stuck_sample_times_out(new_loader, seed):
    release = threading.Event()
    data = Made(9, failing_at(2, release.wait))
    loader = new_loader(data, num_workers=2, timeout=1, seed=seed)
    assert received_before(TimeoutError, loader, "timeout=1 .* index 2")[0] == [0, 1]
    release.set()
    eventually(lambda: not any("DataLoader" in thread.name for thread in threading.enumerate()))


@linux_only
def test_a_worker_that_stops_halfway_through_a_message_times_out():
    def stop_soon(_):
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGSTOP]).start()
        return np.zeros(1 << 20)

    batches = iter(
        DataLoader(Made(1, stop_soon), num_workers=1, timeout=1, use_shared_memory=False)
    )
    (worker,) = multiprocessing.active_children()
    eventually(lambda: ") T" in Path(f"/proc/{worker.pid}/stat").read_text())
    received_before(TimeoutError, batches, "index 0")


STUCK = """
    import os, sys, time
    import numpy as np
    from paddle_collate import DataLoader

    class Data:
        def __len__(self):
            return 9

        def __getitem__(self, index):
            if index >= 2:
                os.write(1, b"%d\\n" % os.getpid())
                time.sleep(999)
            return np.zeros(100_000)

    kept = list(DataLoader(Data(), num_workers=int(sys.argv[1]), worker_type=sys.argv[2]))
"""


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


@linux_only
@pytest.mark.parametrize("kind", ["process", "thread"])
@pytest.mark.parametrize(("workers", "sign"), [(0, "SIGINT"), (2, "SIGINT"), (2, "SIGKILL")])
def test_ctrl_c_or_a_killed_parent_leaves_nothing(workers, sign, kind, tmp_path):
    files = set(os.listdir("/dev/shm"))
    with subprocess.Popen(
        [*script(tmp_path, STUCK), str(workers), kind],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as parent:
        pids = [int(parent.stdout.readline()) for _ in range(max(workers, 1))]
        (os.killpg if sign == "SIGINT" else os.kill)(parent.pid, getattr(signal, sign))
        try:
            errors = parent.communicate(timeout=60)[1]
        finally:
            parent.kill()
    assert errors.count(b"KeyboardInterrupt") == (sign == "SIGINT")
    eventually(lambda: all(map(is_gone, pids)))
    # Paddle names its files by process id, and another run on this machine may be making some.
    own = tuple(f"paddle_{pid}_" for pid in (parent.pid, *pids))
    new = set(os.listdir("/dev/shm")) - files
    assert not [name for name in new if name.startswith(own) or not name.startswith("paddle_")]


@pytest.mark.parametrize(
    ("data", "change"),
    [
        ([{"x": np.ones(n)} for n in (2, 1, 1, 1)], lambda samples: [{**s} for s in samples[::-1]]),
        ([1, 2, 3, None], lambda samples: [None if s == 1 else 5 for s in samples]),
    ],
)
def test_a_function_that_makes_new_samples_gets_no_wrong_index(data, change):
    loader = DataLoader(data, batch_size=4, collate_fn=lambda s: default_collate_fn(change(s)))
    error = refusal(list, loader)
    assert error.index is None and "indices 0, 1, 2, 3" in told(error)
