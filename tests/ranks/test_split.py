"""`DataLoader(num_replicas=, rank=, sampler=)` on a dataset that is read by index."""

import random
import tracemalloc
import warnings
from itertools import chain, count, islice

import numpy as np
import paddle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loading import as_rank, distributed, draw, epochs, loader_of, stopped, through_json
from paddle_collate import DataLoader, MixSampler, Table, default_collate_fn
from support import Made, Stream, flat


def ranks_of(dataset, ranks, **options):
    return [loader_of(dataset, num_replicas=ranks, rank=rank, **options) for rank in range(ranks)]


def steps_of(loaders):
    return [list(chain(*batches)) for batches in zip(*loaders, strict=True)]


@settings(max_examples=400)
@given(st.integers(0, 40), st.integers(1, 6), st.integers(1, 4))
def test_steps_take_the_order_in_turn(samples, ranks, size):
    step = ranks * size
    if samples % ranks and (size == 1 or samples < ranks):
        with pytest.raises(ValueError, match=r"drop_last=True.*equal_steps=False"):
            ranks_of(range(samples), ranks, batch_size=size)
    else:
        loaders = ranks_of(range(samples), ranks, batch_size=size)
        steps = steps_of(loaders)
        assert list(chain(*steps)) == list(range(samples))
        assert {len(loader) for loader in loaders} == {len(steps)} == {-(-samples // step)}
        assert all(len(each) == step for each in steps[:-2])
        sizes = [len(batch) for loader in loaders for batch in loader if len(batch) < size]
        assert all(sizes) and max(sizes, default=0) - min(sizes, default=0) <= 1
    full = steps_of(ranks_of(range(samples), ranks, batch_size=size, drop_last=True))
    assert full == np.arange(samples // step * step).reshape(-1, step).tolist()
    uneven = ranks_of(range(samples), ranks, batch_size=size, equal_steps=False)
    assert sorted(chain(*map(flat, uneven))) == list(range(samples))
    assert [len(loader) for loader in uneven] == [sum(1 for _ in loader) for loader in uneven]


SAMPLERS = {
    "shuffle": lambda: {"shuffle": True},
    "mix": lambda: {"sampler": MixSampler(sizes=[10, 90])},
    "random": lambda: {"sampler": paddle.io.RandomSampler(range(100))},
    "weighted": lambda: {"sampler": paddle.io.WeightedRandomSampler(np.arange(1.0, 101), 100)},
}


def cluster(name, ranks, size, **options):
    for rank in range(ranks):
        np.random.seed(rank)
        split = {"num_replicas": ranks, "rank": rank, "batch_size": size}
        yield loader_of(range(100), **split, **SAMPLERS[name](), **options)


@pytest.mark.parametrize("name", SAMPLERS)
@pytest.mark.parametrize("workers", [0, 2])
def test_steps_of_one_size_have_the_same_samples_on_any_ranks(name, workers):
    four, unbroken = list(cluster(name, 4, 3, num_workers=workers)), list(cluster(name, 1, 12))
    first, second = steps_of(unbroken), steps_of(unbroken)
    assert steps_of(four) == first != second
    state = through_json(stopped(four[3], 2))
    two = list(cluster(name, 2, 6, num_workers=workers))
    for loader in two:
        loader.load_state_dict(state)
    assert two[0].epoch == 1 and steps_of(two) == second[2:]
    assert steps_of(two) == steps_of(unbroken)


def test_the_seed_decides_the_order_unless_the_sampler_has_its_own():
    def order(name, **options):
        return steps_of(cluster(name, 2, 5, **options))

    for name in ("shuffle", "random"):
        assert order(name) == order(name, seed=0) != order(name, seed=1)
    assert order("mix") == order("mix", seed=1)
    (saved,), (other,) = cluster("shuffle", 1, 10, seed=1), cluster("shuffle", 1, 10, seed=2)
    other.load_state_dict(stopped(saved, 3))
    assert list(other) == order("shuffle", seed=1)[3:]


@pytest.mark.parametrize("name", SAMPLERS)
@pytest.mark.parametrize("holder", [lambda e: e, lambda e: e.batch_sampler])
def test_set_epoch_and_a_look(name, holder):
    (loader,), (other,) = cluster(name, 1, 10), cluster(name, 1, 10)
    orders = epochs(other, 4)
    holder(loader).set_epoch(2)
    assert loader.epoch == 2
    assert [batch for batch in loader if next(iter(loader))] == orders[2]
    assert list(loader) == orders[3]


def test_a_later_epoch_on_the_mix_moves_the_loader():
    (loader,), (other,) = cluster("mix", 1, 10), cluster("mix", 1, 10)
    loader.sampler.set_epoch(2)
    assert loader.epoch == 2 and list(loader) == epochs(other)[2]


def test_drawing_a_users_sampler_leaves_the_global_generators_alone():
    (loader,) = cluster("random", 1, 10, seed=0)
    list(loader)
    assert np.random.rand() == np.random.RandomState(0).rand()


def test_ranks_draw_other_numbers_and_a_resumed_rank_its_own():
    loaders = ranks_of(Made(8, lambda _: draw(0)), 2, batch_size=1, seed=0)
    first, second = map(list, loaders)
    assert len({sample for (sample,) in first + second}) == 8
    loaders[0].set_epoch(0)
    loaders[1].load_state_dict(stopped(loaders[0], 1))
    assert list(loaders[1]) == second[1:]


def test_what_is_not_given_comes_from_paddle():
    with as_rank(1, 2):
        for options in ({"num_replicas": 2}, {"rank": 1}):
            assert list(loader_of(range(4), batch_size=1, **options)) == [[1], [3]]
        with pytest.warns(UserWarning, match="equal_steps=False alone"):
            assert flat(loader_of(range(3), equal_steps=False)) == [0, 1, 2]
        with pytest.raises(ValueError, match=r"num_replicas is 4, but Paddle has 2.*rank="):
            loader_of(num_replicas=4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_replicas": 2, "rank": 2}, "rank is 2, but there are 2"),
        ({"num_replicas": 2, "rank": -1}, "rank is -1"),
        ({"rank": 1}, "rank is 1, but there are 1"),
        ({"num_replicas": 0}, "num_replicas is 0"),
        ({"num_replicas": 2.0, "rank": 0}, "must be an integer"),
        ({"batch_sampler": [[0]], "rank": 0}, "beside a batch_sampler"),
        ({"batch_sampler": [[0]], "equal_steps": False}, "beside a batch_sampler"),
        ({"batch_sampler": [[0]], "sampler": [0]}, "not both"),
        ({"sampler": [0], "shuffle": True}, "shuffle=True"),
        ({"sampler": iter([0])}, "starts anew"),
        ({"sampler": 3}, "no sampler"),
        ({"sampler": distributed(), "batch_size": None, "num_replicas": 2, "rank": 0}, "itself"),
        ({"sampler": distributed()}, "as batch_sampler="),
        ({"batch_sampler": MixSampler(sizes=[20])}, "as sampler="),
        ({"sampler": [0], "dataset": Stream(list)}, "is a stream"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        loader_of(**options)


def test_ranks_that_would_get_the_same_batches_are_warned():
    with as_rank(1, 2):
        for options in ({"shuffle": True, "seed": 0}, {"sampler": MixSampler(sizes=[20])}):
            with pytest.warns(UserWarning, match="all ranks get the same batches"):
                loader_of(**options)
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                loader_of(**options, num_replicas=2)
                loader_of(**options, num_replicas=1, rank=0)
                loader_of(shuffle=True)
                loader_of(seed=0)


def test_a_sampler_is_taken_as_torch_takes_it():
    assert list(loader_of(range(9), sampler=[8, 1, 1, 0])) == [[8, 1, 1], [0]]
    assert list(loader_of(range(9), sampler=np.array([8, 1, 1, 0]), drop_last=True)) == [[8, 1, 1]]
    assert list(loader_of({"a": 1, "b": 2}, sampler="ba")) == [[2, 1]]
    batches = paddle.io.BatchSampler(range(5), batch_size=2)
    for split in ({}, {"num_replicas": 1}):
        whole = {"sampler": batches, "batch_size": None, "collate_fn": default_collate_fn, **split}
        loader = DataLoader(Table({"x": np.arange(5)}), **whole)
        assert len(loader) == 3 and [b["x"].tolist() for b in loader] == [[0, 1], [2, 3], [4]]


def test_single_samples_are_split_too():
    loaders = ranks_of(range(4), 2, batch_size=None, collate_fn=int)
    assert [(len(each), list(each)) for each in loaders] == [(2, [0, 2]), (2, [1, 3])]


class Endless:
    def __iter__(self):
        return (step % 9 for step in count())


def test_an_endless_sampler_is_split_and_resumed():
    (one,) = ranks_of(range(9), 1, sampler=Endless(), batch_size=2)
    one.load_state_dict(stopped(ranks_of(range(9), 3, sampler=Endless(), batch_size=1)[2], 2))
    assert list(islice(one, 2)) == [[6, 7], [8, 0]]


class Shuffling:
    """Shuffles its own list in place, with a generator of its own."""

    def __init__(self, seed=0):
        self.order, self.generator = list(range(40)), random.Random(seed)

    def __len__(self):
        return 40

    def __iter__(self):
        self.generator.shuffle(self.order)
        return iter(self.order)


def test_a_users_sampler_is_replayed_and_checked():
    saved = ranks_of(range(40), 4, sampler=Shuffling(), batch_size=2)[1]
    whole = epochs(loader_of(range(40), sampler=Shuffling(), batch_size=40))
    epochs(saved, 2)
    state = through_json(stopped(saved, 2))
    (resumed,), (other,) = (ranks_of(range(40), 1, sampler=Shuffling(seed)) for seed in (0, 1))
    resumed.load_state_dict(state)
    assert list(chain(*resumed)) == whole[2][0][16:]
    with pytest.raises(ValueError, match="another order"):
        other.load_state_dict(state)
        list(other)


def test_a_rest_that_is_too_small_for_the_new_ranks_names_the_way_out():
    state = stopped(ranks_of(range(10), 2, batch_size=2)[0], 2)
    with pytest.raises(ValueError, match=r"drop_last=True.*equal_steps=False"):
        ranks_of(range(10), 3)[0].load_state_dict(state)
    for options, rest in (({"drop_last": True}, []), ({"equal_steps": False}, [8, 9])):
        loaders = ranks_of(range(10), 3, **options)
        for loader in loaders:
            loader.load_state_dict(state)
        assert list(chain(*map(flat, loaders))) == rest


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"num_replicas": None}, "sampler is 'split' in the state but 'plain'"),
        ({"shuffle": True}, "shuffle"),
        ({"dataset": range(21)}, "dataset length"),
        ({"sampler": MixSampler(sizes=[20])}, "MixSampler"),
    ],
)
def test_a_state_of_another_order_is_refused(options, words):
    state = stopped(loader_of(num_replicas=1))
    with pytest.raises(ValueError, match=words):
        loader_of(**{"num_replicas": 1} | options).load_state_dict(state)


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize(
    "damage", [{"batches": 99}, {"stints": []}, {"replicas": 0}, {"first": 1}, {"batch_size": 0}]
)
def test_a_damaged_state_is_refused(damage, ranks):
    state = stopped(loader_of(num_replicas=1))
    for part in (state, state["order"], state["order"]["stints"][0]):
        part.update({key: value for key, value in damage.items() if key in part})
    with pytest.raises(ValueError, match="damaged"):
        loader_of(num_replicas=ranks, rank=0).load_state_dict(state)


@pytest.mark.parametrize("mixed", [False, True])
def test_ten_billion_samples_begin_and_resume_in_little_memory(mixed):
    def loader(ranks):
        order = {"sampler": MixSampler(sizes=[10**9, 9 * 10**9])} if mixed else {"shuffle": True}
        return loader_of(range(10**10), num_replicas=ranks, rank=7, batch_size=8, **order)

    tracemalloc.start()
    state = stopped(loader(512), 1)
    state["batches"] = 10**10 // 4096 - 1
    resumed = loader(64)
    resumed.load_state_dict(state)
    rest = list(islice(resumed, 99))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(rest) == (4096 + 10**10 % 4096) // 512 and peak < 5e6


def failing(index):
    if index % 10 == 3:
        raise OSError("bad")
    return index


@pytest.mark.filterwarnings("ignore:A sample was")
def test_a_substitute_keeps_the_mix():
    mix = MixSampler(sizes=[20, 20, 20], weights=[3, 0, 1], num_samples=80)
    loader = loader_of(Made(60, failing), sampler=mix, batch_size=4, on_error="replace")
    assert np.bincount(np.array(flat(loader)) // 20).tolist() == [60, 0, 20]


@pytest.mark.filterwarnings("ignore:A sample was")
def test_a_batch_may_vanish_only_if_steps_need_not_be_equal():
    options = {"batch_size": 1, "on_error": "skip"}
    assert flat(ranks_of(Made(6, failing), 2, equal_steps=False, **options)[1]) == [1, 5]
    with pytest.raises(RuntimeError, match="fewer steps"):
        list(ranks_of(Made(6, failing), 2, **options)[1])


def test_weights_in_another_unit_are_the_same_mix():
    saved, resumed = (
        loader_of(range(20), sampler=MixSampler(sizes=[5, 15], weights=weights))
        for weights in ([7, 3], [0.7, 0.3])
    )
    resumed.load_state_dict(stopped(saved))
    assert len(list(resumed)) == 5


def test_a_subclass_keeps_its_own_sampler_attribute():
    class Own(DataLoader):
        sampler = property(lambda self: "own")

    assert Own(range(3)).sampler == "own" and DataLoader(range(3)).sampler is None


def test_torchs_samplers_draw_alike_on_all_ranks():
    torch = pytest.importorskip("torch")
    sampler, before = torch.utils.data.RandomSampler(range(12)), torch.get_rng_state()
    assert sorted(chain(*steps_of(ranks_of(range(12), 2, sampler=sampler)))) == list(range(12))
    assert torch.equal(before, torch.get_rng_state())
