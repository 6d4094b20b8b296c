"""The messages between an epoch's iterator and the readers that load its batches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import count, repeat
from typing import Any, NamedTuple

from .._containers import fast_constructor
from .._errors import brief
from .._sampler.layouts import Split
from .._sampler.substitutes import SubstitutePool
from .position import ReaderPosition, Sharding, Snapshot, StartingRng
from .updates import SetEpoch, Updates

_INDICES_SHOWN = 1000


class OnError(Enum):
    """The values are those of the argument."""

    RAISE = "raise"
    SKIP = "skip"
    REPLACE = "replace"


@dataclass(frozen=True, kw_only=True)
class Job:
    """What a reader does. It never changes; a loader whose job has changed starts new workers."""

    dataset: Any
    collate: Callable[[Any], Any]
    worker_init_fn: Callable[[int], object] | None
    batched: bool
    seeded: bool
    reseed: bool | None
    # These three are `collate`'s traits.
    takes_columns: bool
    collates_purely: bool
    drops_none: bool
    own_batches: bool  # whether a batch is known to share no memory with anything
    on_error: OnError
    max_errors: int
    substitutes: SubstitutePool
    # These are for streams, whose readers cut the batches.
    stream: Any = None  # the dataset's `StreamHandle`
    sharding: Sharding | None = None
    several_readers: bool = False  # over all workers and ranks
    split: Split | None = None  # if the loader deals the stream out
    batch_size: int = 1
    drop_last: bool = False

    def identity(self) -> list[object]:
        """Equal for equal jobs, for as long as one of them is kept. It compares no datasets."""
        values = [
            *(value for value in vars(self).values() if value is not self.substitutes),
            *self.substitutes,
        ]
        return [
            value if value.__class__ in (int, bool, float, str) else id(value) for value in values
        ]


class WorkerType(Enum):
    INLINE = auto()  # in the loop's own thread
    IN_THREAD = auto()
    IN_PROCESS = auto()


class WorkerContext(NamedTuple):
    """Where a reader runs."""

    worker_type: WorkerType
    worker: int = 0
    workers: int = 1
    is_updated: bool = False  # whether it keeps its own copy of the dataset for later epochs


class Resume(NamedTuple):
    """Where a stream's readers are to go back to."""

    readers: Sequence[ReaderPosition]
    carried: Sequence[Snapshot | None]  # see `EpochStart`
    verify: bool


class Assignment(NamedTuple):
    """What a reader is told as an epoch begins."""

    key: int
    first_batch: int
    rank: int = 0
    set_epoch: SetEpoch | None = None  # the latest call of `loader.set_epoch`
    updates: Updates | None = None  # for a worker that has its own copy of the dataset
    # These are for streams.
    worker_seed: int = 0
    legacy: bool = False
    resume: Resume | None = None


class Action(Enum):
    """What a stream's reader does before its first batch."""

    OPEN = auto()
    REPLAY = auto()  # for a while; it is asked again until it has arrived


class Task(NamedTuple):
    """One batch to load. A stream's has no indices: its worker reads on."""

    number: int
    indices: Sequence[Any] = ()
    checksum: int = 0
    worker: int | None = None  # None if any worker may take it
    nearby: Sequence[Any] = ()  # indices of other batches, to replace samples with
    action: Action | None = None  # in place of a batch

    def __str__(self) -> str:
        return name_indices(self.indices) if self.indices else f"batch {self.number} of the epoch"


def tasks_of(batches: Iterable[Sequence[Any]], first: int = 0) -> Iterator[Task]:
    """A numbered task for each batch of indices, without a call of Python's for any."""
    defaults = map(repeat, Task(0)[2:])
    return map(fast_constructor(Task), zip(count(first), batches, *defaults))


class ReaderStep(NamedTuple):
    """What reading one batch of a stream has done to that reader's position."""

    checksum: int
    ended: bool
    snapshots: tuple[Snapshot, ...] = ()
    failure: str | None = None
    origin: StartingRng | None = None
    halfway: bool = False  # see `ReaderPosition`


class Opened(NamedTuple):
    """A reader's answer to an `Action`."""

    replayed: int | None = None  # how many batches so far; None once it is ready
    origin: StartingRng | None = None
    warning: str | None = None


class Failed(NamedTuple):
    """A sample that raised."""

    at: Any  # the index
    cause: str
    error: BaseException
    has_no_substitute: bool = False


class Outcome(NamedTuple):
    """A reader's answer to one task."""

    batch: Any = None
    empty: bool = False  # None can be a batch
    step: ReaderStep | Opened | None = None
    indices: Sequence[Any] | None = None  # of the batch's samples, if they are not the task's
    failed: Sequence[Failed] = ()
    vanished: bool = False  # whether it is empty although it had samples


def name_indices(indices: Sequence[object]) -> str:
    shown = ", ".join(map(brief, indices[:_INDICES_SHOWN]))
    more = f" and {len(indices) - _INDICES_SHOWN:,} more" if len(indices) > _INDICES_SHOWN else ""
    return f"dataset {'index' if len(indices) == 1 else 'indices'} {shown}{more}"
