"""Datasets that are read sample by sample: from memory, after a wait, or by decoding."""

import io
import time
from typing import Annotated, TypedDict

import numpy as np
from paddle import Tensor
from PIL import Image

from paddle_collate import Collator, Pad

from .data import (
    Cycled,
    floats,
    jpegs,
    labelled,
    lists,
    pad_text,
    pixels,
    rng,
    stack_dicts,
    stack_pairs,
    token_dicts,
)
from .peers import by_sample


class Text(TypedDict):
    ids: Annotated[Tensor, Pad()]
    label: Tensor


def feature_rows(workers, batches=400):
    return by_sample(Cycled(labelled(4096, floats, 32), 256 * batches), 256, workers, stack_pairs)


def tokens(workers):
    return by_sample(Cycled(token_dicts(2048, 128), 64 * 400), 64, workers, stack_dicts)


def padded_text(workers):
    samples = [{"ids": row, "label": 1} for row in lists(2048, 16, 256)]
    return by_sample(Cycled(samples, 64 * 400), 64, workers, pad_text, Collator(Text))


def small_images(workers):
    dataset = Cycled(labelled(4096, pixels, 3, 32, 32), 128 * 400)
    return by_sample(dataset, 128, workers, stack_pairs)


def large_images(workers):
    dataset = Cycled(labelled(256, floats, 3, 224, 224), 32 * 40)
    return by_sample(dataset, 32, workers, stack_pairs, deepest=8)


class Waiting(Cycled):
    """Sleeping stands for a slow disk or network, and lets two cores stand for many."""

    def __init__(self, seconds):
        super().__init__(labelled(1024, floats, 32), len(seconds))
        self.seconds = seconds.tolist()

    def __getitem__(self, index):
        time.sleep(self.seconds[index])
        return super().__getitem__(index)


def uneven(share, longest):
    """That `share` of the samples take `longest` seconds, and the others a millisecond."""
    return by_sample(Waiting(np.where(rng.random(4096) < share, longest, 0.001)), 4, 8, stack_pairs)


def waiting_on_io():
    return by_sample(Waiting(np.full(8192, 0.002)), 16, 32, stack_pairs)


class Jpegs(Cycled):
    def __getitem__(self, index):
        return np.array(Image.open(io.BytesIO(super().__getitem__(index)))), index % 10


def decoding():
    return by_sample(Jpegs(jpegs(64), 2048), 32, 2, stack_pairs, deepest=16)
