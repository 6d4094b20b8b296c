"""Reading a map-style dataset: by column if it has columns, and otherwise by index."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice
from typing import Any

from ..._errors import CollateError
from ..._table.gathering import columns_of, in_range
from ..notes import USER_ERRORS, noted
from ..work import Assignment, Failed, Outcome, Task, name_indices
from .aliasing import read_watching
from .base import Reader
from .substitutes import substitutes


class IndexedReader(Reader):
    def begin(self, assignment: Assignment) -> None:
        super().begin(assignment)
        self._columns = columns_of(self._job.dataset) if self._job.batched else None
        self._rows = 0 if self._columns is None else len(self._columns)
        # Asked of the class: a wrapper's __getattr__ would hand out the wrapped dataset's.
        self._together = self._job.batched and hasattr(self._job.dataset.__class__, "__getitems__")
        self._runs_user_code = self._columns is None or not self._job.collates_alone

    def _load(self, task: Task) -> Outcome:
        if self._runs_user_code:
            self._seed_batch(task.number)
        indices = task.indices
        if self._columns is not None and (rows := in_range(indices, self._rows)) is not None:
            if self._job.takes_columns:
                try:
                    return Outcome(self._collate_fn(self._columns.take(rows)))
                except CollateError:
                    pass  # by sample, it names the right one
                except USER_ERRORS as error:
                    raise noted(error, f"collating {task}")  # noqa: B904
            return self._collate(list(self._columns.take(rows)), indices, task.__str__)
        if self._job.on_error != "raise":
            return self._load_what_reads(task)
        if self._together:
            return self._collate(self._read_together(indices), indices, task.__str__)
        return self._collate(self._read_watching(self._read, indices), indices, task.__str__)

    def _read_watching(
        self, read: Callable[[Iterable[Any]], list[Any]], keys: Sequence[Any]
    ) -> list[Any]:
        if not self._watching or len(keys) < 2:
            return read(keys)
        self._watching, rest = False, iter(keys)
        return read_watching(lambda count: read(islice(rest, count)), len(keys))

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

    def _load_what_reads(self, task: Task) -> Outcome:
        """With `on_error`: a sample that raises is left out, or another is read in its place."""
        samples: list[Any] | None = None
        indices: list[Any] = []
        failed: list[Failed] = []

        def read(positions: Iterable[int]) -> list[Any]:
            return [
                sample for at in positions for sample in self._read_one(task, at, indices, failed)
            ]

        if self._together:
            with contextlib.suppress(*USER_ERRORS):  # then one at a time shows which it was
                samples, indices = self._read_together(task.indices), list(task.indices)
        if samples is None:
            samples = self._read_watching(read, range(len(task.indices)))
        if not samples or len(failed) > self._job.max_errors:
            return Outcome(empty=True, failed=failed, vanished=True)
        return self._collate(samples, indices, task.__str__)._replace(failed=failed)

    def _read_one(
        self, task: Task, position: int, indices: list[Any], failed: list[Failed]
    ) -> list[Any]:
        """The sample, its substitute, or nothing. Notes which it was, and those that raised."""
        job, key, rank = self._job, self._assignment.key, self._assignment.rank
        candidates: Iterable[Any] = [task.indices[position]]
        if job.on_error == "replace":
            others = substitutes(job, task, position, (key, rank, task.number, position))
            known = (
                other for other in others if not any(other is f.at or other == f.at for f in failed)
            )
            candidates = chain(candidates, known)
        raised: list[Failed] = []
        for index in candidates:
            if len(failed) + len(raised) > job.max_errors:
                break
            try:
                samples = self._read_together([index]) if self._together else [job.dataset[index]]
            except USER_ERRORS as error:
                raised.append(Failed(index, f"{type(error).__name__}: {error}"))
            else:
                failed += raised[:1]  # a bad substitute counts when the sampler gives it
                indices.append(index)
                return samples
        failed += raised
        if job.on_error == "replace" and len(failed) <= job.max_errors:
            raise RuntimeError(
                f"no sample could be read in place of {name_indices([task.indices[position]])}. "
                f"The last raised {failed[-1].cause}"
            )
        return []
