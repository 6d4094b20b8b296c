"""Declare a tagger's batch with jaxtyping, and use the same annotations in its loss."""

from typing import Annotated, TypedDict

import paddle
from jaxtyping import Bool, Float, Int64
from paddle import Tensor

from paddle_collate import Collator, DataLoader, Mask, Pad


class Utterance(TypedDict):
    frames: list[list[float]]
    tags: list[int]


class Batch(TypedDict):
    frames: Annotated[Float[Tensor, "batch time 2"], Pad()]
    tags: Annotated[Int64[Tensor, "batch time"], Pad(like="frames")]
    mask: Annotated[Bool[Tensor, "batch time"], Mask("frames")]


def loss(logits: Float[Tensor, "batch time tags"], batch: Batch) -> Float[Tensor, ""]:
    return paddle.nn.functional.cross_entropy(logits[batch["mask"]], batch["tags"][batch["mask"]])


def main() -> None:
    utterances: list[Utterance] = [
        {"frames": [[0.5, 1], [0, 2], [1, 1]], "tags": [0, 1, 1]},
        {"frames": [[3, 0.25]], "tags": [2]},
    ]
    weight = paddle.zeros([2, 3])
    for batch in DataLoader(utterances, batch_size=2, collate_fn=Collator(Batch, sample=Utterance)):
        print(batch["frames"].numpy().dtype, f"{float(loss(batch['frames'] @ weight, batch)):.3f}")


if __name__ == "__main__":
    main()
