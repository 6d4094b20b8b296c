"""The generators that a dataset or a collate function holds: reseeding them, or seeing a draw."""

from __future__ import annotations

import hashlib
import pickle
import random
from collections.abc import Callable, Iterable
from itertools import cycle, islice
from typing import Any, TypeAlias, TypeVar

import numpy as np

from .._rng import derive
from .reachable import reachable

_T = TypeVar("_T")
AnyGenerator: TypeAlias = random.Random | np.random.RandomState | np.random.BitGenerator
# With a generator per sample, checking all for every batch would take quadratic time.
_WATCHED_PER_BATCH = 16


def generators_among(objects: Iterable[Any]) -> list[AnyGenerator]:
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


def held_by(owners: Iterable[object], spared: object = None) -> list[list[AnyGenerator]]:
    """Each owner's generators, but none that an earlier owner or `spared` holds."""
    found = [generators_among(reachable(owner)) for owner in owners]
    seen = set(map(id, generators_among(reachable(spared if any(found) else None))))
    for generators in found:
        generators[:] = [each for each in generators if id(each) not in seen]
        seen.update(map(id, generators))
    return found


class Reseeder:
    """Gives each generator a seed of its own, which derives from one number."""

    def __init__(self, by_owner: list[list[AnyGenerator]]) -> None:
        self._numbered: list[tuple[AnyGenerator, int]] = []
        numbers: dict[tuple[int, bytes], int] = {}
        for owner, generators in enumerate(by_owner):
            for generator in generators:
                # Twins, as for an image and its mask, must go on drawing the same numbers.
                state = hashlib.blake2b(pickle.dumps(state_of(generator))).digest()
                number = numbers.setdefault((owner, state), len(numbers))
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

    def preserving(self, work: Callable[[], _T]) -> _T:
        """Do `work`, and leave these generators as they were."""
        states = [(generator, state_of(generator)) for generator, _ in self._numbered]
        try:
            return work()
        finally:
            for generator, state in states:
                set_state(generator, state)


class DrawWatch:
    """Raises if work draws from one of the generators, which `reseed=` has to settle."""

    def __init__(self, by_owner: dict[str, list[AnyGenerator]]) -> None:
        owned = [(owner, each) for owner, generators in by_owner.items() for each in generators]
        self._turns, self._count = cycle(owned), len(owned)  # the first time, all of them

    def watching(self, work: Callable[[], _T]) -> _T:
        watched = list(islice(self._turns, self._count))
        self._count = min(self._count, _WATCHED_PER_BATCH)
        before = [_signature(generator) for _, generator in watched]
        result = work()
        for (owner, generator), signature in zip(watched, before):
            if _signature(generator) != signature:
                raise ValueError(
                    f"{owner} draws from a random generator that it holds "
                    f"({type(generator).__name__}). Pass reseed=True if the numbers are for "
                    "augmentation: each batch then gets its own, where workers and epochs would "
                    "repeat each other. Pass reseed=False if they decide which samples there "
                    "are, or if you seed the generator yourself: it is then left alone, as under "
                    "Paddle's loader. Or draw from paddle_collate.rng()."
                )
        return result


def _signature(generator: AnyGenerator) -> object:
    """Equal for equal states. NumPy's hold arrays, which `==` does not compare whole."""
    state = state_of(generator)
    return state if isinstance(generator, random.Random) else pickle.dumps(state)
