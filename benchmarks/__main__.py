"""Run the benchmarks. With --write, put their tables and the chart in the docs."""

import argparse
import re
from pathlib import Path

from . import chart, collating, costs, loading, scaling, training

ROOT = Path(__file__).parent.parent
SUITES = {
    "training": training.table,
    "quality": training.quality,
    "loading": loading.table,
    "collating": collating.table,
    "sizes": scaling.table,
    "costs": costs.table,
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
    print(result if isinstance(result, str) else texts[name].splitlines()[-1])


def rewrite(path, sections):
    page = path.read_text("utf-8")
    for name, text in sections.items():
        page = re.sub(f"(?s)(<!-- {name} -->).*?(<!-- end -->)", rf"\1\n{text}\n\2", page)
    path.write_text(page, "utf-8")


if options.write:
    rewrite(ROOT / "docs/benchmarks.md", texts)
    if chart.TITLES.keys() <= results.keys():
        chart.draw(results, ROOT / "docs/speed.png")
        rewrite(ROOT / "README.md", {"headline": chart.headline(results)})
        rewrite(ROOT / "README.zh-CN.md", {"headline": chart.chinese_headline(results)})
