"""What a sampler tells the loader about the samples that may stand in for one that raises."""

from __future__ import annotations

from typing import NamedTuple

from .groups import Groups
from .plans import Floats


class SubstitutePool(NamedTuple):
    """Only indices that the sampler could give may stand in, since others may be held out."""

    length: int | None = None  # the sampler gives every index below this, on some rank
    sizes: Floats | None = None  # if it batches by them
    budget: float = float("inf")
    packed: bool = False  # whether the budget is for their sum, and so leaves no room for more
    groups: Groups | None = None  # if it mixes these, each sample's own keeps the shares
    mixes_freely: bool = False  # whether a sample of one batch would suit another

    @property
    def are_known(self) -> bool:
        """If not, only the indices that the sampler is seen to give can be used."""
        return self.length is not None or self.groups is not None
