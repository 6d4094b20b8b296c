"""Every overload of DataLoader."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import paddle.io
from numpy.typing import NDArray
from paddle import Tensor
from paddle.io import Dataset, IterableDataset, Subset, TensorDataset
from typing_extensions import assert_type

from paddle_collate import DataLoader, LengthBatchSampler, default_collate_fn, rng
from typing_tests import samples as s
from typing_tests.runtime import check

F32 = NDArray[np.float32]


class Numbers(Dataset[int]):
    def __getitem__(self, idx: int) -> int:
        return idx

    def __len__(self) -> int:
        return 4


class Stream(IterableDataset[int]):
    def __iter__(self) -> Iterator[int]:
        yield 1


def total(batch: list[int]) -> int:
    return sum(batch)


def spell(sample: int) -> str:
    return str(sample)


# with a function
check(assert_type(next(iter(DataLoader(s.ints, collate_fn=total))), int), int)
check(
    assert_type(
        next(iter(DataLoader(Numbers(), batch_size=2, collate_fn=total, num_workers=1, seed=0))),
        int,
    ),
    int,
)
check(assert_type(next(iter(DataLoader(Stream(), collate_fn=total))), int), int)
check(assert_type(next(iter(DataLoader(s.ints, batch_size=None, collate_fn=spell))), str), str)
assert_type(next(iter(DataLoader(s.ints, collate_fn=total, as_tensors=True))), Any)
assert_type(next(iter(DataLoader(s.ints, batch_size=None, collate_fn=spell, as_tensors=True))), Any)
check(assert_type(next(DataLoader(s.ints, collate_fn=total)()), int), int)

check(assert_type(next(iter(DataLoader(s.Indexed(), collate_fn=total))), int), int)

# without one
check(assert_type(next(iter(DataLoader(s.Indexed()))), Tensor), Tensor)
assert_type(next(iter(DataLoader(s.anything))), Any)
check(assert_type(next(iter(DataLoader(TensorDataset([s.tensor()])))), list[Tensor]), list[Tensor])
check(assert_type(next(iter(DataLoader(s.strs))), list[str]), list[str])
check(assert_type(next(iter(DataLoader(s.arrays, shuffle=True))), Tensor), Tensor)
check(assert_type(next(iter(DataLoader(Numbers()))), Tensor), Tensor)
check(assert_type(next(iter(DataLoader(s.tensors))), Tensor), Tensor)
check(assert_type(next(iter(DataLoader(s.numeric_dicts))), dict[str, Tensor]), dict[str, Tensor])
assert_type(next(iter(DataLoader(s.pairs))), Any)
assert_type(next(iter(DataLoader(s.raw))), Any)
check(assert_type(next(iter(DataLoader(s.labelled))), list[Tensor]), list[Tensor])
check(assert_type(next(iter(DataLoader(s.arrays, batch_size=None))), Tensor), Tensor)
check(assert_type(next(iter(DataLoader(s.arrays, as_tensors=False))), F32), F32)
check(assert_type(next(iter(DataLoader(s.arrays, batch_size=None, as_tensors=False))), F32), F32)
check(assert_type(next(iter(DataLoader(s.ints, as_tensors=False))), NDArray[Any]), NDArray[Any])
check(
    assert_type(next(iter(DataLoader(s.numeric_dicts, as_tensors=False))), dict[str, NDArray[Any]]),
    dict[str, NDArray[Any]],
)
check(
    assert_type(next(iter(DataLoader(s.labelled, as_tensors=False))), list[NDArray[Any]]),
    list[NDArray[Any]],
)
check(assert_type(next(iter(DataLoader(s.rows))), dict[str, Any]), dict[str, Any])
check(
    assert_type(next(iter(DataLoader(s.numeric_dicts, batch_size=None))), dict[str, Any]),
    dict[str, Any],
)
check(assert_type(next(iter(DataLoader(s.captioned))), list[Any]), list[Any])
check(assert_type(next(iter(DataLoader(s.labelled, batch_size=None))), list[Any]), list[Any])
assert_type(next(iter(DataLoader(s.items))), Any)
assert_type(next(iter(DataLoader(s.ints, batch_size=None))), Any)
assert_type(next(iter(DataLoader(s.ints, None, None, True, None, 2))), Any)
check(assert_type(DataLoader(s.ints).state_dict(), dict[str, Any]), dict[str, Any])

# The checkers differ on whether this is a dict or Any; none may take it for Tensors.
of_unknown: DataLoader[dict[str, list[str]]] = DataLoader(s.unknown_dicts)
check(next(iter(of_unknown)), dict[str, list[str]])

# ty gives Any here; the others infer it.
of_default: DataLoader[F32] = DataLoader(s.arrays, collate_fn=default_collate_fn)
check(next(iter(of_default)), F32)

# batches by length
sampler = LengthBatchSampler([1, 2], budget=4)
check(assert_type(next(iter(sampler)), list[int]), list[int])
check(
    assert_type(next(iter(DataLoader(s.ints, batch_sampler=sampler, collate_fn=total))), int), int
)
paddle.io.DataLoader(Numbers(), batch_sampler=LengthBatchSampler(np.ones((4, 2)), batch_size=2))

# threads, errors, stats and random numbers
threaded = DataLoader(s.ints, num_workers=1, worker_type="thread", on_error="skip", max_errors=3)
check(assert_type(threaded.stats.batches, int), int)
check(assert_type(threaded.stats.waited, float), float)
check(assert_type(threaded.stats.failed, list[Any]), list[Any])
check(assert_type(rng(), np.random.Generator), np.random.Generator)

# epochs, and what settles the doubtful cases
settled = DataLoader(range(4), collate_fn=len, reseed=False)
settled.set_epoch(2)
settled.load_state_dict(settled.state_dict(), verify=False)
check(assert_type(settled.epoch, int), int)
check(assert_type(settled.indices, list[Any]), list[Any])

# the loader's function gives its batches
function = DataLoader(s.ints, collate_fn=total).collate_fn
assert function is not None
check(assert_type(function([1]), int), int)

# datasets whose annotations do not say what their samples are
assert_type(next(iter(DataLoader({0: "a"}))), Any)
assert_type(next(iter(DataLoader(Subset(TensorDataset([s.tensor()]), [0])))), Any)
