"""Exact weighted medians in bounded memory: each pass narrows every median down to one bin of a histogram."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from dkmeans.algorithms.clustering import Clustering
from dkmeans.engine import BlockState, Rows
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.dense.histograms import Histograms, histograms
from dkmeans.kernels.dense.points import Points
from dkmeans.kernels.norms import Norm
from dkmeans.kernels.totals import Totals

# Bins over all clusters and features: more make for fewer passes, and larger records.
_CELLS = 1 << 18
# Passes over few values are cheap, and cheaper still with bins that stay in the cache.
_LEAST_CELLS, _VALUES_A_CELL = 2048, 64
# Bins for each median. Where so many do not fit in memory, the clusters take turns.
_LEAST_BINS = 8
# A cell holds three numbers, and exists in a block's record, in a sum, in the next sum and in one that waits.
_BYTES_A_CELL = 3 * 8 * 4
# The first range reaches so many standard deviations, or standard errors if that is more, plus so many times
# the way to the mean. Only values within it are slow to count, and a miss costs a pass.
_REACH, _NOISE, _OF_MEAN = 0.04, 3, 1.5


@dataclass(frozen=True)
class Brackets:
    """For each cluster of `centers` from `first` on, and each feature, a range in which the median is sought."""

    centers: Centers
    first: int
    low: np.ndarray
    high: np.ndarray
    bins: int


def medians(
    rows: Rows, clusterings: dict[Hashable, Clustering], norm: Norm, anchors: Points | None = None
) -> dict[Hashable, np.ndarray]:
    """Each cluster's median, feature by feature; between two middle values, their mean.

    `anchors` are one more weighted point for each cluster.
    """
    cells = min(_CELLS // max(len(clusterings), 1), _LEAST_CELLS + rows.size * rows.n_features // _VALUES_A_CELL)
    most_cells = max(_CELLS, rows.spare_bytes // _BYTES_A_CELL) // max(len(clusterings), 1)
    clusters_a_turn = max(most_cells // (_LEAST_BINS * rows.n_features), 1)
    centers = {run: Centers(clustering.centers, norm) for run, clustering in clusterings.items()}
    found = {run: np.empty(clustering.centers.shape) for run, clustering in clusterings.items()}
    for first in range(0, max(map(len, centers.values()), default=0), clusters_a_turn):
        some = slice(first, first + clusters_a_turn)
        searching = {
            run: _first_brackets(centers[run], clustering.totals, some, cells)
            for run, clustering in clusterings.items()
            if first < len(centers[run])
        }
        while searching:
            for run, counted in rows.map_reduce(_count, searching).items():
                if anchors is not None:
                    counted += _count_points(anchors, np.arange(anchors.size, dtype=np.int32), searching[run])
                low, high = counted.median_bins(searching[run].low, searching[run].high)
                searching[run] = replace(searching[run], low=low, high=high)
                if (low == high).all():
                    found[run][some] = searching.pop(run).low
    return found


def _first_brackets(centers: Centers, totals: Totals, some: slice, cells: int) -> Brackets:
    """A median is seldom much farther from the center than the mean is. If it is, an outer bin has it."""
    middles, totals = centers.values[some], Totals(totals.sums[some], totals.tallies[some])
    deviation = np.sqrt(totals.squares / np.maximum(totals.weights, 1e-300) / middles.shape[1])[:, None]
    reach = deviation * np.maximum(_REACH, _NOISE / np.sqrt(np.maximum(totals.sizes, 1)))[:, None]
    reach = reach + _OF_MEAN * abs(Clustering(middles, totals, 0).means - middles) + np.spacing(abs(middles))
    reach[totals.weights == 0] = 0  # An empty cluster stays.
    return Brackets(centers, some.start, middles - reach, middles + reach, max(_LEAST_BINS, cells // middles.size))


def _count(block: BlockState, searching: dict[Hashable, Brackets]) -> dict[Hashable, Histograms]:
    return {run: _count_points(block.points, block.labels(each.centers), each) for run, each in searching.items()}


def _count_points(points: Points, labels: np.ndarray, brackets: Brackets) -> Histograms:
    return histograms(points, labels - brackets.first, brackets.low, brackets.high, brackets.bins)
