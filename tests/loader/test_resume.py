"""Repeatable and resumable runs."""

import itertools
import json
import random
import signal
from types import SimpleNamespace

import numpy as np
import paddle
import pytest
from paddle.io import BatchSampler, DistributedBatchSampler, SubsetRandomSampler

from paddle_collate import DataLoader
from support import ROOT, Made, Stream, run, script, share_of

pytestmark = pytest.mark.filterwarnings("ignore:This IterableDataset")


def draw(index):
    return index, random.random(), np.random.rand(), paddle.rand([1]).item()


def loader_of(dataset=None, **options):
    options = {"collate_fn": list, **options}
    if "batch_sampler" not in options:
        options.setdefault("batch_size", 3)
    return DataLoader(Made(20, draw) if dataset is None else dataset, **options)


def epochs(loader, count=3):
    return [list(loader) for _ in range(count)]


def indices(epoch):
    return [sample[0] for batch in epoch for sample in batch]


def test_a_seed_fixes_order_and_numbers_for_any_number_of_workers():
    runs = [
        epochs(loader_of(shuffle=True, seed=1, num_workers=workers, persistent_workers=workers > 2))
        for workers in range(4)
    ]
    assert runs[1:] == runs[:-1]
    assert len({tuple(indices(epoch)) for epoch in runs[0]}) == 3
    numbers = [n for epoch in runs[0] for batch in epoch for sample in batch for n in sample[1:]]
    assert len(set(numbers)) == len(numbers)
    assert epochs(loader_of(shuffle=True, seed=2)) != runs[0]


def test_a_seed_leaves_the_callers_generators_alone():
    def numbers(steps):
        random.seed(0), np.random.seed(0), paddle.seed(0)
        return [(draw(0), np.random.randn()) for _ in steps]

    sampler = BatchSampler(sampler=SubsetRandomSampler(range(20)), batch_size=3)
    assert numbers(loader_of(batch_sampler=sampler, seed=1)) == numbers(range(7))


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("persistent", [False, True])
def test_without_a_seed_numpys_repeats_a_run(shuffle, persistent):
    loader = loader_of(shuffle=shuffle, num_workers=2, persistent_workers=persistent)
    runs = []
    for _ in range(2):
        np.random.seed(0)
        runs.append(epochs(loader))
    assert runs[0] == runs[1]
    numbers = [n for epoch in runs[0] for batch in epoch for sample in batch for n in sample[1:]]
    assert len(set(numbers)) == len(numbers)


class Lazy:
    def __iter__(self):
        return ([np.random.randint(20), random.randrange(20)] for _ in range(7))


class Counting(paddle.io.IterableDataset):
    """Keeps its own position, and shifts its samples by its own epoch."""

    def __init__(self):
        self.state = {"epoch": 0, "position": 0}

    def __iter__(self):
        for value in share_of(range(20))[self.state["position"] :]:
            self.state["position"] += 1
            yield draw(100 * self.state["epoch"] + value)
        self.state = {"epoch": self.state["epoch"] + 1, "position": 0}

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.state = state


class Restarting(paddle.io.IterableDataset):
    """Begins anew in each epoch, unless it has just been given a state."""

    def __init__(self, length=20):
        self.length, self.position, self.skip = length, 0, 0

    def __iter__(self):
        self.position, self.skip = self.skip, 0
        for value in share_of(range(self.length))[self.position :]:
            self.position += 1
            yield draw(value)

    def state_dict(self):
        return {"position": self.position}

    def load_state_dict(self, state):
        self.skip = state["position"]


def distributed(rank=1):
    return DistributedBatchSampler(range(20), 2, num_replicas=2, rank=rank, shuffle=True)


def shuffled():
    return Stream(lambda: map(draw, np.random.permutation(20).tolist()))


SETUPS = {
    "shuffled": (lambda: {"shuffle": True}, 2, 0),
    "drop_last": (lambda: {"shuffle": True, "drop_last": True}, 0, 3),
    "unbatched": (lambda: {"batch_size": None, "dataset": Made(7, draw)}, 1, 0),
    "distributed": (lambda: {"batch_sampler": distributed()}, 0, 2),
    "lazy sampler": (lambda: {"batch_sampler": Lazy()}, 2, 0),
    "whole stream": (lambda: {"dataset": shuffled()}, 0, 2),
    "whole stream, fewer workers": (lambda: {"dataset": shuffled()}, 2, 0),
    "split stream": (lambda: {"dataset": Stream(lambda: map(draw, share_of(range(20))))}, 3, 3),
    "restarting": (lambda: {"dataset": Restarting()}, 0, 0),
    "restarting, full last batch": (lambda: {"dataset": Restarting(9)}, 0, 1),
    "restarting, one short batch": (lambda: {"dataset": Restarting(2)}, 1, 0),
    "restarting, split": (lambda: {"dataset": Restarting()}, 2, 2),
    "restarting, persistent": (lambda: {"dataset": Restarting(), "persistent_workers": True}, 2, 2),
    "own state": (lambda: {"dataset": Counting()}, 0, 0),
    "own state, split": (lambda: {"dataset": Counting()}, 2, 2),
    "own state, persistent": (lambda: {"dataset": Counting(), "persistent_workers": True}, 2, 2),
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


def stopped(loader, taken=2):
    list(itertools.islice(loader, taken))
    return loader.state_dict()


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
    loader = loader_of(Counting())
    stopped(loader)
    with pytest.raises(ValueError, match="abandoned epoch"):
        loader_of(Counting()).load_state_dict(stopped(loader, 0))
    loader_of(Counting()).load_state_dict(stopped(loader, 1))


def test_resuming_without_a_seed():
    np.random.seed(0)
    unbroken = epochs(loader_of(range(20), shuffle=True))
    np.random.seed(0)
    state = json.dumps(stopped(loader_of(range(20), shuffle=True, num_workers=2)))
    np.random.seed(1)
    resumed = loader_of(range(20), shuffle=True)
    resumed.load_state_dict(json.loads(state))
    assert epochs(resumed) == [unbroken[0][2:], *unbroken[1:]] and len(state) < 4096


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
        {**state, "version": 2},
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
        (lambda: {"dataset": Stream(lambda: share_of(range(99)))}, 2, 3),
        (lambda: {"dataset": Stream(lambda: share_of(range(99)))}, 0, 2),
        (lambda: {"dataset": Counting()}, 0, 2),
    ],
)
def test_what_cannot_be_resumed_exactly_raises(options, workers, other_workers):
    state = stopped(loader_of(seed=1, num_workers=workers, **options()), 4)
    resumed = loader_of(num_workers=other_workers, **options())
    with pytest.raises((ValueError, RuntimeError), match="cannot resume exactly"):
        resumed.load_state_dict(state)
        next(iter(resumed))


def fixture_loaders():
    stream = Stream(lambda: ({"x": np.arange(i, i + 99), "s": f"{i}"} for i in range(9)))
    return {
        "seeded": loader_of(range(20), shuffle=True, seed=1),
        "unseeded": loader_of(range(20), shuffle=True),
        "distributed": loader_of(range(20), batch_sampler=distributed(), seed=1),
        "custom sampler": loader_of(range(20), batch_sampler=Lazy(), seed=1),
        "stream": loader_of(stream, collate_fn=lambda batch: [s["s"] for s in batch]),
    }


@pytest.mark.parametrize("name", fixture_loaders())
def test_states_of_format_1_still_open(name):
    saved = json.loads((ROOT / "tests/fixtures/state_v1.json").read_text())[name]
    loader = fixture_loaders()[name]
    loader.load_state_dict(saved["state"])
    assert loader.state_dict() == saved["state"]
    assert epochs(loader, 2) == saved["then"]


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
