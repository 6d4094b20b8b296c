"""How declarations are read. Annotations are postponed here, the harder case."""

from __future__ import annotations

import dataclasses
import pickle
import types
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, TypeVar

import numpy as np
import paddle
import pytest
from numpy.typing import NDArray
from paddle import Tensor
from typing_extensions import NotRequired, ReadOnly, Required, TypeAliasType, TypedDict

from paddle_collate import (
    Collator,
    Computed,
    Concat,
    From,
    Lengths,
    Mask,
    Offsets,
    Pad,
    Positions,
    Stack,
    Unsqueeze,
    Using,
    decollate_batch,
)
from support import assert_same, refusal

T = TypeVar("T")
Ints = NDArray[np.int64]
Padded = TypeAliasType("Padded", Annotated[T, Pad(-1)], type_params=(T,))
Label = NewType("Label", Ints)


class Base(TypedDict, Generic[T]):
    ids: ReadOnly[Padded[T]]


class Inherited(Base[Ints], total=False):
    label: Required[Annotated[Label, "a note for another library"]]
    weight: NDArray[np.float32]


class Optionals(TypedDict):
    maybe: Annotated[Ints | None, Pad()]
    mask: Annotated[NDArray[np.bool_] | None, Mask("maybe")]
    extra: NotRequired[Ints]


class Named(NamedTuple):
    ids: Annotated[Ints, Pad()]
    lengths: Annotated[Ints, Lengths("ids")]
    name: list[str]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Nested:
    mask: Annotated[Ints, Mask("text.ids")]
    text: Named
    first: Annotated[Ints, From("pair"), Stack()]
    pair: tuple[Ints, Annotated[Ints, From(0)]]


class Recursive(TypedDict):
    child: Recursive


class Unresolvable(TypedDict):
    x: Missing  # noqa: F821


class Image:
    pass


def batch_of(**fields):
    return TypedDict("Batch", fields)


def test_aliases_inheritance_and_qualifiers():
    samples = [{"ids": [1], "label": 0, "unnamed": object()}, {"ids": [], "label": 1}]
    assert_same(Collator(Inherited)(samples), {"ids": np.array([[1], [-1]]), "label": np.arange(2)})
    assert refusal(Collator(Inherited), [{"ids": [1]}]).path == ("label",)


def test_classes_local_to_a_function():
    class Inner(TypedDict):
        x: Ints

    class Outer(TypedDict):
        inner: Inner

    assert_same(Collator(Outer)([{"inner": {"x": 1}}]), {"inner": {"x": np.array([1])}})


def test_optional_fields_are_there_for_all_or_none():
    collator = Collator(Optionals)
    assert collator([{"maybe": None}] * 2) == {"maybe": None, "mask": None}
    assert list(collator([{"maybe": [1], "extra": 1}])) == ["maybe", "mask", "extra"]
    error = refusal(collator, [{"maybe": [1]}, {"maybe": None}])
    assert (error.path, error.sample) == (("maybe",), 1)
    error = refusal(collator, [{"maybe": None}] * 2 + [{"maybe": None, "extra": 1}])
    assert (error.path, error.sample) == (("extra",), 2)


@pytest.mark.parametrize(
    "sample",
    [
        {"name": "a", "ids": [1]},
        types.MappingProxyType({"name": "a", "ids": [1]}),
        types.SimpleNamespace(name="a", ids=[1]),
        NamedTuple("Sample", [("name", str), ("ids", list)])("a", [1]),
        ([1], "a"),
        [[1], "a", "left out"],
    ],
)
def test_fields_are_read_by_name_or_position(sample):
    assert_same(Collator(Named)([sample]), Named(np.array([[1]]), np.array([1]), ["a"]))


@pytest.mark.parametrize("odd", [{"ids": [1]}, ([1],), None, "text", 3])
def test_a_sample_without_the_field_is_named(odd):
    assert refusal(Collator(Named), [{"ids": [1], "name": "a"}, odd]).sample == 1


def test_nesting_from_and_references_across_records():
    batch = Collator(Nested)([{"text": ([1] * n, "a"), "pair": (n, 9)} for n in (1, 2)])
    assert batch.mask.tolist() == [[1, 0], [1, 1]]
    assert batch.first.tolist() == [[1, 9], [2, 9]]
    assert_same(batch.pair, (np.array([1, 2]), np.array([1, 2])))


def test_dicts_and_tuples_of_one_type():
    assert_same(Collator(dict[str, Tensor])([{"a": 1}]), {"a": paddle.to_tensor([1])})
    assert_same(Collator(tuple[Ints, ...])([[1, 2]]), (np.array([1]), np.array([2])))
    refusal(Collator(dict[str, Tensor]), [{"a": 1}, {"a": 1, "b": 2}])


def test_lists_keep_one_entry_per_sample():
    tags, boxes = [["x"], ["y", "z"]], [np.ones((2, 4)), np.zeros((2, 4))]
    collator = Collator(batch_of(tags=list[list[str]], boxes=list[NDArray[np.float64]], any=Any))
    batch = collator([{"tags": t, "boxes": b, "any": (1, "a")} for t, b in zip(tags, boxes)])
    assert batch["tags"] == tags and batch["boxes"][1] is boxes[1]
    assert_same(batch["any"], [np.array([1, 1]), ["a", "a"]])
    for kept in (batch, pickle.loads(pickle.dumps(batch))):
        assert_same([sample["boxes"] for sample in decollate_batch(kept)], boxes)


@pytest.mark.parametrize(
    ("entry", "given", "kept"),
    [
        (int, np.int8(1), 1),
        (float, 1, 1),
        (str | None, None, None),
        (Literal["a", "b"], "b", "b"),
        (list[str], ("a",), ["a"]),
        (NDArray[np.float32], [1, 2], np.array([1, 2], np.float32)),
        (Tensor, np.array([50000], np.uint16), paddle.to_tensor([50000], "int32")),
    ],
)
def test_list_entries_become_their_declared_type(entry, given, kept):
    assert_same(Collator(list[entry])([given]), [kept])


@pytest.mark.parametrize(
    ("entry", "right", "wrong"),
    [
        (str, "a", Path("a")),
        (str, "a", None),
        (int, 1, 0.5),
        (Literal["a"], "a", "c"),
        (list[str], ["a"], ["a", 1]),
        (list[str], ["a"], "ab"),
        (Ints, [1], [0.5]),
    ],
)
def test_list_entries_of_another_type_are_refused(entry, right, wrong):
    assert refusal(Collator(list[entry]), [right, wrong]).sample == 1


def test_rules_replace_a_rule_and_keep_its_source():
    batch = batch_of(x=Annotated[Ints, From("ids"), Pad(0)])
    collator = Collator(batch, rules={"x": Pad(7, to=2)})
    assert collator([{"ids": [1]}])["x"].tolist() == [[1, 7]]
    for name in (("text", "ids"), "text.ids"):
        collator = Collator(Nested, rules={name: Pad(7, to=2)})
        assert collator([{"text": ([1], "a"), "pair": (1, 2)}]).text.ids.tolist() == [[1, 7]]


def test_without_a_declaration_other_fields_get_the_default():
    rules = {("a", "ids"): Pad(), "mask": Mask(("a", "ids"))}
    batch = Collator(rules=rules)([{"y": n, "a": {"ids": [1] * n, "s": "x"}} for n in (1, 2)])
    inner = {"ids": np.array([[1, 0], [1, 1]]), "s": ["x", "x"]}
    assert_same(batch, {"y": np.array([1, 2]), "a": inner, "mask": inner["ids"] == 1})
    batch = Collator(rules={0: Pad()})([(paddle.ones([1]), 1), (paddle.ones([2]), 2)])
    assert_same(batch, [paddle.to_tensor([[1.0, 0], [1, 1]]), np.array([1, 2])])
    assert refusal(Collator(rules={"idz": Pad()}), [{"ids": [1]}]).path == ("idz",)


def test_using_is_held_to_the_declared_type():
    def collate(annotation, fn):
        return Collator(batch_of(x=Annotated[annotation, Using(fn)]))([{"x": 1}, {"x": 2}])["x"]

    assert collate(int, sum) == 3
    assert_same(collate(Tensor, np.array), paddle.to_tensor([1, 2]))
    assert refusal(collate, str, sum).path == ("x",)


def test_types_apply_at_any_depth_and_to_subclasses():
    class Photo(Image):
        pass

    rules = {Image: lambda images: np.zeros(len(images))}
    batch = Collator(types=rules)([{"a": [(Image(), 1)]}, {"a": [(Photo(), 2)]}])
    assert_same(batch, {"a": [[np.zeros(2), np.array([1, 2])]]})
    declared = Collator(batch_of(a=Tensor, b=list[Image]), types=rules)
    assert declared([{"a": Image(), "b": Image()}])["a"].shape == [1]
    assert Collator(types={int: sum})([[1] * 9] * 2) == [2] * 9
    assert refusal(Collator(types=rules), [Image(), Image(), 1]).sample == 2
    refusal(Collator(), [Image()])


def test_skip_none():
    collator = Collator(Named, skip_none=True)
    assert collator([None, ([1], "a")]).name == ["a"]
    assert "all 2 samples are None" in str(refusal(collator, [None, None]))
    assert refusal(collator, [None, ([1], "a"), None, ([1], 2)]).sample == 3


def test_a_collator_pickles_and_has_a_readable_repr():
    collator = Collator(Named, rules={"ids": Pad(3, to=2, dtype=paddle.int64)}, skip_none=True)
    assert repr(collator) == (
        "Collator(Named, rules={'ids': Pad(value=3, dtype='int64', to=2)}, skip_none=True)"
    )
    assert pickle.loads(pickle.dumps(collator))([([1], "a")]).ids.tolist() == [[1, 3]]


def x(*rules, annotation=Tensor, **others):
    return batch_of(x=Annotated[(annotation, *rules)], **others)


PAD = Annotated[Tensor, Pad()]


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: Collator(x(Mask("idz"), ids=PAD)), "'idz', which is no other field"),
        (lambda: Collator(x(Mask("y"), y=Tensor)), "not padded"),
        (lambda: Collator(x(Offsets("y"), y=PAD)), "not concatenated"),
        (lambda: Collator(x(Concat(shift_by="y"), y=PAD)), "not concatenated"),
        (lambda: Collator(x(Pad(like="y"), y=Annotated[Tensor, Pad(like="x")])), "each other"),
        (lambda: Collator(x(Pad(like="y", at_most=2), y=Annotated[Tensor, Pad(to=4)])), "bounds"),
        (lambda: Collator(x(Positions("y"), y=PAD)), "not concatenated"),
        (lambda: Collator(x(Computed(abs, "x"))), "no other field"),
        (lambda: Collator(x(Computed(abs, "y"), From("z"), y=PAD)), "reads no samples"),
        (lambda: Collator(x(Unsqueeze(0), annotation=list[int])), "makes an array"),
        (lambda: Collator(dict[str, Tensor], rules={"a": Pad()}), "use a TypedDict"),
        (lambda: Collator(Named, before=3), "before="),
        (lambda: Pad(at_least=3, at_most=2), "at_least <= to <= at_most"),
        (lambda: Pad(at_most=5, multiple_of=4), "multiple"),
        (lambda: Pad(to=2, truncate="middle"), "truncate is"),
        (lambda: Concat(to=-1), "0 or more"),
        (lambda: Computed(abs), "names of fields"),
        (lambda: Unsqueeze(), "integers"),
        (lambda: Collator(x(Pad(like="y", side="left"), y=PAD)), "on the right"),
        (lambda: Collator(x(Pad(), Concat())), "has both"),
        (lambda: Collator(x(Pad)), "must be called"),
        (lambda: Collator(x(Mask)), "must be called"),
        (lambda: Collator(x(Pad(), annotation=list[int])), "makes an array"),
        (lambda: Collator(x(Stack(dtype="uint16"))), "use int32"),
        (lambda: Collator(x(Stack(dtype="int8"), annotation=Ints)), "does not allow"),
        (lambda: Collator(x(Pad(0.5), annotation=Ints)), "pad value"),
        (lambda: Collator(batch_of(x=int)), "list[int]"),
        (lambda: Collator(batch_of(x=list[PAD])), "entries of a list"),
        (lambda: Collator(Named, rules={"idz": Pad()}), "'idz'"),
        (lambda: Collator(Named, rules={"ids": sum}), "Using()"),
        (lambda: Collator(types={"Image": sum}), "maps classes"),
        (lambda: Collator(Recursive), "contains itself"),
        (lambda: Collator(Unresolvable), "Missing"),
        (lambda: Pad(side="top"), "side"),
        (lambda: Pad(multiple_of=0), "multiple_of"),
        (lambda: Pad(to=5, multiple_of=4), "multiple"),
        (lambda: Pad(to=(1, 2)), "one per axis"),
        (lambda: Pad(truncate=True), "to="),
        (lambda: Pad(None), "pad value"),
        (lambda: Stack(dtype="floaty"), "no dtype"),
    ],
)
def test_a_wrong_declaration_fails_when_it_is_built(build, words):
    assert words in str(refusal(build))


def test_none_in_a_list_that_may_be_absent_is_an_entry():
    collator = Collator(batch_of(x=NotRequired[list[str | None]]))
    for values in (["a", None], [None, None]):
        assert collator([{"x": value} for value in values]) == {"x": values}


def test_a_method_is_no_field():
    sample = NamedTuple("Sample", [("x", int)])(1)
    assert refusal(Collator(batch_of(index=list[Any])), [sample]).path == ("index",)


def test_a_functions_result_is_cast_checked_and_split_like_any_other():
    floats = Collator(Annotated[Tensor, Stack(dtype="float32")], types={int: paddle.to_tensor})
    assert floats([1, 2]).dtype == paddle.float32
    assert refusal(Collator(Annotated[Ints, Using(np.array)]), ["12", "3"]).sample is None
    rows = [np.array([1, 2]), np.array([3, 4])]
    assert_same(decollate_batch(Collator(Annotated[list[Any], Using(list)])(rows)), rows)


def test_containers_that_do_not_suit_the_declaration():
    refusal(Collator(dict[str, Ints]), [(1, 2)])
    refusal(Collator(tuple[Ints, ...]), [{"a": 1}])
    refusal(Collator(rules={0: Pad(), "mask": Mask(0)}), [([1],)])
