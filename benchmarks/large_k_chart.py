"""Draw time against SSE from the output of `large_k` and `large_k_others`.

python -m benchmarks.large_k_chart TABLES.md CHART.png
"""

import itertools
import math
import sys
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

COLUMNS = 3


def main(source: str, target: str) -> None:
    cases: dict[str, dict[str, tuple[float, float]]] = {}
    for line in Path(source).read_text().splitlines():
        cells = [cell.strip().replace("`", "") for cell in line.split("|")[1:-1]]
        if len(cells) >= 4 and ", k=" in cells[0] and cells[1][0].isalpha():
            cases.setdefault(cells[0], {})[cells[1]] = float(cells[2]), float(cells[3])
    systems = dict.fromkeys(itertools.chain(*cases.values()))
    styles = {name: {"color": f"C{n}", "marker": "o*s^Dv<>"[n % 8]} for n, name in enumerate(systems)}
    n_lines = math.ceil((len(cases) + 1) / COLUMNS)
    figure, handles = Figure((10, 3 * n_lines), layout="constrained"), {}
    axes = figure.subplots(n_lines, COLUMNS).ravel()
    for ax, (case, found) in zip(axes, cases.items(), strict=False):
        for system, (seconds, error) in found.items():
            handles[system] = ax.scatter(seconds, error / found["dkmeans"][1] - 1, s=60, **styles[system])
        ax.set(title=case, xlabel="seconds to fit and label", ylabel="SSE above dkmeans'")
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.margins(0.15)
        ax.set_xlim(0, 1.15 * max(seconds for seconds, _ in found.values()))
        ax.spines[["top", "right"]].set_visible(False)
    for ax in axes[len(cases) :]:
        ax.axis("off")
    axes[-1].legend(handles.values(), handles.keys(), frameon=False, loc="center")
    figure.savefig(target, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
