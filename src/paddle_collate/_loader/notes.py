"""Telling the user where something went wrong."""

from __future__ import annotations

import inspect
import warnings

USER_ERRORS = (Exception, GeneratorExit)
_PACKAGE = __name__.partition(".")[0]


def noted(error: BaseException, where: str) -> BaseException:
    """`error` with a note, or in its place one that cannot pass for the epoch's end."""
    if isinstance(error, (StopIteration, GeneratorExit)):
        cause, error = error, RuntimeError(f"{type(error).__name__} was raised while {where}")
        error.__cause__ = cause
    set_notes(error, [*getattr(error, "__notes__", ()), f"Raised while {where}."])
    return error


def set_notes(error: BaseException, notes: list[str]) -> None:
    """Python 3.10 has no `add_note`, and an exception that is a frozen dataclass refuses it."""
    object.__setattr__(error, "__notes__", notes)


def warn(warning: Warning) -> None:
    """Warn at the user's line, however deep in this package the call is."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == _PACKAGE:
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)
