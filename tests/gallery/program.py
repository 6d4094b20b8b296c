"""What a program of the gallery is, and what programs share.

A program is a generator function. It is given a `DataLoader` to call as it would call Paddle's, and
runs in an empty folder. For each pass over a loader it yields what it saw, usually `read(loader)`.
Where its samples are random, it yields what must hold of them anyway.
"""

import dataclasses
import itertools
from collections.abc import Callable

import paddle

EPOCHS = range(3)
MOST_BATCHES = 100
PROGRAMS = {}


@dataclasses.dataclass(frozen=True)
class Program:
    main: Callable
    # What is the same in every run: "batches" in their order, the samples of "each rank" in any
    # order, or only those of "all ranks" together.
    same: str = "batches"
    stream: bool = False
    # Whether the stream takes its worker's share by itself.
    splits: bool = False
    # The value to pass if our loader raises and names that argument.
    settles: dict = dataclasses.field(default_factory=dict)
    # Values of `sharded=` that must give the same samples too.
    also_sharded: tuple = ()
    # The modes in which Paddle's workers get the program wrong. Ours must still get it right.
    stock_errs: tuple = ()
    # All threads share the dataset and the collate function. If that is unsafe, there is one.
    thread_safe: bool = True
    needs: tuple = ()


def program(**traits):
    def register(main):
        assert main.__name__ not in PROGRAMS
        PROGRAMS[main.__name__] = Program(main, **traits)
        return main

    return register


def stream(*, splits=False, settles=(), **traits):
    if splits:
        settles = {"sharded": True, **dict(settles)}
        traits["also_sharded"] = (True,)
    return program(stream=True, splits=splits, settles=dict(settles), **traits)


def rank():
    return paddle.distributed.get_rank()


def ranks():
    return paddle.distributed.get_world_size()


def rows(batch):
    """A batch's samples as plain values, since the loaders differ in their containers by design."""
    if isinstance(batch, dict):
        return [dict(zip(batch, row)) for row in rows([*batch.values()])]
    if not isinstance(batch, (list, tuple)):
        return batch.tolist()
    if all(isinstance(part, str) for part in batch):
        return list(batch)
    return [list(row) for row in zip(*map(rows, batch), strict=True)]


def read(batches, view=lambda sample: sample):
    # All batches are held first, so that one which is overwritten later shows.
    held = list(itertools.islice(batches, MOST_BATCHES))
    assert len(held) < MOST_BATCHES, "the epoch does not end"
    return [[view(sample) for sample in rows(batch)] for batch in held]


def epochs(loader, view=lambda sample: sample):
    for _ in EPOCHS:
        yield read(loader, view)
