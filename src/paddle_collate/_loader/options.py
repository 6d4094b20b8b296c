"""The loader's arguments: their checks, and their frozen form for one epoch."""

from __future__ import annotations

import operator
from dataclasses import dataclass

from .._errors import brief


@dataclass(frozen=True, kw_only=True)
class Workers:
    count: int
    depth: int  # batches under way for each
    timeout: float
    shared_memory: bool
    persistent: bool

    @property
    def keep_dataset(self) -> bool:
        """Whether the next epoch reads the same copies of the dataset as this one."""
        return self.persistent or self.share_dataset

    @property
    def share_dataset(self) -> bool:
        """Whether the loader's own copy of the dataset is the one that is read."""
        return not self.count


def check_arguments(
    feed_list: object, num_workers: int, collate_fn: object, sharded: object
) -> None:
    """What Paddle's constructor lets pass."""
    if feed_list is not None and not hasattr(feed_list, "__iter__"):
        raise TypeError(
            f"the second argument is feed_list, a static graph's inputs, but got "
            f"{brief(feed_list)}. Pass the batch size by name: batch_size=..."
        )
    if operator.index(num_workers) < 0:
        raise ValueError(f"num_workers is {num_workers}, but must be 0 or more")
    if collate_fn is not None and not callable(collate_fn):
        raise TypeError(f"collate_fn must be callable, not {type(collate_fn).__name__}")
    if sharded is not None and not isinstance(sharded, bool):
        raise TypeError(f"sharded is True, False or None, not {brief(sharded)}")
