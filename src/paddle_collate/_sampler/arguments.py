"""Checks of the arguments that several samplers take."""

from __future__ import annotations

import operator
from typing import Any

from .._errors import brief
from .._iterables import is_one_shot


def at_least(least: int, name: str, value: int | None, default: int) -> int:
    number = default if value is None else integer(name, value)
    if number < least:
        raise ValueError(f"{name} is {number}, but must be {least} or more")
    return number


def integer(name: str, value: Any) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} is {brief(value)}, but must be an integer")
    return operator.index(value)


def check_sampler(sampler: object, replicas: int) -> None:
    """`replicas` is the number of ranks over which its indices are to be split."""
    own = getattr(sampler, "num_replicas", getattr(sampler, "nranks", 1))
    if replicas > 1 and isinstance(own, int) and own > 1:
        raise ValueError(
            f"this {type(sampler).__name__} splits its samples over {own} ranks itself, so "
            "a second split would lose most of them. Pass num_replicas=1, rank=0 beside it, or a "
            "sampler of all samples."
        )
    if not hasattr(sampler, "__iter__") or is_one_shot(sampler):
        raise TypeError(
            f"a {type(sampler).__name__} is no sampler. It needs an __iter__ that yields indices, "
            "and starts anew for each epoch."
        )
