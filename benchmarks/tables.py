"""Shuffled epochs of data that is stored by column, which experts gather a batch at a time."""

import functools
from pathlib import Path

import datasets
import numpy as np
import paddle
import pyarrow as pa
import torch

from paddle_collate import Collator, DataLoader, Table

from .data import floats, pad_arrow, pad_loop, pad_text, ragged, rng
from .feeding import Text
from .peers import Batches, Epochs, by_batch, by_sample, of_torch
from .tuning import AS_IT_COMES, PADDLE, Contest


def tensor_dataset():
    columns = floats(51_200, 32), rng.integers(0, 10, 51_200)
    paddles = paddle.io.TensorDataset(list(map(paddle.to_tensor, columns)))
    torchs = torch.utils.data.TensorDataset(*map(torch.from_numpy, columns))
    options = {"batch_size": 256, "shuffle": True}
    sampler = torch.utils.data.BatchSampler(torch.utils.data.RandomSampler(torchs), 256, False)
    return Contest(
        {AS_IT_COMES: functools.partial(DataLoader, paddles, **options)},
        {
            PADDLE: functools.partial(paddle.io.DataLoader, paddles, **options),
            "torch, `BatchSampler`": lambda: of_torch(torchs, sampler=sampler, batch_size=None),
            **by_batch(len(paddles), 256, lambda rows: [each.take(rows, 0) for each in columns]),
        },
    )


def hugging_face():
    """In chunks of 1,000 rows, as Hugging Face writes them."""
    parts = [
        pa.table(
            {"ids": [row.astype(np.int32) for row in ragged(1000, 8, 120)], "label": [1] * 1000}
        )
        for _ in range(16)
    ]
    rows = datasets.Dataset(pa.concat_tables(parts))
    as_numpy = rows.with_format("numpy")

    def load(indices):
        batch = as_numpy[indices]
        return {"ids": pad_loop(batch["ids"], np.int64), "label": batch["label"]}

    options = {"batch_size": 64, "shuffle": True, "collate_fn": Collator(Text)}
    peers = by_sample(rows, 64, 0, pad_text, Collator(Text), shuffle=True).peers
    joined, batches = pa.concat_tables(parts).combine_chunks(), Batches(len(rows), 64, True)

    def take(indices):
        taken = joined.take(indices)
        return {"ids": pad_arrow(taken["ids"]), "label": taken["label"].to_numpy()}

    peers["Hugging Face, NumPy format"] = lambda: Epochs(lambda: map(load, batches))
    peers["Arrow's `take`, joined"] = lambda: Epochs(lambda: map(take, batches))
    return Contest({AS_IT_COMES: functools.partial(DataLoader, Table(rows), **options)}, peers)


def mapped(schema, batches, path):
    with pa.ipc.new_file(path, schema) as writer:
        for batch in batches:
            writer.write(batch)
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()


class Rows(paddle.io.Dataset):
    def __init__(self, columns):
        self.columns = columns

    def __len__(self):
        return len(self.columns["f0"])

    def __getitem__(self, index):
        return {name: column[index] for name, column in self.columns.items()}


def clicks(chunks, folder, count=200_000, size=4096):
    """Like a click log: 13 measures and 26 ids. Peers may join its chunks in memory beforehand."""
    columns = {f"f{n}": floats(count) for n in range(13)}
    columns |= {f"i{n}": rng.integers(0, 10**6, count) for n in range(26)}
    joined = pa.table(columns)
    parts = map(joined.take, np.array_split(np.arange(count), chunks))
    table = mapped(joined.schema, parts, Path(folder, f"{chunks} chunks"))
    as_numpy = datasets.Dataset(table).with_format("numpy")

    def take(indices):
        taken = joined.take(indices)
        return {name: each.to_numpy() for name, each in zip(taken.column_names, taken.columns)}

    def gathering(load):
        return lambda: Epochs(lambda: map(load, Batches(count, size, shuffle=True)))

    options = {"batch_size": size, "shuffle": True}
    return Contest(
        {AS_IT_COMES: functools.partial(DataLoader, Table(table, format="numpy"), **options)},
        {
            PADDLE: functools.partial(paddle.io.DataLoader, Rows(columns), **options),
            "Arrow's `take`, joined": gathering(take),
            "Hugging Face, NumPy format": gathering(as_numpy.__getitem__),
            **{
                f"{name}, joined": make
                for name, make in by_batch(
                    count,
                    size,
                    lambda rows: {name: each.take(rows) for name, each in columns.items()},
                ).items()
            },
        },
    )
