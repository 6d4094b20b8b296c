"""Batch images of different sizes, each with its own number of boxes."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from paddle import Tensor

from paddle_collate import Collator, From, Lengths, Mask, Pad, Shape


@dataclass
class Photo:
    pixels: NDArray[np.uint8]
    boxes: list[list[float]]
    classes: list[int]
    path: str


@dataclass
class Batch:
    image: Annotated[
        Tensor,
        From("pixels"),
        Pad(axis=(1, 2), multiple_of=32, dtype="float32"),
        Shape("batch", 3, "height", "width"),
    ]
    pixel_mask: Annotated[Tensor, Mask("image"), Shape("batch", "height", "width")]
    boxes: Annotated[NDArray[np.float32], Pad(), Shape("batch", "boxes", 4)]
    classes: Annotated[NDArray[np.int64], Pad(-1, like="boxes"), Shape("batch", "boxes")]
    box_count: Annotated[NDArray[np.int64], Lengths("boxes"), Shape("batch")]
    path: list[str]


def main() -> None:
    photos = [
        Photo(np.ones((3, 33, 20), np.uint8), [], [], "sky.jpg"),
        Photo(np.ones((3, 8, 40), np.uint8), [[0, 0, 4, 4], [2.5, 1, 30, 7]], [3, 1], "street.jpg"),
    ]
    collator = Collator(Batch)
    batch = collator(photos)
    print(batch.image.numpy().shape, batch.pixel_mask.numpy().shape, batch.boxes.shape)
    print([tuple(sample.image.shape) for sample in collator.decollate(batch)])


if __name__ == "__main__":
    main()
