"""What a dataset can do: be indexed, be iterated, offer shards, save its position."""

from __future__ import annotations

from collections.abc import Iterator
from types import FunctionType
from typing import Any, Protocol, TypeGuard

import numpy as np

from .._compat.paddle import paddle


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


def epoch_of(source: object) -> int | None:
    """A dataset's or a sampler's `epoch` attribute, if that is an integer."""
    epoch = getattr(source, "epoch", None)
    return epoch.__index__() if isinstance(epoch, (int, np.integer)) else None


def offers_shards(stream: object) -> TypeGuard[Shardable]:
    # Asked of the class: a wrapper's __getattr__ would hand out shards of the wrapped stream.
    return callable(getattr(stream.__class__, "shard", None)) and hasattr(stream, "num_shards")


def is_stream(dataset: object, batch_sampler: object) -> bool:
    if isinstance(dataset, paddle().io.IterableDataset):
        return True
    if hasattr(dataset, "__getitem__") and (batch_sampler is not None or has_length(dataset)):
        return False
    if not hasattr(dataset, "__iter__") or _is_one_shot(dataset):
        raise TypeError(
            f"a {type(dataset).__name__} is no dataset. It needs __getitem__ and __len__, "
            "or an __iter__ that starts anew for each epoch."
        )
    return True


def _is_one_shot(dataset: object) -> bool:
    """An iterator with an `__iter__` of the user's own may rewind in it. A generator cannot."""
    begin = getattr(type(dataset), "__iter__", None)
    is_own = isinstance(begin, FunctionType) and begin is not vars(Iterator)["__iter__"]
    return hasattr(dataset, "__next__") and not is_own
