"""Passing on what the user sets on a dataset: to the datasets inside it, and to its copies."""

from __future__ import annotations

import dis
import functools
from collections.abc import Collection
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._compat import huggingface
from .._compat.paddle import paddle
from .._iterables import epoch_of
from .._randomness import GlobalStates, preserving_globals, seed_globals
from .._rng import derive
from .contents import attributes_of, slots_of
from .reachable import loading_methods, reachable

_PLAIN = (int, float, complex, str, bytes, np.number, np.bool_, type(None))
_ABSENT = object()


class _Other(NamedTuple):
    """Stands for a value that is not sent to copies."""

    identity: int


class SetEpoch(NamedTuple):
    """One call of `loader.set_epoch`."""

    epoch: int
    generators: GlobalStates  # as they were then, so that a copy draws what its original drew


class Updates(NamedTuple):
    """What has been set since a copy was last told. The keys are positions in `DatasetParts`."""

    call: SetEpoch | None
    epochs: dict[int, int]
    attributes: dict[int, dict[str, object]]


def set_epoch(dataset: object, epoch: int) -> SetEpoch | None:
    """Returns what a copy needs to repeat the call, or None if no part has `set_epoch`."""
    parts = [part for part in _nested(dataset) if hasattr(part, "set_epoch")]
    call = SetEpoch(epoch, GlobalStates.read()) if parts else None
    for part in parts:
        part.set_epoch(epoch)
    return call


class DatasetParts:
    """A dataset, those nested in it, and the Hugging Face streams that it holds.

    A copy of the dataset has its parts in the same order.
    """

    def __init__(self, dataset: object) -> None:
        self.dataset: Any = dataset
        self.nested = _nested(dataset)
        held = filter(huggingface.is_stream, reachable(dataset))
        self.all: list[Any] = [
            *self.nested,
            *(s for s in held if not any(s is n for n in self.nested)),
        ]

    def values(self) -> list[dict[str, object]]:
        """Each part's attributes, but for those that loading assigns.

        Those are a copy's own, such as which chunk it has in its cache.
        """
        return [
            {
                name: value if _is_plain(value) else _Other(id(value))
                for name, value in {**slots_of(part), **attributes_of(part)}.items()
                if name not in _assigned_by_loading(part.__class__)
            }
            for part in self.nested
        ]

    def changed_since(self, before: list[dict[str, object]]) -> dict[int, dict[str, object]]:
        changed = (
            {name: value for name, value in now.items() if _differs(old.get(name, _ABSENT), value)}
            for old, now in zip(before, self.values())
        )
        return {nth: values for nth, values in enumerate(changed) if values}

    def apply(self, updates: Updates, spared: dict[int, Collection[str]]) -> None:
        """Bring this copy up to date, but for the `spared` attributes."""
        if updates.call or updates.epochs:
            preserving_globals(lambda: self._set_epochs(updates))
        for nth, values in updates.attributes.items():
            for name in values.keys() - spared.get(nth, ()):
                object.__setattr__(self.nested[nth], name, values[name])

    def _set_epochs(self, updates: Updates) -> None:
        # A `set_epoch` that shuffles the dataset must do so alike in all workers.
        if updates.call:
            updates.call.generators.restore()
            set_epoch(self.dataset, updates.call.epoch)
        for nth, part in enumerate(self.all):
            if (epoch := updates.epochs.get(nth)) is not None and epoch != epoch_of(part):
                seed_globals(derive("set_epoch", epoch, nth))
                part.set_epoch(epoch)


class DatasetWatcher:
    """Tells what the user has set on a dataset since copies of it were made, or were last told."""

    def __init__(self, dataset: object, call: SetEpoch | None) -> None:
        self._parts = DatasetParts(dataset)
        self._remember(call)

    def updates(self, call: SetEpoch | None) -> Updates | None:
        """What has been set since the last time, given the latest `loader.set_epoch`."""
        now = enumerate(zip(self._epochs, self._read_epochs()))
        updates = Updates(
            None if call is self._call else call,
            {nth: new for nth, (old, new) in now if new is not None and new != old},
            self._plain_changes(),
        )
        if not any(updates):
            return None
        self._remember(call)
        return updates

    def _plain_changes(self) -> dict[int, dict[str, object]]:
        """None counts only in place of a plain value: a file that is closed stays open there."""
        changes: dict[int, dict[str, object]] = {}
        for nth, values in self._parts.changed_since(self._values).items():
            for name, value in values.items():
                replaced = self._values[nth].get(name) if value is None else value
                if not isinstance(replaced, _Other):
                    changes.setdefault(nth, {})[name] = value
        return changes

    def _remember(self, call: SetEpoch | None) -> None:
        self._call, self._epochs, self._values = call, self._read_epochs(), self._parts.values()

    def _read_epochs(self) -> list[int | None]:
        return [epoch_of(part) if hasattr(part, "set_epoch") else None for part in self._parts.all]


def _nested(dataset: Any) -> list[Any]:
    """Each once, and the inner ones first, so that an outer `set_epoch` has the last word."""
    io = paddle().io
    inner: list[Any] = []
    if isinstance(dataset, io.Subset):
        inner = [getattr(dataset, "dataset", None)]
    elif isinstance(dataset, (io.ConcatDataset, io.ChainDataset, io.ComposeDataset)):
        inner = getattr(dataset, "datasets", [])
    parts = {id(part): part for each in inner for part in _nested(each)}
    return [*parts.values(), dataset]


@functools.lru_cache(maxsize=1024)
def _assigned_by_loading(cls: type) -> set[str]:
    names: set[str] = set()
    for method in loading_methods(cls):
        own = method.__code__.co_varnames[:1]
        for before, step in pairwise(dis.get_instructions(method)):
            if step.opname == "STORE_ATTR":
                # Python 3.13 may load two variables in one step.
                owner = before.argval[-1] if before.argval.__class__ is tuple else before.argval
                if "LOAD_FAST" not in before.opname or owner in own:
                    names.add(step.argval)
    return names


def _is_plain(value: Any) -> bool:
    """A number, a string, None, or a short tuple of them such as an image's size."""
    if value.__class__ is tuple:
        return len(value) <= 16 and all(map(_is_plain, value))
    return issubclass(value.__class__, _PLAIN)


def _differs(old: object, new: object) -> bool:
    return old is not new and (type(old) is not type(new) or bool(old != new))
