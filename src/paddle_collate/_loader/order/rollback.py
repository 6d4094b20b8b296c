"""Trying a replay on the user's sampler, and taking it back if it does not verify."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..contents import attributes_of
from ..generators import generators_among, set_state, state_of


class Rollback:
    """Remembers the objects' attributes, and the contents of those that hold an order."""

    def __init__(self, objects: Iterable[object]) -> None:
        self._attributes = [(own, own.copy()) for own in map(attributes_of, objects)]
        values = [value for _, saved in self._attributes for value in saved.values()]
        self._contents = [(value, value.copy()) for value in values if _holds_order(value)]
        self._generators = [(each, state_of(each)) for each in generators_among(values)]

    def restore(self) -> None:
        pairs: list[tuple[Any, Any]] = [*self._attributes, *self._contents]
        for value, saved in pairs:
            if value.__class__ is dict:
                value.clear()
                value.update(saved)
            else:
                value[:] = saved
        for generator, state in self._generators:
            set_state(generator, state)


def _holds_order(value: Any) -> bool:
    if value.__class__ is np.ndarray:
        return bool(value.ndim == 1 and value.dtype.kind in "iu" and value.flags.writeable)
    return value.__class__ is list or value.__class__ is dict
