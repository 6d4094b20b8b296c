"""`Fill`, `From` of several fields, and what `sample=` says of them."""

import dataclasses
from typing import Annotated, Any

import attrs
import msgspec
import numpy as np
import paddle
import pydantic
import pytest
from numpy.typing import NDArray
from paddle import Tensor
from typing_extensions import NotRequired, TypedDict

from paddle_collate import (
    Collator,
    Concat,
    DataLoader,
    Fill,
    From,
    Lengths,
    Mask,
    Pad,
    Shape,
    Table,
    Using,
)
from support import assert_same, refusal, run, script


def batch_of(**fields):
    return TypedDict("Batch", fields)


@pytest.mark.parametrize(
    ("form", "value", "expected"),
    [
        (Annotated[Tensor, Fill(-1)], 5, [5, -1, -1]),
        (Annotated[Tensor | None, Fill(-1)], 5, [5, -1, -1]),
        (Annotated[Tensor, Pad(9), Fill([])], [5], [[5], [9], [9]]),
        (Annotated[Tensor, Concat(), Fill([])], [5], [5]),
        (Annotated[Tensor, Fill([0, 0])], [5, 6], [[5, 6], [0, 0], [0, 0]]),
        (Annotated[list[str], Fill("")], "a", ["a", "", ""]),
        (Annotated[int, Using(sum), Fill(1)], 5, 7),
    ],
    ids=str,
)
def test_fill_stands_in_for_none_and_for_absence(form, value, expected):
    samples = [{"x": value}, {"x": None}, {}]
    result = Collator(batch_of(x=form))(samples)["x"]
    assert (result.tolist() if isinstance(result, Tensor) else result) == expected
    assert samples[1:] == [{"x": None}, {}]


def test_fill_follows_a_path_and_counts_as_empty():
    boxes = Annotated[Tensor, From("target.boxes"), Pad(), Fill([]), Shape("b", None, 4)]
    collator = Collator(batch_of(boxes=boxes, n=Annotated[Tensor, Lengths("boxes")]))
    batch = collator([{"target": None}, {"target": {}}, {}])
    assert batch["boxes"].shape == [3, 0, 4] and batch["n"].tolist() == [0, 0, 0]


def test_equal_fills_of_other_types_are_not_confused():
    batch = Collator(batch_of(a=Annotated[Tensor, Fill(0)], b=Annotated[Tensor, Fill(0.0)]))([{}])
    assert (batch["a"].dtype, batch["b"].dtype) == (paddle.int64, paddle.float64)


def test_a_fill_is_not_shared_with_the_batch():
    collator = Collator(batch_of(x=Annotated[list[list[int]], Fill([])]))
    collator([{}])["x"][0].append(1)
    assert collator([{}])["x"] == [[]]


def test_a_fill_is_cast_like_any_value():
    refusal(Collator, batch_of(x=Annotated[NDArray[np.uint8], Fill(-1)]))
    refusal(Fill, None)
    refusal(Collator, rules={"x": Pad(), "mask": [Mask("x"), Fill(0)]})


@pytest.mark.parametrize("given", [np.array, paddle.to_tensor, lambda value: value])
@pytest.mark.parametrize(
    ("rules", "rows", "expected"),
    [
        ((), [(1, 2), (3, 4)], [[1, 2], [3, 4]]),
        ((), [([1, 2], [3, 4])], [[[1, 3], [2, 4]]]),
        ((Pad(),), [([1, 2], [3, 4]), ([5], [6])], [[[1, 3], [2, 4]], [[5, 6], [0, 0]]]),
        ((Concat(),), [([1, 2], [3, 4]), ([5], [6])], [[1, 3], [2, 4], [5, 6]]),
    ],
)
def test_several_fields_are_stacked_on_a_last_axis(given, rules, rows, expected):
    collator = Collator(batch_of(x=Annotated[(Tensor, From("a", "b"), *rules)]))
    assert collator([{"a": given(a), "b": given(b)} for a, b in rows])["x"].tolist() == expected


def test_stacked_fields_lose_nothing_and_name_what_is_wrong():
    collator = Collator(batch_of(x=Annotated[Tensor, From("a", "b"), Pad()]))
    good = {"a": [1, 2], "b": [3, 4]}
    for odd in ({"a": [1], "b": [1, 2]}, {"a": [1]}, {"a": [2**60 + 1], "b": [0.5]}):
        error = refusal(collator, [good, odd])
        assert (error.path[0], error.sample) == ("x", 1)


def test_a_tables_columns_make_features():
    table = Table({"a": np.arange(3), "b": np.full(3, 0.5, "f4")})
    collator = Collator(batch_of(x=Annotated[NDArray[np.float32], From("a", "b")]))
    (batch,) = DataLoader(table, batch_size=3, collate_fn=collator)
    assert_same(batch["x"], np.array([[0, 0.5], [1, 0.5], [2, 0.5]], "f4"))


class Typed(TypedDict):
    ids: list[int]
    weight: float
    name: str


@dataclasses.dataclass
class Data:
    ids: list[int]
    weight: float
    name: str


@attrs.define
class Attrs:
    ids: list[int]
    weight: float
    name: str


class Struct(msgspec.Struct):
    ids: list[int]
    weight: float
    name: str


class Model(pydantic.BaseModel):
    ids: list[int]
    weight: float
    name: str


@pytest.mark.parametrize("sample", [Typed, Data, Attrs, Struct, Model])
class TestSampleClasses:
    def test_what_fits_is_collated(self, sample):
        batch = batch_of(ids=Annotated[Tensor, Pad()], name=list[str], mask=Tensor | None)
        result = Collator(batch, sample=sample)([sample(ids=[1], weight=1.0, name="a")])
        assert (result["ids"].tolist(), result["name"], result["mask"]) == ([[1]], ["a"], None)

    @pytest.mark.parametrize(
        "fields", [{"label": Tensor}, {"name": Tensor}, {"weight": Annotated[Tensor, Pad()]}]
    )
    def test_what_cannot_fit_fails_when_built(self, sample, fields):
        assert refusal(Collator, batch_of(**fields), sample=sample).path == tuple(fields)

    @pytest.mark.parametrize(
        "form", [Tensor | None, NotRequired[Tensor], Annotated[Tensor, Fill(1)]], ids=str
    )
    def test_a_misspelt_optional_field_fails_when_built(self, sample, form):
        assert "'weight'" in str(refusal(Collator, batch_of(weights=form), sample=sample))
        Collator(batch_of(weights=form, weight=Tensor), sample=sample)  # then it is another field


def test_the_libraries_of_sample_classes_are_not_imported(tmp_path):
    source = """
        import sys
        from typing import Any, TypedDict
        from paddle_collate import Collator

        class Batch(TypedDict):
            x: Any

        Collator(Batch, sample=Batch)([{"x": 1}])
        print({"attr", "attrs", "msgspec", "pydantic", "jaxtyping"} & set(sys.modules))
    """
    assert run(script(tmp_path, source)).stdout == "set()\n"


def test_extra_items_of_a_sample_are_fields():
    class Numbers(TypedDict, extra_items=float):
        id: str

    collator = Collator(batch_of(score=Tensor), sample=Numbers)
    assert collator([{"id": "a", "score": 0.5}])["score"].tolist() == [0.5]
    refusal(Collator, batch_of(score=Tensor), sample=TypedDict("texts", {}, extra_items=str))
    refusal(Collator, batch_of(score=Any), sample=TypedDict("closed", {"id": str}, closed=True))


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_a_part_that_every_sample_lacks_is_filled_in_the_dtype_of_the_others(dtype):
    collator = Collator(rules={"x": [From("a", "b"), Fill(0)]})
    batch = collator([{"a": dtype(1), "b": None}, {"a": dtype(2), "b": None}])["x"]
    assert batch.dtype == dtype and batch.tolist() == [[1, 0], [2, 0]]
