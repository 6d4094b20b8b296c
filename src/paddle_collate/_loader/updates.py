"""Passing on what the user sets on a dataset: to the datasets inside it, and to its copies."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from .._compat import huggingface
from .._compat.paddle import paddle
from .._rng import derive
from .datasets import epoch_of
from .randomness import GlobalStates, seed_globals, sparing_globals
from .reachable import attributes_of, reachable, slots_of

_PLAIN = (int, float, complex, str, bytes, np.number, np.bool_)
_ABSENT = object()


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
        return [
            {name: value for name, value in _assigned(part).items() if _is_plain(value)}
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
            sparing_globals(lambda: self._set_epochs(updates))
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


class Original:
    """Watches a dataset of which copies have just been made."""

    def __init__(self, dataset: object, call: SetEpoch | None) -> None:
        self._parts = DatasetParts(dataset)
        self._remember(call)

    def updates(self, call: SetEpoch | None) -> Updates | None:
        """What has been set since the last time, given the latest `loader.set_epoch`."""
        now = enumerate(zip(self._epochs, self._read_epochs()))
        updates = Updates(
            None if call is self._call else call,
            {nth: new for nth, (old, new) in now if new is not None and new != old},
            self._parts.changed_since(self._values),
        )
        if not any(updates):
            return None
        self._remember(call)
        return updates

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


def _assigned(part: object) -> dict[str, object]:
    return {**slots_of(part), **attributes_of(part)}


def _is_plain(value: Any) -> bool:
    """A number, a string, or a short tuple of them such as an image's size."""
    if value.__class__ is tuple:
        return len(value) <= 16 and all(map(_is_plain, value))
    return issubclass(value.__class__, _PLAIN)


def _differs(old: object, new: object) -> bool:
    return old is not new and (type(old) is not type(new) or bool(old != new))
