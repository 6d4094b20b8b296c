"""Batches never change, and workers, threads, descriptors and memory do not pile up."""

import itertools
import multiprocessing
import os
from typing import Annotated

import numpy as np
import pytest

from paddle_collate import Collator, DataLoader, Using, default_collate_fn
from paddle_collate._loader.executors.processes import transport
from support import Made, Stream, linux_only, resources, run, script, share_of, shared_blocks

pytestmark = linux_only
WORKERS = pytest.mark.parametrize("workers", [0, 2])


def images(count):
    return Made(count, lambda i: np.full(20_000, i, np.float32))


def firsts(batches):
    return [int(row[0]) for batch in batches for row in np.asarray(batch)]


@pytest.mark.parametrize("stream", [False, True])
def test_persistent_workers_give_every_sample_every_epoch(stream):
    data = Stream(lambda: map(images(0).make, share_of(range(11)))) if stream else images(11)
    options = {"num_workers": 2, "persistent_workers": True, "sharded": stream or None}
    loader = DataLoader(data, batch_size=2, **options)
    children = set()
    for taken in (None, 1, 0, None, 3, None):
        values = firsts(itertools.islice(loader, taken))
        assert taken is not None or sorted(values) == list(range(11))
        children |= {child.pid for child in multiprocessing.active_children()}
    assert len(children) == 2
    del loader
    assert not multiprocessing.active_children()


@WORKERS
@pytest.mark.parametrize("persistent", [False, True])
def test_breaks_leave_nothing_and_live_iterators_are_independent(new_loader, workers, persistent):
    before = resources(), shared_blocks()
    loader = new_loader(images(20), num_workers=workers, persistent_workers=persistent)
    for _ in range(10):
        next(iter(loader))
    if not persistent:
        assert resources() == before[0]
    assert firsts(itertools.chain(*zip(loader, loader))) == sorted([*range(20)] * 2)
    del loader
    assert (resources(), shared_blocks()) == before


@WORKERS
@pytest.mark.parametrize("as_tensors", [False, True])
@pytest.mark.parametrize("keep", [lambda batch: batch, lambda batch: batch[:, 5:7]])
def test_kept_batches_never_change(new_loader, workers, as_tensors, keep):
    before = resources()
    loader = new_loader(images(700), num_workers=workers, as_tensors=as_tensors)
    kept = [keep(batch) for _ in range(2) for batch in loader]
    assert firsts(kept) == [*range(700)] * 2
    assert resources() == before


def test_beyond_the_mapping_limit_batches_are_copied(monkeypatch):
    monkeypatch.setattr(transport, "_MAX_MAPPED", 10)
    kept = list(DataLoader(images(100), num_workers=2))
    assert firsts(kept) == list(range(100)) and shared_blocks() < 20


@WORKERS
@pytest.mark.parametrize("make", [np.array, default_collate_fn])
@pytest.mark.parametrize("size", [10, 100_000])
def test_a_function_that_refills_one_buffer(workers, make, size):
    buffer = {}

    def refill(samples):
        buffer.setdefault("x", make([np.zeros(size)]))[:] = samples[0]
        return buffer

    kept = list(DataLoader(range(30), collate_fn=refill, num_workers=workers))
    assert firsts(batch["x"] for batch in kept) == list(range(30))


def test_a_refilled_buffer_inside_a_collator():
    buffer = np.zeros((1, 1))
    refill = Using(lambda samples: np.add(samples, 0, out=buffer))
    loader = DataLoader(range(30), collate_fn=Collator(Annotated[np.ndarray, refill]))
    assert firsts(list(loader)) == list(range(30))


def test_shared_memory_is_given_back_after_an_epoch_that_was_kept():
    before = shared_blocks()
    loader = DataLoader(images(100), num_workers=2)
    kept = list(loader)
    assert shared_blocks() - before == 100
    del kept
    assert shared_blocks() - before <= 16


def test_writing_to_a_tensor_does_not_reach_the_dataset():
    data = [np.zeros(3, np.float32)]
    for tensor in DataLoader(data, batch_size=None):
        tensor[0] = 1
    assert not data[0].any()


def test_a_forked_child_keeps_its_batch():
    batches = iter(DataLoader(images(50), num_workers=1, as_tensors=False))
    held = [next(batches)]
    context = multiprocessing.get_context("fork")
    go = context.Event()
    child = context.Process(target=lambda: go.wait() and os._exit(int(held[0].any())))
    child.start()
    held.clear()
    assert firsts(batches) == list(range(1, 50))
    go.set()
    child.join()
    assert child.exitcode == 0


@pytest.mark.parametrize("loader_is_gone", [False, True])
def test_writes_do_not_cross_a_fork(loader_is_gone):
    batches = iter(DataLoader(images(5), num_workers=1, as_tensors=False))
    batch = next(batches)
    batch[0, 0] = 3
    if loader_is_gone:
        del batches
    context = multiprocessing.get_context("fork")
    go = context.Event()

    def write():
        go.wait()
        seen, batch[:] = batch[0, :2].tolist(), 7
        os._exit(seen != [3, 0])

    child = context.Process(target=write)
    child.start()
    batch[0, 1] = 4
    go.set()
    child.join()
    assert child.exitcode == 0 and batch[0, :3].tolist() == [3, 4, 0]


@pytest.mark.parametrize(("persistent", "epochs"), [(True, 200), (False, 20)])
def test_shared_memory_stays_within_the_batches_in_flight(persistent, epochs):
    before = shared_blocks()
    data = Made(16, lambda i: np.ones(np.random.randint(20_000, 30_000), np.float32))
    loader = DataLoader(data, num_workers=2, persistent_workers=persistent)
    for _ in range(epochs):
        for _ in loader:
            pass
        assert 0 < shared_blocks() - before <= 40  # one worker may run far ahead of the other


def test_a_default_batch_is_collated_straight_into_shared_memory(monkeypatch):
    monkeypatch.setattr(transport.Sender, "_copy", None)
    data = Made(8, lambda i: np.full(100_000, i))
    assert firsts(DataLoader(data, batch_size=2, num_workers=2)) == list(range(8))


def test_huge_index_lists_and_huge_piped_results_do_not_deadlock():
    options = {"batch_size": 100_000, "shuffle": True, "use_shared_memory": False}
    loader = DataLoader(range(600_000), num_workers=1, **options)
    assert sum(int(batch.sum()) for batch in loader) == sum(range(600_000))


@pytest.mark.parametrize(
    "limit", ["resource.RLIMIT_FSIZE, (4096, 4096)", "resource.RLIMIT_NOFILE, (48, 48)"]
)
def test_it_works_without_shared_memory_and_with_few_descriptors(limit, tmp_path):
    source = f"""
        import resource
        import numpy as np
        from paddle_collate import DataLoader

        resource.setrlimit({limit})
        kept = list(DataLoader([np.full(50_000, i) for i in range(200)], num_workers=2))
        print([int(batch[0, -1]) for batch in kept] == list(range(200)))
    """
    assert run(script(tmp_path, source)).stdout.strip() == "True"


def test_many_workers_without_privileges_fall_back_on_the_pipe(tmp_path):
    source = """
        import os, resource, time
        import numpy as np
        from paddle_collate import DataLoader

        data = [[np.full(10_000, i)] * 30 for i in range(96)]
        list(DataLoader(data[:1], num_workers=1))  # imports all that is needed
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
        if not os.geteuid():
            os.setuid(65534)  # root's descriptors in flight have no limit
        batches = iter(DataLoader(data, num_workers=32, timeout=100, as_tensors=False))
        time.sleep(2)  # they pile up meanwhile
        print([int(batch[-1][0, -1]) for batch in batches] == list(range(96)))
    """
    assert run(script(tmp_path, source)).stdout.strip() == "True"


def test_shared_memory_does_not_need_os_memfd_create(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    before = shared_blocks()
    kept = list(DataLoader(images(3), num_workers=1))
    assert firsts(kept) == [0, 1, 2] and shared_blocks() - before == 3
