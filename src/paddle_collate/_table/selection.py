"""Which rows an index of a table means."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._errors import brief
from .._kinds import Kind, kind_of
from .._paddle import to_array
from .columns import Selection, as_indices
from .memory import Indices


def selection(index: Any, length: int) -> Selection:
    """A slice, indices that may be negative, or a flag for each row."""
    if isinstance(index, slice):
        return range(length)[index]
    if isinstance(index, range) and all(0 <= end < length for end in (*index[:1], *index[-1:])):
        return index
    given: Any = None
    if kind_of(index) is Kind.TENSOR:
        given = to_array(index)
    elif index.__class__ in (list, range) or hasattr(index, "__array__"):
        given = np.asarray(index)
    if given is None or given.ndim != 1 or (given.size and given.dtype.kind not in "biu"):
        raise TypeError(
            "a table's index is a row's number, a slice, a list or array of row numbers or of a "
            f"flag for each row, or a field's name, but got {brief(index)}"
        )
    if given.dtype.kind == "b":
        if len(given) != length:
            raise IndexError(f"there are {len(given)} flags for a table of {length}")
        return np.flatnonzero(given).astype(np.int64)
    for extreme in (int(given.min()), int(given.max())) if given.size else ():
        if not -length <= extreme < length:
            raise out_of_range(extreme, length)
    rows: Indices = given.astype(np.int64)
    rows[rows < 0] += length
    return rows


def out_of_range(index: int, length: int) -> IndexError:
    return IndexError(f"index {index} is out of range for a table of {length}")


def in_range(indices: Sequence[Any], length: int) -> Indices | None:
    """The indices as an array, if all are integers from 0 up to `length`, and there is one."""
    try:
        rows = as_indices(indices) if isinstance(indices, range) else np.asarray(indices)
    except ValueError:
        return None
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or not rows.size:
        return None
    rows = rows.astype(np.int64, copy=False)
    unsigned = rows.view(np.uint64)  # in which a negative one is huge
    return rows if unsigned.item(unsigned.argmax()) < length else None  # `max` is slower
