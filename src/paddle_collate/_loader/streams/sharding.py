"""How many workers read a stream, and what each of them gets."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

from ..._compat import huggingface
from ..._iterables import epoch_of
from ..datasets import Stream, offers_shards
from ..messages import Job, WorkerContext
from ..options import Sharded
from ..position import Sharding

BY_THE_LOADER = (Sharding.LOADER_SHARDED, Sharding.NODE_THEN_WORKER)
_SAY_WHICH = (
    "Pass sharded=True if each worker's copy yields its own share, as by "
    "paddle.io.get_worker_info().id and .num_workers, or sharded=False to have one worker read it."
)


class Readers(NamedTuple):
    """How many workers read a stream, and why."""

    sharding: Sharding
    number: int = 1


def readers_of(stream: object, sharded: Sharded, workers: int, is_dealt: bool) -> Readers:
    """Each reader deals out its own share, so more of them change which samples a rank gets."""
    if workers < 2 or sharded is Sharded.NOT:
        return Readers(Sharding.ALONE)
    if sharded is Sharded.BY_ITSELF:
        return Readers(Sharding.SELF_SHARDED, workers)
    is_asked = sharded is Sharded.BY_SHARDS
    if not offers_shards(stream) or (is_dealt and not is_asked):
        return Readers(Sharding.UNSPECIFIED)
    sharding = Sharding.LOADER_SHARDED
    if huggingface.is_stream(stream):
        may_split = huggingface.shards_keep_rank if is_asked else huggingface.shards_keep_samples
        if not may_split(stream):
            return Readers(Sharding.UNSPECIFIED)
        if is_asked or huggingface.is_split_by_node(stream):
            sharding = Sharding.NODE_THEN_WORKER
    number = min(workers, stream.num_shards)
    return Readers(sharding, number) if number > 1 else Readers(Sharding.ALONE)


def one_reader_warning(stream: object) -> str:
    start = "This IterableDataset is read by one of the workers"
    if not huggingface.is_stream(stream):
        return f"{start}. {_SAY_WHICH}"
    if not huggingface.shards_keep_rank(stream):
        return (
            f"{start}, because the ranks take turns at its rows. For more readers, give it a "
            "number of shards that the number of ranks divides. Or pass sharded=False."
        )
    return (
        f"{start}, because splitting it might change its samples. Pass sharded='shards' to split "
        "it by its shards anyway, as torch does, or sharded=False to keep one reader."
    )


def share_of(stream: Any, sharding: Sharding | None, context: WorkerContext) -> Stream | None:
    """A new stream of this worker's shards, or None if the worker reads `stream` itself."""
    share: Any = None
    if sharding is Sharding.NODE_THEN_WORKER:
        share = huggingface.share(stream, context.worker, context.workers)
    elif sharding is Sharding.LOADER_SHARDED:
        share = stream.shard(num_shards=context.workers, index=context.worker)
        if (epoch := epoch_of(stream)) is not None and hasattr(share, "set_epoch"):
            share.set_epoch(epoch)
    result: Stream | None = share
    return result


def check_sharding(job: Job, asked: Collection[str]) -> None:
    """Refuse the cases that could lose or repeat samples, by what was asked of the worker."""
    if job.sharding is Sharding.UNSPECIFIED and "num_workers" not in asked:
        if "id" in asked or (job.worker_init_fn and not huggingface.is_stream(job.dataset)):
            cause = "asked for its worker's id" if "id" in asked else "has a worker_init_fn"
            raise ValueError(
                f"this stream {cause}, but never asked how many workers there are, so it may "
                f"split itself by a count of its own. {_SAY_WHICH}"
            )
    elif job.sharding is Sharding.SELF_SHARDED:
        if "id" not in asked and huggingface.is_stream(job.dataset):
            raise ValueError(
                "sharded=True says that this Hugging Face stream splits itself, but nothing asked "
                "for paddle.io.get_worker_info().id, so every worker would yield all of it. Pass "
                'sharded="shards" to have the loader split it by its shards.'
            )
    elif job.sharding in BY_THE_LOADER and "id" in asked and "num_workers" in asked:
        raise ValueError(
            f"this stream offers shards, and may split itself by worker too. {_SAY_WHICH}"
        )
