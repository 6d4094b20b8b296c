"""Carrying an exception from where a batch was loaded to the user's `for` line."""

from __future__ import annotations

import contextlib
import pickle
import traceback
from typing import Any, NamedTuple

from ...messages import Outcome
from ...notes import set_notes


class WorkerTraceback(Exception):
    """Shown as the cause of an exception that a worker raised."""


class Failure(NamedTuple):
    """An exception in a form that always pickles."""

    pickled: list[bytes]  # the most faithful first
    summary: str
    traceback: str
    notes: list[str]

    @classmethod
    def of(cls, error: BaseException, worker: int) -> Failure:
        pickled: list[bytes] = []
        with contextlib.suppress(Exception):
            data = pickle.dumps(error)
            # Unpickling calls __init__ with args, which many classes take for something else.
            if str(pickle.loads(data)) == str(error):
                pickled.append(data)
        with contextlib.suppress(Exception):
            pickled.append(pickle.dumps(_Rebuilt(type(error), error.args, vars(error))))
        with contextlib.suppress(Exception):
            pickled.append(pickle.dumps(_Rebuilt(type(error), (str(error),), {})))
        summary = f"{type(error).__qualname__}: {error}"
        text = "".join(traceback.format_exception(error))
        notes = list(map(str, getattr(error, "__notes__", ())))
        return cls(pickled, summary, f"in DataLoader worker {worker}\n{text}".rstrip(), notes)

    def exception(self) -> BaseException:
        error: BaseException = RuntimeError(self.summary)
        for data in self.pickled:
            with contextlib.suppress(Exception):
                candidate = pickle.loads(data)
                str(candidate)  # it may need attributes that were left behind
                error = candidate
                break
        if self.notes:
            set_notes(error, self.notes)
        error.__cause__ = WorkerTraceback(self.traceback)
        return error


def carried(outcome: Outcome, worker: int) -> tuple[Any, ...]:
    """As a plain tuple, in which the errors of bad samples are sure to pickle."""
    if outcome.failed:
        errors: list[Any] = [_Carried(Failure.of(each.error, worker)) for each in outcome.failed]
        failed = [each._replace(error=error) for each, error in zip(outcome.failed, errors)]
        outcome = outcome._replace(failed=failed)
    return tuple(outcome)


class _Carried:
    """Unpickles as the exception."""

    def __init__(self, failure: Failure) -> None:
        self._failure = failure

    def __reduce__(self) -> tuple[Any, ...]:
        return Failure.exception, (self._failure,)


class _Rebuilt:
    """Unpickles as an exception of the same class, made without its __init__."""

    def __init__(self, *arguments: Any) -> None:
        self._arguments = arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, self._arguments


def _rebuild(cls: Any, args: tuple[Any, ...], attributes: dict[str, Any]) -> Any:
    error = cls.__new__(cls)
    error.args = args
    error.__dict__.update(attributes)
    return error
