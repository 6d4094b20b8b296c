"""A shuffle that can be read at any position, without making the rest of it.

It is a Feistel network over a grid that just holds the numbers. Saved states rely on every
constant here, so none may change.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .plans import Ints

Keys: TypeAlias = NDArray[np.uint64]
_GOLDEN = 0x9E3779B97F4A7C15
_ODD_1, _ODD_2 = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_HALF = np.uint64(32)
# Two numbers may move alike in a round, the more often the smaller the grid is.
_SMALL, _ROUNDS_IF_SMALL, _ROUNDS = 1024, 32, 6


def scrambled(values: Any) -> Keys:
    """A new array in which each bit depends on all bits of that value."""
    bits: Keys = values.astype(np.uint64) + np.uint64(_GOLDEN)
    for odd in (_ODD_1, _ODD_2):
        bits ^= bits >> _HALF
        bits *= odd
    bits ^= bits >> _HALF
    return bits


def key_of(seed: int) -> Keys:
    return scrambled(np.array([seed], np.uint64))


def permute(positions: Ints, sizes: Ints, keys: Keys) -> Ints:
    """What stands at each position in the shuffle of `range(size)` that a scrambled key names.

    All three are flat. One size or one key may stand for all.
    """
    small = sizes < _SMALL
    if small.all() or not small.any():
        return _walked(positions, sizes, keys, _ROUNDS_IF_SMALL if small.all() else _ROUNDS)
    result = np.empty_like(positions)
    for part in (small, ~small):
        result[part] = permute(positions[part], sizes[part], _at(keys, part))
    return result


def _at(values: Any, part: Any) -> Any:
    return values if len(values) == 1 else values[part]


def _walked(positions: Ints, sizes: Ints, keys: Keys, rounds: int) -> Ints:
    """A number that lands beyond its size is moved again, until it is back within."""
    result = _moved(positions, sizes, keys, rounds)
    beyond = np.flatnonzero(result >= sizes)
    while len(beyond):
        own = _at(sizes, beyond)
        result[beyond] = moved = _moved(result[beyond], own, _at(keys, beyond), rounds)
        beyond = beyond[moved >= own]
    return result


def _moved(positions: Ints, sizes: Ints, keys: Keys, rounds: int) -> Ints:
    # An even width, since shifts along odd sides would reach only half of all permutations.
    width = 2 * np.ceil(np.sqrt(sizes) / 2).astype(np.int64)
    sides: list[Any] = [width.astype(np.uint64), (-(-sizes // width)).astype(np.uint64)]
    places: list[Any] = list(np.divmod(positions.astype(np.uint64), sides[0]))[::-1]
    for nth in range(rounds):
        own, side = places[nth % 2], sides[nth % 2]
        shift = places[1 - nth % 2] + (keys + np.uint64(nth * _GOLDEN % 2**64))
        shift *= _ODD_1
        shift ^= shift >> _HALF
        shift *= _ODD_2
        own += (shift >> _HALF) * side >> _HALF
        np.minimum(own, own - side, out=own)  # a remainder: what is below `side` wraps around
    result: Ints = (places[1] * sides[0] + places[0]).astype(np.int64)
    return result
