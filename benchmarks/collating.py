"""default_collate_fn and decollate_batch beside Paddle's, torch's and MONAI's."""

import monai.data
import numpy as np
import paddle
import torch
from paddle.io.dataloader.collate import default_collate_fn as paddle_collate_fn

from paddle_collate import decollate_batch, default_collate_fn

from .data import floats, ids, labelled, pixels, rng, token_dicts
from .harness import Table, race


def converted(value, convert):
    if isinstance(value, dict):
        return {key: converted(part, convert) for key, part in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)(converted(part, convert) for part in value)
    return convert(value) if isinstance(value, np.ndarray) else value


def race_collate(samples, tensors=False):
    ours = converted(samples, paddle.to_tensor) if tensors else samples
    theirs = converted(samples, torch.tensor) if tensors else samples
    contestants = {
        "ours": lambda: default_collate_fn(ours),
        "Paddle": lambda: paddle_collate_fn(ours),
        "torch": lambda: torch.utils.data.default_collate(theirs),
    }
    first = samples[0][0] if isinstance(samples[0], tuple) else samples[0]
    if getattr(first, "nbytes", 0) * len(samples) > 10e6:
        source = np.ones(first.nbytes * len(samples), np.uint8)
        target = source.copy()
        contestants["memory copy"] = lambda: np.copyto(target, source)
    return race(contestants)


def race_decollate(batch):
    ours, theirs = converted(batch, paddle.to_tensor), converted(batch, torch.tensor)
    return race(
        {"ours": lambda: decollate_batch(ours), "MONAI": lambda: monai.data.decollate_batch(theirs)}
    )


def nested(i):
    meta = {"id": i, "scale": 0.5, "path": f"{i}.jpg"}
    return {"image": pixels(3, 16, 16), "target": {"box": floats(4), "label": i}, "meta": meta}


def wide(count):
    keys = [f"column_{j}" for j in range(64)]
    return [
        {key: i + j if j % 2 else rng.random() for j, key in enumerate(keys)} for i in range(count)
    ]


def collate():
    table = Table(["ours", "Paddle", "torch", "memory copy"], {"speed-up": ["Paddle", "torch"]})
    cases = {
        "feature rows, 256 × 32": [floats(32) for _ in range(256)],
        "image and label, 128 × 3×32×32 uint8": labelled(128, pixels, 3, 32, 32),
        "image and label, 50 MB": labelled(84, floats, 3, 224, 224),
        "token dicts of arrays, 64 × 128": token_dicts(64, 128),
        "token dicts of lists, 64 × 128": token_dicts(64, 128, np.ndarray.tolist),
        "nested dicts, 64": [nested(i) for i in range(64)],
        "wide dicts, 256 × 64 numbers": wide(256),
        "lists of ints, 256 × 32": [ids(32).tolist() for _ in range(256)],
        "batch of 4, features and label": labelled(4, floats, 32),
    }
    for case, samples in cases.items():
        table.add(case, race_collate(samples))
    table.add("small Tensors, 64 × 32", race_collate([floats(32) for _ in range(64)], True))
    table.add("large Tensors, 50 MB", race_collate([floats(3, 224, 224) for _ in range(84)], True))
    return table


def decollate():
    table = Table(["ours", "MONAI"], {"speed-up": ["MONAI"]})
    cases = {
        "one Tensor, 64 × 10": floats(64, 10),
        "labels, 256": ids(256),
        "image and label, 128": [floats(128, 3, 32, 32), ids(128)],
        "predictions, 64": {
            "logits": floats(64, 10),
            "label": ids(64),
            "path": [f"{i}.jpg" for i in range(64)],
            "loss": 0.5,
        },
        "nested dicts, 64": default_collate_fn([nested(i) for i in range(64)]),
        "volumes, 4 × 1×96×96×96": {"image": floats(4, 1, 96, 96, 96), "score": floats(4)},
    }
    for case, batch in cases.items():
        table.add(case, race_decollate(batch))
    return table
