"""Holding a declared batch against the type of its samples, before there are any.

Only what no sample of that type could pass is refused, and an optional field that looks misspelt.
"""

from __future__ import annotations

import difflib
from collections.abc import Collection
from typing import Any

from typing_extensions import is_typeddict

from .._default.collate import TypeRules
from .._errors import MAX_DEPTH, CollateError, CollateKeyError, CollateTypeError, brief, place_under
from .._kinds import NUMERIC, Kind, kind_of_class
from .annotations import ANY, Annotation, Form
from .classes import fields_of, other_fields
from .entries import ArrayOption, CollectionOption, Entry
from .fields import Field, Listed, Stacked
from .joined import Concatenated
from .padded import Padded
from .records import Each, Record, Undeclared
from .slots import Slot, position_of
from .targets import ArrayType, Target

_NEARLY = 0.8  # difflib's ratio


class SampleCheck:
    """Walks a declaration beside the samples' annotation. It looks at no value."""

    def __init__(self, types: TypeRules) -> None:
        self._types = tuple(types)

    def check(self, field: Field, sample: Annotation, *, stacked: bool = False) -> None:
        """Every member of a union has to fit. `stacked` says that `From` adds an axis to it."""
        record = field.ruled if isinstance(field, Undeclared) else field
        options = _options(sample)
        if isinstance(record, Record) and record.slots:
            for option in options:
                self._record(record, option)
            _refuse_misspelt(record, options)
        for option in options:
            if isinstance(field, Each):
                fields, others = _fields(option), _others(option)
                parts = [option.entry()] if fields is None else [*fields.values()]
                for part in parts + ([others] if others else []):
                    self.check(field.field, part)
            elif isinstance(field, Listed) and not stacked:
                if not _may_hold(field.entry, option):
                    raise _misfit(option, f"a list of {field.entry.name}")
            elif isinstance(field, (Stacked, Padded, Concatenated)):
                self._array(field, option, stacked)

    def _record(self, record: Record, sample: Annotation) -> None:
        if sample.kind in (*NUMERIC, Kind.TEXT):
            raise _misfit(sample, "a record")
        for slot in record.slots:
            for source in slot.sources() if slot.field.reads_samples else ():
                try:
                    if part := _read(source, sample):
                        self.check(slot.field, part, stacked=source is not slot)
                    elif not slot.may_be_absent:
                        raise _lacks(sample, source.key)
                except CollateError as error:
                    place_under(error, slot.name)
                    raise

    def _array(
        self, field: Stacked | Padded | Concatenated, sample: Annotation, stacked: bool
    ) -> None:
        if isinstance(field, Stacked) and sample.extends(self._types):
            return
        if sample.kind is Kind.NUMBER and not (isinstance(field, Stacked) or stacked):
            raise _misfit(sample, "an array that is padded or concatenated along an axis")
        if not _may_convert(field.target, sample):
            raise _misfit(
                sample, "a Tensor" if field.target.array_type is ArrayType.TENSOR else "an array"
            )


def _refuse_misspelt(record: Record, options: list[Annotation]) -> None:
    """A field that may be absent would otherwise be so in every batch, silently."""
    sources = [(slot, source) for slot in record.slots for source in slot.sources()]
    used = {path for _, source in sources for path in _prefixes(source)}
    for slot, source in sources:
        if not (slot.may_be_absent and slot.field.reads_samples):
            continue
        if any(_read(source, option, others=False) for option in options):
            continue
        for sample in options:
            for path in {(source.key,), source.steps or (source.key,)}:
                if near := _near_miss(sample, path, used):
                    error = CollateKeyError(
                        f"the sample type {sample} has no field {brief(source.key)}, but it has "
                        f"{brief(near)}, which nothing reads",
                        "Read that with From(), or add this field to the sample type as optional.",
                    )
                    place_under(error, slot.name)
                    raise error


def _prefixes(source: Slot) -> list[tuple[Any, ...]]:
    return [(source.key,), *(source.steps[:end] for end in range(1, len(source.steps) + 1))]


def _near_miss(sample: Annotation, path: tuple[Any, ...], used: Collection[Any]) -> str | None:
    """An unused field whose name is nearly that of the first step which the sample lacks."""
    for depth, step in enumerate(path):
        fields = _fields(sample) or {}
        if step not in fields:
            unused = {name.lower(): name for name in fields if (*path[:depth], name) not in used}
            close = difflib.get_close_matches(str(step).lower(), unused, 1, _NEARLY)
            return unused[close[0]] if close else None
        sample = fields[step]
    return None


def _read(source: Slot, sample: Annotation, others: bool = True) -> Annotation | None:
    """`others` says whether the fields count that a class allows beyond its own."""
    part = _part(sample, source.key, source.position, others and not source.steps)
    if part is None and source.steps:
        part = sample
        for step in source.steps:
            part = part and _part(part, step, position_of(step), others)
    return part


def _part(sample: Annotation, key: Any, position: int | None, others: bool) -> Annotation | None:
    if (fields := _fields(sample)) is not None:
        if key in fields:
            return fields[key]
        if isinstance(key, str) and not is_typeddict(sample.origin) and hasattr(sample.origin, key):
            return ANY  # perhaps a property
        if isinstance(key, str) or not sample.extends(tuple):
            return _others(sample) if others and isinstance(key, str) else None
        return _at(list(fields.values()), position)
    if sample.form is Form.TUPLE:
        head, run, tail = sample.positions()
        if run is None or position is None:
            return _at(head, position)
        return _at(head if position >= 0 else list(tail), position) or ANY
    if sample.kind in (Kind.MAPPING, Kind.SEQUENCE):
        return None if sample.kind is Kind.SEQUENCE and position is None else sample.entry()
    return ANY if sample.kind in (None, Kind.UNKNOWN) else None


def _at(parts: list[Annotation], position: int | None) -> Annotation | None:
    return (
        parts[position] if position is not None and -len(parts) <= position < len(parts) else None
    )


def _fields(sample: Annotation) -> dict[str, Annotation] | None:
    return fields_of(sample, every=True) if sample.form in (Form.RECORD, Form.MODEL) else None


def _others(sample: Annotation) -> Annotation | None:
    return other_fields(sample) if sample.form in (Form.RECORD, Form.MODEL) else None


def _options(annotation: Annotation) -> list[Annotation]:
    if annotation.form is Form.LITERAL:
        return [Annotation(value.__class__) for value in annotation.args if value is not None]
    return annotation.options()


def _entries(sequence: Annotation) -> list[Annotation]:
    if sequence.form is not Form.TUPLE:
        return _options(sequence.entry())
    head, _, tail = sequence.positions()
    return [option for part in (*head, *tail) for option in _options(part)]


def _may_convert(target: Target, sample: Annotation, depth: int = 0) -> bool:
    kind = sample.kind
    if kind is Kind.SEQUENCE and depth < MAX_DEPTH:
        # A type that contains itself would branch without end.
        inner = [each for each in _entries(sample) if each.args != sample.args]
        return all(_may_convert(target, each, depth + 1) for each in inner)
    if kind is Kind.TEXT:
        return target.dtype is not None and target.dtype.kind in "UST"
    has_fields = kind in (Kind.MAPPING, Kind.RECORD) or sample.form is Form.MODEL
    return not has_fields or sample.extends(tuple)


def _may_hold(entry: Entry, sample: Annotation, depth: int = 0) -> bool:
    kind, cls = sample.kind, sample.origin
    if kind is None or kind is Kind.UNKNOWN or entry.literals or is_typeddict(cls) or depth > 8:
        return True
    if any(issubclass(cls, each) or issubclass(each, cls) for each in entry.classes):
        return True
    # A float may be an int, and a NumPy number becomes Python's.
    if kind is Kind.NUMBER and any(kind_of_class(each) is Kind.NUMBER for each in entry.classes):
        return True
    for option in entry.options:
        if isinstance(option, ArrayOption):
            fits = _may_convert(option.target, sample)
        elif isinstance(option, CollectionOption):
            fits = (kind is Kind.SEQUENCE or issubclass(cls, option.cls)) and all(
                _may_hold(option.entry, each, depth + 1) for each in _entries(sample)
            )
        else:
            fits = kind not in (*NUMERIC, Kind.TEXT)
        if fits:
            return True
    return False


def _lacks(sample: Annotation, key: object) -> CollateError:
    known = ", ".join(map(brief, _fields(sample) or ()))
    return CollateKeyError(
        f"the sample type {sample} has no field {brief(key)}",
        f"Check the name, or read it with From().{f' It has {known}.' if known else ''}",
    )


def _misfit(sample: Annotation, declared: str) -> CollateError:
    inner = f"[{sample.entry()}]" if sample.form is Form.COLLECTION and sample.args else ""
    return CollateTypeError(
        f"the samples hold {sample}{inner}, but the field is declared as {declared}",
        "Declare what the samples hold, or convert it with Using().",
    )
