"""`loader.stats`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True)
class Stats:
    """How the latest epoch has gone so far.

    Attributes:
        batches: how many were handed out.
        waited: the seconds that the loop spent in `iter()` and `next()`.
        elapsed: the seconds from `iter()` to the end of the latest `next()`.
        failed: the dataset indices that `on_error` skipped or replaced.
    """

    batches: int = 0
    waited: float = 0.0
    elapsed: float = 0.0
    failed: list[Any] = field(default_factory=list[Any])
