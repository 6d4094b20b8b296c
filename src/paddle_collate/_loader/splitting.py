"""The loader's `sampler=`, `num_replicas=` and `rank=`: their checks, and the batch sampler."""

from __future__ import annotations

import contextlib
from typing import Any

from .._compat import huggingface
from .._compat.paddle import data_ranks, paddle
from .._sampler.arguments import check_sampler
from .._sampler.layouts import Split
from .._sampler.mixing import mix_of
from .._sampler.ranked import RankedSampler, ranks_of, splitter_of, unknown_rank
from .._sampler.split import SplitSampler
from .notes import warn


def split_of(
    dataset: object,
    batch_sampler: object,
    num_replicas: int | None,
    rank: int | None,
    equal_steps: bool,
) -> Split | None:
    is_asked = num_replicas is not None or rank is not None
    if batch_sampler is not None and (is_asked or not equal_steps):
        raise ValueError(
            "num_replicas, rank and equal_steps cannot stand beside a batch_sampler. "
            "Give them to the batch sampler."
        )
    if mix_of(batch_sampler):
        raise TypeError("a MixSampler gives single indices, so pass it as sampler=")
    if not is_asked:
        if not equal_steps:
            _warn_of_same_batches("equal_steps=False alone")
        return None
    if rank is None and (problem := unknown_rank(num_replicas)):
        raise ValueError(problem)
    split = Split(*ranks_of(num_replicas, rank), bool(equal_steps))
    if split.replicas > 1 and huggingface.nodes(dataset) > 1:
        raise ValueError(
            "split_dataset_by_node has split this stream already, so num_replicas would leave each "
            "rank only a part of its share. Use one or the other."
        )
    return split


def check_sampler_fits(
    sampler: object, batch_sampler: object, shuffle: bool, is_stream: bool, split: Split | None
) -> None:
    check_sampler(sampler, split.replicas if split else 1)
    if batch_sampler is not None:
        raise ValueError("pass sampler or batch_sampler, not both")
    if shuffle:
        raise ValueError("a sampler decides the order, so it cannot stand beside shuffle=True")
    if is_stream:
        raise ValueError("a sampler needs a dataset that is read by index, but this is a stream")


def batch_sampler_for(
    dataset: Any,
    sampler: Any,
    split: Split | None,
    *,
    batch_size: int | None,
    shuffle: bool,
    drop_last: bool,
    seed: int | None,
) -> Any:
    """None where Paddle's own will do. Without `batch_size`, its batches have one sample each."""
    is_mix = mix_of(sampler) is not None
    if batch_size is not None and isinstance(sampler, paddle().io.BatchSampler):
        raise TypeError(f"a {type(sampler).__name__} gives batches, so pass it as batch_sampler=")
    if split is None and (is_mix or (shuffle and seed is not None)):
        _warn_of_same_batches("a MixSampler" if is_mix else "shuffle=True and seed=")
    if split is None and not is_mix:
        if sampler is None:
            return None
        return paddle().io.BatchSampler(None, sampler, False, batch_size or 1, drop_last)
    split = split or Split()
    layout = split.layout(batch_size, drop_last)
    made = SplitSampler(dataset, sampler, shuffle, seed or 0, layout, split.rank)
    with contextlib.suppress(TypeError, NotImplementedError):  # a sampler may have no length
        len(made)  # which raises if the ranks cannot take equal steps
    return made


def _warn_of_same_batches(cause: str) -> None:
    if (replicas := data_ranks().replicas) > 1:
        warn(
            UserWarning(
                f"With {cause}, all ranks get the same batches. To split each epoch over them, "
                f"pass num_replicas={replicas}. If each rank has a dataset of its own, pass "
                "num_replicas=1, rank=0."
            )
        )


def rank_in_seeds(split: Split | None, batch_sampler: object, legacy: bool) -> int:
    """`legacy` is for an epoch from formats 1 and 2, which did not know of hybrid parallelism."""
    if split and split.replicas > 1:
        return split.rank
    is_own = isinstance(batch_sampler, SplitSampler)
    if (rank := None if is_own else getattr(batch_sampler, "local_rank", None)) is None:
        rank = paddle().distributed.get_rank() if legacy else data_ranks().rank
    return int(rank)


def ranks_in_step(split: Split | None, batch_sampler: object) -> int:
    """How many must take the same number of steps."""
    if split:
        return split.replicas if split.equal_steps else 1
    if isinstance(batch_sampler, SplitSampler):  # of a mix that is not split
        return data_ranks().replicas
    if (
        isinstance(batch_sampler, RankedSampler)
        and not splitter_of(batch_sampler).layout.equal_steps
    ):
        return 1
    return int(getattr(batch_sampler, "nranks", data_ranks().replicas))
