"""How far the loop has come. These records never change: each batch replaces them."""

from __future__ import annotations

from enum import Enum
from typing import Any, NamedTuple

from .._randomness import GlobalStates
from .._sampler.layouts import Stint


class SamplerState(NamedTuple):
    """A sampler as an epoch began."""

    epoch: int | None = None
    state: Any = None  # from the sampler's own state_dict


class PriorEpoch(NamedTuple):
    """An earlier epoch of a sampler whose order may depend on those before."""

    epoch: int  # the loader's
    sampler_epochs: tuple[int | None, ...]  # as in `Order.samplers`
    batches: int | None  # None for as many as the sampler's length


class Order(NamedTuple):
    """What it takes to draw a sampler's order again."""

    samplers: tuple[SamplerState, ...] = ()  # the batch sampler, and the sampler inside it
    earlier: tuple[PriorEpoch, ...] = ()
    generators: GlobalStates = GlobalStates()  # those that an unseeded order drew from
    # Of the first batch's indices; or of all that a user's sampler gave a `LengthBatchSampler`.
    first_checksum: int | None = None
    stints: tuple[Stint, ...] = ()  # of a sampler that resumes on any number of ranks
    steps: int | None = None  # this rank's in those, once they have been loaded. It is not saved.


class Sharding(Enum):
    """Why a stream has the readers that it has. States hold these values."""

    ALONE = "alone"
    UNSPECIFIED = "unspecified"  # one reader of several workers, since `sharded=` was not given
    SELF_SHARDED = "self"
    LOADER_SHARDED = "loader"  # through the stream's `shard` method
    NODE_THEN_WORKER = "node then worker"  # a Hugging Face stream, as under torch


class Snapshot(NamedTuple):
    """A stream's own state, taken when `unread` samples of its batch were still to come."""

    batches: int  # this and `checksum` include all of that batch
    checksum: int
    pickled: bytes
    unread: int = 0
    unread_checksum: int | None = None


class StartingRng(NamedTuple):
    """The global generators as a stream began, if they are not seeded for each batch."""

    worker_seed: int | None = None  # what a worker process was seeded from when it started
    generators: GlobalStates = GlobalStates()  # those that have moved on since that seeding


class ReaderPosition(NamedTuple):
    """A place in what one reader gets of a stream."""

    batches: int = 0
    checksum: int = 0
    first_checksum: int | None = None  # after the first batch, to give up a wrong replay early
    ended: bool = False
    snapshots: tuple[Snapshot, ...] = ()  # the last two
    origin: StartingRng = StartingRng()
    failure: str | None = None  # why the stream's state could not be had
    # Ranks may share the stream's last two blocks as two even steps. This says that the first of
    # those steps has been handed out, which `batches` does not count.
    halfway: bool = False


class EpochStart(NamedTuple):
    """What holds for a whole epoch."""

    seed: int | None
    epoch: int = 0
    key: int | None = None  # what the batches' seeds derive from; None until the epoch begins
    order: Order = Order()
    sharding: Sharding | None = None
    # A stream with a state of its own may begin where its last epoch ended. These are the last
    # snapshots of that epoch, one per reader, unless the readers were abandoned in it.
    carried: tuple[Snapshot | None, ...] = ()
    abandoned: bool = False
    # The state of the user's stream object while it is not read, as when workers read copies.
    unread_state: Any = None
    # An epoch that began under format 1 or 2 ends with that format's checksums and seeds.
    legacy: bool = False


class Position(NamedTuple):
    """Counts what was handed out, never what was loaded ahead."""

    start: EpochStart
    batches: int = 0
    checksum: int = 0  # of a sampler's indices so far
    readers: tuple[ReaderPosition, ...] = ()  # of a stream
    turn: int = 0  # the reader whose batch comes next
    finished: bool = False

    @property
    def is_under_way(self) -> bool:
        return self.start.key is not None and not self.finished

    def following(self) -> EpochStart:
        """The next epoch, before it begins; or this one, if it has not begun."""
        if self.start.key is None:
            return self.start
        last = tuple(each.snapshots[0] if each.snapshots else None for each in self.readers)
        ended = self.finished or all(reader.ended for reader in self.readers)
        carried = last if ended and any(last) else ()
        return EpochStart(self.start.seed, self.start.epoch + 1, carried=carried)
