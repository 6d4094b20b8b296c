"""Reading a user's sampler so that every rank gets the same indices from it."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from .._randomness import GlobalStates, PrivateGlobals, preserving_globals, seed_globals


class SharedDraws:
    """One pass over a sampler. It has global generators of its own, which begin at `seed`."""

    def __init__(self, sampler: Iterable[Any], seed: int) -> None:
        def seeded() -> GlobalStates:
            seed_globals(seed)
            return GlobalStates.read()

        self._private = PrivateGlobals(preserving_globals(seeded))
        self._indices = _lazily(sampler)
        # torch's samplers draw from its global generator. Whoever passes one has imported torch.
        self._torch: Any = sys.modules.get("torch")
        if self._torch:
            self._torch_state = self._torch.Generator().manual_seed(seed + 2).get_state()

    def take(self, count: int | None = None) -> list[Any]:
        """So many more indices, or all that are left."""
        draw = functools.partial(self._private.run, lambda: list(islice(self._indices, count)))
        if not self._torch:
            return draw()
        with self._torch.random.fork_rng(devices=[]):
            self._torch.set_rng_state(self._torch_state)
            indices = draw()
            self._torch_state = self._torch.get_rng_state()
        return indices


def _lazily(sampler: Iterable[Any]) -> Iterator[Any]:
    yield from sampler  # so that even its __iter__ draws from those generators
