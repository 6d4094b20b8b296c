"""The loaders of a dataset that is read sample by sample, with each setting that is tried."""

import functools
import logging

import grain
import numpy as np
import paddle
import spdl.dataloader
import torch

from paddle_collate import DataLoader

from .data import rng
from .tuning import AS_IT_COMES, PADDLE, Contest

logging.getLogger("spdl").setLevel(logging.WARNING)
IN_THIS_THREAD = grain.ReadOptions(num_threads=0, prefetch_buffer_size=0)


def converted(value, convert):
    if isinstance(value, dict):
        return {key: converted(part, convert) for key, part in value.items()}
    if isinstance(value, (list, tuple)):
        return [converted(part, convert) for part in value]
    return convert(value) if hasattr(value, "shape") else value


def to_paddle(array):
    """Without a copy."""
    return paddle.Tensor(np.asarray(array), paddle.CPUPlace(), False, True)


class Epochs:
    """`begin()` gives an epoch of another library's batches, which become Paddle's Tensors."""

    def __init__(self, begin):
        self._begin = begin

    def __iter__(self):
        return (converted(batch, to_paddle) for batch in self._begin())


def of_torch(dataset, **options):
    return Epochs(torch.utils.data.DataLoader(dataset, **options).__iter__)


class Batches:
    """An epoch's batches of indices, made without a Python step for each index."""

    def __init__(self, count, size, shuffle):
        self._count, self._size, self._shuffle = count, size, shuffle

    def __len__(self):
        return -(-self._count // self._size)

    def __iter__(self):
        order = rng.permutation(self._count) if self._shuffle else np.arange(self._count)
        return (order[at : at + self._size] for at in range(0, self._count, self._size))


def of_spdl(batches, load, threads, **options):
    """A task for each batch, which is SPDL's fastest use, and grain's."""
    options = {"preprocessor": load, "num_threads": threads, "output_order": "input"} | options
    return Epochs(lambda: spdl.dataloader.DataLoader(batches, **options))


def of_grain(batches, load, threads, depth):
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=threads * depth)
    return Epochs(lambda: grain.MapDataset.source(list(batches)).map(load).to_iter_dataset(options))


def by_sample(dataset, size, workers, by_hand, collator=None, shuffle=False, deepest=128):
    """`by_hand` collates in NumPy. A `collator` says that no default function can.

    All sides have `workers` processes or threads. `deepest` is the most prefetching that is tried.
    """
    options = {"batch_size": size, "num_workers": workers, "shuffle": shuffle}
    batches = Batches(len(dataset), size, shuffle)

    def load(indices):
        if hasattr(dataset, "__getitems__"):
            return by_hand(dataset.__getitems__(indices.tolist()))
        return by_hand([dataset[index] for index in indices.tolist()])

    def to_torch(samples):  # its workers send tensors through shared memory, and arrays by pipe
        return converted(by_hand(samples), torch.from_numpy)

    own = functools.partial(DataLoader, dataset, collate_fn=collator, **options)
    stock = functools.partial(paddle.io.DataLoader, dataset, **options)
    torchs = functools.partial(of_torch, dataset, collate_fn=by_hand, **options)
    ours = {AS_IT_COMES: own}
    peers = {
        PADDLE: functools.partial(stock, collate_fn=collator and by_hand),
        "Paddle, by hand": functools.partial(stock, collate_fn=by_hand),
        "torch, by hand": torchs,
        "SPDL": functools.partial(of_spdl, batches, load, max(workers, 1)),
        "grain": functools.partial(of_grain, batches, load, workers, 2),
    }
    if not workers:
        ours["1 thread"] = functools.partial(own, num_workers=1, worker_type="thread")
        peers["grain, 1 thread"] = functools.partial(of_grain, batches, load, 1, 2)
        return Contest(ours, peers)
    ours["persistent"] = functools.partial(own, persistent_workers=True)
    ours["threads"] = functools.partial(own, persistent_workers=True, worker_type="thread")
    del peers["Paddle, by hand"], peers["torch, by hand"]
    for depth in (2, deepest):
        tuned = {"persistent_workers": True, "prefetch_factor": depth}
        name = f"persistent, prefetch {depth}"
        peers[f"Paddle, {name}"] = functools.partial(stock, collate_fn=by_hand, **tuned)
        peers[f"torch, {name}"] = functools.partial(torchs, **tuned)
        peers[f"torch, tensors, {name}"] = functools.partial(torchs, collate_fn=to_torch, **tuned)
    kept = {"persistent_workers": True}
    unordered = {**kept, "in_order": False, "prefetch_factor": min(deepest, 8)}
    spdl_ahead = functools.partial(peers["SPDL"], buffer_size=workers * deepest)
    peers |= {
        "Paddle, persistent, pipe": functools.partial(
            stock, collate_fn=by_hand, use_shared_memory=False, **kept
        ),
        "torch, persistent, any order": functools.partial(torchs, **unordered),
        f"SPDL, prefetch {deepest}": spdl_ahead,
        "SPDL, any order": functools.partial(spdl_ahead, output_order="completion"),
        f"grain, prefetch {deepest}": functools.partial(of_grain, batches, load, workers, deepest),
    }
    if not collator:  # it stacks straight into shared memory
        peers["torch, default, persistent"] = functools.partial(torchs, collate_fn=None, **kept)
    return Contest(ours, peers)


class _ByBatch(paddle.io.Dataset):
    def __init__(self, load):
        self._load = load

    def __getitem__(self, indices):
        return self._load(indices)


def by_batch(count, size, load):
    """The peers for data of which `load(indices)` gathers a shuffled batch at once."""
    batches = Batches(count, size, shuffle=True)
    options = {"sampler": batches, "batch_size": None, "collate_fn": lambda batch: batch}
    return {
        "NumPy loop": lambda: Epochs(lambda: map(load, batches)),
        "torch, by batch": functools.partial(of_torch, _ByBatch(load), **options),
        "SPDL, by batch": functools.partial(of_spdl, batches, load, 2),
        "grain, by batch": functools.partial(of_grain, batches, load, 0, 0),
    }
