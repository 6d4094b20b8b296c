"""Hugging Face's streams: when they are split, and how they resume."""

import collections
import json
import multiprocessing
import os

import numpy as np
import pytest
from paddle.io import get_worker_info

from loading import Wrapped, epochs, hugging_face, loader_of, stopped, through_json, xs
from support import flat, share_of

datasets = pytest.importorskip("datasets")
split_by_node = pytest.importorskip("datasets.distributed").split_dataset_by_node


@pytest.mark.parametrize(("workers", "readers"), [(2, 2), (3, 3), (6, 4)])
def test_a_hugging_face_stream_is_split_by_the_loader(workers, readers):
    stream = hugging_face(100).map(lambda _: {"pid": os.getpid()})
    samples = [s for batch in loader_of(stream, num_workers=workers) for s in batch]
    assert sorted(xs(samples)) == list(range(100)) and len({s["pid"] for s in samples}) == readers


def test_take_and_skip_keep_their_samples():
    for stream, expected in (
        (hugging_face(40).take(15), range(15)),
        (hugging_face(40).skip(15), range(15, 40)),
    ):
        with pytest.warns(UserWarning, match="sharded='shards'"):
            assert flat(loader_of(stream, collate_fn=xs, num_workers=2)) == list(expected)


def test_a_stream_that_offers_shards_and_splits_itself_is_refused():
    stream = hugging_face(40).filter(lambda s: s["x"] in share_of(range(40)))
    with pytest.raises(ValueError, match="sharded="):
        list(loader_of(stream, num_workers=2))
    loader = loader_of(stream, collate_fn=xs, num_workers=2, sharded=True)
    assert sorted(flat(loader)) == list(range(40))


def test_set_epoch_reaches_the_shards_of_persistent_workers():
    stream, orders = hugging_face(100), []
    loader = loader_of(stream, collate_fn=xs, num_workers=2, persistent_workers=True)
    for epoch in range(6):
        stream.set_epoch(epoch)
        orders.append(tuple(flat(loader)))
    assert len(set(orders)) > 1 and {tuple(sorted(o)) for o in orders} == {tuple(range(100))}


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("taken", [1, 37, 100, None])
@pytest.mark.parametrize(
    ("wrap", "options"),
    [
        (False, {}),
        (True, {}),
        (False, {"num_workers": 2}),
        (False, {"num_workers": 2, "persistent_workers": True}),
        (False, {"num_workers": 2, "worker_type": "thread"}),
        (True, {"num_workers": 1, "worker_type": "thread"}),
        (True, {"num_workers": 1, "persistent_workers": True}),
    ],
)
def test_a_hugging_face_stream_resumes_exactly_and_later_epochs_are_whole(
    shuffled, taken, wrap, options
):
    def new_loader():
        stream = hugging_face().shuffle(seed=0, buffer_size=64) if shuffled else hugging_face()
        next(iter(stream))  # a look at it leaves a state behind
        return loader_of(
            Wrapped(stream) if wrap else stream, batch_size=10, collate_fn=xs, **options
        )

    whole, resumed = list(new_loader()), new_loader()
    resumed.load_state_dict(json.loads(json.dumps(stopped(new_loader(), taken))))
    assert sorted(flat(whole)) == list(range(1000))
    assert epochs(resumed) == [whole[taken:], whole, whole]


@pytest.mark.parametrize("taken", [1, 2, 10, 40, 300])
def test_noise_over_a_shuffle_buffer_loses_nothing_even_on_trust(taken):
    def new_loader():
        stream = hugging_face().shuffle(seed=0, buffer_size=64)
        noisy = stream.map(lambda _: {"noise": np.random.default_rng().random()})
        return loader_of(noisy, collate_fn=xs)

    resumed, state = new_loader(), stopped(new_loader(), taken)
    resumed.load_state_dict(state)
    with pytest.raises(RuntimeError, match="cannot resume exactly"):
        list(resumed)
    resumed.load_state_dict(state, verify=False)
    assert list(resumed) == list(new_loader())[taken:]


def interleaved():
    sources = [hugging_face(200).map(lambda s, n=n: {"x": s["x"] + n}) for n in (0, 1000)]
    return datasets.interleave_datasets(sources, probabilities=[0.5, 0.5], seed=0)


def after_its_own_load():
    stream = hugging_face(40)
    list(zip(range(13), stream))
    stream.load_state_dict(stream.state_dict())
    return stream


CHANGED_BY_SHARDS = {
    "interleaved": interleaved,
    "numbered": lambda: hugging_face(40).map(lambda _, nth: {"x": nth}, with_indices=True),
    "filtered by number": lambda: hugging_face(40).filter(lambda _, n: n < 9, with_indices=True),
    "grouped": lambda: hugging_face(40).map(lambda b: {"x": [sum(b["x"])]}, batched=True),
    "after its own load": after_its_own_load,
    "ranks take turns": lambda: split_by_node(hugging_face(50, 5), 1, 2),
}


@pytest.mark.parametrize("name", CHANGED_BY_SHARDS)
def test_unsaid_what_shards_would_change_has_one_reader(name):
    stream = CHANGED_BY_SHARDS[name]()
    loader = loader_of(stream, collate_fn=xs, num_workers=2, worker_init_fn=np.random.seed)
    with pytest.warns(UserWarning, match="read by one of the workers"):
        assert flat(loader) == xs(stream)


def test_split_by_shards_each_worker_draws_its_own_sources(new_loader):
    stream, orders = interleaved(), []
    loader = new_loader(stream, collate_fn=xs, num_workers=2, sharded="shards")
    for epoch in range(2):
        loader.set_epoch(epoch)
        orders.append(flat(loader))
        sources = [x >= 1000 for x in orders[-1][:100]]
        assert sources[::2] != sources[1::2] and len(set(orders[-1])) == len(orders[-1])
    assert orders[0] != orders[1]


@pytest.mark.parametrize("sharded", [None, "shards"])
@pytest.mark.parametrize(("shards", "shuffled"), [(6, False), (6, True), (5, False), (2, False)])
@pytest.mark.filterwarnings("ignore:This IterableDataset")
def test_workers_never_change_a_ranks_samples(shards, shuffled, sharded):
    mapped = multiprocessing.Value("i")

    def count(sample):
        with mapped.get_lock():
            mapped.value += 1
        return sample

    whole = hugging_face(66, shards).map(count)
    whole = whole.shuffle(seed=1, buffer_size=8) if shuffled else whole
    for rank in range(2):
        stream = split_by_node(whole, rank, 2)
        options = {"num_workers": 2, "persistent_workers": True, "sharded": sharded}
        loader = loader_of(stream, collate_fn=xs, **options)
        for epoch in range(3):
            stream.set_epoch(epoch)
            expected, mapped.value = sorted(xs(stream)), 0
            assert sorted(flat(loader)) == expected and len(expected) == 33
            assert mapped.value == (66 if whole.num_shards % 2 else 33)


@pytest.mark.parametrize("form", [None, "numpy"])
def test_a_ranks_shards_are_shared_among_its_workers_and_resume(form):
    def new_loader(ranks=2):
        stream = (
            hugging_face(80, 8).map(lambda _: {"worker": get_worker_info().id}).with_format(form)
        )
        return loader_of(split_by_node(stream, 1, ranks), num_workers=2)

    whole, resumed, state = list(new_loader()), new_loader(), stopped(new_loader(), 5)
    assert len({int(sample["worker"]) for batch in whole for sample in batch}) == 2
    assert isinstance(whole[0][0]["x"], (np.integer, np.ndarray) if form else int)
    resumed.load_state_dict(through_json(state))
    assert list(map(xs, resumed)) == list(map(xs, whole[5:]))
    with pytest.raises(ValueError, match="ranks is 2 in the state but 4 here"):
        new_loader(4).load_state_dict(state)


def test_sharded_true_needs_a_stream_that_asks_for_its_worker():
    with pytest.raises(ValueError, match='sharded="shards"'):
        next(iter(loader_of(hugging_face(40), num_workers=2, sharded=True)))
    loader = loader_of(hugging_face(40), collate_fn=xs, num_workers=2, sharded="shards")
    assert sorted(flat(loader)) == list(range(40))


@pytest.mark.parametrize("wrap", [False, True])
def test_rows_that_share_a_prompt_and_padding_each_come_once(wrap):
    def new_loader():
        ids = [[7] * 40 + [n] + [0] * 215 for n in range(2000)]
        rows = datasets.Dataset.from_dict({"ids": ids}).to_iterable_dataset(num_shards=4)
        stream = rows.shuffle(seed=0, buffer_size=200)
        return loader_of(Wrapped(stream) if wrap else stream, batch_size=8)

    loader, resumed = new_loader(), new_loader()
    first = [batch for _, batch in zip(range(100), loader)]
    resumed.load_state_dict(loader.state_dict())
    counts = collections.Counter(row["ids"][40] for batch in [*first, *resumed] for row in batch)
    assert counts == dict.fromkeys(range(2000), 1)


def test_a_wrapper_that_passes_over_the_stream_again_gets_it_whole():
    class Twice(Wrapped):
        def __iter__(self):
            yield from self.inner
            yield from self.inner

    loader, resumed = (loader_of(Twice(hugging_face(60)), collate_fn=xs) for _ in range(2))
    resumed.load_state_dict(stopped(loader, 12))
    assert flat(resumed) == [*range(36, 60), *range(60)]


def test_its_epoch_reaches_persistent_workers_through_a_wrapper():
    stream = hugging_face(40).shuffle(seed=0, buffer_size=8)
    loader = loader_of(Wrapped(stream), collate_fn=xs, num_workers=1, persistent_workers=True)
    for epoch in range(3):
        stream.set_epoch(epoch)
        assert flat(loader) == xs(stream)
