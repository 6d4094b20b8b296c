"""Train a small network on the UCI digits through the typed loader, from dataset to loss."""

from collections.abc import Iterable
from typing import Annotated, TypedDict

import numpy as np
import paddle
from paddle import Tensor, nn

from examples.digits_data import Digit, load, new_model
from paddle_collate import Collator, DataLoader, Stack, decollate_batch


class Batch(TypedDict):
    image: Annotated[Tensor, Stack(dtype="float32")]
    label: Tensor
    name: list[str]


def train(model: nn.Layer, batches: Iterable[Batch], epochs: int) -> None:
    optimizer = paddle.optimizer.Adam(0.01, parameters=model.parameters())
    for _ in range(epochs):
        for batch in batches:
            loss: Tensor = nn.functional.cross_entropy(model(batch["image"]), batch["label"])
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()


def accuracy(model: nn.Layer, samples: list[Digit]) -> float:
    right: list[bool] = []
    for batch in DataLoader(samples, batch_size=100, collate_fn=Collator(Batch)):
        guesses = {"guess": paddle.argmax(model(batch["image"]), axis=1), "label": batch["label"]}
        right += [sample["guess"] == sample["label"] for sample in decollate_batch(guesses)]
    return float(np.mean(right))


def main() -> None:
    training, held_out = load()
    model = new_model()
    loader = DataLoader(
        training, batch_size=64, shuffle=True, seed=0, num_workers=2, collate_fn=Collator(Batch)
    )
    train(model, loader, epochs=10)
    print(f"Declared batches in our loader: accuracy {accuracy(model, held_out):.3f}")


if __name__ == "__main__":
    main()
