"""The states that released versions have stored, each with the batches that it then gave."""

import itertools
import json
import random

import numpy as np
import paddle
import pytest

from loading import (
    Counting,
    InPlace,
    Lazy,
    Restarting,
    as_rank,
    distributed,
    draw,
    epochs,
    firsts,
    hugging_face,
    loader_of,
    through_json,
    xs,
)
from paddle_collate import LengthBatchSampler, MixSampler
from support import ROOT, Made, Stream, datasets_shuffles_by_shards, share_of

pytestmark = pytest.mark.filterwarnings("ignore:This IterableDataset", "ignore:The stream resumes")


def fixture_loaders():
    stream = Stream(lambda: ({"x": np.arange(i, i + 99), "s": f"{i}"} for i in range(9)))
    shares = Stream(lambda: map(draw, share_of(range(20))))
    return {
        "seeded": loader_of(range(20), shuffle=True, seed=1),
        "unseeded": loader_of(range(20), shuffle=True),
        "distributed": loader_of(range(20), batch_sampler=distributed(), seed=1),
        "custom sampler": loader_of(range(20), batch_sampler=Lazy(), seed=1),
        "in place": loader_of(range(20), batch_sampler=InPlace()),
        "stream": loader_of(stream, collate_fn=lambda batch: [s["s"] for s in batch]),
        "split stream": loader_of(shares, num_workers=2, seed=1, collate_fn=firsts),
        "own state": loader_of(Counting(), collate_fn=firsts),
        "own state, ended": loader_of(Counting(), collate_fn=firsts),
        "own state, split": loader_of(Counting(), num_workers=2, collate_fn=firsts),
    }


@pytest.mark.parametrize("name", fixture_loaders())
@pytest.mark.parametrize("saved_again", [False, True])
def test_states_of_format_1_still_open(name, saved_again):
    saved = json.loads((ROOT / "tests/fixtures/state_v1.json").read_text())[name]
    loader = fixture_loaders()[name]
    loader.load_state_dict(saved["state"])
    if saved_again:
        state, loader = json.dumps(loader.state_dict()), fixture_loaders()[name]
        loader.load_state_dict(json.loads(state))
    exact = 1 if name == "unseeded" else 2  # its later epochs are np.random's
    assert epochs(loader, exact) == saved["then"][:exact]


def fixture_loaders_of_format_2():
    lengths = [1 + i * 7 % 11 for i in range(20)]
    by_length = {
        "by length": LengthBatchSampler(lengths, budget=24),
        "packed": LengthBatchSampler(lengths, budget=24, packed=True),
        "by size, second rank": LengthBatchSampler(
            list(zip(lengths, reversed(lengths))), batch_size=3, num_replicas=2, rank=1
        ),
    }
    loaders = {name: loader_of(range(20), batch_sampler=s) for name, s in by_length.items()}
    return fixture_loaders() | loaders


@pytest.mark.parametrize("name", fixture_loaders_of_format_2())
def test_states_of_format_2_still_open(name):
    saved = json.loads((ROOT / "tests/fixtures/state_v2.json").read_text())[name]
    loader = fixture_loaders_of_format_2()[name]
    loader.load_state_dict(saved["state"])
    assert epochs(loader, len(saved["then"])) == saved["then"]


def holding():
    generator = random.Random(0)
    return Made(20, lambda index: (index, generator.random()))


def mixed():
    sources = [hugging_face(20).map(lambda s, n=n: {"x": s["x"] + n}) for n in (0, 100)]
    return pytest.importorskip("datasets").interleave_datasets(sources)


# Each with how many epochs are fixed by its state. They are read as the second of two ranks.
DRAWING = {
    "held generator": (lambda: {"dataset": holding(), "seed": 1, "num_workers": 2}, 2),
    "readers that draw": (
        lambda: {"dataset": Restarting(), "seed": 1, "num_workers": 2, "sharded": True},
        2,
    ),
    "rank that draws": (lambda: {"dataset": Stream(lambda: map(draw, range(20))), "seed": 1}, 2),
    "unseeded worker": (
        lambda: {"dataset": Stream(lambda: np.random.permutation(20).tolist()), "num_workers": 1},
        1,
    ),
    "shuffled shards": (
        lambda: {
            "dataset": hugging_face(40).shuffle(seed=0, buffer_size=4),
            "num_workers": 2,
            "collate_fn": xs,
        },
        2,
    ),
    "interleaved shards": (lambda: {"dataset": mixed(), "num_workers": 2, "collate_fn": xs}, 1),
    "in place, seeded": (lambda: {"batch_sampler": InPlace(), "seed": 1}, 2),
    "own state": (lambda: {"dataset": Counting(), "seed": 1}, 2),
}


@pytest.mark.parametrize("name", DRAWING)
@pytest.mark.parametrize("file", ["state_v2_drawing.json", "state_v3.json"])
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_state_resumes_with_its_numbers_and_readers_and_needs_no_argument(
    name, file, saved_again
):
    if name == "shuffled shards" and not datasets_shuffles_by_shards():
        pytest.skip("this release of datasets shuffles in another way")
    saved = json.loads((ROOT / "tests/fixtures" / file).read_text())[name]
    options, count = DRAWING[name]
    with as_rank(1, 2):
        loader, first = loader_of(**options()), []
        loader.load_state_dict(saved["state"])
        if saved_again:
            first = [next(iter(loader))]
            state, loader = through_json(loader.state_dict()), loader_of(**options())
            loader.load_state_dict(state)
        rest, *later = epochs(loader, count)
    assert through_json([first + rest, *later]) == saved["then"]


def test_format_1_left_held_generators_alone():
    saved = json.loads((ROOT / "tests/fixtures/state_v1.json").read_text())["seeded"]
    loader, generator = loader_of(holding(), shuffle=True), random.Random(0)
    loader.load_state_dict(saved["state"])
    assert all(number == generator.random() for batch in loader for _, number in batch)


def on_ranks(name, ranks):
    """The last rank's loader. Its state was saved on two, and then again on four."""
    split, lengths = {"num_replicas": ranks, "rank": ranks - 1}, [1 + i * 7 % 11 for i in range(90)]
    mix = MixSampler(sizes=[5, 85], weights=[0.3, 0.7], seed=1)
    rare = MixSampler(labels=[i % 4 for i in range(90)], weights=dict(enumerate([500, 300, 1, 2])))
    by_length = {
        "rows of a mix": {"budget": 12, "packed": True, "rows": 2, "sampler": mix},
        "full batches": {"batch_size": 4, "drop_last": True},
        "unequal steps": {"budget": 24, "equal_steps": False},
    }
    if name in by_length:
        sampler = LengthBatchSampler(lengths, **by_length[name], **split)
        return loader_of(range(90), batch_sampler=sampler)
    options = {
        "shuffled": {"shuffle": True, "dataset": Made(90, draw), "seed": 1},
        "ten billion": {"shuffle": True, "dataset": range(10**10)},
        "mix": {"sampler": mix},
        "rare labels": {"sampler": rare},
        "user's sampler": {"sampler": paddle.io.RandomSampler(range(90))},
        "dealt stream": {"dataset": Restarting(19), "num_replicas": 3, "rank": 2},
    }
    return loader_of(**{"dataset": range(90)} | split | options[name])


OF_FORMAT_4 = json.loads((ROOT / "tests/fixtures/state_v4.json").read_text())


@pytest.mark.filterwarnings("ignore:The restored epoch")
@pytest.mark.parametrize("name", OF_FORMAT_4)
def test_states_of_format_4_still_open_with_their_orders(name):
    loader = on_ranks(name, 3)
    loader.load_state_dict(OF_FORMAT_4[name]["state"])
    then = [list(itertools.islice(loader, 20)) for _ in range(2)]
    assert through_json(then) == OF_FORMAT_4[name]["then"]
