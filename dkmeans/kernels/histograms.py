"""Histograms of each feature within each cluster, from which medians are narrowed down."""

from dataclasses import dataclass

import numpy as np

from dkmeans.kernels.exact import copy_row, padded
from dkmeans.kernels.jit import jit
from dkmeans.kernels.points import Points

# Two halves whose weights agree this closely are equal, whatever order they were added in.
_EVEN = 1e-12
_WEIGHT, _LOWEST, _HIGHEST = range(3)


@dataclass(frozen=True)
class Histograms:
    """The first and last bin take what lies outside the range."""

    cells: np.ndarray  # (clusters, features, bins, 3): the weight, and the lowest and highest value

    def __add__(self, other: "Histograms") -> "Histograms":
        cells = np.empty_like(self.cells)
        for part, join in enumerate((np.add, np.minimum, np.maximum)):
            join(self.cells[..., part], other.cells[..., part], out=cells[..., part])
        return Histograms(cells)

    def median_bins(self, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest value of each median's bin. They are equal once the median is known."""
        low, high = centers.copy(), centers.copy()  # An empty cluster keeps its center.
        _narrow(self.cells, low, high)
        return low, high


def histograms(points: Points, labels: np.ndarray, low: np.ndarray, high: np.ndarray, bins: int) -> Histograms:
    """Bin every value evenly between the `low` and `high` of its cluster and feature."""
    cells = np.empty((*low.shape, bins, 3))
    # The lowest value lands in bin 1 and the highest in the last but one.
    density = (bins - 2.5) / np.maximum(high - low, 1e-300)
    _fill(points, labels, low, density, np.zeros(padded(low.shape[1])), cells)
    return Histograms(cells)


@jit
def _fill(
    points: Points, labels: np.ndarray, low: np.ndarray, density: np.ndarray, x: np.ndarray, cells: np.ndarray
) -> None:
    weights, last = points.weights, cells.shape[2] - 1.0
    for cell in cells.reshape(-1, 3):
        cell[_WEIGHT], cell[_LOWEST], cell[_HIGHEST] = 0.0, np.inf, -np.inf
    for row in range(len(labels)):
        weight, j = weights[row] if len(weights) else 1.0, np.uint32(labels[row])
        copy_row(points, row, x)
        for f in range(np.uint64(low.shape[1] if weight else 0)):
            b = np.uint32(min(max((x[f] - low[j, f]) * density[j, f] + 1, 0.0), last))
            cells[j, f, b, _WEIGHT] += weight
            cells[j, f, b, _LOWEST] = min(cells[j, f, b, _LOWEST], x[f])
            cells[j, f, b, _HIGHEST] = max(cells[j, f, b, _HIGHEST], x[f])


@jit
def _narrow(cells: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    for j in range(low.shape[0]):
        for f in range(low.shape[1]):
            bins, half, below, lower = cells[j, f], 0.0, 0.0, -1
            for b in range(len(bins)):
                half += bins[b, _WEIGHT] / 2
            for b in range(len(bins)):
                below += bins[b, _WEIGHT]
                if lower < 0 and below >= half * (1 - _EVEN):
                    lower = b
                if below > half * (1 + _EVEN):
                    if lower == b:
                        low[j, f], high[j, f] = bins[b, _LOWEST], bins[b, _HIGHEST]
                    else:  # The halves part between two bins, whose facing ends are the middle values.
                        low[j, f] = high[j, f] = bins[lower, _HIGHEST] / 2 + bins[b, _LOWEST] / 2
                    break
