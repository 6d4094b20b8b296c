"""A table of Arrow data gives its source's own rows, whatever the type and the layout."""

import datetime
import decimal
import pickle
from pathlib import Path
from typing import Annotated

import datasets
import duckdb
import numpy as np
import paddle
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.typing import NDArray

from paddle_collate import CollateError, Collator, Concat, DataLoader, Fill, From, Pad, Stack, Table
from paddle_collate._table.arrow import ArrowColumn
from support import Made, assert_same, outcome, told

NUMBERS = {
    pa.int8(): st.integers(-128, 127),
    pa.int32(): st.integers(-3, 300),
    pa.int64(): st.integers(-3, 3) | st.just(2**24 + 1),
    pa.uint16(): st.integers(0, 2**16 - 1),
    pa.uint64(): st.integers(0, 3) | st.just(2**63),
    pa.float32(): st.sampled_from([0.0, 0.5, -3.0]),
    pa.float64(): st.sampled_from([0.0, 0.1, 2.0**200]),
    pa.bool_(): st.booleans(),
}
LEAVES = NUMBERS | {
    pa.string(): st.text("aé", max_size=2),
    pa.large_binary(): st.binary(max_size=2),
    pa.date32(): st.just(datetime.date(2020, 1, 2)),
    pa.decimal128(3, 1): st.just(decimal.Decimal("1.5")),
    pa.dictionary(pa.int8(), pa.string()): st.sampled_from("ab"),
}
NESTED = st.recursive(
    st.sampled_from(list(NUMBERS)) | st.sampled_from(list(LEAVES)),
    lambda inner: st.one_of(
        inner.map(pa.list_),
        inner.map(pa.large_list),
        inner.map(pa.list_view),
        st.builds(pa.list_, inner, st.integers(1, 3)),
        st.builds(pa.list_, inner, st.just(2)),
        st.builds(lambda a, b: pa.struct({"a": a, "b": b}), inner, inner),
        inner.map(lambda values: pa.map_(pa.int8(), values)),
    ),
    max_leaves=4,
)
TYPES = st.composite(lambda draw: draw(NESTED))()  # Hypothesis warns of NESTED's long repr


@st.composite
def values_of(draw, kind, nulls):
    """`nulls` is the number of levels, from the top, that may be null."""
    if kind in LEAVES:
        values = LEAVES[kind]
    elif pa.types.is_struct(kind):
        parts = st.tuples(*(values_of(field.type, nulls - 1) for field in kind))
        values = parts.map(lambda drawn: dict(zip("ab", drawn)))
    elif pa.types.is_map(kind):
        pairs = st.tuples(st.integers(0, 9), values_of(kind.item_type, nulls - 1))
        values = st.lists(pairs, max_size=2)
    else:
        size = getattr(kind, "list_size", None)
        entries = values_of(kind.value_type, nulls - 1)
        values = st.lists(entries, min_size=size or 0, max_size=size or 3)
    return None if nulls > 0 and draw(st.integers(0, 3)) == 3 else draw(values)


@st.composite
def columns(draw, types=TYPES):
    """Chunks that are slices of other arrays, and the rows that they hold."""
    kind = draw(types)
    rows = st.lists(values_of(kind, draw(st.sampled_from([0, 0, 1, 9]))), max_size=5)
    chunks, expected = [], []
    for _ in range(draw(st.integers(1, 3))):
        before, own, after = draw(rows), draw(rows), draw(rows)
        chunks.append(pa.array(before + own + after, kind).slice(len(before), len(own)))
        expected += own
    return pa.chunked_array(chunks, kind), expected


def is_array(kind, top=True):
    if kind in NUMBERS:
        return True
    fixed = pa.types.is_fixed_size_list(kind)
    return hasattr(kind, "value_field") and (fixed or top) and is_array(kind.value_type, False)


def has_null(value):
    return value is None or (isinstance(value, list) and any(map(has_null, value)))


def in_numpy(value, kind):
    if value is None or kind in LEAVES:
        return kind.to_pandas_dtype()(value) if value is not None and kind in NUMBERS else value
    if pa.types.is_struct(kind):
        return {f.name: in_numpy(value[f.name], f.type) for f in kind}
    if pa.types.is_map(kind):
        return [(np.int8(key), in_numpy(item, kind.item_type)) for key, item in value]
    if not is_array(kind) or has_null(value):
        return [in_numpy(entry, kind.value_type) for entry in value]
    shape, inner = [len(value)], kind.value_type
    while inner not in NUMBERS:
        shape, inner = [*shape, inner.list_size], inner.value_type
    return np.array(value, inner.to_pandas_dtype()).reshape(shape)


def gathered(dataset, order):
    (batch,) = DataLoader(dataset, batch_sampler=[order], collate_fn=list)
    return batch


@settings(max_examples=700)
@given(columns(), st.sampled_from([None, "numpy"]), st.randoms(use_true_random=False))
def test_any_type_gives_its_own_rows(drawn, format, random):
    column, rows = drawn
    assert column.to_pylist() == rows
    table = Table(pa.table({"x": column}), format=format)
    expected = [{"x": in_numpy(row, column.type) if format else row} for row in rows]
    order = random.choices(range(len(rows)), k=random.choice([3, 100])) if rows else []
    for each in (table, pickle.loads(pickle.dumps(table))):
        assert_same(list(each), expected)
        if rows:
            assert_same(gathered(each, order), [expected[at] for at in order])


RULES = st.builds(
    lambda rule, dtype, fill, source: (rule(dtype=dtype), *fill, *source),
    st.sampled_from([Stack, Pad, Concat, lambda dtype: Pad(to=2, truncate="left", dtype=dtype)]),
    st.sampled_from([None, None, "int16", "int64", "float32"]),
    st.sampled_from([(), *((Fill(value),) for value in (0, 0.1, -1, True, 2**24 + 1, [], [1]))]),
    st.sampled_from([(), (), (From("x", "x"),), (From("x.a"),)]),
)


def collator_of(rules):
    """None, for the default, where the fill does not fit the dtype."""
    try:
        return Collator(rules={"x": rules})
    except CollateError as error:
        assert "Fill(" in str(error)


COLLATES = st.none() | RULES.map(collator_of)
USUAL = st.sampled_from(list(NUMBERS)).flatmap(
    lambda kind: st.sampled_from([kind, kind, pa.list_(kind), pa.list_(pa.list_(kind, 2))])
)


@settings(max_examples=1500)
@given(columns(TYPES | USUAL | USUAL), st.sampled_from([None, "numpy"]), COLLATES)
def test_batches_by_column_are_those_by_sample(drawn, format, collate):
    table = Table(pa.table({"x": drawn[0]}), format=format)
    assert outcome(table, collate) == outcome(Made(len(table), table.__getitem__), collate)


@settings(max_examples=300)
@given((TYPES | USUAL).flatmap(lambda kind: st.lists(columns(st.just(kind)), min_size=2)), COLLATES)
def test_tables_end_to_end(drawn, collate):
    both = paddle.io.ConcatDataset([Table(pa.table({"x": column})) for column, _ in drawn])
    assert outcome(both, collate) == outcome(Made(len(both), both.__getitem__), collate)


@pytest.mark.parametrize("format", [None, "numpy"])
@pytest.mark.parametrize(
    "part",
    [
        lambda d: d.train_test_split(0.5, shuffle=False)["test"],
        lambda d: d.shard(2, 1),
        lambda d: d.skip(3),
        lambda d: d.data.table.slice(2),
    ],
)
def test_keypoints_in_a_part_of_a_dataset(part, format):
    points = np.arange(8 * 17 * 2, dtype=np.float32).reshape(8, 17, 2)
    kind = pa.list_(pa.list_(pa.float32(), 2), 17)
    source = part(datasets.Dataset(pa.table({"points": pa.array(points.tolist(), kind)})))
    table = Table(source, format=format)
    (batch,) = DataLoader(table, batch_size=8, collate_fn=Collator(rules={"points": Stack()}))
    assert batch["points"].tolist() == points[-len(source) :].tolist()
    assert batch["points"].dtype == (np.float32 if format else np.float64)


@pytest.mark.parametrize("permutation", [None, [0, 1, 2], [2, 0, 1]])
def test_a_tensor_keeps_its_shape(permutation):
    kind = pa.fixed_shape_tensor(pa.int16(), [2, 3, 4], permutation=permutation)
    flat = pa.array([*np.arange(96).reshape(4, 24).tolist(), None], kind.storage_type)
    tensors = pa.ExtensionArray.from_storage(kind, flat)[1:]
    rows = [row.reshape(2, 3, 4) for row in np.arange(24, 96, dtype=np.int16).reshape(3, 24)]
    expected = [{"x": row.transpose(permutation or [0, 1, 2])} for row in rows] + [{"x": None}]
    table = Table(pa.table({"x": tensors}), format="numpy")
    assert_same(list(table), expected)
    assert_same(gathered(table, [3, 2, 1, 0]), expected[::-1])
    assert list(Table(pa.table({"x": tensors}))["x"]) == tensors.to_pylist()


@pytest.mark.parametrize("first", [2, None])
def test_the_arrays_of_hugging_face_are_gathered_under_numpy(first, monkeypatch):
    images = [np.full((first or n, 3), n, np.uint8) for n in range(6)]
    features = datasets.Features({"x": datasets.Array2D((first, 3), "uint8")})
    rows = datasets.Dataset.from_dict({"x": images}, features).skip(1).with_format("numpy")
    table = Table(rows.select([4, 0, 2]), format="numpy")
    monkeypatch.setattr(datasets.Dataset, "_getitem", None)
    assert_same(gathered(table, [0, 1, 2]), [{"x": images[n]} for n in (5, 1, 3)])


def test_a_column_that_hugging_face_decodes_leaves_the_others_stored():
    features = datasets.Features({"image": datasets.Image(), "y": datasets.Value("int8")})
    rows = datasets.Dataset.from_dict({"image": [np.ones((2, 3), np.uint8)], "y": [7]}, features)
    table = Table(rows, format="numpy")
    assert table[0]["image"].size == (3, 2)
    assert_same(np.asarray(table["y"]), np.int8([7]))
    with pytest.raises(ValueError, match=r"table\.map"):
        Table(rows.with_transform(dict), format="numpy")


ROWS = [{"n": 1, "name": "a", "ids": [1, 2]}, {"n": None, "name": None, "ids": []}]


class OnlyStream:
    def __arrow_c_stream__(self, requested_schema=None):
        return pa.Table.from_pylist(ROWS).__arrow_c_stream__(requested_schema)


@pytest.mark.parametrize(
    "make",
    [
        OnlyStream,
        lambda: pl.DataFrame(ROWS),
        lambda: pl.DataFrame(ROWS).cast({"name": pl.Categorical}),
        lambda: pl.DataFrame(ROWS).to_dict(),
        lambda: pa.Table.from_pylist(ROWS).to_reader(1),
        lambda: pa.RecordBatch.from_pylist(ROWS),
        lambda: duckdb.from_arrow(pa.Table.from_pylist(ROWS)),
    ],
)
def test_any_arrow_stream(make):
    assert_same(list(Table(make())), ROWS)
    with pytest.raises(TypeError, match=r"Table\(\) itself"):
        Table.from_samples(make())


def test_a_pandas_frame_is_no_list_of_samples_and_a_series_no_table():
    with pytest.raises(TypeError, match=r"Table\(\) itself"):
        Table.from_samples(pd.DataFrame(ROWS))
    for series in (pd.Series([1, 2]), pl.Series([1, 2])):
        assert list(Table.from_samples(series)) == [1, 2]
        with pytest.raises(TypeError, match="Series"):
            Table(series)


@pytest.mark.parametrize("library", [pd, pl])
def test_changing_a_frame_changes_no_table(library):
    frame = pd.DataFrame({"x": [0.5, 1.5], "n": pd.array([1, 2], "Int8"), "name": ["a", "b"]})
    frame["kind"], frame["day"] = pd.Categorical(["u", "v"]), pd.to_datetime([0, 1], unit="D")
    frame = frame if library is pd else pl.from_pandas(frame)
    table = Table(frame)
    before = list(table)
    if library is pd:
        frame.loc[0] = frame.loc[1]
    else:
        frame[0, "x"], frame[0, "n"] = 1.5, 2
    assert_same(list(table), before)
    assert Table(frame)[0]["x"] == 1.5


def test_arrow_numbers_in_pandas_are_numpy_scalars():
    frame = pd.DataFrame({"x": pd.array([0.5, None], "float32[pyarrow]")})
    assert_same(list(Table(frame)["x"]), [np.float32(0.5), None])
    assert Collator(rules={"x": (Fill(0), Stack())})(Table(frame))["x"].dtype == np.float32


def test_only_the_columns_that_are_read_are_gathered(tmp_path, monkeypatch):
    numbers = {f"c{n}": np.arange(99) + n for n in range(39)}
    pq.write_table(pa.table(numbers | {"s": [{"a": 1}, None, {"a": 2}] * 33}), tmp_path / "t", 10)
    table, taken, take = Table(pq.read_table(tmp_path / "t")), [], ArrowColumn.take
    monkeypatch.setattr(ArrowColumn, "take", lambda *given: taken.append(0) or take(*given))
    declared = tuple[
        Annotated[NDArray[np.int64], From("c1", "c38")],
        Annotated[NDArray[np.int64], From("s.a"), Fill(0)],
    ]
    (batch,) = DataLoader(table[1:], batch_size=99, collate_fn=Collator(declared))
    assert batch[0][:2].tolist() == [[2, 39], [3, 40]] and batch[1][:2].tolist() == [0, 2]
    assert len(taken) == 3


def test_a_row_that_cannot_be_read_is_named_or_skipped():
    table = Table(pa.table({"day": pa.array([1, 2**31 - 1, 2], pa.date32())}))
    with pytest.raises(OverflowError) as caught:
        list(DataLoader(table, batch_size=3))
    assert "dataset index 1" in told(caught.value)
    with pytest.warns(UserWarning):
        (batch,) = DataLoader(table, batch_size=3, on_error="skip")
    assert [day.day for day in batch["day"]] == [2, 3]


def test_buffers_that_are_not_aligned():
    data = pa.py_buffer(b"\0" + np.arange(4).tobytes())[1:]
    column = pa.chunked_array([pa.Array.from_buffers(pa.int64(), 4, [None, data]), [4]])
    assert gathered(Table({"x": column})["x"], [4, 3, 0]) == [4, 3, 0]


@pytest.mark.parametrize("size", [7, 20_000])
@pytest.mark.parametrize("format", [None, "numpy"])
def test_many_columns_that_are_gathered_together(size, format):
    rows = np.arange(3 * size)
    columns = {f"i{n}": rows * n for n in range(4)} | {f"b{n}": rows % n == 0 for n in (2, 3, 5)}
    columns |= {f"f{n}": (rows / n).astype(np.float32) for n in (1, 2, 4)}
    whole = pa.table(columns)
    parts = [whole.take(part) for part in np.split(np.r_[0, rows], [4, size])]
    table = Table(pa.concat_tables(parts).slice(1), format=format)
    for collate in (None, Collator(dict[str, NDArray])):
        options = {"batch_size": size, "shuffle": True, "as_tensors": False}
        loader = DataLoader(pickle.loads(pickle.dumps(table)), collate_fn=collate, **options)
        for batch in loader:
            assert all((batch[name] == columns[name][loader.indices]).all() for name in columns)
            assert all(a.base is None or a.base.nbytes <= 2 * a.nbytes for a in batch.values())
        table = loader.dataset


def test_polars_columns_that_arrow_has_no_type_for():
    frame = pl.DataFrame(
        {"path": [Path("a.png")], "n": pl.Series([2**70], dtype=pl.Int128), "y": [1]}
    )
    assert list(Table(frame)) == list(Table(frame.to_dict())) == frame.to_dicts()


def test_a_dataset_dict_is_no_table():
    rows = datasets.Dataset.from_dict({"x": [1]})
    with pytest.raises(TypeError, match="one split"):
        Table(datasets.DatasetDict({"train": rows, "test": rows}))
