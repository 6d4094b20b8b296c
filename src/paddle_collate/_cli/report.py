"""Drawing the survey. Users' text goes in as `Text`, so rich never reads it as markup."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from .._errors import format_path
from .._sampler.sampler import LengthBatchSampler
from .findings import Finding, usual_trait, varying_axes
from .measures import PADDED_BATCH, Shapes
from .survey import FieldSurvey, Survey
from .traits import Group, Trait


def print_fields(console: Console, survey: Survey) -> None:
    words = [
        Column(name, overflow="fold") for name in ("field", "types", "dtypes", "shape", "range")
    ]
    numbers = [
        Column(name, justify="right") for name in ("missing", "None", "NaN", "padding", "by length")
    ]
    table = Table(*words, *numbers, box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
    for row in _rows(survey.root, (), survey.root.count):
        table.add_row(*map(Text, row))
    console.print(table)
    console.print(
        f"{survey.count:,} samples. Padding is for batches of {PADDED_BATCH}, in the order read. "
        "By length is what LengthBatchSampler would leave."
    )


def print_findings(console: Console, findings: list[Finding]) -> None:
    for problem, samples in findings:
        indices = ", ".join(map(str, samples.indices))
        if samples.count > len(samples.indices):
            indices += f" and {samples.count - len(samples.indices):,} more"
        label = "index" if samples.count == 1 else "indices"
        console.print(
            Text.assemble((f"{label} {indices}", "bold red"), f": {problem}"), soft_wrap=True
        )
    if not findings:
        console.print("No odd samples.", style="green")


def _rows(field: FieldSurvey, path: tuple[Any, ...], possible: int) -> Iterator[list[str]]:
    if not field.count:
        return
    usual = usual_trait(field)
    is_numbers = usual and usual.group is Group.NUMBERS
    shapes = field.shapes.get(usual.detail) if usual and is_numbers else None
    padding = by_length = ""
    if usual and shapes and shapes.values and varying_axes(field, usual.detail):
        padding, by_length = f"{1 - shapes.values / shapes.cells:.0%}", f"{_by_length(shapes):.0%}"
    values = field.values
    nones = field.traits.get(Trait(Group.NONE))
    yield [
        format_path(path) or "(sample)",
        ", ".join(name for name, _ in field.types.most_common()),
        ", ".join(sorted(map(str, field.dtypes))),
        ", ".join(_range(field.shapes[rank]) for rank in sorted(field.shapes)),
        f"{_number(values.least)} to {_number(values.most)}" if values.least <= values.most else "",
        _share(possible - field.count, possible),
        _share(nones.count if nones else 0, possible),
        _share(values.nans.count, possible),
        padding,
        by_length,
    ]
    containers = sum(
        tally.count
        for trait, tally in field.traits.items()
        if trait is None or trait.group in (Group.FIELDS, Group.POSITIONS)
    )
    for key, child in field.children.items():
        yield from _rows(child, (*path, key), max(containers, child.count))


def _by_length(shapes: Shapes) -> float:
    """The share of padding under a budget of as many average samples as a batch has."""
    sizes = np.array(list(shapes.kept.elements()))
    sizes = sizes[:, sizes.min(0) < sizes.max(0)]
    filled = 1.0
    if sizes.size and (areas := sizes.prod(1)).any():
        budget = max(PADDED_BATCH * areas.mean(), areas.max())
        sampler = LengthBatchSampler(sizes, budget=budget, num_replicas=1, rank=0)
        filled = areas.sum() / sum(len(batch) * sizes[batch].max(0).prod() for batch in sampler)
    return float(1 - filled * shapes.values / shapes.boxes)


def _number(value: float) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(int(value))


def _range(shapes: Shapes) -> str:
    axes = [str(a) if a == b else f"{a}..{b}" for a, b in zip(shapes.least, shapes.most)]
    return f"({', '.join(axes)}{',' * (len(axes) == 1)})"


def _share(count: int, total: int) -> str:
    return f"{count:,} ({count / total:.1%})" if count else ""
