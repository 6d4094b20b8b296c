import pickle
from typing import Annotated, Any, NamedTuple, TypedDict

import numpy as np
import paddle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from jaxtyping import Int64
from numpy.typing import NDArray
from paddle import Tensor

from paddle_collate import Collator, Concat, Lengths, Mask, Offsets, Pad, Stack
from support import assert_same, refusal

Ints = NDArray[np.int64]


def ints(*sides):
    shapes = st.tuples(*(st.integers(*side) for side in sides))
    return arrays(np.int64, shapes, elements=st.integers(-1, 2))


SAMPLES = st.fixed_dictionaries(
    {
        "ids": ints((0, 5)),
        "image": ints((2, 2), (1, 3), (1, 3)),
        "nodes": ints((0, 3), (2, 2)),
        "edges": ints((2, 2), (0, 3)),
        "tags": st.lists(st.text(max_size=1), max_size=2),
        "label": st.integers(0, 9),
    }
)


@given(
    st.lists(SAMPLES, min_size=1, max_size=4),
    st.sampled_from(["left", "right"]),
    st.sampled_from([Mask, Lengths]),
    st.sampled_from([(1, 2), (-1, -2)]),
    st.booleans(),
)
def test_decollate_returns_the_ragged_samples(samples, side, measure, axes, tensors):
    array = Tensor if tensors else Ints

    class Batch(TypedDict):
        ids: Annotated[array, Pad(side=side, multiple_of=4)]
        of_ids: Annotated[array, measure("ids")]
        image: Annotated[array, Pad(-1, axis=axes, side=side)]
        of_image: Annotated[array, measure("image")]
        nodes: Annotated[array, Concat()]
        of_nodes: Annotated[array, Offsets("nodes")]
        edges: Annotated[array, Concat(axis=-1, shift_by="nodes")]
        of_edges: Annotated[array, Offsets("edges")]
        tags: list[list[str]]
        label: array

    collator = Collator(Batch)
    result = collator.decollate(collator(samples))
    for original, sample in zip(samples, result, strict=True):
        assert sample.keys() == original.keys()
        for key, value in original.items():
            is_array = tensors and isinstance(value, np.ndarray)
            assert_same(sample[key].numpy() if is_array else sample[key], value)


def test_a_field_padded_like_another_is_cropped_by_its_mask():
    collator = Collator(rules={"a": Pad(to=4), "b": Pad(-1, like="a"), "m": Mask("a")})
    (sample,) = collator.decollate(collator([{"a": [1, 2], "b": [3, -1]}]))
    assert sample["b"].tolist() == [3, -1]


class Tagged(TypedDict):
    y: Ints
    xy: Any


@pytest.mark.parametrize("collator", [Collator(Tagged), Collator(rules={"y": Stack()}), Collator()])
@pytest.mark.parametrize("tags", [[["a", "b"], ["c"]], [["a", "b"], ["c", "d"]]])
def test_an_added_list_has_one_entry_per_sample(collator, tags):
    samples = [{"y": 0, "xy": [1, 2]}, {"y": 1, "xy": [3, 4]}]
    batch = pickle.loads(pickle.dumps(collator(samples))) | {"tags": tags, "in": {"tags": tags}}
    expected = [s | {"tags": t, "in": {"tags": t}} for s, t in zip(samples, tags)]
    assert collator.decollate(batch) == expected
    refusal(collator.decollate, batch | {"tags": tags * 2})


@pytest.mark.parametrize(
    ("axis", "shape", "added", "cropped"),
    [
        ((1, 2), (3, 2, 3), (5, 4, 4), (5, 2, 3)),
        ((1, 2), (3, 2, 3), (4, 4), (2, 3)),
        ((0, 1), (2, 3, 3), (4, 4), (2, 3)),
        ((-2, -1), (2, 3), (4, 4, 4), (4, 2, 3)),
        (0, (2,), (4, 4), (2, 4)),
    ],
)
@pytest.mark.parametrize("measure", [Mask, Lengths])
def test_like_crops_an_added_field(axis, shape, added, cropped, measure):
    collator = Collator(rules={"x": Pad(axis=axis, to=4), "m": measure("x")})
    batch = collator([{"x": np.ones(shape)}]) | {"out": {"guess": paddle.ones([1, *added])}}
    (sample,) = collator.decollate(batch, like={"out.guess": "x"})
    assert tuple(sample["out"]["guess"].shape) == cropped


def test_like_splits_an_added_field_and_refuses_what_does_not_fit():
    rules = {"x": Concat(), "n": Lengths("x"), "p": Pad(), "m": Mask("p"), "bare": Pad()}
    collator = Collator(rules=rules)
    batch = collator([dict.fromkeys(("x", "p", "bare"), [1] * n) for n in (1, 2)])
    samples = collator.decollate(batch | {"guess": np.eye(3)}, like={"guess": "x"})
    assert [sample["guess"].shape for sample in samples] == [(1, 3), (2, 3)]
    for guess, like in [
        (np.eye(4), {"guess": "x"}),
        (np.ones((2, 3)), {"guess": "p"}),
        (np.ones((2, 2)), {"guess": "bare"}),
        (np.eye(3), {"guess": "z"}),
        (np.eye(2), {"guezz": "x"}),
        ([1, 2], {"guess": "p"}),
    ]:
        refusal(collator.decollate, batch | {"guess": guess}, like=like)


ROWS = st.lists(st.lists(st.integers(1, 9), min_size=1, max_size=3), max_size=3)


@given(
    st.lists(ROWS, min_size=1, max_size=3),
    st.sampled_from(["left", "right"]),
    st.sampled_from([Mask, Lengths]),
)
def test_lists_of_ragged_lists_come_back(samples, side, measure):
    collator = Collator(rules={"x": Pad(axis=(0, 1), side=side), "m": measure("x")})
    result = collator.decollate(collator([{"x": rows} for rows in samples]))
    assert [[row.tolist() for row in sample["x"]] for sample in result] == samples


def test_fields_added_to_the_batch_come_along():
    collator = Collator(rules={"a": Pad(), "n": Lengths("a")})
    batch = collator([{"a": [1]}, {"a": [1, 2]}]) | {"guess": paddle.to_tensor([5, 6]), "loss": 0.5}
    assert_same(collator.decollate(batch)[0], {"a": np.array([1]), "guess": 5, "loss": 0.5})


def test_classes_and_tuples():
    class Named(NamedTuple):
        ids: Annotated[Ints, Pad(to=2)]
        lengths: Annotated[Ints, Lengths("ids")]

    collator = Collator(Named)
    assert_same(collator.decollate(collator([([1],)])), [Named(np.array([1]), None)])
    collator = Collator(tuple[Annotated[Ints, Pad(to=2)], Annotated[Ints, Mask(0)], Ints])
    assert_same(collator.decollate(collator([([1], 7)])), [(np.array([1]), 7)])


def test_concatenation_without_offsets_cannot_be_undone():
    collator = Collator(rules={"x": Concat()})
    assert "Offsets" in str(refusal(collator.decollate, collator([{"x": [1]}, {"x": [2]}])))


class Fence(TypedDict):
    posts: Int64[np.ndarray, "rails+1"]  # noqa: F821
    rails: Int64[np.ndarray, "rails"]  # noqa: F821


def test_a_size_that_is_checked_last_blames_its_own_sample():
    rules = {"posts": Pad(), "rails": Pad(), "m": Lengths("posts"), "n": Lengths("rails")}
    collator = Collator(rules=rules)
    batch = collator([{"posts": [1] * n, "rails": [1]} for n in (2, 3, 2)])
    assert refusal(collator.decollate, batch, into=Fence).sample == 1
