"""What the names in a quoted or postponed annotation mean.

Python keeps no link from a class to the function call that defined it. So that call is looked for
on the stack. Once it has returned, the values of its variables are lost, and naming one is an
error: a global of the same name would be another value.
"""

from __future__ import annotations

import builtins
import contextlib
import dis
import inspect
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FrameType, FunctionType
from typing import Any

from .._errors import CollateTypeError, brief, printable
from .._kinds import Kind, kind_of

_PACKAGE = str(Path(__file__).parent.parent) + os.sep
_LOCALS = ".<locals>."
_NONE: Any = object()


class Names(dict[str, Any]):
    """The names that are in reach where `owner`, a class, function or type alias, was defined.

    It looks each up when it is first asked for.
    """

    def __init__(self, owner: Any) -> None:
        super().__init__({each.__name__: each for each in getattr(owner, "__type_params__", ())})
        self._owner = owner
        module = getattr(sys.modules.get(getattr(owner, "__module__", "")), "__dict__", {})
        self._globals: dict[str, Any] = getattr(owner, "__globals__", module)
        *self._functions, self._path = str(getattr(owner, "__qualname__", "")).split(_LOCALS)
        self._frame = self._defining_frame()
        if self._frame:
            self._globals = self._frame.f_globals

    def evaluate(self, annotation: str) -> Any:
        source = f"({annotation},)[0]" if annotation.startswith("*") else annotation
        try:
            code = compile(source, "<annotation>", "eval")
            return eval(code, self._globals_for(code), self)
        except (NameError, SyntaxError) as error:
            raise CollateTypeError(
                f"the annotations of {self._name()} cannot be read: {error}",
                "Every name in them must exist at run time, not only under TYPE_CHECKING.",
            ) from error

    def _globals_for(self, code: CodeType) -> dict[str, Any]:
        """A lambda or a comprehension in an annotation looks up every name among its globals."""
        found: dict[str, Any] = {}
        for name in _inner_globals(code):
            with contextlib.suppress(KeyError):  # it may be defined by the time that it is used
                found[name] = self[name]
        outer = {**vars(builtins), **self._globals} if found else {}
        if all(name in outer and outer[name] is value for name, value in found.items()):
            return self._globals  # the module's own, in which later changes are seen
        return {**self._globals, **found}

    def __missing__(self, name: str) -> Any:
        owner = self._owner
        member = vars(owner).get(name, _NONE) if isinstance(owner, type) else _NONE
        if hasattr(member, "__get__") and not isinstance(member, type):
            member = _NONE  # a method, or what reads a field
        if member is not _NONE and name not in inspect.get_annotations(owner):
            return member
        outer = next((each[name] for each in self._namespaces(name) if name in each), _NONE)
        # A field's default hides a constant, but not its own type, as in `date: date = None`.
        if member is not _NONE and (outer is _NONE or kind_of(outer) is not Kind.UNKNOWN):
            return member
        if outer is _NONE:
            raise KeyError(name)
        return outer

    def _namespaces(self, name: str) -> Iterator[Mapping[str, Any]]:
        """Those outside the class, the innermost first."""
        owner = self._owner
        if self._functions and name == self._path:
            yield {name: owner}
        frame = self._frame
        for depth in range(len(self._functions), 0, -1):
            if frame:
                yield frame.f_locals
            code = frame.f_code if frame else self._code_of(self._functions[:depth])
            if name in (*code.co_varnames, *code.co_cellvars) if code else name in self._globals:
                raise self._lost(name, self._functions[depth - 1])
            frame = frame and _enclosing(frame)
        if not (self._functions or self._frame) and self._path.split(".")[0] not in self._globals:
            self._refuse_doubt(name)
        yield from (self._globals, vars(builtins))
        # What the module imports only for checkers may be at hand where the collator is built.
        yield next(_callers()).f_locals

    def _refuse_doubt(self, name: str) -> None:
        """A class that a call such as `TypedDict(...)` made does not say in which function."""
        for frame in _callers() if name in self._globals else ():
            value = self._globals[name]
            if frame.f_globals is self._globals and frame.f_locals.get(name, value) is not value:
                raise self._lost(name, frame.f_code.co_name)

    def _defining_frame(self) -> FrameType | None:
        """Code that is run by `exec`, as in a doctest, has no module that holds its globals."""
        function = self._functions[-1].rpartition(".")[2] if self._functions else "<module>"
        first, *rest = self._path.split(".")
        module = getattr(self._owner, "__module__", None)
        for frame in _callers():
            if (
                frame.f_code.co_name == function
                and frame.f_globals.get("__name__", module) == module
            ):
                found = frame.f_locals.get(first)
                for name in rest:
                    found = getattr(found, name, None)
                if found is self._owner:
                    return frame
        return None

    def _code_of(self, functions: list[str]) -> CodeType | None:
        """That of a function which has returned. `functions` leads to it from the module."""
        first, *rest = ".".join(functions).split(".")
        outermost = self._globals.get(first)
        while rest and isinstance(outermost, type):
            outermost = inspect.getattr_static(outermost, first := rest.pop(0), None)
        outermost = inspect.unwrap(outermost) if callable(outermost) else None
        code: CodeType | None = getattr(outermost, "__code__", None)
        if code is None or code.co_name != first:  # a decorator has put something in its place
            code, rest = self._module_code(), ".".join(functions).split(".")
        for name in rest:
            inner = (each for each in code.co_consts if isinstance(each, CodeType)) if code else ()
            code = next((each for each in inner if each.co_name == name), None)
        return code

    def _module_code(self) -> CodeType | None:
        with contextlib.suppress(OSError, TypeError, KeyError):  # it has no source
            return compile(inspect.getsource(sys.modules[self._owner.__module__]), "", "exec")
        return None

    def _lost(self, name: str, function: str) -> CollateTypeError:
        return CollateTypeError(
            f"an annotation of {self._name()} names {brief(name)}, whose value in "
            f"{printable(function)}() can no longer be known",
            "Build the Collator right after the class statement, or drop the quotes or "
            "`from __future__ import annotations`.",
        )

    def _name(self) -> str:
        return printable(str(getattr(self._owner, "__name__", self._owner)))


def _inner_globals(code: CodeType) -> Iterator[str]:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from (
                op.argval for op in dis.get_instructions(inner) if op.opname == "LOAD_GLOBAL"
            )
            yield from _inner_globals(inner)


def _callers() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame:
        if not frame.f_code.co_filename.startswith(_PACKAGE):
            yield frame
        frame = frame.f_back


def _enclosing(inner: FrameType) -> FrameType | None:
    """The call that defined the function which `inner` runs, if it is still under way."""
    frame = inner.f_back
    while frame:
        if any(each is inner.f_code for each in frame.f_code.co_consts):
            function = frame.f_locals.get(inner.f_code.co_name)
            return frame if isinstance(function, FunctionType) else None
        frame = frame.f_back
    return None
