"""What the training workloads share."""

from typing import NamedTuple

import numpy as np
import paddle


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
