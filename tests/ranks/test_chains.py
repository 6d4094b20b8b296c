"""Every sample comes once, over any chain of resumes on other numbers of ranks."""

import random
from collections import Counter
from itertools import islice
from typing import NamedTuple

import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

from loading import through_json
from paddle_collate import Collator, Concat, DataLoader, LengthBatchSampler, MixSampler
from support import Made

pytestmark = pytest.mark.filterwarnings("ignore:A sample was", "ignore:The restored epoch")
BUDGET, ROWS = 12, 3


class Cluster(NamedTuple):
    ranks: int
    batch_size: int
    workers: int
    equal_steps: bool
    steps: int  # until it is stopped
    saver: int


CLUSTERS = st.builds(
    Cluster,
    st.integers(1, 5),
    st.integers(1, 4),
    st.sampled_from([0, 0, 2]),
    st.sampled_from([True, True, False]),
    st.integers(0, 5),
    st.integers(0, 4),
)


class Drawing:
    """A user's sampler, which draws from the global generators as it goes."""

    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __iter__(self):
        return (random.randrange(self.count) for _ in range(self.count))


def mix(count):
    return MixSampler(
        sizes=[count // 3, 0, count - count // 3 - 1, 1], weights=[count > 2, 0, 0, 2]
    )


def length_of(index):
    return 1 + index * 7 % 11


SAMPLERS = {"all": lambda count: None, "mix": mix, "user's": Drawing}
BATCHING = {
    "split": None,
    "by count": {"batch_size": 3},
    "budget": {"budget": 2 * BUDGET},
    "packed": {"budget": BUDGET, "packed": True},
    "rows": {"budget": BUDGET, "packed": True, "rows": ROWS},
}


def loaders_of(cluster, count, sampler, batching, bad=(), **options):
    def read(index):
        if index in bad:
            raise OSError("bad")
        return index

    options |= {"num_workers": cluster.workers, "worker_type": "thread", "collate_fn": list}
    for rank in range(cluster.ranks):
        own = {"num_replicas": cluster.ranks, "rank": rank, "equal_steps": cluster.equal_steps}
        own["sampler"] = SAMPLERS[sampler](count)
        if batching == "split":
            own |= {"batch_size": cluster.batch_size, "shuffle": sampler == "all"}
        else:
            lengths = list(map(length_of, range(count)))
            own = {"batch_sampler": LengthBatchSampler(lengths, **own, **BATCHING[batching])}
        yield DataLoader(Made(count, read), **own, **options)


def check_batch(batch, cluster, batching):
    lengths = list(map(length_of, batch))
    if batching == "rows":
        Collator(rules={0: Concat(to=BUDGET, rows=ROWS)})([([1] * n,) for n in lengths])
    assert batch and {
        "split": len(batch) <= cluster.batch_size,
        "by count": len(batch) <= 3,
        "budget": len(batch) * max(lengths) <= 2 * BUDGET,
        "packed": sum(lengths) <= BUDGET,
    }.get(batching, True)


def run_chain(clusters, count, sampler, batching, epoch=0, **options):
    """What all ranks are handed in one epoch, and the loaders that ended it."""
    state, handed = None, []
    for nth, cluster in enumerate(clusters):
        is_last = nth == len(clusters) - 1
        try:
            loaders = list(loaders_of(cluster, count, sampler, batching, **options))
            for loader in loaders:
                loader.load_state_dict(state) if state else loader.set_epoch(epoch)
        except ValueError as error:
            assert "drop_last=True" in str(error) and "equal_steps=False" in str(error)
            assert cluster.equal_steps
            event("unequal")
            cluster = cluster._replace(equal_steps=False)
            loaders = list(loaders_of(cluster, count, sampler, batching, **options))
            for loader in loaders:
                loader.load_state_dict(state) if state else loader.set_epoch(epoch)
        iterators = list(map(iter, loaders))
        states = [loader.state_dict() for loader in loaders]
        taken = [[] for _ in loaders]
        for rank, (loader, batches) in enumerate(zip(loaders, iterators)):
            for batch in islice(batches, None if is_last else cluster.steps):
                assert loader.indices == batch
                check_batch(batch, cluster, batching)
                taken[rank].append(batch)
                handed += batch
                states[rank] = loader.state_dict()
        counts = list(map(len, taken))
        assert max(counts) - min(counts) <= (not cluster.equal_steps)
        in_step = [each for each, n in zip(states, counts) if n == max(counts)]
        state = through_json(in_step[cluster.saver % len(in_step)])
    return handed, loaders


CASES = st.integers(1, 45), st.sampled_from(list(SAMPLERS)), st.sampled_from(list(BATCHING))
ALONE = Cluster(1, 1, 0, True, 0, 0)


@settings(max_examples=500)
@given(st.lists(CLUSTERS, min_size=1, max_size=4), *CASES, st.integers(0, 2), st.booleans())
def test_each_sample_comes_once(clusters, count, sampler, batching, epoch, seeded):
    options = {"seed": 3} if seeded else {}
    handed, loaders = run_chain(clusters, count, sampler, batching, epoch, **options)
    whole, (unbroken,) = run_chain([ALONE], count, sampler, batching, epoch, **options)
    assert Counter(handed) == Counter(whole) and len(handed) == count
    if sampler == "all":
        assert sorted(handed) == list(range(count))
    # The state after the epoch gives the next one whole, on any rank count too.
    (later,) = loaders_of(ALONE, count, sampler, batching)
    later.load_state_dict(through_json(loaders[-1].state_dict()))
    assert list(later) == list(unbroken)


@settings(max_examples=200)
@given(
    st.lists(CLUSTERS, min_size=1, max_size=3), st.integers(30, 45), *CASES[1:], st.integers(0, 29)
)
def test_a_bad_sample_is_replaced_within_the_budget(clusters, count, sampler, batching, bad):
    whole, _ = run_chain([ALONE], count, sampler, batching)
    if sampler == "mix" and bad == count - 1:
        return
    try:
        handed, _ = run_chain(clusters, count, sampler, batching, bad={bad}, on_error="replace")
    except RuntimeError as error:  # a user's sampler may show no other sample that fits
        assert sampler == "user's" and "in place of it" in str(error)
        return
    assert Counter(whole) - Counter(handed) == Counter({bad: whole.count(bad)}) + Counter()
    assert len(handed) == count or batching in ("packed", "rows")
    if sampler != "all":
        assert set(handed) <= set(whole) | set(range(count // 3))


@given(st.lists(CLUSTERS, min_size=1, max_size=3), *CASES, st.sets(st.integers(0, 44), max_size=3))
def test_bad_samples_are_skipped(clusters, count, sampler, batching, bad):
    clusters = [cluster._replace(equal_steps=False, ranks=1) for cluster in clusters]
    whole, _ = run_chain([ALONE], count, sampler, batching)
    if good := [index for index in whole if index not in bad]:
        handed, _ = run_chain(clusters, count, sampler, batching, bad=bad, on_error="skip")
        assert Counter(handed) == Counter(good)


@given(CLUSTERS, *CASES)
def test_on_the_same_ranks_the_batches_are_those_of_an_unbroken_run(
    cluster, count, sampler, batching
):
    for equal_steps in (cluster.equal_steps, False):
        cluster = cluster._replace(equal_steps=equal_steps)
        try:
            unbroken = list(loaders_of(cluster, count, sampler, batching))
        except ValueError as error:
            assert equal_steps and "equal_steps=False" in str(error)
            continue
        state = None
        for loader, resumed in zip(unbroken, loaders_of(cluster, count, sampler, batching)):
            batches = iter(loader)
            if len(list(islice(batches, cluster.steps))) < cluster.steps:
                return
            resumed.load_state_dict(state := state or loader.state_dict())
            assert list(resumed) == list(batches)
