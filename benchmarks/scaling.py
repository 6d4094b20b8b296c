"""Every entry point at a batch of 2, 48 and 480, on shapes that the other tables do not hold."""

import contextlib
from typing import Annotated, NamedTuple

import monai.data
import numpy as np
import paddle
import torch
from numpy.typing import NDArray
from paddle.io.dataloader import collate as stock
from transformers.trainer_pt_utils import LengthGroupedSampler

from paddle_collate import (
    CollateError,
    Collator,
    Concat,
    DataLoader,
    LengthBatchSampler,
    Mask,
    Offsets,
    Pad,
    Table,
    decollate_batch,
    default_collate_fn,
    default_convert_fn,
)

from . import additions
from .data import floats, pad_loop, rng
from .harness import Comparison, drain, duration, line, mean, race
from .peers import converted

SIZES = (2, 48, 480)
FLOATS = NDArray[np.float32]


class Step(NamedTuple):
    state: object
    action: object
    reward: object
    done: object


class Frames(NamedTuple):
    frames: Annotated[FLOATS, Pad()]
    mask: Annotated[NDArray[np.bool_], Mask("frames")]


class Graphs(NamedTuple):
    nodes: Annotated[FLOATS, Concat()]
    edges: Annotated[NDArray[np.int64], Concat(axis=1, shift_by="nodes")]
    offsets: Annotated[NDArray[np.int64], Offsets("nodes")]


def steps(count):
    return [Step(floats(4, 21), np.int32(i), np.float32(0.5), i % 2 == 0) for i in range(count)]


def frames(count):
    return [(floats(n, 40),) for n in rng.integers(20, 90, count)]


def default(count):
    samples = steps(count)
    return lambda: default_collate_fn(samples), lambda: stock.default_collate_fn(samples)


def tensors(count):
    samples = [paddle.rand([3, 40, 40]) for _ in range(count)]
    return lambda: default_collate_fn(samples), lambda: stock.default_collate_fn(samples)


def failure(count):
    samples = steps(count)
    samples[-1] = samples[-1]._replace(state=floats(4, 22))

    def refused(collate):
        with contextlib.suppress(CollateError, ValueError):
            collate(samples)

    return lambda: refused(default_collate_fn), lambda: refused(stock.default_collate_fn)


def convert(count):
    sample = {f"field {i}": (floats(3), i) for i in range(count)}
    return lambda: default_convert_fn(sample), lambda: stock.default_convert_fn(sample)


def decollate(count):
    batch = stock.default_collate_fn(steps(count))
    ours, theirs = converted(batch, paddle.to_tensor), converted(batch, torch.tensor)
    return lambda: decollate_batch(ours), lambda: monai.data.decollate_batch(theirs)


def pad(count):
    samples, collator = frames(count), Collator(Frames)

    def by_hand():
        rows = [sample[0] for sample in samples]
        padded = pad_loop(rows, np.float32)
        return padded, np.arange(padded.shape[1]) < np.array([len(row) for row in rows])[:, None]

    return lambda: collator(samples), by_hand


def concat(count):
    samples = [(floats(n, 9), rng.integers(0, n, (2, 2 * n))) for n in rng.integers(9, 40, count)]
    collator = Collator(Graphs)

    def by_hand():
        offsets = np.cumsum([0, *(len(nodes) for nodes, _ in samples)])
        edges = np.concatenate([e + start for (_, e), start in zip(samples, offsets)], axis=1)
        return np.concatenate([nodes for nodes, _ in samples]), edges, offsets

    return lambda: collator(samples), by_hand


def unpad(count):
    collator = Collator(Frames)
    batch = collator(frames(count))

    def by_hand():
        return [Frames(row[:n], None) for row, n in zip(batch.frames, batch.mask.sum(1).tolist())]

    return lambda: collator.decollate(batch), by_hand


def by_length(count):
    lengths = rng.integers(1, 3000, 200 * count).tolist()
    return (
        lambda: drain(LengthBatchSampler(lengths, batch_size=count)),
        lambda: drain(LengthGroupedSampler(count, lengths=lengths)),
    )


def by_column(count):
    samples = frames(200 * count)
    table, options = Table.from_samples(samples), {"batch_size": count, "shuffle": True}

    def by_hand(batch):
        return pad_loop([sample[0] for sample in batch], np.float32)

    collator = Collator(rules={0: Pad()})
    return (
        lambda: drain(DataLoader(table, collate_fn=collator, **options)),
        lambda: drain(torch.utils.data.DataLoader(samples, collate_fn=by_hand, **options)),
    )


ENTRY_POINTS = {
    ("`default_collate_fn`, named tuples", "Paddle"): default,
    ("`default_collate_fn`, Tensors", "Paddle"): tensors,
    ("`default_collate_fn`, an error", "Paddle"): failure,
    ("`default_convert_fn`", "Paddle"): convert,
    ("`decollate_batch`", "MONAI"): decollate,
    ("`Pad` and `Mask` of frames", "loop"): pad,
    ("`Concat(shift_by=)` of graphs", "loop"): concat,
    ("`collator.decollate`", "loop"): unpad,
    ("`LengthBatchSampler`, built and drawn", "transformers"): by_length,
    ("`Table` of ragged frames", "torch"): by_column,
    **additions.ENTRY_POINTS,
}


class Sizes:
    """A column of speeds for each batch size."""

    def __init__(self):
        self.over_paddle, self.over_best = {}, {}
        self._lines = [line(["Entry point", "Peer", *map(str, SIZES)]), "|---|---|--:|--:|--:|"]

    def add(self, name, peer, comparisons):
        cells = [name, peer]
        for size, each in zip(SIZES, comparisons):
            self.over_best[f"{name}, batches of {size}"] = each.speed
            cells.append(f"{duration(each.ours)}, {each.speed:.2f}x")
        self._lines.append(line(cells))
        print(self._lines[-1], flush=True)

    def markdown(self):
        cases = list(self.over_best.items())
        means = [f"**{mean(dict(cases[at :: len(SIZES)]))}**" for at in range(len(SIZES))]
        title = f"**Geometric mean: {mean(self.over_best)}**"
        return "\n".join([*self._lines, line([title, "", *means])])


def table():
    results = Sizes()
    for (name, peer), contestants in ENTRY_POINTS.items():
        times = (race(dict(enumerate(contestants(size))), rounds=5) for size in SIZES)
        results.add(name, peer, [Comparison(*each.values()) for each in times])
    return results
