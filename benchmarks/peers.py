"""What the training workloads share."""

import logging
from typing import NamedTuple

import numpy as np
import paddle
import spdl.dataloader

logging.getLogger("spdl").setLevel(logging.WARNING)


class Workload(NamedTuple):
    loaders: dict  # by contestant; iterating one gives an epoch of Paddle Tensors
    step: object


class Cycled(paddle.io.Dataset):
    def __init__(self, samples, length):
        self.samples, self.length = samples, length

    def __getitem__(self, index):
        return self.samples[index % len(self.samples)]

    def __len__(self):
        return self.length


class Spdl:
    """A task per batch, which is SPDL's fastest use. No workers means one thread."""

    def __init__(self, dataset, size, workers, collate):
        starts = range(0, len(dataset), size)
        self.tasks = [range(start, min(start + size, len(dataset))) for start in starts]
        self.dataset, self.threads, self.collate = dataset, max(workers, 1), collate

    def __iter__(self):
        options = {"num_threads": self.threads, "output_order": "input"}
        return iter(spdl.dataloader.DataLoader(self.tasks, preprocessor=self.load, **options))

    def load(self, indices):
        if hasattr(self.dataset, "__getitems__"):
            return self.collate(self.dataset.__getitems__(list(indices)))
        return self.collate([self.dataset[i] for i in indices])


def listed(samples):
    return Cycled(samples, len(samples))


def to_paddle(batch):
    """A peer's batch as Paddle Tensors, without a copy."""
    if isinstance(batch, dict):
        return {key: to_paddle(value) for key, value in batch.items()}
    if isinstance(batch, (list, tuple)):
        return list(map(to_paddle, batch))
    return paddle.Tensor(np.asarray(batch), paddle.CPUPlace(), False, True)


def as_tensors(collate):
    return lambda samples: to_paddle(collate(samples))


def classifier_step(network, pool=lambda logits: logits):
    optimizer = paddle.optimizer.SGD(0.01, parameters=network.parameters())

    def step(batch):
        inputs, labels = batch
        paddle.nn.functional.cross_entropy(pool(network(inputs)), labels).backward()
        optimizer.step()
        optimizer.clear_grad()

    return step
