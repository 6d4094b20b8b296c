"""`rng()`, and the seeds that it and the loader derive."""

from __future__ import annotations

import hashlib
import threading

import numpy as np


def derive(*parts: object) -> int:
    """A seed that depends on all `parts`. Saved states rely on it, so it may never change.

    It has 53 bits, which any JSON reader keeps.
    """
    digest = hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 11


def draw_seed() -> int:
    """A seed from `np.random`, so that `np.random.seed` repeats it."""
    return int(np.random.randint(1 << 53, dtype=np.int64))


class _Loading(threading.local):
    # What the seed of the batch that this thread is loading derives from; empty to draw one.
    # It turns into the generator at first use, and is None outside a loader.
    randomness: tuple[int, ...] | np.random.Generator | None = None


loading = _Loading()


def rng() -> np.random.Generator:
    """The NumPy generator of the batch that is being loaded.

    Call it in a dataset or a collate function, each time that you need numbers. They depend only
    on the loader's seed, the rank, the epoch and the batch: not on the number or the type of
    workers. Outside a loader it is unseeded.

    >>> from paddle_collate import DataLoader
    >>> def noisy(samples: list[int]) -> float:
    ...     return sum(samples) + rng().normal()
    >>> def epoch(workers: int) -> list[float]:
    ...     return list(DataLoader(range(4), collate_fn=noisy, seed=0, num_workers=workers))
    >>> epoch(0) == epoch(2)
    True
    """
    randomness = loading.randomness
    if randomness is None:
        return np.random.default_rng()
    if isinstance(randomness, tuple):
        seed = derive(*randomness, "rng") if randomness else draw_seed()
        randomness = loading.randomness = np.random.default_rng(seed)
    return randomness
