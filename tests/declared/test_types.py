"""A declared type holds at every depth, and is held against the samples' type."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import paddle
import pytest
from numpy.typing import NDArray
from paddle import Tensor
from typing_extensions import NotRequired, TypedDict

from paddle_collate import Collator, Computed, Concat, From, Mask, Pad, PerSample, Using
from support import assert_same, refusal


class Inner(TypedDict):
    x: Tensor
    note: NotRequired[str]


class Named(NamedTuple):
    x: Tensor


@dataclasses.dataclass(frozen=True)
class Item:
    x: Tensor


class Tree(TypedDict):
    value: int
    children: list["Tree"]


ARRAY, TENSOR = np.arange(2), paddle.arange(2)
LEAF = {"value": 1, "children": []}


def held(declared, value):
    """As a function's result, and as a list's entry."""
    return [
        lambda: Collator(Annotated[declared, Using(lambda _: value)])([0]),
        lambda: Collator(list[declared])([value])[0],
    ]


@pytest.mark.parametrize(
    ("declared", "given", "kept"),
    [
        (Inner, {"x": ARRAY, "more": 1}, {"x": TENSOR, "more": 1}),
        (Named, Named(ARRAY), Named(TENSOR)),
        (Item, Item(ARRAY), Item(TENSOR)),
        (dict[str, list[Inner]], {"a": [{"x": ARRAY}]}, {"a": [{"x": TENSOR}]}),
        (Mapping[int, float], {np.int8(1): np.float32(2)}, {1: 2.0}),
        (tuple[int, Tensor], [np.int8(1), ARRAY], (1, TENSOR)),
        (tuple[Tensor, ...], (ARRAY,), (TENSOR,)),
        (Tensor | NDArray[np.int64], ARRAY, ARRAY),
        (Tensor | list[int], [1], [1]),
        (set[int], {1}, {1}),
        (Tree, {"value": 0, "children": [LEAF]}, {"value": 0, "children": [LEAF]}),
    ],
)
def test_parts_become_their_declared_type(declared, given, kept):
    before = repr(given)
    for collate in held(declared, given):
        assert_same(collate(), kept)
    assert repr(given) == before


@pytest.mark.parametrize(
    ("declared", "wrong"),
    [
        (Inner, {"nope": 1}),
        (Inner, {"x": ARRAY, "note": 3}),
        (Named, Named("a")),
        (Item, Item(None)),
        (dict[str, int], {1: 1}),
        (dict[str, list[int]], {"a": [1, "b"]}),
        (tuple[int, str], (1, 2)),
        (tuple[int, str], (1, "a", 3)),
        (Sequence[int], ["a"]),
        (frozenset[str], frozenset({1})),
        (list[int] | str, [0.5]),
        (Literal["a"], "b"),
        (Tree, {"value": 0, "children": [LEAF, {"value": "1", "children": []}]}),
    ],
)
def test_parts_of_another_type_are_refused(declared, wrong):
    for collate in held(declared, wrong):
        refusal(collate)


def test_the_error_names_the_sample_and_the_part():
    error = refusal(Collator(list[dict[str, Inner]]), [{}, {"a": {"x": ARRAY, "note": 3}}])
    assert str(error).startswith("sample 1 ['a']['note'] has type int, but is declared as str")


def test_kept_lists_are_per_sample_and_not_the_datasets_own():
    tags = ["a"]
    batch = Collator(list[list[str]])([tags])
    assert type(batch) is type(Collator(list[str])(tags)) is PerSample and batch[0] is not tags


class Audio(TypedDict):
    array: NDArray[np.float32]


class Sample(TypedDict):
    ids: list[int]
    words: list[str]
    text: str
    path: Path
    label: int
    audio: Audio
    weight: NotRequired[float | None]


@dataclasses.dataclass
class Photo:
    width: int

    @property
    def area(self):
        return self.width**2


def batch_of(**fields):
    return TypedDict("Batch", fields)


PADDED = Annotated[Tensor, Pad()]


@pytest.mark.parametrize(
    ("batch", "sample"),
    [
        (batch_of(ids=PADDED, m=Annotated[Tensor, Mask("ids")], weight=Tensor), Sample),
        (batch_of(x=Annotated[Tensor, From("audio.array")], audio=batch_of(array=PADDED)), Sample),
        (batch_of(text=NDArray[np.str_], words=list[list[str]], label=list[float]), Sample),
        (
            batch_of(text=Annotated[Tensor, Using(len)], n=Annotated[int, Computed(len, "text")]),
            Sample,
        ),
        (batch_of(absent=NotRequired[Tensor], gone=Tensor | None, path=Any), Sample),
        (batch_of(width=Tensor, area=Tensor), Photo),
        (batch_of(anything=Tensor), dict[str, Any]),
        (batch_of(anything=Tensor), object),
        (tuple[Tensor, list[str]], tuple[int, str]),
        (Annotated[Tensor, Concat()], list[tuple[int, int]]),
    ],
)
def test_a_batch_that_fits_its_samples(batch, sample):
    assert "sample=" in repr(Collator(batch, sample=sample))


@pytest.mark.parametrize(
    ("batch", "sample", "path"),
    [
        (batch_of(idz=Tensor), Sample, ("idz",)),
        (batch_of(x=Annotated[Tensor, From("audio.arrey")]), Sample, ("x",)),
        (batch_of(audio=batch_of(rate=Tensor)), Sample, ("audio", "rate")),
        (batch_of(text=Tensor), Sample, ("text",)),
        (batch_of(words=PADDED), Sample, ("words",)),
        (batch_of(audio=Tensor), Sample, ("audio",)),
        (batch_of(label=PADDED), Sample, ("label",)),
        (batch_of(path=list[str]), Sample, ("path",)),
        (batch_of(words=list[list[int]]), Sample, ("words",)),
        (batch_of(label=batch_of(x=Tensor)), Sample, ("label",)),
        (batch_of(height=Tensor), Photo, ("height",)),
        (batch_of(x=Tensor), dict[str, str], ("x",)),
        (dict[str, Tensor], Sample, ()),
        (tuple[Tensor, Tensor], tuple[int, str], (1,)),
        (tuple[Tensor, Tensor], tuple[int], (1,)),
    ],
)
def test_a_batch_that_cannot_fit_fails_when_it_is_built(batch, sample, path):
    assert refusal(Collator, batch, sample=sample).path == path


def test_with_before_the_batch_must_fit_what_that_returns():
    def widen(samples: list[Sample]) -> list[Photo]:
        return [Photo(sample["label"]) for sample in samples]

    assert Collator(batch_of(area=list[int]), sample=Sample, before=widen)([{"label": 3}]) == {
        "area": [9]
    }
    refusal(Collator, batch_of(label=Tensor), sample=Sample, before=widen)
