"""What default_collate_fn and default_convert_fn return."""

import collections
import dataclasses
import datetime
import enum
import types
import uuid
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np
import paddle
import pytest

from paddle_collate import default_collate_fn as collate
from paddle_collate import default_convert_fn
from support import assert_same, refusal, with_odd


class Pair(NamedTuple):
    x: object
    y: object


@dataclasses.dataclass(frozen=True, slots=True, kw_only=True)
class Frozen:
    x: object


@dataclasses.dataclass
class Scaled:
    x: float

    def __post_init__(self):
        self.x = self.x / 2
        self.label = int(self.x)


class Colour(enum.Enum):
    RED = "red"


class Level(enum.IntEnum):
    LOW = 1


class Attributes(dict):
    def __init__(self, **fields):
        super().__init__(**fields)
        self.__dict__ = self


class ReadOnly(dict):
    def __setitem__(self, key, value):
        raise TypeError("read-only")


@pytest.mark.parametrize(
    ("samples", "dtype"),
    [
        ([True, False], bool),
        ([np.bool_(True), False], bool),
        ([1, -(2**63), 2**63 - 1], np.int64),
        ([True, 2], np.int64),
        ([Level.LOW, 2], np.int64),
        ([0.1, 1e300], np.float64),
        ([1, 2.5], np.float64),
        ([2**60, 0.5], np.float64),
        ([1, 2j], np.complex128),
        ([np.float32(0.1), np.float32(2)], np.float32),
        ([np.uint64(2**64 - 1)], np.uint64),
        ([np.int8(-1), np.uint8(255)], np.int16),
        ([np.datetime64("2020-01-01"), np.datetime64("2020-01-01T01")], "M8[h]"),
        ([np.array(1.5, np.float32), 2], np.float64),
    ],
)
def test_numbers_in_either_order(samples, dtype):
    assert_same(collate(samples), np.array(samples, dtype))
    assert_same(collate(samples[::-1]), np.array(samples[::-1], dtype))


@pytest.mark.parametrize(
    "value",
    [
        *("a", b"a", bytearray(b"a"), np.str_("a"), Path("a"), datetime.date(2020, 1, 1)),
        *(datetime.time(1), datetime.timedelta(1), uuid.UUID(int=1), Decimal(1), Fraction(1, 3)),
        Colour.RED,
    ],
)
def test_text_and_its_like_stay_in_a_new_list(value):
    for samples in ([value, value], (value, value), [None, value]):
        batch = collate(samples)
        assert type(batch) is list and batch is not samples
        assert all(kept is sample for kept, sample in zip(batch, samples, strict=True))


def test_none_in_every_sample():
    batch = collate([{"x": 1, "w": None}, {"x": 2, "w": None}])
    assert_same(batch, {"x": np.array([1, 2]), "w": None})


@pytest.mark.parametrize("shape", [(), (0,), (3,), (2, 0), (2, 3), (70, 70), (1024, 1100)])
@pytest.mark.parametrize("layout", [np.asarray, np.transpose, lambda a: a.astype(">f4")])
def test_arrays_of_any_size_and_layout(shape, layout):
    samples = [layout(np.random.default_rng(i).random(shape, np.float32)) for i in range(3)]
    batch = collate(samples)
    assert batch.dtype == np.float32 and batch.flags.c_contiguous and batch.flags.writeable
    assert np.array_equal(batch, np.stack(samples))


@pytest.mark.parametrize("position", [0, 150, 299])
def test_one_wider_sample_widens_the_batch(position):
    for usual, odd in [
        (np.ones(3, np.int32), np.full(3, 0.5, np.float32)),
        (np.array(["a"]), np.array(["long"])),
    ]:
        samples = with_odd(usual, odd, position)
        assert_same(collate(samples), np.stack(samples))


@pytest.mark.parametrize("position", [0, 150, 299])
@pytest.mark.parametrize("odd", [0.5, True, np.float32(1.5), np.int8(3)])
@pytest.mark.parametrize("usual", [1, 1.25])
def test_wide_samples_are_promoted_field_by_field(usual, odd, position):
    rows = with_odd([usual] * 20, [usual] * 19 + [odd], position)
    expected = [np.array(column) for column in zip(*rows)]
    assert_same(collate(rows), expected)
    assert_same(collate([dict(enumerate(row)) for row in rows]), dict(enumerate(expected)))


def test_bools_in_wide_samples_stay_bool():
    assert collate([[1] * 10 + [True]] * 2)[-1].dtype == bool


def test_a_tensor_in_a_wide_sample_is_not_cut_to_an_int():
    batch = collate([[1] * 10, [1] * 9 + [paddle.to_tensor(1.5)]])
    assert batch[-1].tolist() == [1, 1.5]


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_matrices_keep_their_axes():
    assert_same(collate([np.matrix([[1, 2]])] * 3), np.array([[[1, 2]]] * 3))


def test_masks_are_kept_in_either_order():
    masked = np.ma.array([1, 2], mask=[False, True])
    assert collate([np.array([3, 4]), masked]).tolist() == [[3, 4], [1, None]]
    assert collate([masked, np.array([3, 4])]).tolist() == [[1, None], [3, 4]]


@pytest.mark.parametrize("size", [2, 1 << 20])
def test_gradients_flow(size):
    samples = [paddle.ones([size]) for _ in range(3)]
    samples[2].stop_gradient = False
    (collate(samples) * 2).sum().backward()
    assert samples[2].grad.numpy().min() == 2


def test_large_strided_tensors():
    source = paddle.rand([4, 1100, 1000])
    batch = collate([source[i, 50:].T for i in range(4)])
    assert np.array_equal(batch.numpy(), source.numpy()[:, 50:].transpose(0, 2, 1))


@pytest.mark.parametrize(
    ("first", "second", "dtype", "values"),
    [
        (np.ones(1, np.float32), paddle.full([1], 1.5, "bfloat16"), "float32", [1, 1.5]),
        (np.array([50000], np.uint16), paddle.ones([1], "int32"), "int32", [50000, 1]),
        (paddle.ones([1], "int64"), paddle.full([1], 0.5), "float64", [1, 0.5]),
        (paddle.ones([1], "bfloat16"), paddle.full([1], 1.5, "bfloat16"), "bfloat16", [1, 1.5]),
    ],
)
def test_mixtures_with_tensors_in_either_order(first, second, dtype, values):
    for step in (1, -1):
        batch = collate([first, second][::step])
        assert batch.dtype == getattr(paddle, dtype)
        assert batch.astype("float64").flatten().tolist() == values[::step]


def test_sequences_are_collated_by_position():
    batch = collate([[1, 2], (3, 4), collections.deque([5, 6]), range(7, 9)])
    assert_same(batch, [np.array([1, 3, 5, 7]), np.array([2, 4, 6, 8])])


def test_records_keep_their_class():
    assert_same(collate([Pair(1, "a"), Pair(2, "b")]), Pair(np.array([1, 2]), ["a", "b"]))
    assert_same(collate([Frozen(x=1), Frozen(x=2)]), Frozen(x=np.array([1, 2])))


def test_post_init_does_not_run_twice_and_what_it_adds_is_kept():
    batch = collate([Scaled(2), Scaled(4)])
    assert (batch.x.tolist(), batch.label.tolist()) == ([1, 2], [1, 2])


@pytest.mark.parametrize(
    "cls", [collections.OrderedDict, collections.Counter, Attributes, ReadOnly]
)
def test_dict_subclasses_keep_their_class_and_the_first_order(cls):
    samples = [cls(b=1, a=2), cls(a=3, b=4)]
    batch = collate(samples)
    assert type(batch) is cls
    assert [(key, value.tolist()) for key, value in batch.items()] == [("b", [1, 4]), ("a", [2, 3])]
    assert samples[0] == {"b": 1, "a": 2}


def test_keys_that_double_as_attributes_show_the_batch():
    assert collate([Attributes(a=1), Attributes(a=2)]).a.tolist() == [1, 2]


def test_other_and_mixed_mappings_give_a_dict():
    assert type(collate([types.MappingProxyType({"a": 1})])) is dict
    assert type(collate([collections.OrderedDict(a=1), {"a": 1}])) is dict


def test_a_defaultdict_is_neither_filled_nor_changed():
    samples = [collections.defaultdict(int, a=1), collections.defaultdict(int, b=1)]
    refusal(collate, samples)
    assert samples == [{"a": 1}, {"b": 1}]
    assert collate(samples[:1]).default_factory is int


def test_convert_changes_containers_only():
    array = np.ones(2)
    sample = {"a": (array, "text"), "b": Pair((1,), None), "c": types.MappingProxyType({1: 2})}
    converted = default_convert_fn(sample)
    assert_same(converted, {"a": [array, "text"], "b": Pair([1], None), "c": {1: 2}})
    assert converted["a"][0] is array


def test_an_attribute_does_not_fall_back_to_its_class_default():
    @dataclasses.dataclass
    class Weighted:
        x: int
        weight = 1.0

        def __post_init__(self):
            self.weight = self.x * 10.0

    assert collate([Weighted(1), Weighted(2)]).weight.tolist() == [10, 20]


def test_a_dict_subclass_with_a_store_of_its_own_is_not_changed():
    class Mirrored(dict):
        def __init__(self, a):
            self.store = {}
            self["a"] = a

        def __setitem__(self, key, value):
            super().__setitem__(key, value)
            self.store[key] = value

    samples = [Mirrored(1), Mirrored(2)]
    assert collate(samples).store["a"].tolist() == [1, 2] and samples[0].store == {"a": 1}


def test_complex_tensors_do_not_narrow_the_others():
    samples = [paddle.to_tensor([1j], "complex64"), paddle.to_tensor([1e300], "float64")]
    assert collate(samples).numpy().tolist() == [[1j], [1e300]]


def test_a_masked_number():
    assert collate([np.ma.masked, 1.0]).tolist() == [None, 1.0]
