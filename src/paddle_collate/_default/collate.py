"""The default rules: what each kind of sample becomes in a batch."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from operator import countOf, itemgetter
from typing import Any

import numpy as np

from .._containers import build_record, field_names, is_tuple, parts_of, rebuild
from .._errors import (
    MAX_DEPTH,
    RAGGED_ADVICE,
    CollateError,
    CollateKeyError,
    CollateRuntimeError,
    CollateTypeError,
    EmptyBatchError,
    describe,
    mixed_kinds,
    odd_and_usual,
    place_under,
    renumber,
    too_deep,
)
from .._kernels.gathered import Gatherable, Gathered, all_of, by_column
from .._kernels.numbers import DTYPES, PACKED, pack_column, pack_table
from .._kernels.stack import stack, stack_arrays, stack_tensors
from .._kinds import NUMERIC, Kind, classes_of, kind_of, kind_of_class

TypeRules = Mapping[type, Callable[[list[Any]], Any]]

# From this many numbers in a sample, packing by sample beats packing by field.
_WIDE = 8
_PLAIN: frozenset[Any] = frozenset({np.ndarray, int, float, dict, tuple, list, str, *DTYPES})
_TENSOR = Kind.TENSOR  # an Enum's attribute is slow to read before Python 3.12


def as_samples(batch: Any) -> Sequence[Any]:
    if isinstance(batch, Gathered):
        return batch
    if kind_of(batch) in (Kind.TEXT, Kind.MAPPING) or not hasattr(batch, "__iter__"):
        raise CollateTypeError(f"the batch {describe(batch)}", "Pass a list of samples.")
    samples = all_of(batch) if isinstance(batch, Gatherable) else list(batch)
    if not samples:
        raise EmptyBatchError("the batch is empty", "Pass at least one sample.")
    return samples


def hides_culprit(batch: Any, samples: Sequence[Any]) -> bool:
    """Whether `as_samples` has gathered a table. Only its samples show which one is to blame."""
    return samples is not batch and isinstance(samples, Gathered)


def collate(samples: Sequence[Any], types: TypeRules | None, depth: int) -> Any:
    """Collate one field. Samples of one common class take the fast path."""
    if samples.__class__ is not list and not types:
        batch = _collate_gathered(by_column(samples), depth)
        return collate(list(samples), None, depth) if batch is None else batch
    cls = samples[0].__class__
    if types:
        if (rule := rule_for(samples, types)) is not None:
            return rule(list(samples))
    elif cls not in _PLAIN and kind_of_class(cls) is _TENSOR:
        if (batch := stack_tensors(samples)) is not None:
            return batch
    elif countOf(map(type, samples), cls) == len(samples):
        if cls is np.ndarray:
            return stack_arrays(samples)
        if cls is int or cls is float:
            return pack_column(samples, cls)
        if cls is dict:
            return collate_dicts(samples, None, depth)
        if cls is tuple or cls is list:
            return _collate_sequences(samples, None, depth)
        if cls is str:
            return list(samples)
        if (dtype := DTYPES.get(cls)) is not None:
            return np.fromiter(samples, dtype, len(samples))
        if is_tuple(cls) and kind_of_class(cls) is Kind.RECORD:
            return cls._make(_collate_sequences(samples, None, depth, cls._fields))

    kind = common_kind(samples)
    if kind is Kind.NUMBER:
        return stack(samples)
    if kind is Kind.TEXT:
        return list(samples)
    if kind is Kind.NONE:
        return None
    if kind is Kind.SEQUENCE:
        return _collate_sequences([list(sample) for sample in samples], types, depth)
    return like_samples(samples, collate_dicts(as_dicts(samples), types, depth))


def _collate_gathered(samples: Gathered, depth: int) -> Any:
    """None if there is no fast path. A failure is not explained: that is done by sample."""
    if samples.cls is None:
        return samples.by_default()
    columns = samples.columns
    if samples.cls is tuple:
        return [collate(columns[key], None, depth + 1) for key in columns]
    fields = {key: collate(columns[key], None, depth + 1) for key in columns}
    return fields if samples.cls is dict else build_record(samples.cls, fields)


def rule_for(samples: Sequence[Any], types: TypeRules) -> Callable[[list[Any]], Any] | None:
    """The function that `types` gives these samples: of their nearest class, if several."""

    def nearest(cls: type) -> Callable[[list[Any]], Any] | None:
        bases = (*cls.__mro__, *(base for base in types if issubclass(cls, base)))
        return next((types[base] for base in bases if base in types), None)

    rules = {cls: nearest(cls) for cls in classes_of(samples)}
    if len(set(map(id, rules.values()))) > 1:
        raise mixed_kinds(samples, [id(rules[sample.__class__]) for sample in samples])
    return rules.popitem()[1]


def common_kind(samples: Sequence[Any]) -> Hashable:
    """What all samples are: a kind, or a record's class. Arrays and Tensors count as numbers."""
    groups: dict[type, Hashable] = {}
    for cls in classes_of(samples):
        kind = kind_of_class(cls)
        group: Any = cls if kind is Kind.RECORD else kind
        groups[cls] = Kind.NUMBER if kind in NUMERIC else group
    kinds = set(groups.values())
    if kinds == {Kind.TEXT, Kind.NONE}:
        return Kind.TEXT
    if kinds == {Kind.UNKNOWN}:
        raise CollateTypeError(
            f"{describe(samples[0])}, which has no default rule",
            "Declare the field as a list in a Collator, or give the class a function with types=.",
            0,
        )
    if len(kinds) > 1:
        if Kind.TEXT in kinds:  # None may stand among text, so it is not the one to blame
            present = [i for i, sample in enumerate(samples) if sample is not None]
            values = [samples[i] for i in present]
            error = mixed_kinds(values, [groups[value.__class__] for value in values])
            renumber(error, present)
            raise error
        raise mixed_kinds(samples, [groups[sample.__class__] for sample in samples])
    return kinds.pop()


def as_dicts(samples: Sequence[Any]) -> list[dict[Any, Any]]:
    kind = kind_of(samples[0])
    if kind is Kind.RECORD and hasattr(samples[0], "__dict__"):
        # Mostly, an instance's attributes are just its fields.
        attributes: list[Any] = [sample.__dict__ for sample in samples]
        names = list(field_names(samples[0].__class__))
        if countOf([list(some) for some in attributes], names) == len(samples):
            return attributes
    return [parts_of(sample, kind) for sample in samples]


def like_samples(samples: Sequence[Any], fields: dict[Any, Any]) -> Any:
    """`fields` in the samples' container. Mappings of several classes give a plain dict."""
    kind = kind_of(samples[0])
    if kind is Kind.MAPPING and len(classes_of(samples)) > 1:
        return fields
    return rebuild(samples[0], kind, fields)


def collate_dicts(
    samples: Sequence[dict[Any, Any]],
    types: TypeRules | None,
    depth: int,
    done: dict[Any, Any] | None = None,
) -> dict[Any, Any]:
    """Collate plain dicts per key. The fields in `done` are taken as they are."""
    if depth >= MAX_DEPTH:
        raise too_deep(0)
    first = samples[0]
    if countOf(map(len, samples), len(first)) != len(samples):
        raise unequal_keys(samples)
    if len(first) >= _WIDE and not types:
        done = _pack_numbers(samples, done or {})
    batch: dict[Any, Any] = {}
    for key in first:
        if done and key in done:
            batch[key] = done[key]
            continue
        try:
            column = [sample[key] for sample in samples]
        except KeyError:
            raise unequal_keys(samples) from None
        try:
            batch[key] = collate(column, types, depth + 1)
        except CollateError as error:
            place_under(error, key)
            raise
    return batch


def _pack_numbers(samples: Sequence[dict[Any, Any]], done: dict[Any, Any]) -> dict[Any, Any]:
    """`done`, and the int fields and the float fields of wide dicts, each group in one go."""
    packed = dict(done)
    for cls in PACKED:
        keys = [k for k, value in samples[0].items() if value.__class__ is cls and k not in done]
        if len(keys) >= _WIDE:
            try:
                packed.update(
                    zip(keys, pack_table(samples, cls, len(keys), itemgetter(*keys)) or ())
                )
            except KeyError:
                raise unequal_keys(samples) from None
    return packed


def _collate_sequences(
    samples: Sequence[Sequence[Any]], types: TypeRules | None, depth: int, names: Sequence[str] = ()
) -> list[Any]:
    if depth >= MAX_DEPTH:
        raise too_deep(0)
    first = samples[0]
    if countOf(map(len, samples), len(first)) != len(samples):
        raise unequal_lengths(samples)
    if len(first) >= _WIDE and not types:
        cls = first[0].__class__
        # A bool in the first sample may head a field of bools, which stays bool.
        uniform = cls in PACKED and countOf(map(type, first), cls) == len(first)
        if uniform and (columns := pack_table(samples, cls, len(first))):
            return columns
    batch: list[Any] = []
    try:
        for position in range(len(first)):
            batch.append(collate([sample[position] for sample in samples], types, depth + 1))
    except CollateError as error:
        place_under(error, names[len(batch)] if names else len(batch))
        raise
    return batch


def unequal_lengths(samples: Sequence[Sequence[Any]]) -> CollateError:
    odd, usual = odd_and_usual(list(map(len, samples)))
    return CollateRuntimeError(
        f"has length {len(samples[odd])}",
        RAGGED_ADVICE,
        odd,
        (usual, f"has {len(samples[usual])}"),
    )


def unequal_keys(samples: Sequence[dict[Any, Any]]) -> CollateError:
    odd, usual = odd_and_usual([frozenset(sample) for sample in samples])
    missing = [key for key in samples[usual] if key not in samples[odd]]
    extra = [key for key in samples[odd] if key not in samples[usual]]
    error = CollateKeyError(
        "lacks this key" if missing else "has this key",
        "Give every sample the same keys, or declare the fields to keep in a Collator.",
        odd,
        (usual, "has it" if missing else "lacks it"),
    )
    place_under(error, (missing or extra)[0])
    return error
