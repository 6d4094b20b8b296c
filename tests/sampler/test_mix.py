"""`MixSampler` gives each group its share, evenly, and without replacement."""

import itertools
import pickle
from collections import Counter
from fractions import Fraction

import numpy as np
import paddle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddle_collate import DataLoader, LengthBatchSampler, MixSampler, Table
from support import flat


@st.composite
def mixes(draw):
    weight = st.sampled_from([0, 1, 1, 0.7, 0.3, 0.01, 5, 1e-9])
    group = st.tuples(st.integers(1, 12), weight) | st.just((0, 0))
    groups = draw(st.lists(group, max_size=6))
    groups.insert(draw(st.integers(0, len(groups))), (draw(st.integers(1, 30)), 1))
    sizes, weights = map(list, zip(*groups))
    return sizes, weights, draw(st.none() | st.integers(1, 70))


@settings(max_examples=300)
@given(mixes())
def test_shares_and_turns_hold_after_every_epoch(mix):
    sizes, weights, count = mix
    sampler = MixSampler(sizes=sizes, weights=weights, num_samples=count)
    shares = [Fraction(str(weight)) / sum(map(Fraction, map(str, weights))) for weight in weights]
    seen, orders = np.zeros(sum(sizes), int), []
    for epoch in range(1, 13):
        orders.append(order := list(sampler))
        assert len(order) == len(sampler) == (count or sum(sizes))
        np.add.at(seen, order, 1)
        for own, share in zip(np.split(seen, np.cumsum(sizes)), shares):
            assert abs(int(own.sum()) - share * epoch * len(order)) < 1
            assert not len(own) or own.max() - own.min() <= 1
    for epoch in (7, 2):
        sampler.set_epoch(epoch)
        assert list(pickle.loads(pickle.dumps(sampler))) == list(sampler) == orders[epoch]


def test_a_group_is_spread_evenly_with_random_neighbours():
    weights = np.array([0.6, 0.3, 0.09, 0.01])
    order = np.array(list(MixSampler(sizes=[10**6] * 4, weights=weights, num_samples=50_000)))
    groups = order // 10**6
    so_far = (groups[:, None] == np.arange(4)).cumsum(0)
    assert np.abs(so_far - np.arange(1, 50_001)[:, None] * weights).max() < 3
    assert len(set(map(bytes, groups.reshape(-1, 10)))) > 100
    assert (
        len(set(order.tolist())) == 50_000
        and abs(np.corrcoef(order[:-1] % 10**6, order[1:] % 10**6)[0, 1]) < 0.02
    )


def test_every_rank_gets_every_group_although_they_take_turns():
    for rank in (0, 1):
        sampler = MixSampler(sizes=[500, 500])
        loader = DataLoader(range(1000), sampler=sampler, num_replicas=2, rank=rank)
        assert 200 < sum(index < 500 for index in flat(loader)) < 300


@pytest.mark.parametrize(("groups", "ranks"), [(3, 1), (3, 64), (40, 3), (40, 300), (3000, 2)])
def test_a_rank_reads_its_positions_of_the_whole_order(groups, ranks):
    options = {"sizes": [7] * groups, "weights": range(1, groups + 1), "num_samples": 19_200}
    order = np.array(list(MixSampler(**options))).reshape(-1, ranks, 2)
    split = {"num_replicas": ranks, "rank": ranks - 1, "batch_size": 2, "collate_fn": list}
    loader = DataLoader(range(7 * groups), sampler=MixSampler(**options), **split)
    assert list(loader) == order[:, -1].tolist()


def test_a_late_epoch_of_a_huge_mix_begins_at_once():
    sampler = MixSampler(sizes=[3, 10**10], weights=[1, 1])
    sampler.set_epoch(10**12)
    assert 499 <= sum(index < 3 for index in itertools.islice(sampler, 1000)) <= 501


LABELS = [2, 0, 2, 2, 5, 2, 0, 2]


@pytest.mark.parametrize(
    "form",
    [
        np.array,
        paddle.to_tensor,
        iter,
        lambda labels: np.array(labels)[:, None],
        lambda labels: list(paddle.to_tensor(labels)),
        lambda labels: [np.array([label]) for label in labels],
        lambda labels: Table({"y": labels})["y"],
        lambda labels: np.array(labels).astype(str),
        lambda labels: [{2: "1", 0: 1, 5: None}[label] for label in labels],
    ],
)
def test_labels_in_any_form_balance_the_classes(form):
    order = list(MixSampler(labels=form(LABELS), num_samples=30))
    assert Counter(LABELS[index] for index in order) == {0: 10, 2: 10, 5: 10}
    assert order == list(MixSampler(labels=LABELS, num_samples=30))


def test_weights_by_label_and_groups_without_samples():
    sampler = MixSampler(labels=np.array(LABELS), weights={5: 3, 2: 0, 0: 1, 9: 0})
    assert Counter(sampler) == {4: 6, 1: 1, 6: 1}
    assert sorted(MixSampler(sizes=[2, 0, 2])) == [0, 1, 2, 3]
    assert list(MixSampler(sizes=[99], seed=1)) != list(MixSampler(sizes=[99]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either sizes or labels"),
        ({"sizes": [1], "labels": [1]}, "either sizes or labels"),
        ({"sizes": 3}, "must be a sequence"),
        ({"sizes": [1, -1]}, r"sizes\[1\] is -1"),
        ({"sizes": [1, 0.5]}, r"sizes\[1\] is 0.5"),
        ({"sizes": [0]}, "no samples"),
        ({"labels": []}, "no samples"),
        ({"sizes": [2**63]}, "at most"),
        ({"sizes": [1, 1], "weights": [1, -1]}, r"weights\[1\] is -1"),
        ({"sizes": [1, 1], "weights": [1, np.nan]}, r"weights\[1\] is nan"),
        ({"sizes": [1, 1], "weights": [np.inf, 1]}, r"weights\[0\] is inf"),
        ({"sizes": [1, 1], "weights": [1, "1"]}, "must be a number"),
        ({"sizes": [1, 1], "weights": [0, 0]}, "all weights are 0"),
        ({"sizes": [1, 1], "weights": [1]}, "1 weights for 2 sizes"),
        ({"sizes": [1, 1], "weights": {0: 1, 1: 1}}, "must be a sequence"),
        ({"sizes": [1, 0], "weights": [1, 1]}, "has no samples"),
        ({"sizes": [1], "num_samples": 0}, "num_samples is 0"),
        ({"labels": [0, 1], "weights": [1, 1]}, "map each label"),
        ({"labels": [0, 1], "weights": {0: 1}}, "lack the label 1"),
        ({"labels": ["a"], "weights": {"a": 1, "b": 1}}, r"weights\['b'\].*no samples"),
        ({"labels": [0, np.nan]}, r"labels\[1\] is nan"),
        ({"labels": np.eye(2)}, r"labels\[0\]"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        MixSampler(**options)


@pytest.mark.parametrize(
    "build",
    [
        lambda mix: DataLoader(range(6), sampler=mix),
        lambda mix: DataLoader(range(6), batch_sampler=paddle.io.BatchSampler(sampler=mix)),
        lambda mix: LengthBatchSampler([1] * 6, budget=2, sampler=mix),
    ],
)
def test_sizes_must_add_up_to_the_dataset(build):
    with pytest.raises(ValueError, match=r"sizes add up to 5, but .* 6"):
        build(MixSampler(sizes=[2, 3]))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("cls", [paddle.io.DataLoader, DataLoader])
def test_through_paddles_batch_sampler(cls, workers):
    mix, same = (MixSampler(sizes=[3, 9]) for _ in range(2))
    batches = paddle.io.BatchSampler(sampler=mix, batch_size=5)
    loader = cls(list(range(12)), batch_sampler=batches, num_workers=workers)
    assert len(loader) == 3
    assert [flat(loader) for _ in range(3)] == [list(same) for _ in range(3)]
