"""Which datasets the loader can read by column."""

from __future__ import annotations

from itertools import accumulate
from typing import Any

from .._compat.paddle import paddle
from .._kinds import Kind, kind_of
from .._paddle import is_sparse
from .arrays import TensorColumn
from .columns import Column, HasColumn, SelectedColumn, column_of
from .concatenation import concatenate
from .records import RecordColumn
from .selection import in_range


def columns_of(dataset: Any) -> Column | None:
    """None for a dataset that makes its samples in any other way, as a subclass may."""
    io, reads = paddle().io, getattr(dataset.__class__, "__getitem__", None)
    if hasattr(dataset.__class__, "__getitems__"):
        return None
    if isinstance(dataset, HasColumn):
        root = column_of(dataset)
        return root if root.is_stored else None
    if reads is io.TensorDataset.__getitem__ and paddle().in_dynamic_mode():
        return _of_tensors(list(dataset.tensors))
    if reads is io.Subset.__getitem__ and (whole := columns_of(dataset.dataset)) is not None:
        rows = in_range(dataset.indices, len(whole)) if len(dataset.indices) else range(0)
        return None if rows is None else SelectedColumn(whole, rows)
    if reads is io.ConcatDataset.__getitem__:
        parts = [part for part in map(columns_of, dataset.datasets) if part is not None]
        ends = list(accumulate(map(len, parts)))
        return concatenate(parts) if ends == list(dataset.cumulative_sizes) else None
    return None


def _of_tensors(tensors: list[Any]) -> Column | None:
    if not (tensors and all(kind_of(t) is Kind.TENSOR and not is_sparse(t) for t in tensors)):
        return None
    columns = dict(enumerate(map(TensorColumn, tensors)))
    return RecordColumn(tuple, columns) if len(set(map(len, columns.values()))) == 1 else None
