"""Which epoch comes next, who is told of it, and which iterator a state is that of."""

import itertools
import os
import random

import numpy as np
import paddle
import pytest
from paddle.io import BatchSampler, ChainDataset, ConcatDataset, DistributedBatchSampler, Subset

from loading import Counting, Restarting, draw, epochs, indices, loader_of, stopped, through_json
from paddle_collate import LengthBatchSampler
from support import Made, Stream, flat

pytestmark = pytest.mark.filterwarnings("error:The restored epoch")


class ByEpoch:
    """Draws lazily from a generator that `set_epoch` makes, and never advances by itself."""

    def __init__(self):
        self.set_epoch(0)

    def set_epoch(self, epoch):
        self.epoch, self.generator = epoch, random.Random(epoch)

    def __iter__(self):
        return (self.generator.sample(range(20), 4) for _ in range(5))

    def __len__(self):
        return 5


class ShuffledWhenSet(ByEpoch):
    def __init__(self):
        self.epoch, self.batches = 0, np.arange(20).reshape(5, 4).tolist()

    def set_epoch(self, epoch):
        self.epoch = epoch
        random.Random(epoch).shuffle(self.batches)

    def __iter__(self):
        return iter(self.batches)


class Inner(paddle.io.Sampler):
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        return iter(random.Random(self.epoch).sample(range(20), 20))

    def __len__(self):
        return 20


SAMPLERS = {
    "distributed": lambda: DistributedBatchSampler(range(20), 2, 2, 1, shuffle=True),
    "by length": lambda: LengthBatchSampler([1] * 20, batch_size=4),
    "by epoch": ByEpoch,
    "inner": lambda: BatchSampler(sampler=Inner(), batch_size=4),
    "shuffled when set": ShuffledWhenSet,
}
SETTERS = {
    "loader": lambda loader: loader,
    "sampler": lambda loader: getattr(loader.batch_sampler, "sampler", loader.batch_sampler),
}


def train(loader, setter, numbers):
    return [SETTERS[setter](loader).set_epoch(number) or list(loader) for number in numbers]


def test_the_epoch_is_the_one_under_way_or_else_the_next():
    loader = loader_of(shuffle=True, seed=0)
    assert loader.epoch == 0 and {loader.epoch for _ in loader} == {0} and loader.epoch == 1
    second, state = list(loader), stopped(loader)
    assert loader.epoch == 3
    loader.set_epoch(1)
    assert loader.epoch == 1 and list(loader) == second and loader.epoch == 2
    loader.load_state_dict(state)
    assert loader.epoch == 2 and len(list(loader)) == 5 and loader.epoch == 3
    with pytest.raises(ValueError, match="0 or more"):
        loader.set_epoch(-1)


@pytest.mark.parametrize("setter", SETTERS)
@pytest.mark.parametrize("name", ["distributed", "by length", "by epoch", "inner"])
def test_a_restart_at_an_epoch_has_its_order_and_its_numbers(name, setter):
    unbroken, restarted = (loader_of(batch_sampler=SAMPLERS[name](), seed=1) for _ in range(2))
    assert train(restarted, setter, [2, 3]) == train(unbroken, setter, range(4))[2:]
    assert restarted.epoch == 4


@pytest.mark.parametrize("setter", SETTERS)
@pytest.mark.parametrize("name", SAMPLERS)
@pytest.mark.parametrize("taken", [2, 5])
@pytest.mark.parametrize("first", [0, 1, 2])
def test_setting_an_epoch_after_loading_a_state(name, setter, taken, first):
    loader, unbroken, resumed = (
        loader_of(batch_sampler=SAMPLERS[name](), seed=1) for _ in range(3)
    )
    expected = train(unbroken, setter, range(4))
    train(loader, setter, [0]), SETTERS[setter](loader).set_epoch(1)
    resumed.load_state_dict(through_json(stopped(loader, taken)))
    assert resumed.epoch == 1
    if first < 2:
        assert train(resumed, setter, [first, 2, 3]) == [expected[1][taken:], *expected[2:]]
    elif taken == 5:
        assert train(resumed, setter, [2, 3]) == expected[2:]
    else:
        with pytest.warns(UserWarning, match="restored epoch 1 was abandoned after 2"):
            assert train(resumed, setter, [2, 3]) == expected[2:]


@pytest.mark.parametrize("stream", [Counting, Restarting])
@pytest.mark.parametrize("options", [{}, {"num_workers": 1, "persistent_workers": True}])
def test_a_stream_saved_on_its_last_batch_and_then_set_to_the_next_epoch(stream, options):
    loader, unbroken, resumed = (loader_of(stream(), seed=1, **options) for _ in range(3))
    resumed.load_state_dict(stopped(loader, 7))
    resumed.set_epoch(1)
    assert epochs(resumed, 2) == epochs(unbroken)[1:]


def test_an_epoch_that_was_set_is_saved_before_it_begins():
    loader, resumed = (loader_of(batch_sampler=ByEpoch(), seed=1) for _ in range(2))
    list(loader), loader.set_epoch(7)
    resumed.load_state_dict(through_json(loader.state_dict()))
    assert resumed.epoch == 7 and list(resumed) == list(loader)


def test_a_sampler_that_does_not_show_its_epoch_is_told_it_again():
    class Hidden(ByEpoch):
        def set_epoch(self, epoch):
            self.generator = random.Random(epoch)

    loader, unbroken, resumed = (loader_of(range(20), batch_sampler=Hidden()) for _ in range(3))
    loader.set_epoch(3), unbroken.set_epoch(3)
    resumed.load_state_dict(stopped(loader))
    assert list(resumed) == list(unbroken)[2:]


SOURCES = {
    "shuffled": lambda: {"shuffle": True},
    "distributed": lambda: {"batch_sampler": SAMPLERS["distributed"]()},
    "stream": lambda: {"dataset": Stream(lambda: map(draw, range(20)))},
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("workers", [0, 1])
def test_a_look_does_not_count(source, workers):
    loader, unbroken, resumed = (
        loader_of(seed=1, num_workers=workers, **SOURCES[source]()) for _ in range(3)
    )
    expected = epochs(unbroken)
    for step, batch in enumerate(loader):
        next(iter(loader))
        if step == 1:
            resumed.load_state_dict(loader.state_dict())
        assert (loader.epoch, loader.stats.batches) == (0, step + 1)
        assert loader.indices == indices([batch])
    assert epochs(loader, 2) == expected[1:] and epochs(resumed) == [expected[0][2:], *expected[1:]]


def test_of_two_live_iterators_the_state_is_of_the_one_that_acted_last():
    loader = loader_of()
    first, second = iter(loader), iter(loader)
    for batches, expected in ((first, (0, 1)), (second, (1, 1)), (first, (0, 2))):
        next(batches)
        state = loader.state_dict()
        assert (state["epoch"], state["batches"]) == expected
    list(second)
    assert loader.state_dict()["finished"]


@pytest.mark.parametrize("source", [*SOURCES, "own state"])
@pytest.mark.parametrize("taken", [2, None])
@pytest.mark.parametrize("options", [{}, {"num_workers": 1, "persistent_workers": True}])
def test_an_iterator_that_hands_out_nothing_uses_up_no_state(source, taken, options):
    make = SOURCES.get(source, lambda: {"dataset": Counting()})
    loader, unbroken, resumed = (loader_of(seed=1, **options, **make()) for _ in range(3))
    state, expected = stopped(loader, taken), epochs(unbroken)
    resumed.load_state_dict(state)
    iter(resumed), iter(resumed)
    assert resumed.state_dict()["batches"] == state["batches"]
    assert epochs(resumed, 2) == ([expected[0][2:], expected[1]] if taken else expected[1:])


def test_abandoning_a_restored_epoch_warns():
    resumed = loader_of()
    resumed.load_state_dict(stopped(loader_of()))
    next(iter(resumed))
    with pytest.warns(UserWarning, match="restored epoch 0 was abandoned after 3 batches"):
        assert len(list(resumed)) == 7
    assert len(list(itertools.islice(resumed, 1))) + len(list(resumed)) == 8


class Scheduled(Made):
    def __init__(self):
        self.length, self.size, self.name, self.shape, self.calls = 4, 320, "a", (1, 1), []
        self.epoch, self.derived = 0, [0]

    def set_epoch(self, epoch):
        self.calls.append(epoch)
        self.epoch, self.derived = epoch, [epoch]

    def __getitem__(self, index):
        return self.derived[0], self.size, self.name, self.shape, tuple(self.calls)


NESTINGS = {
    "alone": lambda data: data,
    "nested": lambda data: ConcatDataset([Subset(data, [0, 1]), Subset(data, [2, 3])]),
}


@pytest.mark.parametrize("nesting", NESTINGS)
@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("workers", [0, 2])
def test_what_is_set_on_the_dataset_reaches_every_worker(new_loader, nesting, persistent, workers):
    data, pids = Scheduled(), set()
    options = {"num_workers": workers, "persistent_workers": persistent, "worker_init_fn": abs}
    loader = new_loader(NESTINGS[nesting](data), collate_fn=lambda s: (*s, os.getpid()), **options)

    def seen():
        samples, workers_pids = zip(*loader)
        pids.update(workers_pids)
        (sample,) = set(samples)
        return sample

    assert seen() == seen() == (0, 320, "a", (1, 1), ())
    loader.set_epoch(5)
    assert seen() == seen() == (5, 320, "a", (1, 1), (5,))
    data.set_epoch(8)
    data.size, data.name, data.shape = np.int64(640), "b", (2, 2)
    assert seen() == (8, 640, "b", (2, 2), (5, 8)) and (len(pids) <= 2 or not persistent)
    loader.load_state_dict(loader.state_dict())
    assert seen()[-1] == (5, 8)


@pytest.mark.parametrize("setter", ["loader", "dataset"])
def test_a_set_epoch_that_shuffles_does_so_alike_in_all_workers(setter):
    class Reshuffled(Made):
        def __init__(self):
            self.length, self.epoch, self.items = 20, 0, list(range(20))

        def set_epoch(self, epoch):
            self.epoch = epoch
            random.shuffle(self.items)

        def __getitem__(self, index):
            return self.items[index]

    data = Reshuffled()
    loader = loader_of(data, num_workers=2, persistent_workers=True)
    for epoch in range(3):
        (loader if setter == "loader" else data).set_epoch(epoch)
        samples = flat(loader)
        assert sorted(samples) == list(range(20)) and (samples == data.items or setter == "dataset")


def test_an_update_undoes_neither_the_init_function_nor_a_workers_own_counting():
    class Passes(paddle.io.IterableDataset):
        __slots__ = ["scale"]
        passes, share = 0, None

        def __iter__(self):
            self.passes += 1
            return iter([(self.share, self.passes, self.scale)])

    def narrow(worker):
        stream.share = worker

    stream = Passes()
    stream.scale = 1
    options = {"num_workers": 2, "persistent_workers": True, "sharded": True}
    loader = loader_of(ChainDataset([stream]), worker_init_fn=narrow, **options)
    list(loader)
    stream.share, stream.scale = 9, 2
    assert list(loader) == [[(0, 2, 2)], [(1, 2, 2)]]


def test_a_stream_in_persistent_workers_keeps_the_epoch_that_was_set_after_loading():
    class Shifted(Restarting):
        epoch = 0

        def set_epoch(self, epoch):
            self.epoch = epoch

        def __iter__(self):
            return ((100 * self.epoch + sample[0],) for sample in super().__iter__())

        def state_dict(self):
            return {**super().state_dict(), "epoch": self.epoch}

        def load_state_dict(self, state):
            self.skip, self.epoch = state["position"], state["epoch"]

    loader, resumed = (
        loader_of(Shifted(), num_workers=1, persistent_workers=True) for _ in range(2)
    )
    resumed.load_state_dict(stopped(loader, None))
    resumed.set_epoch(1)
    assert indices(resumed) == list(range(100, 120))


def test_what_loading_assigns_is_each_copys_own():
    class Chunks(Made):
        chunk, rows, mode = None, None, "flip"

        def load(self, chunk):
            self.chunk, self.rows = chunk, range(4 * chunk, 4 * chunk + 4)

        def __getitem__(self, index):
            if self.chunk != index // 4:
                self.load(index // 4)
            return self.rows[index % 4], self.mode

    data = Chunks(12, None)
    loader = loader_of(data, num_workers=1, persistent_workers=True)
    for mode in ("flip", "crop", None):
        data.mode = mode
        assert [sample for batch in loader for sample in batch] == [(n, mode) for n in range(12)]
        assert data[0] == (0, mode)


def test_an_iterator_that_is_kept_does_not_hold_the_epoch_back():
    loader = loader_of()
    kept = iter(loader)
    next(kept), list(loader)
    assert loader.epoch == 2
    loader.load_state_dict(stopped(loader_of()))
    next(iter(loader))
    with pytest.warns(UserWarning, match="restored epoch 0 was abandoned"):
        assert loader.epoch == 1 and len(list(loader)) == 7
