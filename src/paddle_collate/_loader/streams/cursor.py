"""One pass over a stream, cut into batches."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any

from ..checksums import SampleChecksum
from ..excerpts import of_excerpt
from ..notes import USER_ERRORS, noted
from ..position import Snapshot
from ..readers.refills import RefillGuard
from .handle import StreamHandle


class Cursor:
    """Reads a stream, and counts and sums up its batches. It calls `iter()` at the first read.

    Args:
        legacy: whether to sum up as formats 1 and 2 did.
        snapshot: where the stream stands, if that is not its start.
    """

    def __init__(
        self, handle: StreamHandle, size: int, legacy: bool, snapshot: Snapshot | None = None
    ) -> None:
        self.handle = handle
        self.size = size
        self.legacy = legacy
        self.batches = snapshot.batches if snapshot else 0
        self.checksum = snapshot.checksum if snapshot else 0
        self.ended = False
        self.sum_up = of_excerpt if legacy else SampleChecksum()
        self.refills = RefillGuard(alone=True)  # no two threads read one stream
        self._samples: Iterator[Any] | None = None
        self._position = self.batches * size - (snapshot.unread if snapshot else 0)

    def read(self, count: int) -> list[Any]:
        """The next samples, which may share memory unless this is called through `refills`."""
        samples: list[Any] = []
        if self.ended:
            return samples
        try:
            if self._samples is None:
                self._samples = self.handle.samples()
            samples += islice(self._samples, count)
        except USER_ERRORS as error:
            position = self._position + len(samples)
            raise noted(error, f"reading index {position} of the stream")  # noqa: B904
        self._position += len(samples)
        self.ended = len(samples) < count
        return samples

    def count_batch(self, samples: list[Any]) -> None:
        self.batches += 1
        self.checksum = self.sum_up(samples, self.checksum)

    def close(self) -> None:
        """An iterator that prefetches in threads moves its stream for as long as it lives."""
        self._samples, self.ended = None, True
