"""Reading a whole dataset through the loader, so that its workers do the surveying."""

from __future__ import annotations

import importlib
import inspect
import os
import sys
from collections.abc import Iterator
from itertools import islice
from types import SimpleNamespace
from typing import Any

from .._errors import brief
from .._loader.datasets import is_stream
from .._loader.loader import DataLoader
from .survey import PADDED_BATCH, Survey

_TASK = 32 * PADDED_BATCH  # the most samples in one of the loader's batches
_SMALL_SAMPLE = 4096  # values


class UsageError(Exception):
    pass


def find_dataset(target: str) -> Any:
    module_name, _, path = target.partition(":")
    if not module_name or not path:
        raise UsageError(f"expected module:dataset, but got {brief(target)}")
    sys.path.insert(0, os.getcwd())
    step = f"import {module_name}"
    try:
        found: Any = importlib.import_module(module_name)
        step = f"find {target}"
        for name in path.split("."):
            found = getattr(found, name)
        step = f"call {target}"
        has_samples = hasattr(found, "__getitem__") or hasattr(found, "__iter__")
        if inspect.isclass(found) or (callable(found) and not has_samples):
            found = found()
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot {step}: {type(error).__name__}: {error}") from error
    if isinstance(found, (str, bytes)):
        raise UsageError(f"{target} is text, not a dataset")
    return found


def _survey(outcomes: Iterator[tuple[int, Any, BaseException | None]]) -> Survey:
    """Samples are looked at in groups, which are large only while the samples are small."""
    survey, size = Survey(), PADDED_BATCH
    while group := list(islice(outcomes, size)):
        survey.count += len(group)
        for index, _, error in group:
            if error is not None:
                survey.fail(index, error)
        loaded = [outcome for outcome in group if outcome[2] is None]
        survey.observe([outcome[1] for outcome in loaded], [outcome[0] for outcome in loaded])
        size = 8 * PADDED_BATCH if survey.root.is_small(_SMALL_SAMPLE) else PADDED_BATCH
    return survey


class _Ranges:
    """Each item is the survey of a range of samples. An exception spoils only its own sample."""

    def __init__(self, dataset: Any, length: int, workers: int) -> None:
        self._dataset = dataset
        self._indices = range(length)
        # Enough tasks to keep every worker busy and the progress bar moving.
        batches = length // (PADDED_BATCH * 50 * max(workers, 1))
        self._size = min(max(batches, 1) * PADDED_BATCH, _TASK)

    def __len__(self) -> int:
        return -(-len(self._indices) // self._size)

    def __getitem__(self, task: int) -> Survey:
        return _survey(map(self._load, self._indices[task * self._size : (task + 1) * self._size]))

    def _load(self, index: int) -> tuple[int, Any, BaseException | None]:
        try:
            return index, self._dataset[index], None
        except (Exception, SystemExit) as error:
            return index, None, error


class _Stream:
    """One worker reads the whole stream, so that a position in it is an index."""

    def __init__(self, stream: Any, limit: int | None) -> None:
        self._stream = stream
        self._limit = limit

    def __iter__(self) -> Iterator[Survey]:
        outcomes = self._outcomes()
        while (survey := _survey(islice(outcomes, _TASK))).count:
            yield survey

    def _outcomes(self) -> Iterator[tuple[int, Any, BaseException | None]]:
        index = 0
        try:
            for sample in islice(self._stream, self._limit):
                yield index, sample, None
                index += 1
        except (Exception, SystemExit) as error:  # a stream cannot go on after one
            yield index, None, error


def surveys(dataset: Any, limit: int | None, workers: int) -> tuple[int | None, Iterator[Survey]]:
    """How many samples there are, if that is known, and the surveys of one group after another."""
    one_shot = hasattr(dataset, "__next__")
    try:
        streaming = one_shot or is_stream(dataset, None)
        length = None if streaming else len(dataset)
    except Exception as error:
        raise UsageError(str(error)) from error
    groups: Any
    if length is None:
        # A generator cannot be sent to a spawned worker.
        groups, workers = _Stream(dataset, limit), 0 if one_shot else min(workers, 1)
    else:
        length = length if limit is None else min(length, limit)
        groups = _Ranges(dataset, length, workers)
    # The seed makes a report repeatable.
    loader: Any = DataLoader(
        groups, batch_size=None, collate_fn=_boxed, num_workers=workers, seed=0
    )
    return length or limit, (box.survey for box in loader)


def _boxed(survey: Survey) -> SimpleNamespace:
    """The loader looks for arrays in a dataclass, but not in any other object."""
    return SimpleNamespace(survey=survey)
