"""Columns, slices, maps and concatenations of tables, and the type of their samples."""

import dataclasses
import pickle
import re
from typing import Annotated, Literal, NamedTuple, TypedDict

import datasets
import numpy as np
import paddle
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.typing import NDArray
from paddle.io import ConcatDataset, Subset, TensorDataset
from typing_extensions import NotRequired

from paddle_collate import Collator, DataLoader, Pad, Shape, Table, default_collate_fn, rng
from paddle_collate._kernels.gathered import Gathered
from support import Made, assert_same, flat, outcome, refusal, told

ROWS = [{"ids": [n] * (n % 3), "y": n, "in": {"name": str(n)}} for n in range(9)]
SOURCES = [
    Table.from_samples(ROWS),
    Table(pa.Table.from_batches(pa.Table.from_pylist(ROWS).to_batches(2))),
    Table(datasets.Dataset.from_list(ROWS[::-1]).select(range(8, -1, -1))),
]
PADDED = Collator(rules={"ids": Pad()})


@st.composite
def parts(draw):
    """A selection of a selection, and its rows."""
    table, rows = draw(st.sampled_from(SOURCES)), ROWS
    for _ in range(draw(st.integers(0, 2))):
        if rows and draw(st.booleans()):
            indices = draw(st.lists(st.integers(-len(rows), len(rows) - 1)))
            table, rows = table[indices], [rows[at] for at in indices]
        else:
            cut = draw(st.slices(len(rows)))
            table, rows = table[cut], rows[cut]
    return table, rows


@given(parts())
def test_a_selection_has_the_rows_that_a_list_would(part):
    table, rows = part
    assert list(table) == list(pickle.loads(pickle.dumps(table))) == rows
    assert list(table["in.name"]) == [row["in"]["name"] for row in rows]
    assert table.lengths("ids").tolist() == [len(row["ids"]) for row in rows]
    assert outcome(table, PADDED) == outcome(rows, PADDED)


@given(st.lists(parts(), min_size=1, max_size=4), st.sampled_from([PADDED, list, None]))
def test_selections_end_to_end(drawn, collate):
    both, rows = ConcatDataset(t for t, _ in drawn), [row for _, own in drawn for row in own]
    assert outcome(both, collate) == outcome(rows, collate)
    nested = ConcatDataset([Subset(both, range(len(rows))[::2]), both])
    assert outcome(nested, collate) == outcome(rows[::2] + rows, collate)


GRID = np.arange(24).reshape(6, 4)
COLUMNS = [
    *(GRID[:, 0], GRID[::-1, 1], GRID[0], GRID[0].astype("f4"), GRID[:, :2], GRID[:2].T),
    *(GRID[0] > 1, pa.array([True, None]), pa.array([1, None, 2]), pd.array([None, 1], "Int64")),
    *(paddle.to_tensor(GRID[0]), ["a"], [[1], [2, 3]], pa.array([[4], []]), [GRID[0], GRID[0, :1]]),
]


@given(st.lists(st.sampled_from(COLUMNS), min_size=2, max_size=3), st.sampled_from([list, None]))
def test_columns_of_any_kinds_end_to_end(columns, collate):
    both = ConcatDataset(Table({"x": pd.Series(c) if hasattr(c, "isna") else c}) for c in columns)
    assert outcome(both, collate) == outcome(Made(len(both), both.__getitem__), collate)


def test_no_samples_are_made_of_tables_end_to_end_or_of_a_whole_one(monkeypatch):
    expected, tensors = PADDED(ROWS), TensorDataset([paddle.arange(2)])
    monkeypatch.setattr(Gathered, "samples", None)
    monkeypatch.setattr(paddle.Tensor, "__getitem__", None)
    for table in SOURCES:
        both = ConcatDataset([table[:4], table[4:]])
        assert_same(list(DataLoader(both, batch_size=9, collate_fn=PADDED)), [expected])
        assert_same(PADDED(table), expected)
    (batch,) = DataLoader(ConcatDataset([tensors, tensors]), batch_size=4)
    assert batch[0].tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("collate", [default_collate_fn, Collator(rules={"y": Pad()})])
def test_a_whole_table_fails_as_its_samples_do(collate):
    assert str(refusal(collate, SOURCES[1])) == str(refusal(collate, ROWS))
    assert "empty" in str(refusal(collate, SOURCES[1][:0]))


def test_a_column_is_for_reading_and_selecting():
    values, indices = np.arange(4), np.array([3, 0])
    table = Table({"y": values, "name": list("abab")})
    chosen, column = table[indices], table["y"]
    np.asarray(column)[:], indices[:] = -1, 1
    assert list(chosen["y"]) == [3, 0] and np.asarray(column[1:]).tolist() == [1, 2, 3]
    assert (
        list(table[table["name"] == "b"]["y"]) == list(table[table["name"] != "a"]["y"]) == [1, 3]
    )
    assert list(table[paddle.to_tensor([2])]["y"]) == [table[paddle.to_tensor(2)]["y"]] == [2]
    assert Table({"z": column[::-1], "name": table["name"]})[0] == {"z": 3, "name": "a"}
    with pytest.raises(TypeError):
        column[0] = 1


@pytest.mark.parametrize(
    ("index", "error", "words"),
    [
        ("z", KeyError, "no field 'z'. It has 'ids', 'y', 'in'"),
        ([0, 9], IndexError, "index 9"),
        (range(-10, 0), IndexError, "index -10"),
        (np.uint64([2**64 - 1]), IndexError, "out of range"),
        ([True], IndexError, "1 flags"),
        (False, TypeError, "False"),
        ([0.5], TypeError, "0.5"),
        ((0, 1), TypeError, "(0, 1)"),
        (["y"], TypeError, "['y']"),
    ],
)
def test_a_wrong_index(index, error, words):
    with pytest.raises(error, match=re.escape(words)):
        SOURCES[0][index]


def noisy(sample):
    return sample["y"] + rng().random()


def test_a_function_is_applied_as_samples_are_read():
    table = ConcatDataset([SOURCES[1].map(noisy)[1:], SOURCES[0][:1].map(noisy)])
    runs = [flat(DataLoader(table, batch_size=2, seed=0, num_workers=n)) for n in (0, 2)]
    assert runs[0] == runs[1] and list(map(int, runs[0])) == [*range(1, 9), 0]
    assert table[0] != table[0]


def test_a_function_that_fails_is_treated_as_a_dataset_that_does():
    table = SOURCES[0][:3].map(lambda sample: 2 // (sample["y"] - 1))
    with pytest.raises(ZeroDivisionError) as caught:
        list(DataLoader(table, batch_size=3))
    assert "dataset index 1" in told(caught.value)
    with pytest.warns(UserWarning):
        assert flat(DataLoader(table, batch_size=3, on_error="skip")) == [-2, 2]


def test_a_generator_that_a_function_holds_is_seen():
    generator = np.random.default_rng(0)
    with pytest.raises(ValueError, match="reseed"):
        list(DataLoader(SOURCES[0].map(lambda _: generator.random())[1:], seed=0))


def test_a_subclass_is_mapped_and_collated_by_its_own_samples():
    class Negated(Table):
        def __getitem__(self, index):
            return -super().__getitem__(index)["y"]

    table = Negated({"y": [1, 2]})
    assert list(table.map(str)) == ["-1", "-2"] and default_collate_fn(table).tolist() == [-1, -2]


def typed(kind):
    return TypedDict("Sample", {"x": kind})


BOXES = pa.array([[[0, 0, 1, 1]], []], pa.list_(pa.list_(pa.float32(), 4)))
ARRAYS = [np.float32([[0, 0, 1, 1]]), np.zeros((0, 4), np.float32)]


@pytest.mark.parametrize(
    ("column", "kind", "expected"),
    [
        (np.arange(2), int, [0, 1]),
        (np.arange(2), float, [0, 1]),
        (pa.array([1, None], pa.int8()), np.int8 | None, [np.int8(1), None]),
        (pd.Series([1, None], dtype="Int8"), int | None, [1, None]),
        (np.eye(2, dtype=bool), list[bool], [[True, False], [False, True]]),
        (BOXES, NDArray[np.float32], ARRAYS),
        (BOXES, Annotated[NDArray[np.float32], Shape(None, 4)], ARRAYS),
        (pa.array([["a"], []]), list[str], [["a"], []]),
        (pa.array(["a", "b"]), Literal["a", "b"], ["a", "b"]),
        (pa.array([{"x": [1]}]), typed(NDArray[np.int64]), [{"x": np.int64([1])}]),
        (Table({"x": pa.array([None, 1])})["x"][1:], int, [1]),
        ([1, "a"], int | str, [1, "a"]),
        (pa.array([], pa.string()), str, []),
    ],
)
def test_samples_are_of_the_declared_type(column, kind, expected):
    table = Table({"x": column}, sample=typed(kind))
    for each in (table, pickle.loads(pickle.dumps(table))):
        assert_same([sample["x"] for sample in each], expected)
    assert outcome(table, None) == outcome([{"x": value} for value in expected], None)


@pytest.mark.parametrize(
    ("column", "kind", "row"),
    [
        (np.zeros(2), int, 0),
        (pa.array([1, 2, None]), int, 2),
        (pa.chunked_array([["a"], [None]], pa.string()), str, 1),
        (pa.array([[1], [None]]), list[int], 1),
        (pa.array([[], ["a", None]]), list[str], 1),
        (pa.array([[], [0.5]]), list[int], 1),
        (pa.array([{"x": 1}, {"x": None}]), typed(int), 1),
        (pa.array([{"x": 1}, None]), typed(int), 1),
        (pa.array([[{"x": 1}], [{"x": None}]]), list[typed(int)], 1),
        (pa.array(["a", None]).dictionary_encode(), str, 1),
        (pa.array(["a", "c"]), Literal["a", "b"], 1),
        (pd.Series(["a", None]), str, 1),
        (np.zeros((2, 3)), NDArray[np.float32], 0),
        (np.zeros((2, 3)), paddle.Tensor, 0),
        (BOXES, Annotated[NDArray[np.float32], Shape(1, 4)], 1),
        ([1, "a"], int, 1),
    ],
)
def test_a_column_that_does_not_fit_is_refused_with_its_row(column, kind, row):
    error = refusal(Table, {"x": column}, sample=typed(kind))
    assert (error.path[0], error.sample) == ("x", row)


class Pair(NamedTuple):
    y: int
    ids: list[int]


@dataclasses.dataclass
class Doubled:
    y: int
    extra: str = "none"

    def __post_init__(self):
        self.y *= 2


class Misspelt(TypedDict):
    label: int


class Partial(TypedDict):
    y: int
    weight: NotRequired[float]


@pytest.mark.parametrize("table", SOURCES)
def test_a_sample_may_be_any_record(table):
    assert_same(Table(table, sample=Pair)[1], Pair(1, [1]))
    assert_same(Table(table, sample=Doubled)[1], Doubled(1))
    assert Table(table, sample=Partial)[1] == ROWS[1]
    assert "no column 'label'" in str(refusal(Table, table, sample=Misspelt))
    assert refusal(Table, table, sample=dict[str, int]).path == ("ids",)


def test_samples_that_are_made_as_they_are_read_are_checked_then():
    rows = datasets.Dataset.from_dict({"x": [1, 2]})
    table = Table(
        rows.with_transform(lambda b: {"x": [1 if b["x"] == [1] else None]}), sample=typed(int)
    )
    assert table[0] == {"x": 1} and "sample 1 ['x']" in str(refusal(table.__getitem__, 1))
    refusal(Table, rows.with_transform(dict), sample=typed(str))


@pytest.mark.parametrize(
    "values",
    [
        [2**63 + 1, 2**63 + 2, 1],
        [2**70, 2**70 + 1],
        [1, "a", "1"],
        [b"a\0", b"a"],
        ["a\0", "a", None],
        [2**53 + 1, 2**53, 0.5],
        [1, None],
        list(np.array([1, 2], "M8[D]")),
    ],
)
def test_a_column_compares_and_converts_exactly(values):
    column = Table({"x": values})["x"]
    assert list(np.asarray(column)) == values
    assert (column == values[0]).tolist() == [True] + [False] * (len(values) - 1)


def test_a_column_of_large_ids_or_of_text_stays_small():
    ids = np.asarray(Table(pa.table({"x": pa.array([2**63 + 1, 1], pa.uint64())}))["x"])
    assert_same(ids, np.array([2**63 + 1, 1], np.uint64))
    assert np.asarray(Table({"x": ["a"] * 99 + ["b" * 5000]})["x"]).nbytes == 800


class Point(NamedTuple):
    x: int
    y: int


@pytest.mark.parametrize(
    ("column", "kind", "row"),
    [
        ([[1, 2], [1, 2, 3]], Point, 1),
        ([[1, 2], [4]], Point, 1),
        (pa.array([{"x": 1, "y": 1}, None, {"x": 1, "y": None}]), Point | None, 2),
        (pa.array([[1], [2**20]]), list[np.int16], 1),
    ],
)
def test_what_is_built_as_it_is_read_is_still_checked_at_once(column, kind, row):
    error = refusal(Table, {"x": column}, sample=typed(kind))
    assert (error.path[0], error.sample) == ("x", row)


def test_lists_of_records_and_of_scalars():
    points = Table({"x": pa.array([[{"x": 1, "y": 2}]])}, sample=typed(list[Point]))
    assert_same(points[0]["x"], [Point(1, 2)])
    small = Table({"x": pa.array([[1]], pa.list_(pa.int16()))}, sample=typed(list[np.int16]))
    assert_same(small[0]["x"], [np.int16(1)])
