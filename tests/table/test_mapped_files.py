"""Mapped data is opened by the chunk, and reaches a worker by its file's name."""

import copy
import os
import pickle
import sys
import tracemalloc

import datasets
import numpy as np
import pyarrow as pa
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from paddle_collate import Table
from support import assert_same, linux_only, run, script

NUMBERS = np.arange(100_000)


def of_numpy(folder, numbers):
    np.save(folder / "data.npy", numbers)
    return np.load(folder / "data.npy", mmap_mode="r")


def of_arrow(folder, numbers, rows=10_000):
    lists = pa.ListArray.from_arrays(np.arange(len(numbers) + 1, dtype=np.int32), numbers)
    table = pa.table({"x": lists})
    with pa.ipc.new_file(folder / "data.arrow", table.schema) as file:
        file.write_table(table, rows)
    return pa.ipc.open_file(pa.memory_map(str(folder / "data.arrow"))).read_all()


def of_hugging_face(folder, numbers):
    datasets.Dataset.from_dict({"x": numbers}).save_to_disk(folder)
    return datasets.load_from_disk(folder)


ANYWHERE = {
    "numpy": lambda *given: {"x": of_numpy(*given)[::-2]},
    "sliding": lambda *given: {"x": sliding_window_view(of_numpy(*given), 128)},
    "dates": lambda *given: {"x": of_numpy(*given).view("M8[s]")},
    "hugging face": of_hugging_face,
    "formatted": lambda *given: of_hugging_face(*given).with_format("numpy"),
}
SOURCES = ANYWHERE | {
    "arrow": of_arrow,
    "sliced": lambda *given: {"x": of_arrow(*given)["x"][5:]},
    "view of arrow": lambda *given: {"x": of_arrow(*given, 10**6)["x"].chunk(0).values.to_numpy()},
}
CASES = [*(("linux", name) for name in SOURCES), *(("other", name) for name in ANYWHERE)]


@linux_only
@pytest.mark.parametrize(("platform", "name"), CASES)
def test_it_travels_by_name_and_a_replaced_file_is_an_error(platform, name, tmp_path, monkeypatch):
    for folder in "ab":
        (tmp_path / folder).mkdir()
    table = Table(SOURCES[name](tmp_path / "a", NUMBERS))
    SOURCES[name](tmp_path / "b", NUMBERS + 1)
    views = [table, table[10:], table["x"], table.map(len)]
    views += [] if name in ("dates", "formatted") else [table.windows("x", size=5)]
    monkeypatch.setattr(sys, "platform", platform)
    for view in views:
        assert len(pickle.dumps(view)) < 10_000
        assert_same(copy.deepcopy(copy.deepcopy(view))[-1], view[-1])
    early = pickle.dumps(table)
    for file in (tmp_path / "b").iterdir():
        os.replace(file, tmp_path / "a" / file.name)
    for pickled in (early, *map(pickle.dumps, views)):
        with pytest.raises(ValueError, match="has been replaced"):
            pickle.loads(pickled)


@linux_only
@pytest.mark.parametrize("name", ["numpy", "sliding", "arrow"])
def test_a_file_that_is_gone_travels_whole(name, tmp_path):
    table = Table(SOURCES[name](tmp_path, NUMBERS))
    next(tmp_path.iterdir()).unlink()
    pickled = pickle.dumps(table)
    assert len(pickled) < 2 * NUMBERS.nbytes
    assert_same(pickle.loads(pickled)[-1], table[-1])


def test_a_private_change_travels_too(tmp_path):
    of_numpy(tmp_path, NUMBERS)
    changed = np.load(tmp_path / "data.npy", mmap_mode="c")
    changed[0] = 7
    assert pickle.loads(pickle.dumps(Table({"x": changed})))[0] == {"x": 7}


def test_chunks_of_one_buffer_travel_once():
    table = Table(pa.Table.from_batches(pa.table({"x": NUMBERS}).to_batches(1000)))
    assert len(pickle.dumps(table)) < 1.1 * NUMBERS.nbytes


@linux_only
def test_a_spawned_worker_refuses_a_replaced_file(tmp_path):
    source = """
        import multiprocessing, os
        import numpy as np
        from paddle_collate import DataLoader, Table

        if __name__ == "__main__":
            multiprocessing.set_start_method("spawn")
            np.save("old.npy", np.zeros(9)), np.save("new.npy", np.ones(9))
            table = Table({"x": np.load("old.npy", mmap_mode="r")})
            os.replace("new.npy", "old.npy")
            list(DataLoader(table, num_workers=1))
    """
    assert "has been replaced" in run(script(tmp_path, source), cwd=tmp_path, status=1).stderr


@pytest.mark.parametrize("make", [lambda *given: of_arrow(*given, 10**5), of_hugging_face])
def test_opening_takes_no_memory_per_row(make, tmp_path):
    source = make(tmp_path, np.arange(2 * 10**6))
    before = pa.total_allocated_bytes()
    tracemalloc.start()
    windows = Table(source)[7:].windows("x", size=4, positions=True)
    last = windows[-1]["x"].tolist()
    peak = tracemalloc.get_traced_memory()[1] + pa.total_allocated_bytes() - before
    tracemalloc.stop()
    assert last == list(range(2 * 10**6 - 5, 2 * 10**6 - 1)) and peak < 10**6


@linux_only
@pytest.mark.parametrize("name", SOURCES)
def test_a_file_that_was_replaced_before_the_table_was_made(name, tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
    source, _ = SOURCES[name](tmp_path / "a", NUMBERS), SOURCES[name](tmp_path / "b", NUMBERS + 1)
    for file in (tmp_path / "b").iterdir():
        os.replace(file, tmp_path / "a" / file.name)
    with pytest.raises(ValueError, match="has been replaced"):
        pickle.loads(pickle.dumps(Table(source)))
