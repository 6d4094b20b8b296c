"""The loader's arguments: their checks, and their frozen form for one epoch."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Literal, get_args

from .._errors import brief
from .._sampler.layouts import Split
from .messages import OnError


@dataclass(frozen=True, kw_only=True)
class Workers:
    count: int
    depth: int  # batches under way for each
    timeout: float
    shared_memory: bool
    persistent: bool
    threads: bool
    fixed_turns: bool  # for workers whose random numbers are their own
    draw_steadily: bool = False  # for a sampler that draws from the user's generators
    runs_ahead: bool = True  # whether the others go on, beyond `depth`, while a batch is late
    starts_early: bool = True  # whether loading begins before the first batch is asked for

    @property
    def keep_dataset(self) -> bool:
        """Whether the next epoch reads the same copies of the dataset as this one."""
        return self.persistent or self.share_dataset

    @property
    def share_dataset(self) -> bool:
        """Whether the loader's own copy of the dataset is the one that is read."""
        return self.threads or not self.count


def check_arguments(feed_list: object, num_workers: int, collate_fn: object) -> None:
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


@dataclass(frozen=True, kw_only=True)
class Options:
    """The arguments that Paddle has no attribute for."""

    is_stream: bool
    shuffle: bool
    persistent: bool
    as_tensors: bool
    worker_type: str
    sharded: bool | Literal["shards"] | None
    reseed: bool | None
    on_error: OnError
    max_errors: int
    split: Split | None

    def __post_init__(self) -> None:
        if self.worker_type not in ("process", "thread"):
            raise ValueError(f"worker_type is 'process' or 'thread', not {brief(self.worker_type)}")
        if self.on_error not in get_args(OnError):
            raise ValueError(
                f"on_error is 'raise', 'skip' or 'replace', not {brief(self.on_error)}"
            )
        if operator.index(self.max_errors) < 0:
            raise ValueError(f"max_errors is {self.max_errors}, but must be 0 or more")
        if self.reseed.__class__ not in (bool, type(None)):
            raise TypeError(f"reseed is True, False or None, not {brief(self.reseed)}")
        if self.sharded.__class__ not in (bool, type(None)) and self.sharded != "shards":
            raise TypeError(f"sharded is True, False, 'shards' or None, not {brief(self.sharded)}")
        if self.sharded is not None and not self.is_stream:
            raise ValueError("sharded= is for streams, but this dataset is read by index")
        if self.sharded is True and self.worker_type == "thread":
            raise ValueError(
                "sharded=True, or a state from several such readers, needs worker_type='process': "
                "threads share the stream, and have no get_worker_info() to split it by"
            )
        if self.is_stream and self.shuffle:
            raise ValueError("a stream cannot be shuffled by the loader, but got shuffle=True")
        if self.is_stream and self.on_error != "raise":
            raise ValueError(
                f"on_error={self.on_error!r} needs a dataset that is read by index: a stream "
                "cannot go on after an exception. Catch it inside the stream."
            )
