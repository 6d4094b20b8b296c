"""Windows are those that a plain loop cuts from all rows, end to end."""

import pickle
import re

import datasets
import numpy as np
import paddle
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddle_collate import Collator, Concat, DataLoader, Positions, Segments, Table
from support import assert_same, outcome, told


def by_hand(rows, size, stride, pad):
    """Each window's values, positions and segments."""
    tape = [(value, number) for number, row in enumerate(rows) for value in row]
    windows, covered = [], 0
    for start in range(0, len(tape), stride):
        part = tape[start : start + size]
        if len(part) < size and (pad is None or covered >= len(tape)):
            break
        covered = start + size
        pieces = [([v for v, n in part if n == number],) for number in sorted({n for _, n in part})]
        rules = {0: Concat(to=size, value=pad or 0), 1: Positions(0), 2: Segments(0)}
        windows.append([field.tolist() for field in Collator(rules=rules)(pieces)])
    return windows


def in_chunks(rows, kind, size):
    whole = pa.array([rows[0] if rows else None, *rows], kind)[1:]
    return pa.chunked_array([whole[at : at + size] for at in range(0, len(rows), size)], kind)


STORES = [
    lambda rows: rows,
    lambda rows: [np.array(row, np.int16) for row in rows],
    lambda rows: [tuple(row) for row in rows],
    lambda rows: in_chunks(rows, pa.list_(pa.int32()), 2),
    lambda rows: in_chunks(rows, pa.large_list(pa.int64()), 3),
    lambda rows: in_chunks(rows, pa.list_view(pa.int64()), 9),
]
ROWS = st.lists(st.lists(st.integers(1, 99), max_size=6), max_size=8)
EVEN = st.lists(st.lists(st.integers(1, 99), min_size=3, max_size=3), min_size=1, max_size=8)
CUTS = st.tuples(st.integers(1, 7), st.integers(1, 8), st.sampled_from([None, -1]))
SELECTIONS = st.slices(8) | st.just(slice(None)) | st.lists(st.integers(0, 7), max_size=9)


def select(table, rows, selection):
    if isinstance(selection, slice):
        return table[selection], rows[selection]
    indices = [at for at in selection if at < len(rows)]
    return table[indices], [rows[at] for at in indices]


@settings(max_examples=400)
@given(ROWS | EVEN, st.sampled_from(STORES), st.sampled_from(STORES), SELECTIONS, CUTS)
def test_of_lists(rows, store, other, selection, cut):
    table, rows = select(Table({"a": store(rows), "b": other(rows)}), rows, selection)
    size, stride, pad = cut
    windows = table.windows("a", "b", size=size, stride=stride, pad=pad, positions=True)
    expected = [[ids, ids, *rest] for ids, *rest in by_hand(rows, *cut)]
    for each in (windows, pickle.loads(pickle.dumps(windows))):
        assert [[field.tolist() for field in window.values()] for window in each] == expected
    both = paddle.io.ConcatDataset([windows, windows[1:], windows])
    assert outcome(both, None) == outcome([both[at] for at in range(len(both))], None)


@given(
    st.lists(st.integers(1, 99), max_size=8),
    st.sampled_from([list, np.int16, paddle.to_tensor, lambda n: in_chunks(n, pa.int8(), 3)]),
    SELECTIONS,
    CUTS,
)
def test_single_numbers_are_one_long_row(numbers, store, selection, cut):
    table, numbers = select(Table({"a": store(numbers or [1])}), numbers or [1], selection)
    windows = table.windows("a", size=cut[0], stride=cut[1], pad=cut[2], positions=True)
    assert [[f.tolist() for f in window.values()] for window in windows] == by_hand([numbers], *cut)


@pytest.mark.parametrize("width", [2, 200])
@pytest.mark.parametrize("order", [slice(None), [2, 0]])
def test_frames_keep_their_other_axes(width, order):
    frames = np.arange(9 * width, dtype=np.float32).reshape(3, 3, width)
    fixed = pa.list_(pa.float32(), width)
    arrow = [pa.array(frames.tolist(), kind) for kind in (pa.list_(fixed), pa.list_(fixed, 3))]
    joined = np.concatenate([*frames[order], np.zeros((3, width), np.float32)])
    for column in (frames, np.asfortranarray(frames), *arrow):
        windows = Table({"x": column})[order].windows("x", size=4, pad=0)
        assert_same(list(windows["x"]), list(joined[: 4 * len(windows)].reshape(-1, 4, width)))
        assert windows.lengths("x", (0, 1))[0].tolist() == [4, width]


def test_each_field_has_its_own_dtype_and_pad():
    rows = pa.table({"ids": pa.array([[1], [2, 3]], pa.list_(pa.uint16()))})
    table = Table(datasets.Dataset(rows.append_column("counts", [[[True], [False, True]]])))
    for pad in ((9, False), {"counts": False, "ids": 9}):
        last = table.windows("ids", "counts", size=2, pad=pad)[-1]
        assert_same(last, {"ids": np.uint16([3, 9]), "counts": np.array([True, False])})


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ([[1, 2], [3, 4, 5], [6]], "row 1 has length 2 in 'a', but 3 in 'b'"),
        ([[1, 2], [3, 4], [5, 6, 7]], "row 2 has length 2 in 'a', but 3 in 'b'"),
        ([[1, 2], [3, 4], []], "row 2 has length 2 in 'a', but 0 in 'b'"),
        ([1, 2, 3], "row 0 has length 2 in 'a', but 3 in 'b'"),
    ],
)
def test_rows_of_unequal_lengths_are_named(other, words):
    windows = Table({"a": [[1, 2], [3, 4], [5, 6]], "b": other}).windows("a", "b", size=4)
    with pytest.raises(ValueError) as caught:
        list(DataLoader(windows, batch_size=2))
    assert words in told(caught.value) and "dataset index 0" in told(caught.value)


TABLE = Table(
    {"ids": [np.uint8([1])], "text": ["a"], "positions": [[0]], "gap": pa.array([[None, 1]])}
)


@pytest.mark.parametrize(
    ("fields", "options", "words"),
    [
        ((), {}, "one or more"),
        (("idz",), {}, "no field 'idz'"),
        (("text",), {}, "'text' is 'a' in row 0"),
        (("gap",), {}, "'gap'"),
        (("ids",), {"size": 0}, "size"),
        (("ids",), {"stride": -1}, "stride"),
        (("ids",), {"pad": -100}, "-100 does not fit 'ids', whose dtype is uint8"),
        (("ids",), {"pad": (0, 0)}, "the fields are ['ids']"),
        (("ids",), {"pad": "0"}, "pad is a number"),
        (("positions",), {"positions": True}, "one of the fields"),
    ],
)
def test_wrong_arguments(fields, options, words):
    with pytest.raises((TypeError, ValueError, KeyError), match=re.escape(words)):
        TABLE.windows(*fields, **{"size": 2} | options)


def test_a_row_that_is_null_is_refused_unless_it_is_left_out():
    table = Table({"ids": pa.array([[1], None, [2]])})
    with pytest.raises(TypeError, match="None in row 1"):
        table.windows("ids", size=2)
    assert table[[0, 2]].windows("ids", size=2)[0]["ids"].tolist() == [1, 2]
    with pytest.raises(TypeError, match="from_samples"):
        table.map(dict).windows("ids", size=2)


@pytest.mark.parametrize(
    "column",
    [
        np.arange(90),
        np.arange(180)[::2],
        np.arange(180).reshape(15, 6, 2),
        pa.array([n % 3 == 0 for n in range(90)]),
        pa.array([list(range(n, 2 * n)) for n in range(15)])[1:],
        in_chunks(list(range(90)), pa.int16(), 40),
    ],
)
@pytest.mark.parametrize("pad", [None, 0])
def test_a_large_batch_holds_the_windows_that_are_read_one_by_one(column, pad):
    windows = Table({"x": column})[1:].windows("x", size=7, stride=3, pad=pad)
    order = np.random.default_rng(0).permutation(len(windows)).tolist()
    batches = DataLoader(windows, batch_size=9, sampler=order, as_tensors=False)
    rows = [row.tolist() for batch in batches for row in batch["x"]]
    assert len(rows) > 18 and rows == [windows[index]["x"].tolist() for index in order]
