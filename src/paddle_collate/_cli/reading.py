"""Reading a whole dataset through the loader, so that its workers do the surveying."""

from __future__ import annotations

import importlib
import inspect
import os
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from .._compat.paddle import paddle
from .._errors import brief
from .._loader.datasets import is_stream
from .._loader.loader import DataLoader
from .._table.sources import is_frame
from .._table.table import Table
from .measures import PADDED_BATCH
from .survey import Survey

_SMALL_SAMPLE = 4096  # values
_SMALL_SAMPLES_AT_ONCE = 16 * PADDED_BATCH
_Numbering = tuple[Any, Any]  # an index and its sample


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
    return _table_of(found, target) if is_frame(found) else found


def _table_of(frame: Any, target: str) -> Any:
    try:
        return Table(frame)
    except Exception as error:
        raise UsageError(f"cannot read {target}: {error}") from error


def surveys(target: Any, limit: int | None, workers: int) -> tuple[int | None, Iterator[Survey]]:
    """How many samples there are, if that is known, and the surveys of one group after another."""
    dataset, sampler = target, None
    if isinstance(target, paddle().io.DataLoader):
        dataset, sampler = target.dataset, target.batch_sampler
    one_shot = hasattr(dataset, "__next__")
    try:
        if one_shot or is_stream(dataset, sampler is not None):
            # A generator cannot be sent to a spawned worker.
            stream = _StreamSurveys(dataset, limit)
            return limit, iter(
                _loader(
                    stream, 0 if one_shot else min(workers, 1), batch_size=None, collate_fn=_same
                )
            )
        if sampler is not None:
            return limit, _by_index(dataset, islice(chain.from_iterable(sampler), limit), workers)
        indices = range(len(dataset))[:limit]
    except Exception as error:
        raise UsageError(str(error)) from error
    return len(indices), _by_index(dataset, iter(indices), workers)


def _loader(dataset: Any, workers: int, **options: Any) -> Iterable[Any]:
    # A report is repeatable.
    return DataLoader(dataset, num_workers=workers, seed=0, reseed=True, **options)


def _by_index(dataset: Any, indices: Iterator[Any], workers: int) -> Iterator[Survey]:
    """The first batch shows whether the samples are small enough to hold many at once."""
    head, first = Survey(), list(islice(indices, PADDED_BATCH))
    for part in _read(dataset, [first] if first else [], min(workers, 1)):
        head.merge(part)
    yield head
    small = head.root.count and head.root.is_small(_SMALL_SAMPLE)
    size = _SMALL_SAMPLES_AT_ONCE if small else PADDED_BATCH
    yield from _read(dataset, iter(lambda: list(islice(indices, size)), list[Any]()), workers)


def _read(dataset: Any, batches: Iterable[list[Any]], workers: int) -> Iterable[Survey]:
    return _loader(_Numbered(dataset), workers, batch_sampler=batches, collate_fn=_survey_of)


class _Raised(NamedTuple):
    cause: str


class _Numbered:
    """Gives each sample with its index, and in place of a bad one what it raised."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __getitem__(self, index: Any) -> _Numbering:
        try:
            return index, self._dataset[index]
        except (Exception, GeneratorExit, SystemExit) as error:
            return index, _Raised(f"{type(error).__name__}: {error}")


def _survey_of(group: list[_Numbering]) -> Survey:
    survey = Survey.of([each for each in group if not isinstance(each[1], _Raised)])
    for index, sample in group:
        if isinstance(sample, _Raised):
            survey.fail(index, sample.cause)
    return survey


class _StreamSurveys:
    """A stream cannot go on after an exception, so the loader has no `on_error` for one.

    One worker reads it whole, so that a position in it is an index.
    """

    def __init__(self, stream: Any, limit: int | None) -> None:
        self._stream = stream
        self._limit = limit

    def __iter__(self) -> Iterator[Survey]:
        group: list[_Numbering] = []
        read, size = 0, PADDED_BATCH
        try:
            for sample in islice(self._stream, self._limit):
                group.append((read, sample))
                read += 1
                if len(group) == size:
                    survey, group = Survey.of(group), []
                    small = survey.root.is_small(_SMALL_SAMPLE)
                    size = _SMALL_SAMPLES_AT_ONCE if small else PADDED_BATCH
                    yield survey
        except (Exception, SystemExit) as error:
            survey = Survey.of(group)
            survey.fail(read, f"{type(error).__name__}: {error}")
            yield survey
        else:
            yield Survey.of(group)


def _same(survey: Survey) -> Survey:
    return survey
