"""Datasets that refill one array or container for every sample.

A batch of such samples would repeat its last one, so each gets a copy of what is refilled.
Where the sharing was meant, a copy does less harm than an error would.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable, Iterator
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from ..._kernels.operands import values_of
from ..._kinds import Kind, classes_of, kind_of
from ..._paddle import is_sparse
from ..contents import SEQUENCES, contents_of, walk, with_contents
from .ownership import copy_of

_T = TypeVar("_T")
# This many samples are compared with the first, which finds a ring of as many buffers. Samples
# that share something small are watched for longer, since the first ones may be equal.
_COMPARED, _COMPARED_IF_SHARING = 4, 64
_SMALL_VALUES = 1 << 16
# A larger array may be the whole dataset. It is compared by an excerpt, and never copied.
_MAX_VALUES = 1 << 23
_MAX_PARTS = 512
_MAX_FIELDS = 16
_ROWS: Any = (tuple, list)
_MAX_DEPTH = 8
_ADVICE = "Make a new one for each sample, or return a copy."


class RefillGuard:
    """Watches an epoch's first samples. If they are refilled, it copies all that follow.

    Args:
        alone: whether no other thread reads the same dataset.
    """

    def __init__(self, alone: bool) -> None:
        self._alone = alone
        self._compared, self._limit = 0, _COMPARED
        # By id, the containers that are refilled and the objects that are only pointed to.
        self._refilled: dict[int, object] = {}
        self._pointed_to: dict[int, object] = {}
        self.is_watching, self.is_copying = True, False
        # An array that two later samples shared, and for how many more batches it is watched.
        self._suspect: Any = None
        self._suspect_batches = 0

    def read(self, read: Callable[[int], list[Any]], count: int) -> list[Any]:
        """`read(count)`, in pieces. A piece may be short, or empty."""
        if count < 2 or not (self.is_watching or self.is_copying):
            return self.read_whole(read, count)
        samples: list[Any] = []
        first: _Remembered | None = None
        for left in range(count, 0, -1):
            if not (self.is_watching or self.is_copying):
                samples += read(left)
                break
            for sample in read(1):
                if self.is_watching and first is None:
                    first = _Remembered(sample)
                elif first and self._has_refilled(first, sample):
                    # Nothing had changed until now, so what is remembered holds for all of them.
                    samples, first = [self._detached(each, first) for each in samples], None
                samples.append(self._detached(sample) if self.is_copying else sample)
        if first and first.changed_arrays():
            raise _refilled_too_late()
        self._look_for_suspect(samples)
        return samples

    def read_whole(self, read: Callable[[_T], list[Any]], keys: _T) -> list[Any]:
        """`read(keys)`. Raises for refilling that has begun after the samples that were watched."""
        if not self._suspect_batches:
            samples = read(keys)
        else:
            self._suspect_batches -= 1
            suspect = self._suspect
            before = _excerpt(suspect, _SMALL_VALUES).tobytes()
            samples = read(keys)
            if _excerpt(suspect, _SMALL_VALUES).tobytes() != before:
                holders = (_overlaps(suspect, _parts(sample)) for sample in samples)
                if sum(holders) > 1:
                    raise _refilled_too_late()
        self._look_for_suspect(samples)
        return samples

    def _look_for_suspect(self, samples: list[Any]) -> None:
        """It runs for every batch, so it looks at just the top of the last two samples."""
        if len(samples) < 2 or self.is_copying:
            return
        first, second = samples[-2], samples[-1]
        if first.__class__ is dict is second.__class__:
            first, second = first.values(), second.values()
        elif not (first.__class__ is second.__class__ and isinstance(first, _ROWS)):
            first, second = (first,), (second,)
        for own, other in zip(first, second) if len(first) <= _MAX_FIELDS else ():
            if own.__class__ is np.ndarray is other.__class__ and own is not self._suspect:
                base = own.base
                if own is other or (
                    base is other.base is not None and np.may_share_memory(own, other)
                ):
                    self._suspect, self._suspect_batches = own, _COMPARED
                    return

    def _has_refilled(self, first: _Remembered, sample: Any) -> bool:
        self._compared += 1
        shared, pointed_to = first.shared_with(sample)
        if shared and sum(map(_size, shared)) <= _SMALL_VALUES:
            self._limit = _COMPARED_IF_SHARING
        self.is_watching = self._compared < self._limit
        if not (changed := list(filter(first.has_changed, shared))):
            return False
        if max(map(_size, changed)) > _MAX_VALUES:
            raise _refilled_too_late()
        if not self._alone:
            raise RuntimeError(
                "the dataset refills one array, dict or list for several samples, so threads "
                f"would overwrite each other's. {_ADVICE} Or pass worker_type='process'."
            )
        self._refilled = {id(part): part for part in shared if not first.is_vocabulary(part)}
        self._pointed_to, self.is_watching, self.is_copying = pointed_to, False, True
        return True

    def _detached(self, value: Any, earlier: _Remembered | None = None, depth: int = 0) -> Any:
        """`value` with copies of all that may be refilled: as it is, or as it was `earlier`."""
        if _is_array(value):
            if _size(value) > _MAX_VALUES:
                return value
            return copy_of(earlier.array(value) if earlier else value)
        if depth > _MAX_DEPTH or id(value) in self._pointed_to or not _is_container(value):
            return value
        is_refilled = id(value) in self._refilled
        entries = earlier.entries(value) if earlier and is_refilled else contents_of(value)
        own = {key: self._detached(part, earlier, depth + 1) for key, part in entries.items()}
        if not is_refilled and all(own[key] is part for key, part in entries.items()):
            return value
        return with_contents(value, own)


def shares_parts(first: Any, others: list[Any]) -> bool:
    """Whether refilling one of the other samples could change the first."""
    remembered = _Remembered(first)
    return any(remembered.shared_with(other)[0] for other in others)


def keeping(sample: Any, read: Callable[[], _T]) -> _T:
    """`read()`, while a sample from before it is still to be used. Raises if that is refilled."""
    remembered, result = _Remembered(sample), read()
    if remembered.changed_arrays():
        raise _refilled_too_late()
    return result


class _Remembered:
    """A sample, and what each of its arrays and containers held when it was read."""

    def __init__(self, sample: Any) -> None:
        self._sample, self._parts = sample, _parts(sample)
        self._objects = {id(part): part for part in self._parts[1:] if _is_object(part)}
        self._before = {
            _key(part): copy_of(_excerpt(part)) if _is_array(part) else contents_of(part)
            for part in self._parts
        }

    def shared_with(self, sample: Any) -> tuple[list[Any], dict[int, object]]:
        """The parts that `sample` has too, and apart from them the objects in both, by id."""
        theirs = _parts(sample)
        ids = set(map(id, theirs))
        objects = {key: part for key, part in self._objects.items() if key in ids}
        return [p for p in self._outside(objects) if id(p) in ids or _overlaps(p, theirs)], objects

    def _outside(self, objects: Collection[int]) -> list[Any]:
        if not objects:
            return self._parts
        return [part for part in _parts(self._sample, objects) if _key(part) in self._before]

    def has_changed(self, part: Any) -> bool:
        before = self._before[_key(part)]
        if _is_array(part):
            return values_of(_excerpt(part)).tobytes() != values_of(before).tobytes()
        now = contents_of(part)
        same = now.keys() == before.keys() and all(_same(now[key], before[key]) for key in now)
        return not (same or self.is_vocabulary(part))

    def is_vocabulary(self, part: Any) -> bool:
        """Whether it is a container inside the sample that is added to, or that counts things."""
        if part is self._sample or _is_array(part):
            return False
        before, now = self._before[id(part)], contents_of(part)
        kept = [_same(now.get(key), old) for key, old in before.items()]
        if part.__class__ is not dict:
            return all(kept) and len(now) > len(before)
        counts = classes_of(now.values()) == {int} and any(kept) and not all(kept)
        return before.keys() < now.keys() or counts

    def changed_arrays(self) -> list[Any]:
        """Those that have changed, but not inside objects, which may be shared on purpose."""
        return [p for p in self._outside(self._objects) if _is_array(p) and self.has_changed(p)]

    def array(self, array: Any) -> Any:
        if _key(array) not in self._before and _overlaps(array, self.changed_arrays()):
            raise _refilled_too_late()
        return self._before.get(_key(array), array)

    def entries(self, container: object) -> dict[Any, Any]:
        entries: dict[Any, Any] = self._before[id(container)]
        return entries


def _refilled_too_late() -> RuntimeError:
    return RuntimeError(
        "the dataset refills an array that it gave in an earlier sample, so this batch and earlier "
        f"ones may hold wrong values. {_ADVICE}"
    )


def _parts(sample: Any, skipped: Collection[int] = ()) -> list[Any]:
    """The sample, and the arrays and containers in it."""

    def inner(part: Any) -> Iterator[Any]:
        if _is_array(part) or (part.__class__ is list and classes_of(part) <= {int, float, str}):
            return
        for entry in islice(contents_of(part).values(), _MAX_PARTS):
            if id(entry) not in skipped and (_is_array(entry) or _is_container(entry)):
                yield entry

    return walk(sample, inner, _MAX_PARTS) if _is_array(sample) or _is_container(sample) else []


def _is_array(value: Any) -> bool:
    kind = kind_of(value)
    return kind is Kind.ARRAY or (kind is Kind.TENSOR and not is_sparse(value))


def _is_container(value: Any) -> bool:
    """A lazy container is not opened, and a large one is taken for a table of the dataset's."""
    if issubclass(value.__class__, dict):
        return len(value) <= _MAX_PARTS
    if issubclass(value.__class__, (*SEQUENCES, bytearray)):
        return len(value) <= _SMALL_VALUES
    is_data = kind_of(value) in (Kind.MAPPING, Kind.RECORD, Kind.UNKNOWN) and not callable(value)
    return is_data and not isinstance(value, (set, frozenset)) and bool(contents_of(value))


def _is_object(part: Any) -> bool:
    return part.__class__ not in (dict, *SEQUENCES, bytearray) and not _is_array(part)


def _size(part: Any) -> int:
    return math.prod(part.shape) if _is_array(part) else len(contents_of(part))


def _excerpt(array: Any, most: int = _MAX_VALUES) -> Any:
    size = _size(array)
    return array if size <= most else values_of(array).flat[:: size // _SMALL_VALUES | 1]


def _key(part: Any) -> Hashable:
    """The same for two views of the same bytes."""
    if kind_of(part) is Kind.ARRAY:
        return part.__array_interface__["data"][0], part.shape, part.strides, part.dtype
    return id(part)


def _overlaps(part: Any, others: list[Any]) -> bool:
    arrays = (other for other in others if kind_of(other) is Kind.ARRAY)
    return kind_of(part) is Kind.ARRAY and any(np.may_share_memory(part, other) for other in arrays)


def _same(first: object, second: object) -> bool:
    return first is second or (
        kind_of(first) in (Kind.NUMBER, Kind.TEXT) and repr(first) == repr(second)
    )
