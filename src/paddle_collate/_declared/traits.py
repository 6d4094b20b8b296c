"""What a loader may assume of a collate function."""

from __future__ import annotations

from typing import NamedTuple

from .._collate import default_collate_fn


class CollateTraits(NamedTuple):
    """By default nothing is assumed, as for a user's function."""

    takes_columns: bool = False  # whether it takes samples that were gathered by column
    is_pure: bool = False  # whether it runs none of the user's code, so draws and keeps nothing
    drops_none: bool = False  # whether it leaves out the samples that are None


class HasTraits:
    """The base of `Collator`."""

    _traits: CollateTraits


def traits_of(collate: object) -> CollateTraits:
    if collate is default_collate_fn:
        return CollateTraits(takes_columns=True, is_pure=True)
    if not isinstance(collate, HasTraits):
        return CollateTraits()
    # A subclass with a `__call__` of its own is a user's function like any other.
    owner = next(cls for cls in type(collate).__mro__ if "__call__" in vars(cls))
    is_collator = HasTraits in owner.__bases__
    return collate._traits if is_collator else CollateTraits()  # pyright: ignore[reportPrivateUsage]
