"""The declarations of examples/layouts.py, beside plain NumPy."""

import numpy as np
import paddle
import pytest

from examples import layouts
from paddle_collate import Collator, Concat, Lengths, Mask, Pad


@pytest.fixture
def tokens():
    generator = np.random.default_rng(0)
    return lambda most: generator.integers(1, 99, generator.integers(1, most)).tolist()


def as_lists(value):
    if isinstance(value, dict):
        return {key: as_lists(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(as_lists, value))
    return np.asarray(value).tolist()


def padded(rows, size):
    return np.array([np.pad(row, (0, size - len(row))) for row in rows])


def test_multiple_choice(tokens):
    samples = [{"choices": [tokens(9) for _ in range(n)], "answer": 1} for n in (4, 2, 3)]
    size = max(len(row) for sample in samples for row in sample["choices"])
    choices = np.zeros((3, 4, size), np.int64)
    for out, sample in zip(choices, samples):
        out[: len(sample["choices"])] = padded(sample["choices"], size)
    batch = layouts.multiple_choice(samples)
    assert as_lists(batch) == as_lists({"choices": choices, "mask": choices > 0, "answer": [1] * 3})
    assert as_lists(layouts.multiple_choice.decollate(batch)) == samples


@pytest.mark.parametrize("longest", [(5, 50), (50, 5)])
def test_preferences(tokens, longest):
    samples = [{"chosen": tokens(longest[0]), "rejected": tokens(longest[1])} for _ in range(5)]
    size = max(len(row) for sample in samples for row in sample.values())
    batch = layouts.preferences(samples)
    for name in ("chosen", "rejected"):
        ids = padded([sample[name] for sample in samples], size)
        assert as_lists([batch[name], batch[f"{name}_mask"]]) == as_lists([ids, ids > 0])
    assert as_lists(layouts.preferences.decollate(batch)) == samples


@pytest.mark.parametrize("most", [99, 2000])
def test_prompts(tokens, most):
    samples = [{"ids": tokens(most)} for _ in range(6)]
    kept = [sample["ids"][-512:] for sample in samples]
    ids = padded([row[::-1] for row in kept], max(map(len, kept)))[:, ::-1]
    batch = layouts.prompts(samples)
    assert as_lists(batch) == as_lists({"ids": ids, "mask": ids > 0})
    assert as_lists(layouts.prompts.decollate(batch)) == [{"ids": row} for row in kept]


def test_packed(tokens):
    samples = [{"ids": tokens(500)} for _ in range(7)]
    ids, positions, ends = np.zeros((3, 1, 4096), np.int64)
    labels, segments, offsets = np.full((1, 4096), -100), np.full(4096, -1), [0]
    for number, sample in enumerate(samples):
        start, end = offsets[-1], offsets[-1] + len(sample["ids"])
        ids[0, start:end], labels[0, start + 1 : end] = sample["ids"], sample["ids"][1:]
        positions[0, start:end], ends[0, start:end] = range(end - start), end
        segments[start:end] = number
        offsets.append(end)
    batch = layouts.packed(samples)
    assert as_lists(list(batch.values())) == as_lists(
        [ids, labels, positions, offsets, segments, ends]
    )
    expected = [sample | {"labels": [-100, *sample["ids"][1:]]} for sample in samples]
    assert as_lists(layouts.packed.decollate(batch)) == expected


def scene(count, height, width):
    generator = np.random.default_rng(count)
    return {
        "image": generator.random((3, height, width), np.float32),
        "boxes": generator.random((count, 4), np.float32),
        "classes": np.arange(count),
        "masks": np.ones((count, height, width), np.uint8),
    }


@pytest.mark.parametrize("counts", [(2, 0, 3), (0, 0, 0)])
@pytest.mark.parametrize("seed", [0, 1])
def test_detection_and_a_segmentation_cropped_like_its_input(counts, seed):
    samples = [scene(n, *size) for n, size in zip(counts, [(40, 9), (12, 70), (5, 5)])]
    np.random.seed(seed)
    batch = layouts.detection(samples)
    np.random.seed(seed)
    shrunk = layouts.shrink_alike(samples)
    sizes = np.array([sample["image"].shape[1:] for sample in shrunk])
    gaps = [[(0, 0), *((0, n) for n in -(-sizes.max(0) // 32) * 32 - size)] for size in sizes]
    most = max(*counts, 1)
    assert as_lists(batch) == as_lists(
        {
            "image": [np.pad(sample["image"], gap) for sample, gap in zip(shrunk, gaps)],
            "size": sizes,
            "boxes": [np.pad(s["boxes"], [(0, most - n), (0, 0)]) for s, n in zip(shrunk, counts)],
            "box_mask": (np.arange(most) < np.array(counts)[:, None])[..., None],
            "classes": [[*range(n), *[-1] * (most - n)] for n in counts],
            "masks": [np.pad(sample["masks"], gap) for sample, gap in zip(shrunk, gaps)],
        }
    )
    output = batch | {"segmentation": batch["image"][:, 0]}
    expected = [sample | {"segmentation": sample["image"][0]} for sample in shrunk]
    result = layouts.detection.decollate(output, like={"segmentation": "image"})
    assert as_lists(result) == as_lists(expected)


def test_a_detectors_output_is_split_per_image():
    boxes = np.arange(30.0).reshape(5, 6)
    output = {"bbox": paddle.to_tensor(boxes), "bbox_num": paddle.to_tensor([2, 0, 3], "int32")}
    samples = layouts.detections.decollate(output)
    assert as_lists(samples) == as_lists([{"bbox": part} for part in np.split(boxes, [2, 2])])
    assert as_lists(layouts.detections(samples)) == as_lists(output)


@pytest.mark.parametrize("short", ["labels", "mask"])
def test_truncation_does_not_hide_unequal_lengths(short):
    ids, labels = Pad(at_most=2, truncate="left"), Pad(like="ids", truncate="left")
    collator = Collator(rules={"ids": ids, "labels": labels, "mask": Mask("ids")})
    sample = {"ids": [1, 2, 3, 4], "labels": [5, 6, 7, 8], "mask": [1, 1, 0, 1]}
    batch = collator([sample])
    assert batch["labels"].tolist() == [[7, 8]] and batch["mask"].tolist() == [[False, True]]
    with pytest.raises(ValueError, match=r"length 3, but 4|shape \(3,\)"):
        collator([{**sample, short: [1, 1, 1]}])


def test_a_first_element_is_not_shifted_back():
    rules = {"x": Concat(), "n": Lengths("x"), "to": Concat(shift_by="x", first=-1)}
    collator = Collator(rules={**rules, "m": Lengths("to")})
    samples = collator.decollate(collator([{"x": [1, 2], "to": [0, 1]}] * 2))
    assert [sample["to"].tolist() for sample in samples] == [[-1, 1]] * 2
