"""Whole epochs of DataLoader beside Paddle's, torch's and SPDL's, each on a new loader."""

import functools
import statistics
import time
from typing import TypedDict

import numpy as np
import paddle
import torch
from paddle import Tensor
from paddle.io.dataloader.collate import default_collate_fn as paddle_collate_fn

from paddle_collate import Collator, DataLoader

from .data import floats, labelled, pixels, ragged, token_dicts
from .feeding import Text, pad_text
from .harness import Table, drain, duration, race
from .steps import Cycled, Spdl

PEERS = {
    "over Paddle and torch": ["Paddle", "torch"],
    "over all three": ["Paddle", "torch", "SPDL"],
}

COLUMNS = ["ours", "Paddle", "torch", "SPDL"]


class Tokens(TypedDict):
    ids: Tensor
    mask: Tensor
    label: Tensor


def stack_pairs(samples):
    return np.stack([s[0] for s in samples]), np.array([s[1] for s in samples])


def stack_tokens(samples):
    batch = {key: np.stack([s[key] for s in samples]) for key in ("ids", "mask")}
    return {**batch, "label": np.array([s["label"] for s in samples])}


def race_epochs(dataset, size, workers, ours, theirs, rounds=3):
    """`ours` maps a label to a collate function; the peers all use `theirs`."""
    options = {"batch_size": size, "num_workers": workers}
    contestants = {
        label: lambda fn=fn, kind=kind: drain(
            DataLoader(dataset, collate_fn=fn, worker_type=kind, **options)
        )
        for label, fn in ours.items()
        for kind in ["thread" if "threads" in label else "process"]
    }
    contestants |= {
        "Paddle": lambda: drain(paddle.io.DataLoader(dataset, collate_fn=theirs, **options)),
        "torch": lambda: drain(torch.utils.data.DataLoader(dataset, collate_fn=theirs, **options)),
        "SPDL": lambda: drain(Spdl(dataset, size, workers, theirs or paddle_collate_fn)),
    }
    times = race(contestants, rounds, 0)
    return {label: {**times, "ours": times[label]} for label in ours}


def epochs(workers):
    table = Table(COLUMNS, PEERS)
    pair = Collator(tuple[Tensor, Tensor])
    text = [{"ids": row.tolist(), "label": 1} for row in ragged(2048, 16, 256)]
    cases = {
        "feature rows": (labelled(4096, floats, 32), 256, 800, pair, stack_pairs),
        "token dicts": (token_dicts(2048, 128), 64, 800, Collator(Tokens), stack_tokens),
        "padded text": (text, 64, 800, Collator(Text), pad_text),
        "small images": (labelled(4096, pixels, 3, 32, 32), 128, 800, pair, stack_pairs),
        "224×224 images": (labelled(256, floats, 3, 224, 224), 32, 60, pair, stack_pairs),
    }
    for case, (samples, size, batches, collator, by_hand) in cases.items():
        dataset = Cycled(samples, size * batches)
        if by_hand is pad_text:  # no default can pad
            both = {"Collator": collator, "custom": by_hand}
            rows = race_epochs(dataset, size, workers, both, by_hand)
        else:
            rows = race_epochs(
                dataset, size, workers, {"default": None, "Collator": collator}, None
            )
            custom = {"custom": by_hand}
            if workers and "224" in case:  # threads need no copy into shared memory
                custom["custom, threads"] = by_hand
            rows |= race_epochs(dataset, size, workers, custom, by_hand)
        for label, times in rows.items():
            table.add(f"{case}, {label}", times)
    return table


def no_workers():
    return epochs(0)


def two_workers():
    return epochs(2)


def restart():
    """The wait for the first batch of a later epoch, with persistent workers."""
    dataset = Cycled(labelled(4096, floats, 32), 4096)
    loader = DataLoader(dataset, batch_size=256, num_workers=2, persistent_workers=True)
    waits = []
    for _ in range(50):
        start = time.perf_counter()
        batches = iter(loader)
        next(batches)
        waits.append(time.perf_counter() - start)
        drain(batches)
    return f"A persistent epoch gives its first batch after {duration(statistics.median(waits))}."


def seeding():
    """What `seed=` costs; a seed makes every batch reseed the three global generators."""
    table = Table(["ours", "without a seed"], {"speed-up": ["without a seed"]})
    cases = {
        "feature rows": (labelled(4096, floats, 32), 256, 800),
        "224×224 images": (labelled(256, floats, 3, 224, 224), 32, 60),
    }
    for case, (samples, size, batches) in cases.items():
        data = Cycled(samples, size * batches)
        for workers in (0, 2):
            new = functools.partial(DataLoader, data, batch_size=size, num_workers=workers)
            contestants = {
                "ours": lambda new=new: drain(new(seed=0)),
                "without a seed": lambda new=new: drain(new()),
            }
            table.add(f"{case}, {workers} workers", race(contestants, 7))
    return table
