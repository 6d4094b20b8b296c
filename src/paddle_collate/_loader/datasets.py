"""What a dataset can do: be indexed, tell its length, save its position."""

from __future__ import annotations

from typing import Any

from .._paddle import paddle


def has_length(dataset: Any) -> bool:
    """Paddle's base class has a `__len__` that only raises."""
    return getattr(dataset.__class__, "__len__", None) not in (None, paddle().io.Dataset.__len__)


def has_state(source: Any) -> bool:
    return hasattr(source, "state_dict") and hasattr(source, "load_state_dict")


def is_stream(dataset: Any, batch_sampler: Any) -> bool:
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
