"""The source of a map-style dataset: its batch sampler says what each task is."""

from __future__ import annotations

import dataclasses
from collections.abc import Sized

from ..checkpoint import Settings
from ..datasets import has_length
from ..options import Workers
from ..paddle_compat.samplers import Samplers
from ..position import Position
from ..work import Assignment, Outcome, Task
from . import order
from .base import Opening, Restored, with_key


class IndexedSource:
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

    def restore(self, position: Position) -> Restored:
        if position.start.key is None:
            return Restored()
        tasks = order.resume(self._samplers, position)
        return Restored(None if position.finished else tasks)

    def open(self, previous: Position, restored: Restored | None, rank: int) -> Opening:
        if restored and restored.tasks:
            position, tasks = previous, restored.tasks
        else:
            start = previous.following()
            recipe, tasks = order.begin(self._samplers, start, previous)
            position = Position(with_key(start._replace(recipe=recipe), self._workers))
        assignment = Assignment(position.start.key or 0, rank, position.batches)
        draws = self._samplers.kind == "custom" and position.start.seed is None
        workers = dataclasses.replace(self._workers, draw_steadily=draws)
        return Opening(position, tasks, assignment, workers)

    def advance(self, position: Position, task: Task, outcome: Outcome) -> Position:
        errors = position.errors + len(outcome.failed)
        return Position(position.start, task.number + 1, task.checksum, (), 0, errors)
