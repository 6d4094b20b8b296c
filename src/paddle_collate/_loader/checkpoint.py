"""The saved form of a position. Every key is spelled out here, and every value is checked.

A released version must keep opening: a change of format needs a new version and a migration.
"""

from __future__ import annotations

import base64
import copy
import pickle
import struct
from collections.abc import Mapping
from typing import Any, TypeAlias

from .._compat.paddle import generator_state
from .._errors import brief
from .position import Mark, Past, Position, Recipe, SamplerState, Snapshot, Start
from .randomness import GlobalStates

VERSION = 2
Saved: TypeAlias = Mapping[str, Any]
Settings: TypeAlias = Mapping[str, int | float | str | None]


def dump(position: Position, settings: Settings) -> dict[str, Any]:
    start, recipe = position.start, position.start.recipe
    return {
        "version": VERSION,
        "settings": dict(settings),
        "seed": start.seed,
        "epoch": start.epoch,
        "key": start.key,
        "batches": position.batches,
        "errors": position.errors,
        "finished": position.finished,
        "order": {
            "samplers": [
                {"epoch": sampler.epoch, "state": copy.deepcopy(sampler.state)}
                for sampler in recipe.samplers
            ],
            "earlier": [{"epochs": list(p.epochs), "batches": p.batches} for p in recipe.earlier],
            "generators": _dump_generators(recipe.generators),
            "opening": recipe.opening,
            "checksum": position.checksum,
        },
        "stream": {
            "readers": [_dump_mark(mark) for mark in position.marks],
            "turn": position.turn,
            "carried": [snapshot and _dump_snapshot(snapshot) for snapshot in start.carried],
            "abandoned": start.abandoned,
            "unread_state": copy.deepcopy(start.unread_state),
        },
    }


def load(state: Saved, settings: Settings) -> Position:
    """Raises ValueError unless `state` is whole, and from a loader with these `settings`."""
    try:
        version = _count(state, "version")
        if not 1 <= version <= VERSION:
            raise ValueError(
                f"the state has format version {version}, but this release of paddle-collate "
                f"reads versions up to {VERSION}."
            )
        if version == 1:
            state = _from_version_1(state, settings)
        differences = [
            f"{name.replace('_', ' ')} is {brief(state['settings'].get(name))} in the state "
            f"but {brief(value)} here"
            for name, value in settings.items()
            if state["settings"].get(name) != value
        ]
        if differences:
            raise ValueError(f"the state is from another loader: {'; '.join(differences)}.")
        return _position(state)
    except (LookupError, TypeError, AttributeError, struct.error) as error:
        raise ValueError(f"this is not a whole state of a DataLoader ({error!r}).") from error


def _position(state: Saved) -> Position:
    order, stream = state["order"], state["stream"]
    recipe = Recipe(
        tuple(
            SamplerState(_integer(sampler, "epoch"), copy.deepcopy(sampler["state"]))
            for sampler in order["samplers"]
        ),
        tuple(map(_past, order["earlier"])),
        _generators(order["generators"]),
        _integer(order, "opening"),
    )
    start = Start(
        _integer(state, "seed"),
        _count(state, "epoch"),
        _integer(state, "key"),
        recipe,
        tuple(snapshot and _snapshot(snapshot) for snapshot in stream["carried"]),
        _flag(stream, "abandoned"),
        copy.deepcopy(stream["unread_state"]),
    )
    marks, turn = tuple(map(_mark, stream["readers"])), _count(stream, "turn")
    _require(turn < max(len(marks), 1), stream, "turn")
    batches, errors = _count(state, "batches"), _count(state, "errors")
    _require(start.key is not None or not batches, state, "key")
    finished = _flag(state, "finished")
    return Position(start, batches, _count(order, "checksum"), marks, turn, errors, finished)


def _past(saved: Saved) -> Past:
    epochs = tuple(_integer({"epoch": epoch}, "epoch") for epoch in saved["epochs"])
    return Past(epochs, _integer(saved, "batches"))


def _dump_mark(mark: Mark) -> dict[str, Any]:
    if mark.failure:
        raise RuntimeError(f"the stream's own state cannot be saved: {mark.failure}")
    return {
        "batches": mark.batches,
        "checksum": mark.checksum,
        "opening": mark.opening,
        "ended": mark.ended,
        "snapshots": [_dump_snapshot(snapshot) for snapshot in mark.snapshots],
    }


def _mark(saved: Saved) -> Mark:
    return Mark(
        _count(saved, "batches"),
        _count(saved, "checksum"),
        _integer(saved, "opening"),
        _flag(saved, "ended"),
        tuple(map(_snapshot, saved["snapshots"])),
    )


def _dump_snapshot(snapshot: Snapshot) -> dict[str, Any]:
    return {
        "batches": snapshot.batches,
        "checksum": snapshot.checksum,
        "unread": snapshot.unread,
        "state": pickle.loads(snapshot.pickled),
    }


def _snapshot(saved: Saved) -> Snapshot:
    counts = _count(saved, "batches"), _count(saved, "checksum"), _count(saved, "unread")
    return Snapshot(*counts, pickle.dumps(saved["state"]))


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


def _from_version_1(old: Saved, settings: Settings) -> Saved:
    def snapshot(state: object, batches: int = 0, checksum: int = 0) -> Saved | None:
        saved = {"batches": batches, "checksum": checksum, "unread": 0, "state": state}
        return None if state is None else saved

    readers: list[Saved] = []
    for mark in () if not old["settings"]["stream"] else old["marks"]:
        last = snapshot(mark["state"], mark["batches"], mark["checksum"])
        readers.append({**mark, "opening": None, "snapshots": [last] if last else []})
    return {
        **{name: old[name] for name in ("seed", "epoch", "key", "batches", "finished")},
        # It did not record this setting, so that cannot be held against it.
        "settings": {"accumulation_steps": settings.get("accumulation_steps"), **old["settings"]},
        "errors": 0,
        "order": {
            "samplers": [{"epoch": None, "state": None, **saved} for saved in old["samplers"]],
            "earlier": _consecutive_epochs(old),
            "generators": {"python": None, "numpy": old["numpy_state"], "paddle": None},
            "opening": None,
            "checksum": old["checksum"],
        },
        "stream": {
            "readers": readers,
            "turn": old["turn"],
            "carried": list(map(snapshot, old["carried"])),
            "abandoned": old["start_unknown"],
            "unread_state": old["stream_state"],
        },
    }


def _consecutive_epochs(old: Saved) -> list[Saved]:
    """Version 1 kept no earlier epochs. A replay that relies on these is verified."""
    if old["settings"].get("sampler") != "custom":
        return []
    last = [saved.get("epoch") for saved in old["samplers"]]
    return [
        {"epochs": [n and max(n - back, 0) for n in last], "batches": None}
        for back in range(_count(old, "epoch"), 0, -1)
    ]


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
