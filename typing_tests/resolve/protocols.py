"""What satisfies CollateFn and DefaultCollateFn, and what the stock loader accepts."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import paddle.io
from numpy.typing import NDArray
from typing_extensions import assert_type

from paddle_collate import (
    CollateError,
    CollateFn,
    Collator,
    DefaultCollateFn,
    default_collate_fn,
    for_paddle,
)
from typing_tests import samples as s
from typing_tests.runtime import check


def total(samples: list[int]) -> int:
    return sum(samples)


def count(samples: Sequence[object]) -> int:
    return len(samples)


def scaled(samples: list[int], factor: int) -> int:
    return factor * sum(samples)


class Largest:
    def __call__(self, values: list[int]) -> int:
        return max(values)


functions: list[CollateFn[int, int]] = [
    total,
    count,
    lambda batch: batch[0],
    partial(scaled, factor=2),
    Largest(),
]
for function in functions:
    check(assert_type(function([1, 2]), int), int)

wider_batch: CollateFn[int, object] = functions[0]
for_ints: CollateFn[int, NDArray[np.int64]] = default_collate_fn
declared: CollateFn[s.Pair, tuple[list[int]]] = Collator(tuple[list[int]])
check(for_ints([1]), NDArray[np.int64])
check(declared(s.pairs), tuple[list[int]])


def use_default(default: DefaultCollateFn) -> None:
    check(assert_type(default(s.arrays), NDArray[np.float32]), NDArray[np.float32])
    check(assert_type(default(s.strs), list[str]), list[str])


use_default(default_collate_fn)

dataset = paddle.io.TensorDataset([s.tensor()])
paddle.io.DataLoader(dataset, collate_fn=for_paddle(total))
paddle.io.DataLoader(dataset, collate_fn=for_paddle(default_collate_fn))

try:
    default_collate_fn([{"x": 1}, {"y": 1}])
except CollateError as error:
    check(assert_type(error.sample, int | None), int)
