"""The last steps between a collated batch and the user: Tensors, devices and static feeds."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from .._compat.paddle import current_place
from .._containers import flatten, map_leaves
from .._declared.entries import Entry
from .._devices import Place, is_cpu, move, upload
from .._errors import CollateError, blame_whole
from .._kinds import Kind, kind_of
from .._paddle import to_array, to_tensor


def dynamic_delivery(
    as_tensors: bool, place: Place, own_batches: bool
) -> Callable[[Any], Any] | None:
    """What is left to do to a batch, if anything."""
    all_on_cpu = is_cpu(place) and is_cpu(current_place())
    if all_on_cpu and not as_tensors:
        return None
    may_queue = own_batches and not is_cpu(place)

    def deliver(batch: Any) -> Any:
        seen: set[int] = set()

        def convert(leaf: Any) -> Any:
            if leaf.__class__ is not np.ndarray and kind_of(leaf) is Kind.TENSOR:
                if may_queue and leaf.stop_gradient and leaf.place.is_cpu_place():
                    return upload(leaf, math.prod(leaf.shape), place)
                return leaf if all_on_cpu else move(leaf, place)
            if not as_tensors:
                return leaf
            # One array in two fields, such as ids and labels, must give independent Tensors.
            repeated = id(leaf) in seen
            seen.add(id(leaf))
            return to_tensor(leaf.copy() if repeated else leaf, place)

        return map_leaves(batch, convert)

    return deliver


def held_to(batch_type: Entry, deliver: Callable[[Any], Any] | None) -> Callable[[Any], Any]:
    """`deliver`, for a `DataLoader[Batch]` whose batches no typed function vouches for."""

    def deliver_held(batch: Any) -> Any:
        try:
            return batch_type.conform(deliver(batch) if deliver else batch, {})
        except CollateError as error:
            blame_whole(
                error,
                f"without a collate_fn for it, this DataLoader[{batch_type.name}]'s batch",
            )
            raise

    return deliver_held


def static_steps(
    batches: Iterator[Any], as_tensors: bool, places: int, names: list[str] | None
) -> Iterator[Any]:
    """A static graph takes a batch per place at each step; with `names`, as feed dicts.

    They stay on the CPU: the Executor moves what it is fed.
    """
    while step := [_static_batch(batch, as_tensors, names) for batch in islice(batches, places)]:
        yield step[0] if names is None and places == 1 else step


def _static_batch(batch: Any, as_tensors: bool, names: list[str] | None) -> Any:
    if as_tensors:
        batch = map_leaves(
            batch, lambda x: to_tensor(x if kind_of(x) is Kind.ARRAY else to_array(x))
        )
    if names is None:
        return batch
    if kind_of(batch) is Kind.MAPPING and set(batch) == set(names):
        return dict(batch)
    feeds = [leaf for _, leaf in flatten(batch) if hasattr(leaf, "shape")]
    if len(feeds) != len(names):
        raise ValueError(f"feed_list names {names}, but a batch holds {len(feeds)} arrays")
    return dict(zip(names, feeds))
