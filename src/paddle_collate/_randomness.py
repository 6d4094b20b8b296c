"""The global generators: those of `random`, `np.random` and Paddle."""

from __future__ import annotations

import os
import random
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ._compat.paddle import GeneratorState, cpu_generator, current_place, paddle
from ._devices import is_cpu

_T = TypeVar("_T")


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed >> 21)
    # All three are Mersenne Twisters; equal seeds would give equal bits.
    (cpu_generator().manual_seed if is_cpu(current_place()) else paddle().seed)(seed + 1)


def next_draws() -> tuple[float, float, int]:
    """A number from each. That tells their states apart many times faster than reading them."""
    return random.random(), np.random.random(), cpu_generator().random()


class GlobalStates(NamedTuple):
    """The states of the global generators. One that is None is not restored."""

    python: tuple[Any, ...] | None = None
    numpy: dict[str, Any] | None = None
    cpu: GeneratorState | None = None
    devices: list[GeneratorState] | None = None

    @classmethod
    def read(cls) -> GlobalStates:
        devices = None if is_cpu(current_place()) else paddle().get_rng_state()
        return cls(random.getstate(), numpy_state(), cpu_generator().get_state(), devices)

    def restore(self) -> None:
        if self.python is not None:
            random.setstate(self.python)
        if self.numpy is not None:
            np.random.set_state(self.numpy)
        if self.cpu is not None:
            cpu_generator().set_state(self.cpu)
        if self.devices is not None:
            paddle().set_rng_state(self.devices)

    def differing_from(self, other: GlobalStates) -> GlobalStates:
        """Those of these states, on the host, that are not the same in `other`."""
        same_cpu = self.cpu and other.cpu and self.cpu.__getstate__() == other.cpu.__getstate__()
        return GlobalStates(
            None if self.python == other.python else self.python,
            None if repr(self.numpy) == repr(other.numpy) else self.numpy,
            None if same_cpu else self.cpu,
        )

    def drawn_from(self) -> GlobalStates:
        """Those of these states that the generators have since moved away from."""
        return self.differing_from(GlobalStates.read())

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker process runs on the CPU, so the devices' states stay behind."""
        return GlobalStates, self[:3]


class PrivateGlobals:
    """States of the global generators that are in effect only during `run`."""

    def __init__(self, states: GlobalStates) -> None:
        self.states = states

    def run(self, work: Callable[[], _T]) -> _T:
        def swapped() -> _T:
            self.states.restore()
            try:
                return work()
            finally:
                self.states = GlobalStates.read()

        return preserving_globals(swapped)


def numpy_state() -> dict[str, Any]:
    """The state of `np.random`, with its key as a list, which is quicker to set."""
    state: Any = np.random.get_state(legacy=False)
    if "key" in state["state"]:
        state["state"]["key"] = state["state"]["key"].tolist()
    return dict(state)


def preserving_globals(work: Callable[[], _T]) -> _T:
    """Do `work`, which may seed the global generators, and leave them as they were."""
    states = GlobalStates.read()
    try:
        return work()
    finally:
        states.restore()


def _unlock_numpy() -> None:
    """A thread that was drawing during the fork does not exist here, but its lock would."""
    generators: Any = np.random  # whose stubs hide the function
    generators.get_bit_generator().lock._at_fork_reinit()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_unlock_numpy)
