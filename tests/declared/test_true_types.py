"""Values that a static type speaks for: typed samples, keys, dtypes, and a loader's batches."""

import dataclasses
import enum
from typing import Annotated, Any, NamedTuple, TypedDict

import numpy as np
import paddle
import pytest
from numpy.typing import NDArray
from paddle import Tensor

from paddle_collate import Collator, DataLoader, Lengths, Mask, Pad, Shape
from support import assert_same, refusal


class Batch(TypedDict):
    ids: Annotated[Tensor, Pad()]
    mask: Annotated[Tensor, Mask("ids")]
    label: Tensor


class Typed(TypedDict):
    ids: list[int]
    label: int


class Named(NamedTuple):
    ids: list[int]
    label: int


@dataclasses.dataclass
class Data:
    ids: list[int]
    label: int


COLLATOR = Collator(Batch)
ROWS = [{"ids": [5, 6], "label": 1}, {"ids": [7], "label": 0}]


@pytest.mark.parametrize("row", [Typed, Named, Data])
def test_decollating_into_the_samples_type_gives_the_samples(row):
    samples = [row(**each) for each in ROWS]
    assert_same(COLLATOR.decollate(COLLATOR(samples), into=row), samples)


@pytest.mark.parametrize(
    "fields",
    [{"ids": str}, {"ids": int}, {"score": float}, {"ids": Annotated[Tensor, Shape(2)]}],
    ids=str,
)
def test_samples_of_another_type_are_refused(fields):
    error = refusal(COLLATOR.decollate, COLLATOR(ROWS), into=TypedDict("Row", fields))
    assert next(iter(fields)) in str(error) and error.sample is not None


def test_a_name_holds_within_each_sample():
    row = TypedDict("Row", dict.fromkeys(("ids", "tags"), Annotated[NDArray[np.int64], Shape("n")]))
    batch = {**COLLATOR(ROWS), "tags": np.ones((2, 2), "i8")}
    samples = COLLATOR.decollate(batch, like={"tags": "ids"}, into=row)
    assert [sample["tags"].tolist() for sample in samples] == [[1, 1], [1]]
    assert refusal(COLLATOR.decollate, batch, into=row).sample == 1


@pytest.mark.parametrize("given", [np.array, paddle.to_tensor, list])
@pytest.mark.parametrize("counts", [[2, 0], [0, 2], [1, 1]])
def test_boxes_that_number_the_batch_size_are_split_by_their_counts(given, counts):
    batch = {**COLLATOR(ROWS), "bbox": paddle.ones([2, 6]), "bbox_num": given(counts)}
    samples = COLLATOR.decollate(batch, like={"bbox": "bbox_num"})
    assert [sample["bbox"].shape for sample in samples] == [[count, 6] for count in counts]


@pytest.mark.parametrize("counts", [[1, 2], [3, -1], [2], [1, 1, 0], [1.5, 0.5], [[1], [1]]])
def test_counts_that_do_not_fit_are_refused(counts):
    batch = {**COLLATOR(ROWS), "bbox": np.ones((2, 6)), "bbox_num": np.array(counts)}
    refusal(COLLATOR.decollate, batch, like={"bbox": "bbox_num"})


def test_declared_lengths_are_counts():
    collator = Collator(rules={"ids": Pad(), "n": Lengths("ids")})
    samples = collator.decollate({**collator(ROWS), "flat": np.arange(3)}, like={"flat": "n"})
    assert [sample["flat"].tolist() for sample in samples] == [[0, 1], [2]]


def test_keys_are_held_to_their_type():
    assert list(Collator(dict[int, Tensor])([{1: 2}])) == [1]
    assert "str" in str(refusal(Collator(dict[str, Tensor]), [{1: 2}]))
    refusal(Collator(list[dict[str, int]]), [{1: 2}])


@pytest.mark.parametrize("name", ["Float32DType", "Int8DType", "UInt16DType", "Complex64DType"])
def test_a_class_of_dtypes_gives_its_dtype(name):
    cls = getattr(np.dtypes, name)
    assert Collator(np.ndarray[Any, cls])([1, 2]).dtype == cls()


class Labels(TypedDict):
    label: Tensor


class LabelLoader(DataLoader[Labels]): ...


@pytest.mark.parametrize("loader", [DataLoader[Labels], LabelLoader])
def test_a_typed_loader_without_a_function_is_held_to_its_type(loader):
    (batch,) = loader([{"label": 1}])
    assert isinstance(batch["label"], Tensor)
    for dataset in ([{"lable": 1}], [{"label": "a"}], [(1, 2)]):
        assert "collate_fn" in str(refusal(list, loader(dataset)))


def test_a_typed_loader_is_held_to_its_type_after_as_tensors():
    (batch,) = LabelLoader([1], collate_fn=lambda ys: {"label": np.array(ys)}, as_tensors=True)
    assert isinstance(batch["label"], Tensor)
    refusal(list, LabelLoader([1], collate_fn=len, as_tensors=True))


def test_a_subclass_that_makes_its_own_batches_is_left_alone():
    class Totals(DataLoader[int]):
        def __iter__(self):
            return (int(batch.sum()) for batch in super().__iter__())

    assert list(Totals([1, 2], batch_size=2)) == [3]


class Level(enum.IntEnum):
    LOW = 1


@pytest.mark.parametrize(
    ("form", "added", "expected"),
    [
        (list[float], paddle.full([2, 1], 1.5, "bfloat16"), [1.5]),
        (tuple[float], paddle.full([2, 1], 1.5, "bfloat16"), (1.5,)),
        (list[list[float]], paddle.full([2, 1, 1], 1.5, "bfloat16"), [[1.5]]),
        (np.float32, np.full(2, 0.1, "f4"), np.float32(0.1)),
        (list[np.uint8], paddle.ones([2, 1], "uint8"), [np.uint8(1)]),
        (Level, np.ones(2, int), Level.LOW),
    ],
)
def test_numbers_come_back_as_declared(form, added, expected):
    samples = COLLATOR.decollate({**COLLATOR(ROWS), "x": added}, into=TypedDict("Row", {"x": form}))
    assert_same(samples[0]["x"], expected)


@pytest.mark.parametrize("form", [Level, np.uint8])
def test_a_number_that_the_class_lacks_is_refused(form):
    batch = {**COLLATOR(ROWS), "x": np.array([1, -1])}
    assert refusal(COLLATOR.decollate, batch, into=TypedDict("Row", {"x": form})).sample == 1
