"""Scores that set the clusters' spread against the distances between their means. Both are Euclidean."""

import math
from dataclasses import dataclass

import numpy as np

from dkmeans.algorithms.clustering import Clustering, sums_by_label
from dkmeans.kernels.dense import pairwise
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.dense.points import as_points
from dkmeans.kernels.matrices import squared_lengths
from dkmeans.kernels.norms import L2
from dkmeans.kernels.protocol import Kernel

# Means that are compared with all the others at once: few enough to stay in the cache.
_STRIP_CLUSTERS = 64


@dataclass(frozen=True)
class Spreads:
    """Each cluster's weight, its mean, and its squared error about that mean."""

    weights: np.ndarray
    means: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, clustering: Clustering) -> Spreads:
        return cls(clustering.totals.weights, clustering.means, clustering.squares_about_means)

    def __getitem__(self, clusters: np.ndarray) -> Spreads:
        return Spreads(self.weights[clusters], self.means[clusters], self.squares[clusters])

    def beside(self, other: Spreads) -> Spreads:
        return Spreads(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def pooled(self, groups: np.ndarray, n_groups: int) -> Spreads:
        """The spreads of unions of clusters, from differences, so that nothing cancels."""
        weights = np.bincount(groups, self.weights, n_groups)
        means = np.zeros((n_groups, self.means.shape[1]))
        np.add.at(means, groups, self.means * (self.weights / weights[groups])[:, None])
        squares = self.squares + self.weights * squared_lengths(self.means - means[groups])
        return Spreads(weights, means, np.bincount(groups, squares, n_groups))

    @property
    def within(self) -> float:
        return float(self.squares.sum())

    @property
    def between(self) -> float:
        middle = np.average(self.means, axis=0, weights=self.weights)
        return float((self.weights * squared_lengths(self.means - middle)).sum())


def calinski_harabasz(spreads: Spreads, n_rows: int) -> float:
    """The variance between clusters over that within them. As in scikit-learn, 1 if there is none within."""
    k = int(np.count_nonzero(spreads.weights))
    if not 1 < k < n_rows:
        return math.nan
    return spreads.between / spreads.within * (n_rows - k) / (k - 1) if spreads.within else 1.0


def distance_sums(kernel: Kernel, means: Centers, labels: np.ndarray) -> np.ndarray:
    """For each cluster, the weighted sum of its rows' distances from its mean."""
    distances = kernel.reduced_distances(means, labels)
    return sums_by_label(labels, kernel.weighted(np.sqrt(distances, out=distances)), len(means))


def davies_bouldin(spreads: Spreads, sums: np.ndarray) -> float:
    """Each cluster's worst ratio of two radii to their means' distance, averaged. Takes `distance_sums`."""
    filled = spreads.weights > 0
    means, radii = spreads.means[filled], sums[filled] / spreads.weights[filled]
    if len(means) < 2:
        return math.nan

    everyone, total = Centers(means, L2()), 0.0
    for first in range(0, len(means), _STRIP_CLUSTERS):
        strip = slice(first, first + _STRIP_CLUSTERS)
        apart = pairwise.distances(as_points(means[strip]), everyone)[:, : len(radii[strip])]
        apart[apart == 0] = np.inf
        total += ((radii[:, None] + radii[strip]) / apart).max(axis=0).sum()
    return float(total / len(means))
