"""What a dataset can do: be indexed, be iterated, offer shards, save its position."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Protocol, TypeGuard

from .._compat.paddle import paddle
from .._iterables import is_one_shot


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


def is_stream(dataset: object, has_sampler: bool) -> bool:
    if isinstance(dataset, paddle().io.IterableDataset):
        return True
    if hasattr(dataset, "__getitem__") and (has_sampler or has_length(dataset)):
        return False
    if not hasattr(dataset, "__iter__") or is_one_shot(dataset):
        raise TypeError(
            f"a {type(dataset).__name__} is no dataset. It needs __getitem__ and __len__, "
            "or an __iter__ that starts anew for each epoch."
        )
    return True
