"""A stream is dealt out over ranks as an order of indices is."""

import random
from itertools import chain, islice

import numpy as np
import paddle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loading import (
    Counting,
    Restarting,
    as_rank,
    draw,
    firsts,
    hugging_face,
    loader_of,
    stopped,
    through_json,
    xs,
)
from paddle_collate import rng
from support import Stream, share_of

WORKERS = [{}, {"num_workers": 1}, {"num_workers": 1, "worker_type": "thread"}]
LAYOUTS = st.fixed_dictionaries(
    {
        "batch_size": st.integers(1, 3),
        "num_replicas": st.integers(1, 4),
        "drop_last": st.sampled_from([False, False, True]),
        "equal_steps": st.sampled_from([True, True, False]),
    }
)


@settings(max_examples=400)
@given(st.integers(0, 30), LAYOUTS, st.integers(0, 9), st.booleans(), st.booleans())
def test_batches_and_resumes_are_those_of_a_dataset(length, layout, taken, has_state, verify):
    def stream(rank):
        source = Restarting(length) if has_state else Stream(lambda: map(draw, range(length)))
        return loader_of(source, rank=rank, collate_fn=firsts, **layout)

    for rank in range(layout["num_replicas"]):
        try:
            expected = list(loader_of(range(length), rank=rank, **layout))
        except ValueError:
            with pytest.raises(ValueError, match=r"drop_last=True.*equal_steps=False"):
                list(stream(rank))
            continue
        loader = stream(rank)
        assert [(batch, loader.indices) for batch in loader] == list(zip(expected, expected))
        first, resumed, again = stream(rank), stream(rank), stream(rank)
        if taken < len(expected):
            resumed.load_state_dict(through_json(stopped(first, taken)), verify)
            again.load_state_dict(through_json(stopped(resumed, 1)), verify)
            assert list(again) == expected[taken + 1 :] and list(again) == expected


@pytest.mark.parametrize("options", WORKERS)
@pytest.mark.parametrize("taken", range(6))
def test_a_stream_that_keeps_its_own_position(options, taken):
    def new(rank):
        return loader_of(Counting(), num_replicas=3, rank=rank, batch_size=2, **options)

    options = options | {"persistent_workers": True}
    unbroken, loader, resumed = new(2), new(0), new(2)
    expected = [list(unbroken) for _ in range(3)]
    list(loader)
    resumed.load_state_dict(through_json(stopped(loader, min(taken, 4))))
    assert list(resumed) == expected[1][min(taken, 4) :] and list(resumed) == expected[2]


def shuffled():
    left = list(range(24))
    while left:
        numbers = random.random(), np.random.rand(), paddle.rand([1]).item(), rng().random()
        yield left.pop(int(sum(numbers) * 1000) % len(left))


def noisy(samples):
    return samples, (*draw(0)[1:], rng().random())


@pytest.mark.parametrize("options", WORKERS)
@pytest.mark.parametrize("seed", [None, 1])
@pytest.mark.parametrize("own_seeds", [True, False])
def test_ranks_draw_alike_in_the_stream_and_apart_in_collating(options, seed, own_seeds):
    epochs = []
    for rank in range(3):
        with as_rank(rank, 3):
            random.seed(rank * own_seeds), np.random.seed(rank * own_seeds)
            loader = loader_of(Stream(shuffled), rank=rank, seed=seed, collate_fn=noisy, **options)
            epochs.append([list(loader), list(loader)])
            assert np.random.rand() == np.random.RandomState(rank * own_seeds).rand()
    first, second = ([batch for own in epochs for batch in own[nth]] for nth in (0, 1))
    orders = [list(chain(*(samples for samples, _ in epoch))) for epoch in (first, second)]
    assert sorted(orders[0]) == sorted(orders[1]) == list(range(24)) and orders[0] != orders[1]
    assert len({number for _, numbers in first + second for number in numbers}) == 18 * 4


def split_by_chance():
    random.seed(0)
    return share_of(sorted(range(24), key=lambda _: random.random()))


@pytest.mark.parametrize("make", [lambda: share_of(range(24)), split_by_chance])
def test_each_worker_deals_out_its_own_share(make):
    options = {"num_replicas": 2, "num_workers": 2, "sharded": True, "reseed": False}
    loaders = [loader_of(Stream(make), rank=rank, **options) for rank in (0, 1)]
    assert sorted(chain(*loaders[0], *loaders[1])) == list(range(24))


def test_hugging_face_has_one_reader_unless_it_is_told():
    options = {"num_replicas": 2, "rank": 1, "num_workers": 2, "collate_fn": xs}
    with pytest.warns(UserWarning, match="one of the workers"):
        assert list(loader_of(hugging_face(12), **options)) == [[3, 4, 5], [9, 10, 11]]
    assert len(list(chain(*loader_of(hugging_face(12), sharded="shards", **options)))) == 6
    split = pytest.importorskip("datasets.distributed").split_dataset_by_node(hugging_face(), 1, 2)
    with pytest.raises(ValueError, match="split_dataset_by_node"):
        loader_of(split, **options)


def test_a_state_is_refused_on_other_ranks_and_without_the_split():
    stream = Stream(lambda: range(30))
    state = stopped(loader_of(stream, num_replicas=2, rank=0))
    with pytest.raises(ValueError, match="number of ranks"):
        loader_of(stream, num_replicas=3, rank=0).load_state_dict(state)
    with as_rank(0, 2), pytest.raises(ValueError, match="split"):
        loader_of(stream).load_state_dict(state)


def test_an_error_comes_after_the_batches_before_it():
    batches = iter(
        loader_of(Stream(lambda: (1 // (7 - n) for n in range(9))), num_replicas=2, rank=0)
    )
    assert list(islice(batches, 1)) == [[0, 0, 0]]
    with pytest.raises(ZeroDivisionError):
        next(batches)


def test_a_buffer_that_is_refilled_is_copied_before_reading_ahead():
    def refilling():
        buffer = np.zeros(1, int)
        for value in range(12):
            buffer[:] = value
            yield buffer

    loader = loader_of(Stream(refilling), num_replicas=2, rank=1, batch_size=2, collate_fn=np.stack)
    assert [batch.ravel().tolist() for batch in loader] == [[2, 3], [6, 7], [10, 11]]


def test_an_init_function_that_no_thread_would_run_is_refused():
    with pytest.raises(ValueError, match="worker_type='process'"):
        loader_of(Stream(list), num_replicas=1, worker_init_fn=print, **WORKERS[2])


def test_a_chunk_that_reading_ahead_would_overwrite_is_an_error():
    def chunks():
        buffer = np.zeros((4, 1), int)
        for first in (0, 4, 8):
            buffer[:, 0] = range(first, first + 4)
            yield from buffer

    with pytest.raises(RuntimeError, match="refills an array"):
        next(iter(loader_of(Stream(chunks), num_replicas=2, rank=0, batch_size=2)))
