"""Finding each side's best settings, and racing the winners."""

import functools
import gc
from typing import NamedTuple

from .harness import Comparison, race

AS_IT_COMES, PADDLE = "", "Paddle"
# So many of each side's fastest settings go on to the race, since one epoch is a rough guide.
_FINALISTS = 2


class Contest(NamedTuple):
    """Each side maps its settings to a function that makes a loader of Paddle Tensors.

    `ours` has the key `AS_IT_COMES`, and `peers` has the key `PADDLE` for that loader as it comes.
    """

    ours: dict
    peers: dict


class Outcome(NamedTuple):
    paddle: Comparison
    best: Comparison
    alone: tuple  # an epoch over the two winners' batches, held in a list, if that was asked for


def compete(contest, epoch, rounds, time_alone=False):
    """`epoch(loader)` is what is timed. Every loader has had one epoch before that."""
    ours = _finalists(contest.ours, AS_IT_COMES, epoch)
    peers = _finalists(contest.peers, PADDLE, epoch)
    loaders = {("ours", name): loader for name, loader in ours.items()}
    loaders |= {("peer", name): loader for name, loader in peers.items()}
    runs = {key: functools.partial(epoch, loader) for key, loader in loaders.items()}
    times = race(runs, rounds, 0)
    we = min(ours, key=lambda name: times["ours", name])
    they = min(peers, key=lambda name: times["peer", name])
    # A minimum over several noisy times would favour both sides, so the winners run again.
    keys = dict.fromkeys([("ours", we), ("peer", they)])
    final = {key: runs[key] for key in keys}
    for key in keys if time_alone else ():
        final["alone", key[0]] = functools.partial(epoch, list(loaders[key]))
    again = race(final, rounds, 0)
    for loader in loaders.values():
        _end_workers(loader)
    return Outcome(
        Comparison(times["ours", AS_IT_COMES], times["peer", PADDLE]),
        Comparison(again["ours", we], again["peer", they], we, they),
        (again["alone", "ours"], again["alone", "peer"]) if time_alone else (),
    )


def _end_workers(loader):
    """Paddle's persistent workers outlive their loader, and would slow every later case."""
    if iterator := getattr(loader, "_iterator", None):
        iterator._try_shutdown_all()
    gc.collect()


def _finalists(makers, untuned, epoch):
    times = {}
    for name, make in makers.items() if len(makers) > _FINALISTS + 1 else ():
        if name != untuned:
            times |= race({name: functools.partial(epoch, loader := make())}, 1, 0)
            _end_workers(loader)
    fastest = sorted(times, key=times.get)[:_FINALISTS] if times else makers
    return {name: makers[name]() for name in dict.fromkeys([untuned, *fastest])}
