"""The loader's use of names that Paddle does not promise to keep. A test fails if one moves."""

from __future__ import annotations

import contextlib
import functools
import importlib
from collections.abc import Callable, Generator
from types import SimpleNamespace
from typing import Any, Protocol, TypeVar

from ..._devices import paddle

_worker: Any = importlib.import_module("paddle.io.dataloader.worker")
_timer: Any = importlib.import_module("paddle.profiler.timer")
_profiler: Any = importlib.import_module("paddle.profiler.utils")
_reader: Any = importlib.import_module("paddle.io.reader")
_T = TypeVar("_T")


class GeneratorState(Protocol):
    def __getstate__(self) -> tuple[int, int, int, list[int]]: ...


class PaddleGenerator(Protocol):
    def manual_seed(self, seed: int, /) -> object: ...

    def get_state(self) -> GeneratorState: ...

    def set_state(self, state: GeneratorState, /) -> None: ...


class WorkerInfo:
    """Stands in for Paddle's, and notes which of `id` and `num_workers` were asked for."""

    def __init__(self, worker: int, workers: int, dataset: object) -> None:
        self.dataset = dataset
        self.seed = 0
        self.asked: set[str] = set()
        self._worker, self._workers = worker, workers

    @property
    def id(self) -> int:
        self.asked.add("id")
        return self._worker

    @property
    def num_workers(self) -> int:
        self.asked.add("num_workers")
        return self._workers


def set_worker_info(info: WorkerInfo | None) -> None:
    """Set what `paddle.io.get_worker_info()` returns."""
    _worker._worker_info = info


def accumulation_steps(batch_sampler: object) -> int:
    """Gradient accumulation makes a stock sampler's batches this many times its `batch_size`."""
    return int(getattr(batch_sampler, "_acc_steps", 1))


@functools.cache
def cpu_generator() -> PaddleGenerator:
    """In Paddle 3.0, `set_rng_state` fails if it is given a device."""
    generator: PaddleGenerator = paddle().base.core.default_cpu_generator()
    return generator


def generator_state(saved: tuple[int, int, int, list[int]]) -> GeneratorState:
    """The inverse of `GeneratorState.__getstate__`."""
    cls = paddle().base.core.GeneratorState
    state = cls.__new__(cls)
    state.__setstate__(saved)
    restored: GeneratorState = state
    return restored


@contextlib.contextmanager
def without_autotuning() -> Generator[None]:
    """The stock constructor would read samples, to time a number of workers that we do not use."""
    tuning, _reader.USE_AUTOTUNE = _reader.USE_AUTOTUNE, False
    try:
        yield
    finally:
        _reader.USE_AUTOTUNE = tuning


def profiled(read: Callable[[], _T], dataset: object) -> Callable[[], _T]:
    """`read`, with its time reported to Paddle's profiler as the reader's cost."""
    timer = _timer.benchmark()
    reader = SimpleNamespace(_dataset=id(dataset))  # tells training from evaluation

    def timed_read() -> _T:
        if timer.current_event is None:
            return read()
        timer.check_if_need_record(reader)
        timer.before_reader()
        if _profiler.in_profiler_mode():
            profiler = paddle().profiler
            with profiler.RecordEvent("DataLoader", profiler.TracerEventType.Dataloader):
                batch = read()
        else:
            batch = read()
        timer.after_reader()
        return batch

    return timed_read
