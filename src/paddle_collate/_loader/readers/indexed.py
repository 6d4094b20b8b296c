"""Reading a map-style dataset by index."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from ..notes import USER_ERRORS, noted
from ..work import Outcome, Task, name_indices
from .aliasing import read_watching
from .base import Reader


class IndexedReader(Reader):
    def _load(self, task: Task) -> Outcome:
        self._seed_batch(task.number)
        indices = task.indices
        # Asked of the class: a wrapper's __getattr__ would hand out the wrapped dataset's.
        if self._job.batched and hasattr(self._job.dataset.__class__, "__getitems__"):
            samples = self._read_together(indices)
        elif self._watching and len(indices) > 1:
            self._watching, rest = False, iter(indices)
            samples = read_watching(lambda count: self._read(islice(rest, count)), len(indices))
        else:
            samples = self._read(indices)
        return self._collate(samples, indices, task.__str__)

    def _read(self, indices: Iterable[Any]) -> list[Any]:
        dataset = self._job.dataset
        samples: list[Any] = []
        for index in indices:
            try:
                samples.append(dataset[index])
            except USER_ERRORS as error:
                raise noted(error, f"reading {name_indices([index])}")  # noqa: B904
        return samples

    def _read_together(self, indices: Sequence[Any]) -> list[Any]:
        try:
            samples = list(self._job.dataset.__getitems__(list(indices)))
        except USER_ERRORS as error:
            raise noted(error, f"reading {name_indices(indices)}")  # noqa: B904
        if len(samples) != len(indices):
            raise ValueError(f"__getitems__ gave {len(samples)} samples for {len(indices)} indices")
        return samples
