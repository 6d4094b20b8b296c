"""Every overload of default_convert_fn."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from paddle import Tensor
from typing_extensions import assert_type

from paddle_collate import default_convert_fn
from typing_tests import samples as s
from typing_tests.runtime import check

F32 = NDArray[np.float32]

assert_type(default_convert_fn(s.unknown(1)), Any)
check(assert_type(default_convert_fn(s.array()), F32), F32)
check(assert_type(default_convert_fn(s.strs[0]), str), str)
check(assert_type(default_convert_fn(s.array_dicts[0]), dict[str, F32]), dict[str, F32])
check(assert_type(default_convert_fn(s.tensor_dicts[0]), dict[str, Tensor]), dict[str, Tensor])
check(assert_type(default_convert_fn(s.rows[0]), dict[str, Any]), dict[str, Any])
check(assert_type(default_convert_fn(s.int_keyed[0]), dict[int, Any]), dict[int, Any])
assert_type(default_convert_fn(s.pairs[0]), Any)
check(assert_type(default_convert_fn(s.ints), list[int]), list[int])
check(assert_type(default_convert_fn(s.tensor_tuples[0]), list[Tensor]), list[Tensor])
check(assert_type(default_convert_fn(s.rows), list[Any]), list[Any])
check(assert_type(default_convert_fn(s.tensor()), Tensor), Tensor)
assert_type(default_convert_fn(s.items[0]), Any)

# The checkers differ on whether this is a dict or Any; none may take it for arrays.
of_unknown: dict[str, str] = default_convert_fn(s.unknown_dicts[0])
check(of_unknown, dict[str, str])
