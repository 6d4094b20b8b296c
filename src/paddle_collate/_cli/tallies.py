"""Counting samples, and remembering the first few of each kind."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

LISTED = 100  # indices kept for each finding
MAX_KINDS = 200


@dataclass
class Tally:
    """A number of samples, and the lowest `LISTED` of their indices."""

    count: int = 0
    indices: list[Any] = field(default_factory=list[Any])

    def add(self, count: int, indices: Iterable[Any]) -> None:
        self.count += count
        self.indices += indices
        try:
            self.indices = sorted(self.indices)[:LISTED]
        except TypeError:  # a sampler's indices need not have an order
            del self.indices[LISTED:]

    def merge(self, other: Tally) -> None:
        self.add(other.count, other.indices)


class Tallies(dict[Any, Tally]):
    """Beyond a bound, the rarest are merged under None."""

    def add(self, key: Hashable, count: int, indices: Sequence[Any]) -> None:
        if key not in self and len(self) >= MAX_KINDS:
            rarest = min((k for k in reversed(self) if k is not None), key=lambda k: self[k].count)
            self.setdefault(None, Tally()).merge(self.pop(rarest))
        self.setdefault(key, Tally()).add(count, indices[:LISTED])

    def add_each(self, keys: Sequence[Hashable], indices: Sequence[Any]) -> None:
        if keys.count(keys[0]) == len(keys):
            self.add(keys[0], len(keys), indices)
            return
        holders: dict[Hashable, list[Any]] = {}
        for key, index in zip(keys, indices):
            holders.setdefault(key, []).append(index)
        for key, owners in holders.items():
            self.add(key, len(owners), owners)

    def merge(self, other: Tallies) -> None:
        for key, tally in other.items():
            self.add(key, tally.count, tally.indices)

    def total(self) -> int:
        return sum(tally.count for tally in self.values())
