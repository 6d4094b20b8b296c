"""The drop-in replacements for Paddle's two default functions. Their overloads are in the stubs."""

from __future__ import annotations

from typing import Any

from ._containers import map_leaves
from ._default.collate import as_samples, collate, hides_culprit
from ._errors import CollateError, raised_on


def default_collate_fn(batch: Any) -> Any:
    """Turn samples into a batch, as Paddle's function of this name does, checking every sample.

    Arrays, Tensors and numbers are stacked on a new first axis, text is kept in a list, and
    mappings, records and sequences are collated field by field.

    >>> default_collate_fn([{"x": 1, "name": "a"}, {"x": 2, "name": "b"}])
    {'x': array([1, 2]), 'name': ['a', 'b']}

    Args:
        batch: the samples, at least one.

    Raises:
        CollateError: if the samples cannot be batched without changing or losing a value.
    """
    samples = batch if batch.__class__ is list and batch else as_samples(batch)
    try:
        return collate(samples, None, 0)
    except CollateError as error:
        if hides_culprit(batch, samples):
            return default_collate_fn(list(batch))
        raised_on(error, samples)
        raise


def default_convert_fn(sample: Any) -> Any:
    """Convert one sample for unbatched loading: the containers of a batch, the same values.

    >>> default_convert_fn({"size": (2, 3)})
    {'size': [2, 3]}

    Args:
        sample: any sample.
    """
    return map_leaves(sample, lambda leaf: leaf, keep_sequences=False)
