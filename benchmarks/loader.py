"""Whole epochs of DataLoader beside Paddle's, torch's and SPDL's, each on a new loader."""

import functools
import io
import logging
import statistics
import time
from typing import Annotated, TypedDict

import numpy as np
import paddle
import spdl.dataloader
import torch
from paddle import Tensor
from paddle.io.dataloader.collate import default_collate_fn as paddle_collate_fn
from PIL import Image

from paddle_collate import Collator, DataLoader, Pad

from .data import floats, labelled, pad_loop, pixels, ragged, token_dicts
from .harness import Table, duration, race
from .steps import Cycled

PEERS = {
    "over Paddle and torch": ["Paddle", "torch"],
    "over all three": ["Paddle", "torch", "SPDL"],
}
logging.getLogger("spdl").setLevel(logging.WARNING)

COLUMNS = ["ours", "Paddle", "torch", "SPDL"]


class Jpegs(Cycled):
    def __getitem__(self, index):
        return np.asarray(Image.open(io.BytesIO(super().__getitem__(index)))), index


class Tokens(TypedDict):
    ids: Tensor
    mask: Tensor
    label: Tensor


class Text(TypedDict):
    ids: Annotated[Tensor, Pad()]
    label: Tensor


def stack_pairs(samples):
    return np.stack([s[0] for s in samples]), np.array([s[1] for s in samples])


def stack_tokens(samples):
    batch = {key: np.stack([s[key] for s in samples]) for key in ("ids", "mask")}
    return {**batch, "label": np.array([s["label"] for s in samples])}


def pad_text(samples):
    ids = pad_loop([s["ids"] for s in samples], np.int64)
    return {"ids": ids, "label": np.array([s["label"] for s in samples])}


def drain(loader):
    for _ in loader:
        pass


def spdl_loader(dataset, size, workers, collate):
    """A task per batch, which is SPDL's fastest use. No workers means one thread."""
    return spdl.dataloader.DataLoader(
        [range(start, min(start + size, len(dataset))) for start in range(0, len(dataset), size)],
        preprocessor=lambda indices: (collate or paddle_collate_fn)([dataset[i] for i in indices]),
        num_threads=max(workers, 1),
        output_order="input",
    )


def race_epochs(dataset, size, workers, ours, theirs, rounds=3):
    """`ours` maps a label to a collate function; the peers all use `theirs`."""
    options = {"batch_size": size, "num_workers": workers}
    contestants = {
        label: lambda fn=fn: drain(DataLoader(dataset, collate_fn=fn, **options))
        for label, fn in ours.items()
    }
    contestants |= {
        "Paddle": lambda: drain(paddle.io.DataLoader(dataset, collate_fn=theirs, **options)),
        "torch": lambda: drain(torch.utils.data.DataLoader(dataset, collate_fn=theirs, **options)),
        "SPDL": lambda: drain(spdl_loader(dataset, size, workers, theirs)),
    }
    times = race(contestants, rounds)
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
        "224×224 images": (labelled(256, floats, 3, 224, 224), 32, 150, pair, stack_pairs),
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
            rows |= race_epochs(dataset, size, workers, {"custom": by_hand}, by_hand)
        for label, times in rows.items():
            table.add(f"{case}, {label}", times)
    return table


def no_workers():
    return epochs(0)


def two_workers():
    return epochs(2)


def jpeg():
    table = Table(COLUMNS, PEERS)
    files = []
    for _ in range(64):
        file = io.BytesIO()
        Image.fromarray(pixels(56, 56, 3)).resize((224, 224)).save(file, "JPEG", quality=90)
        files.append(file.getvalue())
    for workers in (0, 2):
        times = race_epochs(Jpegs(files, 4096), 32, workers, {"default": None}, None)
        table.add(f"{workers} workers", times["default"])
    return table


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
        "224×224 images": (labelled(256, floats, 3, 224, 224), 32, 150),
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
