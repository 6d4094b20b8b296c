"""Python numbers into arrays. `struct` packs them about three times faster than NumPy."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from operator import countOf
from typing import Any

import numpy as np

from .._kinds import classes_of
from .._memory import LARGE, Array, DType, empty
from .casts import NUMBER_KINDS, cast, promote, unrepresentable

INT64: DType = np.dtype(np.int64)
FLOAT64: DType = np.dtype(np.float64)
PACKED: dict[type, DType] = {int: INT64, float: FLOAT64}

_DTYPES: dict[type, DType | None] = {
    **{np.dtype(code).type: np.dtype(code) for code in "?bBhHiIlLqQefdgFDG"},
    **PACKED,
    bool: np.dtype(bool),
    complex: np.dtype(np.complex128),
    np.timedelta64: None,  # an integer by its class alone
}
_MAX_PACKERS = 8192


class _Packers(dict[int, Callable[..., None]]):
    """`pack_into` for rows of one dtype, by row length."""

    def __init__(self, dtype: DType) -> None:
        self._code = dtype.char
        # Only the standard-size format refuses a float that overflows float32.
        self._prefix = "=" if self._code == "f" else ""

    def __missing__(self, length: int) -> Callable[..., None]:
        if len(self) >= _MAX_PACKERS:
            self.clear()
        self[length] = pack = struct.Struct(f"{self._prefix}{length}{self._code}").pack_into
        return pack


# For each class of number, the dtypes that `struct` fills without changing a value unnoticed.
_PACKERS: dict[type, dict[DType, _Packers]] = {
    cls: {np.dtype(code): _Packers(np.dtype(code)) for code in codes}
    for cls, codes in ((int, "bBhHiIqQ"), (float, "fd"))
}


def pack_column(values: Sequence[Any], cls: type) -> Array:
    """The 1-d array of `values`, which are all exactly `cls`: int or float."""
    dtype = PACKED[cls]
    out = np.empty(len(values), dtype)
    try:
        _PACKERS[cls][dtype][len(values)](out, 0, *values)
    except struct.error:
        raise _inexact(values, dtype) or AssertionError("every int fits") from None
    return out


def packable_dtype(cls: type, declared: DType | None) -> DType | None:
    """The dtype into which `pack_rows` can write numbers of class `cls`."""
    if cls not in PACKED:
        return None
    if declared is None:
        return PACKED[cls]
    return declared if declared in _PACKERS[cls] else None


def pack_rows(rows: Sequence[Any], cls: type, out: Array, starts: Iterable[int]) -> bool:
    """Write each row at its flat offset in `out`. False if any entry is not a fitting `cls`."""
    packers = _PACKERS[cls][out.dtype]
    buffer, itemsize = out.data, out.itemsize
    try:
        for row, start in zip(rows, starts):
            if cls is float and countOf(map(type, row), float) != len(row):
                return False
            packers[len(row)](buffer, start * itemsize, *row)
        # Whatever has __index__ got packed. Of those, only Python's ints add up to a plain
        # float, and adding is three times faster than asking each for its type.
        return cls is float or type(sum(map(sum, rows, repeat(0.0)))) is float
    except Exception:  # an odd entry's own methods may raise anything; the slow path names it
        return False


def pack_table(
    rows: Sequence[Any], cls: type, select: Callable[[Any], Any] | None = None
) -> list[Array] | None:
    """One array per position of equally long rows of `cls`; None if they hold anything else.

    `select` gives the row of a sample that is no row itself.
    """
    width, dtype = len(select(rows[0]) if select else rows[0]), PACKED[cls]
    columns = empty((width, len(rows)), dtype)
    step = max(LARGE // (width * dtype.itemsize), 4)
    scratch = np.empty((min(step, len(rows)), width), dtype)
    for first in range(0, len(rows), step):
        some = rows[first : first + step]
        if select:
            some = list(map(select, some))
        if not pack_rows(some, cls, scratch, range(0, scratch.size, width)):
            return None
        columns[:, first : first + step] = scratch[: len(some)].T
    return list(columns)


def _dtype_of(cls: type) -> DType | None:
    return next((_DTYPES[base] for base in cls.__mro__ if base in _DTYPES), None)


def from_numbers(values: Sequence[Any], declared: DType | None) -> Array | None:
    """The 1-d array of any mixture of Python and NumPy numbers; None if there is anything else."""
    dtypes: set[DType] = set()
    for cls in classes_of(values):
        if (own := _DTYPES[cls] if cls in _DTYPES else _dtype_of(cls)) is None:
            return None
        dtypes.add(own)
    if declared is not None and declared.kind not in NUMBER_KINDS:
        return None
    dtype: Any = promote(dtypes)
    if declared == np.uint64 and all(d.kind in "biu" for d in dtypes) and min(values) >= 0:
        dtype = np.dtype(np.uint64)
    try:
        array = np.array(values, dtype)
    except OverflowError:
        raise _inexact(values, dtype) or AssertionError("every int fits") from None
    has_ints = dtype.kind in "fc" and any(d.kind in "iu" for d in dtypes)
    if has_ints:
        # Integers among floats may not be rounded, not even by a declared narrower float.
        narrowest = declared if declared is not None and declared.kind in "fc" else dtype
        limits: set[Any] = {dtype, narrowest}
        for limit in limits:
            may_round = (np.abs(array) >= 2.0 ** np.finfo(limit).nmant).any()
            if may_round and (error := _inexact(values, limit)):
                raise error
    return array if declared is None else cast(array, declared)


def _inexact(values: Sequence[Any], dtype: DType) -> Exception | None:
    """The error for the first integer that `dtype` cannot hold exactly."""
    for sample, value in enumerate(values):
        if isinstance(value, int) or issubclass(value.__class__, np.integer):
            whole = int(value)
            try:
                with np.errstate(all="ignore"):
                    if int(dtype.type(whole).real) == whole:
                        continue
            except OverflowError:
                pass
            shown = whole if whole.bit_length() < 256 else f"a {whole.bit_length()}-bit integer"
            return unrepresentable(shown, dtype, sample)
    return None
