"""`Concat(to=, rows=)`, beside a plain loop."""

from typing import Annotated, TypedDict

import numpy as np
import paddle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.typing import NDArray

from paddle_collate import Collator, Concat, Lengths, Offsets, Positions, Segments, Shape, Table
from support import refusal

RULES = {
    "ids": Concat(to=4, rows=3, value=-1),
    "labels": Concat(like="ids", value=-100, first=-7),
    "positions": Positions("ids"),
    "segments": Segments("ids"),
    "offsets": Offsets("labels"),
    "lengths": Lengths("ids"),
}


def by_hand(rows):
    batch = {name: np.full((3, 4), fill) for name, fill in zip(RULES, (-1, -100, 0, -1))}
    row, used, offsets = 0, 0, []
    for number, ids in enumerate(rows):
        if used + len(ids) > 4:
            row, used = row + 1, 0
        if row == 3:
            return number
        for name, values in zip(RULES, (ids, [-7, *ids[1:]][: len(ids)], range(len(ids)), number)):
            batch[name][row, used : used + len(ids)] = values
        offsets.append(4 * row + used)
        used += len(ids)
    return batch | {"offsets": offsets, "lengths": list(map(len, rows))}


FORMS = [list, lambda ids: np.array(ids, int), lambda ids: paddle.to_tensor(np.array(ids, int))]


@settings(max_examples=300)
@given(
    st.lists(st.lists(st.integers(1, 9), max_size=4), min_size=1, max_size=7),
    st.sampled_from(FORMS),
)
def test_rows_fill_in_order_and_split_again(rows, form):
    collator, expected = Collator(rules=RULES), by_hand(rows)
    samples = [{"ids": form(ids), "labels": form(ids)} for ids in rows]
    if isinstance(expected, int):
        error = refusal(collator, samples)
        assert error.sample == expected and "rows=3" in str(error)
        return
    for batch in (collator(samples), collator(Table.from_samples(samples))):
        assert {k: v.tolist() for k, v in batch.items()} == {
            k: np.asarray(v).tolist() for k, v in expected.items()
        }
    batch["logits"] = np.stack([np.asarray(batch["ids"])] * 5, -1)
    split = collator.decollate(batch, like={"logits": "ids"})
    assert [each["ids"].tolist() for each in split] == rows
    assert [each["logits"][:, 4].tolist() for each in split] == rows
    assert [each["labels"].tolist()[1:] for each in split] == [ids[1:] for ids in rows]


@pytest.mark.parametrize("axis", [1, -1])
def test_another_axis_and_a_shift_into_the_flattened_rows(axis):
    rules = {
        "x": Concat(axis, to=4, rows=2),
        "at": Concat(shift_by="x"),
        "n": Lengths("x"),
        "m": Lengths("at"),
    }
    samples = [{"x": np.full((2, n), n), "at": [0, n - 1]} for n in (3, 2, 1)]
    collator = Collator(rules=rules)
    batch = collator(samples)
    assert batch["x"].tolist() == [[[3, 3, 3, 0]] * 2, [[2, 2, 1, 0]] * 2]
    assert batch["at"].tolist() == [0, 2, 4, 5, 6, 6]
    for own, sample in zip(collator.decollate(batch), samples, strict=True):
        assert own["x"].tolist() == sample["x"].tolist() and own["at"].tolist() == sample["at"]


class Frames(TypedDict):
    x: Annotated[NDArray[np.float32], Concat(to=4, rows=2), Shape("rows", "tokens", 3)]
    of: Annotated[NDArray[np.int32], Segments("x"), Shape("rows", "tokens")]


def test_declared_shapes_count_the_rows():
    assert Collator(Frames)([{"x": []}])["x"].shape == (2, 4, 3)
    assert Collator(Frames)([{"x": np.ones((2, 3))}])["of"].dtype == np.int32
    assert refusal(Collator(Frames), [{"x": np.ones((1, n))} for n in (2, 3, 2)]).sample == 0


def test_what_is_refused():
    collator = Collator(rules={"ids": Concat(to=2, rows=9), "at": Offsets("ids")})
    error = refusal(collator, [{"ids": [1]}, {"ids": [1, 2, 3]}])
    assert error.sample == 1 and "length 3, but a row holds 2" in str(error)
    assert "with Lengths()" in str(refusal(collator.decollate, collator([{"ids": [1]}])))
    batch = Collator(rules=RULES)([{"ids": [1], "labels": [1]}]) | {"y": np.ones((3, 3))}
    assert "3 rows of 4" in str(refusal(Collator(rules=RULES).decollate, batch, like={"y": "ids"}))
    for options in (
        {"rows": 2},
        {"to": 2, "rows": 0},
        {"like": "a", "rows": 2},
        {"to": 2, "rows": 0.5},
    ):
        refusal(Concat, **options)
