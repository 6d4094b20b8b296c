"""Timing contestants in turns, and writing the tables."""

import gc
import statistics
import time
from typing import NamedTuple


def race(contestants, rounds=9, seconds=0.02):
    """The median seconds per call of each contestant. They take turns, so drift hits all alike."""
    calls = dict.fromkeys(contestants, 1)
    for name, run in contestants.items():
        run()
        if seconds:
            calls[name] = max(int(seconds / _time(run, 1)), 1)
    times = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, run in contestants.items():
            times[name].append(_time(run, calls[name]))
    return {name: statistics.median(values) for name, values in times.items()}


def _time(run, calls):
    gc.collect(1)
    start = time.perf_counter()
    for _ in range(calls):
        run()
    return (time.perf_counter() - start) / calls


def drain(loader):
    for _ in loader:
        pass


def duration(seconds):
    if seconds < 1e-3:
        return f"{seconds * 1e6:.3g} µs" if seconds < 999e-6 else "1 ms"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.999 else f"{seconds:.3g} s"


def line(cells):
    return f"| {' | '.join(cells)} |"


class Comparison(NamedTuple):
    """Our time and a rival's, each with the settings that gave it."""

    ours: float
    theirs: float
    our_settings: str = ""
    their_settings: str = ""

    @property
    def speed(self):
        return self.theirs / self.ours

    def cells(self):
        pairs = (self.ours, self.our_settings), (self.theirs, self.their_settings)
        times = [duration(time) + f" ({settings})" * bool(settings) for time, settings in pairs]
        return [*times, f"{self.speed:.2f}x"]


class Results:
    """A table in which each case is compared with Paddle as it comes, and with the best peer."""

    def __init__(self, *more_columns):
        self._head = ["Case", "ours", "Paddle", "speed", "ours, tuned", "best peer", "speed"]
        self._head += more_columns
        self._lines = []
        self.over_paddle, self.over_best = {}, {}

    def add(self, case, paddle, best, *more_cells):
        self.over_best[case] = best.speed
        if paddle:
            self.over_paddle[case] = paddle.speed
        self._lines.append(line([case, *self._cells(paddle, best), *more_cells]))
        print(self._lines[-1], flush=True)

    def _cells(self, paddle, best):
        return [*paddle.cells(), *best.cells()]

    def _means(self):
        return ["", "", mean(self.over_paddle), "", "", mean(self.over_best)]

    def markdown(self):
        total = ["**Geometric mean**", *(cell and f"**{cell}**" for cell in self._means())]
        total += [""] * (len(self._head) - len(total))
        rule = "|---" + "|--:" * (len(self._head) - 1) + "|"
        return "\n".join([line(self._head), rule, *self._lines, line(total)])


class FunctionResults(Results):
    """For functions, which have no settings to tune."""

    def __init__(self):
        super().__init__()
        self._head = ["Case", "ours", "Paddle", "speed", "best peer", "speed"]

    def _cells(self, paddle, best):
        ours, *peer = best.cells()
        return [ours, *(paddle.cells()[1:] if paddle else ["", ""]), *peer]

    def _means(self):
        return ["", "", mean(self.over_paddle), "", mean(self.over_best)]


def mean(speeds):
    return f"{statistics.geometric_mean(speeds.values()):.2f}x"
