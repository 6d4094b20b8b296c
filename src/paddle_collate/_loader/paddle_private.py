"""Every use of a name that Paddle does not promise to keep. A test fails if one moves."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from .._paddle import paddle

_worker: Any = importlib.import_module("paddle.io.dataloader.worker")
_timer: Any = importlib.import_module("paddle.profiler.timer")
_profiler: Any = importlib.import_module("paddle.profiler.utils")


def set_worker_info(info: object) -> None:
    """Set what `paddle.io.get_worker_info()` returns."""
    _worker._worker_info = info


def samples_per_batch(batch_sampler: Any) -> int:
    """Gradient accumulation makes a stock sampler's batches larger than its `batch_size`."""
    return int(batch_sampler.batch_size * batch_sampler._acc_steps)


def cpu_generator() -> Any:
    """In Paddle 3.0, `set_rng_state` fails if it is given a device."""
    return paddle().base.core.default_cpu_generator()


def profiled(read: Callable[[], Any], dataset: object) -> Callable[[], Any]:
    """`read`, with its time reported to Paddle's profiler as the reader's cost."""
    timer = _timer.benchmark()
    reader = SimpleNamespace(_dataset=id(dataset))  # tells training from evaluation

    def timed_read() -> Any:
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
