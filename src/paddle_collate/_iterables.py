"""What can be told of a user's dataset or sampler without reading from it."""

from __future__ import annotations

from collections.abc import Iterator
from types import FunctionType

import numpy as np

from ._kinds import inherits


def is_one_shot(source: object) -> bool:
    """An iterator with an `__iter__` of the user's own may rewind in it. A generator cannot."""
    begin = getattr(type(source), "__iter__", None)
    is_own = isinstance(begin, FunctionType) and not inherits(source, Iterator, "__iter__")
    return hasattr(source, "__next__") and not is_own


def epoch_of(source: object) -> int | None:
    """A dataset's or a sampler's `epoch` attribute, if that is an integer."""
    epoch = getattr(source, "epoch", None)
    return epoch.__index__() if isinstance(epoch, (int, np.integer)) else None
