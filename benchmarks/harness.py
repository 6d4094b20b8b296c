"""Timing contestants in turns, and writing the tables."""

import gc
import statistics
import time


def race(contestants, rounds=9, seconds=0.02):
    """The median seconds per call of each contestant. They take turns, so drift hits all alike."""
    calls = dict.fromkeys(contestants, 1)
    for name, run in contestants.items() if seconds else ():  # a long run needs no warming up
        run()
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


def duration(seconds):
    if seconds is None:
        return ""
    if seconds < 1e-3:
        return f"{seconds * 1e6:.3g} µs" if seconds < 999e-6 else "1 ms"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.999 else f"{seconds:.3g} s"


class Table:
    """Rows of times, and our speed relative to the fastest of each group of peers."""

    def __init__(self, columns, ratios):
        self.columns = columns
        self.ratios = ratios
        self.rows, self.notes = {}, {}

    def add(self, case, times, notes=None):
        self.rows[case], self.notes[case] = times, notes or {}
        print(self._line(case), flush=True)

    def speedups(self, ratio):
        return {
            case: min(peers) / times["ours"]
            for case, times in self.rows.items()
            if (peers := [times[peer] for peer in self.ratios[ratio] if peer in times])
        }

    def mean(self, ratio):
        return statistics.geometric_mean(self.speedups(ratio).values())

    def _line(self, case):
        cells = [case, *(duration(self.rows[case].get(column)) for column in self.columns)]
        for column, note in self.notes[case].items():
            cells[1 + self.columns.index(column)] += f" ({note})"
        for ratio in self.ratios:
            speedup = self.speedups(ratio).get(case)
            cells.append("" if speedup is None else f"{speedup:.2f}x")
        return f"| {' | '.join(cells)} |"

    def markdown(self):
        head = ["Case", *self.columns, *self.ratios]
        means = [f"**{self.mean(ratio):.2f}x**" for ratio in self.ratios]
        total = ["**Geometric mean**", *[""] * len(self.columns), *means]
        lines = [f"| {' | '.join(head)} |", "|---" + "|--:" * (len(head) - 1) + "|"]
        return "\n".join([*lines, *map(self._line, self.rows), f"| {' | '.join(total)} |"])


def drain(loader):
    for _ in loader:
        pass
