"""Declared layouts at a batch of 48: the samples, the rules, and the loop that they replace."""

import numpy as np

from paddle_collate import (
    Computed,
    Concat,
    Lengths,
    Mask,
    Offsets,
    Pad,
    Positions,
    Segments,
    Unsqueeze,
)

from .data import floats, lists, pixels, ragged, rng

COUNT = 48


def padded(rows, size, left=False):
    out = np.zeros((len(rows), size), np.int64)
    for i, row in enumerate(rows):
        out[i, slice(size - len(row), size) if left else slice(len(row))] = row
    places = np.arange(size)[::-1] if left else np.arange(size)
    return out, places < np.array([len(row) for row in rows])[:, None]


def multiple_choice():
    samples = [{"x": lists(n, 10, 90)} for n in rng.integers(2, 6, COUNT)]

    def by_hand():
        size = max(len(row) for s in samples for row in s["x"])
        shape = (COUNT, max(len(s["x"]) for s in samples), size)
        out, mask = np.zeros(shape, np.int64), np.zeros(shape, bool)
        for i, sample in enumerate(samples):
            for j, row in enumerate(sample["x"]):
                out[i, j, : len(row)], mask[i, j, : len(row)] = row, True
        return out, mask

    return samples, {"x": Pad(axis=(0, 1)), "m": Mask("x")}, by_hand


def preferences():
    samples = [{"a": a, "b": b} for a, b in zip(lists(COUNT, 20, 200), lists(COUNT, 20, 250))]

    def by_hand():
        a, b = [s["a"] for s in samples], [s["b"] for s in samples]
        size = max(map(len, a + b))
        return padded(a, size), padded(b, size)

    return samples, {"a": Pad(), "b": Pad(like="a"), "m": Mask("a"), "n": Mask("b")}, by_hand


def prompts():
    samples = [{"x": row} for row in lists(COUNT, 50, 700)]

    def by_hand():
        rows = [s["x"][-512:] for s in samples]
        return padded(rows, max(map(len, rows)), left=True)

    return samples, {"x": Pad(side="left", at_most=512, truncate="left"), "m": Mask("x")}, by_hand


def packing():
    samples = [{"x": row, "y": row} for row in lists(COUNT, 20, 130)]

    def by_hand():
        ids, positions, ends = np.zeros((3, 1, 4096), np.int64)
        labels, segments, offsets = np.full((1, 4096), -100), np.full(4096, -1), [0]
        for number, sample in enumerate(samples):
            start, end = offsets[-1], offsets[-1] + len(sample["x"])
            ids[0, start:end], labels[0, start + 1 : end] = sample["x"], sample["y"][1:]
            positions[0, start:end], ends[0, start:end] = np.arange(end - start), end
            segments[start:end] = number
            offsets.append(end)
        return ids, labels, positions, np.array(offsets), segments, ends

    rules = {
        "x": (Concat(to=4096), Unsqueeze(0)),
        "y": (Concat(like="x", value=-100, first=-100), Unsqueeze(0)),
        "positions": (Positions("x"), Unsqueeze(0)),
        "at": Offsets("x"),
        "of": Segments("x"),
        "ends": (Computed(lambda at, of: at[of + 1], "at", "of"), Unsqueeze(0)),
    }
    return samples, rules, by_hand


def joined_arrays():
    samples = [{"x": row} for row in ragged(COUNT, 20, 130)]

    def by_hand():
        rows = [s["x"] for s in samples]
        lengths, out = np.array([len(row) for row in rows]), np.zeros(4096, np.int64)
        np.concatenate(rows, out=out[: lengths.sum()])
        out[lengths.cumsum() - lengths] = -100
        return out, lengths

    return samples, {"x": Concat(to=4096, first=-100), "n": Lengths("x")}, by_hand


def boxes():
    samples = [{"x": floats(n, 4), "y": np.arange(n)} for n in rng.integers(0, 30, COUNT)]

    def by_hand():
        size = max(1, *(len(s["x"]) for s in samples))
        out, mask = np.zeros((COUNT, size, 4), np.float32), np.zeros((COUNT, size, 1), np.float32)
        classes = np.full((COUNT, size), -1)
        for i, sample in enumerate(samples):
            n = len(sample["x"])
            out[i, :n], classes[i, :n], mask[i, :n] = sample["x"], sample["y"], 1
        return out, classes, mask

    mask = (Mask("x", dtype="float32"), Unsqueeze(-1))
    return samples, {"x": Pad(at_least=1), "y": Pad(-1, like="x"), "m": mask}, by_hand


def instance_masks():
    sizes = rng.integers(100, 200, (COUNT, 2))
    samples = [{"x": floats(3, *size), "y": pixels(rng.integers(1, 9), *size)} for size in sizes]

    def by_hand():
        height, width = (max(s["x"].shape[axis] for s in samples) for axis in (1, 2))
        images = np.zeros((COUNT, 3, height, width), np.float32)
        masks = np.zeros((COUNT, max(len(s["y"]) for s in samples), height, width), np.uint8)
        for i, sample in enumerate(samples):
            n, h, w = sample["y"].shape
            images[i, :, :h, :w], masks[i, :n, :h, :w] = sample["x"], sample["y"]
        return images, masks

    return samples, {"x": Pad(axis=(1, 2)), "y": Pad(axis=(0, 1, 2), like="x")}, by_hand


LAYOUTS = {
    "multiple choice: lists of lists, mask": multiple_choice,
    "preference pairs: one size, two masks": preferences,
    "prompts: left, at most 512, mask": prompts,
    "packing: labels, positions, offsets": packing,
    "arrays joined to a size, lengths": joined_arrays,
    "boxes and classes, mask": boxes,
    "images and instance masks": instance_masks,
}
