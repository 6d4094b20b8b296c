"""Dealing a stream out over ranks, each of which reads all of it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ..._sampler.layouts import Layout
from ..messages import ReaderStep
from ..readers.refills import keeping


class Block(NamedTuple):
    """Samples that follow each other in a stream, and how handing them out moves the position."""

    first: int  # the first sample's index
    samples: list[Any]
    step: ReaderStep


class Dealing:
    """Turns blocks of one full step each into this rank's batches.

    If the last block is too small to reach every rank, it is shared with the one before. So one
    block is read ahead. The position counts only blocks that have been handed out whole.

    Args:
        halfway: whether the first of two such shared steps has been handed out already.
    """

    def __init__(self, layout: Layout, rank: int, halfway: bool) -> None:
        self._layout, self._rank, self._halfway = layout, rank, halfway
        self._ahead: Block | Exception | None = None

    def next(self, read: Callable[[], Block]) -> Block:
        block, self._ahead = self._ahead or read(), None
        if isinstance(block, Exception):
            raise block
        if self._layout.looks_ahead and not block.step.ended:
            self._ahead = keeping(block.samples[-1], lambda: _or_its_error(read))
            if isinstance(self._ahead, Block):
                block = self._shared(block, self._ahead)
        own = self._layout.share(self._layout.next_step(len(block.samples)), self._rank)
        return Block(block.first + own.start, block.samples[own.start : own.stop], block.step)

    def _shared(self, block: Block, ahead: Block) -> Block:
        size = self._layout.next_step(len(block.samples) + len(ahead.samples))
        if size == len(block.samples):
            return block
        own, later = block.step, ahead.step
        step = later._replace(
            snapshots=own.snapshots + later.snapshots, failure=own.failure or later.failure
        )
        last = Block(block.first + size, block.samples[size:] + ahead.samples, step)
        self._ahead = None if self._halfway else last
        if self._halfway:
            return last
        return Block(block.first, block.samples[:size], own._replace(halfway=True))


def _or_its_error(read: Callable[[], Block]) -> Block | Exception:
    """The batches before an error come first."""
    try:
        return read()
    except Exception as error:
        return error
