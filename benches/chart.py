"""The ratios of a benchmark as a bar chart."""

from pathlib import Path

import matplotlib.pyplot as plt
from harness import Row


def draw(rows: list[Row], path: Path) -> None:
    rows = [row for row in rows if row.ratio]
    figure, axes = plt.subplots(figsize=(9, 0.8 + 0.21 * len(rows)), layout="constrained")
    bars = axes.barh(range(len(rows)), [row.ratio for row in rows], color="#2a6f97", log=True)
    axes.bar_label(bars, [f"{row.ratio:.{int(row.ratio < 100)}f}x" for row in rows], padding=3, fontsize=8)
    axes.set_yticks(range(len(rows)), [row.work.replace("`", "") for row in rows], fontsize=8)
    axes.set(xlim=(1, 2000), ylim=(len(rows) - 0.4, -0.6), xlabel="times as fast as the best peer")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)
