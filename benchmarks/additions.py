"""Shapes, tables and many ranks at any batch size. Each function gives our run and the peer's.

A loader's or a sampler's run is an epoch of `STEPS` batches. torch's loader has no workers, and
collates in NumPy.
"""

from dataclasses import dataclass
from itertools import islice
from typing import Annotated, TypedDict

import grain
import numpy as np
import paddle
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch.utils.data import DistributedSampler, WeightedRandomSampler

from paddle_collate import (
    Collator,
    Concat,
    DataLoader,
    Fill,
    From,
    LengthBatchSampler,
    Lengths,
    MixSampler,
    Pad,
    Segments,
    Shape,
    Table,
)

from .data import floats, pad_arrow, pad_loop, ragged, rng, stack_dicts
from .harness import drain
from .peers import IN_THIS_THREAD, Batches

STEPS = 200
FLOATS, INTS = NDArray[np.float32], NDArray[np.int64]


def epochs(dataset, theirs, size, options=None, **torchs):
    ours = DataLoader(dataset, batch_size=size, as_tensors=False, **options or {})
    peer = torch.utils.data.DataLoader(theirs, size, **{"collate_fn": stack_dicts} | torchs)
    return lambda: drain(ours), lambda: drain(peer)


def readings(count):
    return [{"x": row, "y": i} for i, row in enumerate(floats(count, 11))]


class Keypoints(TypedDict):
    points: Annotated[FLOATS, Pad(), Shape("batch", None, 17, 3)]
    count: Annotated[INTS, Lengths("points"), Shape("batch")]


def keypoints(size):
    return [{"points": floats(n, 17, 3)} for n in rng.integers(1, 7, size)]


def shaped(size):
    samples, collator = keypoints(size), Collator(Keypoints)

    def by_hand():
        rows = [s["points"] for s in samples]
        return pad_loop(rows, np.float32), np.array([len(row) for row in rows])

    return lambda: collator(samples), by_hand


@dataclass
class People:
    points: FLOATS


def into(size):
    collator = Collator(Keypoints)
    batch = collator(keypoints(size))

    def by_hand():
        return [People(row[:n]) for row, n in zip(batch["points"], batch["count"].tolist())]

    return lambda: collator.decollate(batch, into=People), by_hand


def filled(size):
    names = ("a", "b", "c", "d", "e")
    samples = [
        {n: None if rng.random() < 0.1 else rng.random() for n in names} for _ in range(size)
    ]
    collator = Collator(TypedDict("Batch", {"x": Annotated[FLOATS, From(*names), Fill(0.0)]}))

    def by_hand():
        return np.array([[0.0 if s[n] is None else s[n] for n in names] for s in samples], "f4")

    return lambda: collator(samples), by_hand


def in_rows(size):
    samples, rows = [{"x": row, "y": row} for row in ragged(size, 5, 60)], size // 8 + 1
    rules = {"x": Concat(to=384, rows=rows), "y": Concat(like="x", value=-100), "of": Segments("x")}
    collator = Collator(rules=rules)

    def by_hand():
        ids, labels, segments = (np.full((rows, 384), value) for value in (0, -100, -1))
        row = used = 0
        for number, sample in enumerate(samples):
            if used + len(sample["x"]) > 384:
                row, used = row + 1, 0
            part = row, slice(used, used := used + len(sample["x"]))
            ids[part], labels[part], segments[part] = sample["x"], sample["y"], number
        return ids, labels, segments

    return lambda: collator(samples), by_hand


def ratings(count):
    return pa.table({"user": rng.integers(0, 999, count), "seen": ragged(count, 1, 20)})


def padded_ratings(batch):
    return batch["user"].to_numpy(), pad_arrow(batch["seen"])


def concatenated(size):
    parts = [ratings(STEPS * size // 4) for _ in range(5)]
    joined = pa.concat_tables(parts).combine_chunks().slice(0, STEPS * size)
    dataset = paddle.io.ConcatDataset([Table(part)[: STEPS * size // 5] for part in parts])
    collator = Collator(rules={"seen": Pad()})
    loader = DataLoader(dataset, batch_size=size, shuffle=True, collate_fn=collator)
    batches = Batches(len(joined), size, shuffle=True)
    return lambda: drain(loader), lambda: drain(map(padded_ratings, map(joined.take, batches)))


def whole_table(size):
    batch, collator = ratings(size), Collator(rules={"seen": Pad()})
    return lambda: collator(Table(batch)), lambda: padded_ratings(batch)


class Lazily:
    def __init__(self, read, length):
        self.read, self.length = read, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.read(index)


def mapped(size):
    def scaled(sample):
        return {"x": sample["x"] * 2, "y": sample["y"]}

    samples = readings(STEPS * size)
    theirs = Lazily(lambda index: scaled(samples[index]), len(samples))
    return epochs(Table.from_samples(samples).map(scaled), theirs, size)


def windows(size):
    series = floats(STEPS * size * 8 + 88)
    windows = Table({"x": series}).windows("x", size=96, stride=8)
    loader = DataLoader(windows, batch_size=size, shuffle=True, as_tensors=False)
    views = np.lib.stride_tricks.sliding_window_view(series, 96)[::8]
    batches = Batches(len(views), size, shuffle=True)
    return lambda: drain(loader), lambda: drain(map(views.__getitem__, batches))


def split(size):
    samples = readings(4 * STEPS * size)
    options = {"shuffle": True, "num_replicas": 4, "rank": 1}
    return epochs(samples, samples, size, options, sampler=DistributedSampler(samples, 4, 1))


def balanced(size):
    samples, labels = readings(STEPS * size), rng.geometric(0.3, STEPS * size)
    weighted = WeightedRandomSampler((1 / np.bincount(labels)[labels]).tolist(), len(labels))
    return epochs(samples, samples, size, {"sampler": MixSampler(labels=labels)}, sampler=weighted)


class Stream(torch.utils.data.IterableDataset):
    def __init__(self, samples, rank=0, ranks=1):
        self.samples, self.rank, self.ranks = samples, rank, ranks

    def __iter__(self):
        return islice(self.samples, self.rank, None, self.ranks)


def dealt(size):
    samples = readings(2 * STEPS * size)
    return epochs(Stream(samples), Stream(samples, 1, 2), size, {"num_replicas": 2, "rank": 1})


def packed(size):
    """grain cannot plan alone, so both sides also write the rows."""
    samples, rows = [{"x": row} for row in ragged(STEPS * size, 5, 60)], size // 8 + 1
    lengths = [len(sample["x"]) for sample in samples]
    width = max(32 * size // rows, 64)
    sampler = LengthBatchSampler(lengths, budget=width, packed=True, rows=rows)
    collator = Collator(rules={"x": Concat(to=width, rows=rows), "of": Segments("x")})
    loader = DataLoader(samples, batch_sampler=sampler, collate_fn=collator)
    source = grain.MapDataset.source(samples).to_iter_dataset(IN_THIS_THREAD)
    options = {"length_struct": {"x": width}, "num_packing_bins": 128}
    peer = grain.experimental.FirstFitPackIterDataset(source, **options).batch(rows)
    return lambda: drain(loader), lambda: drain(peer)


ENTRY_POINTS = {
    ("`Shape` on padded keypoints", "loop"): shaped,
    ("`decollate(into=)`", "loop"): into,
    ("`From` of five fields, `Fill`", "loop"): filled,
    ("`Concat(rows=, like=)`, `Segments`", "loop"): in_rows,
    ("`collator(Table(arrow))`", "Arrow"): whole_table,
    ("`ConcatDataset` of sliced tables", "Arrow"): concatenated,
    ("`table.map`", "torch"): mapped,
    ("`table.windows` of a series", "NumPy by batch"): windows,
    ("`num_replicas=`", "torch"): split,
    ("`MixSampler(labels=)`", "torch"): balanced,
    ("a stream over two ranks", "torch"): dealt,
    ("`LengthBatchSampler(rows=)`, collated", "grain"): packed,
}
