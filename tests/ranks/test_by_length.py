"""`LengthBatchSampler` with a sampler, rows, `drop_last` and unequal steps."""

import copy
import json
import pickle
import random
from collections import Counter
from itertools import chain

import numpy as np
import paddle
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loading import epochs, loader_of, through_json
from paddle_collate import Collator, Concat, LengthBatchSampler, MixSampler, Segments
from support import ROOT, Made

LENGTHS = [1 + i * i % 31 for i in range(90)]


def mixed(**options):
    mix = MixSampler(sizes=[10, 80], num_samples=50)
    return LengthBatchSampler(LENGTHS, budget=40, sampler=mix, **options), mix


def test_it_batches_the_epochs_of_a_mix():
    (first, mix), (second, _) = (mixed(num_replicas=2, rank=rank) for rank in (0, 1))
    same = copy.deepcopy(mix)
    for _ in range(3):
        assert Counter(chain(*first, *second)) == Counter(same)
    mix.set_epoch(7), second.set_epoch(7), same.set_epoch(7)
    assert first.epoch == 7 and Counter(chain(*first, *second)) == Counter(same)


@pytest.mark.parametrize("workers", [None, 0, 2])
def test_the_length_is_that_of_the_epoch_under_way_or_else_the_next(workers):
    sampler, counts = mixed()[0], set()
    batches = (
        sampler
        if workers is None
        else loader_of(range(90), batch_sampler=sampler, num_workers=workers)
    )
    for _ in range(8):
        counts.add(expected := len(batches))
        assert [(len(batches), len(sampler)) for _ in batches] == [(expected, expected)] * expected
    assert len(counts) > 1
    under_way = iter(sampler)
    assert list(pickle.loads(pickle.dumps(sampler))) == list(sampler) != list(under_way)


class OwnGenerator:
    def __init__(self, seed=0):
        self.generator = random.Random(seed)

    def __iter__(self):
        return iter(self.generator.choices(range(90), k=60))


class OwnEpoch:
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        yield from random.Random(self.epoch).choices(range(90), k=60)
        self.epoch += 1


class InPlace:
    def __init__(self):
        self.order = list(range(60))

    def __iter__(self):
        random.shuffle(self.order)
        return iter(self.order)


class InPlaceByEpoch(InPlace):
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch


@pytest.mark.parametrize("make", [OwnGenerator, OwnEpoch, InPlace, InPlaceByEpoch])
def test_a_users_sampler_is_read_once_an_epoch_and_resumes(make):
    def new(inner):
        return loader_of(
            range(90), batch_sampler=LengthBatchSampler(LENGTHS, budget=64, sampler=inner)
        )

    loader, resumed, same = new(make()), new(make()), make()
    for _ in range(3):
        assert len(loader) == len(loader) and Counter(chain(*loader)) == Counter(same)
    batches = iter(loader)
    next(batches)
    resumed.load_state_dict(state := through_json(loader.state_dict()))
    assert epochs(resumed, 2) == [list(batches), list(loader)]
    with pytest.raises(ValueError, match="another order"):
        new(OwnGenerator(1)).load_state_dict(state)


def test_only_the_samples_that_come_must_fit_the_budget():
    for sampler in ([0, 2], MixSampler(labels=[0, 1, 0], weights={0: 1, 1: 0}, num_samples=2)):
        assert sorted(*LengthBatchSampler([1, 99, 1], budget=2, sampler=sampler)) == [0, 2]
    for sampler in ([1], MixSampler(sizes=[3], num_samples=1)):
        with pytest.raises(ValueError, match="sample 1 has size 99"):
            LengthBatchSampler([1, 99, 1], budget=2, sampler=sampler)


@given(st.integers(0, 90), st.integers(1, 4), st.integers(1, 5), st.booleans())
def test_drop_last_gives_full_steps_and_leaves_out_others_each_time(count, ranks, size, shuffle):
    options = {"batch_size": size, "drop_last": True, "num_replicas": ranks, "shuffle": shuffle}
    samplers = [LengthBatchSampler(LENGTHS[:count], rank=rank, **options) for rank in range(ranks)]
    left_out = []
    for _ in range(2):
        own = list(map(list, samplers))
        assert {*map(len, own), *map(len, samplers)} == {count // (size * ranks)}
        assert all(len(batch) == size for batch in chain(*own))
        left_out.append(set(range(count)) - set(chain(*chain(*own))))
        assert len(left_out[-1]) == count % (size * ranks)
    assert count < size * ranks or not left_out[0] & left_out[1]


def test_drop_last_on_other_ranks_repeats_nothing():
    def loaders(ranks):
        options = {"batch_size": 4, "drop_last": True, "num_replicas": ranks}
        samplers = (LengthBatchSampler(LENGTHS, rank=rank, **options) for rank in range(ranks))
        return [loader_of(range(90), batch_sampler=sampler) for sampler in samplers]

    before, (after,) = loaders(4), loaders(1)
    handed = [index for loader in before for index in next(iter(loader))]
    after.load_state_dict(before[2].state_dict())
    handed += chain(*after)
    assert len(handed) == len(set(handed)) == 88


def test_fewer_samples_than_ranks_need_unequal_steps():
    with pytest.raises(ValueError, match="equal_steps=False"):
        LengthBatchSampler([1, 2], budget=2, num_replicas=3, rank=0)
    options = {"budget": 2, "num_replicas": 3, "equal_steps": False}
    samplers = [LengthBatchSampler([1, 2], rank=rank, **options) for rank in range(3)]
    assert [(len(each), list(each)) for each in samplers] == [(1, [[1]]), (1, [[0]]), (0, [])]


@pytest.mark.parametrize("ranks", [1, 3])
def test_rows_are_nearly_full_and_fit_concat(ranks):
    lengths = np.random.default_rng(0).lognormal(4, 0.8, 30_000).clip(1, 512).astype(int)
    options = {"budget": 512, "packed": True, "rows": 8, "num_replicas": ranks}
    batches = [b for r in range(ranks) for b in LengthBatchSampler(lengths, rank=r, **options)]
    assert sorted(chain(*batches)) == list(range(30_000))
    assert lengths.sum() / (len(batches) * 8 * 512) > 0.99
    collator = Collator(rules={"ids": Concat(to=512, rows=8), "of": Segments("ids")})
    for batch in batches:
        segments = collator([{"ids": np.ones(lengths[index])} for index in batch])["of"]
        assert np.bincount(segments[segments >= 0]).tolist() == lengths[batch].tolist()


@given(st.integers(1, 9), st.integers(1, 4))
def test_batch_size_bounds_all_rows_together(size, rows):
    sampler = LengthBatchSampler(LENGTHS, budget=99, packed=True, rows=rows, batch_size=size)
    assert max(map(len, sampler)) <= size


@pytest.mark.filterwarnings("ignore:A sample was")
def test_a_pack_without_room_for_a_substitute_goes_on_without_it():
    sampler = LengthBatchSampler([1, 9, 5, 5], budget=10, packed=True)
    data = Made(4, lambda index: index * index // index)
    loader = loader_of(data, batch_sampler=sampler, on_error="replace")
    assert sorted(map(sorted, loader)) == [[1], [2, 3]]


def test_a_state_of_format_2_resumes_on_other_ranks():
    saved = json.loads((ROOT / "tests/fixtures/state_v2.json").read_text())["packed"]
    lengths, rest = [1 + i * 7 % 11 for i in range(20)], []
    for rank in (0, 1):
        sampler = LengthBatchSampler(lengths, budget=24, packed=True, num_replicas=2, rank=rank)
        loader = loader_of(range(20), batch_sampler=sampler)
        loader.load_state_dict(saved["state"])
        rest += chain(*loader)
    assert sorted(rest) == sorted(chain(*saved["then"][0]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 40, "rows": 2}, "rows needs packed"),
        ({"budget": 40, "packed": True, "rows": 0}, "rows is 0"),
        ({"budget": 20, "packed": True, "rows": 2}, "exceeds budget=20"),
        ({"budget": 40, "drop_last": True}, "needs a batch_size"),
        ({"budget": 40, "batch_size": 2, "drop_last": True}, "exceed the budget"),
        ({"budget": 40, "sampler": [90]}, "gives 90, but there are 90 lengths"),
        ({"budget": 40, "sampler": [-1]}, "gives -1"),
        ({"budget": 40, "sampler": paddle.io.BatchSampler(range(9))}, r"gives \[0\]"),
        ({"budget": 40, "sampler": iter([0])}, "starts anew"),
        ({"budget": 40, "seed": None}, "seed is None"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        LengthBatchSampler(LENGTHS, **options)


def test_ranks_are_not_changed_or_left_out_silently():
    with pytest.warns(UserWarning, match="Paddle has 1 data rank"):
        sampler = LengthBatchSampler(LENGTHS, budget=40, num_replicas=2)
    sampler.nranks = 2
    with pytest.raises(AttributeError, match="Build a new one"):
        sampler.local_rank = 1


@pytest.mark.filterwarnings("ignore:A sample was")
def test_a_longer_substitute_of_the_same_group_comes_before_a_batch_mate():
    mix = MixSampler(sizes=[4, 4])
    sampler = LengthBatchSampler([1, 5, 5, 5, 1, 1, 1, 1], batch_size=2, sampler=mix)
    data = Made(8, lambda index: index * index // index)
    indices = chain(*loader_of(data, batch_sampler=sampler, on_error="replace"))
    assert sum(index < 4 for index in indices) == 4
