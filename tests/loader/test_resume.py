"""Repeatable and resumable runs."""

import itertools
import json
import random
import signal
from types import SimpleNamespace

import numpy as np
import paddle
import pytest
from paddle.io import BatchSampler, SubsetRandomSampler

from loading import (
    Counting,
    InPlace,
    Lazy,
    Restarting,
    distributed,
    draw,
    epochs,
    firsts,
    indices,
    loader_of,
    stopped,
)
from support import Made, Stream, run, script, share_of

pytestmark = pytest.mark.filterwarnings("ignore:This IterableDataset")


def shuffled():
    return Stream(lambda: map(draw, np.random.permutation(20).tolist()))


def split(stream, **options):
    return {"dataset": stream, "sharded": True, "reseed": True, **options}


class PrivateGenerator:
    def __init__(self):
        self.generator = np.random.default_rng(0)

    def __iter__(self):
        return iter(self.generator.permutation(20).reshape(5, 4))


SETUPS = {
    "shuffled": (lambda: {"shuffle": True}, 2, 0),
    "drop_last": (lambda: {"shuffle": True, "drop_last": True}, 0, 3),
    "unbatched": (lambda: {"batch_size": None, "dataset": Made(7, draw)}, 1, 0),
    "distributed": (lambda: {"batch_sampler": distributed()}, 0, 2),
    "lazy sampler": (lambda: {"batch_sampler": Lazy()}, 2, 0),
    "whole stream": (lambda: {"dataset": shuffled()}, 0, 2),
    "whole stream, fewer workers": (lambda: {"dataset": shuffled()}, 2, 0),
    "split stream": (lambda: split(Stream(lambda: map(draw, share_of(range(20))))), 3, 3),
    "in place": (lambda: {"batch_sampler": InPlace()}, 0, 2),
    "private generator": (lambda: {"batch_sampler": PrivateGenerator()}, 2, 0),
    "restarting": (lambda: {"dataset": Restarting()}, 0, 0),
    "restarting, full last batch": (lambda: {"dataset": Restarting(9)}, 0, 1),
    "restarting, one short batch": (lambda: {"dataset": Restarting(2)}, 1, 0),
    "restarting, split": (lambda: split(Restarting()), 2, 2),
    "restarting, persistent": (lambda: split(Restarting(), persistent_workers=True), 2, 2),
    "own state": (lambda: {"dataset": Counting()}, 0, 0),
    "own state, split": (lambda: split(Counting()), 2, 2),
    "own state, persistent": (lambda: split(Counting(), persistent_workers=True), 2, 2),
}


@pytest.mark.parametrize("setup", SETUPS)
def test_resuming_from_every_point_matches_an_unbroken_run(setup):
    options, workers, other_workers = SETUPS[setup]
    loader = loader_of(seed=5, num_workers=workers, **options())
    states, unbroken = [(loader.state_dict(), 0, 0)], []
    for epoch in range(3):
        unbroken.append([])
        batches = iter(loader)
        states.append((loader.state_dict(), epoch, 0))
        for batch in batches:
            unbroken[-1].append(batch)
            if epoch == 1:
                states.append((loader.state_dict(), epoch, len(unbroken[-1])))
        if epoch < 2:
            states.append((loader.state_dict(), epoch + 1, 0))
    for state, epoch, taken in states:
        resumed = loader_of(num_workers=other_workers, **options())
        resumed.load_state_dict(json.loads(json.dumps(state)))
        assert epochs(resumed, 3 - epoch) == [unbroken[epoch][taken:], *unbroken[epoch + 1 :]]


def test_resuming_twice_in_one_epoch():
    loaders = [loader_of(shuffle=True, seed=1) for _ in range(4)]
    loaders[1].load_state_dict(stopped(loaders[0]))
    loaders[2].load_state_dict(stopped(loaders[1]))
    assert list(loaders[2]) == list(loaders[3])[4:]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_streams_own_state_is_saved_before_its_first_batch(workers):
    stream = Counting()
    stream.state["position"] = 17
    resumed = loader_of(Counting(), num_workers=workers)
    resumed.load_state_dict(loader_of(stream, num_workers=workers).state_dict())
    assert indices(resumed) == [17, 18, 19]


def test_a_streams_position_is_unknown_just_after_an_abandoned_epoch():
    options = split(Counting(), num_workers=2, persistent_workers=True, seed=0)
    loader = loader_of(**options)
    stopped(loader)
    with pytest.raises(ValueError, match="abandoned epoch"):
        loader_of(**options).load_state_dict(stopped(loader, 1))


@pytest.mark.parametrize("taken", [1, 2])
@pytest.mark.filterwarnings("ignore:The stream resumes by its own state")
def test_a_stream_resumes_after_an_abandoned_epoch(taken):
    loader, resumed = (loader_of(Counting(), collate_fn=firsts, seed=0) for _ in range(2))
    stopped(loader)
    resumed.load_state_dict(stopped(loader, taken))
    assert next(iter(resumed))[0] == 6 + 3 * taken


class ByPython:
    def __iter__(self):
        return iter([index] for index in random.sample(range(20), 20))


UNSEEDED = {
    "shuffled": lambda: {"shuffle": True},
    "subset": lambda: {
        "batch_sampler": BatchSampler(None, SubsetRandomSampler(range(20)), False, 3)
    },
    "python": lambda: {"batch_sampler": ByPython()},
    "lazy": lambda: {"batch_sampler": Lazy()},
    "in place": lambda: {"batch_sampler": InPlace()},
}


@pytest.mark.parametrize("setup", UNSEEDED)
@pytest.mark.parametrize("taken", [0, 2])
def test_resuming_without_a_seed_is_exact_and_spares_the_users_generators(setup, taken):
    loader = loader_of(range(20), **UNSEEDED[setup]())
    epochs(loader, 2)
    batches = iter(loader)
    list(itertools.islice(batches, taken))
    state, rest = json.dumps(loader.state_dict()), list(batches)

    def numbers_after(action):
        random.seed(1), np.random.seed(1), paddle.seed(1)
        return action(), draw(0)

    resumed = loader_of(range(20), **UNSEEDED[setup]())
    result = numbers_after(lambda: resumed.load_state_dict(json.loads(state)) or list(resumed))
    assert result == numbers_after(lambda: rest) and len(state) < 16_000


def test_with_numpy_restored_an_unseeded_run_goes_on_as_if_unbroken():
    def train(loader):
        return [(batch, np.random.rand()) for _ in range(3) for batch in loader]

    loader = loader_of(range(20), shuffle=True)
    batches = iter(loader)
    next(batches), np.random.rand()
    state, numpy = loader.state_dict(), np.random.get_state()
    unbroken = [(batch, np.random.rand()) for batch in batches] + train(loader)
    resumed = loader_of(range(20), shuffle=True)
    np.random.set_state(numpy)
    resumed.load_state_dict(state)
    assert train(resumed) == unbroken[:20]


@pytest.mark.parametrize("sampler", [lambda: BatchSampler(range(20), batch_size=2), distributed])
def test_other_accumulation_steps_are_refused(sampler):
    state, other = stopped(loader_of(batch_sampler=sampler())), sampler()
    other._acc_steps = 2
    with pytest.raises(ValueError, match="accumulation steps is 1 in the state but 2 here"):
        loader_of(batch_sampler=other).load_state_dict(state)


@pytest.mark.parametrize(
    "options", [lambda: {"shuffle": True}, lambda: {"batch_sampler": distributed()}]
)
def test_skipped_samples_are_not_loaded(options):
    loaded = []
    resumed = loader_of(Made(20, lambda i: loaded.append(i) or (i,)), **options())
    resumed.load_state_dict(stopped(loader_of(seed=1, **options())))
    assert indices(resumed) == loaded


def test_ranks_draw_their_own_numbers_and_one_ranks_state_serves_all():
    ranks = [list(loader_of(batch_sampler=distributed(rank), seed=1)) for rank in (0, 1)]
    assert ranks[0][0][0][1:] != ranks[1][0][0][1:]
    resumed = loader_of(batch_sampler=distributed(1))
    resumed.load_state_dict(stopped(loader_of(batch_sampler=distributed(0), seed=1)))
    assert list(resumed) == ranks[1][2:]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"dataset": range(21)}, "dataset length is 20 in the state but 21 here"),
        ({"batch_size": 4}, "batch size is 3 in the state but 4 here"),
        ({"shuffle": True}, "shuffle"),
        ({"dataset": Stream(list)}, "stream"),
    ],
)
def test_a_state_of_another_loader_is_refused(options, words):
    with pytest.raises(ValueError, match=words):
        loader_of(**options).load_state_dict(stopped(loader_of()))


def test_damaged_and_newer_states_are_refused():
    state = stopped(loader_of())
    for wrong in (
        {},
        None,
        {**state, "version": 99},
        {**state, "seed": "3"},
        {**state, "finished": "no"},
        {**state, "order": None},
        {**state, "batches": -1},
        {**state, "batches": 99},
    ):
        with pytest.raises(ValueError, match="state"):
            loader_of().load_state_dict(wrong)


def unrepeatable():
    return np.random.default_rng().permutation(1000).tolist()


class Unrepeatable:
    def __iter__(self):
        return ([index] for index in unrepeatable())


@pytest.mark.parametrize(
    ("options", "workers", "other_workers"),
    [
        (lambda: {"dataset": Stream(unrepeatable)}, 0, 0),
        (lambda: {"dataset": Stream(lambda: (SimpleNamespace(x=i) for i in unrepeatable()))}, 0, 0),
        (lambda: {"dataset": Stream(lambda: ([1, i] + [0] * 510 for i in unrepeatable()))}, 0, 0),
        (lambda: {"dataset": range(1000), "batch_sampler": Unrepeatable()}, 0, 0),
        (lambda: split(Stream(lambda: share_of(range(99)))), 2, 3),
        (lambda: split(Stream(lambda: share_of(range(99)))), 0, 2),
        (lambda: split(Counting()), 0, 2),
    ],
)
def test_what_cannot_be_resumed_exactly_raises(options, workers, other_workers):
    state = stopped(loader_of(seed=1, num_workers=workers, **options()), 4)
    resumed = loader_of(num_workers=other_workers, **options())
    with pytest.raises((ValueError, RuntimeError), match="cannot resume exactly"):
        resumed.load_state_dict(state)
        next(iter(resumed))


def test_a_killed_training_run_is_finished_by_a_new_process(tmp_path):
    source = """
        import os, signal, sys
        import numpy as np, paddle
        from paddle_collate import DataLoader

        class Noisy:
            def __len__(self):
                return 40

            def __getitem__(self, index):
                return np.float32([index / 40 + np.random.rand()]), np.float32([index])

        path, workers, last_step = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
        paddle.seed(0)
        model = paddle.nn.Linear(1, 1)
        optimizer = paddle.optimizer.SGD(0.01, model.parameters())
        loader = DataLoader(Noisy(), batch_size=4, shuffle=True, seed=3, num_workers=workers)
        step = 0
        if os.path.exists(path):
            saved = paddle.load(path)
            model.set_state_dict(saved["model"])
            loader.load_state_dict(saved["loader"])
            step = saved["step"]
        while step < 30:
            for x, y in loader:
                ((model(x) - y) ** 2).mean().backward()
                optimizer.step()
                optimizer.clear_grad()
                step += 1
                if step == last_step:
                    state = {"model": model.state_dict(), "loader": loader.state_dict()}
                    paddle.save(state | {"step": step}, path)
                    os.kill(os.getpid(), signal.SIGKILL)
        print(step, model.weight.item(), model.bias.item())
    """
    command = [*script(tmp_path, source), tmp_path / "checkpoint"]
    unbroken = run([*command, 2, -1]).stdout
    run([*command, 2, 13], status=-signal.SIGKILL)
    assert run([*command, 1, -1]).stdout == unbroken and unbroken.startswith("30 ")
