"""Draws the ratios in the tables of docs/performance.md as docs/performance.png."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

PAGE = Path(__file__).parents[1] / "docs/performance.md"
ROW = re.compile(r"^\| (.+?) \| .+? \| .+? \| ([\d.]+)x \| (\d+)x \|$", re.MULTILINE)

rows = [
    (work.replace("`", ""), float(ratio), int(target))
    for work, ratio, target in ROW.findall(PAGE.read_text("utf-8"))
]
works, ratios, targets = zip(*(row for row in rows if row[2] > 1), strict=True)
places = range(len(works))
figure, axes = plt.subplots(figsize=(9, 0.8 + 0.19 * len(works)), layout="constrained")
colours = ["#2a6f97" if ratio >= target else "#d98324" for ratio, target in zip(ratios, targets, strict=True)]
axes.barh(places, ratios, color=colours, log=True)
axes.scatter(targets, places, marker="|", color="black")
for place, ratio, target in zip(places, ratios, targets, strict=True):
    axes.text(1.08 * max(ratio, target), place, f"{ratio:g}x", va="center", fontsize=8)
axes.set_yticks(places, works, fontsize=8)
axes.set(
    xlim=(1, 4000), ylim=(len(works) - 0.4, -0.6), xlabel="times as fast as the best peer; ticks are targets"
)
axes.xaxis.set_major_formatter("{x:g}")
axes.spines[["top", "right"]].set_visible(False)
figure.savefig(PAGE.with_suffix(".png"), dpi=100)
