"""A collator's result has exactly the declared type, in every form of declaration."""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from paddle import Tensor
from typing_extensions import NotRequired, TypedDict, assert_type

from paddle_collate import (
    CollateFn,
    Collator,
    Computed,
    Concat,
    DataLoader,
    From,
    Lengths,
    Mask,
    Offsets,
    Pad,
    PerSample,
    Positions,
    Segments,
    Stack,
    Unsqueeze,
    Using,
    decollate_batch,
)
from typing_tests import samples as s
from typing_tests.runtime import check


def join(names: list[str]) -> str:
    return " ".join(names)


class Batch(TypedDict):
    ids: Annotated[Tensor, Pad(0, multiple_of=8)]
    mask: Annotated[NDArray[np.bool_], Mask("ids")]
    lengths: Annotated[NDArray[np.int32], Lengths("ids")]
    flat: Annotated[NDArray[np.int64], From("ids"), Concat()]
    offsets: Annotated[Tensor, Offsets("flat")]
    floats: Annotated[Tensor, From("ids"), Stack(dtype="float32")]
    name: list[str]
    joined: Annotated[str, From("name"), Using(join)]
    weight: NotRequired[Tensor]


class Named(NamedTuple):
    ids: NDArray[np.float32]
    label: Tensor | None


@dataclass(frozen=True)
class Record:
    ids: Tensor
    name: list[str]


Positional = tuple[Annotated[Tensor, Pad()], NDArray[np.int8]]
Plain = tuple[Tensor, NDArray[np.int8]]

batch = Collator(Batch)(s.rows)
check(assert_type(batch, Batch), Batch)
check(assert_type(batch["ids"], Tensor), Tensor)
check(assert_type(batch["lengths"], NDArray[np.int32]), NDArray[np.int32])
check(assert_type(Collator(Named)(s.rows), Named), Named)
check(assert_type(Collator(Record, rules={"ids": Pad(1)})(s.rows), Record), Record)
check(assert_type(Collator(Positional)(s.labelled), Plain), Plain)
check(assert_type(Collator(tuple[Tensor, NDArray[np.int8]])(s.labelled), Plain), Plain)
check(assert_type(Collator(Annotated[Tensor, Pad()])(s.arrays), Tensor), Tensor)
check(assert_type(Collator(rules={"ids": Pad()}, skip_none=True)(s.rows), Any), Any)
check(assert_type(Collator(types={str: join})(s.strs), Any), str)
check(assert_type(Collator(Batch).decollate(batch), list[Any]), list[Any])

for loaded in DataLoader(s.rows, batch_size=2, collate_fn=Collator(Batch)):
    check(assert_type(loaded, Batch), Batch)

loader: DataLoader[Record] = DataLoader(s.rows, collate_fn=Collator(Record))


def double(ids: Tensor) -> Tensor:
    return ids * 2


class Packed(TypedDict):
    ids: Annotated[Tensor, Concat(to=8, first=-100), Unsqueeze(0)]
    positions: Annotated[NDArray[np.int32], Positions("ids")]
    segments: Annotated[Tensor, Segments("ids")]
    doubled: Annotated[Tensor, Computed(double, "ids")]
    name: PerSample[str]


def repeat(rows: list[s.Row]) -> list[s.Row]:
    return rows + rows


# with the type of the samples
of_rows = assert_type(Collator(Packed, sample=s.Row), Collator[Packed, s.Row])
check(assert_type(of_rows(s.rows), Packed), Packed)
check(assert_type(next(iter(DataLoader(s.rows, collate_fn=of_rows))), Packed), Packed)
as_function: CollateFn[s.Row, Packed] = of_rows
of_anything: Collator[Packed] = Collator(Packed)
assert_type(of_anything, Collator[Packed, Any])
check(assert_type(Collator(Record, sample=s.Row, before=repeat)(s.rows), Record), Record)
check(assert_type(Collator(Plain, sample=s.Labelled)(s.labelled), Plain), Plain)
check(assert_type(Collator(sample=s.Row)(s.rows), Any), Any)
gaps: list[s.Row | None] = [None, *s.rows]
skipping = Collator(Record, sample=s.Row, skip_none=True)
check(assert_type(next(iter(DataLoader(gaps, batch_size=2, collate_fn=skipping))), Record), Record)

kept = assert_type(PerSample(s.arrays), PerSample[NDArray[np.float32]])
check(
    assert_type(decollate_batch(kept, detach=False), list[NDArray[np.float32]]),
    list[NDArray[np.float32]],
)
predicted = {**batch, "guess": batch["ids"]}
check(
    assert_type(Collator(Batch).decollate(predicted, like={"guess": "ids"}), list[Any]), list[Any]
)
