"""Large outputs reuse memory, but never any that something can still reach."""

import multiprocessing
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import numpy as np
import paddle
import pytest
from numpy.typing import NDArray

from paddle_collate import Collator, Concat, Pad, _memory, default_collate_fn
from support import refusal, run, script


def large(value, size=100_000):
    return default_collate_fn([np.full(size, value, np.float32)] * 4)


@pytest.fixture(autouse=True)
def empty_pool(monkeypatch):
    monkeypatch.setattr(_memory, "_pool", _memory.Pool())


def test_memory_is_reused_once_nothing_reaches_it():
    for value in range(5):
        large(value)
    assert len(_memory._pool.blocks) == 1


@pytest.mark.parametrize(
    "hold",
    [
        lambda batch: batch,
        lambda batch: batch[1:].T[5],
        lambda batch: memoryview(batch[0]),
        lambda batch: paddle.from_dlpack(batch)[1:],
        lambda batch: Collator(paddle.Tensor)(list(batch))[1:],
    ],
)
def test_whatever_reaches_a_batch_keeps_it(hold):
    held = hold(large(7))
    for value in range(3):
        large(value)
    assert (np.asarray(held) == 7).all()


def test_the_autograd_graph_keeps_its_batch():
    weight = paddle.to_tensor(1.0, stop_gradient=False)
    loss = (Collator(paddle.Tensor)([np.ones(100_000, np.float32)]) * weight).sum()
    large(0, 25_000)
    loss.backward()
    assert weight.grad.item() == 100_000


def test_the_pool_is_bounded_and_forgets():
    pool = _memory.Pool(limit=1 << 20)
    held = [pool.take(300_000) for _ in range(10)]
    assert len({id(data) for data in held}) == 10
    assert sum(block.size for block in pool.blocks) <= 1 << 20
    assert pool.take(2 << 20) is None
    for _ in range(_memory.POOL_PATIENCE + 10):
        pool.take(70_000)
    assert len(pool.blocks) == 1


def stays_intact(value):
    return all((large(value) == value).all() for _ in range(100))


def test_threads_and_forks_do_not_share_blocks():
    held = large(-1)
    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(stays_intact, range(4)))
    child = multiprocessing.get_context("fork").Process(target=large, args=(3,))
    with _memory._pool._lock:
        child.start()
    child.join()
    assert child.exitcode == 0 and (held == -1).all()


FLOAT32 = NDArray[np.float32]


@pytest.mark.parametrize(
    ("collate", "make"),
    [
        (default_collate_fn, lambda i: np.ones((3, 224, 224), np.float32)),
        (default_collate_fn, lambda i: np.ones(100_000, np.float64 if i else np.int64)),
        (Collator(FLOAT32), lambda i: np.ones(200_000)),
        (Collator(NDArray[np.int64]), lambda i: [i] * 10_000),
        (Collator(Annotated[FLOAT32, Pad()]), lambda i: np.ones(100_000 + i, np.float32)),
        (Collator(Annotated[FLOAT32, Pad(axis=(0, 1))]), lambda i: np.ones((300 + i, 400), "u1")),
        (Collator(Annotated[NDArray[np.int64], Pad()]), lambda i: [i] * (10_000 + i)),
        (Collator(Annotated[NDArray[np.int32], Concat()]), lambda i: np.arange(200_000 + i)),
    ],
)
def test_peak_memory_is_the_output_and_a_tenth(collate, make):
    samples = [make(i) for i in range(64)]
    tracemalloc.start()
    batch = collate(samples)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert batch.nbytes <= peak <= 1.1 * batch.nbytes


@pytest.mark.parametrize("position", [0, 15])
def test_a_copy_shared_with_a_thread_checks_both_ends(position):
    samples = [np.full(300_000, i, np.float64) for i in range(16)]
    for _ in range(5):
        assert (default_collate_fn(samples)[:, -1] == np.arange(16)).all()
    samples[position] = np.full(300_000, 1e300)
    assert refusal(Collator(FLOAT32), samples).sample == position
    samples[position] = np.ones((300_000, 1))
    assert refusal(default_collate_fn, samples).sample == position


@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64", "complex64"])
def test_a_large_batch_of_tensors_is_not_overwritten_by_the_next(dtype):
    def batch(first):
        return default_collate_fn(
            [paddle.to_tensor(np.full(1 << 19, first + n, dtype)) for n in range(3)]
        )

    batches = [batch(first) for first in (0, 3, 6)]
    assert {each.numpy().dtype.name for each in batches} == {dtype}
    assert np.concatenate([each.numpy()[:, -1] for each in batches]).tolist() == list(range(9))


def test_a_large_batch_of_tensors_keeps_gradients_and_refusals():
    plain, learnt = paddle.ones([1 << 20]), paddle.ones([1 << 20])
    learnt.stop_gradient = False
    assert default_collate_fn([plain, plain]).stop_gradient
    (3 * default_collate_fn([plain, learnt])).sum().backward()
    assert float(learnt.grad.mean()) == 3
    assert default_collate_fn([plain, plain.astype("float64")]).dtype == paddle.float64
    with pytest.raises(ValueError, match="sample 2 has shape"):
        default_collate_fn([plain, plain, plain[1:]])


def test_a_large_batch_of_tensors_in_a_static_graph(tmp_path):
    source = """
        import numpy as np, paddle
        from paddle_collate import default_collate_fn

        tensors = [paddle.ones([1 << 20])] * 2
        paddle.enable_static()
        print(np.array(default_collate_fn(tensors)).sum())
    """
    assert float(run(script(tmp_path, source)).stdout) == 2 << 20
