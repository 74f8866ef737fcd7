"""Draws the README's chart from the JSON of `rows`: each forward row's share of the roof."""

import json
from pathlib import Path
from statistics import geometric_mean

import matplotlib.pyplot as plt

from benchmarks.measure import Result
from benchmarks.rows import TWO_PASS

# Each series shows the best of its rivals. Shapes tell them apart without colour too.
_SERIES = {
    "eager PyTorch": (["eager"], "s", "#8a8a8a"),
    "torch.compile, any size": (["symbolic"], "v", "#c9a227"),
    "torch.compile, fixed sizes": (["static", "autotune"], "D", "#d95f02"),
    "tensormove": (["tensormove"], "o", "#1f63b5"),
}


def draw(source: Path, picture: Path) -> None:
    data = json.loads(source.read_text())
    results = [Result(**record) for record in data["results"]]
    rows = [r for r in results if r.seconds and not r.backward and r.group != TWO_PASS]
    figure, axes = plt.subplots(figsize=(8.5, 1.5 + 0.2 * len(rows)), layout="constrained")
    for label, (rivals, marker, color) in _SERIES.items():
        shares = {
            place: 100 * max(row.share(rival) for rival in timed)
            for place, row in enumerate(rows)
            if (timed := [rival for rival in rivals if rival in row.seconds])
        }
        if shares:
            label += f": {geometric_mean(shares.values()):.0f}%"
            axes.scatter([*shares.values()], [*shares], 26, color, marker=marker, label=label)
    axes.axvline(100, color="0.3", linewidth=0.8, zorder=0)
    axes.set_yticks(range(len(rows)), [row.name for row in rows], size=8.5)
    axes.set(xlim=(0, None), ylim=(len(rows) - 0.3, -0.7), axisbelow=True)
    axes.set_xlabel(f"Speed as % of a plain copy of the same bytes\n{data['machine']}")
    axes.grid(axis="y", color="0.92")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(
        loc="outside upper center", ncols=2, frameon=False, reverse=True, title="Geometric means"
    )
    figure.savefig(picture, dpi=110)
    plt.close(figure)
