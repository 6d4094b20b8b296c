"""Random numbers: the global generators, those that a dataset holds, and `rng()`."""

from __future__ import annotations

import hashlib
import os
import pickle
import random
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from .._compat.paddle import GeneratorState, cpu_generator, current_place, paddle
from .._devices import is_cpu
from .._rng import derive
from .reachable import reachable

_T = TypeVar("_T")
AnyGenerator: TypeAlias = random.Random | np.random.RandomState | np.random.BitGenerator


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed >> 21)
    # All three are Mersenne Twisters; equal seeds would give equal bits.
    (cpu_generator().manual_seed if is_cpu(current_place()) else paddle().seed)(seed + 1)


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

    def drawn_from(self) -> GlobalStates:
        """Those of these states that the generators on the host have since moved away from."""
        now = GlobalStates.read()
        same_cpu = self.cpu and now.cpu and self.cpu.__getstate__() == now.cpu.__getstate__()
        return GlobalStates(
            None if self.python == now.python else self.python,
            None if repr(self.numpy) == repr(now.numpy) else self.numpy,
            None if same_cpu else self.cpu,
        )


def numpy_state() -> dict[str, Any]:
    """The state of `np.random`, with its key as a list, which is quicker to set."""
    state: Any = np.random.get_state(legacy=False)
    if "key" in state["state"]:
        state["state"]["key"] = state["state"]["key"].tolist()
    return dict(state)


def sparing_globals(work: Callable[[], _T]) -> _T:
    """Do `work`, which may seed the global generators, and leave them as they were."""
    states = GlobalStates.read()
    try:
        return work()
    finally:
        states.restore()


def generators_among(objects: list[Any]) -> list[AnyGenerator]:
    """The generators, each once, and not the global ones."""
    found: dict[int, AnyGenerator] = {}
    for value in objects:
        generator = value.bit_generator if issubclass(type(value), np.random.Generator) else value
        if issubclass(type(generator), AnyGenerator):
            found[id(generator)] = generator
    for function in (random.random, np.random.rand):
        found.pop(id(getattr(function, "__self__", None)), None)
    return [each for each in found.values() if not isinstance(each, random.SystemRandom)]


def state_of(generator: AnyGenerator) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.state


def set_state(generator: AnyGenerator, state: Any) -> None:
    if isinstance(generator, random.Random):
        generator.setstate(state)
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    else:
        generator.state = state


class HeldGenerators:
    """The generators that the `owners` hold, except those that `spared` holds."""

    def __init__(self, *owners: object, spared: object = None) -> None:
        self._numbered: list[tuple[AnyGenerator, int]] = []
        seen = set(map(id, generators_among(reachable(spared))))
        numbers: dict[tuple[int, bytes], int] = {}
        for nth, owner in enumerate(owners):
            for generator in generators_among(reachable(owner)):
                if id(generator) not in seen:
                    seen.add(id(generator))
                    # Twins, as for an image and its mask, must go on drawing the same numbers.
                    state = hashlib.blake2b(pickle.dumps(state_of(generator))).digest()
                    number = numbers.setdefault((nth, state), len(numbers))
                    self._numbered.append((generator, number))

    def seed(self, seed: int) -> None:
        for generator, number in self._numbered:
            own = derive(seed, "held", number)
            if isinstance(generator, random.Random):
                generator.seed(own)
            elif isinstance(generator, np.random.BitGenerator):
                generator.state = type(generator)(own).state
            elif str(generator) == "RandomState(MT19937)":  # no other kind has a `seed`
                generator.seed(own >> 21)
            else:
                algorithm = getattr(np.random, state_of(generator)["bit_generator"])
                generator.set_state(algorithm(own).state)

    def sparing(self, work: Callable[[], _T]) -> _T:
        """Do `work`, and leave these and the global generators as they were."""
        states = [(generator, state_of(generator)) for generator, _ in self._numbered]
        try:
            return sparing_globals(work)
        finally:
            for generator, state in states:
                set_state(generator, state)


def _unlock_numpy() -> None:
    """A thread that was drawing during the fork does not exist here, but its lock would."""
    vars(np.random)["get_bit_generator"]().lock._at_fork_reinit()  # NumPy's stubs hide it


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_unlock_numpy)
