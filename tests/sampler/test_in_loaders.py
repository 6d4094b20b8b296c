"""LengthBatchSampler in our loader, in Paddle's, and in Model.fit."""

import itertools
import json

import numpy as np
import paddle
import pytest

from loading import epochs, loader_of, stopped
from paddle_collate import DataLoader, LengthBatchSampler
from support import Made, flat

LENGTHS = [1 + i * 7 % 23 for i in range(200)]


def sampler_of(lengths=LENGTHS, **options):
    return LengthBatchSampler(lengths, **{"budget": 64, "num_replicas": 2, "rank": 0} | options)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(("taken", "workers"), [(0, 0), (5, 2), (None, 0)])
def test_one_ranks_state_resumes_every_rank_without_loading(packed, taken, workers):
    def new_loader(rank, dataset=range(200), **options):
        return loader_of(dataset, batch_sampler=sampler_of(rank=rank, packed=packed), **options)

    loader, loaded = new_loader(0, num_workers=workers), []
    list(loader)
    state = json.dumps(stopped(loader, taken))
    resumed = new_loader(1, Made(200, lambda i: loaded.append(i) or i))
    resumed.load_state_dict(json.loads(state))
    unbroken = epochs(new_loader(1), 4)
    expected = unbroken[2:] if taken is None else [unbroken[1][taken:], unbroken[2]]
    assert epochs(resumed, 2) == expected
    assert loaded == list(itertools.chain(*expected[0], *expected[1]))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"lengths": LENGTHS[::-1]}, "lengths checksum"),
        ({"budget": 65}, "budget is 64.0 in the state but 65.0 here"),
        ({"batch_size": 9}, "batch size"),
        ({"packed": True}, "packed"),
        ({"multiple_of": 2}, "multiple of"),
        ({"shuffle": False}, "shuffle"),
        ({"seed": 1}, "sampler seed"),
        ({"sampler": range(200)}, "inner sampler"),
    ],
)
def test_a_state_from_other_lengths_or_settings_is_refused(options, words):
    state = stopped(loader_of(range(200), batch_sampler=sampler_of()))
    with pytest.raises(ValueError, match=words):
        loader_of(range(200), batch_sampler=sampler_of(**options)).load_state_dict(state)


def test_lengths_of_another_dataset_are_refused():
    with pytest.raises(ValueError, match="200 lengths, but the dataset has 201"):
        DataLoader(range(201), batch_sampler=sampler_of())


@pytest.mark.parametrize("workers", [0, 2])
def test_in_the_stock_loader(workers):
    sampler, twin = (sampler_of(num_replicas=1) for _ in range(2))
    loader = paddle.io.DataLoader(Made(200, int), batch_sampler=sampler, num_workers=workers)
    for _ in range(2):
        assert flat(loader) == flat(twin) and len(loader) == len(twin)


@pytest.mark.parametrize("cls", [DataLoader, paddle.io.DataLoader])
def test_in_model_fit(cls):
    seen, network = [], paddle.nn.Linear(1, 1)
    data = Made(200, lambda i: seen.append(i) or (np.float32([i / 200]), np.float32([1])))
    model = paddle.Model(network, *(paddle.static.InputSpec([None, 1], name=name) for name in "xy"))
    model.prepare(paddle.optimizer.SGD(0.1, network.parameters()), paddle.nn.MSELoss())
    model.fit(cls(data, batch_sampler=sampler_of(num_replicas=1)), epochs=2, verbose=0)
    assert sorted(seen) == sorted([*range(200)] * 2) and seen[:200] != seen[200:]


@pytest.mark.parametrize("by_length", [False, True])
def test_set_epoch_after_resuming_does_not_repeat_an_epoch(by_length):
    def new():
        data = list(range(40))
        sampler = (
            LengthBatchSampler([3] * 40, batch_size=4)
            if by_length
            else paddle.io.DistributedBatchSampler(data, 4, shuffle=True)
        )
        return DataLoader(data, batch_sampler=sampler, collate_fn=list)

    whole, resumed = new(), new()
    list(whole), next(epoch := iter(whole))
    resumed.load_state_dict(whole.state_dict())
    resumed.batch_sampler.set_epoch(1)
    assert [list(resumed), list(resumed)] == [list(epoch), list(whole)]
