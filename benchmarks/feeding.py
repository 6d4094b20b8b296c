"""Training where the step can be kept waiting: tables, uneven samples, I/O and decoding."""

import io
import pickle
import re
import time
from pathlib import Path
from typing import Annotated, TypedDict

import datasets
import numpy as np
import paddle
import torch
from paddle import Tensor, nn
from paddle.io.dataloader.collate import default_collate_fn as paddle_collate_fn
from PIL import Image

from paddle_collate import Collator, DataLoader, Pad, Table

from . import harness
from .data import floats, ids, jpegs, labelled, pad_loop, rng
from .harness import drain, duration, race
from .steps import Cycled, Spdl, Workload, classifier_step, listed, to_paddle


class Converted:
    """A peer's loader, with its batches as Paddle Tensors."""

    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        return map(to_paddle, self.loader)


def contestants(dataset, size, workers, threads=None, **ours):
    """All loaders on one dataset, in order. SPDL has a thread per worker."""
    options = {"batch_size": size, "num_workers": workers}
    return {
        "ours": DataLoader(dataset, **options | ours),
        "Paddle": paddle.io.DataLoader(dataset, **options),
        "torch": Converted(torch.utils.data.DataLoader(dataset, **options)),
        "SPDL": Converted(Spdl(dataset, size, threads or workers, paddle_collate_fn)),
    }


def small_network(features=32):
    return classifier_step(nn.Sequential(nn.Linear(features, 32), nn.ReLU(), nn.Linear(32, 10)))


def tensor_loaders():
    columns = floats(51_200, 32), rng.integers(0, 10, 51_200)
    ours = paddle.io.TensorDataset(list(map(paddle.to_tensor, columns)))
    theirs = torch.utils.data.TensorDataset(*map(torch.from_numpy, columns))
    options = {"batch_size": 256, "shuffle": True}
    return {
        "ours": DataLoader(ours, **options),
        "Paddle": paddle.io.DataLoader(ours, **options),
        "torch": Converted(torch.utils.data.DataLoader(theirs, **options)),
        "SPDL": Converted(Spdl(theirs, 256, 1, torch.utils.data.default_collate)),
    }


def tensors():
    return Workload(tensor_loaders(), small_network())


def rows():
    return Workload(contestants(listed(labelled(51_200, floats, 32)), 256, 0), small_network())


def heavy_step():
    """Paddle's loader reads in its thread while this step's products release the GIL."""
    network = nn.Sequential(nn.Linear(32, 512), nn.ReLU(), nn.Linear(512, 256), nn.Linear(256, 10))
    return Workload(
        contestants(listed(labelled(25_600, floats, 32)), 256, 0), classifier_step(network)
    )


class Waiting(Cycled):
    """Sleeping stands for a slow disk or network, and lets two cores stand for many."""

    def __init__(self, seconds):
        super().__init__(labelled(1024, floats, 32), len(seconds))
        self.seconds = seconds.tolist()

    def __getitem__(self, index):
        time.sleep(self.seconds[index])
        return super().__getitem__(index)


UNEVEN = {
    "1% take 100 times as long": lambda n: np.where(rng.random(n) < 0.01, 0.1, 0.001),
    "0.2% take 400 times as long": lambda n: np.where(rng.random(n) < 0.002, 0.4, 0.001),
    "log-normal times": lambda n: np.minimum(rng.lognormal(-7.5, 1.6, n), 0.3),
}


def uneven():
    seconds = UNEVEN["1% take 100 times as long"](4096)
    return Workload(contestants(Waiting(seconds), 4, 8), small_network())


def waiting_on_io():
    data = Waiting(np.full(16_384, 0.002))
    return Workload(contestants(data, 16, 32, worker_type="thread"), small_network())


class Jpegs(Cycled):
    def __getitem__(self, index):
        return np.array(Image.open(io.BytesIO(super().__getitem__(index)))), index % 10


def decoding():
    step = small_network(147)
    loaders = contestants(Jpegs(jpegs(64), 2048), 32, 2)
    return Workload(
        loaders, lambda b: step((b[0][:, ::32, ::32].flatten(1).astype("float32") / 255, b[1]))
    )


class Text(TypedDict):
    ids: Annotated[Tensor, Pad()]
    label: Tensor


def pad_text(samples):
    return {
        "ids": pad_loop([s["ids"] for s in samples], np.int64),
        "label": np.array([s["label"] for s in samples]),
    }


def hugging_face(count, chunks):
    size = count // chunks
    part = [ids(n).astype(np.int32) for n in rng.integers(8, 120, min(size, 6400))]
    rows = datasets.Dataset.from_dict({"ids": part * (size // len(part)), "label": [1] * size})
    return datasets.Dataset(
        datasets.table.InMemoryTable(datasets.table.pa.concat_tables([rows.data.table] * chunks))
    )


def loading_alone():
    table = harness.Table(
        ["ours", "Paddle", "torch", "SPDL"], {"speed-up": ["Paddle", "torch", "SPDL"]}
    )

    def add(case, loaders, rounds=3):
        table.add(
            case, race({name: lambda x=x: drain(x) for name, x in loaders.items()}, rounds, 0)
        )

    add("`TensorDataset`, 51,200 rows", tensor_loaders(), 5)
    for count, chunks in ((6400, 1), (64_000, 1000)):
        data = hugging_face(count, chunks)
        options = {"batch_size": 64, "shuffle": True}
        loaders = {
            "ours": DataLoader(Table(data), collate_fn=Collator(Text), **options),
            "Paddle": paddle.io.DataLoader(data, collate_fn=pad_text, **options),
            "torch": torch.utils.data.DataLoader(data, collate_fn=pad_text, **options),
            "SPDL": Spdl(data, 64, 1, pad_text),
        }
        add(
            f"ragged Hugging Face rows, {count:,} in {chunks:,} chunk{'s' * (chunks > 1)}",
            loaders,
            3 if chunks == 1 else 1,
        )
    data = Waiting(np.full(16_384, 0.002))
    loaders = contestants(data, 16, 32, worker_type="thread")
    add("32 threads, samples that wait 2 ms", {name: loaders[name] for name in ("ours", "SPDL")})
    return table


def stalls():
    """The limit is the samples' time in one thread, shared evenly among the workers."""
    peers = ["Paddle", "torch", "SPDL"]
    table = harness.Table(["ours", *peers, "limit"], {"speed-up": peers, "of the limit": ["limit"]})
    oversleep = race({"sleep": lambda: time.sleep(0.001)})["sleep"] - 0.001
    for case, make in UNEVEN.items():
        seconds = make(8192)
        loaders = contestants(Waiting(seconds), 4, 8)
        times = race({name: lambda x=x: drain(x) for name, x in loaders.items()}, 1, 0)
        table.add(case, times | {"limit": (seconds + oversleep).sum() / 8})
    return table


def annotation(index):
    count = 1 + index % 13
    return {
        "file": f"images/{index:012}.jpg",
        "id": index,
        "boxes": floats(count, 4),
        "classes": ids(count),
        "polygons": [rng.random(24).tolist() for _ in range(count)],
    }


def private_bytes(_):
    text = Path("/proc/self/smaps_rollup").read_text()
    return int(re.search(r"Private_Dirty:\s+(\d+)", text)[1]) << 10


def memory():
    samples = list(map(annotation, range(118_000)))
    table = Table.from_samples(samples)
    growth = {}
    for name, data in (("table", table), ("list", samples)):

        def measured(batch):
            pickle.dumps(batch)  # touches every object, as a transform would
            return private_bytes(batch)

        sizes = list(DataLoader(data, batch_size=256, collate_fn=measured, num_workers=1))
        growth[name] = (sizes[-1] - sizes[0]) / 1e6
    pickles = list(map(pickle.dumps, samples[:2000]))
    times = race(
        {
            "table": lambda: drain(map(table.__getitem__, range(2000))),
            "pickle": lambda: drain(map(pickle.loads, pickles)),
        }
    )
    return (
        f"Over an epoch of 118,000 annotation dicts, a worker's private memory grows by "
        f"{growth['table']:.0f} MB from a `Table`, and by {growth['list']:.0f} MB from a list. "
        f"Reading a sample takes {duration(times['table'] / 2000)}, and unpickling it "
        f"{duration(times['pickle'] / 2000)}."
    )
