"""One call of a collate or decollate function, beside Paddle's, torch's, MONAI's and a loop."""

from typing import Annotated, Any, TypedDict

import monai.data
import numpy as np
import paddle
import torch
from numpy.typing import NDArray
from paddle.io.dataloader.collate import default_collate_fn as paddle_collate_fn

from paddle_collate import Collator, Pad, decollate_batch, default_collate_fn

from .data import (
    floats,
    ids,
    labelled,
    lists,
    pad_images_loop,
    pad_loop,
    pixels,
    ragged,
    rng,
    stack_dicts,
    stack_pairs,
    token_dicts,
)
from .harness import Comparison, FunctionResults, race
from .peers import converted
from .rules import LAYOUTS


def default(samples, by_hand=None):
    """Without a function `by_hand`, the samples become Tensors, and torch gets its own."""
    tensors = by_hand is None
    ours = converted(samples, paddle.to_tensor) if tensors else samples
    theirs = converted(samples, torch.tensor) if tensors else samples
    return {
        "ours": lambda: default_collate_fn(ours),
        "Paddle": lambda: paddle_collate_fn(ours),
        "torch": lambda: torch.utils.data.default_collate(theirs),
    } | ({} if tensors else {"loop": lambda: by_hand(samples)})


def padding(rows, dtype):
    """Samples are dicts, as they are in use; every contestant has to pick the field out."""
    samples = [{"x": row} for row in rows]
    collator = Collator(TypedDict("Batch", {"x": Annotated[NDArray[dtype], Pad()]}))
    convert = torch.tensor if isinstance(rows[0], list) else torch.from_numpy
    pad_sequence = torch.nn.utils.rnn.pad_sequence
    return {
        "ours": lambda: collator(samples),
        "torch": lambda: pad_sequence([convert(s["x"]) for s in samples], True),
        "loop": lambda: {"x": pad_loop([s["x"] for s in samples], dtype)},
    }


def padding_photos():
    images = [floats(3, *rng.integers(600, 1000, 2)) for _ in range(8)]
    collator = Collator(Annotated[NDArray[np.float32], Pad(axis=(1, 2), multiple_of=32)])
    return {"ours": lambda: collator(images), "loop": lambda: pad_images_loop(images, 32)}


def declared(samples, rules, by_hand):
    collator = Collator(TypedDict("Batch", dict.fromkeys(rules, Any)), rules=rules)
    return {"ours": lambda: collator(samples), "loop": by_hand}


def decollating(batch):
    ours, theirs = converted(batch, paddle.to_tensor), converted(batch, torch.tensor)
    return {
        "ours": lambda: decollate_batch(ours),
        "MONAI": lambda: monai.data.decollate_batch(theirs),
    }


def nested(i):
    meta = {"id": i, "scale": 0.5, "path": f"{i}.jpg"}
    return {"image": pixels(3, 16, 16), "target": {"box": floats(4), "label": i}, "meta": meta}


def stack_nested(samples):
    images = np.array([s["image"] for s in samples])
    meta = {key: [s["meta"][key] for s in samples] for key in samples[0]["meta"]}
    meta |= {key: np.array(meta[key]) for key in ("id", "scale")}
    return {"image": images, "target": stack_dicts([s["target"] for s in samples]), "meta": meta}


def cases():
    yield "default: 256 feature rows", default([floats(32) for _ in range(256)], np.array)
    yield "default: 4 rows and labels", default(labelled(4, floats, 32), stack_pairs)
    yield "default: 50 MB of images", default(labelled(84, floats, 3, 224, 224), stack_pairs)
    yield (
        "default: 64 token dicts of lists",
        default(token_dicts(64, 128, np.ndarray.tolist), stack_dicts),
    )
    yield "default: 64 nested dicts", default(list(map(nested, range(64))), stack_nested)
    yield "default: 64 small Tensors", default([floats(32) for _ in range(64)])
    yield "default: 50 MB of Tensors", default([floats(3, 224, 224) for _ in range(84)])
    yield "`Pad`: 64 token lists", padding(lists(64, 16, 256), np.int64)
    yield "`Pad`: 64 token arrays", padding(ragged(64, 16, 256), np.int64)
    yield "`Pad`: 8 photos", padding_photos()
    for name, layout in LAYOUTS.items():
        yield name, declared(*layout())
    yield "decollate: one Tensor of 64 rows", decollating(floats(64, 10))
    paths = [f"{i}.jpg" for i in range(64)]
    yield "decollate: 64 predictions", decollating({"x": floats(64, 10), "y": ids(64), "at": paths})
    yield "decollate: 4 volumes", decollating({"x": floats(4, 1, 96, 96, 96), "y": floats(4)})


def table():
    results = FunctionResults()
    for case, contestants in cases():
        times = race(contestants)
        ours = times.pop("ours")
        best = min(times, key=times.get)
        paddles = Comparison(ours, times["Paddle"]) if "Paddle" in times else None
        results.add(case, paddles, Comparison(ours, times[best], "", best))
    return results
