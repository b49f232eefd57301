"""A metric is one object: how far a row is from a center, and where a cluster's center lies."""

from collections.abc import Hashable

import numpy as np

from dkmeans.algorithms.clustering import Clustering, assign
from dkmeans.algorithms.medians import medians
from dkmeans.engine import Rows
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.dense.coasting import Bias
from dkmeans.kernels.dense.totals import Totals
from dkmeans.kernels.norms import L1, L2, LMax, Norm


class Metric:
    """Euclidean k-means, and the base of the others."""

    norm: Norm = L2()
    directions = False  # whether rows count by their direction alone
    descends = True  # whether no iteration can raise the cost
    least_squares = True  # whether the cost is the squared error about the means
    correctable = True  # whether it descends by means under L2, which a corrected sample can imitate
    cost_of_reduced = 1.0

    def prepare(self, centers: np.ndarray) -> Centers:
        return Centers(centers, self.norm)

    def measure(self, rows: Rows, centers: dict[Hashable, np.ndarray]) -> dict[Hashable, Clustering]:
        """Assign the rows to several sets of centers, in one pass."""
        totals = rows.map_reduce(assign, {run: self.prepare(values) for run, values in centers.items()})
        return {run: self.clustering(values, totals[run]) for run, values in centers.items()}

    def clustering(self, centers: np.ndarray, totals: Totals) -> Clustering:
        return Clustering(centers, totals, float(totals.costs.sum() * self.cost_of_reduced))

    def update(self, rows: Rows, clusterings: dict[Hashable, Clustering]) -> dict[Hashable, np.ndarray]:
        """The best center for each cluster. An empty cluster keeps its own."""
        return {run: self.project(clustering.means) for run, clustering in clusterings.items()}

    def bias(self, k: int, n_features: int) -> Bias:
        """What `update` adds to the totals before it takes their means."""
        return Bias(np.zeros((k, n_features)), np.zeros(k), np.zeros(k))

    def project(self, centers: np.ndarray) -> np.ndarray:
        """The nearest points that can be centers."""
        return centers

    def from_norm(self, distances: np.ndarray) -> np.ndarray:
        """This metric's distances, given the norm's. May overwrite them."""
        return distances


class Cosine(Metric):
    """Spherical k-means. Between unit vectors, 1 - cos is half the squared Euclidean distance."""

    directions = True
    least_squares = False
    cost_of_reduced = 0.5

    def project(self, centers: np.ndarray) -> np.ndarray:
        lengths = np.linalg.norm(centers, axis=1, keepdims=True)
        # Where a cluster's directions cancel, every center costs the same.
        anywhere = np.full_like(centers, centers.shape[1] ** -0.5)
        return np.divide(centers, lengths, out=anywhere, where=lengths > 0)

    def from_norm(self, distances: np.ndarray) -> np.ndarray:
        distances *= distances
        distances /= 2
        return distances


class Manhattan(Metric):
    """k-medians."""

    norm = L1()
    correctable = False
    least_squares = False

    def update(self, rows: Rows, clusterings: dict[Hashable, Clustering]) -> dict[Hashable, np.ndarray]:
        return medians(rows, clusterings, self.norm)


class Chebyshev(Metric):
    """Assignment by the largest difference, centers by the mean, which does not minimise that cost."""

    norm = LMax()
    descends = False
    correctable = False
    least_squares = False


METRICS = {"euclidean": Metric(), "manhattan": Manhattan(), "chebyshev": Chebyshev(), "cosine": Cosine()}
