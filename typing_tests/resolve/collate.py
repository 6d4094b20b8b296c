"""Every overload of default_collate_fn."""

from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from paddle import Tensor
from typing_extensions import assert_type

from paddle_collate import (
    default_collate_fn,
)
from typing_tests import samples as s
from typing_tests.runtime import check

F32 = NDArray[np.float32]

assert_type(default_collate_fn(s.anything), Any)
check(assert_type(default_collate_fn(s.arrays), F32), F32)
check(assert_type(default_collate_fn(s.loose_arrays), NDArray[Any]), NDArray[Any])
check(assert_type(default_collate_fn(s.strs), list[str]), list[str])
check(assert_type(default_collate_fn(s.raw), list[bytes]), list[bytes])
check(assert_type(default_collate_fn(s.scalars), F32), F32)
check(assert_type(default_collate_fn(s.numpy_bools), NDArray[np.bool_]), NDArray[np.bool_])
check(assert_type(default_collate_fn(s.bools), NDArray[np.bool_]), NDArray[np.bool_])
check(assert_type(default_collate_fn(s.ints), NDArray[np.int64]), NDArray[np.int64])
check(assert_type(default_collate_fn(s.floats), NDArray[np.float64]), NDArray[np.float64])
check(assert_type(default_collate_fn(s.complexes), NDArray[np.complex128]), NDArray[np.complex128])
check(assert_type(default_collate_fn(s.paths), list[Path]), list[Path])
check(assert_type(default_collate_fn(s.nones), None), None)
check(
    assert_type(default_collate_fn(s.maybe_strs), list[str | None] | None), list[str | None] | None
)

# mappings
check(assert_type(default_collate_fn(s.unknown_dicts), dict[str, Any]), dict[str, Any])
check(assert_type(default_collate_fn(s.array_dicts), dict[str, F32]), dict[str, F32])
check(assert_type(default_collate_fn(s.str_dicts), dict[str, list[str]]), dict[str, list[str]])
check(
    assert_type(default_collate_fn(s.numeric_dicts), dict[str, NDArray[Any]]),
    dict[str, NDArray[Any]],
)
check(assert_type(default_collate_fn(s.tensor_dicts), dict[str, Tensor]), dict[str, Tensor])
check(assert_type(default_collate_fn(s.rows), dict[str, Any]), dict[str, Any])
check(assert_type(default_collate_fn(s.int_keyed), dict[int, Any]), dict[int, Any])

# sequences
of_unknown: list[list[str]] = default_collate_fn(s.unknown_lists)  # list[Any]; on mypy, Any
check(of_unknown, list[list[str]])
assert_type(default_collate_fn(s.pairs), Any)
check(assert_type(default_collate_fn(s.array_lists), list[F32]), list[F32])
check(assert_type(default_collate_fn(s.labelled), list[NDArray[Any]]), list[NDArray[Any]])
check(assert_type(default_collate_fn(s.tensor_tuples), list[Tensor]), list[Tensor])
check(assert_type(default_collate_fn(s.captioned), list[Any]), list[Any])

# Tensors and dataclasses
check(assert_type(default_collate_fn(s.tensors), Tensor), Tensor)
assert_type(default_collate_fn(s.items), Any)


class Level(IntEnum):
    LOW = 1


# an IntEnum is stacked, although other Enums are kept
levels: list[Level | None] = [Level.LOW]
assert_type(default_collate_fn(levels), Any)
