"""Datasets and helpers that the loader's tests share."""

import itertools
import random

import numpy as np
import paddle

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
