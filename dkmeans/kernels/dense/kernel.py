"""The kernel of dense rows: the way from the protocol to the compiled loops."""

from dataclasses import dataclass

import numpy as np

from dkmeans.kernels.dense import assign, exact, pairwise, ranking
from dkmeans.kernels.dense.assignment import DenseAssignment
from dkmeans.kernels.dense.centers import Centers, suits_products
from dkmeans.kernels.dense.coasting import coast
from dkmeans.kernels.dense.moments import moments
from dkmeans.kernels.dense.moves import transfer_rows
from dkmeans.kernels.dense.points import Points
from dkmeans.kernels.dense.totals import accumulate
from dkmeans.kernels.moments import Moments
from dkmeans.kernels.protocol import Coasted
from dkmeans.kernels.totals import RunningTotals
from dkmeans.kernels.update import Bias, Stopping

# Sums of squares of larger values may overflow.
LARGEST = 1e150


@dataclass(frozen=True)
class DenseKernel:
    points: Points

    @property
    def size(self) -> int:
        return self.points.size

    @property
    def n_features(self) -> int:
        return self.points.values.shape[1]

    def weighted(self, amounts: np.ndarray) -> np.ndarray:
        return self.points.weighted(amounts)

    def take(self, rows: np.ndarray | slice) -> np.ndarray:
        return exact.take(self.points, rows)

    def take_stored(self, rows: np.ndarray) -> np.ndarray:
        values = self.points.values.view(np.float16) if self.points.values.dtype.names else self.points.values
        taken, largest = values.take(rows, axis=0), np.float64(LARGEST if self.points.factors is None else np.inf)
        if not -largest < taken.min(initial=0) <= taken.max(initial=0) < largest:
            raise exact.NotFiniteError(int((np.abs(values) < largest).all(axis=1).argmin()))
        return taken

    def as_centers(self, rows: np.ndarray | slice) -> np.ndarray:
        return self.take(rows)

    def has_direction(self) -> np.ndarray:
        return self.points.factors != 0

    def nearest(self, centers: Centers) -> np.ndarray:
        return assign.nearest(self.points, centers)

    def rank(self, centers: Centers, n: int) -> tuple[np.ndarray, np.ndarray]:
        return ranking.ranked(self.points, centers, n)

    def reduced_distances(self, centers: Centers, labels: np.ndarray) -> np.ndarray:
        return exact.reduced_distances(self.points, centers.norm, centers.values, labels)

    def distances(self, centers: Centers) -> np.ndarray:
        return pairwise.distances(self.points, centers)

    def assignment(self) -> DenseAssignment:
        return DenseAssignment(self.points)

    def accumulate(self, centers: Centers, labels: np.ndarray, wanted: np.ndarray, into: RunningTotals) -> None:
        accumulate(self.points, centers.values, labels, wanted, into)

    def moments(self) -> Moments:
        return moments(self.points)

    def transfer_rows(
        self, labels: np.ndarray, others: np.ndarray, means: np.ndarray, weights: np.ndarray, sweeps: int
    ) -> int:
        return transfer_rows(self.points, labels, others, means, weights, sweeps)

    def coast(self, start: np.ndarray, stopping: Stopping, bias: Bias, offset: float) -> Coasted | None:
        return coast(self.points, start, stopping, bias, offset) if suits_products(*start.shape) else None
