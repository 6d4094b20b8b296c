from typing import Annotated, NamedTuple, TypedDict

import numpy as np
import paddle
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.typing import NDArray
from paddle import Tensor

from paddle_collate import Collator, Concat, Lengths, Mask, Offsets, Pad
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


def test_a_field_padded_like_another_borrows_its_mask_only_if_nothing_is_lost():
    collator = Collator(rules={"a": Pad(to=4), "b": Pad(-1, like="a"), "m": Mask("a")})
    for b, expected in (([3, 4], [3, 4]), ([3, 4, 5], [3, 4, 5, -1])):
        (sample,) = collator.decollate(collator([{"a": [1, 2], "b": b}]))
        assert sample["b"].tolist() == expected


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
