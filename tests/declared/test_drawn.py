"""Drawn declarations and samples: a batch has its declared type and shape, or is refused."""

import dataclasses
import math
from typing import Annotated, Literal, NamedTuple, TypedDict

import jaxtyping
import numpy as np
import paddle
from hypothesis import given, settings
from hypothesis import strategies as st

from paddle_collate import Collator, Concat, Fill, Pad, Shape, Stack, Unsqueeze
from support import refusal

DTYPES = {"float32": jaxtyping.Float32, "int64": jaxtyping.Int64, "uint8": jaxtyping.UInt8}
RECORDS = [
    lambda forms: TypedDict("Batch", forms),
    lambda forms: NamedTuple("Batch", forms.items()),
    lambda forms: dataclasses.make_dataclass("Batch", forms.items()),
]


class Drawn(NamedTuple):
    form: object
    values: list  # one for each sample
    cls: type
    axes: list  # as Shape takes them
    expected: np.ndarray


def by_hand(rule, arrays):
    if rule == "concat":
        return np.concatenate(arrays)
    longest = max(map(len, arrays)) if rule == "pad" else None
    rest = [(0, 0)] * (arrays[0].ndim - 1)
    return np.stack(
        [np.pad(a, [(0, longest - len(a)), *rest]) if rule == "pad" else a for a in arrays]
    )


def fits(axes, shape, named):
    if ... in axes:
        at = axes.index(...)
        axes = [*axes[:at], *[None] * (len(shape) - len(axes) + 1), *axes[at + 1 :]]
    return len(axes) == len(shape) and all(
        size == (named.setdefault(axis, size) if isinstance(axis, str) else axis) or axis is None
        for axis, size in zip(axes, shape)
    )


def written(spelling, cls, dtype, axes):
    """The annotation, and the rules beside it."""
    if spelling == "jaxtyping":
        words = ("..." if axis is ... else "_" if axis is None else str(axis) for axis in axes)
        return DTYPES[dtype][cls, " ".join(words)], []
    scalar = np.dtype[np.dtype(dtype).type]
    if spelling == "literal":
        return np.ndarray[
            tuple[tuple(Literal[n] if isinstance(n, int) else int for n in axes)], scalar
        ], []
    return np.ndarray[tuple[int, ...], scalar] if cls is np.ndarray else cls, [Shape(*axes)]


@st.composite
def fields(draw, count):
    rule = draw(st.sampled_from(["stack", "pad", "concat"]))
    dtype = draw(st.sampled_from(list(DTYPES)))
    rest = draw(st.lists(st.integers(1, 3), max_size=2))
    shapes = [rest if rule == "stack" else [draw(st.integers(0, 3)), *rest] for _ in range(count)]
    arrays = [np.arange(1, 1 + math.prod(shape), dtype=dtype).reshape(shape) for shape in shapes]
    expected = by_hand(rule, arrays)
    rules = [{"pad": Pad, "concat": Concat}.get(rule, Stack)(dtype=dtype)]
    if draw(st.booleans()):
        new = draw(st.sampled_from([0, -1]))
        expected, rules = np.expand_dims(expected, new), [*rules, Unsqueeze(new)]

    give = draw(st.sampled_from([np.asarray, paddle.to_tensor, np.ndarray.tolist]))
    values = list(map(give, arrays))
    if rule != "stack" and draw(st.booleans()):
        values = [value if len(array) else None for value, array in zip(values, arrays)]
        rules.append(Fill([]))

    spelling = draw(st.sampled_from(["shape", "jaxtyping", "literal"]))
    cls = (
        np.ndarray if spelling == "literal" else draw(st.sampled_from([np.ndarray, paddle.Tensor]))
    )
    axes = list(expected.shape)
    if expected.size:  # without a value, only the declaration tells the sizes
        names = [] if spelling == "literal" else ["m", "n"]
        axes = [draw(st.sampled_from([n, n, n, n, None, None, *names, 2])) for n in axes]
        if spelling != "literal" and draw(st.booleans()):
            start = draw(st.integers(0, len(axes)))
            axes[start : start + draw(st.integers(0, 2))] = [...]
        axes += [None] * (draw(st.integers(0, 15)) == 7)
    form, more = written(spelling, cls, dtype, axes)
    return Drawn(Annotated[(form, *rules, *more)], values, cls, axes, expected)


@settings(max_examples=400)
@given(st.data(), st.integers(1, 3), st.sampled_from(RECORDS))
def test_a_batch_is_what_was_declared_or_is_refused(data, count, record):
    drawn = dict(zip("abc", data.draw(st.lists(fields(count), min_size=1, max_size=3))))
    collator = Collator(record({name: field.form for name, field in drawn.items()}))
    samples = [{name: field.values[i] for name, field in drawn.items()} for i in range(count)]
    named = {}
    wrong = [name for name, f in drawn.items() if not fits(f.axes, f.expected.shape, named)]
    if wrong:
        assert refusal(collator, samples).path == (wrong[0],)
        return
    batch = collator(samples)
    for name, field in drawn.items():
        value = batch[name] if isinstance(batch, dict) else getattr(batch, name)
        assert isinstance(value, field.cls)
        np.testing.assert_array_equal(np.asarray(value), field.expected, strict=True)
