"""Exact weighted medians in bounded memory: each pass narrows every median down to one bin of a histogram."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from dkmeans.algorithms.clustering import Clustering
from dkmeans.engine import Loaded, Rows
from dkmeans.kernels.centers import Centers
from dkmeans.kernels.histograms import Histograms, histograms
from dkmeans.kernels.norms import Norm

# Bins over all clusters and features: more make for fewer passes, and larger records.
_CELLS = 1 << 18
# Two halves whose weights agree this closely are equal, whatever order they were added in.
_EVEN = 1e-12


@dataclass(frozen=True)
class Brackets:
    """For each cluster of `centers` and each feature, a range that holds the median."""

    centers: Centers
    low: np.ndarray
    high: np.ndarray
    bins: int


def medians(rows: Rows, clusterings: dict[Hashable, Clustering], norm: Norm) -> dict[Hashable, np.ndarray]:
    """Each cluster's median, feature by feature; between two middle values, their mean."""
    cells = min(_CELLS // max(len(clusterings), 1), rows.size * rows.n_features // 4)
    searching = {run: _first_brackets(clustering, norm, cells) for run, clustering in clusterings.items()}
    found = {}
    while searching:
        for run, counted in rows.map_reduce(_count, searching).items():
            brackets = searching[run] = _narrow(searching[run], counted)
            if np.array_equal(brackets.low, brackets.high):
                found[run] = searching.pop(run).low
    return found


def _first_brackets(clustering: Clustering, norm: Norm, cells: int) -> Brackets:
    """A median lies within a standard deviation of the mean. Should this guess miss, an outer bin has it."""
    totals, centers = clustering.totals, clustering.centers
    deviation = np.sqrt(totals.squares / np.maximum(totals.weights, 1e-300) / centers.shape[1])[:, None]
    means = clustering.means
    return Brackets(Centers(centers, norm), means - deviation, means + deviation, max(8, cells // centers.size))


def _count(block: Loaded, searching: dict[Hashable, Brackets]) -> dict[Hashable, Histograms]:
    return {
        run: histograms(block.points, block.labels(brackets.centers), brackets.low, brackets.high, brackets.bins)
        for run, brackets in searching.items()
    }


def _narrow(brackets: Brackets, counted: Histograms) -> Brackets:
    below = counted.weights.cumsum(axis=-1)
    half = below[..., -1:] / 2
    lower = (below >= half * (1 - _EVEN)).argmax(axis=-1, keepdims=True)
    upper = (below > half * (1 + _EVEN)).argmax(axis=-1, keepdims=True)
    low, high = (np.take_along_axis(edge, lower, -1)[..., 0] for edge in (counted.lowest, counted.highest))
    # Where the halves part between two bins, the middle values are those bins' facing ends.
    between = high / 2 + np.take_along_axis(counted.lowest, upper, -1)[..., 0].clip(max=1e308) / 2
    settled = np.where(half[..., 0] > 0, between, brackets.centers.values)
    is_open = ((lower == upper) & (half > 0))[..., 0]
    low, high = np.where(is_open, low, settled), np.where(is_open, high, settled)
    return Brackets(brackets.centers, low, high, brackets.bins)
