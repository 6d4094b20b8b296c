"""The rules that users write inside `Annotated`. They are plain, checked values."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeAlias, overload

import numpy as np
from typing_extensions import Self

from .._errors import CollateTypeError, CollateValueError, brief
from .._paddle import dtype_name

# A field's name or position; for a nested field, a tuple of them or "outer.inner".
FieldName: TypeAlias = str | int | tuple[str | int, ...]
Sizes: TypeAlias = int | tuple[int, ...]
Bounds: TypeAlias = int | tuple[int | None, ...] | None
_TRUNCATE = "truncate is True, False, 'left' or 'right'"


def as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if issubclass(value.__class__, (tuple, list)) else (value,)


@dataclass(frozen=True, repr=False)
class Rule:
    """Base class of the rules."""

    def __repr__(self) -> str:
        arguments = [
            ("" if field.default is dataclasses.MISSING else f"{field.name}=") + brief(value)
            for field in sorted(dataclasses.fields(self), key=lambda field: bool(field.kw_only))
            if repr(value := getattr(self, field.name)) != repr(field.default)
        ]
        return f"{type(self).__name__}({', '.join(arguments)})"

    def _require(self, holds: bool, expectation: str) -> None:
        if not holds:
            raise CollateValueError(f"{self!r} is wrong: {expectation}")

    def _over(self, declared: Rule) -> Rule:
        return self

    def _require_ints(
        self, name: str, least: int | None, count: int, optional: bool = False
    ) -> None:
        given = as_tuple(getattr(self, name))
        values = [value for value in given if not (optional and value is None)]
        whole = all(issubclass(value.__class__, (int, np.integer)) for value in values)
        self._require(whole and bool(given), f"{name} takes integers")
        self._require(
            least is None or all(n >= least for n in values), f"{name} must be {least} or more"
        )
        self._require(len(given) in (1, count), f"{name} needs one value, or one per axis")


@dataclass(frozen=True, repr=False)
class ArrayRule(Rule):
    """A rule that gives an array or a Tensor. `dtype` is a NumPy or Paddle dtype, or its name."""

    _: KW_ONLY
    dtype: object = None
    # The options that were passed. Only those override a declared rule's, whatever their values.
    _passed: ClassVar[tuple[str, ...]] = ()

    if not TYPE_CHECKING:  # checkers read the arguments from __init__

        def __new__(cls, *arguments: object, **options: object) -> Self:
            rule = super().__new__(cls)
            object.__setattr__(rule, "_passed", (*cls.__match_args__[: len(arguments)], *options))
            return rule

    def __post_init__(self) -> None:
        dtype: Any = dtype_name(self.dtype) or self.dtype
        if dtype is not None and str(dtype) != "bfloat16":
            try:
                dtype = str(np.dtype(dtype))
            except TypeError:
                raise CollateTypeError(f"{self!r} is wrong: that is no dtype") from None
        object.__setattr__(self, "dtype", dtype)  # a name, which pickles and compares plainly

    def _over(self, declared: Rule) -> Rule:
        if type(self) is not type(declared):
            return self
        return dataclasses.replace(declared, **{name: getattr(self, name) for name in self._passed})


@dataclass(frozen=True, repr=False)
class Stack(ArrayRule):
    """Stack equal shapes on a new first axis. This is the default for an array field.

    >>> from paddle_collate import Collator
    >>> Collator(rules={"x": Stack("float32")})([{"x": [1, 2]}])["x"].tolist()
    [[1.0, 2.0]]

    Args:
        dtype: the result's NumPy or Paddle dtype, or its name.
    """

    dtype: object = None


@dataclass(frozen=True, repr=False)
class Pad(ArrayRule):
    """Pad the samples to one size, then stack them.

    >>> from paddle_collate import Collator
    >>> Collator(rules={"ids": Pad(-1)})([{"ids": [5, 6]}, {"ids": [7]}])["ids"].tolist()
    [[5, 6], [7, -1]]

    Args:
        value: what the padding holds.
        dtype: the result's NumPy or Paddle dtype, or its name.
        axis: the sample's axis to pad, or a tuple of them. `(0, 1)` takes lists of ragged lists.
            By default it is 0, or follows from `like`.
        side: where the padding goes.
        multiple_of: round the size up to a multiple of this.
        to: pad to this size, not to the longest sample.
        at_least: the least size.
        at_most: the largest size.
        truncate: cut a sample that is longer than `to` or `at_most`, which is otherwise an error.
            `True` and `"right"` keep its start, and `"left"` keeps its end.
        like: share the size and the side of this other padded field.
    """

    value: object = 0
    _: KW_ONLY
    axis: Sizes | None = None
    side: Literal["left", "right"] = "right"
    multiple_of: Sizes = 1
    to: Bounds = None
    at_least: Bounds = None
    at_most: Bounds = None
    truncate: bool | Literal["left", "right"] = False
    like: FieldName | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        axes = axes_of(self)
        self._require(np.isscalar(self.value), "the pad value must be one number or string")
        self._require(self.side in ("left", "right"), "side is 'left' or 'right'")
        self._require(self.truncate in (False, True, "left", "right"), _TRUNCATE)
        self._require_ints("axis", None, len(axes), optional=self.axis is None)
        self._require(len(set(axes)) == len(axes), "an axis is named twice")
        self._require_ints("multiple_of", 1, len(axes))
        for name in ("to", "at_least", "at_most"):
            self._require_ints(name, 0, len(axes), optional=True)
        if self.like is not None:
            self._require(self.to is None and self.multiple_of == 1, "like already sets the size")
        elif self.to is None and self.at_most is None:
            self._require(not self.truncate, "truncate needs a size: to=, at_most= or like=")
        for multiple, to, least, most in per_axis(self):
            fixed = [n for n in (to, most) if n is not None]
            self._require(
                not any(n % multiple for n in fixed), "a size is no multiple of multiple_of"
            )
            ordered = [n for n in (least, to, most) if n is not None]
            self._require(ordered == sorted(ordered), "it must hold that at_least <= to <= at_most")


def axes_of(rule: Pad) -> tuple[Any, ...]:
    return as_tuple(0 if rule.axis is None else rule.axis)


def per_axis(rule: Pad) -> list[tuple[int, int | None, int | None, int | None]]:
    """`multiple_of`, `to`, `at_least` and `at_most`, for each padded axis."""
    options = map(as_tuple, (rule.multiple_of, rule.to, rule.at_least, rule.at_most))
    count = len(axes_of(rule))
    spread = [[n and int(n) for n in given] * (count // len(given)) for given in options]
    return list(zip(*spread))


@dataclass(frozen=True, repr=False)
class Concat(ArrayRule):
    """Join the samples along an axis that they have.

    >>> from paddle_collate import Collator
    >>> Collator(rules={"ids": Concat(to=4)})([{"ids": [5, 6]}, {"ids": [7]}])["ids"].tolist()
    [5, 6, 7, 0]

    Args:
        axis: the sample's axis on which they are joined.
        dtype: the result's NumPy or Paddle dtype, or its name.
        shift_by: add each sample's offset in this other concatenated field to its values.
        to: pad the joined axis to this size. A longer total is an error.
        rows: give this many rows of size `to`, on a new first axis. They are filled in order, and
            a sample that does not fit begins the next.
        value: what that padding holds.
        first: put this in place of each sample's first element.
        like: take `to` and `rows` from this other concatenated field, whose length each sample
            must have.
    """

    axis: int = 0
    _: KW_ONLY
    shift_by: FieldName | None = None
    to: int | None = None
    rows: int | None = None
    value: object = 0
    first: object = None
    like: FieldName | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(np.isscalar(self.axis), "axis takes one integer")
        self._require_ints("axis", None, 1)
        self._require(self.to is None or np.isscalar(self.to), "to takes one integer")
        self._require_ints("to", 0, 1, optional=True)
        self._require(self.rows is None or np.isscalar(self.rows), "rows takes one integer")
        self._require_ints("rows", 1, 1, optional=True)
        self._require(np.isscalar(self.value), "the pad value must be one number or string")
        self._require(self.first is None or np.isscalar(self.first), "first must be one value")
        if self.like is not None:
            self._require(self.to is None and self.rows is None, "like already sets the size")
        self._require(self.rows is None or self.to is not None, "rows needs their size: to=")


@dataclass(frozen=True, repr=False)
class Measure(ArrayRule):
    """A rule whose field is not read from the samples, but describes another `field`."""

    field: FieldName


@dataclass(frozen=True, repr=False)
class Mask(Measure):
    """True where a padded field holds real values. Its axes are the batch and the padded ones.

    If the samples hold a field of the mask's own name, its zeros stay.

    >>> from paddle_collate import Collator
    >>> collator = Collator(rules={"ids": Pad(), "mask": Mask("ids")})
    >>> collator([{"ids": [5, 6]}, {"ids": [7]}])["mask"].tolist()
    [[True, True], [True, False]]

    Args:
        field: the padded field.
        dtype: the result's dtype, bool by default.
    """


@dataclass(frozen=True, repr=False)
class Lengths(Measure):
    """The true lengths of a padded or concatenated field.

    There is one per sample. With several padded axes there is one per sample and axis, or for
    lists of lists one per sample and inner list.

    >>> from paddle_collate import Collator
    >>> collator = Collator(rules={"ids": Pad(), "n": Lengths("ids")})
    >>> collator([{"ids": [5, 6]}, {"ids": [7]}])["n"].tolist()
    [2, 1]

    Args:
        field: the padded or concatenated field.
        dtype: the result's dtype, int64 by default.
    """


@dataclass(frozen=True, repr=False)
class Offsets(Measure):
    """The boundaries between the samples of a concatenated field: one more than there are samples.

    With `Concat(rows=)`, they are the samples' starts in the flattened rows: one for each.

    >>> from paddle_collate import Collator
    >>> collator = Collator(rules={"ids": Concat(), "at": Offsets("ids")})
    >>> collator([{"ids": [5, 6]}, {"ids": [7]}])["at"].tolist()
    [0, 2, 3]

    Args:
        field: the concatenated field.
        dtype: the result's dtype, int64 by default.
    """


@dataclass(frozen=True, repr=False)
class Positions(Measure):
    """For each element of a concatenated field, its position in its sample; 0 in padding.

    >>> from paddle_collate import Collator
    >>> collator = Collator(rules={"ids": Concat(), "at": Positions("ids")})
    >>> collator([{"ids": [5, 6]}, {"ids": [7, 8]}])["at"].tolist()
    [0, 1, 0, 1]

    Args:
        field: the concatenated field.
        dtype: the result's dtype, int64 by default.
    """


@dataclass(frozen=True, repr=False)
class Segments(Measure):
    """For each element of a concatenated field, its sample's number; -1 in padding.

    >>> from paddle_collate import Collator
    >>> collator = Collator(rules={"ids": Concat(to=4), "of": Segments("ids")})
    >>> collator([{"ids": [5, 6]}, {"ids": [7]}])["of"].tolist()
    [0, 0, 1, -1]

    Args:
        field: the concatenated field.
        dtype: the result's dtype, int64 by default.
    """


@dataclass(frozen=True, repr=False, init=False)
class Computed(Rule):
    """Compute the field from other collated fields. The result is held to the declared type.

    >>> from paddle_collate import Collator
    >>> collator = Collator(rules={"x": Stack(), "twice": Computed(lambda x: 2 * x, "x")})
    >>> collator([{"x": 1}, {"x": 2}])["twice"].tolist()
    [2, 4]

    Args:
        fn: gets those fields as they stand in the batch.
        *fields: their names.
    """

    fn: Callable[..., object]
    fields: tuple[FieldName, ...]

    # So that checkers count the function's parameters.
    @overload
    def __init__(self, fn: Callable[[Any], object], a: FieldName, /) -> None: ...
    @overload
    def __init__(self, fn: Callable[[Any, Any], object], a: FieldName, b: FieldName, /) -> None: ...
    @overload
    def __init__(
        self, fn: Callable[[Any, Any, Any], object], a: FieldName, b: FieldName, c: FieldName, /
    ) -> None: ...
    @overload
    def __init__(
        self,
        fn: Callable[[Any, Any, Any, Any], object],
        a: FieldName,
        b: FieldName,
        c: FieldName,
        d: FieldName,
        /,
    ) -> None: ...
    @overload
    def __init__(
        self,
        fn: Callable[..., object],
        a: FieldName,
        b: FieldName,
        c: FieldName,
        d: FieldName,
        e: FieldName,
        /,
        *more: FieldName,
    ) -> None: ...
    def __init__(self, fn: Callable[..., object], *fields: FieldName) -> None:
        vars(self).update(fn=fn, fields=fields)
        self._require(callable(fn) and bool(fields), "it takes a function, then names of fields")


@dataclass(frozen=True, repr=False)
class Using(Rule):
    """Collate the field with a function. The result is held to the declared type.

    >>> from paddle_collate import Collator
    >>> Collator(rules={"word": Using(" ".join)})([{"word": "a"}, {"word": "b"}])
    {'word': 'a b'}

    Args:
        fn: gets the list of the samples' values.
    """

    fn: Callable[[list[Any]], object]

    def __post_init__(self) -> None:
        self._require(callable(self.fn), "it takes a collate function")


def overridden(declared: Rule | None, given: Rule | None) -> Rule | None:
    """`given` in place of `declared`; of the same class, it changes only the options it names."""
    if given is None or declared is None:
        return given or declared
    return given._over(declared)  # pyright: ignore[reportPrivateUsage]
