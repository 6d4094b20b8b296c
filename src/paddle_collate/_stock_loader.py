"""Getting a batch, or the reason why there is none, through `paddle.io.DataLoader`.

That loader hangs if a collate function raises in its thread. It ends the epoch at a batch in which
it finds no array. And its workers crash on Tensors, which they free before they have sent them.

It has no hook for any of this, so a batch that raises stands in for an error. No other caller may
get such a batch, not even a user's function between that loader and ours. So who calls is checked.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from typing_extensions import Self

from ._compat.paddle import flatten_as_stock, in_stock_worker, is_stock_loader, send_by_copy
from ._containers import flatten
from ._errors import CollateError, CollateTypeError, describe
from ._kinds import Kind, kind_of
from ._paddle import is_sparse


def for_caller(collate: Callable[[Any], Any], samples: Any) -> Any:
    """`collate(samples)`. Call it straight from the function that a loader is given."""
    if is_stock_loader(sys._getframe(2)):  # pyright: ignore[reportPrivateUsage]
        return _for_stock_loader(collate, samples)
    batch = collate(samples)
    if in_stock_worker():  # a user's function is in between, and may need real Tensors
        for _, leaf in flatten(batch):
            if _is_dense_tensor(leaf):
                send_by_copy(leaf)
    return batch


def _for_stock_loader(collate: Callable[[Any], Any], samples: Any) -> Any:
    try:
        batch = collate(samples)
    except StopIteration:  # which that loader takes for the epoch's end
        raise
    except Exception as error:
        # Only our errors are sure to pickle. A worker reports the others in its own way.
        if in_stock_worker() and not isinstance(error, CollateError):
            raise
        return _raising(error)
    leaves, put_back = flatten_as_stock(batch)
    if not leaves:
        return _raising(
            CollateTypeError(
                f"the batch {describe(batch)}, in which paddle.io.DataLoader finds no array, so "
                "it would end the epoch",
                "Use paddle_collate.DataLoader, or put the arrays in a dict or a tuple.",
            )
        )
    if not in_stock_worker():
        return batch
    # Arrays arrive as Tensors too, and need no shared memory if the user has turned that off.
    return put_back([leaf.numpy() if _is_dense_tensor(leaf) else leaf for leaf in leaves])


def _is_dense_tensor(value: Any) -> bool:
    return kind_of(value) is Kind.TENSOR and not is_sparse(value)


def _raising(error: Exception) -> list[object]:
    """A batch that raises at the user's `for` line."""
    return [np.zeros(1), _ErrorCarrier(error)]


class _ErrorCarrier(str):
    """Raises at the user's `for` line, where the stock loader calls `startswith` on each string."""

    error: Exception

    def __new__(cls, error: Exception) -> Self:
        carrier = super().__new__(cls)
        carrier.error = error
        return carrier

    def __reduce__(self) -> tuple[type[_ErrorCarrier], tuple[Exception]]:
        return _ErrorCarrier, (self.error,)

    def startswith(self, *arguments: object) -> bool:
        raise self.error
