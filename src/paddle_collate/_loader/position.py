"""How far the user has come. These records never change: the epoch replaces them."""

from __future__ import annotations

from typing import Any, NamedTuple

from .randomness import GlobalStates


class SamplerState(NamedTuple):
    epoch: int | None = None
    state: Any = None  # from the sampler's own state_dict


class Past(NamedTuple):
    """An earlier epoch of a sampler whose order may depend on those before."""

    epochs: tuple[int | None, ...]  # the `epoch` attributes, as in `Recipe.samplers`
    batches: int | None  # None for as many as the sampler's length


class Recipe(NamedTuple):
    """What it takes to draw a sampler's order again."""

    samplers: tuple[SamplerState, ...] = ()  # the batch sampler, and the sampler inside it
    earlier: tuple[Past, ...] = ()
    generators: GlobalStates = GlobalStates()  # those that an unseeded order drew from
    opening: int | None = None  # the checksum of the first batch


class Snapshot(NamedTuple):
    """A stream's own state, taken when `unread` samples of its batch were still to come."""

    batches: int
    checksum: int
    unread: int
    pickled: bytes


class Mark(NamedTuple):
    """A place in what one reader gets of a stream."""

    batches: int = 0
    checksum: int = 0
    opening: int | None = None  # the checksum after the first batch
    ended: bool = False
    snapshots: tuple[Snapshot, ...] = ()  # the last two
    failure: str | None = None  # why the stream's state could not be had


class Start(NamedTuple):
    """What holds for a whole epoch."""

    seed: int | None
    epoch: int = 0
    key: int | None = None  # what the batches' seeds derive from; None until the epoch begins
    recipe: Recipe = Recipe()
    # A stream with a state of its own may begin where its last epoch ended. These are the last
    # snapshots of that epoch, one per reader, unless the readers were abandoned in it.
    carried: tuple[Snapshot | None, ...] = ()
    abandoned: bool = False
    unread_state: Any = None  # of the loader's own copy of the stream, if no one reads that


class Position(NamedTuple):
    """Counts what was handed out, never what was loaded ahead."""

    start: Start
    batches: int = 0
    checksum: int = 0  # of a sampler's indices so far
    marks: tuple[Mark, ...] = ()  # one per reader of a stream
    turn: int = 0  # the reader whose batch comes next
    errors: int = 0
    finished: bool = False

    @property
    def is_under_way(self) -> bool:
        return self.start.key is not None and not self.finished

    def following(self) -> Start:
        """The next epoch, before it begins; or this one, if it has not begun."""
        if self.start.key is None:
            return self.start
        last = tuple(mark.snapshots[0] if mark.snapshots else None for mark in self.marks)
        carried = last if self.finished and any(last) else ()
        return Start(self.start.seed, self.start.epoch + 1, carried=carried)
