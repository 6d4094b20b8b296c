"""The README's figures and chart: every case's speed-up over its fastest peer, losses included."""

import matplotlib.pyplot as plt

PANELS = {
    "training": (
        "A training epoch",
        "over the best peer",
        "Paddle, torch, SPDL, transformers, Lhotse",
    ),
    "loading": ("Loading alone", "speed-up", "Paddle, torch, SPDL"),
    "collate": ("default_collate_fn", "speed-up", "Paddle, torch"),
    "padding": ("Collator with Pad", "over the loop", "a NumPy loop"),
}


def headline(results):
    rows = [
        f"| {title} | {results[name].mean(ratio):.2f}x | {_rival(peers)} |"
        for name, (title, ratio, peers) in PANELS.items()
    ]
    over_paddle = results["training"].mean("over Paddle")
    rows.insert(0, f"| A training epoch | {over_paddle:.2f}x | Paddle's loader |")
    return "\n".join(["| | Speed | Over |", "|---|--:|---|", *rows])


def _rival(peers):
    return f"the fastest of {peers}" if "," in peers else peers


def draw(results, path):
    figure, grid = plt.subplots(2, 2, figsize=(15, 7.2), height_ratios=(9, 11), layout="tight")
    for axes, (name, (title, ratio, peers)) in zip(grid.flat, PANELS.items()):
        speedups = results[name].speedups(ratio)
        colours = ["#2563a8" if value >= 1 else "#c9622b" for value in speedups.values()]
        bars = axes.barh(list(speedups), list(speedups.values()), 0.7, color=colours)
        axes.bar_label(bars, fmt="%.2fx", padding=3, bbox={"color": "white", "pad": 0})
        axes.axvline(1, color="#444444", linewidth=0.8, zorder=0)
        axes.set_title(f"{title}: {results[name].mean(ratio):.2f}x", loc="left", weight="bold")
        axes.set_xlabel(f"speed over {_rival(peers)}")
        axes.set_xlim(0, 1.2 * max(speedups.values()))
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)
