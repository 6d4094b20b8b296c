"""Sending a job to a worker that is not forked."""

from __future__ import annotations

import io
from multiprocessing.reduction import ForkingPickler
from typing import Any

from ...._errors import brief
from ...._pickling import REDUCERS
from ...contents import attributes_of
from ...messages import Job


def dump_job(job: Job) -> bytes:
    """Works only while a process is being spawned, the one time that its locks allow it."""
    try:
        return _for_spawning(job)
    except Exception as error:
        parts = {
            "the dataset": job.dataset,
            "collate_fn": job.collate,
            "worker_init_fn": job.worker_init_fn,
        }
        name = _unpicklable(parts) or "the dataset"
        attribute = _unpicklable(attributes_of(parts[name]))
        what = f"the attribute {brief(attribute)} of {name}" if attribute else name
        raise TypeError(
            f"{what} cannot be pickled ({error}), and workers that are not forked need that. "
            "Define classes and functions at a module's top level, and open files and "
            'connections on first use. Or pass worker_type="thread" or num_workers=0, or '
            'call multiprocessing.set_start_method("fork").'
        ) from error


def _unpicklable(parts: dict[str, Any]) -> str | None:
    for name, part in parts.items():
        try:
            _for_spawning(part)
        except Exception:
            return name
    return None


def _for_spawning(value: object) -> bytes:
    file = io.BytesIO()
    pickler: Any = ForkingPickler(file, 5)
    pickler.dispatch_table.update(REDUCERS)
    pickler.dump(value)
    return file.getvalue()
