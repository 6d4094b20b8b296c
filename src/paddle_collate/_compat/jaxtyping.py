"""Reading jaxtyping's annotations, such as `Float32[Tensor, "b 3"]`, without importing it."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple


class ArrayAnnotation(NamedTuple):
    array_type: Any
    axes: str  # in jaxtyping's syntax
    family: str  # such as "Float"
    dtypes: tuple[str, ...] | None  # None for any


def read(form: Any) -> ArrayAnnotation | None:
    """None for anything else."""
    base = getattr(sys.modules.get("jaxtyping"), "AbstractArray", None)
    if base is None or base not in getattr(form, "__mro__", ())[1:]:
        return None
    dtypes = tuple(map(str, form.dtypes)) if form.dtypes.__class__ is tuple else None
    return ArrayAnnotation(form.array_type, form.dim_str, form.dtype.__name__, dtypes)
