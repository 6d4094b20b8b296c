"""Which datasets the loader can read by column."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._compat.paddle import paddle
from .._kinds import kind_of
from .._paddle import is_sparse
from .columns import Column, Indices, MappedColumn, RecordColumn, TensorColumn
from .frames import OpaqueColumn
from .table import Table


def columns_of(dataset: Any) -> Column | None:
    """None for a dataset that makes its samples in any other way, as a subclass may."""
    io, reads = paddle().io, getattr(dataset.__class__, "__getitem__", None)
    if hasattr(dataset.__class__, "__getitems__"):
        return None
    if reads is vars(Table)["__getitem__"]:
        root: Column = dataset._root
        return None if isinstance(root, OpaqueColumn) else root
    if reads is io.TensorDataset.__getitem__ and paddle().in_dynamic_mode():
        tensors = list(dataset.tensors)
        if tensors and all(kind_of(t) == "tensor" and not is_sparse(t) for t in tensors):
            columns = dict(enumerate(map(TensorColumn, tensors)))
            return (
                RecordColumn(tuple, columns) if len(set(map(len, columns.values()))) == 1 else None
            )
    if reads is io.Subset.__getitem__ and (whole := columns_of(dataset.dataset)) is not None:
        rows = in_range(dataset.indices, len(whole))
        return None if rows is None else MappedColumn(whole, rows)
    return None


def in_range(indices: Sequence[Any], length: int) -> Indices | None:
    """The indices as an array, if all are integers from 0 up to `length`."""
    try:
        rows = (
            np.arange(indices.start, indices.stop, indices.step)
            if isinstance(indices, range)
            else np.asarray(indices)
        )
    except ValueError:
        return None
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or not rows.size:
        return None
    rows = rows.astype(np.int64, copy=False)
    return rows if rows.view(np.uint64).max() < length else None  # a negative one is huge
