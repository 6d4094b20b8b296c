"""Helpers that several test modules share."""

import copy
import dataclasses
import gc
import importlib.metadata
import multiprocessing
import os
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import numpy as np
import paddle
import pytest

from paddle_collate import CollateError, DataLoader

ROOT = Path(__file__).parent.parent
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def datasets_shuffles_by_shards():
    """In 5.0, a shuffled stream has one shard and another order, and fails after `take`."""
    return tuple(map(int, importlib.metadata.version("datasets").split(".")[:2])) >= (5, 1)


def plain(value):
    """Values, dtypes and classes in a form that compares with ==."""
    if isinstance(value, paddle.Tensor):
        exact = value.astype("float32") if value.dtype == paddle.bfloat16 else value
        return "Tensor", str(value.dtype), list(value.shape), exact.numpy().tolist()
    if isinstance(value, np.ndarray):
        return type(value), value.dtype, value.shape, value.tolist()
    if isinstance(value, dict):
        return type(value), [(key, plain(part)) for key, part in value.items()]
    if isinstance(value, (list, tuple)):
        return list if isinstance(value, list) else type(value), [plain(part) for part in value]
    if dataclasses.is_dataclass(value):
        return type(value), [plain(getattr(value, f.name)) for f in dataclasses.fields(value)]
    return type(value), value


def assert_same(actual, expected):
    assert plain(actual) == plain(expected)


def refusal(function, *arguments, **options):
    with pytest.raises(CollateError) as caught:
        function(*arguments, **options)
    return caught.value


def outcome(dataset, collate):
    """An epoch's batches, or its error."""
    loader = DataLoader(
        dataset,
        batch_size=3,
        shuffle=len(dataset) > 0,
        seed=0,
        collate_fn=collate,
        as_tensors=False,
    )
    try:
        return plain(list(loader))
    except CollateError as error:
        return type(error), str(error), error.index


def with_odd(usual, odd, position, count=300):
    samples = [copy.deepcopy(usual) for _ in range(count)]
    samples[position] = odd
    return samples


def script(folder, source):
    path = folder / "script.py"
    path.write_text(textwrap.dedent(source), encoding="utf-8")
    return [sys.executable, "-W", "ignore:No ccache found", str(path)]


def run(command, *, status=0, **options):
    command = list(map(str, command))
    result = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def eventually(condition):
    """The bound only keeps a failing test from hanging."""
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("the condition never held")


def resources():
    gc.collect()
    descriptors = len(os.listdir("/proc/self/fd"))
    return descriptors, threading.active_count(), len(multiprocessing.active_children())


def shared_blocks():
    lines = Path("/proc/self/maps").read_text().splitlines()
    return len({line.split()[4] for line in lines if "memfd:paddle-collate" in line})  # by inode


class Made(paddle.io.Dataset):
    """A dataset of `make(index)`."""

    def __init__(self, length, make):
        self.length, self.make = length, make

    def __getitem__(self, index):
        return self.make(index)

    def __len__(self):
        return self.length


class Stream(paddle.io.IterableDataset):
    """A stream of what `make()` yields."""

    def __init__(self, make):
        self.make = make

    def __iter__(self):
        return iter(self.make())


def share_of(values):
    info = paddle.io.get_worker_info()
    return values if info is None else values[info.id :: info.num_workers]


def flat(batches):
    return [value for batch in batches for value in np.asarray(batch).tolist()]


def told(error):
    """An error's message with its notes."""
    return " ".join([str(error), *getattr(error, "__notes__", ())])
