"""Histograms of each feature within each cluster, from which medians are narrowed down."""

from dataclasses import dataclass

import numpy as np
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros

from dkmeans.kernels.dense.exact import STEP, copy_row, padded
from dkmeans.kernels.dense.points import Points
from dkmeans.kernels.jit import jit
from dkmeans.kernels.totals import aligned_zeros
from dkmeans.kernels.vector import F64, Array, Vec, emitted, full, maximum, minimum, where

# Two halves whose weights agree this closely are equal, whatever order they were added in.
_EVEN = 1e-12
_WEIGHT, _LOWEST, _HIGHEST = range(3)
# What is kept for each cluster while counting, as lines over its features.
_LOW, _HIGH, _BELOW, _ABOVE, _LEAST, _MOST = range(6)


@dataclass(frozen=True)
class Histograms:
    """The first and last bin take what lies outside the range, and have its ends for their inner values."""

    cells: np.ndarray  # (clusters, features, bins, 3): the weight, and the lowest and highest value

    def __add__(self, other: Histograms) -> Histograms:
        cells = np.empty_like(self.cells)
        for part, join in enumerate((np.add, np.minimum, np.maximum)):
            join(self.cells[..., part], other.cells[..., part], out=cells[..., part])
        return Histograms(cells)

    def median_bins(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ranges that were binned, narrowed to each median's bin. Their ends meet once it is known."""
        low, high = low.copy(), high.copy()
        _narrow(self.cells, low, high)
        return low, high


def histograms(points: Points, labels: np.ndarray, low: np.ndarray, high: np.ndarray, bins: int) -> Histograms:
    """Bin every value evenly between the `low` and `high` of its cluster and feature.

    Where those are equal the median is known, and the values may be left uncounted. So are the rows whose
    label is none of these clusters.
    """
    k, d = low.shape
    lines = aligned_zeros(k * 6 * padded(d)).reshape(k, 6, -1)
    lines[:, _LOW], lines[:, _HIGH], lines[:, _LEAST], lines[:, _MOST] = np.inf, np.inf, np.inf, -np.inf
    lines[:, _LOW, :d], lines[:, _HIGH, :d] = low, high
    wanted, cells = np.logical_or.reduceat(low < high, range(0, d, STEP), axis=1), np.empty((k, d, bins, 3))
    _fill(points, labels, wanted, lines, aligned_zeros(padded(d)), cells)
    return Histograms(cells)


@emitted(types.int64)
def _count_outside(x: Array, first: Vec, weight: Vec, lines: Array, j: Vec) -> Vec:
    """Most values lie outside their range, and are counted a vector at a time. Gives a bit for each of the others."""
    values, (low, high, below, above, least, most) = (
        x.load(first, STEP),
        (lines[j][n].load(first, STEP) for n in range(6)),
    )
    none, under, over = full(STEP, 0, F64), values < low, values > high
    lines[j][_BELOW].store(first, below + where(under, weight, none))
    lines[j][_ABOVE].store(first, above + where(over, weight, none))
    lines[j][_LEAST].store(first, minimum(values, least))
    lines[j][_MOST].store(first, maximum(values, most))
    return (~(under | over)).mask()


@jit
def _fill(
    points: Points, labels: np.ndarray, wanted: np.ndarray, lines: np.ndarray, x: np.ndarray, cells: np.ndarray
) -> None:
    for cell in cells.reshape(-1, 3):
        cell[_WEIGHT], cell[_LOWEST], cell[_HIGHEST] = 0.0, np.inf, -np.inf
    weights, last = points.weights, cells.shape[2] - 1
    for row in range(len(labels)):
        weight, j = weights[row] if len(weights) else 1.0, np.uint64(labels[row])
        if not (weight and j < np.uint64(len(cells))):
            continue
        copy_row(points, row, x)
        for run in range(wanted.shape[1]):
            inside = _count_outside(x, run * STEP, weight, lines, j) if wanted[j, run] else 0
            while inside:
                f = np.uint64(run * STEP + trailing_zeros(inside))
                inside &= inside - 1
                offset, width = x[f] - lines[j, _LOW, f], lines[j, _HIGH, f] - lines[j, _LOW, f]
                b = np.uint64(offset / width * (last - 1.5) + 1 if 0 < width < np.inf else 1)
                cells[j, f, b, _WEIGHT] += weight
                cells[j, f, b, _LOWEST] = min(cells[j, f, b, _LOWEST], x[f])
                cells[j, f, b, _HIGHEST] = max(cells[j, f, b, _HIGHEST], x[f])
    for cluster in range(len(cells)):
        for feature in range(cells.shape[1]):
            under, over, line = cells[cluster, feature, 0], cells[cluster, feature, last], lines[cluster, :, feature]
            under[_WEIGHT], under[_LOWEST], under[_HIGHEST] = line[_BELOW], line[_LEAST], line[_LOW]
            over[_WEIGHT], over[_LOWEST], over[_HIGHEST] = line[_ABOVE], line[_HIGH], line[_MOST]


@jit
def _narrow(cells: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    for j in range(low.shape[0]):
        for f in range(low.shape[1]):
            bins, half, below, lower = cells[j, f], 0.0, 0.0, -1
            for b in range(len(bins) if low[j, f] < high[j, f] else 0):
                half += bins[b, _WEIGHT] / 2
            for b in range(len(bins) if half else 0):
                below += bins[b, _WEIGHT]
                if lower < 0 and below >= half * (1 - _EVEN):
                    lower = b
                if below > half * (1 + _EVEN):
                    if lower == b or lower == 0 or b == len(bins) - 1:
                        low[j, f], high[j, f] = bins[lower, _LOWEST], bins[b, _HIGHEST]
                    else:  # The halves part between two bins, whose facing ends are the middle values.
                        low[j, f] = high[j, f] = bins[lower, _HIGHEST] / 2 + bins[b, _LOWEST] / 2
                    break
