import collections
import dataclasses
from pathlib import Path

import numpy as np
import paddle
import pytest

from paddle_collate import PerSample, decollate_batch, default_collate_fn
from support import assert_same, refusal

Pair = collections.namedtuple("Pair", "x y")


@dataclasses.dataclass
class Item:
    x: object


def test_arrays_split_into_views_of_rows():
    batch = np.arange(6).reshape(2, 3)
    rows = decollate_batch(batch)
    assert_same(rows, [np.arange(3), np.arange(3, 6)])
    assert np.shares_memory(rows[1], batch)


def test_tensors_split_into_views():
    batch = paddle.zeros([2, 3])
    rows = decollate_batch(batch)
    batch[1, 0] = 5
    assert rows[1].tolist() == [5, 0, 0]


def test_detach_leaves_the_graph_and_gives_python_numbers():
    batch = paddle.to_tensor([[1.0], [2.0]], stop_gradient=False) * 1
    assert all(row.stop_gradient for row in decollate_batch(batch))
    assert_same(decollate_batch(batch[:, 0]), [1.0, 2.0])
    assert_same(decollate_batch(paddle.to_tensor([1.5]).astype("bfloat16")), [1.5])
    assert_same(decollate_batch(batch.sum()), 3.0)


def test_without_detach_the_graph_and_the_classes_stay():
    source = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
    decollate_batch(source * 3, detach=False)[1].backward()
    assert source.grad.tolist() == [0, 3]
    assert_same(decollate_batch(np.array([1, 2]), detach=False), [np.array(1), np.array(2)])


def test_dates_do_not_become_ints():
    dates = np.array([1, 2], "M8[ns]")
    assert_same(decollate_batch(dates), list(dates))


@pytest.mark.parametrize("pad", [True, False])
def test_what_has_no_batch_axis_repeats(pad):
    rest = {"cfg": {"lr": 0.1}, "size": [], "name": "run", "path": Path("a"), "none": None}
    batch = {"y": paddle.to_tensor([1, 2]), "loss": paddle.to_tensor(0.5), **rest}
    samples = decollate_batch(batch, pad=pad)
    assert samples == [{"y": y, "loss": 0.5, **rest} for y in (1, 2)]
    assert samples[0]["cfg"] is not samples[1]["cfg"]


@pytest.mark.parametrize("whole", [None, 0.5, "text", b"ab", Path("a"), [], {}, {"lr": 0.1}])
def test_a_whole_input_without_batch_axis_comes_back(whole):
    assert_same(decollate_batch(whole), whole)


def test_fields_of_different_lengths():
    batch = {"a": [1, 2, 3], "b": [4, 5]}
    assert decollate_batch(batch, fill_value=0)[2:] == [{"a": 3, "b": 0}]
    assert decollate_batch(batch, pad=False) == [{"a": 1, "b": 4}, {"a": 2, "b": 5}]


def test_a_list_of_arrays_is_a_list_of_fields():
    samples = decollate_batch([np.zeros((2, 3)), np.array([5, 6])])
    assert_same(samples, [[np.zeros(3), 5], [np.zeros(3), 6]])


@pytest.mark.parametrize("counts", [(2, 2), (2, 3)])
def test_per_sample_gives_each_sample_its_entry(counts):
    boxes = [np.full((n, 4), i) for i, n in enumerate(counts)]
    samples = decollate_batch({"boxes": PerSample(boxes), "y": np.ones(2)})
    assert_same([sample["boxes"] for sample in samples], boxes)


@pytest.mark.parametrize("entries", [[np.ones((3, 4)), np.ones((2, 4))], [["x"], ["y", "z"]]])
@pytest.mark.parametrize("pad", [True, False])
def test_an_unmarked_ragged_list_is_refused(entries, pad):
    error = refusal(decollate_batch, {"boxes": entries, "y": np.ones(2)}, pad=pad)
    assert error.path == ("boxes",) and "PerSample" in str(error)
    refusal(decollate_batch, [np.ones(2), entries], pad=pad)


def test_a_list_of_records_without_batch_axis_has_one_entry_per_sample():
    samples = decollate_batch({"meta": [{"id": 1}, {"id": 2}], "y": [0, 1]})
    assert samples == [{"meta": {"id": 1}, "y": 0}, {"meta": {"id": 2}, "y": 1}]


@pytest.mark.parametrize("ids", [np.arange(2), paddle.arange(2), {"inner": np.arange(2)}])
@pytest.mark.parametrize("other", [np.ones((5, 4)), [0.4, 0.5, 0.6], {"mean": [0.4, 0.5, 0.6]}])
def test_no_rows_are_invented_for_an_array(ids, other):
    message = str(refusal(decollate_batch, {"ids": ids, "other": other}))
    assert "'ids'" in message and "'other'" in message


@pytest.mark.parametrize(
    "samples",
    [
        [Pair(1, "a"), Pair(2, None)],
        [Item([1, None]), Item([2, None])],
        [collections.OrderedDict(x=1, w=[None, None])] * 2,
    ],
)
def test_records_come_back(samples):
    assert_same(decollate_batch(default_collate_fn(samples)), samples)


def test_an_empty_batch_has_no_samples():
    assert decollate_batch({"x": paddle.zeros([0, 3]), "name": "run"}) == []


def test_a_list_of_settings_repeats_and_a_masked_number_stays_hidden():
    batch = {"y": np.arange(2), "groups": [{"lr": 0.1}], "loss": np.ma.array(7, mask=True)}
    assert decollate_batch(batch)[1] == {"y": 1, "groups": [{"lr": 0.1}], "loss": None}
