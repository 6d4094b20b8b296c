"""Pre-training data: two sources of documents, mixed, joined end to end and cut into rows."""

import functools
import logging
import os
from itertools import islice
from pathlib import Path

os.environ["LITDATA_DISABLE_VERSION_CHECK"] = "1"  # or it asks the network for a newer release

import datasets
import grain
import litdata
import numpy as np
import paddle
import pyarrow as pa
import torch
from litdata.streaming import Cache

from paddle_collate import DataLoader, MixSampler, Table

from .data import rng, stack_dicts
from .peers import IN_THIS_THREAD, Epochs, of_torch
from .tuning import AS_IT_COMES, PADDLE, Contest

BATCHES, ROWS, TOKENS, WEIGHTS = 200, 8, 2048, [0.7, 0.3]


def document_lengths(count):
    return rng.lognormal(6, 1, count).clip(8, TOKENS).astype(np.int64)


def documents():
    return [rng.integers(0, 50_000, n, np.int32) for n in document_lengths(20_000)]


def on_disk(source, path):
    datasets.Dataset(pa.table({"ids": source})).save_to_disk(path)
    return datasets.load_from_disk(path)


def ours(sources, positions):
    parts = [Table(source).windows("ids", size=TOKENS, positions=positions) for source in sources]
    mix = MixSampler(sizes=list(map(len, parts)), weights=WEIGHTS, num_samples=BATCHES * ROWS)
    return DataLoader(paddle.io.ConcatDataset(parts), sampler=mix, batch_size=ROWS, num_replicas=1)


def of_grain(sources):
    parts = [grain.MapDataset.source([{"ids": ids} for ids in source]) for source in sources]
    mixed = grain.MapDataset.mix([part.shuffle(0).repeat() for part in parts], WEIGHTS)
    return grain.experimental.ConcatThenSplitIterDataset(
        mixed.to_iter_dataset(IN_THIS_THREAD), length_struct={"ids": TOKENS}
    ).batch(ROWS)


def joined(batch, positions):
    """What a user of Hugging Face's batched `map` writes."""
    fields = {"ids": np.concatenate(batch["ids"])}
    if positions:
        lengths = np.array([len(ids) for ids in batch["ids"]])
        starts = (lengths.cumsum() - lengths).repeat(lengths)
        fields["positions"] = np.arange(len(starts)) - starts
        fields["segments"] = np.arange(len(lengths)).repeat(lengths)
    whole = len(fields["ids"]) // TOKENS * TOKENS
    return {name: values[:whole].reshape(-1, TOKENS) for name, values in fields.items()}


class HuggingFace:
    def __init__(self, sources, positions):
        parts = [each.to_iterable_dataset(num_shards=8).shuffle(0) for each in sources]
        mixed = datasets.interleave_datasets(parts, WEIGHTS, seed=0).with_format("numpy")
        self.stream = mixed.map(joined, batched=True, fn_kwargs={"positions": positions})

    def __iter__(self):
        return self.stream.iter(ROWS)


class Litdata:
    def __init__(self, sources, folder):
        parts = []
        for number, source in enumerate(sources):
            (path := Path(folder, f"litdata {number}")).mkdir()
            cache = Cache(str(path), chunk_size=TOKENS * 2048, item_loader=litdata.TokensLoader())
            for index, ids in enumerate(source):
                cache[index] = torch.from_numpy(ids)
            cache.done()
            cache.merge()
            tokens = litdata.TokensLoader(TOKENS)
            parts.append(litdata.StreamingDataset(str(path), item_loader=tokens, shuffle=True))
        self.mixed = litdata.CombinedStreamingDataset(
            parts, weights=WEIGHTS, iterate_over_all=False
        )

    def __iter__(self):
        # Quicker than its own loader, which also counts the samples for resuming.
        rows = iter(self.mixed)
        while True:
            yield torch.stack([next(rows) for _ in range(ROWS)])


class Windows(paddle.io.Dataset):
    """What a user writes by hand: each sample is a slice of one source's joined ids."""

    def __init__(self, sources, positions):
        self.ids = list(map(np.concatenate, sources))
        self.ends = [np.cumsum(list(map(len, source))) for source in sources]
        self.positions = positions
        which = rng.choice(len(sources), BATCHES * ROWS, p=WEIGHTS).tolist()
        self.windows = [(n, int(rng.integers(len(self.ids[n]) // TOKENS)) * TOKENS) for n in which]

    def __len__(self):
        return len(self.windows)

    def __getitem__(self, index):
        source, start = self.windows[index]
        sample = {"ids": self.ids[source][start : start + TOKENS]}
        if self.positions:
            ends = self.ends[source]
            first, last = ends.searchsorted([start + 1, start + TOKENS])
            bounds = np.concatenate([[0], ends[first:last] - start, [TOKENS]])
            lengths = bounds[1:] - bounds[:-1]
            sample["positions"] = np.arange(TOKENS) - bounds[:-1].repeat(lengths)
            sample["segments"] = np.arange(len(lengths)).repeat(lengths)
        return sample


def mixed(positions, folder):
    datasets.disable_progress_bars()
    logging.disable(logging.INFO)
    (folder := Path(folder, f"positions={positions}")).mkdir()
    sources = [documents(), documents()]
    mapped = [on_disk(each, folder / str(number)) for number, each in enumerate(sources)]
    windows = Windows(sources, positions)

    def some(endless):
        return lambda: Epochs(lambda: islice(endless, BATCHES))

    peers = {
        PADDLE: functools.partial(paddle.io.DataLoader, windows, batch_size=ROWS),
        "torch, by hand": lambda: of_torch(windows, batch_size=ROWS, collate_fn=stack_dicts),
        "Hugging Face, NumPy format": some(HuggingFace(mapped, positions)),
    }
    # grain always gives positions and segments, and litdata never does.
    if positions:
        peers["grain"] = some(of_grain(sources))
    else:
        peers["litdata"] = some(Litdata(sources, folder))
    return Contest({AS_IT_COMES: functools.partial(ours, mapped, positions)}, peers)
