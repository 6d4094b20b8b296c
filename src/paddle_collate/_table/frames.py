"""Columns in the memory of Arrow, pandas and Hugging Face. None of them is imported here."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._compat import huggingface
from .._kernels.gathered import Dense
from .building import build, holds_numbers
from .columns import ArrayColumn, Chunks, Column, Indices, RaggedColumn


def is_instance(value: object, module: str, *classes: str) -> bool:
    """A user who passes a library's object has imported that library."""
    library = sys.modules.get(module)
    return isinstance(
        value, tuple(getattr(library, name) for name in classes if hasattr(library, name))
    )


class _ArrowColumn(Column):
    """Any type, with nulls. Arrow's own `take` would first join all the chunks."""

    def __init__(self, chunks: list[Any]) -> None:
        self._pieces, self._chunks = chunks, Chunks(list(map(len, chunks)))

    def __len__(self) -> int:
        return int(self._chunks.starts[-1])

    def get(self, index: int) -> Any:
        chunk, row = self._chunks.find(index)
        return self._pieces[chunk][row].as_py()

    def take(self, indices: Indices) -> Any:
        if len(self._pieces) == 1:
            with contextlib.suppress(NotImplementedError):  # Arrow cannot take from every type
                return self._pieces[0].take(indices).to_pylist()
        return [self._pieces[chunk][row].as_py() for chunk, row in zip(*self._chunks.find(indices))]


class _ChunkedNumbers(_ArrowColumn):
    def get(self, index: int) -> Any:
        chunk, row = self._chunks.find(index)
        return self._pieces[chunk].item(row)

    def take(self, indices: Indices) -> Any:
        pieces = self._pieces
        numbers = [pieces[chunk].item(row) for chunk, row in zip(*self._chunks.find(indices))]
        return Dense(np.array(numbers, pieces[0].dtype), "python")


def arrow_column(data: Any) -> Column:
    """Its samples are those of `to_pylist`."""
    types, kind = sys.modules["pyarrow"].types, data.type
    chunks = [chunk for chunk in getattr(data, "chunks", [data]) if len(chunk)]

    def is_number(kind: Any) -> bool:
        """Of those that become int64 or float64 as Python's numbers do."""
        whole = types.is_integer(kind) and not types.is_uint64(kind)
        return bool(whole or types.is_float32(kind) or types.is_float64(kind))

    if not chunks or data.null_count:
        return _ArrowColumn(chunks)
    if is_number(kind):
        arrays = [chunk.to_numpy() for chunk in chunks]
        return ArrayColumn(arrays[0], "python") if len(arrays) == 1 else _ChunkedNumbers(arrays)
    is_list = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    if is_list and is_number(kind.value_type):
        values = [chunk.flatten() for chunk in chunks]
        if not any(each.null_count for each in values):
            offsets = [
                np.arange(len(chunk) + 1) * kind.list_size
                if types.is_fixed_size_list(kind)
                else (own := chunk.offsets.to_numpy()) - own[0]
                for chunk in chunks
            ]
            return RaggedColumn([(v.to_numpy(), o) for v, o in zip(values, offsets)], "python")
    return _ArrowColumn(chunks)


class _PandasColumn(Column):
    """Text, categories, dates and nullable numbers. What is missing is None."""

    def __init__(self, values: Any) -> None:
        self._values = values

    def __len__(self) -> int:
        return len(self._values)

    def get(self, index: int) -> Any:
        return self.take(np.array([index]))[0]

    def take(self, indices: Indices) -> Any:
        taken = self._values.take(indices)
        return [None if missing else value for value, missing in zip(taken, taken.isna().tolist())]


def pandas_column(series: Any) -> Column:
    """By position, whatever its index."""
    if series.dtype == object:
        return build(None if gone else value for value, gone in zip(series, series.isna()))
    if isinstance(series.dtype, np.dtype) and holds_numbers(series):
        return ArrayColumn(series.to_numpy())
    if is_instance(series.array, "pandas.arrays", "ArrowExtensionArray"):
        return arrow_column(series.array.__arrow_array__())
    return _PandasColumn(series.array)


class OpaqueColumn(Column):
    """A Hugging Face dataset that transforms, formats or decodes its rows, which only it can do."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __len__(self) -> int:
        return len(self._dataset)

    def get(self, index: int) -> Any:
        return self._dataset[index]


def hugging_face_columns(dataset: Any) -> tuple[list[tuple[str, Any]], Indices | None] | None:
    """Its Arrow columns, and the rows that it shows of them; None if they are not its samples."""
    shown = dataset.format
    names = [
        n for n in dataset.column_names if shown["output_all_columns"] or n in shown["columns"]
    ]
    own = dataset.__class__.__getitem__ is sys.modules["datasets"].Dataset.__getitem__
    if (
        not (own and names)
        or shown["type"]
        or not all(_is_plain(dataset.features[n]) for n in names)
    ):
        return None
    mapping = huggingface.shown_rows(dataset)
    rows = None if mapping is None else mapping.to_numpy().astype(np.int64)
    return [(name, dataset.data.column(name)) for name in names], rows


def _is_plain(feature: Any) -> bool:
    if issubclass(feature.__class__, Mapping):
        return all(map(_is_plain, feature.values()))
    if hasattr(feature, "feature"):
        return _is_plain(feature.feature)
    return is_instance(feature, "datasets", "Value", "ClassLabel")
