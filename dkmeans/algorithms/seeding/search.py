"""Local search on a weighted sample.

Lloyd's algorithm cannot carry a center from where there are too many to where there are too few. Breathing
k-means (Fritzke, 2020) can: add some centers, converge, remove the least useful, converge, and keep the
result if it is better. Hartigan's moves settle the rows on the borders each time.
"""

import math
from dataclasses import replace

import numpy as np

from dkmeans.algorithms.clustering import LABELS, Clustering, label, runner_up
from dkmeans.algorithms.descent import converge
from dkmeans.algorithms.geometry import Metric
from dkmeans.algorithms.lloyd import Rules
from dkmeans.algorithms.sampling import Sample
from dkmeans.algorithms.seeding.plusplus import PlusPlus
from dkmeans.engine import Rows

# Each of these buys a slightly lower cost with proportionally more time.
_TRIALS, _START_ROWS_A_CENTER = 4, 256
_ITERATIONS_IN, _ITERATIONS_OUT, _HARTIGAN_SWEEPS = 5, 15, 5
_SPARSE_SWEEPS, _MAX_FAILURES = 30, 8
# The first breath's share of k, and what is left of a breath after it fails.
_FIRST_DEPTH, _DEPTH_DECAY = 0.15, 0.75
# A smaller relative shift ends a run, and a smaller relative gain is a failure.
_TOL = 1e-4


class Search:
    def __init__(self, sample: Sample, rows: Rows, metric: Metric, rng: np.random.Generator) -> None:
        self.kernel, self.weights, self.rows, self.metric = sample.kernel, sample.weights, rows, metric
        self.plusplus = PlusPlus(sample, metric, rng, _TRIALS, farthest=True)

    def run(self, k: int, max_passes: float) -> np.ndarray:
        """Good centers, from as many breaths as help or as fit in `max_passes` over the sample."""
        head = self.plusplus.sample.head(_START_ROWS_A_CENTER * k)
        start = replace(self.plusplus, sample=head).start(k)
        if self.rows.suits_sparse_centers(k):
            return self._by_moves_alone(start)
        best = self.settle(start)
        reduced = self._own_reduced(best)
        depth, failures = k * _FIRST_DEPTH, 0
        patience = min(max(k * k // 6, 1), k - 1, _MAX_FAILURES)  # Few clusters have few optima.
        while failures < patience and best.cost and self.rows.passes < max_passes:
            grown = self._converge(self.plusplus.extend(best.centers, reduced.copy(), math.ceil(depth)), _ITERATIONS_IN)
            # A search that is stuck takes out just what it put in; so every other time, one stays.
            trial = self.settle(self._breathe_out(grown, k, keep_newest=failures % 2 == 1))
            if trial.cost > best.cost * (1 - _TOL):
                depth, failures = depth * _DEPTH_DECAY, failures + 1
            if trial.cost < best.cost:
                best, reduced = trial, self._own_reduced(trial)
        return best.centers

    def _by_moves_alone(self, centers: np.ndarray) -> np.ndarray:
        """Among very many features a breath is dear, and Hartigan's moves gain far more than Lloyd's iterations."""
        labels = self.kernel.nearest(self.metric.prepare(centers))
        self.kernel.transfer_rows(labels, labels, centers, np.empty(len(centers)), _SPARSE_SWEEPS)
        return self.metric.project(centers)

    def _breathe_out(self, clustering: Clustering, k: int, *, keep_newest: bool) -> np.ndarray:
        """Remove the centers that would be missed least, but not both a center and its main heir."""
        grown, weights = len(clustering.centers), self.weights
        labels, others = self._two_nearest(clustering)
        losses = weights * (self._reduced_distances(clustering, others) - self._reduced_distances(clustering, labels))
        removed: list[int] = []
        spared = {grown - 1} if keep_newest else set()
        for center in np.argsort(np.bincount(labels, losses, grown), kind="stable").tolist():
            if center not in spared and len(removed) < grown - k:
                removed.append(center)
                members = np.flatnonzero(labels == center)
                spared.add(int(np.bincount(others[members], weights[members], grown).argmax()))
        return np.delete(clustering.centers, removed, axis=0)

    def settle(self, centers: np.ndarray) -> Clustering:
        """Lloyd's iterations from `centers`, then Hartigan's moves."""
        clustering = self._converge(centers, _ITERATIONS_OUT)
        if not self.metric.least_squares or len(centers) == 1:
            return clustering
        means, weights = clustering.means, clustering.totals.weights.copy()
        moved = self.kernel.transfer_rows(*self._two_nearest(clustering), means, weights, _HARTIGAN_SWEEPS)
        return self.metric.measure(self.rows, {0: means})[0] if moved else clustering

    def _converge(self, centers: np.ndarray, max_iter: int) -> Clustering:
        return converge(self.rows, centers, Rules(self.metric, max_iter, _TOL))

    def _labels(self, clustering: Clustering) -> np.ndarray:
        return self.rows.map(label, self.metric.prepare(clustering.centers), LABELS)

    def _two_nearest(self, clustering: Clustering) -> tuple[np.ndarray, np.ndarray]:
        others = self.rows.map(runner_up, self.metric.prepare(clustering.centers), LABELS)
        return self._labels(clustering), others

    def _own_reduced(self, clustering: Clustering) -> np.ndarray:
        return self._reduced_distances(clustering, self._labels(clustering))

    def _reduced_distances(self, clustering: Clustering, labels: np.ndarray) -> np.ndarray:
        return self.kernel.reduced_distances(self.metric.prepare(clustering.centers), labels)
