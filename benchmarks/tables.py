"""Shuffled epochs of tables that lie in many chunks, and the cost of opening a large one."""

import functools
import tempfile
import time
import tracemalloc
from pathlib import Path
from typing import Annotated, TypedDict

import numpy as np
import paddle
import pyarrow as pa
from numpy.typing import NDArray

from paddle_collate import Collator, DataLoader, From, Table

from . import harness
from .data import floats, rng
from .harness import drain, duration, race

ROWS, BATCH = 400_000, 4096


class Three(TypedDict):
    x: Annotated[NDArray[np.float32], From("f0")]
    y: Annotated[NDArray[np.float32], From("f1")]
    z: Annotated[NDArray[np.int64], From("i0")]


def clicks():
    """Like a click log: 13 measures and 26 ids."""
    columns = {f"f{n}": floats(ROWS) for n in range(13)}
    return pa.table(columns | {f"i{n}": rng.integers(0, 10**6, ROWS) for n in range(26)})


def copies(table, count):
    """Each part has buffers of its own, as after reading a file."""
    parts = np.array_split(np.arange(len(table)), count)
    return [table.take(part) for part in parts]


def mapped(schema, batches, path):
    with pa.ipc.new_file(path, schema) as writer:
        for batch in batches:
            writer.write(batch)
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()


def epoch_of(dataset, collate=None, batch_size=BATCH):
    options = {"batch_size": batch_size, "shuffle": True, "as_tensors": False}
    return functools.partial(drain, DataLoader(dataset, collate_fn=collate, **options))


def arrow_epoch(table):
    def run():
        order = rng.permutation(len(table))
        for start in range(0, len(table), BATCH):
            taken = table.take(order[start : start + BATCH])
            {name: each.to_numpy() for name, each in zip(taken.column_names, taken.columns)}

    return run


def chunks():
    one, on_one, on_chunks = clicks(), "`take`, one chunk", "`take`, the chunks"
    ratios = {"over one chunk": [on_one], "over the chunks": [on_chunks]}
    results = harness.Table(["ours", on_one, on_chunks], ratios)

    def add(case, table, format="numpy", collate=None, read=one.column_names):
        contestants = {
            "ours": epoch_of(Table(table, format=format), collate),
            on_one: arrow_epoch(one.select(read)),
            on_chunks: arrow_epoch(table.select(read)),
        }
        results.add(case, race(contestants, rounds=5, seconds=0))

    with tempfile.TemporaryDirectory() as folder:
        for count in (8, 1000):
            parts = copies(one, count)
            add(f"{count:,} chunks in memory", table := pa.concat_tables(parts))
            add(f"{count:,} chunks, mapped", mapped(one.schema, parts, Path(folder, str(count))))
        add("1,000 chunks, Python's numbers", table, format=None)
        add("1,000 chunks, 3 columns read", table, None, Collator(Three), ["f0", "f1", "i0"])
    return results


def concatenated():
    one = clicks()
    results = harness.Table(["ours", "one table"], {"speed": ["one table"]})
    for count in (2, 100):
        parts = [Table(part, format="numpy") for part in copies(one, count)]
        for size in (48, BATCH):
            contestants = {
                "ours": epoch_of(paddle.io.ConcatDataset(parts), batch_size=size),
                "one table": epoch_of(Table(one, format="numpy"), batch_size=size),
            }
            results.add(f"{count} tables, batches of {size:,}", race(contestants, 3, 0))
    return results


def opening():
    size, count = 100_000, 1000
    offsets = np.arange(size + 1, dtype=np.int32) * 3
    chunk = pa.record_batch(
        {"ids": pa.ListArray.from_arrays(offsets, np.ones(3 * size, np.uint16))}
    )

    def first_window(rows):
        return Table(rows).windows("ids", size=2048, positions=True)[-1]

    with tempfile.TemporaryDirectory() as folder:
        rows = mapped(chunk.schema, [chunk] * count, Path(folder, "rows"))
        began = time.perf_counter()
        first_window(rows)
        seconds = time.perf_counter() - began
        tracemalloc.start()
        first_window(rows)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return (
        f"Making a table of {size * count:,} mapped rows in {count:,} chunks, and reading one of "
        f"its windows, takes {duration(seconds)} and allocates {peak / 1e6:.2g} MB."
    )
