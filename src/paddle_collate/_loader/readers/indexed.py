"""Reading a map-style dataset: by column if it has columns, and otherwise by index."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice
from typing import Any

from ..._errors import CollateError
from ..._kernels.gathered import by_column
from ..._table.columns import Column, Rows
from ..._table.gathering import columns_of
from ..._table.selection import in_range
from ..checksums import of_indices
from ..messages import Assignment, Failed, OnError, Outcome, Task, WorkerType, name_indices
from ..notes import USER_ERRORS, noted
from .base import Reader
from .refills import RefillGuard, shares_parts
from .substitutes import candidates


class IndexedReader(Reader):
    """Loads the indices that a task names. It has no position, so it may take any task."""

    def begin(self, assignment: Assignment) -> None:
        super().begin(assignment)
        self._columns = columns_of(self._job.dataset) if self._job.batched else None
        self._rows = 0 if self._columns is None else len(self._columns)
        # Asked of the class: a wrapper's __getattr__ would hand out the wrapped dataset's.
        self._together = self._job.batched and hasattr(self._job.dataset.__class__, "__getitems__")
        self._runs_user_code = self._columns is None or not self._job.collates_purely
        self._refills = RefillGuard(
            self._context.worker_type is not WorkerType.IN_THREAD or self._context.workers == 1
        )
        self._checks_together = True

    def _load(self, task: Task) -> Outcome:
        if self._runs_user_code:
            self._seeding.seed_batch(task.number)
        indices = task.indices
        if self._columns is not None and (rows := in_range(indices, self._rows)) is not None:
            outcome = self._load_columns(self._columns, Rows(rows), task)
            if outcome is not None:
                return outcome
        if self._job.on_error is not OnError.RAISE:
            return self._load_what_reads(task)
        samples = self._read_together(task) if self._together else None
        if samples is None:
            samples = self._read_guarded(self._read, indices, indices)
        return self._collate(samples, indices, task.__str__)

    def _load_columns(self, columns: Column, rows: Rows, task: Task) -> Outcome | None:
        """None after a failure, since reading by sample names the one to blame."""
        try:
            gathered = columns.take(rows)
            is_whole = self._job.takes_columns and by_column(gathered).is_complete
            samples = None if is_whole else list(gathered)
        except Exception:
            return None
        if samples is not None:
            return self._collate(samples, task.indices, task.__str__)
        try:
            return Outcome(self._collate_fn(gathered))
        except CollateError:
            return None
        except USER_ERRORS as error:
            raise noted(error, f"collating {task}")  # noqa: B904

    def _read_guarded(
        self,
        read: Callable[[Iterable[Any]], list[Any]],
        keys: Sequence[Any],
        indices: Sequence[Any],
    ) -> list[Any]:
        """`read(keys)`, where each key stands for one of the `indices`."""
        guard = self._refills
        # The same index twice may rightly give the same object, whatever is assigned in it.
        if not (guard.is_copying or (guard.is_watching and not _first_recurs(indices))):
            return guard.read_whole(read, keys)
        rest = iter(keys)
        return guard.read(lambda count: read(islice(rest, count)), len(keys))

    def _read(self, indices: Iterable[Any]) -> list[Any]:
        if self._together:
            return [self._get_items([index])[0] for index in indices]
        dataset = self._job.dataset
        samples: list[Any] = []
        for index in indices:
            try:
                samples.append(dataset[index])
            except USER_ERRORS as error:
                raise noted(error, f"reading {name_indices([index])}")  # noqa: B904
        return samples

    def _read_together(self, task: Task) -> list[Any] | None:
        """None if `__getitems__` refills its samples, so that it must give one at a time."""
        if self._refills.is_copying:
            return None
        indices = task.indices
        if not self._checks_together:
            return self._refills.read_whole(self._get_items, indices)
        samples = self._get_items(indices)
        if len(samples) < 2 or _first_recurs(indices):
            return samples
        if shares_parts(samples[0], samples[1:5]):
            # Only reading them apart tells a constant from a buffer that is refilled.
            self._read_guarded(self._read, indices, indices)
            self._seeding.seed_batch(task.number)
            self._checks_together = self._refills.is_watching
            return None if self._refills.is_copying else self._get_items(indices)
        self._checks_together = False
        return samples

    def _get_items(self, indices: Sequence[Any]) -> list[Any]:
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
        failed: dict[int, Failed] = {}  # by the index's checksum, since it may not be hashable

        def read(positions: Iterable[int]) -> list[Any]:
            return [
                sample for at in positions for sample in self._read_one(task, at, indices, failed)
            ]

        if self._together:
            with contextlib.suppress(*USER_ERRORS):  # then one at a time shows which it was
                samples = self._read_together(task)
        if samples is None:
            samples = self._read_guarded(read, range(len(task.indices)), task.indices)
        else:
            indices = list(task.indices)
        if not samples or len(failed) > self._job.max_errors:
            return Outcome(empty=True, failed=list(failed.values()), vanished=True)
        outcome = self._collate(samples, indices, task.__str__)
        return outcome._replace(indices=outcome.indices or indices, failed=list(failed.values()))

    def _read_one(
        self, task: Task, position: int, indices: list[Any], failed: dict[int, Failed]
    ) -> list[Any]:
        """The sample, its substitute, or nothing. Notes which it was, and those that raised."""
        job, key, rank = self._job, self._assignment.key, self._assignment.rank
        raised: dict[int, Failed] = {}
        to_try: Iterable[Any] = [task.indices[position]]
        if job.on_error is OnError.REPLACE:
            others = candidates(job, task, position, (key, rank, task.number, position))
            untried = (
                o for o in others if (k := of_indices([o])) not in failed and k not in raised
            )
            to_try = chain(to_try, untried)
        for index in to_try:
            if len(failed) > job.max_errors or (raised and len(failed | raised) > job.max_errors):
                break
            try:
                samples = self._get_items([index]) if self._together else [job.dataset[index]]
            except USER_ERRORS as error:
                cause = f"{type(error).__name__}: {error}"
                raised[of_indices([index])] = Failed(index, cause, error)
            else:
                # A bad substitute counts when the sampler gives it.
                failed.update(islice(raised.items(), 1))
                indices.append(index)
                return samples
        failed |= raised
        if job.on_error is OnError.REPLACE and len(failed) <= job.max_errors:
            own = of_indices([task.indices[position]])
            failed[own] = failed[own]._replace(has_no_substitute=True)
        return []


def _first_recurs(indices: Sequence[Any]) -> bool:
    with contextlib.suppress(ValueError):  # an index that is an array
        return len(indices) > 1 and indices[0] in indices[1:]
    return False
