"""The columns of pandas and of Hugging Face. Neither is imported here."""

from __future__ import annotations

import copy
import sys
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from .._compat import huggingface
from .._kernels.gathered import Format
from .arrays import ArrayColumn
from .arrow import ArrowColumn, arrow_column
from .arrow_types import dtype_of
from .building import build, holds_numbers
from .columns import Column, DatasetColumn, MappedColumn, NullableColumn, Rows, SelectedColumn
from .memory_maps import SameFiles
from .records import records


def is_instance(value: object, module: str, *classes: str) -> bool:
    """A user who passes a library's object has imported that library."""
    library = sys.modules.get(module)
    return isinstance(
        value, tuple(getattr(library, name) for name in classes if hasattr(library, name))
    )


class _PandasColumn(Column):
    """Text, categories and dates. What is missing is None."""

    def __init__(self, values: Any) -> None:
        self._values = values

    def __len__(self) -> int:
        return len(self._values)

    def get(self, index: int) -> Any:
        return self.take(Rows(np.array([index])))[0]

    def take(self, rows: Rows) -> Sequence[Any]:
        taken = self._values.take(rows.indices)
        return [None if missing else value for value, missing in zip(taken, taken.isna().tolist())]


def pandas_column(series: Any, format: Format) -> Column:
    """By position, whatever its index. What pandas could change in place is copied."""
    values = series.array
    if series.dtype == object:
        return build(None if gone else value for value, gone in zip(series, series.isna()))
    if isinstance(series.dtype, np.dtype) and holds_numbers(series):
        return ArrayColumn(series.to_numpy(copy=True))
    if is_instance(values, "pandas.arrays", "ArrowExtensionArray"):
        data = values.__arrow_array__()
        return arrow_column(data, format if dtype_of(data.type) is None else Format.NUMPY)
    if is_instance(values, "pandas.arrays", "IntegerArray", "FloatingArray", "BooleanArray"):
        numbers = ArrayColumn(values.to_numpy(values.dtype.numpy_dtype, True, 0))
        missing = values.isna()
        return NullableColumn(numbers, ArrayColumn(~missing)) if missing.any() else numbers
    return _PandasColumn(values.copy())


def lacks_arrow_type(values: Any) -> bool:
    """polars would hand Arrow the addresses of its objects, or a type of its own."""
    is_series = is_instance(values, "polars", "Series")
    return is_series and any(name in str(values.dtype.base_type()) for name in ("Object", "128"))


class _HuggingFaceRows:
    """A dataset, which pickles by the names of its files."""

    def __init__(self, dataset: Any) -> None:
        self._files = SameFiles((file["filename"] for file in dataset.cache_files), dataset.data)
        self._dataset = dataset

    @property
    def data(self) -> Any:
        return self._dataset.data

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: int) -> Any:
        return self._dataset[index]


def hugging_face_column(dataset: Any, format: Format) -> Column:
    """By column wherever the dataset's rows are just what its Arrow table holds."""
    # A copy, so that a later set_transform reaches neither this process nor a spawned one.
    dataset = copy.copy(dataset)
    shown, source = dataset.format, _HuggingFaceRows(dataset)
    names = [
        n for n in dataset.column_names if shown["output_all_columns"] or n in shown["columns"]
    ]
    is_stock = dataset.__class__.__getitem__ is sys.modules["datasets"].Dataset.__getitem__
    if format is Format.NUMPY and (shown["type"] == "custom" or not is_stock):
        raise ValueError(
            'format="numpy" is for stored columns, but this dataset transforms its rows. '
            "Make the table without the transform, and apply that with table.map()."
        )
    if not (is_stock and names) or (shown["type"] and format is not Format.NUMPY):
        return DatasetColumn(source)
    mapping = huggingface.shown_rows(dataset)
    rows = None if mapping is None else mapping.to_numpy().astype(np.int64)
    columns: dict[str, Column] = {}
    for name in names:
        if _is_stored(dataset.features[name], format):
            column = ArrowColumn(source, (dataset.data.column_names.index(name),), format)
            columns[name] = column if rows is None else SelectedColumn(column, rows)
        else:
            alone = _HuggingFaceRows(dataset.with_format(None, [name]))
            columns[name] = MappedColumn(DatasetColumn(alone), itemgetter(name))
    return records(dict, columns)


def _is_stored(feature: Any, format: Format) -> bool:
    """False for an image, say, which the dataset decodes as it is read."""
    if issubclass(feature.__class__, Mapping):
        return all(_is_stored(each, format) for each in feature.values())
    if hasattr(feature, "feature"):
        return _is_stored(feature.feature, format)
    arrays = ("Array2D", "Array3D", "Array4D", "Array5D") if format is Format.NUMPY else ()
    return is_instance(feature, "datasets", "Value", "ClassLabel", *arrays)
