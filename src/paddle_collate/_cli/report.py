"""Drawing the survey. Users' text goes in as `Text`, so rich never reads it as markup."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from .._errors import format_path
from .findings import Finding, usual_trait
from .survey import PADDED_BATCH, FieldSurvey, Shapes, Survey
from .traits import Trait


def print_fields(console: Console, survey: Survey) -> None:
    words = [Column(name, overflow="fold") for name in ("field", "types", "dtypes", "shape")]
    numbers = [Column(name, justify="right") for name in ("missing", "None", "padding")]
    table = Table(*words, *numbers, box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
    for row in _rows(survey.root, (), survey.root.count):
        table.add_row(*map(Text, row))
    console.print(table)
    console.print(f"{survey.count:,} samples. Padding is for batches of {PADDED_BATCH}, in order.")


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
    ragged = [s for s in field.shapes.values() if s.least != s.most and s.cells]
    padding = ""
    if ragged and usual and usual.group == "numbers":
        padding = f"{1 - sum(s.values for s in ragged) / sum(s.cells for s in ragged):.0%}"
    nones = field.traits.get(Trait("none"))
    yield [
        format_path(path) or "(sample)",
        ", ".join(name for name, _ in field.types.most_common()),
        ", ".join(sorted(field.dtypes)),
        ", ".join(_range(field.shapes[rank]) for rank in sorted(field.shapes)),
        _share(possible - field.count, possible),
        _share(nones.count if nones else 0, possible),
        padding,
    ]
    containers = sum(
        tally.count
        for trait, tally in field.traits.items()
        if trait is None or trait.group in ("fields", "positions")
    )
    for key, child in field.children.items():
        yield from _rows(child, (*path, key), max(containers, child.count))


def _range(shapes: Shapes) -> str:
    axes = [str(a) if a == b else f"{a}..{b}" for a, b in zip(shapes.least, shapes.most)]
    return f"({', '.join(axes)}{',' * (len(axes) == 1)})"


def _share(count: int, total: int) -> str:
    return f"{count:,} ({count / total:.1%})" if count else ""
