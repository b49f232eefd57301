"""Centers together with what a pass measured for them, and the steps that measure."""

from dataclasses import dataclass

import numpy as np

from dkmeans.data import NO_LABEL
from dkmeans.engine import BlockState, Output
from dkmeans.kernels.dense import pairwise
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.dense.points import as_points
from dkmeans.kernels.matrices import dense
from dkmeans.kernels.totals import Totals

LABELS = Output(np.int32, fill=NO_LABEL)


@dataclass(frozen=True)
class Clustering:
    centers: np.ndarray
    totals: Totals
    cost: float

    def densified(self) -> Clustering:
        return Clustering(dense(self.centers), Totals(dense(self.totals.sums), self.totals.tallies), self.cost)

    @property
    def means(self) -> np.ndarray:
        """Each cluster's mean; for an empty one, its center."""
        sums, weights = self.totals.by_feature(self.centers.shape[1])
        return np.divide(sums, weights, out=self.centers.copy(), where=weights > 0)

    @property
    def squares_about_means(self) -> np.ndarray:
        """Each cluster's squared error about its mean, rather than its center."""
        return np.maximum(self.totals.squares - self._weighted_squares(self.means - self.centers), 0)

    @property
    def total_squares(self) -> float:
        """The weighted squared distance of all rows from their common mean."""
        sums, weights = self.totals.by_feature(self.centers.shape[1])
        middle = sums.sum(axis=0) / weights.sum(axis=0)
        return float((self.squares_about_means + self._weighted_squares(self.means - middle)).sum())

    def _weighted_squares(self, offsets: np.ndarray) -> np.ndarray:
        weights = self.totals.by_feature(self.centers.shape[1])[1]
        return np.einsum("ij,ij,ij->i", offsets, offsets, np.broadcast_to(weights, offsets.shape))


def check_weight(weight: float, n_rows: int) -> None:
    if not n_rows:
        raise ValueError("Every row is missing, so there is nothing to cluster.")
    if not weight:
        raise ValueError("Every sample weight is zero, so there is nothing to cluster.")


def check_enough_rows(n_rows: int, k: int) -> None:
    if n_rows < k:
        raise ValueError(f"There are fewer rows than clusters: n_samples={n_rows} should be >= n_clusters={k}.")


def label(block: BlockState, centers: Centers) -> np.ndarray:
    """Step: each row's nearest center."""
    return block.labels(centers)


def nearest_reduced(block: BlockState, centers: Centers) -> tuple[np.ndarray, np.ndarray]:
    """Each row's label, and its distance from that center before the root."""
    labels = block.labels(centers)
    return labels, block.kernel.reduced_distances(centers, labels)


def distances_between(centers: Centers) -> np.ndarray:
    """The distance from each center to each other, as a square matrix."""
    return pairwise.distances(as_points(centers.values), centers)[:, : len(centers)]


def sums_by_label(labels: np.ndarray, amounts: np.ndarray, k: int) -> np.ndarray:
    """Always in float64, so that other blocks can be added in place. Of no rows, `bincount` gives integers."""
    return np.bincount(labels, amounts, k).astype(np.float64, copy=False)
