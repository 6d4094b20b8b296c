"""What may stand beside a field's rule, and sorting all that stands in one `Annotated`."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, NamedTuple

from .._errors import CollateTypeError, CollateValueError, brief
from .rules import Computed, Measure, Rule, overridden


@dataclass(frozen=True, repr=False, init=False)
class From(Rule):
    """Read the field from elsewhere in each sample. It stands beside a rule.

    >>> from paddle_collate import Collator
    >>> Collator(rules={"rate": From("audio.rate")})([{"audio": {"rate": 8}}])["rate"].tolist()
    [8]
    >>> Collator(rules={"point": From("x", "y")})([{"x": 1, "y": 2}])["point"].tolist()
    [[1, 2]]

    Args:
        key: a key, attribute or position; or a path of them, as `"a.b"` or `("a", "b")`.
        *more: further fields of the same shape. All are stacked on a new last axis.
    """

    key: Hashable
    more: tuple[Hashable, ...]

    def __init__(self, key: Hashable, *more: Hashable) -> None:
        vars(self).update(key=key, more=more)

    def __repr__(self) -> str:
        return f"From({', '.join(map(brief, (self.key, *self.more)))})"


@dataclass(frozen=True, repr=False, init=False)
class Shape(Rule):
    """The shape of an array field's result, batch axis included. It stands beside a rule.

    >>> from paddle_collate import Collator, Pad
    >>> collator = Collator(rules={"boxes": [Pad(), Shape("batch", None, 4)]})
    >>> collator([{"boxes": []}, {"boxes": []}])["boxes"].shape
    (2, 0, 4)

    Args:
        *axes: each is a size; a name, for a size that is the same wherever the batch uses that
            name; `None`, for any size; or, once, `...` for any number of axes.
    """

    axes: tuple[int | str | EllipsisType | None, ...]

    def __init__(self, *axes: int | str | EllipsisType | None) -> None:
        vars(self).update(axes=axes)
        given: list[Any] = [axis for axis in axes if axis is not None and axis is not ...]
        for axis in given:
            is_size = hasattr(axis, "__index__") and axis.__class__ is not bool
            is_name = isinstance(axis, str) and len(axis.split()) == 1 and not axis.isdecimal()
            self._require(
                is_name or (is_size and int(axis) >= 0),
                "each argument is one axis: a size of 0 or more, a name, None or ...",
            )
        self._require(sum(axis is ... for axis in axes) <= 1, "... may stand only once")

    def __repr__(self) -> str:
        return f"Shape({', '.join('...' if axis is ... else brief(axis) for axis in self.axes)})"


@dataclass(frozen=True, repr=False, eq=False)
class Fill(Rule):
    """Stands in for a field that a sample lacks, or has as `None`. It stands beside a rule.

    >>> from paddle_collate import Collator
    >>> Collator(rules={"age": Fill(-1)})([{"age": 30}, {"age": None}, {}])["age"].tolist()
    [30, -1, -1]

    Args:
        value: what such a sample holds instead. `[]` is an empty sample.
    """

    value: object

    # `Annotated` hashes its metadata, and reuses a form whose metadata is equal, as 0 is to 0.0.
    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)

    def __post_init__(self) -> None:
        self._require(self.value is not None, "it takes what stands in for None")


@dataclass(frozen=True, repr=False, init=False)
class Unsqueeze(Rule):
    """Add axes of size 1 to an array field's result. It stands beside a rule.

    >>> from paddle_collate import Collator
    >>> Collator(rules={"y": Unsqueeze(-1)})([{"y": 1}, {"y": 2}])["y"].tolist()
    [[1], [2]]

    Args:
        *axes: where the new axes are in the result, whose batch axis counts.
    """

    axes: tuple[int, ...]

    def __init__(self, *axes: int) -> None:
        vars(self).update(axes=axes)
        self._require_ints("axes", None, len(axes))
        self._require(len(set(axes)) == len(axes), "an axis is named twice")


class Rules(NamedTuple):
    """All that is said of one field."""

    main: Rule | None = None
    source: From | None = None
    unsqueeze: Unsqueeze | None = None
    shape: Shape | None = None
    fill: Fill | None = None

    @classmethod
    def among(cls, metadata: tuple[Any, ...]) -> Rules:
        """Other libraries' metadata is ignored."""
        found: dict[str, Any] = {}
        for item in metadata:
            if isinstance(item, type) and issubclass(item, Rule):
                raise CollateTypeError(f"{item.__name__} must be called: {item.__name__}(...)")
            if isinstance(item, Rule):
                role = _ROLES.get(type(item), "main")
                if role in found:
                    both = f"{found[role]!r} and {item!r}"
                    raise CollateValueError(f"the field has both {both}", "Keep one.")
                found[role] = item
        return cls(**found).checked()

    def overridden_by(self, given: Rules) -> Rules:
        others: list[Any] = [new or own for own, new in zip(self[1:], given[1:])]
        return Rules(overridden(self.main, given.main), *others).checked()

    def checked(self) -> Rules:
        if (reading := self.source or self.fill) and isinstance(self.main, (Measure, Computed)):
            raise CollateValueError(f"{self.main!r} reads no samples, so {reading!r} cannot apply")
        return self

    @property
    def needs_array(self) -> Rule | None:
        """One that only an array can follow, whatever the main rule is."""
        return self.unsqueeze or self.shape


_ROLES: dict[type, str] = {From: "source", Unsqueeze: "unsqueeze", Shape: "shape", Fill: "fill"}
