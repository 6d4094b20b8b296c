"""Declared shapes. `Shape`, NumPy's `Literal` sizes and jaxtyping's axes all become a `Pattern`."""

from __future__ import annotations

import ast
import contextlib
import operator
import sys
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from .._errors import CollateTypeError, brief, format_path
from .annotations import Annotation, Form
from .modifiers import Shape

Path: TypeAlias = tuple[Any, ...]
# By an axis's name, its size in this batch and the path of the field that first had it.
NamedSizes: TypeAlias = dict[Hashable, Any]
_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: int.__floordiv__,
}


class Axis(NamedTuple):
    """With none of these set, any size."""

    sizes: tuple[int, ...] = ()  # one of these
    name: str | None = None
    formula: str | None = None  # of other axes' names
    broadcasts: bool = False  # whether 1 will do too

    def expected(self, named: NamedSizes) -> Any:
        """The one size that it stands for, as far as that is known."""
        if self.name is not None:
            return named.get(self.name, (None,))[0]
        if self.formula is not None:
            with contextlib.suppress(KeyError, ZeroDivisionError):
                return _compute(ast.parse(self.formula, mode="eval").body, named)
        return self.sizes[0] if len(self.sizes) == 1 else None

    def allows(self, size: Any, named: NamedSizes) -> bool:
        if size is None or (self.broadcasts and size == 1):
            return True
        return size in self.sizes if self.sizes else self.expected(named) in (None, size)


class Pattern:
    """A declared shape: `head`, then any number of axes if there is a `run`, then `tail`.

    A run's `sizes` hold for each of its axes, and its `name` stands for all of them together.
    """

    def __init__(
        self, text: str, head: Sequence[Axis], run: Axis | None = None, tail: Sequence[Axis] = ()
    ) -> None:
        self.text, self.run = text, run
        self.head, self.tail = tuple(head), tuple(tail)
        self.least_rank = len(head) + len(tail)
        self._most_rank = sys.maxsize if run is not None else self.least_rank
        placed = [*enumerate(head), *enumerate(tail, -len(tail))]
        self._fixed = [(at, axis.sizes[0]) for at, axis in placed if axis.sizes]
        self._named = [(at, axis.name) for at, axis in placed if axis.name is not None]
        self.has_formula = any(axis.formula for _, axis in placed)
        is_plain = not any(axis.broadcasts or len(axis.sizes) > 1 for _, axis in placed)
        if self.has_formula or not is_plain or any(run or ()):
            self._most_rank = -1  # which turns the fast path off

    def plainly_fits(self, shape: Sequence[int], named: NamedSizes, path: Path) -> bool:
        """The fast path, which notes the named sizes too. It may refuse too much."""
        if not self.least_rank <= len(shape) <= self._most_rank or 0 in shape:
            return False
        for at, size in self._fixed:
            if shape[at] != size:
                return False
        for at, name in self._named:
            if name not in named:
                named[name] = shape[at], path
            elif named[name][0] != shape[at]:
                return False
        return True

    def allows_rank(self, rank: int) -> bool:
        return rank >= self.least_rank if self.run is not None else rank == self.least_rank

    def axes(self, rank: int) -> list[Axis]:
        """One for each axis of a shape of that rank."""
        run = Axis(self.run.sizes) if self.run is not None else Axis()
        return [*self.head, *[run] * (rank - self.least_rank), *self.tail]

    def fit(self, shape: Sequence[int | None], named: NamedSizes, path: Path) -> bool:
        """Notes the named sizes, if it fits. None in `shape` stands for any size."""
        if not self.allows_rank(len(shape)):
            return False
        own = dict(named)
        for axis, size in self._pairs(shape):
            if not axis.allows(size, own):
                return False
            if axis.name is not None and size is not None and not (axis.broadcasts and size == 1):
                own.setdefault(axis.name, (size, path))
        named.update(own)
        return True

    def _pairs(self, shape: Sequence[int | None]) -> Iterator[tuple[Axis, Any]]:
        # A formula comes last, since it may name an axis of the same shape.
        yield from sorted(zip(self.axes(len(shape)), shape), key=lambda p: bool(p[0].formula))
        run = tuple(shape[len(self.head) : len(shape) - len(self.tail)])
        if self.run is not None and self.run.name is not None and None not in run:
            yield Axis(name=self.run.name), run

    def unknown_formulas(self, named: NamedSizes) -> list[str]:
        axes = (*self.head, *self.tail)
        return [axis.formula for axis in axes if axis.formula and axis.expected(named) is None]

    def declared(self, rank: int, named: NamedSizes, path: Path) -> str:
        """For an error about a shape of that rank: "declared as ..."."""
        if not self.allows_rank(rank):
            least = "at least " * (self.run is not None)
            return f"declared with {least}{self.least_rank} axes, as {self.text}"
        axes = (*self.head, self.run or Axis(), *self.tail)
        names = dict.fromkeys(name for axis in axes for name in _names_in(axis) if name in named)
        known = [
            f"{brief(name)} is {named[name][0]}"
            + (f" in {format_path(named[name][1])}" if named[name][1] not in (path, ()) else "")
            for name in names
        ]
        return f"declared as {self.text}" + (f", where {' and '.join(known)}" if known else "")


def from_rule(rule: Shape) -> Pattern:
    axes = [
        None
        if each is ...
        else Axis(name=each)
        if isinstance(each, str)
        else Axis(() if each is None else (int(each),))
        for each in rule.axes
    ]
    return _pattern(repr(rule).removeprefix("Shape"), axes, Axis())


def from_numpy(shape: Annotation) -> Pattern | None:
    """`shape` is an ndarray's first type argument. None if it allows every shape."""
    if shape.origin is not tuple:
        return None
    head, run, tail = shape.positions()
    axes = [*map(_axis_of, head), *([None] if run else []), *map(_axis_of, tail)]
    if axes == [None] and run and not _axis_of(run).sizes:
        return None
    texts = ["..." if axis is None else " | ".join(map(str, axis.sizes)) or "int" for axis in axes]
    return _pattern(f"({', '.join(texts)})", axes, _axis_of(run) if run else Axis())


def from_jaxtyping(text: str) -> Pattern:
    axes: list[Axis | None] = []
    run = Axis()
    for word in text.split():
        modifiers = word[: len(word) - len(word.lstrip("#*_?"))]
        body = word[len(modifiers) :].rpartition("=")[2]  # what stands before is a comment
        modifiers, body = (
            modifiers + body[: len(body) - len(body.lstrip("#*_?"))],
            body.lstrip("#*_?"),
        )
        axis = Axis(broadcasts="#" in modifiers)
        if "_" in modifiers or body in ("", "..."):
            pass
        elif body.isdecimal():
            axis = axis._replace(sizes=(int(body),))
        elif body.isidentifier():
            axis = axis._replace(name=body)
        else:
            axis = axis._replace(formula=_checked_formula(body))
        if "*" in modifiers or body == "...":
            run = Axis() if axis.broadcasts else axis  # such a run may have any rank
        axes.append(None if "*" in modifiers or body == "..." else axis)
    return _pattern(brief(text), axes, run)


def _pattern(text: str, axes: list[Axis | None], run: Axis) -> Pattern:
    """None among the `axes` stands for the `run`."""
    given = [axis for axis in axes if axis is not None]
    if None not in axes:
        return Pattern(text, given)
    at = axes.index(None)
    return Pattern(text, given[:at], run, given[at:])


def _axis_of(size: Annotation) -> Axis:
    options = size.options()
    if all(option.form is Form.LITERAL for option in options):
        return Axis(tuple(value for option in options for value in option.args))
    return Axis()


def _checked_formula(formula: str) -> str:
    allowed = (ast.Expression, ast.BinOp, ast.Name, ast.Load, ast.Constant, *_OPERATORS)
    with contextlib.suppress(SyntaxError):
        if all(isinstance(node, allowed) for node in ast.walk(ast.parse(formula, mode="eval"))):
            return formula
    raise CollateTypeError(
        f"the axis {brief(formula)} cannot be checked",
        "An axis is a number, a name, or a formula of them with +, -, * and //.",
    )


def _names_in(axis: Axis) -> list[str]:
    if axis.formula is None:
        return [] if axis.name is None else [axis.name]
    return [node.id for node in ast.walk(ast.parse(axis.formula)) if isinstance(node, ast.Name)]


def _compute(node: Any, named: NamedSizes) -> Any:
    if isinstance(node, ast.BinOp):
        return _OPERATORS[type(node.op)](_compute(node.left, named), _compute(node.right, named))
    return named[node.id][0] if isinstance(node, ast.Name) else node.value
