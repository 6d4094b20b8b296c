"""Samples whose static types are declared, so that no checker has to infer them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle import Tensor


class Row(TypedDict):
    ids: list[int]
    name: str


class Pair(NamedTuple):
    x: int
    y: int


@dataclass
class Item:
    x: int


Labelled = tuple[NDArray[np.float32], int]


class Indexed:
    """No base class, and no __iter__."""

    def __getitem__(self, index: int) -> int:
        return index

    def __len__(self) -> int:
        return 4


def array() -> NDArray[np.float32]:
    return np.zeros((2, 3), np.float32)


def tensor() -> Tensor:
    return paddle.zeros([2, 3])


def unknown(value: object) -> Any:
    return value


anything: list[Any] = ["a"]
arrays: list[NDArray[np.float32]] = [array(), array()]
loose_arrays: list[NDArray[Any]] = [array()]
tensors: list[Tensor] = [tensor(), tensor()]
strs: list[str] = ["a", "b"]
raw: list[bytes] = [b"a"]
scalars: list[np.float32] = [np.float32(1)]
numpy_bools: list[np.bool_] = [np.bool_(True)]
bools: list[bool] = [True, False]
ints: list[int] = [1, 2]
floats: list[float] = [0.5, 1.5]
complexes: list[complex] = [1j]
paths: list[Path] = [Path("a")]
nones: list[None] = [None]
maybe_strs: list[str | None] = ["a", None]

unknown_dicts: list[dict[str, Any]] = [{"x": "a"}]
array_dicts: list[dict[str, NDArray[np.float32]]] = [{"x": array()}]
str_dicts: list[dict[str, str]] = [{"x": "a"}]
numeric_dicts: list[dict[str, NDArray[np.float32] | int]] = [{"x": array(), "y": 1}]
tensor_dicts: list[dict[str, Tensor]] = [{"x": tensor()}]
rows: list[Row] = [{"ids": [1, 2], "name": "a"}, {"ids": [3, 4], "name": "b"}]
int_keyed: list[dict[int, float]] = [{1: 0.5}]

unknown_lists: list[list[Any]] = [["a"]]
pairs: list[Pair] = [Pair(1, 2)]
array_lists: list[list[NDArray[np.float32]]] = [[array()]]
labelled: list[tuple[NDArray[np.float32], int]] = [(array(), 1)]
tensor_tuples: list[tuple[Tensor, Tensor]] = [(tensor(), tensor())]
captioned: list[tuple[NDArray[np.float32], str]] = [(array(), "a")]
items: list[Item] = [Item(1)]
