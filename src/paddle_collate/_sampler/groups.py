"""The groups of a mix, and their weights, from the user's arguments."""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from .._errors import brief
from .._kernels.operands import values_of
from .._kinds import ARRAYS, Kind, kind_of
from .arguments import at_least
from .plans import Ints

MOST_SAMPLES = 1 << 48  # positions in an epoch are ordered as floats


@dataclass(frozen=True, eq=False)
class Groups:
    """The groups lie end to end: in the dataset, or else in `members`."""

    sizes: Ints
    starts: Ints
    weights: list[int]  # whole numbers in the exact proportions that were given
    members: Ints | None = None
    group_of: Ints | None = None  # for each sample, beside `members`

    @property
    def samples(self) -> int:
        return int(self.starts[-1] + self.sizes[-1])

    def indices(self, places: Ints) -> Ints:
        return places if self.members is None else self.members[places]

    def peers(self, index: int) -> range | Ints:
        """The samples of its group."""
        if self.group_of is None:
            group = int(self.starts.searchsorted(index, "right")) - 1
        else:
            group = int(self.group_of[index])
        start, stop = int(self.starts[group]), int(self.starts[group] + self.sizes[group])
        return range(start, stop) if self.members is None else self.members[start:stop]

    def drawn(self) -> Ints:
        """The samples of the groups whose weight is not 0."""
        has_weight = np.array(list(map(bool, self.weights))).repeat(self.sizes)
        return self.indices(np.flatnonzero(has_weight))

    def checksum(self) -> int:
        crc = zlib.crc32(repr((self.sizes.tolist(), self.weights)).encode())
        return crc if self.members is None else zlib.crc32(self.members.astype("<i8").data, crc)


def groups_of_sizes(sizes: Any, weights: Any) -> Groups:
    counts = [
        at_least(0, f"sizes[{n}]", size, -1) for n, size in enumerate(_listed("sizes", sizes))
    ]
    if sum(counts) > MOST_SAMPLES:
        raise ValueError(f"sizes add up to {sum(counts):,}, but at most to {MOST_SAMPLES:,}")
    if weights is not None and len(weights := _listed("weights", weights)) != len(counts):
        raise ValueError(f"there are {len(weights)} weights for {len(counts)} sizes")
    return _groups(range(len(counts)), np.array(counts, np.int64), weights)


def groups_of_labels(labels: Any, weights: Any) -> Groups:
    names, group_of = _numbered(labels)
    if weights is not None:
        if kind_of(weights) is not Kind.MAPPING:
            raise TypeError(
                f"with labels, weights map each label to its share, not {brief(weights)}"
            )
        if lacking := [name for name in names if name not in weights]:
            raise ValueError(
                f"weights lack the label {brief(lacking[0])}. To leave it out, give it 0."
            )
        known = set(names)
        unused = [name for name in weights if name not in known]
        _whole_weights(unused, [0] * len(unused), [weights[name] for name in unused])
        weights = [weights[name] for name in names]
    groups = _groups(names, np.bincount(group_of).astype(np.int64), weights)
    members = np.argsort(group_of, kind="stable").astype(np.int64, copy=False)
    return Groups(groups.sizes, groups.starts, groups.weights, members, group_of)


def _groups(names: Sequence[Any], sizes: Ints, weights: Sequence[Any] | None) -> Groups:
    if not sizes.any():
        raise ValueError("there are no samples to mix")
    counts: list[int] = sizes.tolist()
    whole = (
        [min(n, 1) for n in counts] if weights is None else _whole_weights(names, counts, weights)
    )
    if not (common := math.gcd(*whole)):
        raise ValueError("all weights are 0")
    return Groups(sizes, np.cumsum(sizes) - sizes, [weight // common for weight in whole])


def _whole_weights(names: Sequence[Any], sizes: list[int], weights: Sequence[Any]) -> list[int]:
    ratios: list[tuple[int, int]] = []
    for name, size, weight in zip(names, sizes, weights):
        if kind_of(weight) is Kind.TEXT or not hasattr(weight, "__float__"):
            raise TypeError(f"weights[{brief(name)}] is {brief(weight)}, but must be a number")
        if not 0 <= (share := float(weight)) < math.inf:
            raise ValueError(
                f"weights[{brief(name)}] is {share}, but must be finite and not negative"
            )
        if share and not size:
            raise ValueError(f"weights[{brief(name)}] is {share}, but that group has no samples")
        ratios.append(Decimal(repr(share)).as_integer_ratio())  # as it was written: 0.7 is 7/10
    scale = math.lcm(*{below for _, below in ratios})
    return [above * (scale // below) for above, below in ratios]


def _listed(name: str, values: Any) -> list[Any]:
    kind = kind_of(values)
    if kind in (Kind.MAPPING, Kind.TEXT) or not getattr(
        values, "ndim", hasattr(values, "__iter__")
    ):
        raise TypeError(f"{name} is {brief(values)}, but must be a sequence")
    return list(values.tolist() if kind in ARRAYS else values)


def _numbered(labels: Any) -> tuple[list[Any], Ints]:
    """The different labels, in the order in which they first come, and each sample's number."""
    array: Any = values_of(labels) if kind_of(labels) is Kind.TENSOR else None
    array = np.asarray(labels) if array is None and hasattr(labels, "__array__") else array
    if array is not None and array.shape[1:] == (1,):  # as Paddle's datasets give them
        array = array[:, 0]
    if array is not None and array.ndim == 1 and array.dtype.kind in "biu":
        names, firsts, numbers = np.unique(array, return_index=True, return_inverse=True)
        order = np.argsort(firsts)
        return names[order].tolist(), np.argsort(order).astype(np.int64)[numbers]
    found: dict[Any, int] = {}
    group_of: list[int] = []
    for index, label in enumerate(_listed("labels", labels if array is None else array)):
        if kind_of(label) in ARRAYS and math.prod(label.shape) == 1:
            label = label.item()  # a Tensor would be hashed by its address
        if kind_of(label) is Kind.TENSOR or label.__class__.__hash__ is None or label != label:
            raise ValueError(f"labels[{index}] is {brief(label)}, but must be one label")
        group_of.append(found.setdefault(label, len(found)))
    return list(found), np.array(group_of, np.int64)
