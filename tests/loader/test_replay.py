"""How a stream resumes."""

import dataclasses
import itertools
import random
import threading
import time
from types import SimpleNamespace

import numpy as np
import paddle
import pytest

from loading import Counting, as_rank, epochs, indices, loader_of, stopped, through_json
from support import Stream, flat, share_of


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


def test_a_state_of_several_readers_resumes_on_as_many_unsaid():
    loader, resumed = (
        loader_of(Counting(), num_workers=2, seed=0, sharded=s, reseed=s) for s in (True, None)
    )
    batches = iter(loader)
    next(batches)
    resumed.load_state_dict(loader.state_dict())
    assert epochs(resumed, 2) == [list(batches), list(loader)]


class Buffered(paddle.io.IterableDataset):
    """Keeps its own position, in a state that leaves out its shuffle buffer."""

    def __init__(self, held=None):
        self.passes, self.position, self.shift, self.loads, self.held = 0, 0, 0, 0, held

    def __iter__(self):
        while self.position < 70:
            buffer = list(range(self.position, min(self.position + 7, 70)))
            self.position += len(buffer)
            yield from (self.shift + 100 * self.passes + value for value in reversed(buffer))
        self.passes, self.position = self.passes + 1, 0

    def state_dict(self):
        return {"passes": self.passes, "position": self.position}

    def load_state_dict(self, state):
        self.passes, self.position, self.loads = state["passes"], state["position"], self.loads + 1


KEPT_WORKERS = [
    {},
    {"num_workers": 1, "worker_type": "thread"},
    {"num_workers": 1, "persistent_workers": True},
]


@pytest.mark.parametrize("options", KEPT_WORKERS)
@pytest.mark.parametrize("taken", [1, 5, 12])
def test_after_a_state_that_misleads_a_copy_is_read_and_told_what_is_set(options, taken):
    stream, loader = Buffered(), loader_of(Buffered(), **options)
    list(loader)
    resumed, batches = loader_of(stream, **options), iter(loader)
    list(itertools.islice(batches, taken))
    resumed.load_state_dict(through_json(loader.state_dict()))
    assert list(resumed) == list(batches)
    stream.shift = loader.dataset.shift = 5000
    assert epochs(resumed, 2) == epochs(loader, 2) and stream.loads <= 1


def test_without_a_copy_a_state_that_misleads_is_refused():
    resumed = loader_of(Buffered(threading.Lock()))
    resumed.load_state_dict(stopped(loader_of(Buffered()), 5))
    with pytest.raises(RuntimeError, match="deepcopy"):
        list(resumed)


def test_a_faithful_stream_gets_one_load_and_keeps_its_attributes():
    class Logged(Seeking):
        def load_state_dict(self, state):
            self.log += b"l"
            self.skip, self.was_loaded = state["position"], True

    stream = Logged()
    resumed = loader_of(stream, batch_size=500)
    resumed.load_state_dict(stopped(loader_of(Logged(), batch_size=500), 20))
    assert flat(resumed) == list(range(10_000, 20_000)) and len(flat(resumed)) == 20_000
    assert stream.log.count(b"l") == 1 and stream.was_loaded


class Sticky(paddle.io.IterableDataset):
    """Begins every pass at the state that was loaded last."""

    def __init__(self, held=None):
        self.start, self.position, self.held = 0, 0, held

    def __iter__(self):
        self.position = self.start
        while self.position < 60:
            self.position += 1
            yield self.position

    def state_dict(self):
        return self.position

    def load_state_dict(self, state):
        self.start = state


@pytest.mark.parametrize("options", KEPT_WORKERS)
@pytest.mark.parametrize("taken", [2, 12, None])
def test_a_state_that_would_apply_again_does_not_cut_later_epochs_short(options, taken):
    whole, resumed = list(loader_of(Sticky())), loader_of(Sticky(), **options)
    resumed.load_state_dict(stopped(loader_of(Sticky(), **options), taken))
    assert epochs(resumed) == [whole[taken:], whole, whole]


def test_without_a_copy_a_state_that_applies_again_is_an_error():
    resumed = loader_of(Sticky(threading.Lock()))
    resumed.load_state_dict(stopped(loader_of(Sticky()), 12))
    assert flat(resumed) == list(range(37, 61))
    with pytest.raises(RuntimeError, match="applies its loaded state again"):
        list(resumed)


@dataclasses.dataclass(slots=True)
class Slotted:
    value: object


def deep(value):
    for _ in range(12):
        value = {"inner": [value]}
    return value


def image_with(value):
    image = pytest.importorskip("PIL.Image").new("L", (90, 90))
    image.putpixel((33, 71), value)
    return image


HIDDEN = {
    "list": lambda n: [7] * 40 + [n] + [0] * 215,
    "list of lists": lambda n: [[0, 0]] * 5 + [[0, n]] + [[0, 0]] * 50,
    "floats and None": lambda n: [0.5] * 40 + [None, n / 7] + [0.5] * 40,
    "words": lambda n: ["a"] * 40 + [str(n)] + ["b"] * 99,
    "text": lambda n: "a" * 999 + str(n) + "b" * 999,
    "bytes": lambda n: bytes(99_999) + bytes([n]) + bytes(99_999),
    "array": lambda n: np.array([0] * 4001 + [n] + [0] * 4000),
    "array of objects": lambda n: np.array([None] * 50 + [n] + [None] * 9),
    "Tensor": lambda n: paddle.to_tensor([0] * 4001 + [n] + [0] * 4000),
    "late field": lambda n: {**dict.fromkeys(range(20), 0), "x": n},
    "key": lambda n: {n: 0},
    "deep": deep,
    "set": lambda n: {"a", "b", n},
    "object": lambda n: SimpleNamespace(**dict.fromkeys("abcdefghij", 0), x=Slotted(n)),
    "range": lambda n: range(n, 999),
    "image": image_with,
    "Arrow": lambda n: pytest.importorskip("pyarrow").table({"x": [0, n, 0]}),
    "pandas": lambda n: pytest.importorskip("pandas").Series({"a": "text", "x": n}),
}


@pytest.mark.parametrize("name", HIDDEN)
def test_the_checksum_covers_a_sample_whole(name):
    def new_loader(values):
        return loader_of(Stream(lambda: map(HIDDEN[name], values)))

    state, same, other = (
        stopped(new_loader(range(9))),
        new_loader(range(9)),
        new_loader(range(1, 10)),
    )
    same.load_state_dict(state), other.load_state_dict(state)
    assert len(list(same)) == 1
    with pytest.raises(RuntimeError, match="cannot resume exactly"):
        list(other)


def test_the_checksum_neither_consumes_nor_rereads_what_samples_point_to():
    class Entry:
        reads = 0

        @property
        def __array_interface__(self):
            Entry.reads += 1
            return {"shape": (1,), "typestr": "|u1", "data": b"a", "version": 3}

    table, cycle = {n: Entry() for n in range(2000)}, []
    cycle.append(cycle)
    stream = Stream(lambda: ((iter([n]), table, cycle) for n in range(300)))
    assert flat(loader_of(stream, collate_fn=lambda b: [next(s[0]) for s in b])) == [*range(300)]
    assert Entry.reads < 10_000


def test_a_state_from_another_number_of_ranks_is_refused():
    with as_rank(0, 4):
        state = stopped(loader_of(Seeking()))
        loader_of(Seeking()).load_state_dict(state)
    with as_rank(0, 8), pytest.raises(ValueError, match=r"ranks\) is 4 in the state but 8 here"):
        loader_of(Seeking()).load_state_dict(state, verify=False)


def test_a_long_replay_says_how_far_it_is_and_does_not_time_out(new_loader):
    def new(pause):
        stream = Stream(lambda: (time.sleep(pause * (n < 80)) or n for n in range(90)))
        return new_loader(stream, num_workers=1, timeout=2)

    resumed = new(0.04)
    resumed.load_state_dict(stopped(new(0), 80))
    with pytest.warns(UserWarning, match=r"the replay is at batch \d+ of 80"):
        assert flat(resumed) == list(range(80, 90))


def by_file(take):
    random.seed(0)
    for file in range(5):
        values = list(range(20 * file, 20 * file + 20))
        random.shuffle(values)
        yield from take(values)


@pytest.mark.parametrize("options", [{}, {"seed": 3, "reseed": False}])
@pytest.mark.parametrize(
    "make",
    [
        lambda: by_file(lambda values: values[1::2]),
        lambda: np.random.permutation(99)[1::2].tolist(),
    ],
)
def test_a_stream_that_splits_by_the_users_generators_resumes_and_spares_them(options, make):
    with as_rank(1, 2):
        loader, resumed = (loader_of(Stream(make), **options) for _ in range(2))
        batches = iter(loader)
        list(itertools.islice(batches, 5))
        state, rest = through_json(loader.state_dict()), list(batches)
        random.seed(9), np.random.seed(9)
        resumed.load_state_dict(state)
        assert list(resumed) == rest
    assert random.random() == random.Random(9).random()
    assert np.random.rand() == np.random.RandomState(9).rand()


@pytest.mark.parametrize("options", [{}, {"seed": 3, "reseed": False}])
@pytest.mark.parametrize("taken", [1, 4])
def test_a_later_epoch_of_persistent_workers_resumes_with_their_generators(options, taken):
    def new_loader():
        stream = Stream(lambda: share_of(np.random.permutation(30).tolist()))
        workers = {"num_workers": 2, "persistent_workers": True, "sharded": True}
        return loader_of(stream, worker_init_fn=lambda _: np.random.seed(0), **workers, **options)

    loader, resumed = new_loader(), new_loader()
    assert [sorted(flat(epoch)) for epoch in epochs(loader, 2)] == [list(range(30))] * 2
    batches = iter(loader)
    list(itertools.islice(batches, taken))
    resumed.load_state_dict(through_json(loader.state_dict()))
    assert epochs(resumed, 2) == [list(batches), list(loader)]
