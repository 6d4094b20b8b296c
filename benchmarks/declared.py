"""Collator beside torch's pad_sequence, a NumPy loop, and our own default."""

from typing import Annotated, Any, TypedDict

import numpy as np
import torch
from numpy.typing import NDArray
from paddle import Tensor

from paddle_collate import Collator, Lengths, Mask, Pad, Shape, default_collate_fn

from .data import floats, labelled, pad_images_loop, pad_loop, pixels, ragged, rng, token_dicts
from .harness import Table, race


def race_padding(rows, dtype):
    """Samples are dicts, as they are in use; every contestant has to pick the field out."""
    samples = [{"x": row} for row in rows]
    collator = Collator(TypedDict("Batch", {"x": Annotated[NDArray[dtype], Pad()]}))
    convert = torch.tensor if isinstance(rows[0], list) else torch.from_numpy
    pad_sequence = torch.nn.utils.rnn.pad_sequence
    return race(
        {
            "ours": lambda: collator(samples),
            "pad_sequence": lambda: pad_sequence([convert(s["x"]) for s in samples], True),
            "NumPy loop": lambda: {"x": pad_loop([s["x"] for s in samples], dtype)},
        }
    )


def lists(arrays):
    return [array.tolist() for array in arrays]


def audio():
    return [floats(n) for n in rng.integers(80_000, 240_000, 32)]


def photos():
    return [floats(3, *rng.integers(600, 1000, 2)) for _ in range(8)]


def padding():
    table = Table(
        ["ours", "pad_sequence", "NumPy loop"],
        {"over torch": ["pad_sequence"], "over the loop": ["NumPy loop"]},
    )
    cases = {
        "token lists, 64 × 16..256": (lists(ragged(64, 16, 256)), np.int64),
        "token arrays, 64 × 16..256": (ragged(64, 16, 256), np.int64),
        "short id lists, 1024 × 1..12": (lists(ragged(1024, 1, 12)), np.int64),
        "audio, 32 × 5..15 s": (audio(), np.float32),
    }
    for case, (rows, dtype) in cases.items():
        table.add(case, race_padding(rows, dtype))
    images = photos()
    collator = Collator(Annotated[NDArray[np.float32], Pad(axis=(1, 2), multiple_of=32)])
    contestants = {
        "ours": lambda: collator(images),
        "NumPy loop": lambda: pad_images_loop(images, 32),
    }
    table.add("detection images, 8 × 3×600..1000²", race(contestants))
    return table


class Tokens(TypedDict):
    ids: NDArray[np.int64]
    mask: NDArray[np.int64]
    label: NDArray[np.int64]


def regular():
    table = Table(["ours", "default"], {"speed-up": ["default"]})
    pair = tuple[NDArray[Any], NDArray[np.int64]]
    cases = {
        "token dicts, 64 × 128": (Tokens, token_dicts(64, 128)),
        "image and label, 128 × 3×32×32": (pair, labelled(128, pixels, 3, 32, 32)),
        "batch of 4": (pair, labelled(4, floats, 32)),
    }
    for case, (batch, samples) in cases.items():
        collator = Collator(batch)
        contestants = {
            "ours": lambda c=collator, s=samples: c(s),
            "default": lambda s=samples: default_collate_fn(s),
        }
        table.add(case, race(contestants))
    return table


def shapes():
    """Each field is given as its rules and its shape."""
    table = Table(["ours", "without shapes"], {"speed": ["without shapes"]})
    rows, counts = ragged(48, 8, 128), rng.integers(1, 20, 48)
    text = {
        "ids": ([Pad()], Shape("batch", "tokens")),
        "labels": ([Pad(-100, like="ids")], Shape("batch", "tokens")),
        "mask": ([Mask("ids")], Shape("batch", "tokens")),
    }
    detection = {
        "boxes": ([Pad()], Shape("batch", "boxes", 4)),
        "classes": ([Pad(like="boxes")], Shape("batch", "boxes")),
        "count": ([Lengths("boxes")], Shape("batch")),
    }
    cases = {
        "token lists, labels, mask": (text, [{"ids": r, "labels": r} for r in lists(rows)]),
        "token arrays, labels, mask": (text, [{"ids": r, "labels": r} for r in rows]),
        "boxes, classes, count": (
            detection,
            [{"boxes": floats(n, 4), "classes": np.arange(n)} for n in counts],
        ),
        "3×32×32 image and label": (
            {"x": ([], Shape("batch", 3, 32, 32)), "y": ([], Shape("batch"))},
            [{"x": floats(3, 32, 32), "y": 1} for _ in rows],
        ),
        "16 features and a label": (
            {"x": ([], Shape("batch", 16)), "y": ([], Shape("batch"))},
            [{"x": floats(16), "y": 1} for _ in rows],
        ),
    }
    for case, (fields, samples) in cases.items():
        batch = TypedDict("Batch", dict.fromkeys(fields, Tensor))
        shaped = Collator(batch, rules={k: [*rules, shape] for k, (rules, shape) in fields.items()})
        plain = Collator(batch, rules={k: rules for k, (rules, _) in fields.items() if rules})
        contestants = {
            "ours": lambda c=shaped, s=samples: c(s),
            "without shapes": lambda c=plain, s=samples: c(s),
        }
        table.add(case, race(contestants, rounds=101, seconds=0.005))
    return table
