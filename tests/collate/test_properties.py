"""Properties of the default on generated nested samples."""

import copy

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from paddle.io.dataloader.collate import default_collate_fn as paddles

from paddle_collate import decollate_batch, default_collate_fn
from support import assert_same

INTS = st.integers(-(2**63), 2**63 - 1)
FLOATS = st.floats(allow_nan=False)
# A schema is a strategy that makes samples of one structure.
LEAVES = st.sampled_from([INTS, FLOATS, st.booleans(), st.text(max_size=3)]) | st.builds(
    lambda dtype, shape: arrays.arrays(dtype, shape, elements={"allow_nan": False}),
    st.sampled_from(["u1", "i4", "i8", "f2", "f4", "?"]),
    arrays.array_shapes(max_dims=3, max_side=3),
)
WIDE = st.sampled_from([st.lists(values, min_size=9, max_size=9) for values in (INTS, FLOATS)])
SCHEMAS = st.recursive(
    LEAVES | WIDE,
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(lambda p: st.tuples(*p).map(list))
        | st.dictionaries(st.text(max_size=2), parts, min_size=1).map(st.fixed_dictionaries)
    ),
    max_leaves=6,
)
BATCHES = SCHEMAS.flatmap(lambda schema: st.lists(schema, min_size=1, max_size=5))


def sorted_keys(value):
    if isinstance(value, dict):
        return {key: sorted_keys(value[key]) for key in sorted(value)}
    return [sorted_keys(part) for part in value] if isinstance(value, list) else value


def texts_as_lists(batch):
    if isinstance(batch, dict):
        return {key: texts_as_lists(part) for key, part in batch.items()}
    return [texts_as_lists(part) for part in batch] if isinstance(batch, (list, tuple)) else batch


@given(BATCHES)
def test_regular_samples_give_what_paddle_gives(samples):
    assert_same(default_collate_fn(samples), texts_as_lists(paddles(samples)))


@given(BATCHES)
def test_decollate_inverts_collate_and_inputs_stay_unchanged(samples):
    before = copy.deepcopy(samples)
    assert_same(sorted_keys(decollate_batch(default_collate_fn(samples))), sorted_keys(before))
    assert_same(samples, before)


MIXED = st.one_of(
    INTS,
    FLOATS,
    st.booleans(),
    st.none(),
    *(
        arrays.from_dtype(np.dtype(code), allow_nan=False)
        for code in ("u1", "i1", "u8", "f2", "f4")
    ),
)


def outcome(samples):
    try:
        return default_collate_fn(samples)
    except (TypeError, ValueError):
        return None


@given(st.lists(MIXED, min_size=1, max_size=4), st.randoms(), st.sampled_from([0, 9]))
def test_reordering_samples_only_reorders_the_batch(values, random, width):
    order = random.sample(range(len(values)), len(values))
    samples = [[value] * width if width else value for value in values]
    batch, reordered = outcome(samples), outcome([samples[i] for i in order])
    if all(type(value) is float for value in values):
        assert batch is not None
    if width and batch is not None:
        batch, reordered = batch[0], reordered[0]
    assert_same(reordered, None if batch is None else batch[order])
    if batch is not None:
        assert batch.tolist() == [v.item() if isinstance(v, np.generic) else v for v in values]
