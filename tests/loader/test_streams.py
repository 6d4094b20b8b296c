"""Who reads a stream, and how one with a state of its own resumes."""

import itertools
import json
import math
import os
import random

import numpy as np
import paddle
import pytest
from paddle.io import ChainDataset, get_worker_info

from loading import Counting, epochs, indices, loader_of, stopped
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
    assert flat(DataLoader(Stream(make), num_workers=2, worker_init_fn=init, sharded=False))


def test_streams_have_no_length_and_one_shot_iterators_are_refused():
    with pytest.raises(ValueError, match="no length"):
        len(DataLoader(Range()))
    assert len(list(DataLoader(Range(), batch_size=4, drop_last=True))) == 2
    with pytest.raises(TypeError, match="starts anew"):
        DataLoader(iter([1]))


def hugging_face(length=1000):
    datasets = pytest.importorskip("datasets")
    return datasets.Dataset.from_dict({"x": range(length)}).to_iterable_dataset(num_shards=4)


def xs(samples):
    return [sample["x"] for sample in samples]


@pytest.mark.parametrize(("workers", "readers"), [(2, 2), (3, 3), (6, 4)])
def test_a_hugging_face_stream_is_split_by_the_loader(workers, readers):
    stream = hugging_face(100).map(lambda _: {"pid": os.getpid()})
    samples = [s for batch in loader_of(stream, num_workers=workers) for s in batch]
    assert sorted(xs(samples)) == list(range(100)) and len({s["pid"] for s in samples}) == readers


def test_take_and_skip_keep_their_samples():
    for stream, expected in (
        (hugging_face(40).take(15), range(15)),
        (hugging_face(40).skip(15), range(15, 40)),
    ):
        with pytest.warns(UserWarning, match="sharded='shards'"):
            assert flat(loader_of(stream, collate_fn=xs, num_workers=2)) == list(expected)


def test_a_stream_that_offers_shards_and_splits_itself_is_refused():
    stream = hugging_face(40).filter(lambda s: s["x"] in share_of(range(40)))
    with pytest.raises(ValueError, match="sharded="):
        list(loader_of(stream, num_workers=2))
    loader = loader_of(stream, collate_fn=xs, num_workers=2, sharded=True)
    assert sorted(flat(loader)) == list(range(40))


def test_set_epoch_reaches_the_shards_of_persistent_workers():
    stream, orders = hugging_face(100), []
    loader = loader_of(stream, collate_fn=xs, num_workers=2, persistent_workers=True)
    for epoch in range(6):
        stream.set_epoch(epoch)
        orders.append(tuple(flat(loader)))
    assert len(set(orders)) > 1 and {tuple(sorted(o)) for o in orders} == {tuple(range(100))}


class Wrapped(paddle.io.IterableDataset):
    def __init__(self, inner):
        self.inner = inner

    def __iter__(self):
        yield from self.inner

    def state_dict(self):
        return self.inner.state_dict()

    def load_state_dict(self, state):
        self.inner.load_state_dict(state)


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("taken", [1, 37, 100, None])
@pytest.mark.parametrize(
    ("wrap", "options"),
    [
        (False, {}),
        (True, {}),
        (False, {"num_workers": 2}),
        (False, {"num_workers": 2, "persistent_workers": True}),
        (False, {"num_workers": 2, "worker_type": "thread"}),
        (True, {"num_workers": 1, "worker_type": "thread"}),
        (True, {"num_workers": 1, "persistent_workers": True}),
    ],
)
def test_a_hugging_face_stream_resumes_exactly_and_later_epochs_are_whole(
    shuffled, taken, wrap, options
):
    def new_loader():
        stream = hugging_face().shuffle(seed=0, buffer_size=64) if shuffled else hugging_face()
        next(iter(stream))  # a look at it leaves a state behind
        return loader_of(
            Wrapped(stream) if wrap else stream, batch_size=10, collate_fn=xs, **options
        )

    whole, resumed = list(new_loader()), new_loader()
    resumed.load_state_dict(json.loads(json.dumps(stopped(new_loader(), taken))))
    assert sorted(flat(whole)) == list(range(1000))
    assert epochs(resumed) == [whole[taken:], whole, whole]


def test_a_failed_replay_is_closed_before_the_next_begins():
    class Exclusive(paddle.io.IterableDataset):
        live = []  # noqa: RUF012

        def __iter__(self):
            assert not Exclusive.live
            Exclusive.live.append(self)
            try:
                yield from range(9)
            finally:
                Exclusive.live.clear()

        def state_dict(self):
            return {}

        def load_state_dict(self, state):
            pass

    state, resumed = stopped(loader_of(Exclusive()), 1), loader_of(Exclusive())
    resumed.load_state_dict(state)
    assert list(resumed) == [[3, 4, 5], [6, 7, 8]]


class Seeking(paddle.io.IterableDataset):
    """It has no state until it is iterated."""

    def __init__(self, make=int, ballast=0):
        self.make, self.ballast, self.skip, self.log = make, [0] * ballast, 0, bytearray()

    def __iter__(self):
        self.position, self.skip = self.skip, 0
        while self.position < 20_000:
            self.position += 1
            self.log += b"r"
            yield self.make(self.position - 1)

    def state_dict(self):
        self.log += b"s"
        return {"position": self.position, "ballast": self.ballast}

    def load_state_dict(self, state):
        self.skip = state["position"]


@pytest.mark.parametrize(("ballast", "most"), [(0, 15), (100_000, 2)])
def test_a_state_that_nobody_saves_is_seldom_taken(ballast, most):
    stream = Seeking(ballast=ballast)
    assert flat(loader_of(stream, batch_size=4)) == list(range(20_000))
    assert stream.log.count(b"s") <= most


@pytest.mark.parametrize("workers", [0, 1])
def test_a_state_that_cannot_be_had_matters_only_when_saving(workers):
    stream = Seeking()
    stream.ballast = lambda: None
    loader = loader_of(stream, batch_size=5000, num_workers=workers)
    assert len(list(loader)) == 4
    with pytest.raises(RuntimeError, match=r"cannot be saved.*lambda"):
        loader.state_dict()


def test_a_faithful_state_spares_most_of_the_replay():
    stream = Seeking()
    resumed = loader_of(stream, batch_size=2)
    resumed.load_state_dict(stopped(loader_of(Seeking(), batch_size=2), 9000))
    assert next(iter(resumed)) == [18_000, 18_001] and stream.log.count(b"r") < 4200


@pytest.mark.parametrize("taken", [1, 2, 50])
def test_a_stream_with_noise_resumes_only_on_trust(taken):
    def new_loader():
        return loader_of(Seeking(lambda i: (i, np.random.default_rng().random())))

    resumed, state = new_loader(), stopped(new_loader(), taken)
    resumed.load_state_dict(state)
    with pytest.raises(RuntimeError, match="verify=False"):
        next(iter(resumed))
    resumed.load_state_dict(state, verify=False)
    assert indices(itertools.islice(resumed, 2)) == list(range(3 * taken, 3 * taken + 6))


@pytest.mark.parametrize("taken", [1, 2, 10, 40, 300])
def test_noise_over_a_shuffle_buffer_loses_nothing_even_on_trust(taken):
    def new_loader():
        stream = hugging_face().shuffle(seed=0, buffer_size=64)
        noisy = stream.map(lambda _: {"noise": np.random.default_rng().random()})
        return loader_of(noisy, collate_fn=xs)

    resumed, state = new_loader(), stopped(new_loader(), taken)
    resumed.load_state_dict(state)
    with pytest.raises(RuntimeError, match="cannot resume exactly"):
        list(resumed)
    resumed.load_state_dict(state, verify=False)
    assert list(resumed) == list(new_loader())[taken:]


def test_a_state_of_several_readers_resumes_on_as_many_unsaid():
    loader, resumed = (
        loader_of(Counting(), num_workers=2, seed=0, sharded=s, reseed=s) for s in (True, None)
    )
    batches = iter(loader)
    next(batches)
    resumed.load_state_dict(loader.state_dict())
    assert epochs(resumed, 2) == [list(batches), list(loader)]
