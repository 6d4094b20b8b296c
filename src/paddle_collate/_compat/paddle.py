"""Importing Paddle, and every use of a name that it does not promise to keep."""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
import weakref
from collections.abc import Callable, Generator
from types import FrameType, SimpleNamespace
from typing import Any, NamedTuple, Protocol, TypeVar

_T = TypeVar("_T")


@functools.cache
def paddle() -> Any:
    try:
        return importlib.import_module("paddle")
    except ModuleNotFoundError as error:
        if error.name == "paddle":
            error.msg += ". Install paddlepaddle (the [cpu] extra) or paddlepaddle-gpu."
        raise


# Tensors and places


def current_place() -> Any:
    """`paddle.get_device()` says the same, as text and many times slower."""
    return paddle().framework._current_expected_place_()


def has_events(place: object) -> bool:
    """Whether a copy to such a place can be queued, and its end be told by an event."""
    core = paddle().base.core
    return type(place) in (core.CUDAPlace, core.CustomPlace)


def copy_to(tensor: Any, place: object, *, blocking: bool) -> Any:
    """`Tensor.to` is slower, and resets once-only warnings."""
    return tensor._copy_to(place, blocking)


def new_static_tensor() -> Any:
    return paddle().base.core.DenseTensor()


@functools.cache
def tensor_init() -> Callable[..., None]:
    """Paddle 3.3 wraps its constructor in Python, which takes half as long again."""
    init: Callable[..., None] = getattr(paddle(), "original_init", paddle().Tensor.__init__)
    return init


@functools.cache
def stacking_ops() -> tuple[Callable[[Any], bool], Callable[..., Any]]:
    """`Tensor.is_dense`, which raises TypeError for what is no Tensor, and the bare `stack`.

    `paddle.stack` wraps that in Python, which takes as long as stacking five small Tensors. It
    writes into the memory of its `out=`, where Paddle knows that argument; Paddle 3.0 ignores it.
    """
    return paddle().Tensor.is_dense, paddle()._C_ops.stack


# Random numbers


class GeneratorState(Protocol):
    def __getstate__(self) -> tuple[int, int, int, list[int]]: ...


class PaddleGenerator(Protocol):
    def manual_seed(self, seed: int, /) -> object: ...

    def random(self) -> int: ...

    def get_state(self) -> GeneratorState: ...

    def set_state(self, state: GeneratorState, /) -> None: ...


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


# Ranks


class DataRanks(NamedTuple):
    rank: int
    replicas: int


def data_ranks() -> DataRanks:
    """Under fleet's hybrid parallelism, peers that share a replica of the data count as one.

    Data parallelism and sharding each give a rank its own samples. Tensor, pipeline and sequence
    parallelism do not.
    """
    distributed = paddle().distributed
    group: Any = None
    with contextlib.suppress(AttributeError, AssertionError):  # fleet has not been set up
        group = distributed.fleet.get_hybrid_communicate_group()
    if not hasattr(group, "get_sharding_parallel_rank"):  # which a static graph's group lacks
        return DataRanks(distributed.get_rank(), distributed.get_world_size())
    shards = group.get_sharding_parallel_world_size()
    return DataRanks(
        group.get_data_parallel_rank() * shards + group.get_sharding_parallel_rank(),
        group.get_data_parallel_world_size() * shards,
    )


def splits_batches(caller: FrameType) -> bool:
    """Whether `caller` is `shard_dataloader`, about to put a sampler of its own in the user's."""
    if caller.f_globals.get("__name__") != "paddle.distributed.auto_parallel.api":
        return False
    arguments = caller.f_locals
    is_split = arguments.get("is_dataset_splitted") is True
    return arguments.get("shard_dims") is not None and not is_split


# The stock loader


def is_stock_loader(caller: FrameType) -> bool:
    return caller.f_globals.get("__name__") == "paddle.io.dataloader.fetcher"


def in_stock_worker() -> bool:
    worker = sys.modules.get("paddle.io.dataloader.worker")
    return worker is not None and worker._worker_info.__class__ is worker.WorkerInfo


def flatten_as_stock(batch: object) -> tuple[list[Any], Callable[[list[Any]], Any]]:
    """The arrays and Tensors that the stock loader finds, and what puts others in their places."""
    flat = importlib.import_module("paddle.io.dataloader.flat")
    leaves, structure = flat._flatten_batch(batch)
    return leaves, lambda others: flat._restore_batch(others, structure)


def send_by_copy(tensor: Any) -> None:
    """A stock worker sends `tensor.get_tensor()` later, when the Tensor may have been freed."""
    alive = weakref.proxy(tensor)  # or the Tensor would hold itself

    def get_tensor() -> Any:
        copy = new_static_tensor()
        copy.set(alive.numpy(), paddle().CPUPlace())
        return copy

    tensor.get_tensor = get_tensor


def set_worker_info(info: object) -> None:
    """Set what `paddle.io.get_worker_info()` returns."""
    paddle().io.dataloader.worker._worker_info = info


def accumulation_steps(batch_sampler: object) -> int:
    """Gradient accumulation makes a stock sampler's batches this many times its `batch_size`."""
    return int(getattr(batch_sampler, "_acc_steps", 1))


@contextlib.contextmanager
def without_autotuning() -> Generator[None]:
    """The stock constructor would read samples, to time a number of workers that we do not use."""
    reader = paddle().io.reader
    tuning, reader.USE_AUTOTUNE = reader.USE_AUTOTUNE, False
    try:
        yield
    finally:
        reader.USE_AUTOTUNE = tuning


def profiled(read: Callable[[], _T], dataset: object) -> Callable[[], _T]:
    """`read`, with its time reported to Paddle's profiler as the reader's cost."""
    profiler = paddle().profiler
    timer = profiler.timer.benchmark()
    reader = SimpleNamespace(_dataset=id(dataset))  # tells training from evaluation

    def timed_read() -> _T:
        if timer.current_event is None:
            return read()
        timer.check_if_need_record(reader)
        timer.before_reader()
        if profiler.utils.in_profiler_mode():
            with profiler.RecordEvent("DataLoader", profiler.TracerEventType.Dataloader):
                batch = read()
        else:
            batch = read()
        timer.after_reader()
        return batch

    return timed_read
