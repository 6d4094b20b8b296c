"""What a dataset can do: be indexed, be iterated, offer shards, save its position."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Protocol, TypeGuard

from .._compat.paddle import paddle
from .reachable import attributes_of, reachable


class Stream(Protocol):
    def __iter__(self) -> Iterator[Any]: ...


class Stateful(Protocol):
    def state_dict(self) -> object: ...

    def load_state_dict(self, state: Any, /) -> object: ...


class Shardable(Stream, Protocol):
    """Hugging Face's streams are."""

    @property
    def num_shards(self) -> int: ...

    def shard(self, num_shards: int, index: int) -> Stream: ...


def has_length(dataset: object) -> bool:
    """Paddle's base class has a `__len__` that only raises."""
    return getattr(dataset.__class__, "__len__", None) not in (None, paddle().io.Dataset.__len__)


def has_state(source: object) -> TypeGuard[Stateful]:
    return hasattr(source, "state_dict") and hasattr(source, "load_state_dict")


def offers_shards(stream: object) -> TypeGuard[Shardable]:
    # Asked of the class: a wrapper's __getattr__ would hand out shards of the wrapped stream.
    return callable(getattr(stream.__class__, "shard", None)) and hasattr(stream, "num_shards")


def usable_shards(stream: Shardable) -> int:
    """After Hugging Face's `take` or `skip`, the shards hold other samples than the whole."""
    counted = any(attributes_of(part).get("split_when_sharding") for part in reachable(stream))
    return 1 if counted else max(stream.num_shards, 1)


def is_stream(dataset: object, batch_sampler: object) -> bool:
    if isinstance(dataset, paddle().io.IterableDataset):
        return True
    if hasattr(dataset, "__getitem__") and (batch_sampler is not None or has_length(dataset)):
        return False
    if hasattr(dataset, "__next__") or not hasattr(dataset, "__iter__"):
        raise TypeError(
            f"a {type(dataset).__name__} is no dataset. It needs __getitem__ and __len__, "
            "or an __iter__ that starts anew for each epoch."
        )
    return True
