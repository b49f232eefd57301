"""The kernel of sparse rows: the way from the protocol to the compiled loops."""

from dataclasses import dataclass

import numpy as np

from dkmeans.errors import Parameter, ParameterError
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.matrices import SparseRows, with_values
from dkmeans.kernels.moments import Moments
from dkmeans.kernels.sparse import assign
from dkmeans.kernels.sparse.index import index_of, new_scratch
from dkmeans.kernels.sparse.moves import sweep_rows
from dkmeans.kernels.sparse.points import SparsePoints
from dkmeans.kernels.sparse.totals import SparseAccumulator, enter_rows, sparse_totals
from dkmeans.kernels.totals import RunningTotals
from dkmeans.kernels.update import Bias, Stopping


def cannot_standardize() -> ParameterError:
    return ParameterError(
        "Sparse rows cannot be taken with ",
        Parameter("standardize", True),
        ", as centering would fill them in, nor with ",
        Parameter("feature_weight"),
        ". Scale their columns instead: StandardScaler(with_mean=False) gives the Euclidean clusters of the first.",
    )


@dataclass(frozen=True)
class SparseKernel:
    rows: SparseRows
    points: SparsePoints

    @property
    def size(self) -> int:
        return len(self.rows)

    @property
    def n_features(self) -> int:
        return self.rows.shape[1]

    def weighted(self, amounts: np.ndarray) -> np.ndarray:
        return amounts * self.points.weights if len(self.points.weights) else amounts

    def has_direction(self) -> np.ndarray:
        return self.points.factors != 0

    def take(self, rows: np.ndarray | slice) -> np.ndarray:
        return self.as_centers(rows).toarray()

    def take_stored(self, rows: np.ndarray) -> SparseRows:
        return self.rows[rows]

    def as_centers(self, rows: np.ndarray | slice) -> SparseRows:
        some = self.rows[rows]
        values = some.data.astype(np.float64)
        if len(self.points.factors):
            values *= self.points.factors[rows].repeat(np.diff(some.indptr))
        return with_values(some, values)

    def nearest(self, centers: Centers) -> np.ndarray:
        return self._ranked(centers, 1)[:, 0]

    def rank(self, centers: Centers, n: int) -> tuple[np.ndarray, np.ndarray]:
        labels = self._ranked(centers, n)
        reduced = np.column_stack([self.reduced_distances(centers, each.copy()) for each in labels.T])
        return labels, np.maximum.accumulate(reduced, axis=1)  # Tied distances may differ in their last bits.

    def _ranked(self, centers: Centers, n: int) -> np.ndarray:
        index, labels = index_of(centers), np.empty((self.size, n), np.int32)
        assign.rank_rows(self.points, index, new_scratch(index), labels)
        return labels

    def reduced_distances(self, centers: Centers, labels: np.ndarray) -> np.ndarray:
        return assign.reduced_distances(self.points, index_of(centers), labels)

    def distances(self, centers: Centers) -> np.ndarray:
        index, out = index_of(centers), np.empty((len(centers), self.size), self.rows.dtype)
        assign.fill_distances(self.points, index, new_scratch(index), out)
        return out

    def assignment(self) -> SparseAssignment:
        return SparseAssignment(self, np.empty((0, 0)), np.empty(0, np.int32))

    def accumulate(
        self, centers: Centers, labels: np.ndarray, wanted: np.ndarray, into: RunningTotals | SparseAccumulator
    ) -> None:
        if isinstance(into, SparseAccumulator):
            into.add(sparse_totals(self.points, index_of(centers), labels, wanted))
        else:
            enter_rows(self.points, index_of(centers), np.flatnonzero(wanted[labels]), labels, 1.0, into)

    def moments(self) -> Moments:
        raise cannot_standardize()

    def transfer_rows(
        self, labels: np.ndarray, others: np.ndarray, means: np.ndarray, weights: np.ndarray, sweeps: int
    ) -> int:
        sums = np.zeros((self.n_features, len(means)))  # Every cluster is tried, which covers `others`.
        moves = sweep_rows(self.points, labels, sums, weights, len(self.points.factors) > 0, sweeps)
        np.divide(sums.T, weights[:, None], out=means, where=weights[:, None] > 0)
        return moves

    def coast(self, start: np.ndarray, stopping: Stopping, bias: Bias, offset: float) -> None:
        return None


@dataclass
class SparseAssignment:
    """Labels without bounds: in many dimensions all centers are about as far, and bounds would spare few rows."""

    kernel: SparseKernel
    centers: np.ndarray
    labels: np.ndarray

    def advance(self, centers: Centers, changes: RunningTotals | None = None) -> None:
        before, self.centers, self.labels = self.labels, centers.values, self.kernel.nearest(centers)
        if changes is not None:
            movers = np.flatnonzero(before != self.labels)
            for labels, sign in (before, -1.0), (self.labels, 1.0):
                enter_rows(self.kernel.points, index_of(centers), movers, labels, sign, changes)
