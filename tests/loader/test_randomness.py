"""Which random numbers a dataset and a collate function draw."""

import functools
import random
import threading
import time
import types

import numpy as np
import paddle
import pytest
from paddle.io import BatchSampler, SubsetRandomSampler

from loading import as_rank, draw, epochs, indices, loader_of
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


class LazySplit(Made):
    def __init__(self, part):
        self.length, self.part, self.generator, self.order = 40, part, random.Random(0), None

    def __getitem__(self, index):
        self.order = self.order or self.generator.sample(range(80), 80)
        return self.order[40 * self.part + index]


@pytest.mark.parametrize(
    "options", [{"num_workers": 2}, {"seed": 0}, {"num_workers": 2, "seed": 0}]
)
def test_a_draw_from_a_held_generator_has_to_be_settled(options):
    with pytest.raises(ValueError, match=r"the dataset draws.*reseed=True.*reseed=False.*rng\(\)"):
        next(iter(loader_of(LazySplit(0), **options)))
    parts = [flat(loader_of(LazySplit(part), reseed=False, **options)) for part in (0, 1)]
    assert sorted(parts[0] + parts[1]) == list(range(80))


def test_also_in_a_streams_collate_function_and_in_a_late_batch():
    generator = np.random.default_rng(0)
    loader = loader_of(
        Stream(lambda: range(90)),
        collate_fn=lambda s: 80 in s and generator.random(),
        num_workers=1,
    )
    with pytest.raises(ValueError, match="the collate function draws"):
        list(loader)
    assert loader.stats.batches == 26


@pytest.mark.parametrize("options", [{"num_workers": 2}, {"seed": 0}])
def test_a_generator_that_loading_does_not_draw_from_needs_no_argument(options):
    data = Made(9, int)
    data.generator = np.random.default_rng(0)
    assert len([data.generator.random() for _ in loader_of(data, **options)]) == 3


def test_left_alone_held_generators_give_what_they_give_under_paddle():
    generator = np.random.default_rng(0)
    data = Made(12, lambda i: time.sleep(0.1 * (i == 0)) or np.array([generator.random()]))
    ours = flat(DataLoader(data, num_workers=2, reseed=False))
    assert ours == np.repeat(np.random.default_rng(0).random(6), 2)[:, None].tolist()


def module_level_draw():
    return MODULE_LEVEL.random()


class InAHelper(Made):
    def __getitem__(self, index):
        return self.helper()

    def helper(self):
        return MODULE_LEVEL.random()


class InAProperty(Made):
    def __getitem__(self, index):
        return self.noise

    @property
    def noise(self):
        return module_level_draw()


class Noise:
    @staticmethod
    def draw():
        return MODULE_LEVEL.random()


def among(generators, pick=lambda entry: entry):
    return Made(8, lambda _: pick(generators[128]).random())


def in_another_module():
    module = types.ModuleType("augmentations")
    exec("import random; own = random.Random(0); draw = lambda: own.random()", vars(module))
    return Made(8, lambda _: module.draw())


HIDING_PLACES = {
    "helper": lambda: InAHelper(8, None),
    "property": lambda: InAProperty(8, None),
    "comprehension": lambda: Made(8, lambda _: sum(MODULE_LEVEL.random() for _ in range(1))),
    "static method": lambda: Made(8, lambda _: Noise.draw()),
    "another module": in_another_module,
    "long list": lambda: among([np.random.default_rng(n) for n in range(129)]),
    "long dict": lambda: among({n: random.Random(n) for n in range(999)}),
    "long list of pairs": lambda: among(
        [(n, random.Random(n)) for n in range(129)], lambda e: e[1]
    ),
}


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_where_generators_are_found(place):
    data = HIDING_PLACES[place]()
    numbers = np.ravel(epochs(loader_of(data, batch_size=2, num_workers=2, reseed=True)))
    assert len(set(numbers)) == 24
    with pytest.raises(ValueError, match="reseed="):
        list(loader_of(data, seed=0))


@pytest.mark.parametrize("options", [{}, {"seed": 1, "reseed": False}])
@pytest.mark.parametrize("workers", [0, 1])
def test_ranks_that_seed_numpy_alike_may_split_a_stream_by_it(options, workers):
    samples = []
    for rank in range(2):
        with as_rank(rank, 2):
            np.random.seed(0)
            stream = Stream(lambda rank=rank: np.random.permutation(12)[rank::2])
            samples += flat(loader_of(stream, num_workers=workers, **options))
    assert sorted(samples) == list(range(12))


def shuffled_files():
    random.seed(0)
    for start in range(0, 200, 20):
        yield from share_of(random.sample(range(start, start + 20), 20))


def test_under_a_seed_the_draws_of_several_readers_have_to_be_settled():
    options = {"num_workers": 2, "sharded": True, "seed": 0}
    for stream in (shuffled_files, lambda: [paddle.rand([1])], lambda: [np.random.randn()]):
        with pytest.raises(ValueError, match=r"the stream draws.*reseed=False"):
            next(iter(loader_of(Stream(stream), **options)))
    with as_rank(0, 2), pytest.raises(ValueError, match="the stream draws"):
        next(iter(loader_of(Stream(shuffled_files), seed=0)))
    assert sorted(flat(loader_of(Stream(shuffled_files), reseed=False, **options))) == [*range(200)]


def test_a_streams_collate_function_is_seeded_whatever_reseed_says():
    def run(reseed):
        options = {"num_workers": 2, "sharded": True, "seed": 0, "reseed": reseed}
        return list(loader_of(Stream(lambda: share_of(range(12))), collate_fn=draw, **options))

    assert run(None) == run(True) == run(False)
