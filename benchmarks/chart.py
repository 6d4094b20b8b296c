"""The READMEs' figures and chart. Each figure is the mean of a whole table, losses included."""

import matplotlib.pyplot as plt

from .harness import line, mean

TITLES = {
    "training": ("A training epoch", "训练一轮"),
    "loading": ("Loading alone", "仅加载数据"),
    "collating": ("One collate call", "单次组批"),
    "sizes": ("Other shapes and sizes, one peer each", "其他形状与批大小，每项一个对手"),
}


def headline(results):
    lines = ["| | Over Paddle | Over the best peer | Worst case |", "|---|--:|--:|---|"]
    for name, (title, _) in TITLES.items():
        case, speed = min(results[name].over_best.items(), key=lambda each: each[1])
        lines.append(line([title, *_means(results[name]), f"{speed:.2f}x: {case}"]))
    return "\n".join(lines)


def chinese_headline(results):
    lines = ["| | 相对飞桨 | 相对最快的同类工具 | 最差一项 |", "|---|--:|--:|--:|"]
    for name, (_, title) in TITLES.items():
        worst = min(results[name].over_best.values())
        lines.append(line([title, *_means(results[name]), f"{worst:.2f}x"]).replace("x", " 倍"))
    return "\n".join(lines)


def _means(results):
    return [mean(results.over_paddle) if results.over_paddle else "", mean(results.over_best)]


def draw(results, path):
    figure, grid = plt.subplots(1, 3, figsize=(17, 6), layout="tight")
    for axes, (name, (title, _)) in zip(grid, TITLES.items()):
        speeds = {case.replace("`", ""): x for case, x in results[name].over_best.items()}
        colours = ["#2563a8" if speed >= 1 else "#c9622b" for speed in speeds.values()]
        bars = axes.barh(list(speeds), list(speeds.values()), 0.7, color=colours)
        axes.bar_label(bars, fmt="%.2fx", padding=3, bbox={"color": "white", "pad": 0})
        axes.axvline(1, color="#444444", linewidth=0.8, zorder=0)
        axes.set_title(f"{title}: {mean(speeds)}", loc="left", weight="bold")
        axes.set_xlabel("speed over the best peer")
        axes.set_xlim(0, 1.25 * max(speeds.values()))
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=90)
