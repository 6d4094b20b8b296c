"""Datasets and helpers that the loader's tests share."""

import contextlib
import itertools
import json
import random

import numpy as np
import paddle
import pytest
from paddle.io import DistributedBatchSampler

from paddle_collate import DataLoader
from support import Made, share_of


def draw(index):
    return index, random.random(), np.random.rand(), paddle.rand([1]).item()


def loader_of(dataset=None, **options):
    options = {"collate_fn": list, **options}
    if "batch_sampler" not in options:
        options.setdefault("batch_size", 3)
    return DataLoader(Made(20, draw) if dataset is None else dataset, **options)


def epochs(loader, count=3):
    return [list(loader) for _ in range(count)]


def indices(epoch):
    return [sample[0] for batch in epoch for sample in batch]


def stopped(loader, taken=2):
    list(itertools.islice(loader, taken))
    return loader.state_dict()


class Counting(paddle.io.IterableDataset):
    """Keeps its own position, and shifts its samples by its own epoch."""

    def __init__(self):
        self.state = {"epoch": 0, "position": 0}

    def __iter__(self):
        for value in share_of(range(20))[self.state["position"] :]:
            self.state["position"] += 1
            yield draw(100 * self.state["epoch"] + value)
        self.state = {"epoch": self.state["epoch"] + 1, "position": 0}

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.state = state


class Restarting(paddle.io.IterableDataset):
    """Begins anew in each epoch, unless it has just been given a state."""

    def __init__(self, length=20):
        self.length, self.position, self.skip = length, 0, 0

    def __iter__(self):
        self.position, self.skip = self.skip, 0
        for value in share_of(range(self.length))[self.position :]:
            self.position += 1
            yield draw(value)

    def state_dict(self):
        return {"position": self.position}

    def load_state_dict(self, state):
        self.skip = state["position"]


def hugging_face(length=1000, shards=4, **columns):
    datasets = pytest.importorskip("datasets")
    rows = datasets.Dataset.from_dict({"x": range(length), **columns})
    return rows.to_iterable_dataset(num_shards=shards)


def xs(samples):
    return [sample["x"] for sample in samples]


class Wrapped(paddle.io.IterableDataset):
    def __init__(self, inner):
        self.inner = inner

    def __iter__(self):
        yield from self.inner

    def state_dict(self):
        return self.inner.state_dict()

    def load_state_dict(self, state):
        self.inner.load_state_dict(state)


@contextlib.contextmanager
def as_rank(rank, ranks):
    """Has Paddle read its rank anew from the variables that its launcher sets."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PADDLE_TRAINER_ID", str(rank))
        patch.setenv("PADDLE_TRAINERS_NUM", str(ranks))
        patch.setattr(paddle.distributed.parallel, "_global_parallel_env", None)
        yield


def through_json(state):
    return json.loads(json.dumps(state))


class Lazy:
    def __iter__(self):
        return ([np.random.randint(20), random.randrange(20)] for _ in range(7))


def distributed(rank=1):
    return DistributedBatchSampler(range(20), 2, num_replicas=2, rank=rank, shuffle=True)


class InPlace:
    """Shuffles its own list by epoch, as the samplers of PaddleOCR and PaddleClas do."""

    def __init__(self):
        self.batches, self.epoch = [[i, i + 10] for i in range(10)], 0

    def __iter__(self):
        random.seed(self.epoch)
        self.epoch += 1
        random.shuffle(self.batches)
        yield from self.batches

    def __len__(self):
        return 10


def firsts(samples):
    return indices([samples])
