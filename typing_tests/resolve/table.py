"""A table has the type of its samples, and passes it on to the loader."""

from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray
from paddle import Tensor
from paddle.io import Subset
from typing_extensions import assert_type

from paddle_collate import Collator, DataLoader, LengthBatchSampler, Table
from typing_tests import samples as s
from typing_tests.runtime import check


class Batch(TypedDict):
    ids: Tensor


rows = assert_type(Table.from_samples(s.rows), Table[s.Row])
check(assert_type(rows[0], s.Row), s.Row)
check(assert_type(Table.from_samples(s.Indexed())[0], int), int)
check(assert_type(Table({"x": s.array()})[0], dict[str, Any]), dict[str, Any])
check(assert_type(Table[s.Row]({"ids": [[1]], "name": ["a"]})[0], s.Row), s.Row)
check(assert_type(Table((s.array(), s.tensor()))[0], tuple[Any, ...]), tuple[Any, Any])
check(assert_type(rows.lengths("ids"), NDArray[np.int64]), NDArray[np.int64])

sampler = LengthBatchSampler(rows.lengths("ids"), budget=8)
loader = DataLoader(rows, batch_sampler=sampler, collate_fn=Collator(Batch, sample=s.Row))
check(assert_type(next(iter(loader)), Batch), Batch)
part = DataLoader(Subset(rows, [0]), collate_fn=Collator(Batch, sample=s.Row))
check(assert_type(next(iter(part)), Batch), Batch)

held = assert_type(Table({"ids": [[1], [2]], "name": ["a", "b"]}, sample=s.Row), Table[s.Row])
check(assert_type(held[1:][0], s.Row), s.Row)
check(assert_type(held[[1, 0]][np.int64(0)], s.Row), s.Row)
check(assert_type(held[np.arange(2)], Table[s.Row])[0], s.Row)
check(assert_type(held[held["name"] == "a"], Table[s.Row])[0], s.Row)
check(assert_type(held["name"][0], Any), str)
check(assert_type(Table(([1], ["a"]), sample=tuple[int, str])[0], tuple[int, str]), tuple[int, str])
check(assert_type(held.map(lambda row: len(row["ids"]))[0], int), int)
check(assert_type(Collator(Batch, sample=s.Row)(held), Batch), Batch)
windows = held.windows("ids", size=2, pad=0, positions=True)
check(assert_type(windows[0], dict[str, NDArray[Any]]), dict[str, NDArray[Any]])
