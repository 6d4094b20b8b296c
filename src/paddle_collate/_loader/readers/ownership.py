"""A batch must own its memory, though a collate function may refill one buffer for all."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ..._containers import map_leaves
from ..._errors import CollateError
from ..._kinds import kind_of
from ..._memory import is_only_view
from ..._paddle import is_sparse


class _Collated(NamedTuple):
    batch: Any
    keeps: bool  # whether the function may have kept some of its memory


class CollateTurns:
    """Lets threads collate at once, unless the function keeps memory that it returns.

    The first call runs alone. If any call returns memory that something else reaches, all later
    ones run alone. Such a call that overlapped another is made again.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._running = self._begun = 0
        self._keeps: bool | None = None  # None until the first call has returned

    def run(self, collate: Callable[[], _Collated]) -> _Collated:
        with self._changed:
            self._changed.wait_for(lambda: self._keeps is False or not self._running)
            began_alone = not self._running
            self._running += 1
            self._begun = number = self._begun + 1
        keeps: bool | None = None
        try:
            result = collate()
            keeps = result.keeps
        finally:
            with self._changed:
                self._running -= 1
                was_alone = began_alone and self._begun == number
                if keeps is not None:
                    self._keeps = self._keeps or keeps
                self._changed.notify_all()
        return result if was_alone or not keeps else self.run(collate)


def owning(collate: Callable[[Any], Any], turns: CollateTurns | None) -> Callable[[Any], Any]:
    """`collate`, with a copy of each array or Tensor that something else can still reach.

    Refilling it would overwrite a batch in the user's hands. And a Tensor that the loader makes
    must not share its memory with the dataset.
    """

    def collate_owned(samples: Any) -> Any:
        box = [collate(samples)]
        return box[0] if _is_new(box) else _owned(box, None).batch

    def collate_in_turn(samples: Any) -> Any:
        def once() -> _Collated:
            box = [collate(samples[:] if samples.__class__ is list else samples)]
            return _Collated(box[0], False) if _is_new(box) else _owned(box, samples)

        assert turns
        return turns.run(once).batch

    return collate_in_turn if turns else collate_owned


def _owned(box: list[Any], samples: Any) -> _Collated:
    """The batch in `box`. Memory of the `samples` is copied too, but does not count as kept."""
    leaves: list[Any] = []
    # New containers, so an array in a container that the function keeps counts as kept.
    batch = map_leaves(box.pop(), _noting(leaves))
    counts = list(map(sys.getrefcount, leaves))  # the batch's, the list's and the argument
    shared = {id(leaf): leaf for leaf, count in zip(leaves, counts) if _is_shared(leaf, count)}
    if not shared:
        return _Collated(batch, False)
    batch = map_leaves(batch, lambda leaf: copy_of(leaf) if id(leaf) in shared else leaf)
    given: list[Any] = []
    with contextlib.suppress(CollateError):  # samples may contain themselves
        map_leaves(samples, _noting(given))
    return _Collated(batch, not _memory_of(shared.values()) <= _memory_of(given))


def _noting(leaves: list[Any]) -> Callable[[Any], Any]:
    def note(leaf: Any) -> Any:
        leaves.append(leaf)
        return leaf

    return note


def _is_shared(leaf: Any, references: int) -> bool:
    if kind_of(leaf) == "array":
        return references > 3 or not is_only_view(leaf)
    return references > 3 and leaf.stop_gradient and not is_sparse(leaf)


def _memory_of(leaves: Iterable[Any]) -> set[int]:
    """Which objects own the bytes."""
    return {id(leaf if getattr(leaf, "base", None) is None else leaf.base) for leaf in leaves}


def copy_of(leaf: Any) -> Any:
    return leaf.copy("K") if kind_of(leaf) == "array" else leaf.clone()


def _is_new(box: list[Any]) -> bool:
    """The usual batch: new arrays, alone or in one new container."""
    parts, cls = box, box[0].__class__
    if cls is tuple or cls is list or cls is dict:
        if max(map(sys.getrefcount, box)) > 2:
            return False
        parts = box[0].values() if cls is dict else box[0]
    if max(map(sys.getrefcount, parts), default=2) > 2:
        return False
    for part in parts:  # noqa: SIM110 (twice as fast as all)
        if part.__class__ is not np.ndarray or part.base is not None:
            return False
    return True
