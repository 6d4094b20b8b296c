"""Memory that the user's code writes again: a sample is refused, and a batch is copied."""

from __future__ import annotations

import sys
import zlib
from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np

from ..._containers import map_leaves, parts_of
from ..._kernels.operands import values_of
from ..._kinds import classes_of, kind_of
from ..._memory import is_only_view
from ..._paddle import is_sparse
from ..reachable import attributes_of

_MAX_PARTS = 512
_MAX_VALUES = 1 << 20


class RefilledError(RuntimeError):
    """The dataset changed a sample that it had given."""


def read_watching(read: Callable[[int], list[Any]], count: int) -> list[Any]:
    """`read(count)`, in pieces, making sure that later samples do not overwrite the first."""
    samples = read(1)
    before = _contents(samples[:1])
    for more in (1, count - 2):
        first = samples[:1]
        samples += read(more)
        if first and _contents(first) != before:
            raise RefilledError(
                "the dataset refills one array, dict or list for every sample: reading the next "
                "sample changed the one before it, so a batch would repeat its last sample. "
                "Make a new one for each sample, or return a copy."
            )
        before = before if first else _contents(samples[:1])
    return samples


def _contents(samples: list[Any]) -> list[object]:
    """Enough of the samples' values to notice a change. Lazy containers are not opened."""
    parts: list[Any] = [attributes_of(s) if kind_of(s) == "unknown" else s for s in samples]
    contents: list[object] = []
    for part in islice(parts, _MAX_PARTS):  # which grows on the way
        kind = kind_of(part)
        if kind == "array" or (kind == "tensor" and not is_sparse(part)):
            array = values_of(part)
            spread = array.flat[:: array.size // _MAX_VALUES] if array.size > _MAX_VALUES else array
            contents.append(zlib.crc32(spread.tobytes()))
        elif kind == "number":
            contents.append(part if part == part else None)  # NaN is unequal to itself
        elif kind == "text":
            contents.append(bytes(part) if part.__class__ is bytearray else part)
        elif issubclass(part.__class__, (list, tuple)):
            if classes_of(part) <= {int, float, str}:
                contents.append(list(part))
            else:
                parts += part[:_MAX_PARTS]
        elif kind == "record" or issubclass(part.__class__, dict):
            parts += islice(parts_of(part, kind).values(), _MAX_PARTS)
    return contents


def owning(collate: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`collate`, with a copy of each array that something else can still reach.

    A function may refill one buffer for every batch, which would overwrite a batch in the user's
    hands. And a Tensor must not share its memory with the dataset.
    """

    def collate_owned(samples: Any) -> Any:
        box = [collate(samples)]
        if _is_new(box):
            return box[0]
        arrays: list[Any] = []

        def note(leaf: Any) -> Any:
            if kind_of(leaf) == "array":
                arrays.append(leaf)
            return leaf

        # New containers, so an array in a container that the function keeps counts as kept.
        batch = map_leaves(box.pop(), note)
        counts = list(map(sys.getrefcount, arrays))  # the batch's, the list's and the argument
        shared = {id(a) for a, count in zip(arrays, counts) if count > 3 or not is_only_view(a)}
        if not shared:
            return batch
        return map_leaves(batch, lambda leaf: leaf.copy("K") if id(leaf) in shared else leaf)

    return collate_owned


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
