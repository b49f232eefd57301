"""Local search on a weighted sample.

Lloyd's algorithm cannot carry a center from where there are too many to where there are too few. Breathing
k-means (Fritzke, 2020) can: add some centers, converge, remove the least useful, converge, and keep the
result if it is better. Hartigan's moves settle the rows on the borders each time.
"""

import math
from dataclasses import replace

import numpy as np

from dkmeans.algorithms.clustering import LABELS, Clustering, label
from dkmeans.algorithms.descent import converge
from dkmeans.algorithms.geometry import Metric
from dkmeans.algorithms.lloyd import Rules
from dkmeans.algorithms.sampling import Sample
from dkmeans.algorithms.seeding.plusplus import PlusPlus
from dkmeans.engine import BlockState, Output, Rows
from dkmeans.kernels.dense.centers import Centers

# Each of these buys a slightly lower cost with proportionally more time.
_TRIALS, _START_ROWS_A_CENTER = 4, 256
_ITERATIONS_IN, _ITERATIONS_OUT, _HARTIGAN_SWEEPS = 5, 15, 5
_MAX_FAILURES = 8
# The first breath's share of k, and what is left of a breath after it fails.
_FIRST_DEPTH, _DEPTH_DECAY = 0.15, 0.75
# A smaller relative shift ends a run, and a smaller relative gain is a failure.
_TOL = 1e-4
_RANKED = {"first": LABELS, "second": LABELS, "extra": Output(np.float64, np.nan)}
# The centers at each stage of pruning, as shares of k; the sweeps of each stage; and the rows that k-means++ sees.
_PRUNING, _PRUNING_SWEEPS, _PRUNING_ROWS_A_CENTER = (2, 1.4, 1), 3, 64


def after_hartigan_moves(sample: Sample, centers: np.ndarray, metric: Metric, sweeps: int) -> np.ndarray:
    """The centers after Hartigan's moves alone, which on wide sparse rows gain more than Lloyd's. Overwrites them."""
    labels = sample.kernel.nearest(metric.prepare(centers))
    sample.kernel.transfer_rows(labels, labels, centers, np.empty(len(centers)), sweeps)
    return metric.project(centers)


class Search:
    def __init__(self, sample: Sample, rows: Rows, metric: Metric, rng: np.random.Generator) -> None:
        self.kernel, self.weights, self.rows, self.metric = sample.kernel, sample.weights, rows, metric
        self.plusplus = PlusPlus(sample, metric, rng, _TRIALS, farthest=True)

    def run(self, k: int, max_passes: float) -> np.ndarray:
        """Good centers, from as many breaths as help or as fit in `max_passes` over the sample."""
        if self.rows.suits_sparse_centers(k):
            return self._by_pruning(k)
        head = self.plusplus.sample.head(_START_ROWS_A_CENTER * k)
        best = self.settle(replace(self.plusplus, sample=head).start(k))
        reduced = self._own_reduced(best)
        depth, failures = k * _FIRST_DEPTH, 0
        max_failures = min(max(k * k // 6, 1), k - 1, _MAX_FAILURES)  # Few clusters have few optima.
        while failures < max_failures and best.cost and self.rows.passes < max_passes:
            grown = self._converge(self.plusplus.extend(best.centers, reduced.copy(), math.ceil(depth)), _ITERATIONS_IN)
            # A search that is stuck takes out just what it put in; so every other time, one stays.
            trial = self.settle(self._breathe_out(grown.centers, k, keep_newest=failures % 2 == 1))
            if trial.cost > best.cost * (1 - _TOL):
                depth, failures = depth * _DEPTH_DECAY, failures + 1
            if trial.cost < best.cost:
                best, reduced = trial, self._own_reduced(trial)
        return best.centers

    def _by_pruning(self, k: int) -> np.ndarray:
        """Among very many features breaths are dear, so take one deep one: start with too many centers."""
        sample, (most, *fewer) = self.plusplus.sample, [math.ceil(k * share) for share in _PRUNING]
        centers = replace(self.plusplus, sample=sample.head(_PRUNING_ROWS_A_CENTER * most)).start(most)
        for count in fewer:
            centers = self._breathe_out(
                after_hartigan_moves(sample, centers, self.metric, _PRUNING_SWEEPS), count, keep_newest=False
            )
        return after_hartigan_moves(sample, centers, self.metric, _PRUNING_SWEEPS)

    def _breathe_out(self, centers: np.ndarray, k: int, *, keep_newest: bool) -> np.ndarray:
        """Remove the centers that would be missed least, but not both a center and its main heir."""
        grown, weights = len(centers), self.weights
        labels, others, extra = self._two_nearest(centers)
        losses = weights * extra
        removed: list[int] = []
        spared = {grown - 1} if keep_newest else set()
        for center in np.argsort(np.bincount(labels, losses, grown), kind="stable").tolist():
            if center not in spared and len(removed) < grown - k:
                removed.append(center)
                members = np.flatnonzero(labels == center)
                spared.add(int(np.bincount(others[members], weights[members], grown).argmax()))
        return np.delete(centers, removed, axis=0)

    def settle(self, centers: np.ndarray) -> Clustering:
        """Lloyd's iterations from `centers`, then Hartigan's moves."""
        clustering = self._converge(centers, _ITERATIONS_OUT)
        if not self.metric.least_squares or len(centers) == 1:
            return clustering
        means, weights = clustering.means, clustering.totals.weights.copy()
        labels, others, _ = self._two_nearest(clustering.centers)
        moved = self.kernel.transfer_rows(labels, others, means, weights, _HARTIGAN_SWEEPS)
        return self.metric.measure_one(self.rows, means) if moved else clustering

    def _converge(self, centers: np.ndarray, max_iter: int) -> Clustering:
        return converge(self.rows, centers, Rules(self.metric, max_iter, _TOL))

    def _two_nearest(self, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's label, its second nearest center, and how much more that one would cost."""
        found = self.rows.map_outputs(_rank_two, self.metric.prepare(centers), _RANKED)
        return found["first"], found["second"], found["extra"]

    def _own_reduced(self, clustering: Clustering) -> np.ndarray:
        centers = self.metric.prepare(clustering.centers)
        return self.kernel.reduced_distances(centers, self.rows.map(label, centers, LABELS))


def _rank_two(block: BlockState, centers: Centers) -> dict[str, np.ndarray]:
    labels, reduced = block.kernel.rank(centers, 2)
    return {"first": labels[:, 0], "second": labels[:, 1], "extra": reduced[:, 1] - reduced[:, 0]}
