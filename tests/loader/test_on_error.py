"""Samples that raise, and do not end the run."""

import numpy as np
import pytest
from paddle.io import BatchSampler, DistributedBatchSampler, SubsetRandomSampler

from loading import stopped, through_json
from paddle_collate import Collator, DataLoader, LengthBatchSampler
from support import Made, Stream, flat, refusal

pytestmark = pytest.mark.filterwarnings("ignore:A sample was")


def spoilt(bad, length=20):
    def read(index):
        if index in bad:
            raise OSError(f"cannot read\x1b {index}.jpg")
        return index

    return Made(length, read)


class Bulk(Made):
    def __getitems__(self, indices):
        return list(map(self.make, indices))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("bulk", [False, True])
def test_skip(new_loader, workers, bulk):
    data = Bulk(20, spoilt({0, 4, 5}).make) if bulk else spoilt({0, 4, 5})
    loader = new_loader(data, batch_size=2, num_workers=workers, on_error="skip")
    for _ in range(2):
        with pytest.warns(UserWarning) as caught:
            assert flat(loader) == [1, 2, 3, *range(6, 20)]
        assert loader.stats.failed == [0, 4, 5] and loader.stats.batches == 9
        assert r"index 4 raised OSError: cannot read\x1b 4.jpg" in str(caught[-2].message)


@pytest.mark.parametrize("size", [1, 4])
def test_replace_keeps_sizes_and_repeats_under_a_seed(new_loader, size):
    def run(workers):
        options = {"batch_size": size, "shuffle": True, "seed": 3, "num_workers": workers}
        loader = new_loader(spoilt({0, 1, 2, 3}), on_error="replace", collate_fn=list, **options)
        return list(loader), loader.stats.failed

    batches, failed = run(0)
    assert (batches, failed) == run(2) and set(failed) == {0, 1, 2, 3}
    assert list(map(len, batches)) == [size] * (20 // size) and set(flat(batches)) == set(
        range(4, 20)
    )


@pytest.mark.parametrize("size", [1, 3])
def test_a_substitute_is_never_a_sample_that_the_sampler_holds_out(size):
    sampler = BatchSampler(sampler=SubsetRandomSampler(range(9)), batch_size=size)
    values = flat(DataLoader(spoilt({0, 1, 2, 3}, 999), batch_sampler=sampler, on_error="replace"))
    assert len(values) == 9 and set(values) == set(range(4, 9))


def test_a_substitute_has_its_batchs_size_and_keeps_the_budget():
    data = Made(9, lambda key: np.full(key[0], spoilt({1}).make(key[1])))
    sampler = [[(2, 0), (2, 1)], [(3, 2), (3, 3)]]
    loader = DataLoader(data, batch_sampler=sampler, on_error="replace")
    assert [batch.shape for batch in loader] == [[2, 2], [2, 3]] and loader.stats.failed == [(2, 1)]
    lengths = np.arange(200) % 50 + 1
    sampler = LengthBatchSampler(lengths, budget=100, packed=True)
    loader = DataLoader(
        spoilt(range(1, 200, 7), 200), batch_sampler=sampler, on_error="replace", collate_fn=list
    )
    assert max(lengths[batch].sum() for batch in loader) <= 100


@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_more_than_max_errors_raises(on_error):
    with pytest.raises(RuntimeError, match=r"max_errors=100 .* OSError"):
        list(DataLoader(spoilt(range(999), 999), batch_size=8, on_error=on_error))


def test_the_count_goes_on_after_resuming():
    loader, resumed = (DataLoader(spoilt({0, 9}), on_error="skip", max_errors=1) for _ in range(2))
    resumed.load_state_dict(stopped(loader))
    with pytest.raises(RuntimeError, match="index 9"):
        list(resumed)


def test_errors_of_collating_are_not_skipped_and_name_the_right_index():
    data = Made(4, lambda i: np.ones(1 + (spoilt({0}).make(i) == 3)))
    assert refusal(list, DataLoader(data, batch_size=4, on_error="skip")).index == 3
    with pytest.raises(ValueError, match="stream"):
        DataLoader(Stream(list), on_error="skip")


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (spoilt({0, 1}), {"on_error": "skip"}),
        ([None] * 20, {"collate_fn": Collator(skip_none=True)}),
    ],
)
def test_under_several_ranks_a_batch_does_not_vanish(data, options):
    sampler = DistributedBatchSampler(data, 2, num_replicas=2, rank=0)
    with pytest.raises(RuntimeError, match=r"indices 0, 1.*on_error='replace'"):
        list(DataLoader(data, batch_sampler=sampler, **options))


@pytest.mark.parametrize("limit", [{"budget": 8}, {"batch_size": 1}])
def test_the_shortest_sample_has_a_substitute_too(limit):
    sampler = LengthBatchSampler([5, 6, 7, 8], **limit)
    loader = DataLoader(spoilt({0}, 4), batch_sampler=sampler, on_error="replace", collate_fn=list)
    assert sorted(loader) == [[1], [1], [2], [3]]


@pytest.mark.parametrize("seed", range(3))
def test_a_bad_sample_counts_once_though_it_is_tried_as_a_substitute(seed):
    options = {"batch_size": 4, "on_error": "replace", "max_errors": 10, "seed": seed}
    loader = DataLoader(spoilt(range(10), 100), **options)
    assert len(list(loader)) == 25 and loader.stats.failed == list(range(10))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(("on_error", "length"), [("skip", 9), ("replace", 9), ("skip", 999)])
def test_if_every_sample_raises_so_does_the_loop(new_loader, workers, on_error, length):
    data = spoilt(range(length), length)
    with pytest.raises(RuntimeError, match="cannot read") as caught:
        list(new_loader(data, batch_size=4, on_error=on_error, num_workers=workers))
    assert isinstance(caught.value.__cause__, OSError)


def test_a_resumed_epoch_whose_rest_is_bad_just_ends():
    loader, resumed = (DataLoader(spoilt({2, 3}, 4), on_error="skip") for _ in range(2))
    resumed.load_state_dict(stopped(loader))
    assert list(resumed) == [] and resumed.stats.failed == [2, 3]


@pytest.mark.parametrize("on_error", ["skip", "replace"])
@pytest.mark.parametrize("size", [2, 250])
def test_a_bad_sample_counts_once_however_often_it_is_drawn(on_error, size):
    drawn = [3, 1] * 250
    sampler = [drawn[start : start + size] for start in range(0, 500, size)]
    loader, resumed = (
        DataLoader(spoilt({3}), batch_sampler=sampler, on_error=on_error, max_errors=1)
        for _ in range(2)
    )
    assert flat(loader) == [1] * (250 if on_error == "skip" else 500) and loader.stats.failed == [3]
    resumed.load_state_dict(through_json(stopped(loader, 1)))
    assert set(flat(resumed)) == {1}


class Renamed(DistributedBatchSampler):
    pass


@pytest.mark.parametrize(
    "sampler",
    [
        DistributedBatchSampler(range(20), 4, num_replicas=2, rank=0),
        Renamed(range(20), 10, num_replicas=2, rank=0),
        BatchSampler(sampler=SubsetRandomSampler(range(12)), batch_size=4),
    ],
)
def test_a_substitute_is_no_batch_mate_where_there_is_another(sampler):
    loader = DataLoader(spoilt({3}), batch_sampler=sampler, on_error="replace", collate_fn=list)
    batches = list(loader)
    assert loader.stats.failed == [3] and all(len(set(batch)) == len(batch) for batch in batches)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("on_error", ["raise", "skip", "replace"])
def test_indices_are_those_of_the_batch(new_loader, workers, on_error):
    data = spoilt(() if on_error == "raise" else {0, 7})
    options = {"batch_size": 3, "shuffle": True, "num_workers": workers, "on_error": on_error}
    loader = new_loader(data, collate_fn=list, **options)
    assert loader.indices == [] and [loader.indices == batch for batch in loader] == [True] * 7


def test_indices_leave_out_what_a_collator_drops_and_count_a_streams_samples():
    data = [0, None, 2, 3, 4, None]
    for dataset in (data, Stream(lambda: data)):
        loader = DataLoader(dataset, batch_size=3, collate_fn=Collator(skip_none=True))
        assert [loader.indices for _ in loader] == [[0, 2], [3, 4]]
    loader = DataLoader(Stream(lambda: range(4)), num_workers=2, sharded=True)
    with pytest.raises(AttributeError, match="several workers"):
        [loader.indices for _ in loader]
