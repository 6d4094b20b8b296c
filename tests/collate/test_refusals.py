"""What default_collate_fn refuses, and what it says."""

import collections
import pickle
from fractions import Fraction

import numpy as np
import paddle
import pytest

from paddle_collate import decollate_batch, default_convert_fn
from paddle_collate import default_collate_fn as collate
from support import refusal, with_odd

A = collections.namedtuple("A", "x y")
B = collections.namedtuple("B", "x y")


@pytest.mark.parametrize("position", [0, 150, 299])
@pytest.mark.parametrize(
    ("usual", "odd", "builtin", "below", "words"),
    [
        ({"x": 1}, {"x": 2, "tag": 7}, KeyError, ("tag",), "has this key"),
        ({"x": 1, "tag": 7}, {"x": 2}, KeyError, ("tag",), "lacks this key"),
        ({"x": 1}, {"y": 2}, KeyError, ("x",), "lacks this key"),
        (1, "none", TypeError, (), "type str but sample"),
        ("a", 1, TypeError, (), "type int but sample"),
        (1, None, TypeError, (), "is None"),
        ((1, 2), None, TypeError, (), "is None"),
        ((1, 2), "ab", TypeError, (), "type str"),
        ((1, 2), {0: 1, 1: 2}, TypeError, (), "type dict"),
        (np.ones(2), [1, 2], TypeError, (), "type list"),
        (A(1, 2), B(1, 2), TypeError, (), "type B"),
        (A(1, 2), (1, 2), TypeError, (), "type tuple"),
        (A(1, 2), A(1, None), TypeError, ("y",), "is None"),
        (1, object(), TypeError, (), "type object"),
        ([1, 2], [1], RuntimeError, (), "length 1"),
        (1, 2**63 + 1, ValueError, (), str(2**63 + 1)),
        (1, 2**63, ValueError, (), "int64"),
        (0.5, 10**5000, ValueError, (), "float64"),
        (0.5, 2**53 + 1, ValueError, (), "float64"),
        (np.int64(1), np.uint64(2**63 + 1), ValueError, (), "float64"),
        (np.ones(1), np.array([2**63 - 1]), ValueError, (), "float64"),
        (np.ones(1), np.array(["a"]), TypeError, (), "<U1"),
        (np.ones(1), np.array([None]), TypeError, (), "object"),
        (np.int64(1), np.timedelta64(1, "s"), TypeError, (), "timedelta64"),
        (np.datetime64(1, "ns"), np.datetime64("3000"), ValueError, (), "3000"),
        (np.timedelta64(1, "D"), np.timedelta64(1, "Y"), TypeError, (), "timedelta64[Y]"),
        (np.ones((1, 2)), np.ones((1, 3)), ValueError, (), "shape (1, 3)"),
        (np.ones((2, 3)), np.ones((3, 2)), ValueError, (), "shape (3, 2)"),
        (np.ones(2), np.ones((2, 1)), ValueError, (), "shape (2, 1)"),
        (np.ones(2000), np.ones(1), ValueError, (), "shape (1,)"),
        (np.ones(1), 1.0, ValueError, (), "shape ()"),
        (paddle.ones([2]), paddle.ones([3]), ValueError, (), "shape (3,)"),
        (paddle.ones([2]), np.ma.ones(2), TypeError, (), None),
        ([1] * 9, [1] * 8 + ["1"], TypeError, (8,), "type str"),
        ([1] * 9, [1] * 8 + [2**64], ValueError, (8,), "int64"),
        ([0.5] * 9, [0.5] * 8 + [Fraction(1, 3)], TypeError, (8,), "Fraction"),
        (dict.fromkeys("abcdefghi", 1), dict.fromkeys("abcdefghz", 1), KeyError, ("i",), "lacks"),
    ],
    ids=lambda _: "",
)
def test_the_odd_sample_is_named_wherever_it_sits(usual, odd, builtin, below, words, position):
    error = refusal(collate, with_odd({"f": usual}, {"f": odd}, position))
    assert isinstance(error, builtin)
    assert error.path == ("f", *below)
    if words:
        assert error.sample == position
        assert words in str(error) and f"sample {position} " in str(error)


def test_the_message_gives_field_samples_and_way_out():
    samples = with_odd({"audio": {"wav": np.ones(16000)}}, {"audio": {"wav": np.ones(15999)}}, 17)
    assert str(refusal(collate, samples)) == (
        "['audio']['wav']: sample 17 has shape (15999,) but sample 0 has (16000,). "
        "To batch different lengths, declare the field with Pad() in a Collator."
    )


def test_first_axes_that_add_up_are_noticed():
    refusal(collate, [np.ones((2, 2000)), np.ones((1, 2000)), np.ones((3, 2000))])


@pytest.mark.parametrize("batch", [[], (), [object()], [{1}], "ab", {"a": 1}, 3])
def test_what_is_no_batch_of_known_samples(batch):
    assert isinstance(refusal(collate, batch), (TypeError, ValueError))


def test_errors_pickle_whole():
    error = refusal(collate, [{"x": 1}, {"x": 2, "tag": 7}])
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), copy.path, copy.sample) == (type(error), str(error), ("tag",), 1)


def test_keys_stay_text():
    message = str(refusal(collate, [{"\x1b[2J" * 1000: 1}, {}]))
    assert "\x1b" not in message and len(message) < 400


@pytest.mark.parametrize("wrap", [lambda x: [x], lambda x: {"k": x}])
def test_the_depth_limit_is_64(wrap):
    sample = 1
    for _ in range(64):
        sample = wrap(sample)
    assert len(decollate_batch(collate([sample, sample]))) == 2
    assert "64 levels" in str(refusal(collate, [wrap(sample)]))


@pytest.mark.parametrize("function", [lambda x: collate([x]), default_convert_fn, decollate_batch])
def test_cycles_are_refused(function):
    cycle = [1] * 10
    cycle += [cycle, cycle]
    assert isinstance(refusal(function, cycle), RuntimeError)
