"""Local search on a weighted sample.

Lloyd's algorithm cannot carry a center from where there are too many to where there are too few. Breathing
k-means (Fritzke, 2020) can: add some centers, converge, remove the least useful, converge, keep what is
better. Hartigan's moves then settle the rows on the borders.
"""

import math
import os
from dataclasses import dataclass

import numpy as np

from dkmeans.algorithms.clustering import LABELS, Clustering, label
from dkmeans.algorithms.lloyd import Rules, converge
from dkmeans.algorithms.metric import Metric
from dkmeans.algorithms.plusplus import add_centers, first_centers
from dkmeans.engine import Loaded, Rows
from dkmeans.kernels import exact
from dkmeans.kernels.assign import nearest
from dkmeans.kernels.centers import Centers
from dkmeans.kernels.moves import transfer_rows
from dkmeans.kernels.points import Points

P = dict(inh=5, exh=15, tol=1e-4, gain=1e-4, trials=6, pat=1, hart=1, share=0.15, T0=3)
P.update(eval(os.environ.get("P", "{}")))


@dataclass(frozen=True)
class Search:
    rows: Rows
    points: Points  # the same rows, in one piece
    metric: Metric
    rng: np.random.Generator

    def run(self, k: int, max_passes: float) -> np.ndarray:
        """Good centers, from as many breaths as help or as fit in `max_passes` over the sample."""
        best = self._settle(first_centers(self.points, k, self.metric, self.rng, P["T0"]))
        depth, failures = math.ceil(k * P["share"]), 0
        while k > 1 and best.cost and depth and self.rows.passes < max_passes:
            trial = self._settle(self._breathe_out(self._breathe_in(best, depth), depth))
            if trial.cost > best.cost * (1 - P["gain"]):
                failures += 1
                if failures % P["pat"] == 0:
                    depth = int(depth * 0.75)
            best = min(best, trial, key=lambda clustering: clustering.cost)
        return best.centers

    def _converge(self, centers: np.ndarray, max_iter: int) -> Clustering:
        return converge(self.rows, centers, Rules(self.metric, max_iter, P["tol"]))

    def _settle(self, centers: np.ndarray) -> Clustering:
        clustering = self._converge(centers, P["exh"])
        if not self.metric.least_squares or len(centers) == 1 or not P["hart"]:
            return clustering
        means, weights = clustering.means, clustering.totals.weights.copy()
        moved = transfer_rows(self.points, *self._two_nearest(clustering), means, weights, P.get("sw", 5))
        return self._converge(means, 1) if moved else clustering

    def _breathe_in(self, clustering: Clustering, count: int) -> Clustering:
        powers = self._powers(clustering, self._labels(clustering))
        centers = add_centers(
            self.points, clustering.centers, powers, count, self.metric, self.rng, P["trials"]
        )
        return self._converge(centers, P["inh"])

    def _breathe_out(self, clustering: Clustering, count: int) -> np.ndarray:
        """Remove the centers that would be missed least, sparing each one's main heir."""
        labels, others = self._two_nearest(clustering)
        extra = self.points.weights * (self._powers(clustering, others) - self._powers(clustering, labels))
        k = len(clustering.centers)
        heirs = np.zeros(k, int)
        pairs, index = np.unique(labels.astype(np.int64) * k + others, return_inverse=True)
        ranked = pairs[np.argsort(np.bincount(index, self.points.weights), kind="stable")]
        heirs[ranked // k] = ranked % k
        removed: list[int] = []
        spared = set()
        for center in np.argsort(np.bincount(labels, extra, k), kind="stable"):
            if len(removed) < count and center not in spared:
                removed.append(center)
                spared.add(heirs[center])
        return np.delete(clustering.centers, removed, axis=0)

    def _labels(self, clustering: Clustering) -> np.ndarray:
        return self.rows.map(label, self.metric.prepare(clustering.centers), LABELS)

    def _two_nearest(self, clustering: Clustering) -> tuple[np.ndarray, np.ndarray]:
        return self._labels(clustering), self.rows.map(
            runner_up, self.metric.prepare(clustering.centers), LABELS
        )

    def _powers(self, clustering: Clustering, labels: np.ndarray) -> np.ndarray:
        return exact.powers(self.points, self.metric.norm, clustering.centers, labels)


def runner_up(block: Loaded, centers: Centers) -> np.ndarray:
    """Step: each row's second nearest center."""
    return nearest(block.points, centers, excluding=block.labels(centers))
