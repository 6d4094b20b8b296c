"""Python numbers into arrays. `struct` packs them about three times faster than NumPy."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from operator import countOf
from typing import Any

import numpy as np

from .._errors import CollateError
from .._kinds import classes_of
from .._memory import Array, DType, empty
from .casts import NUMBER_KINDS, cast, promote, unrepresentable

BOOL: DType = np.dtype(bool)
INT64: DType = np.dtype(np.int64)
FLOAT64: DType = np.dtype(np.float64)
PACKED: dict[type, DType] = {int: INT64, float: FLOAT64}

DTYPES: dict[type, DType | None] = {
    **{np.dtype(code).type: np.dtype(code) for code in "?bBhHiIlLqQefdgFDG"},
    **PACKED,
    bool: BOOL,
    complex: np.dtype(np.complex128),
    np.timedelta64: None,  # an integer by its class alone
}

# For each class of number, the formats in which `struct` notices every value that does not fit.
# For float32, only the one with "=" does.
_FORMATS: dict[type, dict[DType, str]] = {
    int: {np.dtype(code): "%d" + code for code in "bBhHiIqQ"},
    float: {np.dtype("f"): "=%df", FLOAT64: "%dd"},
}
_LEAST_PIECE = 1 << 14
_FEW = 100  # numbers, for which setting `struct` up takes longer than it saves


def pack_column(values: Sequence[Any], cls: type) -> Array:
    """The 1-d array of `values`, which are all exactly `cls`: int or float."""
    dtype = PACKED[cls]
    try:
        if len(values) < _FEW:
            return np.fromiter(values, dtype, len(values))
        out = np.empty(len(values), dtype)
        struct.pack_into(_FORMATS[cls][dtype] % len(values), out.data, 0, *values)
    except (OverflowError, struct.error):
        raise _inexact(values, dtype) or AssertionError("every int fits") from None
    return out


def packable_dtype(cls: type, declared: DType | None) -> DType | None:
    """The dtype into which `pack_rows` can write numbers of class `cls`."""
    if cls not in PACKED:
        return None
    if declared is None:
        return PACKED[cls]
    return declared if declared in _FORMATS[cls] else None


def pack_rows(
    rows: Sequence[Any],
    cls: type,
    dtype: DType,
    total: int,
    write: Callable[[slice, Array], object],
    select: Callable[[Any], Any] | None = None,
) -> bool:
    """Hand `write` one slice of `rows` after another, with their values in one flat array.

    Returns False if any value is not a `cls` that fits. `total` is how many there are, and
    `select` gives the row of a sample that is no row itself.
    """
    # A piece takes three times its bytes while it is packed, so it is a small part of the whole.
    step = len(rows)
    if total > _LEAST_PIECE:
        piece = min(max(total // 48, _LEAST_PIECE), 2 * _LEAST_PIECE)
        step = max(piece * len(rows) // total, 1)
    for start in range(0, len(rows), step):
        part = slice(start, start + step)
        values: list[Any] = []
        for row in map(select, rows[part]) if select else rows[part]:
            values += row
        if cls is float and countOf(map(type, values), float) != len(values):
            return False
        try:
            packed = struct.Struct(_FORMATS[cls][dtype] % len(values)).pack(*values)
            # Whatever has __index__ got packed. Of those, only Python's ints add up to a plain
            # float, and adding is twice as fast as asking each for its type.
            if cls is int and sum(values, 0.0).__class__ is not float:
                return False
        except Exception:  # an odd value's own methods may raise anything; the slow path names it
            return False
        write(part, np.frombuffer(packed, dtype))
    return True


def pack_table(
    samples: Sequence[Any], cls: type, width: int, select: Callable[[Any], Any] | None = None
) -> list[Array] | None:
    """One array per position of rows of `width` numbers; None unless all are of class `cls`."""
    columns = empty((width, len(samples)), PACKED[cls])

    def write(part: slice, values: Array) -> None:
        columns[:, part] = values.reshape(-1, width).T

    packed = pack_rows(samples, cls, PACKED[cls], columns.size, write, select)
    return list(columns) if packed else None


def _dtype_of(cls: type) -> DType | None:
    return next((DTYPES[base] for base in cls.__mro__ if base in DTYPES), None)


def from_numbers(values: Sequence[Any], declared: DType | None) -> Array | None:
    """The 1-d array of any mixture of Python and NumPy numbers; None if there is anything else."""
    dtypes: set[DType] = set()
    for cls in classes_of(values):
        if (own := DTYPES[cls] if cls in DTYPES else _dtype_of(cls)) is None:
            return None
        dtypes.add(own)
    if declared is not None and declared.kind not in NUMBER_KINDS:
        return None
    try:
        return _promoted(values, dtypes, declared)
    except CollateError:
        if declared is None:
            raise
    # The declared dtype may hold what the promoted one cannot.
    out = np.empty(len(values), declared)
    for sample, value in enumerate(values):
        try:
            single = np.asarray([value])
            if single.dtype.hasobject:
                raise unrepresentable(_shown(value), declared, 0)
            out[sample] = cast(single, declared)[0]
        except CollateError as error:
            error.sample = sample
            raise
    return out


def _promoted(values: Sequence[Any], dtypes: set[DType], declared: DType | None) -> Array:
    dtype: Any = promote(dtypes)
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
            return unrepresentable(_shown(whole), dtype, sample)
    return None


def _shown(whole: int) -> object:
    """Python refuses to print a huge integer."""
    return whole if whole.bit_length() < 256 else f"a {whole.bit_length()}-bit integer"
