"""Who reads a stream."""

import itertools
import math
import random

import numpy as np
import paddle
import pytest
from paddle.io import ChainDataset, get_worker_info

from loading import stopped
from paddle_collate import DataLoader
from support import Stream, flat, share_of

pytestmark = pytest.mark.filterwarnings("error:This IterableDataset")


class Range(paddle.io.IterableDataset):
    start, end = 0, 10

    def __iter__(self):
        return iter(range(self.start, self.end))


def narrow(worker_id):
    info = get_worker_info()
    share = math.ceil(10 / info.num_workers)
    info.dataset.start, info.dataset.end = worker_id * share, min((worker_id + 1) * share, 10)


@pytest.mark.parametrize("workers", [1, 2, 3])
@pytest.mark.parametrize("sharded", [True, False])
def test_a_stream_that_worker_init_fn_narrows(workers, sharded):
    loader = DataLoader(Range(), num_workers=workers, worker_init_fn=narrow, sharded=sharded)
    assert sorted(flat(loader)) == list(range(10))


def test_a_sharded_stream_runs_on_all_workers_in_turn():
    loader = DataLoader(
        Stream(lambda: share_of(range(11))), batch_size=2, num_workers=3, sharded=True
    )
    assert [b.tolist() for b in loader] == [[0, 3], [1, 4], [2, 5], [6, 9], [7, 10], [8]]


def logs_and_shuffles():
    print(get_worker_info().num_workers)
    return np.random.permutation(10)


def asks_late():
    yield from range(3)
    yield from share_of(range(3, 10))


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize(
    ("stream", "init"),
    [
        (Range(), None),
        (Range(), narrow),
        (Stream(logs_and_shuffles), None),
        (Stream(asks_late), None),
        (ChainDataset([Stream(lambda: share_of(range(5))), Stream(lambda: range(5, 10))]), None),
    ],
)
def test_unsaid_one_reader_yields_each_sample_once(stream, init, persistent):
    options = {"worker_init_fn": init, "persistent_workers": persistent}
    loader = DataLoader(stream, batch_size=2, num_workers=4, **options)
    for _ in range(2):
        with pytest.warns(UserWarning, match="sharded=True") as caught:
            assert sorted(flat([batch for batch in loader])) == list(range(10))  # noqa: C416
        assert caught[-1].filename == __file__


@pytest.mark.parametrize(
    ("make", "init"),
    [(lambda: range(9), random.seed), (lambda: range(get_worker_info().id, 9, 2), None)],
)
def test_unsaid_a_stream_that_may_split_by_its_own_count_is_refused(make, init):
    with pytest.raises(ValueError, match="sharded="):
        next(iter(DataLoader(Stream(make), num_workers=2, worker_init_fn=init)))
    alone = DataLoader(Stream(make), num_workers=2, worker_init_fn=init, sharded=False)
    assert flat(alone) == list(range(0, 9, 1 if init else 2))


def test_streams_have_no_length_and_one_shot_iterators_are_refused():
    with pytest.raises(ValueError, match="no length"):
        len(DataLoader(Range()))
    assert len(list(DataLoader(Range(), batch_size=4, drop_last=True))) == 2
    with pytest.raises(TypeError, match="starts anew"):
        DataLoader(iter([1]))


class Rewinding:
    def __iter__(self):
        self.position = 0
        return self

    def __next__(self):
        self.position += 1
        if self.position > 7:
            raise StopIteration
        return self.position


class PaddlesRewinding(Rewinding, paddle.io.IterableDataset):
    pass


class OnlyNext:
    def __init__(self):
        self.values = iter(range(1, 8))

    def __next__(self):
        return next(self.values)


class GivesOnlyNext(paddle.io.IterableDataset):
    def __iter__(self):
        return OnlyNext()


@pytest.mark.parametrize("stream", [Rewinding, PaddlesRewinding, GivesOnlyNext])
@pytest.mark.parametrize("workers", [0, 1])
def test_a_stream_is_read_as_by_a_for_loop(new_loader, stream, workers):
    loader, resumed = (new_loader(stream(), batch_size=3, num_workers=workers) for _ in range(2))
    assert [flat(itertools.islice(loader, 9)) for _ in range(2)] == [list(range(1, 8))] * 2
    resumed.load_state_dict(stopped(loader, 1))
    assert flat(itertools.islice(resumed, 9)) == [4, 5, 6, 7]


def test_shards_needs_a_stream_that_offers_them():
    with pytest.raises(ValueError, match="num_shards"):
        DataLoader(Range(), sharded="shards")
