"""The saved form of a position. Every key is spelled out here, and every value is checked.

A released version must keep opening: a change of format needs a new version and a migration.
"""

from __future__ import annotations

import base64
import copy
import pickle
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from .._compat.paddle import generator_state
from .._errors import brief
from .._randomness import GlobalStates
from .._sampler.layouts import Layout, Stint
from .migrations import Saved, from_version_1, from_version_2, from_version_3
from .position import (
    EpochStart,
    Order,
    Position,
    PriorEpoch,
    ReaderPosition,
    SamplerState,
    Sharding,
    Snapshot,
    StartingRng,
)

_MIGRATIONS = (from_version_1, from_version_2, from_version_3)
VERSION = len(_MIGRATIONS) + 1
Settings: TypeAlias = Mapping[str, int | float | str | None]
_SETTING_NAMES = {
    "replicas": "replicas (the number of ranks)",
    "split": "split (whether the loader has num_replicas, rank or a MixSampler)",
    "mix": "the checksum of the MixSampler's groups, weights, num_samples and seed",
    "nodes": "split_dataset_by_node's number of ranks",
}


@dataclass
class BadSamples:
    """Those that `on_error` has met in an epoch."""

    count: int = 0
    keys: set[int] = field(default_factory=set[int])  # their indices' checksums, where known


class Checkpoint(NamedTuple):
    """All that `state_dict` holds, apart from the settings that it is checked against."""

    position: Position
    bad_samples: BadSamples
    next_epoch: int | None = None  # if it was set, between two epochs
    reseed: bool | None = None


def dump(saved: Checkpoint, settings: Settings) -> dict[str, Any]:
    position = saved.position
    start, order = position.start, position.start.order
    return {
        "version": VERSION,
        "settings": dict(settings),
        "seed": start.seed,
        "reseed": saved.reseed,
        "epoch": start.epoch,
        "next_epoch": saved.next_epoch,
        "key": start.key,
        "legacy": start.legacy,
        "batches": position.batches,
        "errors": saved.bad_samples.count,
        "failed": sorted(saved.bad_samples.keys),
        "finished": position.finished,
        "order": {
            "samplers": [
                {"epoch": sampler.epoch, "state": copy.deepcopy(sampler.state)}
                for sampler in order.samplers
            ],
            "earlier": [
                {"epoch": p.epoch, "sampler_epochs": list(p.sampler_epochs), "batches": p.batches}
                for p in order.earlier
            ],
            "generators": _dump_generators(order.generators),
            "first_checksum": order.first_checksum,
            "checksum": position.checksum,
            "stints": list(map(_dump_stint, order.stints)),
        },
        "stream": {
            "sharding": start.sharding and start.sharding.value,
            "readers": [_dump_reader(reader) for reader in position.readers],
            "turn": position.turn,
            "carried": [snapshot and _dump_snapshot(snapshot) for snapshot in start.carried],
            "abandoned": start.abandoned,
            "unread_state": copy.deepcopy(start.unread_state),
        },
    }


def load(state: Saved, settings: Settings) -> Checkpoint:
    """Raises ValueError unless `state` is whole, and from a loader with these `settings`."""
    try:
        version = _count(state, "version")
        if not 1 <= version <= VERSION:
            raise ValueError(
                f"the state has format version {version}, but this release of paddle-collate "
                f"reads versions up to {VERSION}."
            )
        _count(state, "epoch")  # which the migrations compute with
        for migrate in _MIGRATIONS[version - 1 :]:
            state = migrate(state, settings)
        differences = [
            f"{_SETTING_NAMES.get(name, name.replace('_', ' '))} is "
            f"{brief(state['settings'].get(name))} in the state but {brief(value)} here"
            for name, value in settings.items()
            if state["settings"].get(name) != value
        ]
        if differences:
            raise ValueError(f"the state is from another loader: {'; '.join(differences)}.")
        keys = {_count({"failed": key}, "failed") for key in state["failed"]}
        return Checkpoint(
            _position(state),
            BadSamples(_count(state, "errors"), keys),
            _integer(state, "next_epoch"),
            None if state["reseed"] is None else _flag(state, "reseed"),
        )
    except (LookupError, TypeError, AttributeError, struct.error) as error:
        raise ValueError(f"this is not a whole state of a DataLoader ({error!r}).") from error


def _position(state: Saved) -> Position:
    order, stream = state["order"], state["stream"]
    _require(stream["sharding"] in (None, *(each.value for each in Sharding)), stream, "sharding")
    start = EpochStart(
        _integer(state, "seed"),
        _count(state, "epoch"),
        _integer(state, "key"),
        _order(order),
        stream["sharding"] and Sharding(stream["sharding"]),
        tuple(snapshot and _snapshot(snapshot) for snapshot in stream["carried"]),
        _flag(stream, "abandoned"),
        copy.deepcopy(stream["unread_state"]),
        _flag(state, "legacy"),
    )
    readers, turn = tuple(map(_reader, stream["readers"])), _count(stream, "turn")
    _require(turn < max(len(readers), 1), stream, "turn")
    batches = _count(state, "batches")
    _require(start.key is not None or not batches, state, "key")
    firsts = [stint.first for stint in start.order.stints] or [0]
    _require(firsts == sorted(firsts) and firsts[0] == 0 and firsts[-1] <= batches, order, "stints")
    finished = _flag(state, "finished")
    return Position(start, batches, _count(order, "checksum"), readers, turn, finished)


def _order(saved: Saved) -> Order:
    return Order(
        tuple(
            SamplerState(_integer(sampler, "epoch"), copy.deepcopy(sampler["state"]))
            for sampler in saved["samplers"]
        ),
        tuple(map(_prior_epoch, saved["earlier"])),
        _generators(saved["generators"]),
        _integer(saved, "first_checksum"),
        tuple(map(_stint, saved["stints"])),
    )


def _dump_stint(stint: Stint) -> dict[str, Any]:
    layout = stint.layout
    return {
        "replicas": layout.replicas,
        "batch_size": layout.batch_size,
        "drop_last": layout.drop_last,
        "equal_steps": layout.equal_steps,
        "first": stint.first,
    }


def _stint(saved: Saved) -> Stint:
    replicas, batch_size = _count(saved, "replicas"), _integer(saved, "batch_size")
    _require(replicas > 0, saved, "replicas")
    _require(batch_size is None or batch_size > 0, saved, "batch_size")
    layout = Layout(replicas, batch_size, _flag(saved, "drop_last"), _flag(saved, "equal_steps"))
    return Stint(layout, _count(saved, "first"))


def _prior_epoch(saved: Saved) -> PriorEpoch:
    epochs = tuple(_integer({"epoch": epoch}, "epoch") for epoch in saved["sampler_epochs"])
    return PriorEpoch(_count(saved, "epoch"), epochs, _integer(saved, "batches"))


def _dump_reader(reader: ReaderPosition) -> dict[str, Any]:
    if reader.failure:
        raise RuntimeError(f"the stream's own state cannot be saved: {reader.failure}")
    return {
        "batches": reader.batches,
        "checksum": reader.checksum,
        "first_checksum": reader.first_checksum,
        "ended": reader.ended,
        "halfway": reader.halfway,
        "snapshots": [_dump_snapshot(snapshot) for snapshot in reader.snapshots],
        "origin": {
            "worker_seed": reader.origin.worker_seed,
            "generators": _dump_generators(reader.origin.generators),
        },
    }


def _reader(saved: Saved) -> ReaderPosition:
    origin = saved["origin"]
    return ReaderPosition(
        _count(saved, "batches"),
        _count(saved, "checksum"),
        _integer(saved, "first_checksum"),
        _flag(saved, "ended"),
        tuple(map(_snapshot, saved["snapshots"])),
        StartingRng(_integer(origin, "worker_seed"), _generators(origin["generators"])),
        halfway=_flag(saved, "halfway"),
    )


def _dump_snapshot(snapshot: Snapshot) -> dict[str, Any]:
    return {
        "batches": snapshot.batches,
        "checksum": snapshot.checksum,
        "unread": snapshot.unread,
        "unread_checksum": snapshot.unread_checksum,
        "state": pickle.loads(snapshot.pickled),
    }


def _snapshot(saved: Saved) -> Snapshot:
    return Snapshot(
        _count(saved, "batches"),
        _count(saved, "checksum"),
        pickle.dumps(saved["state"]),
        _count(saved, "unread"),
        _integer(saved, "unread_checksum"),
    )


def _dump_generators(states: GlobalStates) -> dict[str, Any]:
    saved: dict[str, Any] = {"python": None, "numpy": None, "paddle": None}
    if states.python is not None:
        saved["python"] = {"words": _pack(states.python[1]), "gauss": states.python[2]}
    if (numpy := states.numpy) is not None:
        if numpy["bit_generator"] != "MT19937":
            raise RuntimeError("np.random has an unusual bit generator. To resume, pass seed=.")
        saved["numpy"] = {**numpy, "state": {**numpy["state"], "key": _pack(numpy["state"]["key"])}}
    if states.cpu is not None:
        device, seed, offset, engine = states.cpu.__getstate__()
        # As text, because some JSON readers would round 64 bits.
        saved["paddle"] = [device, str(seed), str(offset), bytes(engine).decode()]
    return saved


def _generators(saved: Saved) -> GlobalStates:
    python, numpy, cpu = saved["python"], saved["numpy"], saved["paddle"]
    if python is not None:
        python = (3, _unpack(python["words"], 625), python["gauss"])
    if numpy is not None:
        key = list(_unpack(numpy["state"]["key"], 624))
        numpy = {**numpy, "state": {**numpy["state"], "key": key}}
    if cpu is not None:
        cpu = generator_state((cpu[0], int(cpu[1]), int(cpu[2]), list(cpu[3].encode())))
    return GlobalStates(python, numpy, cpu)


def _pack(words: list[int]) -> str:
    return base64.b64encode(struct.pack(f"<{len(words)}I", *words)).decode()


def _unpack(text: str, count: int) -> tuple[int, ...]:
    return struct.unpack(f"<{count}I", base64.b64decode(text))


def _integer(saved: Saved, name: str) -> int | None:
    value: int | None = saved[name]
    _require(value is None or type(value) is int, saved, name)
    return value


def _count(saved: Saved, name: str) -> int:
    value: int = saved[name]
    _require(type(value) is int and value >= 0, saved, name)
    return value


def _flag(saved: Saved, name: str) -> bool:
    value: bool = saved[name]
    _require(type(value) is bool, saved, name)
    return value


def _require(holds: bool, saved: Saved, name: str) -> None:
    if not holds:
        raise ValueError(f"the state is damaged: its {name} is {brief(saved[name])}.")
