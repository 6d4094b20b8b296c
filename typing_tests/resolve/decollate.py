"""Every overload of decollate_batch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from paddle import Tensor
from typing_extensions import assert_type

from paddle_collate import decollate_batch
from typing_tests import samples as s
from typing_tests.runtime import check

F32 = NDArray[np.float32]

fields: dict[str, Any] = {"x": s.array()}
by_position: dict[int, Tensor] = {0: s.tensor()}

assert_type(decollate_batch(s.unknown(1)), Any)
check(assert_type(decollate_batch(s.floats[0]), float), float)
check(assert_type(decollate_batch(s.strs[0]), str), str)
check(assert_type(decollate_batch(s.array(), detach=False), list[F32]), list[F32])
check(assert_type(decollate_batch(s.array()), list[Any]), list[Any])
assert_type(decollate_batch(fields), Any)
check(assert_type(decollate_batch(s.str_dicts[0]), dict[str, Any]), dict[str, Any])
check(assert_type(decollate_batch(s.tensor_dicts[0]), list[dict[str, Any]]), list[dict[str, Any]])
check(
    assert_type(decollate_batch(s.rows[0], pad=False), list[dict[str, Any]]), list[dict[str, Any]]
)
check(assert_type(decollate_batch(s.int_keyed[0]), dict[int, Any]), dict[int, Any])
check(assert_type(decollate_batch(by_position), list[dict[int, Any]]), list[dict[int, Any]])
check(assert_type(decollate_batch(s.strs), list[str]), list[str])
check(assert_type(decollate_batch(s.tensors), list[Any]), list[Any])
check(assert_type(decollate_batch(s.tensor(), detach=False), list[Tensor]), list[Tensor])
check(assert_type(decollate_batch(s.tensor()), list[Any]), list[Any])
