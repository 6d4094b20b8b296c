"""The last steps between a collated batch and the user: ownership, Tensors, devices, feeds."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from .._containers import map_leaves, parts_of
from .._kinds import CONTAINERS, kind_of
from .._memory import is_only_view
from .._paddle import paddle, to_array, to_tensor


def owning(collate: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`collate`, with a copy of each array that something else can still reach.

    A function may refill one buffer for every batch, which loading ahead would overwrite in the
    user's hands. And a Tensor must not share its memory with the dataset.
    """

    def collate_owned(samples: Any) -> Any:
        arrays: list[Any] = []

        def note(leaf: Any) -> Any:
            if kind_of(leaf) == "array":
                arrays.append(leaf)
            return leaf

        # New containers, so an array in a container that the function keeps counts as kept.
        batch = map_leaves(collate(samples), note)
        shared = {
            id(arrays[i])
            for i in range(len(arrays))
            # Three references: the batch's, the list's and the argument.
            if sys.getrefcount(arrays[i]) > 3 or not is_only_view(arrays[i])
        }
        if not shared:
            return batch
        return map_leaves(batch, lambda leaf: leaf.copy("K") if id(leaf) in shared else leaf)

    return collate_owned


def dynamic_delivery(as_tensors: bool, place: Any) -> Callable[[Any], Any] | None:
    """What is left to do to a batch, if anything."""
    all_on_cpu = place.is_cpu_place() and paddle().get_device() == "cpu"
    if all_on_cpu and not as_tensors:
        return None

    def deliver(batch: Any) -> Any:
        seen: set[int] = set()

        def convert(leaf: Any) -> Any:
            if kind_of(leaf) == "tensor":
                return leaf if all_on_cpu else leaf.to(place)
            if not as_tensors:
                return leaf
            # One array in two fields, such as ids and labels, must give independent Tensors.
            repeated = id(leaf) in seen
            seen.add(id(leaf))
            return to_tensor(leaf.copy() if repeated else leaf, place)

        return map_leaves(batch, convert)

    return deliver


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
        batch = map_leaves(batch, lambda x: to_tensor(x if kind_of(x) == "array" else to_array(x)))
    if names is None:
        return batch
    if kind_of(batch) == "mapping" and set(batch) == set(names):
        return dict(batch)
    feeds = list(_feeds(batch))
    if len(feeds) != len(names):
        raise ValueError(f"feed_list names {names}, but a batch holds {len(feeds)} arrays")
    return dict(zip(names, feeds))


def _feeds(value: Any) -> Iterator[Any]:
    kind = kind_of(value)
    if kind in CONTAINERS:
        for part in parts_of(value, kind).values():
            yield from _feeds(part)
    elif hasattr(value, "shape"):
        yield value
