"""Samples that raise, and do not end the run."""

import numpy as np
import pytest
from paddle.io import BatchSampler, DistributedBatchSampler, SubsetRandomSampler

from loading import stopped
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
