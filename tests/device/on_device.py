"""Tests that run with the simulated device as the default one. test_device.py starts them."""

import ctypes
import os
import warnings
from typing import Annotated, TypedDict

import numpy as np
import paddle
import pytest

from paddle_collate import Collator, DataLoader, Mask, Pad, decollate_batch
from support import Made

launch = ctypes.CDLL(f"{os.environ['CUSTOM_DEVICE_ROOT']}/libsim.so").sim_launch
launch.argtypes = [ctypes.c_void_p, ctypes.c_double]
SIM = paddle.CustomPlace("Sim", 0)
WORKERS = pytest.mark.parametrize(
    "options", [{}, {"num_workers": 2}, {"num_workers": 2, "worker_type": "thread"}]
)


class Batch(TypedDict):
    x: Annotated[paddle.Tensor, Pad(-1)]
    mask: Annotated[paddle.Tensor, Mask("x")]


def step(seconds=0.01):
    launch(paddle.device.current_stream().stream_base.raw_stream, seconds)


def device_of(tensor):
    return "cpu" if tensor.place.is_cpu_place() else "Sim"


def on_the_host(samples):
    return {"x": paddle.to_tensor(np.stack([s["x"] for s in samples]), place="cpu")}


@WORKERS
@pytest.mark.parametrize("collate", [None, Collator(Batch), on_the_host])
@pytest.mark.parametrize("places", [None, "cpu"])
@pytest.mark.parametrize("size", [3, 50_000])
def test_batches_land_whole_while_the_device_is_busy(options, collate, places, size):
    data, kept = Made(40, lambda i: {"x": np.full(size, i, np.float32)}), []
    for batch in DataLoader(data, places=places, batch_size=2, collate_fn=collate, **options):
        step(0.003)
        kept.append(batch["x"])
    assert {device_of(x) for x in kept} == {places or "Sim"}
    values = np.concatenate([x.numpy() for x in kept])
    assert (values == np.arange(40)[:, None]).all()


@WORKERS
@pytest.mark.parametrize(("places", "default"), [("cpu", "Sim"), (SIM, "cpu"), (None, "Sim")])
def test_a_tensor_takes_one_copy_at_most(options, places, default, monkeypatch):
    copies, copy_to = [], paddle.Tensor._copy_to
    monkeypatch.setattr(paddle.Tensor, "_copy_to", lambda *a: copies.append(1) or copy_to(*a))
    paddle.set_device(default)
    try:
        loader = DataLoader([[1]], places=places, collate_fn=Collator(paddle.Tensor), **options)
        (batch,) = loader
    finally:
        paddle.set_device("Sim")
    assert batch.numpy().tolist() == [[1]] and len(copies) == (not isinstance(places, str))


@pytest.mark.skipif(paddle.__version__.startswith("3.0."), reason="recording an event waits there")
def test_the_loop_does_not_wait_for_the_device():
    batches = iter(DataLoader(Made(3, lambda i: np.full(50_000, i))))
    step(2)
    batch = next(batches)
    assert not paddle.device.current_stream().query() and not batch.numpy().any()


def test_a_collator_and_decollating():
    collator, kept = Collator(Batch), []
    for value in range(20):
        step()
        kept.append(collator([{"x": np.full(n, value)} for n in (20_000, 5)]))
    for value, batch in enumerate(kept):
        assert device_of(batch["x"]) == "Sim" and batch["x"].numpy()[1, 4:6].tolist() == [value, -1]
    samples = collator.decollate(kept[3])
    assert samples[1]["x"].numpy().tolist() == [3] * 5
    assert [s["y"] for s in decollate_batch({"y": paddle.to_tensor([4, 5])})] == [4, 5]
    assert decollate_batch(kept[3])[1]["mask"].numpy().sum() == 5


def test_seeds_and_resuming():
    def new_loader(workers):
        data = Made(12, lambda i: np.random.rand(20_000) + i)
        return DataLoader(data, batch_size=2, shuffle=True, seed=0, num_workers=workers)

    def rest(batches):
        kept = [(batch, step())[0] for batch in batches]
        return [batch.numpy().tolist() for batch in kept]

    before = [state.__getstate__() for state in paddle.get_rng_state()]
    whole, loader, resumed = rest(new_loader(0)), new_loader(2), new_loader(1)
    next(iter(loader))
    resumed.load_state_dict(loader.state_dict())
    assert rest(resumed) == whole[1:]
    assert [state.__getstate__() for state in paddle.get_rng_state()] == before


def test_warnings_that_are_shown_once_stay_so():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for _ in DataLoader(range(5)):
            warnings.warn("once", stacklevel=1)
    assert len(caught) == 1
