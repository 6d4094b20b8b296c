"""A batch must own its memory, though a collate function may refill one buffer for all."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from ..._containers import map_leaves
from ..._errors import CollateError
from ..._kinds import Kind, kind_of
from ..._memory import is_only_view
from ..._paddle import is_sparse

# A batch, and whether the function that made it may have kept some of its memory.
_Collated: TypeAlias = tuple[Any, bool]
_POLL_SECONDS = 0.001


class CollateTurns:
    """Lets threads collate at once, unless the function keeps memory that it returns.

    The first call runs alone. If any call returns memory that something else reaches, all later
    ones run alone, and a call that did not is made again.
    """

    def __init__(self) -> None:
        self._alone = threading.Lock()
        self._together: list[None] = []  # an entry for each call that runs without the lock
        self._keeps: bool | None = None  # None until the first call has returned

    def _may_overlap(self) -> bool:
        return self._keeps is False

    def run(self, collate: Callable[[Any], _Collated], samples: Any) -> Any:
        self._together.append(None)
        try:
            if self._may_overlap():
                batch, keeps = collate(samples)
                if not keeps:
                    return batch
                self._keeps = True
        finally:
            self._together.pop()
        with self._alone:
            if not self._may_overlap():
                while self._together:
                    time.sleep(_POLL_SECONDS)
                batch, keeps = collate(samples)
                self._keeps = self._keeps or keeps
                return batch
        return self.run(collate, samples)


def owning(collate: Callable[[Any], Any], turns: CollateTurns | None) -> Callable[[Any], Any]:
    """`collate`, with a copy of each array or Tensor that something else can still reach.

    Refilling it would overwrite a batch in the user's hands. And a Tensor that the loader makes
    must not share its memory with the dataset.
    """

    def collate_owned(samples: Any) -> Any:
        box = [collate(samples)]
        return box[0] if _is_new(box) else _owned(box, None)[0]

    def collate_in_turn(samples: Any) -> _Collated:
        box = [collate(samples[:] if samples.__class__ is list else samples)]
        return (box[0], False) if _is_new(box) else _owned(box, samples)

    return functools.partial(turns.run, collate_in_turn) if turns else collate_owned


def _owned(box: list[Any], samples: Any) -> _Collated:
    """The batch in `box`. Memory of the `samples` is copied too, but does not count as kept."""
    leaves: list[Any] = []
    # New containers, so an array in a container that the function keeps counts as kept.
    batch = map_leaves(box.pop(), _noting(leaves))
    counts = list(map(sys.getrefcount, leaves))  # 3 each: the batch, `leaves` and the argument
    shared = {id(leaf): leaf for leaf, count in zip(leaves, counts) if _is_shared(leaf, count)}
    if not shared:
        return batch, False
    batch = map_leaves(batch, lambda leaf: copy_of(leaf) if id(leaf) in shared else leaf)
    given: list[Any] = []
    with contextlib.suppress(CollateError):  # samples may contain themselves
        map_leaves(samples, _noting(given))
    return batch, not _memory_of(shared.values()) <= _memory_of(given)


def _noting(leaves: list[Any]) -> Callable[[Any], Any]:
    def note(leaf: Any) -> Any:
        leaves.append(leaf)
        return leaf

    return note


def _is_shared(leaf: Any, references: int) -> bool:
    if kind_of(leaf) is Kind.ARRAY:
        return references > 3 or not is_only_view(leaf)
    return references > 3 and leaf.stop_gradient and not is_sparse(leaf)


def _memory_of(leaves: Iterable[Any]) -> set[int]:
    """Which objects own the bytes."""
    return {id(leaf if getattr(leaf, "base", None) is None else leaf.base) for leaf in leaves}


def copy_of(leaf: Any) -> Any:
    return leaf.copy("K") if kind_of(leaf) is Kind.ARRAY else leaf.clone()


def _is_new(box: list[Any]) -> bool:
    """Whether the batch is new arrays, alone or in one new container, as is usual.

    It comes in a list, so that no caller's variable adds to its reference count.
    """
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
