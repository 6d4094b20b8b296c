"""`Shape`, NumPy's `Literal` sizes and jaxtyping's annotations hold for every batch."""

import pickle
from typing import Annotated, Any, Literal, TypedDict, TypeVar

import jaxtyping
import numpy as np
import paddle
import pytest
from jaxtyping import Bool, Float, Float32, Int, Int64, Integer, Shaped
from numpy.typing import NDArray
from paddle import Tensor
from typing_extensions import TypeAliasType, TypeVarTuple, Unpack

from paddle_collate import (
    Collator,
    Computed,
    Concat,
    DataLoader,
    Lengths,
    Mask,
    Pad,
    Shape,
    Table,
    Unsqueeze,
    Using,
)
from support import assert_same, refusal

F32 = np.dtype[np.float32]
FIRST, LAST = np.ones((3, 4, 5), "f4"), np.ones((4, 5, 3), "f4")
Axes = TypeVarTuple("Axes")
Size = TypeVar("Size")
Variadic = TypeAliasType("Variadic", np.ndarray[tuple[int, Unpack[Axes]], F32], type_params=(Axes,))


def declared(**fields):
    return Collator(TypedDict("Batch", fields))


def one(form, *values):
    return declared(x=form)([{"x": value} for value in values])["x"]


CHANNELS_FIRST = [
    Annotated[Tensor, Shape("b", 3, None, None)],
    Annotated[NDArray[Any], Shape(None, 3, ...)],
    Annotated[Tensor, Shape(..., 3, "h", "w")],
    np.ndarray[tuple[int, Literal[3], int, int], F32],
    np.ndarray[tuple[int, Literal[1, 3], int, int], F32],
    np.ndarray[tuple[int, Literal[3], Unpack[tuple[int, ...]]], F32],
    Variadic[Literal[3], int, int],
    Float32[Tensor, "b 3 h w"],
    Float[np.ndarray, "b channels=3 ..."],
    Shaped[Tensor, "*lead 3 _ _"],
    Float[Float[Tensor, "3 h w"], "b"],
]


@pytest.mark.parametrize("form", CHANNELS_FIRST, ids=str)
@pytest.mark.parametrize("given", [np.asarray, paddle.to_tensor, np.ndarray.tolist])
def test_channels_last_are_refused_however_the_shape_is_written(form, given):
    assert tuple(one(form, given(FIRST), given(FIRST)).shape) == (2, 3, 4, 5)
    error = refusal(one, form, given(LAST), given(LAST))
    assert error.path == ("x",) and "(2, 4, 5, 3)" in str(error) and "declared as" in str(error)


@pytest.mark.parametrize("form", CHANNELS_FIRST, ids=str)
def test_the_sample_that_breaks_the_shape_is_blamed_even_if_most_do(form):
    assert refusal(one, form, FIRST, LAST, LAST, LAST).sample == 1
    assert refusal(one, form, LAST, FIRST, FIRST).sample == 0


@pytest.mark.parametrize(
    "shape", [tuple[int, Unpack[tuple[int, ...]]], tuple[int, ...], tuple[Any, ...], Any]
)
def test_variadic_shapes_take_any_rank(shape):
    assert one(np.ndarray[shape, F32], 1.0).shape == (1,)
    assert one(np.ndarray[shape, F32], FIRST).shape == (1, 3, 4, 5)


def test_a_plain_alias_passes_its_sizes_on():
    rows = np.ndarray[tuple[int, Size], F32]
    assert one(rows[Literal[2]], [1, 2]).shape == (1, 2)
    assert "(1, 3)" in str(refusal(one, rows[Literal[2]], [1, 2, 3]))


@pytest.mark.parametrize(
    "ids", [Annotated[Tensor, Pad(), Shape("b", "t")], Annotated[Int[Tensor, "b t"], Pad()]]
)
def test_a_name_is_one_size_in_the_whole_batch(ids):
    class Inner(TypedDict):
        labels: Annotated[Tensor, Pad(), Shape("b", "t")]

    collator = declared(ids=ids, inner=Inner)
    for length in (2, 5):  # and it is bound anew in each
        collator([{"ids": [1] * length, "inner": {"labels": [1] * length}}])
    samples = [{"ids": [1, 2], "inner": {"labels": [1] * n}} for n in (2, 3)]
    error = refusal(collator, samples)
    assert (error.path, error.sample) == (("inner", "labels"), 1)
    assert "'t' is 2 in ['ids']" in str(error)


def test_a_name_twice_in_one_shape():
    square = Annotated[Tensor, Shape("b", "n", "n")]
    assert one(square, np.eye(3)).shape == [1, 3, 3]
    refusal(one, square, np.ones((2, 3)))


@pytest.mark.parametrize(
    ("rule", "shape"),
    [
        ((Concat(),), (3,)),
        ((Concat(to=8), Unsqueeze(0)), (1, 8)),
        ((Pad(multiple_of=4), Unsqueeze(-1)), (2, 4, 1)),
        ((Mask("ids"),), (2, 2)),
        ((Lengths("ids"),), (2,)),
        ((Computed(np.transpose, "ids"),), (2, 2)),
        ((Using(lambda values: np.ones(7)),), (7,)),
    ],
    ids=str,
)
def test_the_shape_is_that_of_any_rules_result(rule, shape):
    def collate(*axes):
        field = Annotated[(Tensor, *rule, Shape(*axes))]
        samples = [{"ids": row, "x": row} for row in ([1, 1], [1])]
        return declared(ids=Annotated[NDArray[Any], Pad()], x=field)(samples)["x"]

    assert tuple(collate(*shape).shape) == shape
    assert refusal(collate, *shape, 1).path == ("x",)
    assert refusal(collate, *shape[:-1], shape[-1] + 1).path == ("x",)


@pytest.mark.parametrize(
    "boxes",
    [
        Annotated[Tensor, Pad(at_least=1, dtype="float32"), Shape("b", "n", 4)],
        Annotated[Float32[Tensor, "b n 4"], Pad(at_least=1)],
        Annotated[Float[Tensor, "b n 4"], Pad(at_least=1)],
        Annotated[np.ndarray[tuple[int, int, Literal[4]], F32], Pad(at_least=1)],
    ],
    ids=str,
)
@pytest.mark.parametrize("empty", [[], (), np.array([]), np.zeros((0, 4), "f4"), paddle.zeros([0])])
def test_a_batch_without_any_box_keeps_its_axes_and_dtype(boxes, empty):
    collator = declared(x=boxes, mask=Annotated[NDArray[np.bool_], Mask("x")])
    batch = collator([{"x": empty}] * 2)
    assert_same(np.asarray(batch["x"]), np.zeros((2, 1, 4), "f4"))
    assert batch["mask"].tolist() == [[False], [False]]
    assert [tuple(sample["x"].shape) for sample in collator.decollate(batch)] == [(0, 4)] * 2


def test_empty_samples_take_a_size_that_a_later_field_names():
    collator = declared(
        masks=Annotated[Tensor, Concat(), Shape(None, "h", "w")],
        image=Annotated[Tensor, Shape("b", 3, "h", "w")],
    )
    assert collator([{"masks": [], "image": FIRST}])["masks"].shape == [0, 4, 5]


def test_an_empty_array_of_other_axes_is_refused():
    refusal(one, Annotated[Tensor, Pad(), Shape("b", "n", 4)], np.zeros((0, 5)))


def test_a_lists_entries_have_their_own_shape():
    entries = list[Annotated[Tensor, Shape(None, 4)]]
    assert [each.shape for each in one(entries, [[1, 2, 3, 4]], [])] == [[1, 4], [0, 4]]
    assert refusal(one, entries, np.ones((1, 4)), np.ones((1, 5))).sample == 1


@pytest.mark.parametrize(
    ("form", "value", "dtype"),
    [
        (Float32, np.float64(0.5), "float32"),
        (Int64, np.int8(1), "int64"),
        (Bool, True, "bool"),
        (Float, 0.5, "float32"),
        (Float, np.float64(0.5), "float64"),
        (Float, np.float16(0.5), "float16"),
        (Integer, np.uint8(1), "uint8"),
        (Shaped, 1, "int64"),
    ],
)
def test_jaxtyping_gives_the_dtype(form, value, dtype):
    assert one(form[Tensor, " b"], value).numpy().dtype == dtype
    array = one(form[np.ndarray, " b"], value)
    assert array.dtype == dtype and isinstance(array, form[np.ndarray, " b"])


@pytest.mark.parametrize(("form", "value"), [(Float, np.int64(1)), (Int, 0.5), (Int64, 0.5)])
def test_another_family_is_refused(form, value):
    assert refusal(one, form[Tensor, " b"], value).path == ("x",)


def test_pythons_floats_follow_paddles_default_dtype():
    paddle.set_default_dtype("float64")
    try:
        assert one(Float[Tensor, " b"], 0.5).dtype == paddle.float64
    finally:
        paddle.set_default_dtype("float32")


@pytest.mark.parametrize("axes", ["b n-1", "b #n", "*all", "b 2*n", "b n//2", "b _n", "... n"])
@pytest.mark.parametrize("size", [1, 2, 3, 4, 8])
def test_axes_mean_what_they_do_to_jaxtyping(axes, size):
    first, second = Float[np.ndarray, "*all" if axes[0] == "*" else "b n"], Float[np.ndarray, axes]
    sample = {"x": np.ones(4), "y": np.ones(size)}
    with jaxtyping.jaxtyped("context"):
        fits = isinstance(sample["x"][None], first) and isinstance(sample["y"][None], second)
    for collator in (declared(x=first, y=second), declared(y=second, x=first)):
        if fits:
            assert collator([sample])["y"].shape == (1, size)
        else:
            refusal(collator, [sample])


@pytest.mark.parametrize("axes", [(-1,), (2.0,), (True,), ("b n",), ("3",), (..., ...), ((1, 2),)])
def test_a_wrong_shape_fails_at_once(axes):
    assert "Shape(" in str(refusal(Shape, *axes))


@pytest.mark.parametrize(
    "form",
    [
        Annotated[list[str], Shape("b")],
        Annotated[Tensor, Shape(1), Shape(1)],
        Annotated[Float32[Tensor, " b"], Pad(dtype="int64")],
    ],
    ids=str,
)
def test_a_shape_that_cannot_apply_fails_when_the_collator_is_built(form):
    assert refusal(declared, x=form).path == ("x",)


class Rows(TypedDict):
    x: Annotated[Float32[Tensor, "b t 2"], Pad()]
    y: Annotated[Tensor, Shape("b")]


@pytest.mark.parametrize("workers", [0, 1])
def test_shapes_hold_for_tables_and_in_workers(workers):
    def load(y):
        table = Table.from_samples([{"x": np.ones((n, 2)), "y": y} for n in (1, 3)])
        collator = pickle.loads(pickle.dumps(Collator(Rows)))
        return list(DataLoader(table, batch_size=2, collate_fn=collator, num_workers=workers))

    assert load(1)[0]["x"].shape == [2, 3, 2]
    assert refusal(load, [1]).path == ("y",)
