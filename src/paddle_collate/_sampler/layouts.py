"""How an epoch is cut into steps, and a step into the ranks' batches."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple


@dataclass(frozen=True)
class Steps:
    """So many full steps of `size` samples, and then steps of the sizes in `last`."""

    full: int
    size: int
    last: list[int]

    def __len__(self) -> int:
        return self.full + len(self.last)

    def samples_in(self, steps: int) -> int:
        return min(steps, self.full) * self.size + sum(self.last[: max(steps - self.full, 0)])


class Layout(NamedTuple):
    """What may change when an epoch is resumed. States hold these fields."""

    replicas: int
    batch_size: int | None
    drop_last: bool
    equal_steps: bool

    @property
    def full_step(self) -> int:
        return (self.batch_size or 1) * self.replicas

    @property
    def looks_ahead(self) -> bool:
        """Whether a step may depend on how many samples follow it."""
        return self.equal_steps and self.replicas > 1 and not self.drop_last

    def next_step(self, left: int) -> int:
        """Its number of samples; 0 at the end. `left` need not count beyond two full steps."""
        full, size = self.full_step, min(left, self.full_step)
        if self.drop_last:
            return full if size == full else 0
        if self.equal_steps and full < left < full + self.replicas:
            size = left - left // 2  # or the step after it would not reach every rank
        if self.equal_steps and 0 < min(size, left - size or size) < self.replicas:
            raise unequal_steps(
                self.replicas,
                f"the last step would have only {left % self.replicas} of the samples",
            )
        return size

    def steps(self, count: int) -> Steps:
        full, last = max(count // self.full_step - 1, 0), list[int]()
        left = count - full * self.full_step
        while size := self.next_step(left):
            last.append(size)
            left -= size
        return Steps(full, self.full_step, last)

    def share(self, size: int, rank: int) -> range:
        """A rank's positions in a step of `size`."""
        each, more = divmod(size, self.replicas)
        start = rank * each + min(rank, more)
        return range(start, start + each + (rank < more))


class Split(NamedTuple):
    """This process's part in an epoch that the loader splits."""

    rank: int = 0
    replicas: int = 1
    equal_steps: bool = True

    def layout(self, batch_size: int | None, drop_last: bool) -> Layout:
        return Layout(self.replicas, batch_size or 1, bool(drop_last), self.equal_steps)


class Stint(NamedTuple):
    """A part of an epoch that has one layout.

    It begins at the step `first`, and shares out the samples that are left by then. Resuming with
    another layout, such as another number of ranks, begins a new stint.
    """

    layout: Layout
    first: int = 0


def continued(stints: Sequence[Stint], steps: int, layout: Layout) -> tuple[Stint, ...]:
    """The stints of an epoch that goes on with `layout` after so many `steps`."""
    if stints[-1].layout == layout:
        return tuple(stints)
    return (*(stint for stint in stints if stint.first < steps), Stint(layout, steps))


def ended(stints: Sequence[Stint]) -> list[tuple[Layout, int]]:
    """Each stint but the last: its layout, and the steps that were taken in it."""
    return [(stint.layout, later.first - stint.first) for stint, later in pairwise(stints)]


def unequal_steps(replicas: int, why: str, can_drop: bool = True) -> ValueError:
    dropping = "drop_last=True" if can_drop else "batch_size and drop_last=True"
    return ValueError(
        f"{replicas} ranks cannot take the same number of steps: {why}, and no sample "
        f"is repeated or dropped. Pass {dropping} to leave some out, or equal_steps=False to "
        "let some ranks take a step less, as suits evaluation."
    )


def too_many_steps() -> ValueError:
    return ValueError("the state is damaged: it counts more batches than there are.")
