"""The global generators of `random`, NumPy and Paddle: seeding them, and borrowing them."""

from __future__ import annotations

import hashlib
import random
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from .._paddle import paddle
from .paddle_private import cpu_generator

_T = TypeVar("_T")


def derive(*parts: object) -> int:
    """A seed that depends on all `parts`. Saved states rely on it, so it may never change.

    It has 53 bits, which any JSON reader keeps.
    """
    digest = hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 11


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed >> 21)
    paddle().seed(seed + 1)  # all three are Mersenne Twisters; equal seeds would give equal bits


def sparing_globals(work: Callable[[], _T]) -> _T:
    """Do `work`, which may seed the global generators, and leave them as they were."""
    library = paddle()
    python_state, numpy_state = random.getstate(), get_numpy_state()
    cpu_state = cpu_generator().get_state()
    device_state = None if library.get_device() == "cpu" else library.get_rng_state()
    try:
        return work()
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        cpu_generator().set_state(cpu_state)
        if device_state is not None:
            library.set_rng_state(device_state)


def get_numpy_state() -> Any:
    """The state of `np.random`, with its key as a list: comparable, and quicker to set."""
    state: Any = np.random.get_state(legacy=False)
    if "key" in state["state"]:
        state["state"]["key"] = state["state"]["key"].tolist()
    return state
