"""Mixing and packing beside grain, litdata and Hugging Face, and beginning a huge epoch."""

import logging
import os
import statistics
import tempfile
import time
import tracemalloc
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

from paddle_collate import DataLoader, LengthBatchSampler, MixSampler, Table

from . import harness
from .data import rng
from .harness import drain, duration, race

BATCHES, ROWS, TOKENS, WEIGHTS = 200, 8, 2048, [0.7, 0.3]
IN_THIS_THREAD = grain.ReadOptions(num_threads=0, prefetch_buffer_size=0)


def document_lengths(count):
    return rng.lognormal(6, 1, count).clip(8, TOKENS).astype(np.int64)


def documents():
    return [rng.integers(0, 50_000, n, np.int32) for n in document_lengths(20_000)]


def on_disk(source, path):
    datasets.Dataset(pa.table({"ids": source})).save_to_disk(path)
    return datasets.load_from_disk(path)


def ours(sources, positions):
    parts = [Table(source).windows("ids", size=TOKENS, positions=positions) for source in sources]
    mix = MixSampler(sizes=list(map(len, parts)), weights=WEIGHTS)
    options = {"batch_size": ROWS, "num_replicas": 1, "as_tensors": False}
    return DataLoader(paddle.io.ConcatDataset(parts), sampler=mix, **options)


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


def mixing():
    datasets.disable_progress_bars()
    logging.disable(logging.INFO)
    peers = ["grain", "litdata", "Hugging Face"]
    results = harness.Table(["ours", *peers], {f"over {peer}": [peer] for peer in peers})

    def add(case, loaders):
        def some(loader):
            return lambda: drain(islice(loader, BATCHES))

        results.add(case, race({name: some(each) for name, each in loaders.items()}))

    with tempfile.TemporaryDirectory() as folder:
        lists = [documents(), documents()]
        mapped = [on_disk(each, Path(folder, str(n))) for n, each in enumerate(lists)]
        with_positions = {"ours": ours(mapped, True), "grain": of_grain(lists)}
        add("with positions and segments", with_positions | {peers[2]: HuggingFace(mapped, True)})
        alone = {"ours": ours(mapped, False), "litdata": Litdata(lists, folder)}
        add("ids alone", alone | {peers[2]: HuggingFace(mapped, False)})
    return results


def cost_of(run):
    times = []
    for _ in range(9):
        began = time.perf_counter()
        run()
        times.append(time.perf_counter() - began)
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{duration(statistics.median(times))}, {peak / 1e6:.1f} MB"


def first_batch(count, mixed, state=None, ranks=512):
    sizes = [count // 10, count - count // 10]
    order = {"sampler": MixSampler(sizes=sizes, weights=WEIGHTS)} if mixed else {"shuffle": True}
    loader = DataLoader(range(count), batch_size=ROWS, num_replicas=ranks, rank=7, **order)
    if state:
        loader.load_state_dict(state)
    next(iter(loader))
    return loader


def beginning():
    lines = ["| Samples | The first batch | A resume at 90% | The same, on 384 ranks |"]
    lines.append("|---|--:|--:|--:|")
    for name, count in (("a million", 10**6), ("ten billion", 10**10)):
        for mixed in (False, True):
            loader = first_batch(count, mixed)
            state = loader.state_dict() | {"batches": len(loader) * 9 // 10}
            cases = [(count, mixed), (count, mixed, state), (count, mixed, state, 384)]
            cells = [cost_of(lambda case=case: first_batch(*case)) for case in cases]
            lines.append(f"| {name}, {'mixed' if mixed else 'shuffled'} | {' | '.join(cells)} |")
            print(lines[-1], flush=True)
    return "\n".join(lines)


def packing():
    results = harness.Table(["ours", "grain"], {"speed-up": ["grain"]})
    for count in (2000, 100_000):
        lengths, rows = document_lengths(count), {}
        samples = [{"ids": np.zeros(n, np.uint8)} for n in lengths]

        def plan(lengths=lengths, rows=rows):
            sampler = LengthBatchSampler(lengths, budget=TOKENS, packed=True, rows=ROWS)
            rows["ours"] = sum(ROWS for _ in sampler)

        def first_fit(samples=samples, rows=rows):
            source = grain.MapDataset.source(samples).to_iter_dataset(IN_THIS_THREAD)
            options = {"length_struct": {"ids": TOKENS}, "num_packing_bins": 128}
            packed = grain.experimental.FirstFitPackIterDataset(source, **options)
            rows["grain"] = sum(1 for _ in packed)

        times = race({"ours": plan, "grain": first_fit}, rounds=3, seconds=0)
        full = {name: f"{lengths.sum() / (n * TOKENS):.1%} full" for name, n in rows.items()}
        results.add(f"{count:,} documents", times, full)
    return results
