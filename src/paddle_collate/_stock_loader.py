"""Getting a batch, or the reason why there is none, through `paddle.io.DataLoader`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from typing_extensions import Self

from ._compat.paddle import paddle
from ._errors import CollateError, CollateTypeError, describe
from ._kinds import ARRAYS, Kind, kind_of
from ._paddle import is_sparse


def for_stock_loader(collate: Callable[[Any], Any], samples: Any) -> Any:
    """What `collate` returns, in a form that the stock loader neither drops nor crashes on."""
    leaves: list[object] = []
    in_worker = paddle().io.get_worker_info() is not None

    def flatten(value: Any) -> Any:
        """Goes where that loader goes, and rebuilds as it does."""
        kind = kind_of(value)
        if kind in ARRAYS:
            leaves.append(value)
            # Its workers free a Tensor before they have sent it. Arrays arrive as Tensors too.
            return (
                value.numpy()
                if in_worker and kind is Kind.TENSOR and not is_sparse(value)
                else value
            )
        if issubclass(value.__class__, Mapping):
            return {key: flatten(value[key]) for key in value}
        if kind is not Kind.TEXT and issubclass(value.__class__, Sequence):
            return list(map(flatten, value))
        return value

    try:
        batch = collate(samples)
    except CollateError as error:
        return _raising(error)
    flat = flatten(batch)
    if not leaves:
        return _raising(
            CollateTypeError(
                f"the batch {describe(batch)}, in which paddle.io.DataLoader finds no array, so "
                "it would end the epoch",
                "Use paddle_collate.DataLoader, or put the arrays in a dict or a tuple.",
            )
        )
    return flat


def _raising(error: CollateError) -> list[object]:
    """A batch that raises at the user's `for` line. Raising here would hang that loader."""
    return [np.zeros(1), _Alarm(error)]


class _Alarm(str):
    """The stock loader asks each text in a batch how it starts, in the user's thread."""

    error: CollateError

    def __new__(cls, error: CollateError) -> Self:
        alarm = super().__new__(cls)
        alarm.error = error
        return alarm

    def __reduce__(self) -> tuple[type[_Alarm], tuple[CollateError]]:
        return _Alarm, (self.error,)

    def startswith(self, *arguments: object) -> bool:
        raise self.error
