"""What features cost that no peer is needed to judge."""

import pickle
import re
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path
from typing import TypedDict

import numpy as np
import pyarrow as pa
from paddle import Tensor

from paddle_collate import (
    Collator,
    DataLoader,
    LengthBatchSampler,
    Mask,
    MixSampler,
    Pad,
    Shape,
    Table,
)

from .data import Cycled, floats, ids, labelled, ragged, rng
from .harness import drain, duration, line, race
from .tables import mapped


def time_and_memory(run):
    seconds = race({"run": run}, rounds=5, seconds=0)["run"]
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{duration(seconds)}, {peak / 1e6:.1f} MB"


def shapes():
    samples = [{"ids": row} for row in ragged(48, 8, 128)]
    batch, rules = TypedDict("Batch", {"ids": Tensor, "mask": Tensor}), {"ids": Pad()}
    rules["mask"] = Mask("ids")
    plain = Collator(batch, rules=rules)
    shaped = Collator(batch, rules={name: [rule, Shape("b", "n")] for name, rule in rules.items()})
    times = race({"shaped": lambda: shaped(samples), "plain": lambda: plain(samples)}, 51, 0.005)
    return f"{duration(times['shaped'] - times['plain'])} on {duration(times['plain'])}"


def seeding():
    data = Cycled(labelled(4096, floats, 32), 256 * 400)
    loaders = {seed: DataLoader(data, batch_size=256, seed=seed) for seed in (0, None)}
    times = race({seed: lambda each=each: drain(each) for seed, each in loaders.items()}, 7, 0)
    return duration((times[0] - times[None]) / 400)


def resuming():
    def first_batch(ranks, state=None):
        mix = MixSampler(sizes=[10**9, 9 * 10**9], weights=[0.7, 0.3])
        loader = DataLoader(range(10**10), batch_size=8, sampler=mix, num_replicas=ranks, rank=7)
        if state:
            loader.load_state_dict(state)
        next(iter(loader))
        return loader

    loader = first_batch(512)
    state = loader.state_dict() | {"batches": len(loader) * 9 // 10}
    return time_and_memory(lambda: first_batch(384, state))


def planning():
    lengths = np.clip(rng.lognormal(5.5, 0.9, 10**6), 10, 4096).astype(int)
    return time_and_memory(lambda: drain(LengthBatchSampler(lengths, budget=12_000)))


def packing():
    lengths = rng.lognormal(6, 1, 100_000).clip(8, 2048).astype(int)
    batches = len(LengthBatchSampler(lengths, budget=2048, packed=True, rows=8))
    return f"{1 - lengths.sum() / (batches * 8 * 2048):.2%}"


def opening():
    offsets = np.arange(100_001, dtype=np.int32) * 3
    chunk = pa.record_batch({"ids": pa.ListArray.from_arrays(offsets, np.ones(300_000, np.uint16))})
    with tempfile.TemporaryDirectory() as folder:
        rows = mapped(chunk.schema, [chunk] * 1000, Path(folder, "rows"))
        return time_and_memory(lambda: Table(rows).windows("ids", size=2048, positions=True)[-1])


def annotation(index):
    count = 1 + index % 13
    return {
        "file": f"images/{index:012}.jpg",
        "boxes": floats(count, 4),
        "classes": ids(count),
        "polygons": [rng.random(24).tolist() for _ in range(count)],
    }


def private_bytes(batch):
    pickle.dumps(batch)  # touches every object, as a transform would
    text = Path("/proc/self/smaps_rollup").read_text()
    return int(re.search(r"Private_Dirty:\s+(\d+)", text)[1]) << 10


def worker_memory():
    samples = list(map(annotation, range(118_000)))
    growth = []
    for data in (Table.from_samples(samples), samples):
        sizes = list(DataLoader(data, batch_size=256, collate_fn=private_bytes, num_workers=1))
        growth.append((sizes[-1] - sizes[0]) / 1e6)
    return "{:.0f} MB from a `Table`, {:.0f} MB from a list".format(*growth)


def inspecting():
    target = "benchmarks.data:Million"
    command = [Path(sys.executable).with_name("paddle-collate"), "inspect", target]
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return duration(time.perf_counter() - start)


COSTS = {
    "a `Shape` on both fields of 48 padded rows and their mask": shapes,
    "`seed=` without workers, for each batch": seeding,
    "resuming a mix of ten billion samples at 90%, from 512 simulated ranks onto 384": resuming,
    "building a `LengthBatchSampler` of a million samples, and drawing an epoch": planning,
    "the padding left by packing 100,000 documents into 8 rows of 2,048 tokens": packing,
    "opening 100 million mapped rows in 1,000 chunks, and reading a window": opening,
    "a forked worker's growth over an epoch of 118,000 annotation dicts": worker_memory,
    "`paddle-collate inspect` of a million small dicts, with start-up": inspecting,
}


def table():
    rows = [line([what, measure()]) for what, measure in COSTS.items()]
    return "\n".join(["| What | Costs |", "|---|--:|", *rows])
