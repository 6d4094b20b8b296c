"""`decollate_batch`. Its overloads are in the stubs."""

from __future__ import annotations

from typing import Any

from ._default.split import Splitter


def decollate_batch(
    batch: Any, detach: bool = True, pad: bool = True, fill_value: Any = None
) -> Any:
    """Split a batch into a list of samples: the inverse of `default_collate_fn`.

    Arrays and Tensors split on their first axis, into views. What has no batch axis repeats in
    every sample, and comes back as it is if it is the whole input.

    >>> import numpy as np
    >>> decollate_batch({"x": np.array([1, 2]), "name": ["a", "b"], "loss": 0.5})
    [{'x': 1, 'name': 'a', 'loss': 0.5}, {'x': 2, 'name': 'b', 'loss': 0.5}]

    Args:
        batch: any nesting of containers, arrays, Tensors and plain values.
        detach: take Tensors out of the graph, and turn 0-d results into Python numbers.
        pad: give as many samples as the longest field has; otherwise, as the shortest.
        fill_value: what stands for a field that has run out.
    """
    splitter = Splitter(batch, detach, pad, fill_value)
    samples = splitter.split(batch, 0)
    return splitter.whole(batch) if samples is None else samples
