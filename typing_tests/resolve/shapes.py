"""Shapes, fills and typed samples leave a field's static type as it is."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeAlias, TypedDict

import numpy as np
from jaxtyping import Float32
from paddle import Tensor
from typing_extensions import assert_type

from paddle_collate import Collator, Computed, Concat, Fill, From, Lengths, Pad, Shape
from typing_tests.runtime import check

Points: TypeAlias = np.ndarray[tuple[int, Literal[2]], np.dtype[np.float32]]


def product(points: Points, counts: Tensor) -> Tensor:
    return counts * len(points)


class Batch(TypedDict):
    ids: Annotated[Tensor, Pad(), Fill([]), Shape("batch", None)]
    counts: Annotated[Tensor, Lengths("ids"), Shape(...)]
    points: Annotated[Points, From("x", "y")]
    x: Float32[Tensor, " batch"]
    product: Annotated[Tensor, Computed(product, "points", "counts")]


class Row(TypedDict):
    ids: list[int]
    x: float


@dataclass
class Point:
    x: float


collator = Collator(Batch)
batch = collator([{"ids": [1], "x": 1.5, "y": 2}, {"x": 0, "y": 0}])
check(assert_type(batch["ids"], Tensor), Tensor)
check(assert_type(batch["x"], Tensor), Tensor)
check(assert_type(batch["points"], Points), Points)
check(assert_type(collator.decollate(batch, into=Row)[1]["ids"], list[int]), list[int])
check(assert_type(collator.decollate(batch, into=Point), list[Point]), list[Point])
check(assert_type(collator.decollate(batch), list[Any]), list[Any])
assert_type(Concat(like="ids"), Concat)
assert_type(Computed(max, "a", "b", "c", "d", "e", "f"), Computed)
