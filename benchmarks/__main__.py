"""Run the benchmarks. With --write, put their tables and the chart in the docs."""

import argparse
import re
from pathlib import Path

from . import (
    chart,
    collate,
    command,
    declared,
    feeding,
    loader,
    ragged,
    ranks,
    rules,
    scaling,
    tables,
    training,
)

DOCS = Path(__file__).parent.parent / "docs"
SUITES = {
    "training": training.table,
    "quality": ragged.quality,
    "planning": ragged.planning,
    "loading": feeding.loading_alone,
    "stalls": feeding.stalls,
    "memory": feeding.memory,
    "chunks": tables.chunks,
    "concatenated": tables.concatenated,
    "opening": tables.opening,
    "mixing": ranks.mixing,
    "beginning": ranks.beginning,
    "packing": ranks.packing,
    "collate": collate.collate,
    "decollate": collate.decollate,
    "padding": declared.padding,
    "rules": rules.table,
    "regular": declared.regular,
    "shapes": declared.shapes,
    "two_workers": loader.two_workers,
    "no_workers": loader.no_workers,
    "restart": loader.restart,
    "seeding": loader.seeding,
    "scaling": scaling.table,
    "inspect": command.inspect,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("suites", nargs="*", metavar="suite", help=f"any of: {', '.join(SUITES)}")
parser.add_argument("--write", action="store_true")
options = parser.parse_args()
if unknown := set(options.suites) - SUITES.keys():
    parser.error(f"no such suite: {', '.join(unknown)}")

results, texts = {}, {}
for name in options.suites or SUITES:
    print(f"\n## {name}", flush=True)
    result = results[name] = SUITES[name]()
    texts[name] = result if isinstance(result, str) else result.markdown()
    print(texts[name].splitlines()[-1])


def rewrite(path, sections):
    page = path.read_text("utf-8")
    for name, text in sections.items():
        page = re.sub(f"(?s)(<!-- {name} -->).*?(<!-- end -->)", rf"\1\n{text}\n\2", page)
    path.write_text(page, "utf-8")


if options.write:
    rewrite(DOCS / "benchmarks.md", texts)
    if chart.PANELS.keys() <= results.keys():
        chart.draw(results, DOCS / "speed.png")
        for readme in DOCS.parent.glob("README*.md"):
            rewrite(readme, {"headline": chart.headline(results)})
