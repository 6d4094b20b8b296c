"""Batch images of different sizes, each with its own number of boxes."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from paddle import Tensor

from paddle_collate import Collator, From, Lengths, Mask, Pad


@dataclass
class Photo:
    pixels: NDArray[np.uint8]
    boxes: list[list[float]]
    path: str


@dataclass
class Batch:
    image: Annotated[Tensor, From("pixels"), Pad(axis=(1, 2), multiple_of=32, dtype="float32")]
    pixel_mask: Annotated[Tensor, Mask("image")]
    boxes: Annotated[NDArray[np.float32], Pad()]
    box_count: Annotated[NDArray[np.int64], Lengths("boxes")]
    path: list[str]


def main() -> None:
    photos = [
        Photo(np.ones((3, 33, 20), np.uint8), [], "sky.jpg"),
        Photo(np.ones((3, 8, 40), np.uint8), [[0, 0, 4, 4], [2.5, 1, 30, 7]], "street.jpg"),
    ]
    collator = Collator(Batch)
    batch = collator(photos)
    print(batch.image.numpy().shape, batch.pixel_mask.numpy().shape, batch.boxes.shape)
    print([tuple(sample.image.shape) for sample in collator.decollate(batch)])


if __name__ == "__main__":
    main()
