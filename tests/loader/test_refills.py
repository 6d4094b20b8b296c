"""Samples that share an array or a container: on purpose, or because the dataset refills it."""

import collections
import copy
import dataclasses
import itertools
from types import SimpleNamespace

import numpy as np
import paddle
import pytest

from loading import loader_of, stopped
from paddle_collate import DataLoader
from support import Made, Stream, flat

Pair = collections.namedtuple("Pair", "x y")


@dataclasses.dataclass(slots=True)
class Slotted:
    x: object


def refilled(form):
    """How to make a sample, and how to get its value back."""
    array, ring, entries, tensor = np.zeros(3000), np.zeros((3, 1)), [0], paddle.zeros([1])
    fields, instance, raw = {}, SimpleNamespace(), bytearray(1)
    slotted, recent = Slotted(0), collections.deque([0], 1)

    def make(index):
        array[-1] = ring[index % 3] = entries[0] = fields["x"] = instance.x = raw[0] = index
        tensor[0] = slotted.x = recent[0] = index
        return {
            "array": array,
            "view": Pair(array[-1:], index),
            "ring": {"x": ring[index % 3]},
            "Tensor": (tensor,),
            "in an object": (SimpleNamespace(x=array),),
            "over bytes": np.frombuffer(raw, np.uint8),
            "dict": fields,
            "inner dict": (fields, index),
            "inner list": (entries, index),
            "object": instance,
            "slots": slotted,
            "in slots": Slotted(array),
            "deque": (recent, index),
        }[form]

    return make


def value_in(sample):
    if isinstance(sample, (np.ndarray, paddle.Tensor, list, collections.deque)):
        return int(sample[-1])
    if isinstance(sample, (tuple, dict)):
        return value_in(sample[0 if isinstance(sample, tuple) else "x"])
    return value_in(sample.x) if isinstance(sample, (SimpleNamespace, Slotted)) else sample


class Bulk(Made):
    def __getitems__(self, indices):
        return list(map(self.make, indices))


FORMS = ["array", "view", "ring", "Tensor", "in an object", "over bytes"]
FORMS += ["dict", "inner dict", "inner list", "object", "slots", "in slots", "deque"]
DATASETS = {
    "indexed": lambda make: Made(20, make),
    "bulk": lambda make: Bulk(20, make),
    "stream": lambda make: Stream(lambda: map(make, range(20))),
}


def values(samples):
    return list(map(value_in, samples))


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("kind", DATASETS)
@pytest.mark.parametrize("form", FORMS)
def test_what_is_refilled_arrives_with_the_right_values(form, kind, workers):
    data = DATASETS[kind](refilled(form))
    loader, resumed = (
        loader_of(data, batch_size=6, num_workers=workers, collate_fn=values) for _ in range(2)
    )
    assert flat(loader) == list(range(20))
    resumed.load_state_dict(stopped(loader))
    assert flat(resumed) == list(range(12, 20))


@pytest.mark.parametrize("kind", DATASETS)
def test_also_if_the_first_samples_are_equal(kind):
    make = refilled("array")
    data = DATASETS[kind](lambda index: make(max(index, 9)))
    assert flat(loader_of(data, batch_size=4, collate_fn=values)) == [9] * 9 + list(range(9, 20))


def test_also_under_on_error():
    make = refilled("array")
    data = Bulk(8, lambda index: make(index // (index != 1)))
    with pytest.warns(UserWarning, match="skipped"):
        assert flat(loader_of(data, collate_fn=values, on_error="skip")) == [0, *range(2, 8)]


def test_what_is_seen_too_late_or_in_threads_raises():
    ring = np.zeros((9, 1))
    data = Made(20, lambda index: np.add(index, 0, out=ring[index % 9]))
    with pytest.raises(RuntimeError, match="refills"):
        list(DataLoader(data, batch_size=10))
    with pytest.raises(RuntimeError, match="worker_type='process'"):
        list(loader_of(Made(20, refilled("array")), num_workers=2, worker_type="thread"))


@pytest.mark.parametrize("workers", [0, 2])
def test_a_stored_dict_may_be_assigned_to_under_a_sampler_that_repeats(new_loader, workers):
    items, serial = [{"x": n} for n in range(3)], itertools.count()

    def read(index):
        items[index]["image"] = np.full(2, next(serial))
        return items[index]

    sampler = [[0, 0, 1], [1, 2, 1], [2, 2, 2], [0, 1, 1]]
    loader = new_loader(Made(3, read), batch_sampler=sampler, num_workers=workers)
    assert [batch["x"].tolist() for batch in loader] == sampler


@dataclasses.dataclass
class Vocabulary:
    size: int = 0
    counts: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(1))


@pytest.mark.parametrize(
    ("vocabulary", "add"),
    [
        ({}, lambda words, n: words.update({n: n, "size": n})),
        ([], list.append),
        (collections.Counter(), lambda words, _: words.update("a")),
        (Vocabulary(), lambda words, n: (setattr(words, "size", n), words.counts.fill(n))),
    ],
)
@pytest.mark.parametrize("kind", DATASETS)
def test_samples_may_point_to_a_growing_vocabulary(vocabulary, add, kind):
    vocabulary = copy.deepcopy(vocabulary)
    add(vocabulary, -1)
    data = DATASETS[kind](lambda index: (add(vocabulary, index), vocabulary))
    loader = loader_of(data, collate_fn=lambda s: [words is vocabulary for _, words in s])
    assert flat(loader) == [True] * 20


def test_samples_may_share_what_does_not_change():
    shared = {"mean": np.array([np.nan]), "nan": float("nan"), "cycle": []}
    shared["cycle"].append(shared)
    shared["all rows"] = np.broadcast_to(np.zeros(1), 1 << 40)
    loader = DataLoader([shared] * 4, batch_size=4, collate_fn=lambda s: s[0] is s[3])
    assert list(loader) == [True]


@pytest.mark.parametrize("kind", DATASETS)
@pytest.mark.parametrize("form", ["array", "view"])
@pytest.mark.parametrize("fresh", [1, 8])
def test_refilling_that_begins_later_raises(kind, form, fresh):
    make = refilled(form)
    data = DATASETS[kind](lambda i: copy.deepcopy(make(i)) if i < fresh else make(i))
    with pytest.raises(RuntimeError, match="refills"):
        list(loader_of(data, batch_size=5, collate_fn=values))
