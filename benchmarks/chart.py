"""Draw the table of the `lloyd` suite: python -m benchmarks.chart TABLE.md CHART.png."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure


def main(source: str, target: str) -> None:
    text = Path(source).read_text()
    table = text[text.index("| case | iterations |") :].partition("\n\n")[0]
    header, _, *lines = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
    ratios = np.array([float(line[header.index("speed-up")]) for line in lines]).reshape(-1, 2)
    figure = Figure((7, 3.6), layout="constrained")
    ax, places = figure.subplots(), np.arange(len(ratios))
    for column, name in enumerate(["20 iterations", "to convergence"]):
        ax.bar_label(ax.barh(places + 0.4 * column, ratios[:, column], 0.38, label=name), fmt="%.1fx", padding=3)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(yticks=places + 0.2, yticklabels=[line[0] for line in lines[::2]], xlabel="speed-up over the fastest peer")
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False, loc="lower right")
    figure.savefig(target, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
