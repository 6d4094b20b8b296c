"""Each kernel's fast paths agree with its general path, in values and in what they refuse.

The fast paths go by exact classes, so subclasses of the same samples take the general path.
"""

from typing import Annotated, Any

import numpy as np
import paddle
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from paddle_collate import CollateError, Collator, Concat, Pad, Stack
from support import plain


class Row(list):
    pass


class Array(np.ndarray):
    pass


class Int(int):
    pass


class Float(float):
    pass


def disguised(value):
    if isinstance(value, list):
        return Row(map(disguised, value))
    if isinstance(value, dict):
        return {key: disguised(part) for key, part in value.items()}
    if isinstance(value, np.ndarray):
        return value.view(Array)
    return {int: Int, float: Float}.get(type(value), lambda same: same)(value)


def outcome(collate, samples):
    try:
        return plain(collate(samples))
    except CollateError as error:
        return error.path


INTS = st.integers(-3, 300) | st.sampled_from([2**24 + 1, 2**53 + 1, 2**63, -(2**63)])
FLOATS = st.sampled_from([0.0, 0.5, 3.0, 1e300, float("inf")])
ODD = st.sampled_from([True, None, "a", 0.5, 7, np.int8(1), np.float32(2), [1], np.ones(2, "i2")])
SHAPES = st.sampled_from([(2,), (3,), (0,), (2, 2), (1, 2)])
DTYPES = st.sampled_from(["i8", "u1", "f4", ">i4", "?"])


def with_an_odd_one(values, size):
    usual = st.lists(values, min_size=size[0], max_size=size[1])
    return usual | st.tuples(usual, ODD).map(lambda pair: [*pair[0][:-1], pair[1]])


def arrays_of(dtype, shapes):
    return arrays(dtype, shapes, elements=st.integers(0, 1))


SAMPLES = st.one_of(
    *(st.just(numbers) for numbers in (INTS, FLOATS)),
    *(st.just(with_an_odd_one(n, size)) for n in (INTS, FLOATS) for size in ((0, 3), (9, 9))),
    st.just(st.fixed_dictionaries(dict.fromkeys("abcdefghi", INTS))),
    st.builds(arrays_of, DTYPES, SHAPES | st.just(SHAPES)),
    st.just(arrays_of(DTYPES, (2,))),
)
BATCHES = SAMPLES.flatmap(lambda samples: with_an_odd_one(samples, (1, 4)))
RULES = st.sampled_from([None, "int16", "float32", "float64"]).flatmap(
    lambda dtype: st.sampled_from(
        [
            Stack(dtype),
            Concat(dtype=dtype),
            Pad(1, dtype=dtype),
            Pad(1, side="left", to=2, truncate="left", dtype=dtype),
        ]
    )
)


@settings(max_examples=1500)
@given(BATCHES, st.none() | RULES)
@example([[2**63], [0.5]], Stack())
@example([[0, 2**63, 1, 2]], Pad(to=2, truncate="left"))
@example([[1, 2, 0.5]], Pad(axis=-1, to=2, truncate=True))
def test_fast_paths_agree_with_the_general_path(samples, rule):
    collate = Collator(Annotated[Any, rule])
    assert outcome(collate, samples) == outcome(collate, list(map(disguised, samples)))


@given(st.lists(arrays_of(st.sampled_from(["i8", "f4", "c8"]), SHAPES), min_size=2, max_size=3))
def test_tensors_agree_with_tensors_among_arrays(samples):
    tensors = list(map(paddle.to_tensor, samples))
    assert outcome(Collator(), tensors) == outcome(Collator(), [samples[0], *tensors[1:]])
