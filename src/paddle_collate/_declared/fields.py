"""The plain leaves of a declaration. Each collates one field, and can split it again."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from .._containers import PerSample, part_of
from .._default.collate import TypeRules, collate, rule_for
from .._default.split import Splitter
from .._errors import (
    CollateError,
    CollateTypeError,
    CollateValueError,
    blame_whole,
    describe,
    format_path,
)
from .._kernels.operands import values_of
from .._kernels.stack import stack
from .._kinds import ARRAY_LIKE, ARRAYS, Kind, kind_of
from .._memory import Array
from .entries import Entry
from .shape_check import STACKED
from .shapes import Path
from .targets import Target

# What the fields of one batch leave for each other. It is new for each batch. Under:
# - a field's path: where its samples lie, as an `Extent` or as `Boundaries`;
# - a `Size`: how large that shared axis is;
# - a `Result`: a collated field that `Computed` needs;
# - a string: the size of the axis of that name, and the path of the field that first had it.
Layouts: TypeAlias = dict[Hashable, Any]


@dataclass(frozen=True, slots=True)
class Result:
    """The key, in a batch's layouts, of the collated field at `path`."""

    path: Path


class Splitting(NamedTuple):
    """The batch that is being split, and which added fields are to be split like declared ones."""

    batch: Any
    like: dict[Path, Field]
    path: Path = ()

    def below(self, name: Any) -> Splitting:
        return Splitting(self.batch, self.like, (*self.path, name)) if self.like else self

    def values(self, measure: Measured | None) -> Array | None:
        """A mask, lengths or offsets as an array; None if the batch does not hold them."""
        if measure is None or (value := self.at(measure.path)) is None:
            return None
        values: Array = measure.target.squeezed(values_of(value))
        return values

    def at(self, path: Path) -> Any:
        """None if the batch does not hold it."""
        value = self.batch
        for key in path:
            if (value := part_of(value, key)) is None:
                return None
        return value


class Field:
    """One node of a declaration. It keeps nothing from one batch to the next.

    A field that reads no samples is made from what earlier fields have left in the `Layouts`.
    """

    reads_samples = True
    reads_own_masks = False

    def collate(self, samples: Sequence[Any], layouts: Layouts) -> Any:
        raise NotImplementedError

    def needs(self) -> Sequence[Hashable]:
        """What a field that reads no samples takes from the layouts."""
        return ()

    def split(self, value: Any, splitting: Splitting) -> list[Any] | None:
        """One entry per sample, or None if `value` has no batch axis."""
        return Splitter(value).split(value, 0)

    def split_alike(self, value: Any, splitting: Splitting, own: Any) -> list[Any] | None:
        """Split another `value` as this field, whose `own` value is in the batch."""
        return self.split(value, splitting)


class Added(Field):
    """What the user has put in a batch."""

    def split(self, value: Any, splitting: Splitting) -> list[Any] | None:
        return Splitter(value, lists_hold_samples=True).split(value, 0)


@dataclass
class Alike(Field):
    """An added field that is split like a declared one, whose value in the batch is `own`."""

    declared: Field
    own: Any

    def split(self, value: Any, splitting: Splitting) -> list[Any] | None:
        if kind_of(value) not in ARRAYS and kind_of(self.own) is not Kind.SEQUENCE:
            raise CollateTypeError(
                f"the field {describe(value)}, but like= is for arrays and Tensors"
            )
        return self.declared.split_alike(value, splitting, self.own)


@dataclass
class Default(Field):
    """A field of type `Any`, which gets the rules of `default_collate_fn`."""

    types: TypeRules
    depth: int

    def collate(self, samples: Sequence[Any], layouts: Layouts) -> Any:
        return collate(samples, self.types, self.depth)


@dataclass
class Listed(Field):
    """A field of type `list[X]`, with one entry for each sample."""

    entry: Entry
    copies: bool  # whether the entries are lists, which must not be the dataset's own

    def collate(self, samples: Sequence[Any], layouts: Layouts) -> Any:
        entries = self.entry.conform_all(samples, layouts)
        return PerSample([e if e is None else list(e) for e in entries] if self.copies else entries)

    def split(self, value: Any, splitting: Splitting) -> list[Any] | None:
        return list(value)


@dataclass
class ResultCheck:
    """Checks the result of a user's function against the declared type."""

    entry: Entry
    target: Target | None
    is_list: bool

    def conform(self, result: Any, layouts: Layouts) -> Any:
        try:
            if self.target and kind_of(result) in ARRAY_LIKE:
                return self.target.convert(result, layouts)
            result = self.entry.conform(result, layouts)
        except CollateError as error:
            blame_whole(error, "the function's result")
            raise
        return PerSample(result) if self.is_list and result.__class__ is list else result


@dataclass
class Custom(Field):
    """A user's function, from `Using` or else from `types`."""

    fn: Callable[[list[Any]], Any] | None
    types: TypeRules
    check: ResultCheck

    def collate(self, samples: Sequence[Any], layouts: Layouts) -> Any:
        fn = self.fn or rule_for(samples, self.types)
        if fn is None:
            raise CollateTypeError(
                f"{describe(samples[0])}, and nothing says how to make {self.check.entry.name}",
                "Give the field a function with Using(), or the class one with types=.",
                0,
            )
        return self.check.conform(fn(list(samples)), layouts)

    def split(self, value: Any, splitting: Splitting) -> list[Any] | None:
        if self.check.is_list:
            return list(value)
        return super().split(
            self.check.target.squeezed(value) if self.check.target else value, splitting
        )


@dataclass
class Derived(Field):
    """What `Computed` makes of other fields."""

    fn: Callable[..., Any]
    check: ResultCheck
    sources: tuple[Result, ...] = ()
    reads_samples = False

    def collate(self, samples: Sequence[Any], layouts: Layouts) -> Any:
        arguments = [layout_of(source, source.path, layouts) for source in self.sources]
        return self.check.conform(self.fn(*arguments), layouts)

    def needs(self) -> Sequence[Hashable]:
        return self.sources


@dataclass
class Stacked(Field):
    """An array field with the rule `Stack`, or with none."""

    target: Target
    custom: Custom | None  # if there are `types`

    def collate(self, samples: Sequence[Any], layouts: Layouts) -> Any:
        if self.custom and (fn := rule_for(samples, self.custom.types)):
            return self.custom.check.conform(fn(list(samples)), layouts)
        try:
            batch = stack(samples, self.target.dtype)
        except CollateError as error:
            raise self.target.shapes.blamed(error, samples, layouts, STACKED) from None
        return self.target.finish(batch, samples, layouts, STACKED)

    def split(self, value: Any, splitting: Splitting) -> list[Any] | None:
        return super().split(self.target.squeezed(value), splitting)

    def split_alike(self, value: Any, splitting: Splitting, own: Any) -> list[Any] | None:
        return super().split(value, splitting)


@dataclass
class Measured(Field):
    """Describes the ragged field at `source`. `measure` makes its values from that one's layout."""

    path: Path
    target: Target
    measure: Callable[[Any, Any], Array] | None = None
    source: Path = ()
    counts: bool = False  # whether it is `Lengths`
    reads_samples = False

    def collate(self, samples: Sequence[Any], layouts: Layouts) -> Any:
        assert self.measure
        layout = layout_of(self.source, self.source, layouts)
        return self.target.finish(self.measure(layout, self.target.dtype), (), layouts)

    def needs(self) -> Sequence[Hashable]:
        return (self.source,)


def layout_of(key: Hashable, path: Path, layouts: Layouts) -> Any:
    if key not in layouts:
        raise CollateValueError(
            f"it refers to {format_path(path)}, which no sample has",
            "Declare this field as optional too.",
        )
    return layouts[key]


def axes_alike(axes: Sequence[int], own_rank: int, rank: int) -> list[int]:
    """Where the `axes` of a value of `own_rank` are in a value that is laid out like it.

    Axes that only lead count from the front, and those that only trail from the end. Others count
    as they were declared.
    """
    own = [axis % own_rank for axis in axes]
    leads, trails = 0 in own, own_rank - 1 in own
    from_end = trails if leads != trails else min(axes) < 0
    moved = [axis + (rank - own_rank) * from_end for axis in own]
    if not all(0 <= axis < rank for axis in moved):
        raise CollateValueError("it has too few axes to be split like that field")
    return moved
