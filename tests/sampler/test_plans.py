"""What LengthBatchSampler's batches are like."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from examples import sentences
from paddle_collate import LengthBatchSampler


def cost(batch, lengths, packed=False):
    sizes = np.reshape(lengths, (len(lengths), -1))[batch]
    return sizes.sum() if packed else len(batch) * sizes.max(0).prod()


def padding(sampler, lengths):
    real = np.reshape(lengths, (len(lengths), -1)).prod(1).sum()
    return 1 - real / sum(cost(batch, lengths) for batch in sampler)


def real_sentences(count=None):
    lengths = np.array([len(sentence["ids"]) for sentence in sentences.load()[0]])
    return np.random.default_rng(0).choice(lengths, count) if count else lengths


def photos(count):
    generator = np.random.default_rng(0)
    short = generator.choice(range(480, 801, 32), count)
    long = np.minimum(short * generator.uniform(1, 1.8, count), 1333).astype(int)
    return np.where(generator.random((count, 1)) < 0.7, np.c_[short, long], np.c_[long, short])


def documents(count):
    return np.clip(np.random.default_rng(0).lognormal(5.5, 0.9, count), 10, 4096).astype(int)


def test_real_sentences_are_padded_little():
    lengths = real_sentences()
    assert padding(LengthBatchSampler(lengths, budget=32 * lengths.mean()), lengths) <= 0.05


@pytest.mark.parametrize("count", [2000, 50_000])
def test_photos_are_padded_little(count):
    assert padding(LengthBatchSampler(photos(count), batch_size=8), photos(count)) <= 0.12


@pytest.mark.parametrize(
    "lengths",
    [
        documents(2000),
        documents(200_000),
        np.arange(300, 1500).repeat(5),
        documents(9000) * 0.37 + np.linspace(0, 1, 9000),
    ],
    ids=["few", "many", "none short", "floats"],
)
def test_packs_are_full(lengths):
    batches = list(LengthBatchSampler(lengths, budget=4096, packed=True))
    sums = [lengths[batch].sum() for batch in batches]
    assert max(sums) <= 4096 and np.mean(sums) >= 0.99 * 4096
    assert sorted(itertools.chain(*batches)) == list(range(len(lengths)))


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (real_sentences, {"budget": 640}),
        (documents, {"batch_size": 32}),
        (photos, {"batch_size": 8}),
        (documents, {"budget": 4096, "packed": True}),
    ],
)
def test_it_stays_random(make, options):
    lengths = make(100_000)
    sampler = LengthBatchSampler(lengths, **options)
    first, second = list(sampler), list(sampler)
    owners = np.empty(len(lengths), int)
    for number, batch in enumerate(second):
        owners[batch] = number
    together = np.concatenate([np.unique(owners[batch], return_counts=True)[1] for batch in first])
    assert (together * (together - 1)).sum() < 0.1 * sum(len(b) * (len(b) - 1) for b in first)
    longest = [lengths[batch].max() for batch in first]
    assert abs(np.corrcoef(range(len(first)), longest)[0, 1]) < 0.06


@pytest.mark.parametrize("ranks", [2, 8])
@pytest.mark.parametrize(
    "options", [{"budget": 640}, {"batch_size": 32}, {"budget": 512, "packed": True}]
)
def test_the_ranks_of_a_step_cost_alike(ranks, options):
    lengths = real_sentences(10_000)
    samplers = [
        LengthBatchSampler(lengths, num_replicas=ranks, rank=r, **options) for r in range(ranks)
    ]
    costs = np.array([[cost(b, lengths, "packed" in options) for b in each] for each in samplers])
    assert (costs.max(0) / costs.mean(0)).mean() <= 1.05


LENGTHS = st.one_of(
    st.lists(st.integers(0, 12), max_size=60),
    st.lists(st.floats(0, 12), max_size=30),
    st.builds(lambda n, count: [n] * count, st.integers(0, 12), st.integers(1, 40)),
    st.lists(st.integers(0, 2), max_size=30).map(lambda small: [*small, 12]),
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4)), min_size=1, max_size=40),
)


@settings(max_examples=600)
@given(
    LENGTHS,
    st.sampled_from([(12, None), (40, None), (40, 3), (None, 1), (None, 5), (1000, None)]),
    st.booleans(),
    st.integers(1, 5),
    st.booleans(),
)
def test_each_sample_comes_once_in_equal_steps(lengths, bounds, packed, ranks, shuffle):
    budget, size = bounds
    packed = packed and budget is not None and np.ndim(lengths) == 1
    options = {"budget": budget, "batch_size": size, "packed": packed, "shuffle": shuffle}
    try:
        samplers = [
            LengthBatchSampler(lengths, num_replicas=ranks, rank=r, **options) for r in range(ranks)
        ]
    except ValueError as error:
        fewest = len(LengthBatchSampler(lengths, **options))
        assert "same number of steps" in str(error) and -(-fewest // ranks) * ranks > len(lengths)
        return
    for _ in range(2):
        epochs = [list(sampler) for sampler in samplers]
        assert (
            {len(epoch) for epoch in epochs}
            == {len(sampler) for sampler in samplers}
            == {len(epochs[0])}
        )
        batches = list(itertools.chain(*epochs))
        assert sorted(itertools.chain(*batches)) == list(range(len(lengths)))
        for batch in batches:
            assert 0 < len(batch) <= (size or len(lengths))
            assert cost(batch, lengths, packed) <= (budget or np.inf)


@pytest.mark.parametrize("packed", [False, True])
def test_epochs_and_seeds(packed):
    def new(**options):
        return LengthBatchSampler(documents(500), budget=4096, packed=packed, **options)

    sampler, other, fixed = new(), new(), new(shuffle=False)
    first, second = list(sampler), list(sampler)
    other.set_epoch(1)
    assert list(other) == second and list(new()) == first != list(new(seed=1))
    assert set(map(frozenset, first)) != set(map(frozenset, second))
    assert list(fixed) == list(fixed)


def test_multiple_of_counts_towards_the_budget():
    assert len(LengthBatchSampler([5] * 6, budget=16)) == 2
    assert len(LengthBatchSampler([5] * 6, budget=16, multiple_of=8)) == 3


@pytest.mark.parametrize(
    ("lengths", "options", "words"),
    [
        ([1, -1], {}, r"lengths\[1\] is -1"),
        ([1, 2, np.nan], {}, r"lengths\[2\] is nan"),
        ([(1, 2), (1, np.inf)], {}, r"lengths\[1\]"),
        ([1, None], {}, "one number"),
        (["1"], {}, "one number"),
        (3, {}, "one number"),
        ([(1, 2), (1,)], {}, "differ in size"),
        ([1, 10], {}, "sample 1 has size 10, which exceeds budget=9"),
        ([9], {"multiple_of": 2}, "exceeds"),
        ([(1, 2)], {"packed": True}, "not a row"),
        ([1], {"budget": None}, "budget, batch_size or both"),
        ([1], {"budget": None, "batch_size": 2, "packed": True}, "needs a budget"),
        ([1], {"budget": 0}, "above 0"),
        ([1], {"batch_size": 1.5}, "integer"),
        ([1], {"num_replicas": 2, "rank": 2}, "rank is 2"),
        ([9] * 3, {"num_replicas": 2, "rank": 0}, "same number of steps"),
    ],
)
def test_wrong_arguments(lengths, options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        LengthBatchSampler(lengths, **{"budget": 9} | options)
