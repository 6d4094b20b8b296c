"""The keyed permutation is one, and shuffles well at every size."""

import math
from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare

from paddle_collate._sampler.permutation import key_of, permute, scrambled

UNLIKELY = 1e-5  # the keys are fixed, so no test here fails by chance


def shuffles(size, count, positions=None):
    """A row for each of `count` consecutive keys."""
    positions = np.arange(size) if positions is None else np.array(positions)
    keys = scrambled(np.arange(count)).repeat(len(positions))
    return permute(np.tile(positions, count), np.array([size]), keys).reshape(count, -1)


def is_uniform(values, kinds):
    return chisquare(np.bincount(values.ravel(), minlength=kinds)).pvalue > UNLIKELY


def test_every_size_gets_each_number_once():
    sizes = np.arange(1, 1200)
    positions = np.concatenate([np.arange(size) for size in sizes])
    moved = permute(positions, sizes.repeat(sizes), key_of(1))
    for size, part in zip(sizes, np.split(moved, sizes.cumsum())):
        assert (np.sort(part) == np.arange(size)).all()
    assert (moved[-1199:] == permute(np.arange(1199), np.array([1199]), key_of(1))).all()


@pytest.mark.parametrize("size", [2, 3, 4, 5, 6, 7])
def test_all_orders_of_a_few_numbers_are_equally_likely(size):
    counts = Counter(map(bytes, shuffles(size, max(20 * math.factorial(size), 9999))))
    assert len(counts) == math.factorial(size)
    assert chisquare(list(counts.values())).pvalue > UNLIKELY


@pytest.mark.parametrize("size", [*range(8, 70), 100, 257, 1023, 1024, 1025, 4097, 10_001])
def test_a_number_lands_anywhere_and_any_distance_from_its_neighbours(size):
    beside = 2 * math.ceil(math.sqrt(size) / 2)  # its neighbour across the grid
    first, *others = shuffles(size, max(30 * size, 4000), [0, 1, beside, size - 1]).T
    assert is_uniform(first, size)
    for other in others:
        assert is_uniform((other - first) % size - 1, size - 1)


@pytest.mark.parametrize("size", [9, 15, 16, 25, 1089])
def test_odd_and_even_orders_are_equally_likely(size):
    inversions = [np.triu(row[:, None] > row).sum() for row in shuffles(size, 200)]
    assert is_uniform(np.array(inversions) % 2, 2)


@pytest.mark.parametrize("size", [10**5, 10**6 + 3, 10**10, 2**48 - 1, 2**62])
@pytest.mark.parametrize("stride", [1, 4096])
def test_one_large_shuffle_looks_random(size, stride):
    positions = np.arange(0, min(size, 10**5 * stride), stride)
    values = permute(positions, np.array([size]), key_of(0))
    assert len(set(values.tolist())) == len(values) and 0 <= values.min() <= values.max() < size
    if len(values) > 10**4:
        for digits in (values // -(-size // 16), values % 16):
            assert is_uniform(digits[:-1:2] * 16 + digits[1::2], 256)
