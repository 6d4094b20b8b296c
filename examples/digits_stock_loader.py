"""Train on the UCI digits with our collate function in the stock paddle.io.DataLoader."""

from collections.abc import Iterable
from typing import cast

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle import Tensor, nn
from paddle.io import DataLoader, Dataset

from examples.digits_data import Digit, load, new_model
from paddle_collate import decollate_batch, default_collate_fn, for_paddle

Batches = Iterable[list[Tensor]]


class Pairs(Dataset[tuple[NDArray[np.float32], int]]):
    def __init__(self, digits: list[Digit]) -> None:
        self.digits = digits

    def __getitem__(self, idx: int) -> tuple[NDArray[np.float32], int]:
        return self.digits[idx]["image"], self.digits[idx]["label"]

    def __len__(self) -> int:
        return len(self.digits)


def main() -> None:
    training, held_out = load()
    model = new_model()
    optimizer = paddle.optimizer.Adam(0.01, parameters=model.parameters())
    np.random.seed(0)
    collate = for_paddle(default_collate_fn)
    # The stock loader does not know what it yields, so these two have to say it.
    loader = cast(
        Batches, DataLoader(Pairs(training), batch_size=64, shuffle=True, collate_fn=collate)
    )
    evaluation = cast(Batches, DataLoader(Pairs(held_out), batch_size=100, collate_fn=collate))
    for _ in range(10):
        for images, labels in loader:
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
            optimizer.clear_grad()

    right: list[bool] = []
    for images, labels in evaluation:
        guesses = paddle.argmax(model(images), axis=1)
        right += [guess == label for guess, label in decollate_batch([guesses, labels])]
    print(f"Default collate in Paddle's loader: accuracy {np.mean(right):.3f}")


if __name__ == "__main__":
    main()
