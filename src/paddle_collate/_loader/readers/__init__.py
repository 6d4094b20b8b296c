"""Loading one batch. The same code runs in the caller, in a thread and in a process."""

from ..._devices import Place
from ..work import Job, Seat
from .base import Reader
from .indexed import IndexedReader
from .stream import StreamReader

__all__ = ["Reader", "reader_for"]


def reader_for(job: Job, seat: Seat, place: Place) -> Reader:
    """`place` is where the Tensors land that our own collate functions make."""
    return (StreamReader if job.sharing else IndexedReader)(job, seat, place)
