"""Tables of what people really have."""

import datetime
import decimal
import pickle
import re
import threading
from pathlib import Path

import datasets
import numpy as np
import paddle
import pandas as pd
import pyarrow as pa
import pytest

from paddle_collate import Collator, DataLoader, Pad, Table, default_collate_fn, rng
from support import assert_same, flat, linux_only, run, script, told

DAY = datetime.datetime(2020, 1, 2)


def assert_holds(table, samples):
    """By sample, by column, and after pickling."""
    for copy in (table, pickle.loads(pickle.dumps(table))):
        assert_same([copy[i - len(samples)] for i in range(len(copy))], samples)
        assert_same(list(DataLoader(copy, batch_size=99, collate_fn=list)), [samples])


def test_arrays_of_any_dtype_and_lists():
    columns = {
        "x": np.arange(6).reshape(3, 2).T[:, :2],
        "text": np.array(["a", "bc"]),
        "day": np.array([DAY, DAY], "M8[s]"),
        "masked": np.ma.masked_less([[1], [2]], 2),
        "objects": np.array([[1], None], object),
        "list": [Path("a"), 2**70],
    }
    assert_holds(Table(columns), [{k: v[i] for k, v in columns.items()} for i in (0, 1)])
    assert_holds(Table(([1], ["a"])), [(1, "a")])


def test_arrow_types():
    arrow = pa.table(
        {
            "nulls": [1, None, 3],
            "category": pa.array(["a", None, "a"]).dictionary_encode(),
            "day": [DAY] * 3,
            "decimal": [decimal.Decimal("1.5")] * 3,
            "nested": [[[1], []], None, [[None]]],
            "holes": [[1, None], [], [2]],
            "fixed": pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.int8(), 2)),
            "struct": [{"a": 1, "b": [0.5]}] * 3,
            "huge": pa.array([2**63] * 3, pa.uint64()),
        }
    )
    for each in (arrow, arrow.slice(1), pa.concat_tables([arrow, arrow[:0], arrow.slice(2)])):
        assert_holds(Table(each), each.to_pylist())


def test_a_frame_is_read_by_position_with_none_for_what_is_missing():
    frame = pd.DataFrame(
        {
            "size": np.float32([1, 2]),
            "name": ["a", None],
            "kind": pd.Categorical([None, "b"]),
            "day": [DAY, None],
            "count": pd.array([None, 3], "Int8"),
            "ids": [[1, 2], []],
        },
        index=[1, 0],
    )
    first = [np.float32(1), "a", None, pd.Timestamp(DAY), None, [1, 2]]
    second = [np.float32(2), None, "b", None, np.int8(3), []]
    assert_holds(Table(frame), [dict(zip(frame, row)) for row in (first, second)])


def rows():
    return datasets.Dataset.from_dict({"ids": [[i] * (i % 4) for i in range(20)], "y": range(20)})


def doubled(batch):
    return {"y": [2 * y for y in batch["y"]], "ids": batch["ids"]}


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d,
        lambda d: d.shuffle(seed=0).select(range(3, 9)),
        lambda d: d.select(range(5, 9)).filter(lambda row: row["y"] % 2),
        lambda d: datasets.concatenate_datasets([d, d.select([1])]).class_encode_column("y"),
        lambda d: d.shuffle(seed=0).with_transform(doubled),
        lambda d: d.with_format("numpy"),
        lambda d: d.with_format(None, ["ids"]),
    ],
)
def test_a_hugging_face_dataset(change):
    dataset = change(rows())
    samples = [dataset[i] for i in range(len(dataset))]
    assert_holds(Table(dataset), samples)
    collator = Collator(rules={"ids": Pad()})
    assert_same(
        list(DataLoader(Table(dataset), batch_size=99, collate_fn=collator)), [collator(samples)]
    )
    assert Table(dataset).lengths("ids").tolist() == [len(sample["ids"]) for sample in samples]


def test_a_transform_is_seeded():
    table = Table(rows().with_transform(lambda b: {"y": rng().random(len(b["y"]))}))
    runs = [[b["y"].item() for b in DataLoader(table, seed=0, num_workers=n)] for n in (0, 2)]
    assert runs[0] == runs[1]


def test_samples_come_back_whatever_they_hold():
    lock, weight = threading.Lock(), paddle.to_tensor([1.0], stop_gradient=False)
    samples = [
        {1: 0.5, "a": (1, [])},
        {1: 2, "a": (True, [0.5])},
        {True: lock},
        None,
        paddle.ones([2]),
        {},
        weight,
    ]
    table = Table.from_samples(iter(samples))
    assert_same(list(table), samples)
    table[-1].sum().backward()
    assert weight.grad.tolist() == [1] and len(Table.from_samples([])) == 0


def test_writing_never_reaches_the_table():
    columns = {
        "x": np.zeros((4, 2)),
        "t": paddle.zeros([4, 2]),
        "ragged": [np.zeros(n) for n in (1, 1, 2, 2)],
    }
    table = Table(columns)
    before = [[value.tolist() for value in sample.values()] for sample in table]
    for batch in (
        table[0],
        *DataLoader(table, batch_size=2),
        *next(iter(DataLoader(table, collate_fn=list))),
    ):
        for value in batch.values():
            value[...] = 1
    assert [[value.tolist() for value in sample.values()] for sample in table] == before


@pytest.mark.parametrize("make", [Table, paddle.io.TensorDataset])
def test_gradients_and_bfloat16_are_kept(make):
    weight = paddle.to_tensor([1.0, 2.0, 3.0], stop_gradient=False)
    data = make((weight, paddle.ones([3, 2], "bfloat16")))
    (batch,) = DataLoader(data, batch_sampler=[[2, 0, 2]])
    assert_same(batch, default_collate_fn([data[i] for i in (2, 0, 2)]))
    batch[0].sum().backward()
    assert weight.grad.tolist() == [1, 0, 2]


@pytest.mark.parametrize("base", [Table, paddle.io.TensorDataset])
def test_a_subclass_with_its_own_samples_is_read_by_sample(base):
    class Negated(base):
        def __getitem__(self, index):
            return -super().__getitem__(index)[0]

    assert flat(
        DataLoader(paddle.io.Subset(Negated((paddle.arange(3),)), [2, 1]), batch_size=2)
    ) == [-2, -1]


def test_odd_indices_are_left_to_the_table():
    table = Table.from_samples(range(3))
    assert flat(DataLoader(table, batch_sampler=[[-1, 0]])) == [2, 0]
    with pytest.raises(IndexError) as caught:
        list(DataLoader(table, batch_sampler=[[0, 3]]))
    assert "dataset index 3" in told(caught.value)


def test_lengths():
    table = Table.from_samples(
        {"in": {"image": np.ones((3, n, 2))}, "x": np.ones((n, 4)), "y": 1} for n in (1, 5)
    )
    assert table.lengths("x").tolist() == [1, 5] and table.lengths("x", -1).tolist() == [4, 4]
    assert table.lengths("in.image", axis=(1, 2)).tolist() == [[1, 2], [5, 2]]
    assert Table.from_samples([[1, 2], [3]]).lengths().tolist() == [2, 1]
    for field, error in ("y", ValueError), ("z", KeyError):
        with pytest.raises(error, match=f"'{field}'"):
            table.lengths(field)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ({"x": np.ones(3), "y": [1, 2]}, "column 'y' has 2 rows, but column 'x' has 3"),
        ({"x": 1}, "column 'x'"),
        ({"x": "text"}, "column 'x'"),
        ({}, "at least one"),
        ([{"x": 1}], "from_samples"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "two columns"),
    ],
)
def test_wrong_columns_are_refused_by_name(source, words):
    with pytest.raises((TypeError, ValueError), match=re.escape(words)):
        Table(source)


@linux_only
def test_a_huge_memory_map_under_spawn_and_without_other_libraries(tmp_path):
    source = """
        import multiprocessing, sys
        import numpy as np
        from paddle_collate import DataLoader, Table

        if __name__ == "__main__":
            multiprocessing.set_start_method("spawn")
            whole = np.memmap("rows", np.int64, "w+", offset=8, shape=(10**7, 1000))
            whole[-2, 1] = 7
            table = Table({"x": whole[::2, 1:3], "y": whole[5_000_000:]})
            for workers in (0, 1):
                (batch,) = DataLoader(table, batch_sampler=[[4_999_999, 0]], num_workers=workers)
                print(batch["x"].tolist(), {"pandas", "pyarrow", "datasets"} & sys.modules.keys())
    """
    assert run(script(tmp_path, source), cwd=tmp_path).stdout == "[[7, 0], [0, 0]] set()\n" * 2


@linux_only
def test_a_forked_worker_copies_nothing():
    def private(_):
        text = Path("/proc/self/smaps_rollup").read_text()
        return int(re.search(r"Private_Dirty:\s+(\d+)", text)[1]) << 10

    table = Table.from_samples({"id": i, "polygons": [[0.5 * i] * 40] * 9} for i in range(20_000))
    sizes = list(DataLoader(table, batch_size=20, collate_fn=private, num_workers=1))
    assert sizes[-1] - sizes[0] < 10 << 20


def test_a_column_that_arrow_cannot_take_from_is_read_by_row():
    rows = [["a"], ["b"]]
    table = Table(pa.table({"s": pa.array(rows, pa.list_(pa.string_view()))}))
    assert [batch["s"] for batch in DataLoader(table, batch_size=2)] == [[["a", "b"]]]


def test_a_set_has_no_order_and_is_no_column():
    with pytest.raises(TypeError, match="'a' is this set"):
        Table({"a": {"x", "y"}})


def test_a_later_transform_reaches_neither_a_table_nor_its_copy():
    rows = datasets.Dataset.from_dict({"a": [1]})
    table = Table(rows)
    rows.set_transform(lambda batch: {"a": [0]})
    assert table[0] == pickle.loads(pickle.dumps(table))[0] == {"a": 1}
