"""`Collator`: one declaration that is both a batch's static type and its recipe."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic

from typing_extensions import TypeVar

from .._default.collate import as_samples, hides_culprit
from .._errors import (
    CollateError,
    CollateTypeError,
    CollateValueError,
    NothingLeftError,
    brief,
    describe,
    raised_on,
    renumber,
)
from .._kernels.gathered import by_column
from .._kinds import Kind, kind_of
from .._stock_loader import for_caller
from .annotations import ANY, Annotation, Scope, unwrap
from .entries import Entry
from .entry_reader import EntryReader
from .fields import Alike, Custom, Derived, Field, Layouts, Measured, Splitting
from .joined import Counted
from .links import spellings, unknown_field
from .reader import read_declaration
from .rules import FieldName, Rule
from .sample_check import SampleCheck
from .scopes import Names
from .shape_check import UNSETTLED, settle
from .shapes import Path
from .traits import CollateTraits, HasTraits

_BatchT_co = TypeVar("_BatchT_co", covariant=True)
_SampleT_contra = TypeVar("_SampleT_contra", contravariant=True, default=Any)


class Collator(HasTraits, Generic[_BatchT_co, _SampleT_contra]):
    """A collate function that returns exactly the type `Batch`.

    >>> from typing import Annotated, TypedDict
    >>> from numpy import bool_, int64
    >>> from numpy.typing import NDArray
    >>> from paddle_collate import Mask, Pad
    >>> class Sample(TypedDict):
    ...     ids: list[int]
    >>> class Batch(TypedDict):
    ...     ids: Annotated[NDArray[int64], Pad(0)]
    ...     mask: Annotated[NDArray[bool_], Mask("ids")]
    >>> Collator(Batch, sample=Sample)([{"ids": [5, 6]}, {"ids": [7]}])["ids"].tolist()
    [[5, 6], [7, 0]]

    Args:
        Batch: a TypedDict, NamedTuple, dataclass or `tuple[...]`, nested at will. Without it,
            every field that has no rule gets the default.
        sample: the samples' type. Checkers then reject other samples, and each field of `Batch`
            is held against it now.
        before: maps the list of samples first. It may change their number.
        rules: sets rules by field name, for values known only at run time. A rule of the declared
            class changes only the options that it names.
        types: how a class collates, at any depth.
        skip_none: drop samples that are `None`.

    Raises:
        CollateError: if the declaration is wrong, or does not fit `sample`.
    """

    def __init__(
        self,
        Batch: Any = None,
        *,
        sample: Any = None,
        before: Callable[[list[Any]], Sequence[Any]] | None = None,
        rules: Mapping[Any, Rule | Sequence[Rule]] | None = None,
        types: Mapping[Any, Callable[[list[Any]], object]] | None = None,
        skip_none: bool = False,
    ) -> None:
        for cls, fn in (types or {}).items():
            if not isinstance(cls, type) or not callable(fn):
                raise CollateTypeError(f"types= maps classes to functions, not {brief({cls: fn})}")
        if before is not None and not callable(before):
            raise CollateTypeError(f"before= takes a function, not {brief(before)}")
        by_class = dict(types or {})
        declaration = read_declaration(Batch, rules or {}, by_class)
        self._root, self._fields, self._size_sharers = declaration
        if sample is not None:
            collated = _result_of(before) if before else unwrap(sample)
            SampleCheck(by_class).check(self._root, collated)
        functions = any(isinstance(field, (Custom, Derived)) for field in self._fields.values())
        self._traits = CollateTraits(True, not (functions or types or before), skip_none)
        self._before, self._skip_none = before, skip_none
        self._is_plain = not (before or skip_none or self._size_sharers)
        options = {"before": before, "rules": rules, "types": types, "skip_none": skip_none}
        arguments = [_name(Batch)] if Batch is not None else []
        arguments += [f"sample={_name(sample)}"] if sample is not None else []
        arguments += [f"{name}={value!r}" for name, value in options.items() if value]
        self._repr = f"Collator({', '.join(arguments)})"

    def __call__(self, batch: Sequence[_SampleT_contra], /) -> _BatchT_co:
        """Collate the samples, or a whole `Table`. A `CollateError` names the field and sample."""
        result: _BatchT_co = for_caller(self._collate, batch)
        return result

    def _collate(self, batch: Sequence[Any]) -> Any:
        samples: Sequence[Any] = batch if batch.__class__ is list and batch else as_samples(batch)
        if self._before:
            samples = self._mapped(self._before, samples)
        collate = self._root.collate if self._is_plain else self._collate_present
        layouts: Layouts = {}
        try:
            result = collate(samples, layouts)
            while UNSETTLED in layouts and (known := settle(layouts)):
                result = collate(samples, layouts := known)
        except CollateError as error:
            if hides_culprit(batch, samples):
                return self._collate(list(batch))
            raised_on(error, samples)
            raise
        return result

    def _mapped(self, before: Callable[[list[Any]], Any], samples: Sequence[Any]) -> list[Any]:
        mapped = before([samples[position] for position in self._present(samples)])
        if kind_of(mapped) in (Kind.TEXT, Kind.MAPPING) or not hasattr(mapped, "__iter__"):
            problem = f"the result of before= {describe(mapped)}"
            raise CollateTypeError(problem, "Return the list of samples.")
        if not (mapped := list(mapped)):
            raise NothingLeftError("before= leaves nothing to collate", _SKIPPED)
        return mapped

    def _present(self, samples: Sequence[Any]) -> Sequence[int]:
        if not self._skip_none or by_column(samples).is_complete:
            return range(len(samples))
        kept = [position for position, sample in enumerate(samples) if sample is not None]
        if not kept:
            problem = f"all {len(samples)} samples are None, so skip_none leaves nothing to collate"
            raise NothingLeftError(problem, _SKIPPED)
        return kept

    def _collate_present(self, samples: Sequence[Any], layouts: Layouts) -> Any:
        kept = self._present(samples)
        if len(kept) < len(samples):
            samples = [samples[position] for position in kept]
        for field, slots in self._size_sharers:
            with contextlib.suppress(CollateError):  # collating raises it again, with its path
                column = samples
                for slot in slots:
                    column = slot.read_present(column)
                if column:
                    field.reserve_size(column, layouts)
        try:
            return self._root.collate(samples, layouts)
        except CollateError as error:
            renumber(error, kept)
            raise

    def decollate(
        self, batch: Any, *, like: Mapping[Any, FieldName] | None = None, into: Any = None
    ) -> list[Any]:
        """Split a batch into its samples.

        Padding is removed where the batch has a mask or lengths, and concatenation is undone by
        offsets or lengths. Fields that were not read from the samples are left out.

        Args:
            batch: what the collator made. Fields that you added come along; of those, a list has
                one entry per sample.
            like: for an added field, the declared one that it is cropped or split like; or a field
                that holds each sample's number of its rows.
            into: the samples' type. Each is held to it, and converted where nothing is lost.
        """
        alike = dict(self._alike(batch, *names) for names in like.items()) if like else {}
        samples = self._root.split(batch, Splitting(batch, alike))
        if samples is None:
            raise CollateValueError("no field of the batch says how many samples it holds")
        return samples if into is None else _held_to(into, samples)

    def _alike(self, batch: Any, added: Any, declared: Any) -> tuple[Path, Field]:
        value_at = Splitting(batch, {}).at
        source = next((path for path in spellings(declared) if path in self._fields), None)
        counts = next((path for path in spellings(declared) if value_at(path) is not None), None)
        if source is None and counts is None:
            raise unknown_field(declared, "like=", self._fields)
        path = next((path for path in spellings(added) if value_at(path) is not None), None)
        if path is None:
            raise CollateValueError(f"like= names {brief(added)}, which the batch does not hold")
        field = None if source is None else self._fields[source]
        if counts is not None and (field is None or (isinstance(field, Measured) and field.counts)):
            return path, Counted(value_at(counts), counts)
        assert field and source is not None
        return path, Alike(field, value_at(source))

    def __repr__(self) -> str:
        return self._repr


_SKIPPED = "paddle_collate.DataLoader skips such a batch."


def _name(form: Any) -> str:
    return repr(form) if hasattr(form, "__origin__") else str(getattr(form, "__name__", form))


def _result_of(before: Callable[..., object]) -> Annotation:
    """The type of the samples that `before` returns, which may have other fields than it got."""
    function = inspect.unwrap(before)
    with contextlib.suppress(CollateError):  # its names exist only for checkers
        returned = getattr(function, "__annotations__", {}).get("return", Any)
        result = unwrap(returned, Scope(names=Names(function)))
        if result.extends(Iterable):
            return result.argument(0)
    return ANY


def _held_to(into: Any, samples: list[Any]) -> list[Any]:
    entry, rows = _entry_of(into), list[Any]()
    try:
        for sample in samples:
            rows.append(entry.conform_alone(sample))
    except CollateError as error:
        error.sample = len(rows)
        raise
    return rows


@functools.lru_cache(maxsize=64, typed=True)
def _entry_of(into: Any) -> Entry:
    return EntryReader((), rebuilds=True).entry(unwrap(into))
