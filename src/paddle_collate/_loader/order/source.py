"""The source of a map-style dataset: its batch sampler says what each task is."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sized
from operator import attrgetter

from ..._containers import fast_constructor
from ..checkpoint import Settings
from ..datasets import has_length
from ..messages import Assignment, Outcome, Task
from ..options import Workers
from ..position import Position
from ..source import NextEpoch, Plan, Restored, with_epoch_key
from . import drawing
from .resuming import SavedOrder, resharded
from .samplers import SamplerKind, Samplers

_new_position = fast_constructor(Position)


class IndexedSource:
    """The `Source` of a map-style dataset. Its position is a count of batches."""

    def __init__(self, dataset: Sized, samplers: Samplers, batched: bool, workers: Workers) -> None:
        self._dataset = dataset
        self._samplers = samplers
        self._batched = batched
        self._workers = workers

    def settings(self) -> Settings:
        length = len(self._dataset) if has_length(self._dataset) else None
        settings = {"dataset_length": length, "stream": False, **self._samplers.settings()}
        return settings if self._batched else {**settings, "batch_size": None}

    def for_saving(self, position: Position) -> Position:
        return position

    def restore(self, position: Position, verify: bool) -> Restored:
        if position.start.key is None:
            return Restored(position)
        position = resharded(self._samplers, position)
        return Restored(position, order=SavedOrder(self._samplers, position))

    def begin(self, next_epoch: NextEpoch, restored: Restored | None) -> Plan:
        set_to = next_epoch.number if next_epoch.is_set else None
        if restored and restored.order and restored.position.is_under_way:
            restored.order.skip(set_to)
        start = next_epoch.start()
        order, tasks = drawing.begin(self._samplers, start, next_epoch.latest, set_to)
        position = Position(with_epoch_key(start._replace(order=order), self._workers))
        if not restored:
            return self._plan(position, tasks)
        again = SavedOrder(self._samplers, position, tasks)
        return self._plan(position, again.tasks())._replace(restart=Restored(position, order=again))

    def resume(self, restored: Restored) -> Plan:
        assert restored.order
        return self._plan(restored.position, restored.order.tasks())

    def advance(self, position: Position, task: Task, outcome: Outcome) -> Position:
        return _new_position((position.start, task.number + 1, task.checksum, (), 0, False))

    def has_more(self, position: Position) -> bool:
        if (steps := position.start.order.steps) is not None:
            return position.batches < steps
        return position.batches != self._samplers.length()

    def _plan(self, position: Position, tasks: Iterator[Task]) -> Plan:
        if splitter := self._samplers.splitter:
            self._under_way = splitter.hold(position.start.order.samplers[0].epoch or 0)
            if splitter.is_replayed:  # which counts a last step in which this rank has no share
                tasks = filter(attrgetter("indices"), tasks)
        draws = self._samplers.kind is SamplerKind.CUSTOM and position.start.seed is None
        workers = dataclasses.replace(self._workers, draw_steadily=draws)
        assignment = Assignment(position.start.key or 0, position.batches)
        return Plan(position, tasks, assignment, workers)
