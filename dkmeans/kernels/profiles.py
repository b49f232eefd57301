"""Each feature's weighted mean and variance within each cluster, in the input's units."""

from dataclasses import dataclass

import numpy as np

from dkmeans.kernels.jit import jit
from dkmeans.kernels.matrices import Matrix

# Values that are converted to float64 at a time, so that they stay in the cache.
_STRIP = 1 << 15


@dataclass(frozen=True)
class Profiles:
    """Three arrays of clusters by features. Those of different rows add up, with no digits lost to a large mean."""

    weights: np.ndarray  # of the rows that have the feature
    means: np.ndarray
    squares: np.ndarray  # about the means

    @classmethod
    def empty(cls, k: int, n_features: int) -> Profiles:
        return cls(*np.zeros((3, k, n_features)))

    def __add__(self, other: Profiles) -> Profiles:
        weights, step = self.weights + other.weights, other.means - self.means
        share = np.divide(other.weights, weights, out=np.zeros_like(weights), where=weights > 0)
        return Profiles(
            weights, self.means + step * share, self.squares + other.squares + step**2 * share * self.weights
        )

    def add_rows(self, values: Matrix, labels: np.ndarray, weights: np.ndarray) -> None:
        """Take in the values that rows store. NaN is a gap, and the zeros of sparse rows are left to the caller."""
        arrays = self.weights, self.means, self.squares
        if not isinstance(values, np.ndarray):
            _add_sparse(values.data, values.indices, values.indptr, labels, weights, *arrays)
            return
        step = max(_STRIP // values.shape[1], 1)
        for low in range(0, len(values), step):
            some = slice(low, low + step)
            _add_dense(values[some].astype(np.float64), labels[some], weights[some], *arrays)

    def with_zeros(self, cluster_weights: np.ndarray) -> Profiles:
        """These profiles of sparse rows, with zeros for what is not stored."""
        nothing = np.zeros_like(self.means)
        return self + Profiles(np.maximum(cluster_weights[:, None] - self.weights, 0), nothing, nothing)


@jit
def _with_value(total: float, mean: float, squares: float, value: float, weight: float) -> tuple[float, float, float]:
    """Welford's update. It has no branch, so that a loop over it vectorises."""
    counts = (value == value) & (weight > 0)
    step, grown = value - mean if counts else 0.0, total + weight if counts else total
    move = step * weight / grown if counts else 0.0
    return grown, mean + move, squares + total * step * move


@jit
def _add_dense(
    values: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
) -> None:
    for row in range(len(values)):
        j, weight = np.uint32(labels[row]), weights[row]
        for f in range(values.shape[1]):
            updated = _with_value(totals[j, f], means[j, f], squares[j, f], values[row, f], weight)
            totals[j, f], means[j, f], squares[j, f] = updated


@jit
def _add_sparse(
    values: np.ndarray,
    features: np.ndarray,
    starts: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
) -> None:
    for row in range(len(labels)):
        for entry in range(starts[row], starts[row + 1]):
            j, f = labels[row], features[entry]
            updated = _with_value(totals[j, f], means[j, f], squares[j, f], np.float64(values[entry]), weights[row])
            totals[j, f], means[j, f], squares[j, f] = updated
