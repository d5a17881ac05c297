"""Draws every ratio to a peer on one log scale."""

import math
from pathlib import Path

from figures import Figures
from harness import Row
from matplotlib import rc_context
from matplotlib.figure import Figure

FASTER, SLOWER, FAINT = "#1f6fb4", "#d95f02", "#e4e4e4"
# Text stays text, and ids stay the same from run to run, which keeps the file and its diffs small.
STYLE = {"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "structhash"}


def ratios_by_line(figures: Figures) -> dict[tuple[str, str], list[float]]:
    """Cases of a topic share a line if their names agree up to the first comma.

    Where all of a topic's names do, it is up to the second.
    """
    lines: dict[tuple[str, str], list[float]] = {}
    for (topic, case), rows in figures.items():
        starts = {name.split(", ")[0] for other, name in figures if other == topic}
        label = ", ".join(case.split(", ")[: 1 if len(starts) > 1 else 2])
        for row in rows:
            # These rows show growth, and have no peer.
            if isinstance(row, Row) and not row.peer.startswith(("itself", "structhash")):
                lines.setdefault((topic, label), []).append(row.ratio)
    return lines


def draw(figures: Figures, path: Path) -> None:
    lines = ratios_by_line(figures)
    every = [1.0, *(ratio for ratios in lines.values() for ratio in ratios)]
    low, high = min(every) / 1.5, max(every) * 1.5
    with rc_context(STYLE):
        figure = Figure(figsize=(8, 1.3 + 0.18 * len(lines)), layout="constrained")
        axes = figure.subplots()
        axes.set(xscale="log", xlim=(low, high), ylim=(len(lines) - 0.4, -0.6))
        axes.set_title("The peer's time over structhash's, with a mark for each measurement")
        powers = range(math.ceil(math.log10(low)), math.floor(math.log10(high)) + 1)
        axes.set_xticks([10**power for power in powers], [f"{10**power:,}x" for power in powers])
        axes.set_yticks(range(len(lines)), [name for _, name in lines])
        axes.minorticks_off()
        axes.tick_params(length=0, labeltop=True)
        axes.spines[:].set_visible(False)
        axes.grid(color=FAINT, linewidth=0.6)
        axes.axvline(1, color="black", linewidth=0.8)

        for is_faster, colour, side in (False, SLOWER, "The peer"), (True, FASTER, "structhash"):
            # One broken line holds all the marks, where markers would take an element each.
            xs, ys = [], []
            for y, ratios in enumerate(lines.values()):
                for ratio in (ratio for ratio in ratios if (ratio >= 1) == is_faster):
                    xs += [ratio, ratio, math.nan]
                    ys += [y - 0.25, y + 0.25, math.nan]
            axes.plot(xs, ys, color=colour, linewidth=1.6, label=f"{side} is faster")
        figure.legend(loc="outside lower center", ncols=2, frameon=False)
        figure.savefig(path, metadata={"Date": None, "Creator": None})
