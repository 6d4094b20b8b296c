"""From what the user passes to a table's columns."""

from __future__ import annotations

import importlib
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._containers import is_tuple
from .._errors import brief
from .._kernels.gathered import Format
from .._kinds import Kind, kind_of
from .._paddle import is_sparse
from .arrays import ArrayColumn, OtherArrayColumn, TensorColumn
from .arrow import arrow_column, arrow_columns
from .building import build, holds_numbers
from .columns import Column, HasColumn, column_of
from .frames import hugging_face_column, is_instance, lacks_arrow_type, pandas_column
from .records import records


def is_frame(source: object) -> bool:
    """Whether it is a table of another library, whose loop or index does not give its rows."""
    if is_instance(source, "datasets", "Dataset"):
        return False
    is_series = hasattr(source.__class__, "dtype")
    is_column = is_series or is_instance(source, "pyarrow", "Array", "ChunkedArray")
    return is_instance(source, "pandas", "DataFrame") or (_is_arrow(source) and not is_column)


def read_table(source: Any, format: Format) -> Column:
    """`format` is that of Arrow's numbers."""
    if isinstance(source, HasColumn):
        return column_of(source).in_format(format) if format is Format.NUMPY else column_of(source)
    if is_instance(source, "datasets", "Dataset"):
        return hugging_face_column(source, format)
    if is_instance(source, "datasets", "DatasetDict"):
        raise TypeError(f"a Table takes one split of a DatasetDict: one of {brief(list(source))}")
    if is_instance(source, "polars", "DataFrame") and any(map(lacks_arrow_type, source)):
        source = source.to_dict()
    if kind_of(source) is Kind.MAPPING or is_instance(source, "pandas", "DataFrame"):
        return _records(dict, _columns(source.items(), format))
    if is_frame(source):
        return _records(dict, arrow_columns(_import_arrow(source).table(source), format))
    if is_tuple(source.__class__):
        names = getattr(source, "_fields", None)
        columns = _columns(zip(names or itertools.count(), source), format)
        return _records(source.__class__ if names else tuple, columns)
    raise TypeError(
        "Table takes a dict or a tuple of columns, a pandas DataFrame, a Hugging Face Dataset, or "
        f"a table with __arrow_c_stream__, not a {type(source).__name__}. Read a file or a lazy "
        "frame with its own library first. For samples, use Table.from_samples."
    )


def _is_arrow(source: object) -> bool:
    return any(hasattr(source.__class__, f"__arrow_c_{name}__") for name in ("stream", "array"))


def _import_arrow(source: object) -> Any:
    try:
        return importlib.import_module("pyarrow")
    except ImportError as error:
        name = type(source).__name__
        raise ImportError(f"a Table reads this {name} through pyarrow: install that") from error


def _columns(named: Iterable[tuple[Any, Any]], format: Format) -> Iterable[tuple[Any, Column]]:
    return ((name, _column(name, values, format)) for name, values in named)


def _records(cls: type, named: Iterable[tuple[Any, Column]]) -> Column:
    columns: dict[Any, Column] = {}
    for name, column in named:
        if name in columns:
            raise ValueError(f"two columns are named {brief(name)}")
        columns[name] = column
    if not columns:
        raise ValueError("a table needs at least one column")
    first, count = next((name, len(column)) for name, column in columns.items())
    for name, column in columns.items():
        if len(column) != count:
            raise ValueError(
                f"column {brief(name)} has {len(column)} rows, "
                f"but column {brief(first)} has {count}"
            )
    return records(cls, columns)


def _column(name: Any, values: Any, format: Format) -> Column:
    kind = kind_of(values)
    if kind is Kind.MAPPING or isinstance(values, HasColumn):
        return read_table(values, format)
    if is_instance(values, "pandas", "Series"):
        return pandas_column(values, format)
    if lacks_arrow_type(values):
        return build(values.to_list())
    iterable = kind is Kind.TENSOR or hasattr(values, "__iter__")
    no_rows = (
        kind is Kind.TEXT
        or is_instance(values, "builtins", "set", "frozenset")
        or getattr(values, "ndim", 1) == 0
        or not (iterable or _is_arrow(values))
    )
    if no_rows or (kind is Kind.TENSOR and is_sparse(values)):
        raise TypeError(f"column {brief(name)} is this {type(values).__name__}, which has no rows")
    if is_frame(values):
        return read_table(values, format)
    if is_instance(values, "pyarrow", "Array", "ChunkedArray"):
        return arrow_column(values, format)
    if _is_arrow(values) and not is_instance(values, "datasets", "Dataset"):
        return arrow_column(_import_arrow(values).chunked_array(values), format)
    if kind is Kind.TENSOR:
        return TensorColumn(values)
    if kind is not Kind.ARRAY or values.dtype.hasobject:
        return build(values)
    plain = values.__class__ in (np.ndarray, np.memmap) and holds_numbers(values)
    return ArrayColumn(values) if plain else OtherArrayColumn(values)
