"""Free workers, threads, `rng()` and `stats`."""

import io
import itertools
import json
import mmap
import multiprocessing
import threading
import time
import weakref

import numpy as np
import paddle
import pytest

from loading import Counting, Restarting, epochs, indices
from paddle_collate import DataLoader, rng
from paddle_collate._loader.executors import scheduler
from support import Made, Stream, eventually, flat, resources


def late_first(count, until, size=1):
    """Sample 0 comes only once `until` others have been read, and a little longer."""
    read = multiprocessing.Value("i")

    def make(index):
        if index:
            with read.get_lock():
                read.value += 1
        else:
            eventually(lambda: read.value >= until)
            time.sleep(0.3)
            index = -read.value
        return np.full(size, index)

    return Made(count, make)


@pytest.mark.parametrize("options", [{}, {"worker_init_fn": abs, "seed": 0}])
def test_the_others_go_on_while_a_batch_is_late(new_loader, options):
    loader = new_loader(late_first(300, 254), num_workers=2, **options)
    batches = iter(loader)
    # 128 batches a worker, of which the late one's worker holds two.
    assert next(batches).item() == -254 and loader.state_dict()["batches"] == 1
    assert np.ravel(flat(batches)).tolist() == list(range(1, 300))


def test_they_stop_at_a_bound_in_bytes(new_loader, monkeypatch):
    monkeypatch.setattr(scheduler, "AHEAD_BYTES", 8_500_000)
    batches = iter(new_loader(late_first(200, 8, 100_000), num_workers=2))
    assert next(batches)[0, 0].item() == -8


def test_with_an_init_function_and_no_seed_workers_keep_their_turns(new_loader):
    own = threading.local()

    def read(index):
        time.sleep(0.05 * (index % 7 == 0))
        return own.worker

    loader = new_loader(
        Made(30, read), num_workers=3, worker_init_fn=lambda n: setattr(own, "worker", n)
    )
    assert flat(loader) == [0, 1, 2] * 10


def test_without_a_seed_numbers_do_not_depend_on_who_was_late():
    def run(late):
        np.random.seed(0)
        data = Made(
            40, lambda i: time.sleep(0.2 * (i == late)) or np.random.rand() + rng().random()
        )
        return flat(DataLoader(data, num_workers=2))

    assert run(0) == run(1)


def test_nor_does_a_sampler_that_shares_its_generator_with_the_step(new_loader):
    class Lazy:
        def __iter__(self):
            return ([np.random.randint(1, 9) * (n != 1)] for n in range(150))

    def run(delay):
        np.random.seed(0)
        data = Made(9, lambda i: time.sleep(delay * (i == 0)) or i)
        return [
            (b.item(), np.random.rand())
            for b in new_loader(data, batch_sampler=Lazy(), num_workers=2)
        ]

    assert run(0) == run(0.002) == run(0.4)  # the last is late until the window is full


def noisy(**options):
    data = Made(20, lambda i: (i, rng().random()))
    return DataLoader(
        data, batch_size=3, shuffle=True, collate_fn=lambda s: [*s, (-1, rng().random())], **options
    )


@pytest.mark.parametrize("persistent", [False, True])
def test_rng_and_resuming_are_exact_with_any_workers(persistent):
    expected = epochs(noisy(seed=1))
    numbers = [sample[1] for epoch in expected for batch in epoch for sample in batch]
    assert len(set(numbers)) == len(numbers)
    for kind in ("process", "thread"):
        options = {"num_workers": 3, "worker_type": kind, "persistent_workers": persistent}
        loader, resumed = noisy(seed=1, **options), noisy(**options)
        assert [list(loader), list(itertools.islice(loader, 2))] == [expected[0], expected[1][:2]]
        resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
        assert epochs(resumed, 2) == [expected[1][2:], expected[2]] and list(loader) == expected[2]


def test_without_a_seed_rng_follows_numpy_and_outside_a_loader_nothing():
    def numbers():
        return flat(DataLoader(Made(3, lambda _: rng().random())))

    np.random.seed(0)
    first, second, outside = numbers(), numbers(), rng().random()
    np.random.seed(0)
    assert numbers() == first != second == numbers() and rng().random() != outside


def test_threads_share_the_dataset_and_leave_the_global_generators_alone():
    lock, seen = threading.Lock(), []
    np.random.seed(0)
    loader = DataLoader(
        Made(9, seen.append), collate_fn=lambda _: lock, num_workers=2, worker_type="thread", seed=1
    )
    assert list(loader) == [lock] * 9 and sorted(seen) == list(range(9))
    assert np.random.rand() == np.random.RandomState(0).rand()
    with pytest.raises(ValueError, match="worker_type"):
        DataLoader(Stream(list), num_workers=2, worker_type="thread", sharded=True)


def test_a_thread_that_exits_is_an_error():
    with pytest.raises(RuntimeError, match="exited while loading dataset index 0"):
        list(DataLoader(Made(2, lambda _: exit(0)), num_workers=1, worker_type="thread"))


@pytest.mark.parametrize("stream", [Counting, Restarting])
@pytest.mark.parametrize("taken", [0, 2, None])
def test_a_stream_in_a_thread_resumes(stream, taken):
    loader, resumed = (
        DataLoader(
            stream(),
            batch_size=3,
            collate_fn=lambda s: indices([s]),
            num_workers=1,
            worker_type="thread",
        )
        for _ in range(2)
    )
    list(loader)
    batches = iter(loader)
    list(itertools.islice(batches, taken))
    resumed.load_state_dict(loader.state_dict(), verify=False)  # threads' draws are unseeded
    expected = [list(batches), list(loader), list(loader)]
    assert epochs(resumed, 2) == (expected[1:] if taken is None else expected[:2])


def test_processes_start_while_threads_hold_the_datasets_lock():
    lock = threading.Lock()

    def read(index):
        with lock:
            time.sleep(0.02)
            return index

    threads = iter(DataLoader(Made(99, read), num_workers=2, worker_type="thread"))
    next(threads)
    assert flat(DataLoader(Made(4, read), num_workers=2, timeout=30)) == [0, 1, 2, 3]


@pytest.mark.parametrize("workers", [0, 2])
def test_stats_are_of_the_latest_epoch(new_loader, workers):
    loader = new_loader(range(9), batch_size=2, num_workers=workers)
    assert (loader.stats.batches, loader.stats.waited, loader.stats.failed) == (0, 0, [])
    for _ in range(2):
        assert [loader.stats.batches for _ in loader] == [1, 2, 3, 4, 5]
        assert 0 < loader.stats.waited < loader.stats.elapsed


@pytest.mark.parametrize("mid_epoch", [False, True])
def test_an_owner_whose_method_collates_is_freed(new_loader, mid_epoch):
    class Owner:
        def __init__(self):
            options = {"num_workers": 2, "persistent_workers": True}
            self.batches = iter(new_loader(range(9), collate_fn=self.collate, **options))

        def collate(self, samples):
            return samples

    before, owner = resources(), Owner()
    assert next(owner.batches) == [0] and (mid_epoch or len(list(owner.batches)) == 8)
    alive = weakref.ref(owner)
    del owner
    eventually(lambda: resources() == before and alive() is None)


@pytest.mark.parametrize(
    "make",
    [
        lambda _: pytest.importorskip("PIL.Image").new("RGB", (500, 400)),
        lambda _: [np.zeros(40) for _ in range(2500)],
        lambda _: io.BytesIO(bytearray(800_000)),
        lambda _: mmap.mmap(-1, 800_000),
    ],
)
def test_threads_keep_the_bound_whatever_holds_the_bytes(make, monkeypatch):
    monkeypatch.setattr(scheduler, "AHEAD_BYTES", 8_500_000)
    late = late_first(200, 8)
    data = Made(200, lambda i: (late[i], make(i)))
    loader = DataLoader(data, collate_fn=list, num_workers=2, worker_type="thread")
    assert next(iter(loader))[0][0] == -8


@pytest.mark.parametrize("first", [0, 20])
@pytest.mark.parametrize("make", [np.zeros, lambda size: paddle.zeros([size])])
def test_threads_and_a_function_that_refills_one_buffer(first, make):
    buffer = make(2)

    def refill(samples):
        out = buffer if samples[0] >= first else np.zeros(2)
        for position, sample in enumerate(samples):
            out[position] = sample
            time.sleep(0.001)
        return out

    loader = DataLoader(
        range(200), batch_size=2, collate_fn=refill, num_workers=4, worker_type="thread"
    )
    assert flat(list(loader)) == list(range(200))


def test_threads_collate_at_once_if_the_function_keeps_nothing():
    together = threading.Barrier(2, timeout=60)
    data = [np.full(1, i) for i in range(4)]

    def collate(samples):
        if samples[0] >= 2:
            together.wait()
        return samples[0]

    options = {"num_workers": 2, "worker_type": "thread", "worker_init_fn": abs}
    assert flat(DataLoader(data, collate_fn=collate, **options)) == [0, 1, 2, 3]
