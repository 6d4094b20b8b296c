"""Which samples are odd: those that differ from most others in keys, kind, dtype, size or value."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._declared.shapes import Path
from .._errors import brief, format_path
from .agreements import FieldAxis
from .measures import UNEVEN
from .survey import FieldSurvey, Survey
from .tallies import Tallies, Tally
from .traits import Group, Trait

_PYTHON = frozenset({"int", "float", "list", "tuple"})
_NONE = Trait(Group.NONE)
_DESCRIPTIONS = {
    Group.TEXT: "text",
    Group.NONE: "None",
    Group.FIELDS: "a record",
    Group.OBJECT: "an object",
}
_KEYS_NAMED = 5
# What no more than this share of the samples have is rare.
_RARE = 0.05
# A size that is rare but takes more values than this is ragged, unless it is very rare.
_ODD_SIZES, _VERY_RARE = 3, 0.01


class Finding(NamedTuple):
    problem: str
    samples: Tally


def usual_trait(field: FieldSurvey) -> Trait | None:
    """The commonest trait of the commonest group. None if the field holds only empty lists."""
    traits: dict[Trait, int] = {t: tally.count for t, tally in field.traits.items() if t}
    groups: Counter[Group] = Counter()
    for trait, count in traits.items():
        groups[trait.group] += count
    if groups[Group.TEXT]:
        del groups[Group.NONE]  # None may stand among text
    ranked = sorted(traits, key=lambda t: (groups[t.group], t != _NONE, traits[t]), reverse=True)
    return ranked[0] if ranked else None


def findings(survey: Survey) -> list[Finding]:
    raised = [
        Finding(f"raises {'other errors' if error is None else error}", tally)
        for error, tally in survey.failures.items()
    ]
    slipped = [
        Finding(
            f"{_axis(axis)} differs in length from {_axis(leader)}, but in most they agree", odd
        )
        for axis, leader in leading_axes(survey).items()
        if (odd := survey.agreements.between(axis, leader).differing).count
    ]
    return [*raised, *_odd(survey.root, ()), *slipped]


def leading_axes(survey: Survey) -> dict[FieldAxis, FieldAxis]:
    """For each axis that varies, the first one that has its length in all but rare samples."""
    leaders: dict[FieldAxis, FieldAxis] = {}
    for axis in _varying(survey, survey.root, ()):
        differing: dict[FieldAxis, int] = {}
        for leader in dict.fromkeys(leaders.values()):
            pair = survey.agreements.between(axis, leader)
            # Most images may be square, and the others are none the worse.
            rare = 0 if axis.path == leader.path else _RARE * (pair.present - pair.empty)
            if pair.present > pair.empty and pair.differing.count <= rare + 1e-9:
                differing[leader] = pair.differing.count
        leaders[axis] = min(differing, key=differing.__getitem__, default=axis)
    return leaders


def _varying(survey: Survey, field: FieldSurvey, path: Path) -> Iterator[FieldAxis]:
    usual = usual_trait(field)
    if usual and usual.group in (Group.NUMBERS, Group.LIST):
        rank = usual.detail if usual.group is Group.NUMBERS else 1
        good = field.traits[usual].count + field.empty_lists.count
        for number in varying_axes(field, rank) if rank in field.shapes else ():
            axis = FieldAxis(path, number)
            if survey.agreements.between(axis, axis).present >= good:  # `[]` has no inner axes
                yield axis
    keys = usual_keys(usual)
    for key, child in field.children.items():
        if key in keys:
            yield from _varying(survey, child, (*path, key))


def _axis(axis: FieldAxis) -> str:
    return f"axis {axis.axis} of " * bool(axis.axis) + format_path(axis.path)


def odd_traits(field: FieldSurvey, is_sample: bool) -> list[tuple[Trait | None, Tally]]:
    """The traits that cannot be batched with the usual one; None stands for various."""
    usual = usual_trait(field)
    if usual is None:
        return []
    fitting = {usual, _NONE} if usual.group is Group.TEXT and not is_sample else {usual}
    odd = [(trait, tally) for trait, tally in field.traits.items() if trait not in fitting]
    may_be_empty = usual.group is Group.LIST or (usual.group is Group.NUMBERS and usual.detail)
    if field.empty_lists.count and not may_be_empty:
        odd.append((Trait(Group.LIST, "that is empty"), field.empty_lists))
    return odd


def usual_keys(usual: Trait | None) -> Any:
    if usual and usual.group is Group.POSITIONS:
        return range(usual.detail)
    return usual.detail if usual and usual.group is Group.FIELDS else ()


def _odd(field: FieldSurvey, path: tuple[Any, ...]) -> Iterator[Finding]:
    usual = usual_trait(field)
    where = format_path(path) or "the sample"
    for trait, tally in odd_traits(field, not path):
        assert usual
        yield Finding(f"{where} {_difference(trait, usual)}", tally)
    if usual and usual.group is Group.NUMBERS:
        yield from _odd_numbers(field, usual.detail, where)
    keys = usual_keys(usual)
    for key, child in field.children.items():
        if key in keys:
            yield from _odd(child, (*path, key))


def _minority(tallies: Tallies | None) -> tuple[Any, list[Any]]:
    """What nearly all samples agree on, and what the others have; or else no others."""
    if not tallies:
        return None, []
    usual = max(tallies, key=lambda key: tallies[key].count)
    others = [key for key in tallies if key != usual]
    share = 1 - tallies[usual].count / tallies.total()
    rare = share <= (_RARE if len(others) <= _ODD_SIZES else _VERY_RARE) + 1e-9
    return usual, others if rare and usual != UNEVEN else []


def _odd_dtypes(field: FieldSurvey) -> tuple[str, list[str]]:
    usual, others = _minority(field.dtypes)
    if (
        usual == "float64"
        and {name for name, group in field.groups if group is Group.NUMBERS} <= _PYTHON
    ):
        others = [name for name in others if name != "int64"]  # Python writes 1.0 as 1
    return usual, others


def usual_dtypes(field: FieldSurvey) -> set[str]:
    return set(field.dtypes) - {None, *_odd_dtypes(field)[1]}


def usual_size(field: FieldSurvey, rank: int, axis: int) -> int:
    """Of an axis that does not vary."""
    size: int = _minority(field.shapes[rank].sizes[axis])[0]
    return size


def varying_axes(field: FieldSurvey, rank: int) -> tuple[int, ...]:
    """Those that have to be padded, once the odd samples are gone."""
    varying = {0} if rank and field.empty_lists.count else set[int]()
    for axis, sizes in enumerate(field.shapes[rank].sizes):
        usual = sizes and sizes.keys() - _minority(sizes)[1]
        if usual and UNEVEN in usual:
            varying |= set(range(axis + 1))
        elif not usual or len(usual) > 1:
            varying |= (
                set(range(axis + 1))
                if field.shapes[rank].values < field.shapes[rank].boxes and not usual
                else {axis}
            )
    return tuple(sorted(varying))


def _odd_numbers(field: FieldSurvey, rank: int, where: str) -> Iterator[Finding]:
    for what, tally in (("NaN", field.values.nans), ("infinity", field.values.infinities)):
        if 0 < tally.count <= max(_RARE * field.count, 1):
            yield Finding(f"{where} holds {what}", tally)
    usual, others = _odd_dtypes(field)
    for dtype in others:
        yield Finding(f"{where} has dtype {dtype}, but in most it has {usual}", field.dtypes[dtype])
    for axis, sizes in enumerate(field.shapes[rank].sizes if rank in field.shapes else ()):
        common, odd_sizes = _minority(sizes)
        for size in odd_sizes if sizes else ():
            if not (size == 0 and field.empty_lists.count and not axis):
                has = "inner lists of several sizes" if size == UNEVEN else f"size {size}"
                assert sizes
                yield Finding(
                    f"{where} has {has} on axis {axis}, but in most it has {common}",
                    sizes[size],
                )


def _difference(odd: Trait | None, usual: Trait) -> str:
    if odd is None:
        return "differs from most in various ways"
    if odd.group is usual.group is Group.FIELDS:
        differences = (
            ("lacks", usual.detail - odd.detail),
            ("also has", odd.detail - usual.detail),
        )
        return " and ".join(f"{verb} {_keys(keys)}" for verb, keys in differences if keys)
    return f"is {_describe(odd)}, but in most it is {_describe(usual)}"


def _keys(keys: frozenset[Any]) -> str:
    names = sorted(map(brief, keys))
    more = f" and {len(names) - _KEYS_NAMED} more" if len(names) > _KEYS_NAMED else ""
    return ", ".join(names[:_KEYS_NAMED]) + more


def _describe(trait: Trait) -> str:
    if trait.group is Group.NUMBERS:
        return f"numbers of rank {trait.detail}" if trait.detail else "a number"
    if trait.group is Group.POSITIONS:
        return f"a sequence of {trait.detail} fields"
    if trait.group is Group.LIST:
        return f"a list {trait.detail or 'of other things than numbers'}"
    return _DESCRIPTIONS[trait.group]
