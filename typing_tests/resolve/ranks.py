"""Samplers and splits keep the loader's batch type."""

from typing import Annotated, TypedDict

import numpy as np
import paddle
from paddle import Tensor
from paddle.io import BatchSampler, RandomSampler
from typing_extensions import assert_type

from paddle_collate import Collator, Concat, DataLoader, LengthBatchSampler, MixSampler, Table
from typing_tests.runtime import check


class Rows(TypedDict):
    ids: Annotated[Tensor, Concat(to=4, rows=2)]


table = Table({"ids": [[1, 2], [3]], "y": [0, 1]})
mix = MixSampler(sizes=[1, 1], weights=[0.7, 3], num_samples=2, seed=1)
check(assert_type(next(iter(mix)), int), int)
check(assert_type(len(mix) + mix.epoch, int), int)
MixSampler(sizes=np.ones(2, np.int64), weights=np.ones(2, np.float32))
MixSampler(labels=["a", "b"], weights={"a": 1, "b": 0.5})
MixSampler(labels=np.arange(2), weights={0: 1, 1: 2})
MixSampler(labels=paddle.arange(2))
MixSampler(labels=table["y"])
BatchSampler(sampler=mix, batch_size=2)

split = DataLoader(table, sampler=mix, num_replicas=2, rank=1, collate_fn=Collator(Rows))
check(assert_type(next(iter(split)), Rows), Rows)
words = DataLoader(["a"], sampler=RandomSampler(["a"]), rank=0, equal_steps=False)
check(assert_type(next(iter(words)), list[str]), list[str])

packs = LengthBatchSampler([2, 1], budget=4, packed=True, rows=2, sampler=mix, equal_steps=False)
check(assert_type(next(iter(packs)), list[int]), list[int])
LengthBatchSampler([2, 1], batch_size=2, drop_last=True, sampler=range(2))
