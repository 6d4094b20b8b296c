"""Keep the annotations in a table, and decode each image only when its sample is read."""

import tempfile
from pathlib import Path
from typing import Annotated, TypedDict

import numpy as np
import polars as pl
from numpy.typing import NDArray
from paddle import Tensor
from PIL import Image

from paddle_collate import Collator, DataLoader, LengthBatchSampler, Mask, Pad, Shape, Table, rng


class Annotation(TypedDict):
    path: str
    height: int
    width: int
    boxes: NDArray[np.float32]  # a row for each box: left, top, right, bottom


class Sample(TypedDict):
    image: NDArray[np.uint8]
    boxes: NDArray[np.float32]


class Batch(TypedDict):
    image: Annotated[Tensor, Pad(axis=(0, 1)), Shape("batch", None, None, 3)]
    boxes: Annotated[Tensor, Pad(), Shape("batch", None, 4)]
    is_box: Annotated[Tensor, Mask("boxes")]


def make_annotations(folder: Path) -> pl.DataFrame:
    """Black images, with a white square in each box."""
    rows: list[tuple[str, int, int, list[list[int]]]] = []
    for number in range(24):
        height, width, path = 32 + number, 64 - number, folder / f"{number}.png"
        boxes = [[8 * nth, 4, 8 * nth + 6, 10] for nth in range(number % 4)]
        image = Image.new("RGB", (width, height))
        for left, top, right, bottom in boxes:
            image.paste("white", (left, top, right, bottom))
        image.save(path)
        rows.append((str(path), height, width, boxes))
    frame = pl.DataFrame(rows, ["path", "height", "width", "boxes"], orient="row")
    return frame.cast({"boxes": pl.List(pl.Array(pl.Float32, 4))})


def decode(row: Annotation) -> Sample:
    with Image.open(row["path"]) as file:
        image, boxes = np.asarray(file, np.uint8), row["boxes"]
    if rng().random() < 0.5:  # a mirror image. The sample is a copy, so the table stays as it is.
        image, boxes[:, [0, 2]] = image[:, ::-1], row["width"] - boxes[:, [2, 0]]
    return {"image": image, "boxes": boxes}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        annotations = Table(make_annotations(Path(folder)), sample=Annotation)
        # Choosing and grouping the samples decodes no image.
        annotations = annotations[annotations.lengths("boxes") > 0]
        sizes = np.stack([np.asarray(annotations[side]) for side in ("height", "width")], 1)
        loader = DataLoader(
            annotations.map(decode),
            batch_sampler=LengthBatchSampler(sizes, batch_size=6),
            collate_fn=Collator(Batch, sample=Sample),
            num_workers=2,
            seed=0,
        )
        boxes = white = 0
        for batch in loader:
            for nth, box in np.argwhere(batch["is_box"].numpy()).tolist():
                left, top, right, bottom = batch["boxes"].numpy()[nth, box].astype(int)
                white += int(batch["image"].numpy()[nth, top:bottom, left:right].min() == 255)
                boxes += 1
        print(f"{white} of {boxes} boxes lie on their squares")


if __name__ == "__main__":
    main()
