"""Which samples are odd: those that differ from most others in keys, rank or kind."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._errors import brief, format_path
from .survey import FieldSurvey, Survey, Tally
from .traits import Trait

_NONE = Trait("none")
_KEYS_NAMED = 5


class Finding(NamedTuple):
    problem: str
    samples: Tally


def usual_trait(field: FieldSurvey) -> Trait | None:
    """The commonest trait of the commonest group. None if the field holds only empty lists."""
    traits: dict[Trait, int] = {t: tally.count for t, tally in field.traits.items() if t}
    groups: Counter[str] = Counter()
    for trait, count in traits.items():
        groups[trait.group] += count
    if groups["text"]:
        del groups["none"]  # None may stand among text
    ranked = sorted(traits, key=lambda t: (groups[t.group], t != _NONE, traits[t]), reverse=True)
    return ranked[0] if ranked else None


def findings(survey: Survey) -> list[Finding]:
    raised = [
        Finding(f"raises {'other errors' if error is None else error}", tally)
        for error, tally in survey.failures.items()
    ]
    return raised + list(_odd(survey.root, ()))


def odd_traits(field: FieldSurvey, is_sample: bool) -> list[tuple[Trait | None, Tally]]:
    """The traits that cannot be batched with the usual one; None stands for various."""
    usual = usual_trait(field)
    if usual is None:
        return []
    fitting = {usual, _NONE} if usual.group == "text" and not is_sample else {usual}
    odd = [(trait, tally) for trait, tally in field.traits.items() if trait not in fitting]
    may_be_empty = usual.group == "list" or (usual.group == "numbers" and usual.detail)
    if field.empty_lists.count and not may_be_empty:
        odd.append((Trait("list", "that is empty"), field.empty_lists))
    return odd


def usual_keys(usual: Trait | None) -> Any:
    if usual and usual.group == "positions":
        return range(usual.detail)
    return usual.detail if usual and usual.group == "fields" else ()


def _odd(field: FieldSurvey, path: tuple[Any, ...]) -> Iterator[Finding]:
    usual = usual_trait(field)
    where = format_path(path) or "the sample"
    for trait, tally in odd_traits(field, not path):
        assert usual
        yield Finding(f"{where} {_difference(trait, usual)}", tally)
    keys = usual_keys(usual)
    for key, child in field.children.items():
        if key in keys:
            yield from _odd(child, (*path, key))


def _difference(odd: Trait | None, usual: Trait) -> str:
    if odd is None:
        return "differs from most in various ways"
    if odd.group == usual.group == "fields":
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
    if trait.group == "numbers":
        return f"numbers of rank {trait.detail}" if trait.detail else "a number"
    if trait.group == "positions":
        return f"a sequence of {trait.detail} fields"
    if trait.group == "list":
        return f"a list {trait.detail or 'of other things than numbers'}"
    return {"text": "text", "none": "None", "fields": "a record", "object": "an object"}[
        trait.group
    ]
