"""The batches of real models, each as one declaration."""

from collections.abc import Sequence
from typing import Annotated, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray
from paddle import Tensor

from paddle_collate import (
    Collator,
    Computed,
    Concat,
    From,
    Lengths,
    Mask,
    Offsets,
    Pad,
    Positions,
    Segments,
    Shape,
    Unsqueeze,
)

Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float32]


# Multiple choice: each question has a list of token lists.
class Question(TypedDict):
    choices: list[list[int]]
    answer: int


class Questions(TypedDict):
    choices: Annotated[Tensor, Pad(axis=(0, 1))]
    mask: Annotated[Tensor, Mask("choices")]
    answer: Tensor


multiple_choice = Collator(Questions, sample=Question)


# Preference pairs share one length, whichever of the two is longer.
class Preference(TypedDict):
    chosen: list[int]
    rejected: list[int]


class Preferences(TypedDict):
    chosen: Annotated[Tensor, Pad()]
    chosen_mask: Annotated[Tensor, Mask("chosen")]
    rejected: Annotated[Tensor, Pad(like="chosen")]
    rejected_mask: Annotated[Tensor, Mask("rejected")]


preferences = Collator(Preferences, sample=Preference)


# Prompts are padded and truncated on the left, so that each ends where generation begins.
class Document(TypedDict):
    ids: list[int]


class Prompts(TypedDict):
    ids: Annotated[Tensor, Pad(side="left", at_most=512, truncate="left")]
    mask: Annotated[Tensor, Mask("ids", dtype="int64")]


prompts = Collator(Prompts, sample=Document)


# Packed fine-tuning: all documents in one row.
def document_ends(offsets: Ints, segments: Ints) -> Ints:
    """Padding has segment -1, so it gets offset 0: nothing attends to it."""
    return offsets[segments + 1]


class Packed(TypedDict):
    ids: Annotated[Tensor, Concat(to=4096), Unsqueeze(0), Shape(1, 4096)]
    labels: Annotated[Tensor, From("ids"), Concat(like="ids", value=-100, first=-100), Unsqueeze(0)]
    position_ids: Annotated[Tensor, Positions("ids"), Unsqueeze(0)]
    offsets: Annotated[Ints, Offsets("ids")]
    segments: Annotated[Ints, Segments("ids")]
    document_end: Annotated[Tensor, Computed(document_ends, "offsets", "segments"), Unsqueeze(0)]


packed = Collator(Packed, sample=Document)


# Detection with instance masks, at one random size per batch.
class Scene(TypedDict):
    image: Floats  # channels, height, width
    boxes: Floats
    classes: Ints
    masks: NDArray[np.uint8]  # instances, height, width


class Scenes(TypedDict):
    image: Annotated[Tensor, Pad(axis=(1, 2), multiple_of=32), Shape("batch", 3, "height", "width")]
    size: Annotated[Tensor, Lengths("image")]
    boxes: Annotated[Tensor, Pad(at_least=1), Shape("batch", "boxes", 4)]
    box_mask: Annotated[Tensor, Mask("boxes", dtype="float32"), Unsqueeze(-1)]
    classes: Annotated[Tensor, Pad(-1, like="boxes"), Shape("batch", "boxes")]
    masks: list[Annotated[Tensor, Pad(axis=(1, 2), like="image"), Shape(None, "height", "width")]]


def shrink_alike(scenes: Sequence[Scene]) -> list[Scene]:
    step = np.random.randint(1, 4)
    return [
        {
            "image": scene["image"][:, ::step, ::step],
            "boxes": (scene["boxes"] / step).astype(np.float32),
            "classes": scene["classes"],
            "masks": scene["masks"][:, ::step, ::step],
        }
        for scene in scenes
    ]


detection = Collator(Scenes, sample=Scene, before=shrink_alike)


# A detector gives all images' boxes in one array. `detections.decollate` splits them per image.
class Detections(TypedDict):
    bbox: Annotated[Tensor, Concat(), Shape(None, 6)]
    bbox_num: Annotated[Tensor, Lengths("bbox")]


detections = Collator(Detections)


def main() -> None:
    batch = packed([{"ids": [5, 6, 7]}, {"ids": [8, 9]}])
    print(batch["labels"].numpy()[0, :6], batch["document_end"].numpy()[0, :6])


if __name__ == "__main__":
    main()
