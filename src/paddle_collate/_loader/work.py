"""The messages between an epoch and the readers that load its batches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._errors import brief
from .position import Mark, Snapshot

# Why a stream has the readers that it has. "unsaid" is one reader although there are more workers.
Sharing: TypeAlias = Literal["alone", "unsaid", "by itself", "by the loader"]
OnError: TypeAlias = Literal["raise", "skip", "replace"]
_INDICES_SHOWN = 1000


@dataclass(frozen=True, kw_only=True)
class Job:
    """What a reader does, for as long as it lives."""

    dataset: Any
    collate: Callable[[Any], Any]
    worker_init_fn: Callable[[int], object] | None
    batched: bool
    seeded: bool
    takes_columns: bool  # whether `collate` is ours
    collates_alone: bool  # whether it also runs none of the user's code
    own_batches: bool  # whether a batch is known to share no memory with anything
    on_error: OnError = "raise"
    max_errors: int = 0
    sample_sizes: NDArray[np.float64] | None = None  # if the sampler goes by them
    budget: float = float("inf")
    # These are for streams, whose readers cut the batches.
    sharing: Sharing | None = None
    batch_size: int = 1
    drop_last: bool = False

    def identity(self) -> list[object]:
        """Equal for equal jobs, for as long as one of them is kept. It compares no datasets."""
        return [
            value if value.__class__ in (int, bool, str) else id(value)
            for value in vars(self).values()
        ]


class Seat(NamedTuple):
    """Where a reader runs."""

    kind: Literal["inline", "thread", "process"]
    worker: int = 0
    workers: int = 1


class Assignment(NamedTuple):
    """What a reader is told as an epoch begins."""

    key: int
    rank: int
    first_batch: int
    # For a stream: each reader's place and last epoch, if they are to be restored.
    marks: Sequence[Mark] = ()
    carried: Sequence[Snapshot | None] = ()
    stream_epoch: int | None = None


class Task(NamedTuple):
    """One batch to load. A stream's has no indices: its worker reads on."""

    number: int
    indices: Sequence[Any] = ()
    checksum: int = 0
    worker: int | None = None  # None if any worker may take it
    spares: Sequence[Any] = ()  # indices of nearby batches, to replace samples with

    def __str__(self) -> str:
        return name_indices(self.indices) if self.indices else f"batch {self.number} of the epoch"


class Step(NamedTuple):
    """How one batch moves a reader's mark."""

    checksum: int
    ended: bool
    snapshots: tuple[Snapshot, ...] = ()
    failure: str | None = None


class Failed(NamedTuple):
    at: Any  # the index
    cause: str


class Outcome(NamedTuple):
    batch: Any = None
    empty: bool = False  # None can be a batch
    step: Step | None = None
    warning: str | None = None
    failed: Sequence[Failed] = ()
    vanished: bool = False  # whether it is empty although it had samples


def name_indices(indices: Sequence[object]) -> str:
    shown = ", ".join(map(brief, indices[:_INDICES_SHOWN]))
    more = f" and {len(indices) - _INDICES_SHOWN:,} more" if len(indices) > _INDICES_SHOWN else ""
    return f"dataset {'index' if len(indices) == 1 else 'indices'} {shown}{more}"
