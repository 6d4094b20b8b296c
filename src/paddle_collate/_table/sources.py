"""From what the user passes to a table's columns."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._containers import is_tuple
from .._errors import brief
from .._kinds import kind_of
from .._paddle import is_sparse
from .building import build, holds_numbers
from .columns import ArrayColumn, Column, MappedColumn, OtherArrayColumn, RecordColumn, TensorColumn
from .frames import OpaqueColumn, arrow_column, hugging_face_columns, is_instance, pandas_column


def read_table(source: Any) -> Column:
    if is_instance(source, "datasets", "Dataset"):
        if (found := hugging_face_columns(source)) is None:
            return OpaqueColumn(source)
        columns = _records(dict, found[0])
        return columns if found[1] is None else MappedColumn(columns, found[1])
    if is_instance(source, "pyarrow", "Table", "RecordBatch"):
        return _records(dict, zip(source.schema.names, source.columns))
    if kind_of(source) == "mapping" or is_instance(source, "pandas", "DataFrame"):
        return _records(dict, source.items())
    if is_tuple(source.__class__):
        names = getattr(source, "_fields", None)
        return _records(
            source.__class__ if names else tuple, zip(names or itertools.count(), source)
        )
    raise TypeError(
        "Table takes a dict or a tuple of columns, a pandas DataFrame, an Arrow table or a Hugging "
        f"Face Dataset, not a {type(source).__name__}. For samples, use Table.from_samples."
    )


def _records(cls: type, named: Iterable[tuple[Any, Any]]) -> Column:
    columns: dict[Any, Column] = {}
    for name, values in named:
        if name in columns:
            raise ValueError(f"two columns are named {brief(name)}")
        columns[name] = _column(name, values)
    if not columns:
        raise ValueError("a table needs at least one column")
    first, count = next((name, len(column)) for name, column in columns.items())
    for name, column in columns.items():
        if len(column) != count:
            raise ValueError(
                f"column {brief(name)} has {len(column)} rows, "
                f"but column {brief(first)} has {count}"
            )
    return RecordColumn(cls, columns)


def _column(name: Any, values: Any) -> Column:
    kind = kind_of(values)
    if kind == "mapping":
        return read_table(values)
    if is_instance(values, "pyarrow", "Array", "ChunkedArray"):
        return arrow_column(values)
    if is_instance(values, "pandas", "Series"):
        return pandas_column(values)
    iterable = kind == "tensor" or hasattr(values, "__iter__")
    no_rows = (
        kind == "text"
        or is_instance(values, "builtins", "set", "frozenset")
        or getattr(values, "ndim", 1) == 0
        or not iterable
    )
    if (
        no_rows
        or is_instance(values, "pandas", "DataFrame")
        or (kind == "tensor" and is_sparse(values))
    ):
        raise TypeError(f"column {brief(name)} is this {type(values).__name__}, which has no rows")
    if kind == "tensor":
        return TensorColumn(values)
    if kind != "array" or values.dtype.hasobject:
        return build(values)
    plain = values.__class__ in (np.ndarray, np.memmap) and holds_numbers(values)
    return ArrayColumn(values) if plain else OtherArrayColumn(values)
