"""Fields that are padded or joined like another stay in step with it."""

import numpy as np
import pytest

from paddle_collate import Collator, Concat, DataLoader, Lengths, Mask, Offsets, Pad, Table
from support import refusal

PACKED = {"ids": Concat(to=6), "labels": Concat(like="ids", value=-100), "ends": Offsets("ids")}


@pytest.mark.parametrize("given", [list, np.array])
@pytest.mark.parametrize("labels", [([2, 3], [4, 5]), ([1, 2], [3, 4, 5]), ([], [4, 5])])
def test_packed_labels_cannot_slip_against_their_ids(given, labels):
    samples = [{"ids": given(i), "labels": given(n)} for i, n in zip(([1, 2, 3], [4, 5]), labels)]
    error = refusal(Collator(rules=PACKED), samples)
    assert (error.path, error.sample) == (("labels",), 0) and "['ids']" in str(error)


def test_packed_labels_take_the_size_and_the_boundaries():
    samples = [{"labels": [7] * len(ids), "ids": ids} for ids in ([1, 2, 3], [4])]
    collator = Collator(rules=dict(reversed(PACKED.items())))
    batch = collator(samples)
    assert batch["labels"].tolist() == [7, 7, 7, 7, -100, -100]
    assert [sample["labels"].tolist() for sample in collator.decollate(batch)] == [[7, 7, 7], [7]]


def test_a_tables_columns_are_compared_too():
    table = Table.from_samples([{"ids": [1, 2], "labels": [1]}, {"ids": [3], "labels": [2, 3]}])
    for rules in (PACKED, {"ids": Pad(), "labels": Pad(like="ids")}):
        loader = DataLoader(table, batch_size=2, collate_fn=Collator(rules=rules))
        assert refusal(list, loader).path == ("labels",)


@pytest.mark.parametrize(
    "rules",
    [
        {"ids": Pad(), "labels": Concat(like="ids")},
        {"ids": Concat(like="labels"), "labels": Concat(like="ids")},
        {"labels": Concat(like="labels")},
    ],
)
def test_a_wrong_leader_fails_when_the_collator_is_built(rules):
    refusal(Collator, rules=rules)


@pytest.mark.parametrize(
    ("axis", "image", "label", "padded"),
    [
        ((1, 2), (3, 5, 9), (5, 9), (8, 12)),
        ((1, 2), (3, 5, 9), (1, 5, 9), (1, 8, 12)),
        ((0, 1), (5, 9, 3), (5, 9), (8, 12)),
        ((0, 1), (5, 9, 3), (5, 9, 2), (8, 12, 2)),
        ((-2, -1), (3, 5, 9), (5, 9), (8, 12)),
        ((2, 1), (3, 5, 9), (5, 9), (8, 12)),
        ((1, 2, 3), (1, 2, 5, 9), (2, 5, 9), (4, 8, 12)),
    ],
)
def test_a_label_is_padded_on_the_axes_of_its_image(axis, image, label, padded):
    rules = {"image": Pad(axis=axis, multiple_of=4), "label": Pad(255, like="image")}
    collator = Collator(rules={**rules, "size": Lengths("image")})
    batch = collator([{"image": np.ones(image), "label": np.ones(label, "u1")}])
    widths = [(0, after - before) for before, after in zip(label, padded)]
    assert np.array_equal(batch["label"][0], np.pad(np.ones(label), widths, constant_values=255))
    assert collator.decollate(batch)[0]["label"].shape == label


@pytest.mark.parametrize("label", [(9,), (1, 1, 5, 9)])
def test_a_label_of_another_rank_needs_an_axis(label):
    collator = Collator(rules={"image": Pad(axis=(1, 2)), "label": Pad(like="image")})
    assert "axis" in str(
        refusal(collator, [{"image": np.ones((3, 5, 9)), "label": np.ones(label)}])
    )


@pytest.mark.parametrize("beside", [{}, {"mask": Mask("boxes")}, {"n": Lengths("boxes")}])
@pytest.mark.parametrize("classes", [[1, 2], [], [1, 2, 3, 4]])
def test_no_class_is_invented(beside, classes):
    rules = {"boxes": Pad(), "classes": Pad(like="boxes"), **beside}
    samples = [{"boxes": np.ones((3, 4)), "classes": each} for each in ([1, 2, 3], classes)]
    error = refusal(Collator(rules=rules), samples)
    assert (error.path, error.sample) == (("classes",), 1) and "Lengths" in str(error)
    batch = Collator(rules={**rules, "count": Lengths("classes")})(samples)
    assert batch["count"].tolist() == [3, len(classes)]


@pytest.mark.parametrize("classes", [4, 5])  # 4 is the padded size too
@pytest.mark.parametrize("first", [True, False])
def test_logits_are_cropped_like_a_label_on_its_images_axes(classes, first):
    def shape(channels, *size):
        return (channels, *size) if first else (*size, channels)

    image = Pad(axis=(1, 2) if first else (0, 1))
    collator = Collator(
        rules={"image": image, "size": Lengths("image"), "label": Pad(like="image")}
    )
    sizes = [(4, 2), (3, 4)]
    batch = collator([{"image": np.ones(shape(3, *n)), "label": np.ones(n)} for n in sizes])
    batch["logits"] = np.ones((2, *shape(classes, 4, 4)))
    samples = collator.decollate(batch, like={"logits": "label"})
    assert [sample["logits"].shape for sample in samples] == [shape(classes, *n) for n in sizes]
