"""Draws sm4d's ratios to its peers."""

import textwrap
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure


def draw_chart(bars: list[tuple[str, str, float]], path: Path) -> None:
    """Each bar is a case, its peer and their ratio. The same bars give the same file."""
    ratios = [ratio for _, _, ratio in bars]
    figure = Figure(figsize=(9, 0.9 + 0.32 * len(bars)), layout="constrained")
    axes = figure.subplots()
    drawn = axes.barh(
        [name for name, _, _ in bars],
        [ratio - 1 for ratio in ratios],
        left=1,
        height=0.65,
        color=["#2b6cb0" if ratio >= 1 else "#c05621" for ratio in ratios],
    )
    for bar, (_, peer, ratio) in zip(drawn, bars, strict=True):
        label = f"{ratio:g}× {textwrap.shorten(peer, 50, placeholder=' …')}"
        place = max(ratio, 1), bar.get_center()[1]
        axes.annotate(label, place, (4, 0), textcoords="offset points", va="center", fontsize=9)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log")
    ticks = [tick for tick in (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100) if tick <= 2 * max(ratios)]
    axes.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
    axes.minorticks_off()
    axes.set_xlim(0.9 * min(1, *ratios), 2 * max(1, *ratios))
    axes.set_ylim(len(bars) - 0.4, -0.6)
    axes.set_xlabel("sm4d's speed over its peer's, in the same run")
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "sm4d"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
