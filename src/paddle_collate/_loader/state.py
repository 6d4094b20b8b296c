"""How far the user has come in an epoch, and the saved form of that."""

from __future__ import annotations

import base64
import copy
import dataclasses
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._errors import brief

VERSION = 1
_MT19937_KEY = struct.Struct("<624I")


class Mark(NamedTuple):
    """A position in what one worker reads of a stream."""

    batches: int = 0
    checksum: int = 0
    ended: bool = False
    state: Any = None  # from the stream's own state_dict; once ended, from just before the end


@dataclass
class Progress:
    """Counts what was received, never what was prefetched."""

    seed: int | None
    epoch: int = 0
    key: int | None = None  # seeds the workers; None until the epoch begins
    batches: int = 0
    finished: bool = False
    # What is needed to draw the same order again, and to verify it.
    numpy_state: Any = None
    samplers: list[dict[str, Any]] = field(default_factory=list[dict[str, Any]])
    checksum: int = 0
    # A stream has one mark, or one per worker if it splits itself.
    marks: list[Mark] = field(default_factory=lambda: [Mark()])
    turn: int = 0
    # Where a stream with a state of its own stood as the epoch began: the state of the loader's
    # copy if that was never read, and the last states of copies that ran through the epoch before.
    stream_state: Any = None
    carried: list[Any] = field(default_factory=list[Any])
    start_unknown: bool = False  # those copies were abandoned, somewhere past their marks

    def following(self) -> Progress:
        following = Progress(self.seed, self.epoch + (self.key is not None))
        if self.finished and any(mark.state is not None for mark in self.marks):
            following.carried = [mark.state for mark in self.marks]
        return following


def dump(progress: Progress, settings: Mapping[str, object]) -> dict[str, Any]:
    state = {"version": VERSION, "settings": dict(settings), **vars(progress)}
    state["marks"] = [mark._asdict() for mark in progress.marks]
    if (numpy_state := progress.numpy_state) is not None:
        if numpy_state["bit_generator"] != "MT19937":
            raise RuntimeError("np.random has an unusual bit generator. To resume, pass seed=.")
        key = base64.b64encode(_MT19937_KEY.pack(*numpy_state["state"]["key"])).decode()
        state["numpy_state"] = {**numpy_state, "state": {**numpy_state["state"], "key": key}}
    return copy.deepcopy(state)


def load(state: Mapping[str, Any], settings: Mapping[str, object]) -> Progress:
    """Raises ValueError unless `state` is whole, and from a loader with these `settings`."""
    try:
        if state["version"] != VERSION:
            raise ValueError(
                f"the state has format version {brief(state['version'])}, but this release of "
                f"paddle-collate reads version {VERSION}."
            )
        differences = [
            f"{name.replace('_', ' ')} is {brief(state['settings'][name])} in the state "
            f"but {value} here"
            for name, value in settings.items()
            if state["settings"][name] != value
        ]
        if differences:
            raise ValueError(f"the state is from another loader: {'; '.join(differences)}.")
        names = [member.name for member in dataclasses.fields(Progress)]
        values = copy.deepcopy({name: state[name] for name in names})
        values["marks"] = [Mark(**mark) for mark in values["marks"]]
        progress = Progress(**values)
        counts = [progress.epoch, progress.batches, progress.turn]
        counts += [mark.batches for mark in progress.marks]
        if any(type(n) is not int or n < 0 for n in counts) or progress.turn >= len(progress.marks):
            raise ValueError("the state is damaged: a count in it is out of range.")
        if progress.numpy_state is not None:
            inner = progress.numpy_state["state"]
            inner["key"] = list(_MT19937_KEY.unpack(base64.b64decode(inner["key"])))
    except (KeyError, TypeError, struct.error) as error:
        raise ValueError(f"this is not a whole state of a DataLoader ({error!r}).") from error
    return progress
