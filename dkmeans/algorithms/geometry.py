"""A metric is one object: how far a row is from a center, and where a cluster's center lies."""

from collections.abc import Hashable

import numpy as np

from dkmeans.algorithms.assigning import total_clusters
from dkmeans.algorithms.clustering import Clustering
from dkmeans.algorithms.medians import medians
from dkmeans.engine import BlockState, Rows
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.dense.exact import NotFiniteError
from dkmeans.kernels.iteration import means
from dkmeans.kernels.matrices import divide_rows, replace_rows, squared_lengths
from dkmeans.kernels.norms import L1, L2, LMax, Norm
from dkmeans.kernels.totals import Totals
from dkmeans.kernels.update import NO_BIAS

# The factor of a feature of weight zero. Its square is zero, yet it can be divided by to get the input's units back.
_LEAST_FACTOR = 2.0**-600


class Metric:
    """Euclidean k-means, and the base of the others."""

    norm: Norm = L2()
    directions = False  # whether rows count by their direction alone
    descends = True  # whether no iteration can raise the cost
    least_squares = True  # whether the cost is the squared error about the means
    correctable = True  # whether the seeding may correct its sample by a full pass, which needs means under L2
    cost_per_reduced_distance = 1.0  # a reduced distance is the norm before its root: for L2, the square
    bias = NO_BIAS  # what `update` adds to the totals before it takes their means

    def prepare(self, centers: np.ndarray) -> Centers:
        return Centers(centers, self.norm)

    def feature_factors(self, feature_weights: np.ndarray | None) -> np.ndarray | None:
        """The factor on each feature that multiplies its term in the distance by its weight."""
        if feature_weights is None:
            return None
        return np.maximum(feature_weights ** (1 / self.norm.exponent), _LEAST_FACTOR)

    def measure(self, rows: Rows, centers: dict[Hashable, np.ndarray]) -> dict[Hashable, Clustering]:
        """Assign the rows to several sets of centers, in one pass."""
        found = total_clusters(rows, {run: self.prepare(values) for run, values in centers.items()}, {})
        return {run: self.clustering(values, found[run][0]) for run, values in centers.items()}

    def measure_one(self, rows: Rows, centers: np.ndarray) -> Clustering:
        """Assign the rows to one set of centers, in one pass."""
        return self.measure(rows, {0: centers})[0]

    def clustering(self, centers: np.ndarray, totals: Totals) -> Clustering:
        return Clustering(centers, totals, float(totals.costs.sum() * self.cost_per_reduced_distance))

    def update(self, rows: Rows, clusterings: dict[Hashable, Clustering]) -> dict[Hashable, np.ndarray]:
        """The best center for each cluster. An empty cluster keeps its own."""
        offset, fill = rows.transform.offset, rows.transform.fill
        return {
            run: self.project(means(each.centers, each.totals, self.bias, offset, fill))
            for run, each in clusterings.items()
        }

    def project(self, centers: np.ndarray) -> np.ndarray:
        """The nearest points that can be centers."""
        return centers

    def from_norm(self, distances: np.ndarray) -> np.ndarray:
        """This metric's distances, given the norm's. May overwrite them."""
        return distances

    def typical_distance(self, cost: float, weight: float) -> float:
        """The mean distance of rows of this cost and weight. Where costs are squares, it is the root of their mean."""
        return float(cost / weight) ** (0.5 if self.least_squares else 1) if weight else np.nan


class Cosine(Metric):
    """Spherical k-means. Between unit vectors, 1 - cos is half the squared Euclidean distance."""

    directions = True
    least_squares = False
    cost_per_reduced_distance = 0.5

    def project(self, centers: np.ndarray) -> np.ndarray:
        lengths, d = np.sqrt(squared_lengths(centers)), centers.shape[1]
        # Where a cluster's directions cancel, every center costs the same.
        anywhere = dict.fromkeys(np.flatnonzero(~(lengths > 0)).tolist(), np.broadcast_to(d**-0.5, d))
        return replace_rows(divide_rows(centers, np.where(lengths > 0, lengths, 1)), anywhere)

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


def distances(block: BlockState, shared: tuple[Metric, Centers]) -> np.ndarray:
    """Step: each row's distance from every center."""
    metric, centers = shared
    out = metric.from_norm(block.kernel.distances(centers))[:, : block.kernel.size]
    if not np.isfinite(out[0]).all():
        raise NotFiniteError(int(np.isfinite(out[0]).argmin()))
    return out.T
