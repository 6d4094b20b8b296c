"""The types of collate functions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from ._stock_loader import for_caller

_SampleT = TypeVar("_SampleT")
_BatchT_co = TypeVar("_BatchT_co", covariant=True)


class CollateFn(Protocol[_SampleT, _BatchT_co]):
    """Anything that turns a list of samples into a batch: `CollateFn[Sample, Batch]`.

    >>> join: CollateFn[str, str] = " ".join
    >>> join(["a", "b"])
    'a b'
    """

    def __call__(self, batch: list[_SampleT], /) -> _BatchT_co: ...


class DefaultCollateFn(Protocol):
    """A callable that takes any sample, with the overloads of `default_collate_fn`.

    >>> from paddle_collate import default_collate_fn
    >>> collate: DefaultCollateFn = default_collate_fn
    >>> collate([1, 2])
    array([1, 2])
    """

    def __call__(self, batch: Sequence[Any]) -> Any: ...


def for_paddle(fn: Callable[[list[Any]], object], /) -> Callable[..., Any]:
    """Adapt a collate function to the stock `paddle.io.DataLoader`.

    The result is typed so that this loader accepts it. Its Tensors arrive from that loader's
    workers, and a `CollateError` is raised at your `for` line. So is one for a batch in which that
    loader would find no array, such as a dataclass.

    >>> import paddle
    >>> from paddle_collate import default_collate_fn
    >>> dataset = paddle.io.TensorDataset([paddle.ones([4, 3])])
    >>> collate = for_paddle(default_collate_fn)
    >>> len(list(paddle.io.DataLoader(dataset, batch_size=2, collate_fn=collate)))
    2

    Args:
        fn: any collate function.
    """
    return functools.partial(_adapted, fn)


def _adapted(fn: Callable[[list[Any]], object], batch: list[Any], /) -> object:
    return for_caller(fn, batch)
