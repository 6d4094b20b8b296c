"""The loader's arguments: their checks, and their frozen form for one epoch."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from enum import Enum

from .._errors import brief
from .._sampler.layouts import Split
from .messages import OnError


@dataclass(frozen=True, kw_only=True)
class Workers:
    """How one epoch's batches are loaded."""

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


class Sharded(Enum):
    """What the user has said of a stream's readers. The values are those of the argument."""

    UNSPECIFIED = None
    BY_ITSELF = True
    NOT = False
    BY_SHARDS = "shards"


def sharded_of(given: object) -> Sharded:
    if given.__class__ not in (bool, type(None)) and given != "shards":
        raise TypeError(f"sharded is True, False, 'shards' or None, not {brief(given)}")
    return Sharded(given)


def on_error_of(given: object) -> OnError:
    if given not in [each.value for each in OnError]:
        raise ValueError(f"on_error is 'raise', 'skip' or 'replace', not {brief(given)}")
    return OnError(given)


def uses_threads(worker_type: object) -> bool:
    if worker_type not in ("process", "thread"):
        raise ValueError(f"worker_type is 'process' or 'thread', not {brief(worker_type)}")
    return worker_type == "thread"


@dataclass(frozen=True, kw_only=True)
class Options:
    """The arguments that Paddle has no attribute for. Building it checks that they go together."""

    is_stream: bool
    shuffle: bool
    persistent: bool
    as_tensors: bool
    threads: bool
    sharded: Sharded
    reseed: bool | None
    on_error: OnError
    max_errors: int
    split: Split | None

    @property
    def splits_stream_inline(self) -> bool:
        """A thread shares the global generators with the step, so the ranks could draw apart."""
        return self.is_stream and bool(self.split) and self.threads

    def __post_init__(self) -> None:
        if operator.index(self.max_errors) < 0:
            raise ValueError(f"max_errors is {self.max_errors}, but must be 0 or more")
        if self.reseed.__class__ not in (bool, type(None)):
            raise TypeError(f"reseed is True, False or None, not {brief(self.reseed)}")
        if self.sharded is not Sharded.UNSPECIFIED and not self.is_stream:
            raise ValueError("sharded= is for streams, but this dataset is read by index")
        if self.sharded is Sharded.BY_ITSELF and self.threads:
            raise ValueError(
                "sharded=True, or a state from several such readers, needs worker_type='process': "
                "threads share the stream, and have no get_worker_info() to split it by"
            )
        if self.is_stream and self.shuffle:
            raise ValueError("a stream cannot be shuffled by the loader, but got shuffle=True")
        if self.is_stream and self.on_error is not OnError.RAISE:
            raise ValueError(
                f"on_error={self.on_error.value!r} needs a dataset that is read by index: a stream "
                "cannot go on after an exception. Catch it inside the stream."
            )
