"""Lloyd's loop on new rows, in which each cluster also holds its old center, at the weight of its old rows."""

from collections.abc import Hashable

import numpy as np

from dkmeans.algorithms.clustering import Clustering
from dkmeans.algorithms.geometry import Manhattan, Metric
from dkmeans.algorithms.medians import medians
from dkmeans.engine import Rows, Transform
from dkmeans.kernels.matrices import squared_lengths
from dkmeans.kernels.totals import COST, SIZE, SQUARES, WEIGHT, Totals
from dkmeans.kernels.update import Bias

# The weight of a center that held nothing. It moves no mean, but its cluster is not empty and so is left in place.
_NEXT_TO_NOTHING = 2.0**-300


class Anchored(Metric):
    """`metric`, with one more point in each cluster: its anchor."""

    least_squares = correctable = False

    def __init__(self, metric: Metric, anchors: np.ndarray, weights: np.ndarray) -> None:
        self.metric, self.anchors, self.weights = metric, anchors, np.maximum(weights, _NEXT_TO_NOTHING)
        self.norm, self.descends = metric.norm, metric.descends
        self.bias = Bias(self.weights[:, None] * anchors, self.weights, np.zeros(len(anchors)))

    def clustering(self, centers: np.ndarray, totals: Totals) -> Clustering:
        own = np.arange(len(centers), dtype=np.int32)
        reduced = Transform().kernel(self.anchors, None).reduced_distances(self.prepare(centers), own)
        tallies = totals.tallies.copy()
        tallies[:, SIZE] += 1
        for figure, amounts in (WEIGHT, 1), (SQUARES, squared_lengths(centers - self.anchors)), (COST, reduced):
            tallies[:, figure] += self.weights * amounts
        sums, d = totals.sums.copy(), centers.shape[1]
        sums[:, :d] += self.bias.sums
        sums[:, d:] += self.weights[:, None]  # For rows with gaps, the weight behind each sum follows.
        return self.metric.clustering(centers, Totals(sums, tallies))

    def update(self, rows: Rows, clusterings: dict[Hashable, Clustering]) -> dict[Hashable, np.ndarray]:
        if isinstance(self.metric, Manhattan):
            updated = medians(rows, clusterings, self.norm, Transform().points(self.anchors, self.weights))
        else:
            updated = self.metric.update(rows, clusterings)
        for run, centers in updated.items():
            alone = clusterings[run].totals.weights == self.weights
            centers[alone] = self.anchors[alone]  # Their own mean differs from them by rounding.
        return updated
