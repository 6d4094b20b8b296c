"""The types of collate functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

_SampleT = TypeVar("_SampleT")
_BatchT_co = TypeVar("_BatchT_co", covariant=True)


class CollateFn(Protocol[_SampleT, _BatchT_co]):
    """Anything that turns a list of samples into a batch: `CollateFn[Sample, Batch]`."""

    def __call__(self, batch: list[_SampleT], /) -> _BatchT_co: ...


class DefaultCollateFn(Protocol):
    """A callable that takes any sample, with the overloads of `default_collate_fn`."""

    def __call__(self, batch: Sequence[Any]) -> Any: ...


def for_paddle(fn: Callable[[list[Any]], object], /) -> Callable[..., Any]:
    """Return `fn`, typed so that the stock `paddle.io.DataLoader` accepts it."""
    return fn
