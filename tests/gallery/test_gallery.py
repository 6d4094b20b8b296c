"""Ordinary programs get the same samples from our loader as from Paddle's, or an error that names
the argument to pass.

The truth is what Paddle's loader gives without workers. It gives the same with workers, except
where a program declares `stock_errs`, and there ours is held to the truth all the same.
"""

import functools
import importlib.util
import itertools
import re
import sys
from collections import Counter

import pytest

from gallery.isolation import PROGRAMS, Server
from support import datasets_shuffles_by_shards

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Paddle has workers only on Linux")

MODES = {
    "no workers": {"num_workers": 0},
    "one process": {"num_workers": 1},
    "processes": {"num_workers": 2},
    "persistent": {"num_workers": 2, "persistent_workers": True},
    "threads": {"num_workers": 2, "worker_type": "thread"},
}
RANKS = (1, 2)
SEEDS = ({}, {"seed": 5})


def cases(wanted):
    for name, program in PROGRAMS.items():
        missing = [m for m in program.needs if not importlib.util.find_spec(m.split(".")[0])]
        if name == "hugging_face_shuffled_and_cut" and not (
            missing or datasets_shuffles_by_shards()
        ):
            missing = ["a later datasets"]
        marks = pytest.mark.skipif(bool(missing), reason=f"needs {missing}")
        for mode in MODES:
            if wanted(program, mode):
                yield pytest.param(name, mode, id=f"{name}-{mode.replace(' ', '_')}", marks=marks)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("gallery"))
    yield server
    server.close()


@pytest.fixture(scope="module")
def truth(server):
    @functools.cache
    def truth(name, ranks):
        seen = passes_of(server.run(name, "stock", ranks, MODES["no workers"]), "the truth")
        assert all(len(passes) >= 2 and all(passes) for passes in seen), "it shows too little"
        return seen

    return truth


def passes_of(outcomes, run):
    for rank, outcome in enumerate(outcomes):
        if outcome.passes is None:
            pytest.fail(f"{run}, rank {rank}: {outcome.details}", pytrace=False)
    return [outcome.passes for outcome in outcomes]


def comparable(seen, same):
    """Each pass over the loader, with what may differ between two right runs taken out."""
    for of_ranks in zip(*seen, strict=True):
        samples = [Counter(repr(s) for batch in batches for s in batch) for batches in of_ranks]
        yield {"batches": of_ranks, "each rank": samples, "all ranks": sum(samples, Counter())}[
            same
        ]


def assert_same_samples(seen, expected, same, split, run):
    # Readers take turns, so a stream that is split comes in another order.
    same = "each rank" if split and same == "batches" else same
    pairs = zip(comparable(seen, same), comparable(expected, same), strict=True)
    for number, (actual, wanted) in enumerate(pairs):
        assert actual == wanted, f"{run}: other samples in pass {number}"


def answer_to(error, program, options):
    """The arguments that the error names, where the docs let it, with the program's values."""
    workers, threads = options["num_workers"], options.get("worker_type") == "thread"
    settles = dict(program.settles)
    if options.get("sharded"):
        settles["worker_type"] = "process"
    may_ask = {
        "reseed": "seed" in options or (workers and not threads and not program.stream),
        "sharded": workers or "sharded" in options,
        "worker_type": threads,
    }
    return {
        name: value
        for name, value in settles.items()
        if may_ask[name] and re.search(rf"\b{name}=", error) and options.get(name) != value
    }


def run_until_settled(server, name, ranks, options):
    """Do as a user would: pass what the error asks for, and run again."""
    while True:
        outcomes = server.run(name, "ours", ranks, options)
        answers = [
            answer_to(outcome.error or "", PROGRAMS[name], options)
            for outcome in outcomes
            if outcome.passes is None
        ]
        if not (answers and all(answers)):
            return outcomes, options
        options = {**options, **answers[0]}


@pytest.mark.parametrize(
    ("name", "mode"), list(cases(lambda program, mode: program.stream or mode != "one process"))
)
def test_ours_gives_the_same_samples(server, truth, name, mode):
    program, base = PROGRAMS[name], MODES[mode]
    if mode == "threads" and not program.thread_safe:
        base = {**base, "num_workers": 1}
    sharings = [{}]
    if base["num_workers"] > 1:
        sharings += [{"sharded": value} for value in program.also_sharded]
    for sharing, seed, ranks in itertools.product(sharings, SEEDS, RANKS):
        outcomes, options = run_until_settled(server, name, ranks, {**base, **sharing, **seed})
        run = f"{ranks} rank(s) with {options}"
        seen, split = passes_of(outcomes, run), options.get("sharded")
        assert not (split is True and options.get("worker_type") == "thread"), "threads refuse it"
        assert_same_samples(seen, truth(name, ranks), program.same, split, run)


def is_right_under_stock(program, mode):
    return mode in ("processes", "persistent") and mode not in program.stock_errs


@pytest.mark.parametrize(("name", "mode"), list(cases(is_right_under_stock)))
def test_the_program_is_right_under_stock_workers(server, truth, name, mode):
    program, options = PROGRAMS[name], MODES[mode]
    if program.stream and not program.splits:  # each of Paddle's workers would read all of it
        options = {**options, "num_workers": 1}
    for ranks in RANKS:
        run = f"{ranks} rank(s) with {options}"
        seen = passes_of(server.run(name, "stock", ranks, options), run)
        assert_same_samples(seen, truth(name, ranks), program.same, program.splits, run)
