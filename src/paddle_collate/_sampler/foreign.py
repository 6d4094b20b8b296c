"""Reading a user's sampler so that every rank gets the same indices from it."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from .._randomness import GlobalStates, PrivateGlobals, seed_globals, sparing_globals


class SharedDraws:
    """One pass over a sampler. It has global generators of its own, which begin at `seed`."""

    def __init__(self, sampler: Iterable[Any], seed: int) -> None:
        def seeded() -> GlobalStates:
            seed_globals(seed)
            return GlobalStates.read()

        self._private = PrivateGlobals(sparing_globals(seeded))
        self._indices = _lazily(sampler)

    def take(self, count: int | None = None) -> list[Any]:
        """So many more indices, or all that are left."""
        return self._private.run(functools.partial(list[Any], islice(self._indices, count)))


def _lazily(sampler: Iterable[Any]) -> Iterator[Any]:
    yield from sampler  # so that even its __iter__ draws from those generators
