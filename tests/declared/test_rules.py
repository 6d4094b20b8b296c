"""Shared sizes, bounds, packing, derived fields, and paths into samples."""

import dataclasses
import pickle
from typing import Annotated, Any, Generic, NamedTuple

import numpy as np
import paddle
import pandas as pd
import pytest
from numpy.typing import NDArray
from paddle import Tensor
from typing_extensions import NotRequired, TypedDict, TypeVar

from paddle_collate import (
    CollateError,
    Collator,
    Computed,
    Concat,
    DataLoader,
    From,
    Lengths,
    Mask,
    Offsets,
    Pad,
    PerSample,
    Positions,
    Segments,
    Stack,
    Unsqueeze,
    Using,
    decollate_batch,
    default_collate_fn,
    for_paddle,
)
from support import Made, assert_same, refusal, run, script

FORMS = pytest.mark.parametrize("form", [list, np.array, paddle.to_tensor])


def collate(columns, **rules):
    """The batch as lists."""
    samples = [dict(zip(columns, values)) for values in zip(*columns.values())]
    return {name: value.tolist() for name, value in Collator(rules=rules)(samples).items()}


def batch_of(**fields):
    return TypedDict("Batch", fields)


@FORMS
def test_bounds_and_truncation(form):
    x = {"x": [form([1, 2, 3]), form([4])]}
    assert collate(x, x=Pad(at_least=4))["x"] == [[1, 2, 3, 0], [4, 0, 0, 0]]
    assert collate(x, x=Pad(at_most=4))["x"] == [[1, 2, 3], [4, 0, 0]]
    assert collate(x, x=Pad(at_most=2, truncate=True))["x"] == [[1, 2], [4, 0]]
    assert collate(x, x=Pad(at_most=2, truncate="left", side="left"))["x"] == [[2, 3], [0, 4]]
    assert collate(x, x=Pad(at_most=0, truncate="left"))["x"] == [[], []]
    assert refusal(collate, x, x=Pad(at_most=2)).sample == 0


@FORMS
def test_lists_of_ragged_lists(form):
    x = {"x": [[form([1, 2, 3]), form([4])], [form([5, 6])]]}
    batch = collate(x, x=Pad(-1, axis=(0, 1)), m=Mask("x", dtype="int8"), n=Lengths("x"))
    assert batch["x"] == [[[1, 2, 3], [4, -1, -1]], [[5, 6, -1], [-1, -1, -1]]]
    assert batch["m"] == [[[1, 1, 1], [1, 0, 0]], [[1, 1, 0], [0, 0, 0]]]
    assert batch["n"] == [[3, 1], [2, 0]]
    rule = Pad(axis=(0, 1), at_most=(None, 1), truncate="left")
    assert collate(x, x=rule)["x"] == [[[3], [4]], [[6], [0]]]
    error = refusal(collate, {"x": x["x"][::-1]}, x=Pad(axis=(0, 1), at_most=2))
    assert error.sample == 1 and "axis 1" in str(error)


def test_inner_lengths_do_not_depend_on_whether_the_lists_happen_to_be_even():
    rules = {"x": Pad(axis=(0, 1)), "n": Lengths("x")}
    assert collate({"x": [[[1], [2], [3]]]}, **rules)["n"] == [[1, 1, 1]]
    assert collate({"x": [np.ones((3, 1))]}, **rules)["n"] == [[3, 1]]
    assert collate({"x": [[], []]}, **rules) == {"x": [[], []], "n": [[], []]}


@pytest.mark.parametrize("odd", [[[1], ["a"]], [[1], 2], None, 7, [[[1]]]])
def test_an_odd_list_of_lists_is_named(odd):
    assert refusal(collate, {"x": [[[1], [2, 3]]] * 9 + [odd]}, x=Pad(axis=(0, 1))).sample == 9


@FORMS
def test_like_shares_the_longest_size(form):
    columns = {"a": [form([1]), form([2])], "b": [form([3, 4, 5]), form([6])]}
    batch = collate(columns, a=Pad(multiple_of=2), b=Pad(9, like="a"), m=Mask("a"), n=Lengths("b"))
    assert batch["a"] == [[1, 0, 0, 0], [2, 0, 0, 0]] and batch["b"][0] == [3, 4, 5, 9]
    batch = collate(columns, a=Pad(at_most=2), b=Pad(like="a", truncate=True), n=Lengths("b"))
    assert batch == {"a": [[1, 0], [2, 0]], "b": [[3, 4], [6, 0]], "n": [2, 1]}


def test_like_reaches_across_records_and_along_chains():
    rules = {("a", "x"): Pad(), ("b", "x"): Pad(like="a.x"), "c": Pad(like="b.x")}
    rules |= {"m": Lengths("b.x"), "n": Lengths("c")}
    batch = Collator(rules=rules)([{"a": {"x": [1]}, "b": {"x": [1, 2]}, "c": [1, 2, 3]}])
    assert batch["a"]["x"].shape == batch["b"]["x"].shape == batch["c"].shape == (1, 3)


@pytest.mark.parametrize("classes", [[1, 2], [1, 2, 3, 4], []])
@pytest.mark.parametrize("measure", [Mask, Lengths])
def test_a_field_that_relies_on_anothers_mask_must_have_its_lengths(classes, measure):
    columns = {"boxes": [np.ones((1, 4)), np.ones((3, 4))], "classes": [[1], classes]}
    error = refusal(collate, columns, boxes=Pad(), classes=Pad(like="boxes"), m=measure("boxes"))
    assert (error.path, error.sample) == (("classes",), 1)


def test_so_must_each_of_its_inner_lists_and_its_cut():
    rules = {"a": Pad(axis=(0, 1)), "b": Pad(axis=(0, 1), like="a"), "m": Mask("a")}
    columns = {"a": [[[1]], [[1, 2], [3]]], "b": [[[1]], [[1], [2, 3]]]}
    assert refusal(collate, columns, **rules).sample == 1
    rules = {"a": Pad(to=1, truncate="left"), "b": Pad(like="a", truncate=True), "m": Mask("a")}
    assert "cut on the left" in str(refusal(Collator, rules=rules))


def test_axes_pair_up_from_the_last():
    images = [np.ones((3, 2, 1)), np.ones((3, 1, 3)), np.ones((3, 1, 1))]
    masks = [np.ones((2, 2, 1)), np.ones((1, 1, 3)), []]
    rules = {
        "image": Pad(axis=(1, 2)),
        "m": Mask("image"),
        "masks": Pad(axis=(0, 1, 2), like="image"),
    }
    assert np.shape(collate({"image": images, "masks": masks}, **rules)["masks"]) == (3, 2, 2, 3)
    masks[1] = np.ones((1, 1, 2))
    assert refusal(collate, {"image": images, "masks": masks}, **rules).sample == 1


@FORMS
@pytest.mark.parametrize("side", ["left", "right"])
def test_a_samples_own_mask_keeps_its_zeros(form, side):
    rows = [([0, 5, 6], [0, 1, 1]), ([7, 0], [1, 0]), ([8], None)]
    samples = [{"ids": form(ids), "mask": own and form(own)} for ids, own in rows]
    collator = Collator(rules={"ids": Pad(side=side), "mask": Mask("ids", dtype="int64")})
    batch = collator(samples)
    assert batch["mask"].tolist() == (np.asarray(batch["ids"]) != 0).tolist()
    assert [[n for n in s["ids"].tolist() if n] for s in collator.decollate(batch)] == [
        [5, 6],
        [7],
        [8],
    ]
    samples[1]["mask"] = form([1])
    assert refusal(collator, samples).sample == 1


def test_an_own_mask_is_cut_with_its_field():
    columns = {"ids": [[1, 2, 3]], "mask": [[1, 0, 1]]}
    assert collate(columns, ids=Pad(to=2, truncate="left"), mask=Mask("ids"))["mask"] == [[0, 1]]


@FORMS
def test_packing(form):
    batch = collate(
        {"x": [form([1, 2]), [], form([3])]},
        x=Concat(to=5, value=9, first=-1),
        n=Lengths("x"),
        at=Offsets("x"),
        positions=Positions("x"),
        segments=Segments("x"),
    )
    assert batch == {
        "x": [-1, 2, -1, 9, 9],
        "n": [2, 0, 1],
        "at": [0, 2, 2, 3],
        "positions": [0, 1, 0, 0, 0],
        "segments": [0, 0, 2, -1, -1],
    }
    assert refusal(collate, {"x": [form([1, 2])] * 3}, x=Concat(to=3)).sample == 1
    refusal(collate, {"x": [form([1, 2])]}, x=Concat(first=0.5))


def test_packing_keeps_gradients_and_its_samples():
    sample = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
    batch = Collator(Annotated[Tensor, Concat(to=3, first=7)])([sample])
    batch.sum().backward()
    assert (batch.tolist(), sample.tolist(), sample.grad.tolist()) == ([7, 2, 0], [1, 2], [0, 1])


def test_computed_fields():
    class Batch(TypedDict):
        total: Annotated[Tensor, Computed(np.add, "x", "inner.y"), Unsqueeze(1)]
        count: Annotated[int, Computed(len, "x")]
        absent: NotRequired[Annotated[Tensor, Computed(abs, "z")]]
        x: NDArray[np.int64]
        inner: batch_of(y=NDArray[np.int64])
        z: NotRequired[Tensor]

    batch = Collator(Batch)([{"x": 1, "inner": {"y": 2}}])
    assert_same([batch["total"], batch["count"]], [paddle.to_tensor([[3]]), 1])
    assert Collator(Batch).decollate(batch) == [{"x": 1, "inner": {"y": 2}}]
    wrong = Collator(batch_of(x=Tensor, y=Annotated[str, Computed(len, "x")]))
    assert refusal(wrong, [{"x": 1}]).path == ("y",)
    assert collate({"x": [1]}, y=Computed(np.negative, "x")) == {"x": [1], "y": [-1]}


def test_unsqueeze():
    rank_3 = np.ndarray[tuple[int, int, int], np.dtype[np.int64]]
    assert Collator(Annotated[rank_3, Unsqueeze(0, -1)])([1, 2]).shape == (1, 2, 1)
    refusal(Collator(Annotated[Tensor, Unsqueeze(3)]), [1])


def test_from_takes_paths_and_a_key_with_a_dot_wins():
    collator = Collator(batch_of(x=Annotated[list[int], From("a.b.1")]))
    pair = NamedTuple("Inner", [("b", tuple)])((0, 2))
    assert collator([{"a": {"b": [0, 1]}}, {"a": pair}, {"a.b.1": 3, "a": pair}])["x"] == [1, 2, 3]
    assert refusal(collator, [{"a": pair}, {"a": {}}]).sample == 1
    assert Collator(batch_of(x=Annotated[list[int], From(("a", 0))]))([{"a": [4]}])["x"] == [4]


def test_pandas_rows_give_their_columns():
    rows = [row for _, row in pd.DataFrame({"size": [7, 8], "name": ["a", "b"]}).iterrows()]
    assert Collator(batch_of(size=list[int], name=list[str]))(rows) == {
        "size": [7, 8],
        "name": ["a", "b"],
    }
    assert refusal(Collator(batch_of(ndim=list[int])), rows).path == ("ndim",)


def test_rules_change_only_the_options_that_they_name():
    batch = batch_of(ids=Annotated[Tensor, Pad(1, side="left", dtype="int32")])
    samples = [{"ids": [5, 6]}, {"ids": [5]}]
    for rule, row in [(Pad(7), [7, 5]), (Pad(side="right"), [5, 1]), (Pad(0), [0, 5])]:
        ids = Collator(batch, rules={"ids": pickle.loads(pickle.dumps(rule))})(samples)["ids"]
        assert ids[1].tolist() == row and ids.dtype == paddle.int32
    assert Collator(batch, rules={"ids": Concat()})(samples)["ids"].tolist() == [5, 6, 5]


def test_before_maps_the_samples_first():
    samples = [1, None, 2]
    collator = Collator(list[int], before=lambda given: given + given, skip_none=True)
    assert collator(samples) == [1, 2, 1, 2] and samples == [1, None, 2]
    assert "before=" in str(refusal(Collator(before=lambda _: None), [1]))
    odd = Collator(before=lambda given: [n for n in given if n % 2])
    assert [batch.tolist() for batch in DataLoader(range(4), collate_fn=odd)] == [[1], [3]]


def test_after_before_an_index_is_given_only_for_the_datasets_own_sample():
    data = [np.ones(1), np.ones(1), np.ones(2)]
    for before, index in (lambda s: s[::-1], 2), (lambda s: [x + 1 for x in s[::-1]], None):
        loader = DataLoader(data, batch_size=3, collate_fn=Collator(before=before))
        assert refusal(list, loader).index == index


def test_a_type_parameters_default_holds():
    T = TypeVar("T", bound=np.generic, default=np.int16)

    class Batch(TypedDict, Generic[T]):
        x: NDArray[T]

    assert Collator(Batch)([{"x": 1}])["x"].dtype == np.int16
    assert Collator(Batch[np.int8])([{"x": 1}])["x"].dtype == np.int8


@pytest.mark.parametrize(
    ("declared", "whole"),
    [
        (Annotated[Tensor, Stack(dtype="bfloat16")], 257),
        (Annotated[Tensor, Pad(dtype="bfloat16")], 257),
        (Annotated[Tensor, Concat(dtype="bfloat16")], 257),
        (NDArray[np.float16 | np.float32], 2049),
    ],
)
def test_an_int_among_floats_is_not_rounded(declared, whole):
    Collator(declared)([[0.5, 1], [float(whole), 2]])
    assert refusal(Collator(declared), [[0.5, 1], [whole, 0.5]]).sample == 1
    assert refusal(Collator(declared), [np.array([0.5]), np.array([whole])]).sample == 1


@pytest.mark.parametrize("unit", ["as", "ns"])
def test_dates_that_overflow_a_unit(unit):
    late = np.datetime64("9999", "Y")
    refusal(default_collate_fn, [late, np.datetime64(1, unit)])
    refusal(Collator(Annotated[np.ndarray, Stack(dtype=f"M8[{unit}]")]), [late])
    refusal(Collator(Annotated[np.ndarray, Pad(late)]), [np.ones(n, f"M8[{unit}]") for n in (1, 2)])


@pytest.mark.parametrize("csr", [False, True])
def test_sparse_tensors(csr):
    def sparse(index):
        dense = paddle.to_tensor([[0.0, index + 1], [0, 0]])
        return dense.to_sparse_csr() if csr else dense.to_sparse_coo(2)

    loader = DataLoader(
        Made(2, sparse), batch_size=2, collate_fn=Collator(list[Tensor]), num_workers=1
    )
    (batch,) = loader
    assert [entry.to_dense().tolist()[0] for entry in decollate_batch(batch)] == [[0, 1], [0, 2]]
    assert type(batch) is PerSample and batch[0].is_sparse_csr() == csr
    for declared in (
        Any,
        Tensor,
        Annotated[Tensor, Pad()],
        Annotated[Tensor, Concat()],
        list[np.ndarray],
    ):
        assert refusal(Collator(declared), [paddle.ones([2, 2]), sparse(0)]).sample == 1
    refusal(decollate_batch, sparse(0))
    refusal(Collator(Annotated[np.ndarray, Using(lambda samples: samples[0])]), [sparse(0)])


IN_THE_STOCK_LOADER = """
    import dataclasses, sys
    import paddle
    from paddle import Tensor
    from paddle_collate import CollateError, Collator, for_paddle

    class Data(paddle.io.Dataset):
        def __len__(self):
            return 8

        def __getitem__(self, i):
            return {"a": i, "b": [i], "c": 0.5}

    adapter, workers, field = sys.argv[1:]
    record = dataclasses.make_dataclass("Record", [(field, Tensor)])
    collator = Collator(dict[str, Tensor] if field == "b" else record)

    def wrapper(samples):
        batch = collator(samples)
        assert field != "b" or isinstance(batch["b"], Tensor)
        return batch

    collate = wrapper if "wrapper" in adapter else collator
    collate = for_paddle(collate) if "for_paddle" in adapter else collate
    options = {"batch_size": 2, "num_workers": int(workers), "collate_fn": collate}
    loader = paddle.io.DataLoader(Data(), **options)
    try:
        print(paddle.concat([batch["b"] for batch in loader]).tolist())
    except CollateError as error:
        print(error.path, "paddle_collate.DataLoader" in str(error))
"""


@pytest.mark.parametrize(
    ("adapter", "workers"), [("for_paddle", 2), ("for_paddle wrapper", 0), ("", 0), ("", 2)]
)
@pytest.mark.parametrize(
    ("field", "expected"), [("b", [[i] for i in range(8)]), ("a", "() True"), ("z", "('z',) False")]
)
def test_in_the_stock_loader(adapter, workers, field, expected, tmp_path):
    """A process each: after an error that loader's threads run on, which makes a fork unsafe."""
    command = [*script(tmp_path, IN_THE_STOCK_LOADER), adapter, workers, field]
    assert run(command).stdout == f"{expected}\n"


def test_a_function_around_a_collator_gets_tensors_that_leave_the_stock_workers(tmp_path):
    command = [*script(tmp_path, IN_THE_STOCK_LOADER), "wrapper", 2, "b"]
    assert run(command).stdout == f"{[[i] for i in range(8)]}\n"


def test_for_paddle_carries_any_error_out_of_the_stock_loaders_thread(tmp_path):
    source = """
        import paddle
        from paddle_collate import for_paddle

        data = paddle.io.TensorDataset([paddle.ones([1])])
        try:
            list(paddle.io.DataLoader(data, collate_fn=for_paddle(lambda samples: 1 / 0)))
        except ZeroDivisionError:
            print("raised")
    """
    assert run(script(tmp_path, source)).stdout == "raised\n"


def test_errors_name_the_option_to_change():
    with pytest.raises(CollateError, match=r"entry 1 has shape.*Pad\(axis=\.\.\.\)"):
        Collator(rules={"x": Pad()})([{"x": [np.ones((3, 8)), np.ones((3, 9))]}])
    with pytest.raises(CollateError, match="first=-100 does not fit"):
        Collator(rules={"x": Concat(first=-100)})([{"x": np.ones(2, np.uint8)}])


def test_for_paddle_changes_nothing_elsewhere():
    assert list(DataLoader([1], collate_fn=pickle.loads(pickle.dumps(for_paddle(set))))) == [{1}]


@pytest.mark.parametrize("size", [4, 5])
def test_a_pad_value_that_does_not_fit_is_refused_in_a_full_batch_too(size):
    with pytest.raises(CollateError, match="pad value -1"):
        Collator(rules={"x": Concat(to=size, value=-1)})([{"x": np.ones(2, np.uint8)}] * 2)


@pytest.mark.parametrize("odd", ["a", 2**70])
def test_an_entry_is_blamed_by_its_place_before_the_cut(odd):
    collator = Collator(rules={"x": Pad(at_most=2, truncate="left")})
    with pytest.raises(CollateError, match="entry 2"):
        collator([{"x": [1, 2, odd]}, {"x": np.array([1])}])


def test_a_dataclass_with_fields_is_no_named_tuple():
    batch = dataclasses.make_dataclass("Batch", [("x", Any)], namespace={"_fields": ("x",)})
    assert Collator(batch)([{"x": 1}]).x.tolist() == [1]
