"""What a dataset can do: be indexed, tell its length, save and restore its position."""

from __future__ import annotations

import copy
from typing import Any

from .._paddle import paddle
from .state import Mark, Progress


def has_length(dataset: Any) -> bool:
    """Paddle's base class has a `__len__` that only raises."""
    return getattr(dataset.__class__, "__len__", None) not in (None, paddle().io.Dataset.__len__)


def has_state(source: Any) -> bool:
    return hasattr(source, "state_dict") and hasattr(source, "load_state_dict")


def own_state(source: Any) -> Any:
    return copy.deepcopy(source.state_dict()) if has_state(source) else None


def run_out(stream: Any, state: Any) -> None:
    """Take a stream through the end of an epoch, from a `state` shortly before it.

    A state from after the end would not do: some streams read it as the next epoch's start,
    and others as an epoch with nothing left.
    """
    stream.load_state_dict(copy.deepcopy(state))
    for _ in stream:
        pass


def restore_stream(stream: Any, own: Any, upcoming: Progress, num_workers: int) -> list[Any]:
    """Make `stream` ready for the `upcoming` epoch. Returns the states left for the workers."""
    if upcoming.marks == [Mark()] and upcoming.carried:
        upcoming.marks = [Mark()] * len(upcoming.carried)
    if 1 < len(upcoming.marks) != num_workers:
        raise ValueError(
            f"cannot resume exactly: the stream split itself over {len(upcoming.marks)} "
            f"workers when the state was saved, but num_workers is {num_workers} here."
        )
    if upcoming.start_unknown and not all(mark.batches for mark in upcoming.marks):
        raise ValueError(
            "cannot resume exactly: the state was saved after an abandoned epoch, and before "
            "each worker's first batch of the next, when the stream's own position is unknown."
        )
    # At once where possible, so that what the user sets before the next epoch stays set.
    if own is not None:
        stream.load_state_dict(copy.deepcopy(own))
    if num_workers:
        return upcoming.carried
    if upcoming.carried and not upcoming.marks[0].batches:
        run_out(stream, upcoming.carried[0])
    return []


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
