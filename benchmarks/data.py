"""Synthetic samples, and the functions that a careful user would write by hand."""

import io

import numpy as np
import paddle
from PIL import Image

rng = np.random.default_rng(0)


class Cycled(paddle.io.Dataset):
    """A dataset class that no loader can look into."""

    def __init__(self, samples, length=None):
        self.samples, self.length = samples, length or len(samples)

    def __getitem__(self, index):
        return self.samples[index % len(self.samples)]

    def __len__(self):
        return self.length


def floats(*shape):
    return rng.random(shape, np.float32)


def pixels(*shape):
    return rng.integers(0, 256, shape, np.uint8)


def ids(length):
    return rng.integers(1, 30_000, length)


def ragged(count, shortest, longest):
    return [ids(length) for length in rng.integers(shortest, longest + 1, count)]


def labelled(count, make, *shape):
    return [(make(*shape), i % 10) for i in range(count)]


def token_dicts(count, length, form=np.asarray):
    return [
        {"ids": form(ids(length)), "mask": form(np.ones(length, np.int64)), "label": i % 2}
        for i in range(count)
    ]


def lists(count, shortest, longest):
    return [row.tolist() for row in ragged(count, shortest, longest)]


def stack_pairs(samples):
    """`np.array` stacks small arrays faster than `np.stack` does."""
    return np.array([s[0] for s in samples]), np.array([s[1] for s in samples])


def stack_dicts(samples):
    return {key: np.array([s[key] for s in samples]) for key in samples[0]}


def pad_text(samples):
    return {
        "ids": pad_loop([s["ids"] for s in samples], np.int64),
        "label": np.array([s["label"] for s in samples]),
    }


def pad_loop(rows, dtype):
    """Allocate once, assign each row."""
    lengths = [len(row) for row in rows]
    out = np.zeros((len(rows), max(lengths), *np.shape(rows[0][0])), dtype)
    for i, row in enumerate(rows):
        out[i, : lengths[i]] = row
    return out


def pad_arrow(column):
    """Lists of integers, straight from Arrow's buffers."""
    rows = column.combine_chunks()
    lengths = np.diff(rows.offsets.to_numpy())
    out = np.zeros((len(lengths), lengths.max()), np.int64)
    out[np.arange(out.shape[1]) < lengths[:, None]] = rows.flatten().to_numpy()
    return out


def pad_images_loop(images, multiple):
    height, width = (
        -(-max(image.shape[axis] for image in images) // multiple) * multiple for axis in (1, 2)
    )
    out = np.zeros((len(images), 3, height, width), images[0].dtype)
    for i, image in enumerate(images):
        out[i, :, : image.shape[1], : image.shape[2]] = image
    return out


def jpegs(count):
    files = [io.BytesIO() for _ in range(count)]
    for file in files:
        Image.fromarray(pixels(56, 56, 3)).resize((224, 224)).save(file, "JPEG", quality=90)
    return [file.getvalue() for file in files]


class Million:
    def __len__(self):
        return 1_000_000

    def __getitem__(self, index):
        return {"x": np.zeros(8, np.float32), "ids": [1] * (index % 7 + 1), "y": index, "s": "a"}
