"""Which device a new Tensor lands on, and copying it there without stalling the training step."""

from __future__ import annotations

import atexit
import functools
import os
import sys
import threading
from collections import deque
from typing import Any, NamedTuple, Protocol, TypeAlias

from ._compat.paddle import copy_to, current_place, has_events, paddle

# Paddle's annotations are partly unknown to strict checkers; the stubs name the real class.
Tensor: TypeAlias = Any
Place: TypeAlias = Any

_MAX_COPIES = 64
_MAX_COPIED_VALUES = 64 << 20


class _Event(Protocol):
    def query(self) -> bool: ...

    def synchronize(self) -> None: ...


@functools.cache
def cpu() -> Place:
    place: Place = paddle().CPUPlace()
    return place


def is_cpu(place: Place) -> bool:
    """In Paddle 3.0, only a Tensor's place has the method."""
    ask = getattr(place, "is_cpu_place", None)
    return bool(ask()) if ask else isinstance(place, type(cpu()))


class _Destination(threading.local):
    """Lets a loader say where the Tensors of the batch that this thread is loading go."""

    place: Place | None = None


destination = _Destination()


class _Copy(NamedTuple):
    """A copy that the device may still be making. It keeps the source alive until then."""

    done: _Event
    source: Tensor
    size: int


_copies: deque[_Copy] = deque()
_inherited: list[deque[_Copy]] = []
_lock = threading.Lock()


def upload(tensor: Tensor, size: int, place: Place) -> Tensor:
    """A CPU Tensor of `size` values, to which no one else can write, on the device `place`.

    The copy queues behind the device's work, where a blocking one would wait for it. Paddle does
    not keep the source alive for every device, so that is done here.
    """
    # Paddle makes events only for the current device.
    if not has_events(place) or str(place) != str(current_place()):
        return move(tensor, place)
    copied = copy_to(tensor, place, blocking=False)
    done = paddle().device.current_stream(place).record_event()
    with _lock:
        while _copies and (_copies[0].done.query() or _too_far_ahead()):
            _copies[0].done.synchronize()
            _copies.popleft()
        _copies.append(_Copy(done, tensor, size))
    return copied


def move(tensor: Tensor, place: Place) -> Tensor:
    """Any Tensor on `place`, in its graph. It may change or go as soon as this returns."""
    if str(tensor.place) == str(place):
        return tensor
    if tensor.stop_gradient:
        return copy_to(tensor, place, blocking=True)
    return tensor.to(place, blocking=True)


def _too_far_ahead() -> bool:
    return len(_copies) >= _MAX_COPIES or sum(copy.size for copy in _copies) > _MAX_COPIED_VALUES


@atexit.register
def _finish_copies() -> None:
    while _copies:
        _copies[0].done.synchronize()
        _copies.popleft()


def _after_fork() -> None:
    """A child may not touch the device, not even to free an event."""
    global _copies, _lock
    _inherited.append(_copies)
    _copies, _lock = deque[_Copy](), threading.Lock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
