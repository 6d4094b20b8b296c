"""The UCI digits, and a network for them.

The data is the "Optical Recognition of Handwritten Digits" set by E. Alpaydin and C. Kaynak,
which scikit-learn ships.
"""

import importlib
from typing import TypedDict

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle import nn


class Digit(TypedDict):
    image: NDArray[np.float32]
    label: int
    name: str


def load() -> tuple[list[Digit], list[Digit]]:
    """Training samples, and every fifth sample held out."""
    # By name, since scikit-learn has no types for a strict checker to read.
    images, labels = importlib.import_module("sklearn.datasets").load_digits(return_X_y=True)
    digits: list[Digit] = [
        {"image": (image / 16).astype(np.float32), "label": int(label), "name": f"digit-{i}"}
        for i, (image, label) in enumerate(zip(images, labels))
    ]
    return [digit for i, digit in enumerate(digits) if i % 5], digits[::5]


def new_model() -> nn.Layer:
    paddle.seed(0)
    return nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
