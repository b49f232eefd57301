"""Draw the table of the `lloyd` suite: python -m benchmarks.chart TABLE.md CHART.png."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure


def main(source: str, target: str) -> None:
    text = Path(source).read_text()
    table = text[text.index("| case | iterations |") :].partition("\n\n")[0]
    _, _, *lines = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
    cases = list(dict.fromkeys(line[0] for line in lines))
    figure = Figure((7, 3.6), layout="constrained")
    ax, places = figure.subplots(), np.arange(len(cases))
    for shift, name in enumerate(["20 iterations", "to convergence"]):
        own = [line for line in lines if (line[1] != "20") == shift]
        at, ratios = [cases.index(line[0]) + 0.4 * shift for line in own], [float(line[-1]) for line in own]
        ax.bar_label(ax.barh(at, ratios, 0.38, label=name), fmt="%.1fx", padding=3)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(yticks=places + 0.2, yticklabels=cases, xlabel="speed-up over the fastest peer")
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(frameon=False, loc="outside upper right", ncols=2)
    figure.savefig(target, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
