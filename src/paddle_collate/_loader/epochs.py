"""Which epoch comes next, and which of a loader's iterators its state is that of."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from .checkpoint import BadSamples, Checkpoint
from .notes import warn
from .order.samplers import SamplerEpochs
from .position import EpochStart, Position
from .source import NextEpoch, Plan, Restored, Source
from .stats import Stats


@dataclass(slots=True, eq=False)
class Progress:
    """What a loader knows of one iterator, or of a loaded state.

    It holds no reference to the iterator, so dropping that still ends the epoch.
    """

    position: Position
    bad_samples: BadSamples = field(default_factory=BadSamples)
    stats: Stats = field(default_factory=Stats)
    indices: Sequence[Any] | None = ()  # of its last batch, if that has any
    # On the clock of `Epochs`: when it began, and when it last handed out a batch or ended.
    began: int = 0
    acted: int = 0
    is_live: bool = False
    restored: Position | None = None  # where it began, if it is the first since a loaded state
    # The requested epoch and the samplers' epochs before and after `begin`, to undo a peek.
    requested_before: int | None = None
    samplers_before: Sequence[int | None] = ()
    samplers_after: Sequence[int | None] = ()

    def last_seen(self) -> int:
        return max(self.began, self.acted)


class Epochs:
    """Numbers a loader's epochs, and says which iterator `state_dict` is that of.

    The loader calls `begin` for each new iterator, `acted` when that hands out a batch or ends, and
    `closed` when it is over. An epoch follows the last one that began, unless `set_epoch` or a
    sampler's later epoch says otherwise. A loaded state stays in force until an iterator has acted.

    A peek is an iterator that is dropped after one batch at most, while another is under way. That
    is known only when it closes, so `closed` then undoes what beginning it has changed.
    """

    def __init__(self, seed: int | None, samplers: SamplerEpochs) -> None:
        self._clock = itertools.count(1)
        self._all = [Progress(Position(EpochStart(seed)))]
        self._peek: Progress | None = None  # the last one
        self._restored: Restored | None = None
        self._restored_bad_samples = BadSamples()
        self._abandoned: Position | None = None  # in a restored epoch; `begin` warns of it
        self._requested: int | None = None  # by `set_epoch`, for the next iterator
        self._sampler_epochs = samplers.baseline()  # the samplers' epochs, as the loader left them

    @property
    def last_active(self) -> Progress:
        return max(self._all, key=Progress.last_seen)

    def current(self, samplers: SamplerEpochs) -> int:
        """The epoch that is under way, or else the next."""
        active = self.last_active
        return active.position.start.epoch if active.is_live else self._upcoming(samplers)

    @property
    def indices(self) -> Sequence[Any] | None:
        return max(self._all, key=lambda each: (each.stats.batches > 0, each.acted)).indices

    def set(self, epoch: int, samplers: SamplerEpochs) -> int:
        """Returns the epoch that comes next, which is never before a saved one."""
        self._requested = max(epoch, self._by_default()) if self._restored else epoch
        if not self._continues(self._requested):  # otherwise the replay sets them
            samplers.set_epoch(self._requested)
        self._sampler_epochs = samplers.read()
        return self._requested

    def save(self, samplers: SamplerEpochs) -> Checkpoint:
        counted, last_begun = max(self._all, key=lambda each: each.acted), self._last_begun()
        # Between `iter()` and the first batch, save the new epoch and not the finished one.
        if not counted.position.is_under_way and not last_begun.acted:
            counted = last_begun
        position, next_epoch = counted.position, None
        if not position.is_under_way:
            upcoming = self._upcoming(samplers)
            if self._requested is not None or upcoming != position.following().epoch:
                next_epoch = upcoming
        return Checkpoint(position, counted.bad_samples, next_epoch)

    def load(self, saved: Checkpoint, restored: Restored, samplers: SamplerEpochs) -> None:
        now = next(self._clock)
        self._add(Progress(saved.position, saved.bad_samples, began=now, acted=now))
        self._restored, self._restored_bad_samples = restored, saved.bad_samples
        self._requested, self._abandoned = saved.next_epoch, None
        if saved.next_epoch is not None:
            samplers.set_epoch(saved.next_epoch)
        self._sampler_epochs = samplers.read()

    def begin(self, source: Source, samplers: SamplerEpochs) -> tuple[Plan, Progress]:
        number, restored, before = self._upcoming(samplers), self._restored, samplers.read()
        if restored and self._continues(number):
            plan = source.resume(restored)
        else:
            last_begun, peek = self._last_begun(), self._peek
            previous = restored.position if restored else last_begun.position
            self._warn_of_abandoning(previous if restored else self._abandoned, source)
            latest = peek.position if peek and peek.began > last_begun.began else previous
            plan = source.begin(
                NextEpoch(number, self._requested == number, previous, latest), restored
            )
            self._restored, self._restored_bad_samples = plan.restart, BadSamples()
        self._sampler_epochs, self._abandoned = samplers.read(), None
        bad_samples = self._restored_bad_samples
        progress = Progress(
            plan.position,
            BadSamples(bad_samples.count, set(bad_samples.keys)),
            began=next(self._clock),
            is_live=True,
            restored=self._restored and self._restored.position,
            requested_before=self._requested,
            samplers_before=before,
            samplers_after=self._sampler_epochs,
        )
        self._requested = None
        self._add(progress)
        return plan, progress

    def acted(self, progress: Progress) -> None:
        """Its iterator has handed out a batch, or has ended."""
        progress.acted = next(self._clock)
        if self._restored and self._restored.position is progress.restored:
            self._restored = None

    def closed(self, progress: Progress, source: Source, samplers: SamplerEpochs) -> None:
        """Its iterator has ended, has failed or has been dropped."""
        progress.is_live = False
        if progress.position.finished:
            return
        saved, last_begun = progress.restored, self._last_begun()
        # Another iterator is under way only if it is live, and no later epoch has run since.
        others = (each for each in self._all if each is not progress)
        is_peek = (
            progress.stats.batches <= 1
            and max(others, key=Progress.last_seen, default=progress).is_live
        )
        if saved and saved.batches and progress.acted:
            if last_begun is progress and not is_peek:
                self._abandoned = progress.position  # no warning yet: the program may just exit
            elif last_begun.is_live and not last_begun.restored:
                self._warn_of_abandoning(progress.position, source)
        if is_peek or (saved and not progress.acted):
            self._take_back(progress, samplers)
            self._peek = self._peek if saved else progress

    def _take_back(self, progress: Progress, samplers: SamplerEpochs) -> None:
        if progress is self._last_begun():
            self._requested = (
                progress.requested_before if self._requested is None else self._requested
            )
            if samplers.read() == progress.samplers_after:
                samplers.assign(progress.samplers_before)
                self._sampler_epochs = samplers.read()
        self._all = [each for each in self._all if each is not progress]

    def _add(self, progress: Progress) -> None:
        """Keeps the live iterators, and the closed ones that last began and last handed out."""
        over = [each for each in self._all if not each.is_live]
        counted = {max(over, key=lambda e: e.acted), max(over, key=lambda e: e.began)}
        self._all = [each for each in self._all if each.is_live or each in counted] + [progress]

    def _last_begun(self) -> Progress:
        return self._all[-1]

    def _by_default(self) -> int:
        position = self._restored.position if self._restored else self._last_begun().position
        is_resumed = self._restored and position.is_under_way
        return position.start.epoch if is_resumed else position.following().epoch

    def _continues(self, number: int) -> bool:
        position = self._restored and self._restored.position
        return bool(position and position.is_under_way and number == position.start.epoch)

    def _upcoming(self, samplers: SamplerEpochs) -> int:
        number = self._by_default() if self._requested is None else self._requested
        for now, seen in zip(samplers.read(), self._sampler_epochs):
            if now is None or now == seen:
                continue
            if not self._continues(number):
                number = max(number, now)
            elif seen is None or now > seen:  # it rose after the load, so skip the restored epoch
                number = max(number + 1, now)
        return number

    @staticmethod
    def _warn_of_abandoning(position: Position | None, source: Source) -> None:
        if position and position.is_under_way and position.batches and source.has_more(position):
            warn(
                UserWarning(
                    f"The restored epoch {position.start.epoch} was abandoned after "
                    f"{position.batches:,} batches, so any that it had left are skipped. To go on "
                    "with it, call load_state_dict again and iterate to its end."
                )
            )
