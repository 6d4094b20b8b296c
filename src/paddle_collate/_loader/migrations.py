"""From each released format of the saved state to the next."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

Saved: TypeAlias = Mapping[str, Any]


def from_version_1(old: Saved, settings: Saved) -> Saved:
    """`settings` are the loader's, which stand in for those that the format did not record."""

    def snapshot(state: object, batches: int = 0, checksum: int = 0) -> Saved | None:
        saved = {"batches": batches, "checksum": checksum, "unread": 0, "state": state}
        return None if state is None else saved

    readers: list[Saved] = []
    for mark in () if not old["settings"]["stream"] else old["marks"]:
        last = snapshot(mark["state"], mark["batches"], mark["checksum"])
        readers.append({**mark, "opening": None, "snapshots": [last] if last else []})
    return {
        **{name: old[name] for name in ("seed", "epoch", "key", "batches", "finished")},
        "settings": {"accumulation_steps": settings.get("accumulation_steps"), **old["settings"]},
        "errors": 0,
        # It seeded the global generators for a stream's batches, and no generator that was held.
        "reseed": bool(old["settings"]["stream"]),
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
        for back in range(old["epoch"], 0, -1)
    ]


def from_version_2(old: Saved, settings: Saved) -> Saved:
    """It always reseeded, counted a sample each time that it raised, and had other checksums."""

    def snapshot(saved: Saved | None) -> Saved | None:
        return saved and {**saved, "unread_checksum": None}

    order, stream = old["order"], old["stream"]
    first = old["epoch"] - len(order["earlier"])
    no_origin = {"worker_seed": None, "generators": dict.fromkeys(("python", "numpy", "paddle"))}
    return {
        **old,
        "settings": {
            **{name: settings.get(name) for name in ("replicas", "nodes")},
            **old["settings"],
        },
        "reseed": old.get("reseed", True),
        "legacy": old["key"] is not None,
        "next_epoch": None,
        "failed": [],
        "order": {
            **order,
            "first_checksum": order["opening"],
            "earlier": [
                {"epoch": epoch, "sampler_epochs": prior["epochs"], "batches": prior["batches"]}
                for epoch, prior in enumerate(order["earlier"], first)
            ],
        },
        "stream": {
            **stream,
            "sharding": None,
            "carried": list(map(snapshot, stream["carried"])),
            "readers": [
                {
                    **reader,
                    "first_checksum": reader["opening"],
                    "origin": no_origin,
                    "snapshots": list(map(snapshot, reader["snapshots"])),
                }
                for reader in stream["readers"]
            ],
        },
    }


def from_version_3(old: Saved, settings: Saved) -> Saved:
    """An epoch had one number of ranks throughout, and no stream was dealt out."""
    saved, stream = old["settings"], old["stream"]
    layout = {"replicas": saved["replicas"], "batch_size": saved["batch_size"]}
    stint = {**layout, "drop_last": False, "equal_steps": True, "first": 0}
    return {
        **old,
        "order": {**old["order"], "stints": [stint] if saved.get("sampler") == "lengths" else []},
        "stream": {**stream, "readers": [{**each, "halfway": False} for each in stream["readers"]]},
    }
