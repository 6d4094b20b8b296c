"""Connecting the fields that refer to each other, and ordering them."""

from __future__ import annotations

import dataclasses
import graphlib
import itertools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from .._errors import (
    CollateError,
    CollateValueError,
    UnknownFieldError,
    brief,
    format_path,
    place_under,
)
from .._memory import Array
from .fields import Derived, Field, Measured, Result
from .joined import Concatenated, joined_lengths, offsets_of, positions_of, segments_of
from .padded import Masked, Padded, PaddedEach, padded_lengths
from .records import Record
from .rules import Concat, Lengths, Mask, Offsets, Pad, Positions, Rule, Segments, as_tuple
from .shapes import Path
from .slots import Slot, steps_of

_MEASURES: dict[tuple[type, type], Callable[[Any, Any], Array] | None] = {
    (Pad, Padded): None,
    (Mask, Padded): None,
    (Lengths, Padded): padded_lengths,
    (Concat, Concatenated): None,
    (Lengths, Concatenated): joined_lengths,
    (Offsets, Concatenated): offsets_of,
    (Positions, Concatenated): positions_of,
    (Segments, Concatenated): segments_of,
}


class Reference(NamedTuple):
    """The rule of the field at `path` names another field, which may not be read yet."""

    path: Path
    rule: Rule
    name: Any
    shifts: bool = False  # whether it is the rule's `shift_by`


class SizeSharer(NamedTuple):
    """A field with `Pad(like=)`, and the slots that lead to it from a sample.

    Its samples may be longer than those of the field that it is like. So they are measured before
    either field is padded.
    """

    field: Padded
    slots: list[Slot]


def spellings(name: Any) -> list[Path]:
    """The paths that a field's name may mean, the literal one first."""
    return (
        [as_tuple(name), steps_of(name)]
        if isinstance(name, str) and "." in name
        else [as_tuple(name)]
    )


def unknown_field(name: Any, who: str, fields: Mapping[Path, Field]) -> CollateError:
    known = ", ".join(format_path(path) for path in fields if path and ... not in path)
    advice = f"Fields: {known}." if known else ""
    if any(... in path for path in fields):
        advice += " The values of a dict[K, X] or tuple[X, ...] have no names: use a TypedDict."
    return UnknownFieldError(f"{who} names {brief(name)}, which is no other field", advice.strip())


def link(
    references: list[Reference], fields: Mapping[Path, Field], records: Mapping[Path, Record]
) -> list[SizeSharer]:
    after: dict[Path, dict[Any, set[Any]]] = {}
    for path, rule, name, shifts in references:
        try:
            source = _resolve(name, path, rule, fields)
            if isinstance(derived := fields[path], Derived):
                derived.sources += (Result(source),)
                _slots_to(source, records)[-1].result = Result(source)
            else:
                _connect(fields[path], fields[source], source, rule, shifts)
        except CollateError as error:
            place_under(error, *path)
            raise
        shared = next(i for i, (a, b) in enumerate(zip(path, source)) if a != b)
        after.setdefault(path[:shared], {}).setdefault(path[shared], set()).add(source[shared])
    for path, needs in after.items():
        _schedule(records[path], needs)
    for joined in (field for field in fields.values() if isinstance(field, Concatenated)):
        if joined.like:
            _join_like(joined)
        if joined.rows:
            joined.offsets = None  # starts alone do not say where a row's last sample ends
    for record in records.values():
        _share_boundaries(record)
    followers = [f for f in fields.values() if isinstance(f, Padded) and f.like]
    for field in sorted(followers, key=lambda field: len(_leaders(field))):
        _follow(field)
    # A field that must have another's lengths cannot make their shared size larger.
    return [SizeSharer(f, _slots_to(f.path, records)) for f in followers if not f.relies_on]


def _resolve(name: Any, path: Path, rule: Rule, fields: Mapping[Path, Field]) -> Path:
    """A name means a sibling, or else a field of an enclosing record."""
    for depth in reversed(range(len(path))):
        for spelling in spellings(name):
            source = (*path[:depth], *spelling)
            if source in fields and source != path[: len(source)] and ... not in source:
                return source
    raise unknown_field(name, repr(rule), fields)


def _slots_to(path: Path, records: Mapping[Path, Record]) -> list[Slot]:
    return [
        next(slot for slot in records[path[:depth]].slots if slot.name == name)
        for depth, name in enumerate(path)
    ]


def _connect(field: Field, source: Field, source_path: Path, rule: Rule, shifts: bool) -> None:
    wanted = {kind: fn for (cls, kind), fn in _MEASURES.items() if isinstance(rule, cls)}
    if type(source) not in wanted:
        raise CollateValueError(
            f"{rule!r} refers to {format_path(source_path)}, "
            f"which is not {' or '.join(kind.__name__.lower() for kind in wanted)}",
            f"Give that field the rule {'Pad' if Padded in wanted else 'Concat'}().",
        )
    if isinstance(field, Measured):
        field.source, field.measure = source_path, wanted[type(source)]
        field.counts = isinstance(rule, Lengths)
        if isinstance(source, Padded) and isinstance(rule, Mask):
            source.mask = field
        elif isinstance(source, Concatenated) and isinstance(rule, Offsets):
            source.offsets = field
        elif isinstance(source, (Padded, Concatenated)) and field.counts:
            source.lengths = field
    if isinstance(field, Masked) and isinstance(source, Padded):
        field.padded = source
    elif isinstance(field, Padded) and isinstance(source, Padded):
        field.like = source
    elif isinstance(field, Concatenated) and isinstance(source, Concatenated):
        if shifts:
            field.shift_by = source
        else:
            field.like = source


def _schedule(record: Record, needs: dict[Any, set[Any]]) -> None:
    by_name = {slot.name: slot for slot in record.slots}
    position = {name: i for i, name in enumerate(by_name)}
    if all(position[first] < position[name] for name in needs for first in needs[name]):
        return
    try:
        order = graphlib.TopologicalSorter({n: needs.get(n, ()) for n in by_name}).static_order()
        record.schedule = [by_name[name] for name in order]
    except graphlib.CycleError as error:
        raise CollateValueError(f"the fields {brief(error.args[1])} refer to each other") from None


def _share_boundaries(record: Record) -> None:
    """Fields that join the same part of each sample, as ids and labels may, split alike."""
    joined = [
        (slot.key, slot.field)
        for slot in record.slots
        if isinstance(slot.field, Concatenated) and slot.is_plain
    ]
    for (key, field), (other_key, other) in itertools.permutations(joined, 2):
        if (key, field.axis) == (other_key, other.axis) and not (field.offsets or field.lengths):
            field.offsets, field.lengths = other.offsets, other.lengths


def _join_like(field: Concatenated) -> None:
    """Take the size of the first field in the chain. Until then, its padder only holds a value."""
    first = field
    while first.like:
        first = first.like
    assert field.padder
    field.rows = first.rows
    field.padder = first.padder and dataclasses.replace(field.padder, sizes=first.padder.sizes)


def _leaders(field: Padded) -> list[Padded]:
    return [field.like, *_leaders(field.like)] if field.like else []


def _follow(field: Padded) -> None:
    """Share the leader's side, and its sizes from the last padded axis on."""
    leaders = _leaders(field)
    if not field.has_axis and len(leaders[0].padder.axes) > 1:
        _take_axes(field, leaders[0].model or leaders[0])
    own, theirs = field.padder, leaders[0].padder
    if own.left and not theirs.left:
        raise _clash(field, leaders[-1], "padded on the left", "padded on the right")
    paired = min(len(own.sizes), len(theirs.sizes))
    for mine, shared in zip(own.sizes[-paired:], theirs.sizes[-paired:]):
        bounds = [most for most in (mine.most, shared.most) if most is not None]
        shared.least, shared.most = max(mine.least, shared.least), min(bounds, default=None)
        if bounds and (shared.least > min(bounds) or min(bounds) % shared.multiple):
            raise _clash(field, leaders[0], "bounded", "padded to sizes outside those bounds")
    sizes = (*own.sizes[:-paired], *theirs.sizes[-paired:])
    field.padder = dataclasses.replace(own, left=theirs.left, sizes=sizes)
    if field.model:
        field.as_model = dataclasses.replace(field.padder, axes=field.model.padder.axes)
    field.shares_size = leaders[0].shares_size = True
    if isinstance(field, PaddedEach) or not (field.mask or field.lengths):
        field.relies_on = next((each for each in leaders if each.mask or each.lengths), leaders[0])
    cut = field.relies_on and field.relies_on.padder.truncate
    if field.relies_on and cut and own.truncate and own.truncate != cut:
        raise _clash(
            field, field.relies_on, f"cut on the {own.truncate.value}", f"cut on the {cut.value}"
        )


def _take_axes(field: Padded, model: Padded) -> None:
    """Pad as many axes as `model` does, in its order, each with the field's own bounds."""
    axes = model.padder.axes
    in_order = sorted(axes, key=lambda axis: (axis < 0, axis))
    own_axes, sizes = tuple(map(in_order.index, axes)), field.padder.sizes * len(axes)
    field.padder = dataclasses.replace(field.padder, axes=own_axes, sizes=sizes)
    field.model, model.is_model = model, True


def _clash(field: Padded, leader: Padded, own: str, theirs: str) -> CollateError:
    return CollateValueError(
        f"{format_path(field.path)} is {own}, "
        f"but like {format_path(leader.path)}, which is {theirs}"
    )
