"""Batches by column equal batches by sample, and so do their errors."""

import collections
import dataclasses
from typing import Annotated, Any

import numpy as np
import paddle
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from paddle_collate import (
    Collator,
    Computed,
    Concat,
    DataLoader,
    From,
    Lengths,
    Mask,
    Offsets,
    Pad,
    Positions,
    Segments,
    Stack,
    Table,
    Unsqueeze,
    Using,
)
from paddle_collate._kernels.gathered import Gathered
from support import Made, assert_same, outcome

Pair = collections.namedtuple("Pair", "x y")
Item = dataclasses.make_dataclass("Item", ["x", "y"])
INTS = st.integers(-2, 300) | st.just(2**24 + 1)
FLOATS = st.sampled_from([0.0, 0.5, 3.0, 2.0**100])
LISTS = [st.lists(n, min_size=low, max_size=3) for n in (INTS, FLOATS) for low in (0, 3)]
FOR_ARROW = [INTS, FLOATS, st.booleans(), st.text("ab", max_size=2), st.none() | INTS, *LISTS]
FOR_ARROW.append(st.lists(st.lists(INTS, max_size=2), max_size=2))
ARRAYS = [
    arrays(dtype, st.tuples(st.integers(low, 3), *map(st.just, rest)), elements=st.integers(0, 1))
    for dtype in ("u2", "f4", "?")
    for low in (0, 3)
    for rest in ((), (2,), (2, 60))
]
VALUES = [*FOR_ARROW, *ARRAYS, INTS.map(np.int32), FLOATS.map(np.float32), INTS | FLOATS]


def rules_with(dtype):
    return st.sampled_from(
        [
            {},
            {"x": Stack(dtype)},
            {"x": (Stack(dtype), Unsqueeze(0)), "z": (From("x"), Stack())},
            {"x": Pad(1, dtype=dtype), "m": Mask("x"), "n": Lengths("x")},
            {"x": Pad(-1, side="left", to=2, truncate="left", dtype=dtype), "y": Mask("x")},
            {"x": Pad(at_most=1, truncate=True, dtype=dtype), "y": Pad(like="x", truncate=True)},
            {"x": Pad(at_most=2), "y": Pad(like="x"), "m": Mask("x")},
            {"x": Pad(axis=(0, 1), dtype=dtype), "n": Lengths("x")},
            {"x": Concat(to=7, first=1, dtype=dtype), "p": Positions("x"), "s": Segments("x")},
            {"x": Concat(dtype=dtype), "y": Concat(shift_by="x"), "o": Offsets("x")},
            {"x": Using(lambda values: repr(values)), "c": Computed(repr, "y")},
        ]
    )


RULES = st.sampled_from([None, "int16", "int64", "float32"]).flatmap(rules_with)
DECLARED = [
    None,
    dict[str, paddle.Tensor],
    tuple[list[Any], paddle.Tensor | None],
    dict[str, Annotated[Any, Pad()]],
]
COLLATES = RULES.map(lambda rules: Collator(rules=rules)) | st.sampled_from(
    [None, list, *map(Collator, DECLARED)]
)


def assert_alike(table, collate):
    assert outcome(table, collate) == outcome(Made(len(table), table.__getitem__), collate)


def rows_of(values):
    pairs = st.tuples(st.sampled_from(values), st.sampled_from(values))
    return pairs.flatmap(lambda pair: st.lists(st.tuples(*pair), min_size=1, max_size=5))


@settings(max_examples=1500)
@given(rows_of(VALUES), st.sampled_from([dict, dict, tuple, Pair, Item]), COLLATES)
def test_of_samples(rows, cls, collate):
    makers = {dict: lambda x, y: {"x": x, "y": y}, tuple: lambda *row: row}
    samples = [makers.get(cls, cls)(*row) for row in rows]
    table = Table.from_samples(samples)
    assert_same(list(table), samples)
    assert_alike(table, collate)


BY_POSITION = [
    Collator(rules={0: Pad()}),
    Collator(rules={0: Pad(), 2: Mask(0)}),
    Collator(rules={0: Pad(), "mask": Mask(0)}),
    Collator(rules={5: Pad()}),
    Collator(tuple[Annotated[Any, Pad()], ...]),
]


@settings(max_examples=400)
@given(rows_of(VALUES), st.sampled_from(BY_POSITION))
def test_of_tuples_with_rules_by_position(rows, collate):
    assert_alike(Table.from_samples(rows), collate)


@pytest.mark.parametrize("collate", [BY_POSITION[0], BY_POSITION[1], BY_POSITION[4]])
def test_no_tuples_are_made(collate, monkeypatch):
    table = Table.from_samples(([1] * n, [2, 2]) for n in (1, 2))
    monkeypatch.setattr(Gathered, "samples", None)
    (batch,) = DataLoader(table, batch_size=2, collate_fn=collate)
    assert batch[0].tolist() == [[1, 0], [1, 1]]


@settings(max_examples=600)
@given(rows_of(FOR_ARROW), st.integers(1, 5), st.booleans(), COLLATES)
def test_of_arrow_in_chunks_and_slices(rows, chunk, narrow, collate):
    whole = pa.table(dict(zip("xy", map(list, zip(rows[0], *rows)))))
    if narrow:
        smaller = {pa.int64(): pa.int32(), pa.float64(): pa.float32()}
        smaller |= {pa.list_(wide): pa.large_list(small) for wide, small in smaller.items()}
        whole = whole.cast(pa.schema([(f.name, smaller.get(f.type, f.type)) for f in whole.schema]))
    arrow = pa.Table.from_batches(whole.to_batches(chunk)).slice(1)
    assert_same(list(Table(arrow)), arrow.to_pylist())
    assert_alike(Table(arrow), collate)


@given(arrays(st.sampled_from(["u1", "f4", "?"]), (5, 2), elements=st.integers(0, 1)), COLLATES)
def test_of_arrays_and_tensors(values, collate):
    assert_alike(Table({"x": paddle.to_tensor(values), "y": values[::-1, 0]}), collate)
    tensors = paddle.io.TensorDataset([paddle.to_tensor(values), paddle.to_tensor(values)[:, 1]])
    assert_alike(paddle.io.Subset(paddle.io.Subset(tensors, range(1, 5)), [3, 0, 0, 2]), collate)


@pytest.mark.parametrize(
    "collate",
    [None, Collator(rules={"ids": Pad(), "y": Stack("int8"), "m": Mask("ids")}, skip_none=True)],
)
def test_no_samples_are_made(collate, monkeypatch):
    table = Table.from_samples({"ids": [i, 1], "y": i, "name": "a"} for i in range(9))
    monkeypatch.setattr(Gathered, "samples", None)
    monkeypatch.setattr(paddle.Tensor, "__getitem__", None)
    assert (
        len(list(DataLoader(paddle.io.Subset(table, range(8)), batch_size=4, collate_fn=collate)))
        == 2
    )
    assert len(list(DataLoader(paddle.io.TensorDataset([paddle.ones([8, 2])]), batch_size=4))) == 2
