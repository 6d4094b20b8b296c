"""Writing an array field's `Shape`, and what its `Pad` needs, in the order of the fields."""

from __future__ import annotations

import json
from collections import Counter
from typing import Any

from .._declared.shapes import Path
from .agreements import FieldAxis
from .findings import leading_axes, usual_size, varying_axes
from .survey import FieldSurvey, Survey


class Layout:
    """Call `of` for the fields in their order, since a `like=` names an earlier one."""

    def __init__(self, survey: Survey) -> None:
        self.labels: dict[Path, str] = {}  # of the fields that are not declared under their keys
        self._root = survey.root
        self._leaders = leading_axes(survey)
        shared = [axis for axis, count in Counter(self._leaders.values()).items() if count > 1]
        self._names = {axis: f'"length{number}"' for number, axis in enumerate(shared, 1)}
        self._padded: dict[Path, list[FieldAxis]] = {}  # the leaders of each field's padded axes

    def of(self, field: FieldSurvey, rank: int, path: Path) -> tuple[list[str] | None, str]:
        """The options of the field's `Pad`, or None if it needs none; and its `Shape`."""
        axes = varying_axes(field, rank)
        leaders = {at: self._leaders.get(own := FieldAxis(path, at), own) for at in axes}
        sizes = [
            self._names.get(leaders[at], "None") if at in axes else str(usual_size(field, rank, at))
            for at in range(rank)
        ]
        shape = ", ".join(['"batch"', *sizes])
        return self._padding(path, leaders) if axes else None, f"Shape({shape})"

    def _padding(self, path: Path, leaders: dict[int, FieldAxis]) -> list[str]:
        axes, own = tuple(leaders), list(leaders.values())
        axis = [f"axis={axes[0] if len(axes) == 1 else axes}"]
        # The axes of two fields pair up from the last padded one.
        for other, theirs in self._padded.items() if own[-1] in self._names else ():
            agree = all(a == b for a, b in zip(reversed(own), reversed(theirs)))
            if agree and (name := self._name(other, path)):
                return [*(axis if axes != (0,) or len(theirs) > 1 else ()), f"like={name}"]
        if own[-1] in self._names:
            self._padded[path] = own
        return axis if axes != (0,) else []

    def _name(self, other: Path, path: Path) -> str | None:
        """What the field at `path` calls the `other`. None if a nearer field has that name."""
        shared = next(depth for depth, keys in enumerate(zip(other, path)) if keys[0] != keys[1])
        record = self._root
        for depth, key in enumerate(path[:-1]):
            record = record.children[key]
            if depth >= shared and other[shared] in record.children:
                return None
        names = [
            _code(self.labels.get(other[: depth + 1], other[depth]))
            for depth in range(shared, len(other))
        ]
        return names[0] if len(names) == 1 else f"({', '.join(names)})"


def _code(name: Any) -> str:
    """A position, or a string, in double quotes where that is plain."""
    if not isinstance(name, str):
        return str(name)
    return json.dumps(name) if name.isascii() else str.__repr__(name)
