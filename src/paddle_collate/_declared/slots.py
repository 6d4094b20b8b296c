"""Reading one field out of samples of any class."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import repeat
from operator import contains, countOf, is_
from types import BuiltinMethodType, MethodType
from typing import Any

from .._errors import CollateError, CollateKeyError, brief, mixed_kinds, odd_and_usual
from .._kernels.gathered import by_column
from .._kinds import Kind, kind_of
from .fields import Default, Field, Layouts, Listed, Result

ABSENT: Any = object()
_get: Any = dict[Any, Any].get
_METHODS = (MethodType, BuiltinMethodType)


def steps_of(key: Any) -> tuple[Any, ...]:
    """The path that a key means if no sample holds the key itself; empty if it is no path."""
    if isinstance(key, str):
        return tuple(key.split(".")) if "." in key else ()
    return tuple(key) if key.__class__ is tuple else ()


def position_of(key: Any) -> int | None:
    if isinstance(key, str):
        return int(key) if key.isdecimal() else None
    return key if isinstance(key, int) else None


def _part(sample: Any, key: Any, position: int | None) -> Any:
    kind = kind_of(sample)
    if kind is Kind.MAPPING:
        return sample[key] if key in sample else ABSENT  # noqa: SIM401 (proxies)
    if (
        kind is Kind.UNKNOWN
        and hasattr(sample.__class__, "keys")
        and hasattr(sample, "__getitem__")
    ):
        if key in sample.keys():  # noqa: SIM118 (it need not have __contains__)
            return sample[key]
        if any(base.__module__.startswith("pandas") for base in sample.__class__.__mro__):
            return ABSENT  # a row's attributes, such as size and name, are not its columns
    if kind is not Kind.SEQUENCE and isinstance(key, str):
        value = getattr(sample, key, ABSENT)
        return ABSENT if isinstance(value, _METHODS) else value  # such as a tuple's index
    if position is None or kind is Kind.TEXT or not issubclass(sample.__class__, Sequence):
        return ABSENT
    return sample[position] if -len(sample) <= position < len(sample) else ABSENT


def _follow(value: Any, steps: Sequence[Any]) -> Any:
    for step in steps:
        if value is None or (value := _part(value, step, position_of(step))) is ABSENT:
            break
    return value


@dataclass
class Slot:
    """One field of a record, and where each sample holds it.

    `read` gives `ABSENT` for a sample that lacks the field, which is not the same as None.
    """

    name: Hashable
    field: Field
    key: Any  # in mappings and objects
    position: int | None  # in plain tuples and lists
    optional: bool = False
    omissible: bool = False
    steps: tuple[Any, ...] = ()  # the key as a path
    result: Result | None = None  # where to leave the collated field, if another is made from it
    is_plain = True  # whether its column is just what the samples hold under `key`

    @property
    def may_be_absent(self) -> bool:
        return self.optional or self.omissible

    def reading(self, key: Any) -> Slot:
        """The same slot, for the field of another name."""
        slot = object.__new__(self.__class__)  # several times as fast as `dataclasses.replace`
        vars(slot).update(vars(self), name=key, key=key)
        return slot

    def sources(self) -> Sequence[Slot]:
        """The slots that each read one of the samples' fields for this one."""
        return (self,)

    def read(self, sample: Any) -> Any:
        value = _part(sample, self.key, self.position)
        return _follow(sample, self.steps) if value is ABSENT and self.steps else value

    def column_of(self, samples: Sequence[Any], plain: type | None) -> Sequence[Any]:
        """What the field collates. `plain` is dict, tuple or list, if all samples are that."""
        field = self.field
        if not field.reads_samples:
            if not field.reads_own_masks or (plain and plain is not dict):
                return ()
            is_brought = not plain or any(map(contains, samples, repeat(self.key)))
            return self.read_own_masks(samples) if is_brought else ()
        if self.optional or self.omissible:
            return self.read_column(samples)
        if plain and self.is_plain:
            if self.steps:
                return self.read_path(samples)
            if (key := self.key if plain is dict else self.position) is not None or plain is dict:
                try:
                    return [sample[key] for sample in samples]
                except LookupError:
                    pass  # `read_all` says what is missing
        return self.read_all(samples)

    def read_column(self, samples: Sequence[Any]) -> Sequence[Any]:
        """What `read` gives for each sample. Of a table, it gathers no other column."""
        if (gathered := by_column(samples)).cls is not None:
            own = gathered.columns.get(self.position if gathered.cls is tuple else self.key)
            if own is not None:
                return own
            column, steps = samples, self.steps
            while steps and steps[0] in by_column(column).columns:
                column, steps = by_column(column).columns[steps[0]], steps[1:]
            if column is not samples:
                return [_follow(value, steps) for value in column] if steps else column
            if gathered.cls is dict:
                return [ABSENT] * len(samples)
        elif (
            samples.__class__ is list
            and not self.steps
            and countOf(map(type, samples), dict) == len(samples)
        ):
            return list(map(_get, samples, repeat(self.key), repeat(ABSENT)))
        return list(map(self.read, samples))

    def read_all(self, samples: Sequence[Any]) -> Sequence[Any]:
        column = self.read_column(samples)
        if not by_column(column).is_complete and any(map(is_, column, repeat(ABSENT))):
            raise self.missing(column) from None
        return column

    def read_path(self, samples: Sequence[Any]) -> Sequence[Any]:
        """`read_all`, a step at a time while the way leads through plain dicts."""
        column = list(samples)
        for step in self.steps:
            if countOf(map(type, column), dict) < len(column):
                return self.read_all(samples)
            try:
                column = [value[step] for value in column]
            except KeyError:
                return self.read_all(samples)
        return self.read_all(samples) if any(map(contains, samples, repeat(self.key))) else column

    def read_present(self, samples: Sequence[Any]) -> Sequence[Any]:
        """Leaves out what is absent or None, for `read_all` to complain of."""
        if by_column(values := self.read_column(samples)).is_complete:
            return values
        return [value for value in values if value is not None and value is not ABSENT]

    def read_own_masks(self, samples: Sequence[Any]) -> Sequence[Any]:
        """Each sample's existing mask, looked up by this field's name; None where it has none."""
        if not isinstance(self.name, str):
            return []
        if (gathered := by_column(samples)).cls in (dict, tuple):
            return gathered.columns.get(self.name, [])
        column = [_part(sample, self.name, None) for sample in samples]
        return [None if value is ABSENT else value for value in column]

    def collate_optional(self, column: Sequence[Any], layouts: Layouts) -> Any:
        """ABSENT if the field may be, and every sample leaves it out."""
        if by_column(column).is_complete:
            vacant = absent = [False]
        elif self.field.reads_samples:
            vacant = absent = [value is ABSENT for value in column]
            # A list, and the default, have their own place for None.
            if self.optional or not isinstance(self.field, (Listed, Default)):
                vacant = [value is None or value is ABSENT for value in column]
        else:
            vacant, absent = [any(layouts.get(key) is None for key in self.field.needs())], [False]
        if not any(vacant):
            return self.field.collate(column, layouts)
        if not all(vacant):
            raise self.missing(column) if any(absent) else mixed_kinds(column, vacant)
        return None if self.optional and not (self.omissible and all(absent)) else ABSENT

    def missing(self, column: Sequence[Any]) -> CollateError:
        absent = [value is ABSENT for value in column]
        what = "this field" if self.key == self.name else f"the field {brief(self.key)}"
        if all(absent):
            advice = "Check the name, read it with From(), or declare it as NotRequired."
            return CollateKeyError(f"lacks {what}, as every sample does", advice, 0)
        odd, usual = absent.index(True), absent.index(False)
        advice = "Give it to every sample, or to none."
        if self.optional or self.omissible:
            odd, usual = odd_and_usual([None if gone else "held" for gone in absent])
        if absent[odd]:
            return CollateKeyError(f"lacks {what}", advice, odd, (usual, "has it"))
        return CollateKeyError(f"has {what}", advice, odd, (usual, "lacks it"))
