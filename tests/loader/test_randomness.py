"""Which random numbers a dataset and a collate function draw."""

import functools
import random
import threading

import numpy as np
import paddle
import pytest
from paddle.io import BatchSampler, SubsetRandomSampler

from loading import draw, epochs, indices, loader_of
from paddle_collate import DataLoader
from support import Made, Stream, flat, share_of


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


def test_without_workers_the_dataset_and_the_step_take_turns_on_numpys_generator():
    np.random.seed(0)
    drawn = [
        (batch.item(), np.random.rand())
        for batch in DataLoader(Made(200, lambda _: np.random.rand()))
    ]
    np.random.seed(0)
    assert np.ravel(drawn).tolist() == np.random.rand(400).tolist()


def test_workers_start_while_another_thread_draws():
    done = threading.Event()

    def add_noise():
        while not done.is_set():
            np.random.normal(size=500_000)

    thread = threading.Thread(target=add_noise)
    thread.start()
    try:
        inline = iter(DataLoader(Made(9, draw)))
        for _ in range(3):
            next(inline)
            assert len(list(loader_of(num_workers=2, timeout=60))) == 7
    finally:
        done.set()
        thread.join()


MODULE_LEVEL = np.random.default_rng(0)


class Transform:
    __slots__ = ["generator"]

    def __init__(self, generator):
        self.generator = generator

    def __call__(self):
        return self.generator.random()


class Holding(Made):
    of_the_class = random.Random(1)

    def __init__(self):
        self.length = 8
        self.own = np.random.default_rng(2)
        self.nested = {"steps": [Transform(np.random.RandomState(3)), Transform(random.Random(4))]}
        self.many = [Transform(np.random.default_rng(5))] * 500
        self.bound = np.random.RandomState(np.random.PCG64(6)).random

    def __getitem__(self, index):
        direct = (MODULE_LEVEL, self.of_the_class, self.own)
        steps = (*self.nested["steps"], self.many[0], self.bound)
        return [generator.random() for generator in direct] + [step() for step in steps]


def held_numbers(**options):
    def collate(samples, generator):
        return [*np.ravel(samples).tolist(), generator.random()]

    collate_fn = functools.partial(collate, generator=np.random.default_rng(2))
    return np.ravel(
        epochs(loader_of(Holding(), batch_size=2, collate_fn=collate_fn, reseed=True, **options))
    )


@pytest.mark.parametrize(
    "options", [{}, {"seed": 1}, {"persistent_workers": True}, {"worker_init_fn": abs}]
)
def test_held_generators_differ_by_worker_and_epoch(options):
    numbers = held_numbers(num_workers=2, **options)
    assert len(set(numbers)) == len(numbers)


def test_a_seed_repeats_held_generators_and_leaves_them_as_they_were():
    before = MODULE_LEVEL.bit_generator.state
    first, *others = (held_numbers(seed=1, num_workers=n).tolist() for n in (0, 1, 2))
    assert others == [first] * 2 and MODULE_LEVEL.bit_generator.state == before


def test_twin_generators_stay_in_step():
    for_image, for_mask = np.random.default_rng(0), np.random.default_rng(0)
    data = Made(8, lambda _: np.array([for_image.random(), for_mask.random()]))
    images, masks = zip(*flat(DataLoader(data, num_workers=2, reseed=True)))
    assert images == masks and len(set(images)) == 8


def test_a_streams_generators_are_left_alone():
    generator = np.random.default_rng(0)
    stream = Stream(lambda: share_of(generator.permutation(20)))
    assert sorted(flat(DataLoader(stream, num_workers=2, sharded=True, seed=1))) == list(range(20))


def test_albumentations():
    albumentations = pytest.importorskip("albumentations")
    noise = albumentations.Compose([albumentations.OneOf([albumentations.GaussNoise()], p=1)])
    data = Made(6, lambda _: noise(image=np.full((4, 4, 3), 128, np.uint8))["image"].tobytes())
    runs = [
        epochs(loader_of(data, batch_size=1, num_workers=n, seed=1, reseed=True)) for n in (0, 2)
    ]
    assert runs[0] == runs[1] and len({batch[0] for epoch in runs[0] for batch in epoch}) == 18
