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


def rewrite(page, section, text):
    path = ROOT / page
    marks = f"(?s)(<!-- {section} -->).*?(<!-- end -->)"
    path.write_text(re.sub(marks, rf"\1\n{text}\n\2", path.read_text("utf-8")), "utf-8")


results = {}
for name in options.suites or SUITES:
    print(f"\n## {name}", flush=True)
    result = results[name] = SUITES[name]()
    text = result if isinstance(result, str) else result.markdown()
    print(text if isinstance(result, str) else text.splitlines()[-1], flush=True)
    if options.write:
        rewrite("docs/benchmarks.md", name, text)

if options.write and chart.TITLES.keys() <= results.keys():
    chart.draw(results, ROOT / "docs/speed.png")
    rewrite("README.md", "headline", chart.headline(results))
    rewrite("README.zh-CN.md", "headline", chart.chinese_headline(results))
