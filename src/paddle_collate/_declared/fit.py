"""Holding a declared batch against the type of its samples, before there are any.

Only what no sample of that type could pass is refused.
"""

from __future__ import annotations

import typing
from collections.abc import Mapping, Sequence
from typing import Any

from typing_extensions import is_typeddict

from .._default.collate import TypeRules
from .._errors import MAX_DEPTH, CollateError, CollateKeyError, CollateTypeError, brief, place_under
from .._kinds import NUMERIC, Kind, kind_of_class
from .annotations import Annotation, record_fields
from .entries import ArrayOption, CollectionOption, Entry
from .fields import Field, Kept, Stacked
from .joined import Concatenated
from .padded import Padded
from .records import Each, Record, Undeclared
from .slots import Slot, position_of
from .targets import Target

_UNKNOWN = Annotation(Any)


class Fit:
    def __init__(self, types: TypeRules, namespace: Mapping[str, Any]) -> None:
        self._types = tuple(types)
        self._namespace = namespace

    def check(self, field: Field, sample: Annotation) -> None:
        """Every member of a union has to fit."""
        for option in _options(sample):
            if isinstance(field, Undeclared):
                if field.ruled.slots:
                    self._record(field.ruled, option)
            elif isinstance(field, Record):
                self._record(field, option)
            elif isinstance(field, Each):
                for part in self._parts(option):
                    self.check(field.field, part)
            elif isinstance(field, Kept):
                if not _may_hold(field.entry, option):
                    raise _misfit(option, f"a list of {field.entry.name}")
            elif isinstance(field, (Stacked, Padded, Concatenated)):
                self._array(field, option)

    def _record(self, record: Record, sample: Annotation) -> None:
        if _kind(sample) in (*NUMERIC, "text"):
            raise _misfit(sample, "a record")
        for slot in record.slots:
            try:
                if slot.field.reads_samples and (source := self._source(slot, sample)):
                    self.check(slot.field, source)
            except CollateError as error:
                place_under(error, slot.name)
                raise

    def _source(self, slot: Slot, sample: Annotation) -> Annotation | None:
        source = self._part(sample, slot.key, slot.position)
        if source is None and slot.steps:
            source = sample
            for step in slot.steps:
                source = source and self._part(source, step, position_of(step))
        if source is None and not (slot.optional or slot.omissible):
            known = ", ".join(map(brief, self._fields(sample) or ()))
            raise CollateKeyError(
                f"the sample type {sample} has no field {brief(slot.key)}",
                f"Check the name, or read it with From().{f' It has {known}.' if known else ''}",
            )
        return source

    def _part(self, sample: Annotation, key: Any, position: int | None) -> Annotation | None:
        if (fields := self._fields(sample)) is not None:
            if key in fields:
                return fields[key]
            if is_typeddict(sample.origin):
                return None
            if isinstance(key, str):  # perhaps a property
                return _UNKNOWN if hasattr(sample.origin, key) else None
            parts = list(fields.values()) if sample.extends(tuple) else []
        elif sample.origin is tuple and sample.args and sample.args[-1] is not ...:
            parts = [sample.argument(i) for i in range(len(sample.args))]
        elif _kind(sample) in ("mapping", "sequence"):
            by_name = _kind(sample) == "sequence" and position is None
            return None if by_name else _entry(sample)
        else:
            return _UNKNOWN if _kind(sample) in (None, "unknown", "record") else None
        return (
            parts[position]
            if position is not None and -len(parts) <= position < len(parts)
            else None
        )

    def _parts(self, sample: Annotation) -> list[Annotation]:
        fields = self._fields(sample)
        return [_entry(sample)] if fields is None else list(fields.values())

    def _fields(self, sample: Annotation) -> dict[str, Annotation] | None:
        return record_fields(sample, self._namespace, every=True) if sample.is_record() else None

    def _array(self, field: Stacked | Padded | Concatenated, sample: Annotation) -> None:
        if isinstance(field, Stacked) and sample.extends(self._types):
            return
        if _kind(sample) == "number" and not isinstance(field, Stacked):
            raise _misfit(sample, "an array that is padded or concatenated along an axis")
        if not _may_convert(field.target, sample):
            raise _misfit(sample, "a Tensor" if field.target.form == "tensor" else "an array")


def _options(annotation: Annotation) -> list[Annotation]:
    if annotation.origin is typing.Literal:
        return [Annotation(value.__class__) for value in annotation.args if value is not None]
    return annotation.options()


def _kind(annotation: Annotation) -> Kind | None:
    if annotation.origin is Any or not annotation.extends(object):
        return None
    return kind_of_class(annotation.origin)


def _entry(container: Annotation) -> Annotation:
    """What a standard mapping or sequence holds."""
    if not (container.extends((Mapping, Sequence)) and container.is_standard()):
        return _UNKNOWN
    return container.argument(1 if container.extends(Mapping) else 0)


def _may_convert(target: Target, sample: Annotation, depth: int = 0) -> bool:
    kind = _kind(sample)
    if kind == "sequence" and depth < MAX_DEPTH:
        return all(_may_convert(target, each, depth + 1) for each in _options(_entry(sample)))
    if kind == "text":
        return target.dtype is not None and target.dtype.kind in "US"
    return kind != "mapping" and (kind != "record" or sample.extends(tuple))


def _may_hold(entry: Entry, sample: Annotation) -> bool:
    kind, cls = _kind(sample), sample.origin
    if kind is None or kind == "unknown" or entry.literals or is_typeddict(cls):
        return True
    if any(issubclass(cls, each) or issubclass(each, cls) for each in entry.classes):
        return True
    # A float may be an int, and a NumPy number becomes Python's.
    if kind == "number" and any(kind_of_class(each) == "number" for each in entry.classes):
        return True
    for option in entry.options:
        if isinstance(option, ArrayOption):
            fits = _may_convert(option.target, sample)
        elif isinstance(option, CollectionOption):
            inner = _options(_entry(sample))
            fits = (kind == "sequence" or issubclass(cls, option.cls)) and all(
                _may_hold(option.entry, each) for each in inner
            )
        else:
            fits = kind not in (*NUMERIC, "text")
        if fits:
            return True
    return False


def _misfit(sample: Annotation, declared: str) -> CollateError:
    inner = f"[{_entry(sample)}]" if _kind(sample) == "sequence" and sample.args else ""
    return CollateTypeError(
        f"the samples hold {sample}{inner}, but the field is declared as {declared}",
        "Declare what the samples hold, or convert it with Using().",
    )
