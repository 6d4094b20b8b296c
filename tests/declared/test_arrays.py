"""Stack, Pad and Concat, with their masks, lengths and offsets."""

import copy
import itertools
import sys
from typing import Annotated, Any, TypedDict

import numpy as np
import paddle
import pytest
from numpy.typing import NDArray
from paddle import Tensor

from paddle_collate import Collator, Concat, Lengths, Mask, Offsets, Pad, Stack
from support import assert_same, refusal, with_odd

FORMS = pytest.mark.parametrize("form", [list, tuple, np.array, paddle.to_tensor])


def one(rule, values, annotation=NDArray[Any], **others):
    """Collate `values` as the field x."""
    fields = {"x": Annotated[annotation, rule]}
    fields |= {name: Annotated[NDArray[Any], other] for name, other in others.items()}
    batch = Collator(TypedDict("Batch", fields))([{"x": value} for value in values])
    return batch if others else batch["x"]


@FORMS
def test_ids_and_labels(form):
    class Batch(TypedDict):
        labels: Annotated[Tensor, Pad(-100, like="ids")]
        ids: Annotated[Tensor, Pad(0, to=4)]

    samples = [([5, 6], [1, 2]), ([7], [3])]
    batch = Collator(Batch)([{"ids": form(i), "labels": form(y)} for i, y in samples])
    assert list(batch) == ["labels", "ids"]
    assert_same(batch["ids"], paddle.to_tensor([[5, 6, 0, 0], [7, 0, 0, 0]]))
    assert_same(batch["labels"], paddle.to_tensor([[1, 2, -100, -100], [3, -100, -100, -100]]))


@FORMS
def test_a_real_token_equal_to_the_pad_value_stays_true(form):
    batch = one(Pad(0, side="left"), [form([0, 5, 0]), form([0])], m=Mask("x"), n=Lengths("x"))
    assert_same(batch["x"], np.array([[0, 5, 0], [0, 0, 0]]))
    assert_same(batch["m"], np.array([[True, True, True], [False, False, True]]))
    assert_same(batch["n"], np.array([3, 1]))


def test_like_takes_the_side():
    rules = {"a": Pad(side="left", multiple_of=4), "b": Pad(9, like="a"), "n": Lengths("b")}
    assert Collator(rules=rules)([{"a": [1], "b": [1, 2]}])["b"].tolist() == [[9, 9, 1, 2]]


@FORMS
def test_too_long_is_an_error_unless_truncated(form):
    values = [form([1]), form([1, 2, 3])]
    error = refusal(one, Pad(to=2), values)
    assert (error.path, error.sample) == (("x",), 1) and "truncate=True" in str(error)
    batch = one(Pad(to=2, truncate=True), values, n=Lengths("x", dtype="int32"))
    assert_same(batch, {"x": np.array([[1, 0], [1, 2]]), "n": np.array([1, 2], np.int32)})


@pytest.mark.parametrize("empty", [[], np.array([]), np.zeros((0, 4)), paddle.zeros([0, 4])])
def test_an_empty_first_sample_decides_nothing(empty):
    boxes = np.ones((2, 4), np.int16)
    assert_same(one(Pad(), [empty, boxes]), np.stack([0 * boxes, boxes]))
    assert_same(one(Concat(), [empty, boxes]), boxes)


def test_all_samples_empty():
    assert_same(one(Pad(), [[], []]), np.zeros((2, 0), np.int64))
    assert_same(one(Pad(to=1), [[]], NDArray[np.float32]), np.zeros((1, 1), np.float32))
    assert_same(one(Concat(), [np.zeros((0, 4), "f4")] * 2), np.zeros((0, 4), "f4"))
    assert one(Pad(), [[], []], m=Mask("x"))["m"].shape == (2, 0)


@pytest.mark.parametrize("rule", [Stack(), Pad(), Concat()])
@pytest.mark.parametrize("form", [list, np.array])
@pytest.mark.parametrize("position", [0, 299])
def test_floats_among_ints_are_not_cut(rule, form, position):
    values = [form(row) for row in with_odd([1] * 30, [1] * 29 + [0.5], position)]
    assert one(rule, values).sum() == 300 * 30 - 0.5


@pytest.mark.parametrize("rule", [Stack(), Pad(), Concat()])
@pytest.mark.parametrize("odd", [None, "12", ["1", "2"], [1, None], [[1], [2]], np.ones((2, 1))])
@pytest.mark.parametrize("usual", [[1, 2], [0.5, 1.5], np.ones(2)])
def test_an_odd_sample_is_named(rule, usual, odd):
    error = refusal(one, rule, with_odd(usual, odd, 299))
    assert (error.path, error.sample) == (("x",), 299)


def test_nested_lists_are_rows():
    assert one(Stack(), [[1, 2, 3], [4, 5, 6]]).shape == (2, 3)
    assert one(Pad(), [[[1, 2]], [[3, 4], [5, 6]]]).tolist() == [[[1, 2], [0, 0]], [[3, 4], [5, 6]]]
    assert "entry 1 has shape (1,)" in str(refusal(one, Pad(), [[[1, 2], [3]]]))
    cycle = []
    cycle += [cycle, cycle]
    assert "contains itself" in str(refusal(one, Pad(), [cycle]))


@pytest.mark.parametrize("value", [0, -1.5])
@pytest.mark.parametrize("scale", [1, 20])
def test_images_are_padded_bottom_and_right(value, scale):
    images = [np.ones((3, 33 * scale, 20 * scale), "f4"), np.ones((3, 8 * scale, 40 * scale), "f4")]
    rule = Pad(value, axis=(1, 2), multiple_of=32 * scale)
    batch = one(rule, images, m=Mask("x"), n=Lengths("x"))
    mask = np.zeros((2, 64 * scale, 64 * scale), bool)
    mask[0, : 33 * scale, : 20 * scale] = mask[1, : 8 * scale, : 40 * scale] = True
    assert batch["x"].shape == (2, 3, 64 * scale, 64 * scale)
    assert np.array_equal(batch["m"], mask)
    assert (batch["x"] == np.where(mask, 1, value)[:, None]).all()
    assert (batch["n"] // scale).tolist() == [[33, 20], [8, 40]]


def test_axes_that_are_not_padded_must_agree():
    error = refusal(one, Pad(), [np.ones((1, 4)), np.ones((2, 4)), np.ones((2, 1))])
    assert error.sample == 2
    assert "no axis 1" in str(refusal(one, Pad(axis=1), [np.ones(2)]))
    assert "no axis 0" in str(refusal(one, Concat(), [1, 2]))


def test_masked_arrays_keep_their_masks():
    values = [np.ma.array([1, 2], mask=[0, 1]), np.array([3])]
    assert one(Pad(9), values).tolist() == [[1, None], [3, 9]]
    assert one(Concat(), values).tolist() == [1, None, 3]
    assert "mask" in str(refusal(one, Pad(), values, Tensor))


@pytest.mark.parametrize("form", [np.ndarray.tolist, np.array, paddle.to_tensor])
def test_graphs_are_joined_and_their_edges_shifted(form):
    class Graphs(TypedDict):
        edges: Annotated[Tensor, Concat(axis=1, shift_by="nodes")]
        nodes: Annotated[Tensor, Concat()]
        starts: Annotated[NDArray[np.int64], Offsets("nodes")]

    samples = [
        {"nodes": np.ones((n, 2)), "edges": form(np.array(edges, np.int64))}
        for n, edges in [(2, [[0], [1]]), (1, [[], []]), (3, [[0, 1], [1, 2]])]
    ]
    before = copy.deepcopy(samples)
    batch = Collator(Graphs)(samples)
    assert_same(batch["edges"], paddle.to_tensor([[0, 3, 4], [1, 4, 5]]))
    assert batch["starts"].tolist() == [0, 2, 3, 6]
    assert_same(samples, before)


def test_a_shift_may_not_overflow():
    collator = Collator(rules={"n": Concat(), "e": Concat(shift_by="n")})
    samples = [{"n": np.ones(100), "e": np.array([top], np.int8)} for top in (99, 27)]
    assert collator(samples)["e"].tolist() == [99, 127]
    assert refusal(collator, [samples[0]] * 2).sample == 1


@pytest.mark.parametrize(
    "rule", [Stack(), Pad(7, to=3, side="left"), Concat(), Stack(dtype="float64")]
)
def test_gradients_flow(rule):
    tracked = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
    values = [np.ones(2, np.float32), tracked]
    batch = one(rule, values, Tensor)
    assert batch.tolist() == one(rule, [values[0], tracked.numpy()]).tolist()
    (batch * 3).sum().backward()
    assert tracked.grad.tolist() == [3, 3]


def test_tracked_tensors_that_are_empty_or_bfloat16():
    tracked = paddle.to_tensor([[1.0, 2.0]], stop_gradient=False)
    assert one(Pad(7, axis=(0, 1)), [[], tracked], Tensor).tolist() == [[[7, 7]], [[1, 2]]]
    halves = [paddle.full([n], 1.5, "bfloat16") for n in (1, 2)]
    expected = paddle.to_tensor([[1.5, -1], [1.5, 1.5]]).astype("bfloat16")
    assert_same(one(Pad(-1), halves, Tensor), expected)


@pytest.mark.parametrize(
    ("source", "result"), [("u2", "int32"), ("u4", "int64"), ("u8", "int64"), (">i4", "int32")]
)
def test_tensors_keep_unsigned_values(source, result):
    batch = one(Stack(), [np.array([50000], source)], Tensor)
    assert batch.dtype == getattr(paddle, result)
    assert batch.astype("float32").tolist() == [[50000]]


@pytest.mark.parametrize("value", [np.array([2**63], "u8"), np.array(["a"]), np.zeros(1, "M8[s]")])
def test_what_has_no_tensor_form(value):
    error = refusal(one, Stack(), [value], Tensor)
    assert error.path == ("x",) and "NDArray" in str(error)


RULES = pytest.mark.parametrize("rule", [Stack, Pad, Concat])
SOURCES = [lambda v: [v], lambda v: np.array([v]), lambda v: np.full(20_000, v)]


@RULES
@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        *[(128, "int8"), (-1, "uint8"), (2**31, "int32"), (2, "bool"), (2**24 + 1, "float32")],
        *[(2**53 + 1, "float64"), (70000, "float16"), (0.5, "int64"), (float("nan"), "int64")],
        *[(2.0**63, "int64"), (1e39, "float32"), (1e5, "float16"), (1j, "float64")],
    ],
)
def test_a_cast_that_changes_a_value_is_refused(rule, source, value, dtype):
    error = refusal(one, rule(dtype=dtype), [source(type(value)(0)), source(value)])
    assert (error.path, error.sample) == (("x",), 1) and dtype in str(error)
    refusal(lambda: one(Pad(value, dtype=dtype), [[1]]))


@RULES
@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        *[
            (0.1, "float32"),
            (float("inf"), "float16"),
            (2.0, "int8"),
            (1, "bool"),
            (1 + 0j, "int8"),
        ],
        *[(2**30, "float32"), (2**64 - 1, "uint64"), (-(2.0**63), "int64"), (1e-60, "float32")],
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_cast_that_keeps_values_is_made(rule, source, value, dtype):
    batch = one(rule(dtype=dtype), [source(value)])
    assert batch.dtype == dtype and (batch == np.dtype(dtype).type(value.real)).all()


def test_a_pad_value_must_fit_the_samples_dtype():
    for value, form in itertools.product((-1, 0.5), (np.array, paddle.to_tensor)):
        assert "pad value" in str(refusal(one, Pad(value), [form(np.ones(1, np.uint8))]))
    assert one(Pad(0.5), [[1], [1, 1.5]]).tolist() == [[1, 0.5], [1, 1.5]]


def test_dtypes_by_annotation_and_by_paddles_names():
    assert one(Stack(), [0.1, 2], NDArray[np.float32]).dtype == np.float32
    assert one(Stack(), [1], NDArray[np.floating]).dtype == np.float64
    assert one(Stack(), [np.float16(1)], NDArray[np.floating]).dtype == np.float16
    assert one(Stack(), ["a", "long"], NDArray[np.str_]).tolist() == ["a", "long"]
    assert one(Stack(dtype=paddle.int32), [1], Tensor).dtype == paddle.int32
    assert one(Stack(dtype="bfloat16"), [0.1], Tensor).dtype == paddle.bfloat16
    refusal(one, Stack(dtype="bfloat16"), [257], Tensor)
    refusal(one, Stack(), [1], np.ndarray[tuple[int, int], np.dtype[np.int64]])


def test_padded_objects_are_owned_by_the_batch():
    token = object()
    values = [np.array([token] * n) for n in (1, 2)]
    before = sys.getrefcount(token)
    batch = one(Pad(""), values)
    assert batch.tolist() == [[token, ""], [token, token]] and sys.getrefcount(token) > before


def test_a_pad_value_is_held_to_the_dtype_of_the_result():
    tokens = [np.array([50000] * n, np.uint16) for n in (1, 2)]
    assert one(Pad(-100), tokens, Tensor).tolist() == [[50000, -100], [50000, 50000]]
    assert one(Pad("<pad>"), [["a"], []], NDArray[np.str_]).tolist() == [["a"], ["<pad>"]]
    refusal(one, Pad(1001, dtype="bfloat16"), [[0.5]], Tensor)


def test_a_declared_dtype_may_hold_what_the_promoted_one_cannot():
    assert one(Stack(), [10**19, 1], NDArray[np.float64]).tolist() == [1e19, 1]
    assert one(Stack(), [2**53 + 1, 1.0], NDArray[np.int64]).tolist() == [2**53 + 1, 1]


def test_the_declaration_and_not_the_majority_decides_who_is_wrong():
    values = [np.ones(1), np.array(["a"]), np.array(["b"])]
    assert refusal(one, Stack(), values, NDArray[np.float32]).sample == 1
    assert refusal(one, Concat(), [[1.0, 2.0], [4.5]], NDArray[np.integer]).sample is None
