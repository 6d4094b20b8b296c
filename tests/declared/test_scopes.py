"""A postponed annotation means what it does where its class is defined."""

from __future__ import annotations

import dataclasses
import functools
from typing import Annotated, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import pytest
from numpy.typing import NDArray
from paddle import Tensor
from typing_extensions import TypedDict

from paddle_collate import Collator, Computed, Pad
from support import refusal

pad_id = 0  # the functions below have a variable of this name
ROWS = [{"ids": [1, 2]}, {"ids": [3]}]
T = TypeVar("T")


class Logging(Collator):
    def __init__(self, batch, pad_id=-5):
        super().__init__(batch)


def through_a_helper(batch, pad_id=-7):
    return Collator(batch)


def padding(collator):
    batch = collator(ROWS)
    return int((batch["ids"] if isinstance(batch, dict) else batch.ids)[1, 1])


@pytest.mark.parametrize(
    "build", [Collator, Logging, through_a_helper, functools.partial(Collator)]
)
def test_a_functions_variable_wins_over_a_global(build, pad_id=99):
    class Typed(TypedDict):
        ids: Annotated[Tensor, Pad(pad_id)]

    class Named(NamedTuple):
        ids: Annotated[Tensor, Pad(pad_id)]

    @dataclasses.dataclass
    class Data:
        ids: Annotated[Tensor, Pad(pad_id)]

    assert [padding(build(batch)) for batch in (Typed, Named, Data)] == [99] * 3


def test_each_call_has_its_own_value():
    def make(pad_id):
        class Batch(TypedDict):
            ids: Annotated[Tensor, Pad(pad_id)]

        return Collator(Batch)

    assert [padding(make(value)) for value in (7, 8)] == [7, 8]


def test_a_class_inside_a_subclasss_constructor():
    class Padding(Collator):
        def __init__(self, pad_id):
            class Batch(TypedDict):
                ids: Annotated[Tensor, Pad(pad_id)]

            super().__init__(Batch)

    assert padding(Padding(99)) == 99


def test_an_enclosing_functions_variable_and_a_lambda(pad_id=99):
    def make():
        class Batch(TypedDict):
            ids: Annotated[Tensor, Pad(pad_id)]
            real: Annotated[Tensor, Computed(lambda ids: ids != pad_id, "ids")]

        return Collator(Batch)

    assert make()(ROWS)["real"].tolist() == [[True, True], [True, False]]


class Global(TypedDict):
    ids: Annotated[Tensor, Pad(pad_id)]


def test_a_modules_class_does_not_see_the_callers_variables(pad_id=99):
    class Child(Global):
        more: Annotated[Tensor, Pad(pad_id)]

    assert padding(Collator(Global)) == 0
    batch = Collator(Child)([{"ids": row["ids"], "more": row["ids"]} for row in ROWS])
    assert (int(batch["ids"][1, 1]), int(batch["more"][1, 1])) == (0, 99)


def returned(pad_id):
    class Batch(TypedDict):
        ids: Annotated[Tensor, Pad(pad_id)]

    return Batch


def returned_without_variables():
    class Batch(TypedDict):
        ids: Annotated[Tensor, Pad(pad_id)]

    return Batch


def test_the_variable_of_a_function_that_has_returned_is_an_error():
    assert "'pad_id'" in str(refusal(Collator, returned(99)))
    assert padding(Collator(returned_without_variables())) == 0


def test_a_class_variable_hides_a_constant_but_not_a_type():
    @dataclasses.dataclass
    class Batch:
        pad_id: ClassVar[int] = 99
        ids: Annotated[Tensor, Pad(pad_id)]
        Tensor: Tensor | None = None

    assert padding(Collator(Batch)) == 99


def test_a_class_that_does_not_say_where_it_was_made_is_not_guessed_at(pad_id=99):
    batch = TypedDict("Made", {"ids": "Annotated[Tensor, Pad(pad_id)]"})  # noqa: UP013
    assert "'pad_id'" in str(refusal(Collator, batch))


class Base(TypedDict, Generic[T]):
    ids: Annotated[T, Pad()]


class Child(Base[Tensor], Generic[T]):
    own: T


@dataclasses.dataclass
class DataBase(Generic[T]):
    ids: Annotated[T, Pad()]


@dataclasses.dataclass
class DataChild(DataBase[Tensor], Generic[T]):
    own: T


@pytest.mark.parametrize("child", [Child, DataChild])
def test_an_inherited_field_keeps_its_own_type_argument(child):
    batch = Collator(child[NDArray[np.int8]])([{"ids": [1], "own": 1}])
    fields = batch if isinstance(batch, dict) else vars(batch)
    assert isinstance(fields["ids"], Tensor) and fields["own"].dtype == np.int8
