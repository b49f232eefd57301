"""Histograms of each feature within each cluster, from which medians are narrowed down."""

from dataclasses import dataclass

import numpy as np

from dkmeans.kernels.exact import copy_row, padded
from dkmeans.kernels.jit import jit
from dkmeans.kernels.points import Points


@dataclass(frozen=True)
class Histograms:
    """Arrays of (clusters, features, bins). The first and last bin take what lies outside the range."""

    weights: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray

    def __add__(self, other: "Histograms") -> "Histograms":
        lowest, highest = np.minimum(self.lowest, other.lowest), np.maximum(self.highest, other.highest)
        return Histograms(self.weights + other.weights, lowest, highest)


def histograms(points: Points, labels: np.ndarray, low: np.ndarray, high: np.ndarray, bins: int) -> Histograms:
    """Bin every value evenly between the `low` and `high` of its cluster and feature."""
    cells = np.empty((*low.shape, bins, 3))
    cells[:] = 0, np.inf, -np.inf
    # The lowest value lands in bin 1 and the highest in the last but one.
    density = (bins - 2.5) / np.maximum(high - low, 1e-300)
    _fill(points, labels, low, density, np.zeros(padded(low.shape[1])), cells)
    return Histograms(*np.moveaxis(cells, -1, 0))


@jit
def _fill(
    points: Points, labels: np.ndarray, low: np.ndarray, density: np.ndarray, x: np.ndarray, cells: np.ndarray
) -> None:
    weights, last = points.weights, cells.shape[2] - 1.0
    for row in range(len(labels)):
        weight, j = weights[row] if len(weights) else 1.0, np.uint32(labels[row])
        copy_row(points, row, x)
        for f in range(np.uint64(low.shape[1] if weight else 0)):
            b = np.uint32(min(max((x[f] - low[j, f]) * density[j, f] + 1, 0.0), last))
            cells[j, f, b, 0] += weight
            cells[j, f, b, 1] = min(cells[j, f, b, 1], x[f])
            cells[j, f, b, 2] = max(cells[j, f, b, 2], x[f])
