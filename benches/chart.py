"""Draws each job's ratio and target on one log scale."""

import math
from pathlib import Path
from typing import Any

from figures import Rows, flat
from matplotlib import rc_context
from matplotlib.figure import Figure

FASTER, SLOWER, FAINT = "#1f6fb4", "#d95f02", "#e4e4e4"
# Text stays text, and ids stay the same from run to run, which keeps the file and its diffs small.
STYLE: Any = {"font.size": 8, "svg.fonttype": "none", "svg.hashsalt": "structhash"}


def draw(rows: Rows, path: Path) -> None:
    jobs = {f"{case}: {row.work}": row for case, row in flat(rows) if not row.in_bytes}
    ratios = [row.ratio for row in jobs.values()]
    targets = [row.target or math.nan for row in jobs.values()]
    every = [1.0, *ratios, *(row.target for row in jobs.values() if row.target)]
    low, high, lines = min(every) / 1.5, max(every) * 1.5, range(len(jobs))
    with rc_context(STYLE):
        figure = Figure(figsize=(10, 1.2 + 0.17 * len(jobs)), layout="constrained")
        axes = figure.subplots()
        axes.set(xscale="log", xlim=(low, high), ylim=(len(jobs) - 0.4, -0.6))
        axes.set_title("The peer's time over structhash's. A black mark is a target")
        powers = range(math.ceil(math.log10(low)), math.floor(math.log10(high)) + 1)
        axes.set_xticks([10**power for power in powers], [f"{10**power:,}x" for power in powers])
        axes.set_yticks(lines, [label.replace("`", "") for label in jobs])
        axes.minorticks_off()
        axes.tick_params(length=0, labeltop=True)
        axes.spines[:].set_visible(False)
        axes.grid(color=FAINT, linewidth=0.6)
        axes.set_axisbelow(True)
        colours = [FASTER if ratio >= 1 else SLOWER for ratio in ratios]
        axes.barh(lines, [ratio - 1 for ratio in ratios], 0.6, left=1, color=colours)
        axes.plot(targets, lines, "|", color="black", markersize=9, markeredgewidth=1.4)
        figure.savefig(path, metadata={"Date": None, "Creator": None})
