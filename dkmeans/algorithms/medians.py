"""Exact weighted medians in bounded memory: each pass narrows every median down to one bin of a histogram."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from dkmeans.algorithms.clustering import Clustering
from dkmeans.engine import BlockState, Rows
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.dense.histograms import Histograms, histograms
from dkmeans.kernels.norms import Norm

# Bins over all clusters and features: more make for fewer passes, and larger records.
_CELLS = 1 << 18
# Passes over few values are cheap, and cheaper still with bins that stay in the cache.
_LEAST_CELLS, _VALUES_A_CELL = 2048, 64
# The first range reaches so many standard deviations, or standard errors if that is more, plus so many times
# the way to the mean. Only values within it are slow to count, and a miss costs a pass.
_REACH, _NOISE, _OF_MEAN = 0.04, 3, 1.5


@dataclass(frozen=True)
class Brackets:
    """For each cluster of `centers` and each feature, a range in which the median is sought."""

    centers: Centers
    low: np.ndarray
    high: np.ndarray
    bins: int


def medians(rows: Rows, clusterings: dict[Hashable, Clustering], norm: Norm) -> dict[Hashable, np.ndarray]:
    """Each cluster's median, feature by feature; between two middle values, their mean."""
    cells = min(_CELLS // max(len(clusterings), 1), _LEAST_CELLS + rows.size * rows.n_features // _VALUES_A_CELL)
    searching = {run: _first_brackets(clustering, norm, cells) for run, clustering in clusterings.items()}
    found = {}
    while searching:
        for run, counted in rows.map_reduce(_count, searching).items():
            old = searching[run]
            low, high = counted.median_bins(old.low, old.high)
            searching[run] = Brackets(old.centers, low, high, old.bins)
            if (low == high).all():
                found[run] = searching.pop(run).low
    return found


def _first_brackets(clustering: Clustering, norm: Norm, cells: int) -> Brackets:
    """A median is seldom much farther from the center than the mean is. If it is, an outer bin has it."""
    totals, centers = clustering.totals, clustering.centers
    deviation = np.sqrt(totals.squares / np.maximum(totals.weights, 1e-300) / centers.shape[1])[:, None]
    reach = deviation * np.maximum(_REACH, _NOISE / np.sqrt(np.maximum(totals.sizes, 1)))[:, None]
    reach = reach + _OF_MEAN * abs(clustering.means - centers) + np.spacing(abs(centers))
    reach[totals.weights == 0] = 0  # An empty cluster stays.
    return Brackets(Centers(centers, norm), centers - reach, centers + reach, max(8, cells // centers.size))


def _count(block: BlockState, searching: dict[Hashable, Brackets]) -> dict[Hashable, Histograms]:
    return {
        run: histograms(block.points, block.labels(brackets.centers), brackets.low, brackets.high, brackets.bins)
        for run, brackets in searching.items()
    }
