"""Rows with gaps: a NaN is a feature that the row lacks, and adds nothing to its distances or to any mean."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dkmeans.kernels.dense.assignment import DenseAssignment
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.dense.exact import NotFiniteError
from dkmeans.kernels.dense.kernel import LARGEST, DenseKernel
from dkmeans.kernels.dense.moments import moments
from dkmeans.kernels.moments import Moments
from dkmeans.kernels.norms import PartialL2
from dkmeans.kernels.totals import SQUARES, WEIGHT, RunningTotals, Totals, new_running_totals
from dkmeans.kernels.update import NO_BIAS, Bias, Stopping, move_to_means

# A feature's weight that is this share of the cluster's may have lost its digits to rows that have gone.
_LEFT_OVER = 1e-5


def _partial(centers: Centers) -> Centers:
    return centers.once("partial", lambda: Centers(centers.values, PartialL2()))


class GappyAssignment(DenseAssignment):
    """A center moves no farther in some features than in all, so the bounds hold as they are."""

    def advance(self, centers: Centers, changes: RunningTotals | None = None) -> None:
        super().advance(_partial(centers), changes)


@dataclass(frozen=True)
class GappyKernel(DenseKernel):
    """The dense kernel under the partial Euclidean distance."""

    fill: np.ndarray | None  # each feature's overall mean, for the gaps of a row that is to be a center

    def take(self, rows: np.ndarray | slice) -> np.ndarray:
        points = super().take(rows)
        return points if self.fill is None else np.where(np.isnan(points), self.fill, points)

    def take_stored(self, rows: np.ndarray) -> np.ndarray:
        taken = self.points.values.take(rows, axis=0)
        taken = taken.view(np.float16) if taken.dtype.names else taken
        if (too_large := (np.abs(taken) >= np.float64(LARGEST)).any(axis=1)).any():
            raise NotFiniteError(int(rows[too_large.argmax()]))
        return taken

    def nearest(self, centers: Centers) -> np.ndarray:
        return super().nearest(_partial(centers))

    def rank(self, centers: Centers, n: int) -> tuple[np.ndarray, np.ndarray]:
        return super().rank(_partial(centers), n)

    def reduced_distances(self, centers: Centers, labels: np.ndarray) -> np.ndarray:
        return super().reduced_distances(_partial(centers), labels)

    def distances(self, centers: Centers) -> np.ndarray:
        return super().distances(_partial(centers))

    def assignment(self) -> GappyAssignment:
        return GappyAssignment(self.points)

    def moments(self) -> Moments:
        return moments(self.points, gaps=True)

    def transfer_rows(
        self, labels: np.ndarray, others: np.ndarray, means: np.ndarray, weights: np.ndarray, sweeps: int
    ) -> int:
        return 0  # Hartigan's move assumes that a row counts in every feature of its cluster's mean.

    def coast(self, start: np.ndarray, stopping: Stopping, bias: Bias, offset: float) -> None:
        return None


class GappyAccumulator(NamedTuple):
    sums: np.ndarray
    tallies: np.ndarray
    present: np.ndarray  # the weight of the rows that have each feature

    def totals(self, n_features: int) -> Totals:
        return Totals(np.hstack([self.sums[:, :n_features], self.present[:, :n_features]]), self.tallies)


def new_accumulator(k: int, n_features: int) -> GappyAccumulator:
    return GappyAccumulator(*new_running_totals(k, n_features), new_running_totals(k, n_features).sums)


def means(centers: np.ndarray, totals: Totals, offset: float, fill: np.ndarray) -> np.ndarray:
    """Each feature's mean over the cluster's rows that have it, or else `fill`."""
    sums, present = np.hsplit(totals.sums, 2)
    found = np.divide(sums, present, out=np.tile(fill, (len(centers), 1)), where=present > 0)
    # The means go through the common update as sums of weight one.
    weights, out = np.where(totals.weights > 0, totals.weights, np.inf), np.empty(centers.shape)
    move_to_means(centers, found, totals.tallies / weights[:, None], NO_BIAS, offset, out)
    return out


def follow_centers(old: np.ndarray, new: np.ndarray, totals: Totals, peaks: np.ndarray) -> None:
    """As `totals.follow_centers`, with a weight for each feature."""
    (sums, present), step = np.hsplit(totals.sums, 2), new - old
    magnitude = (abs(step) * present * (abs(old) + abs(new))).sum(axis=1)
    peaks[:, WEIGHT] = np.maximum(peaks[:, WEIGHT], totals.weights)
    peaks[:, SQUARES] = np.maximum(peaks[:, SQUARES], totals.squares + magnitude)
    totals.squares[:] += (step * (present * (old + new) - 2 * sums)).sum(axis=1)


def lack_digits(totals: Totals, peaks: np.ndarray) -> np.ndarray:
    """The clusters in which a feature's running weight may be little more than rounding."""
    present = np.hsplit(totals.sums, 2)[1]
    return ((present != 0) & (present < _LEFT_OVER * peaks[:, WEIGHT, None])).any(axis=1)


def mean_variance(centers: np.ndarray, totals: Totals) -> float:
    sums, present = np.hsplit(totals.sums, 2)
    middle = sums.sum(axis=0) / np.maximum(present.sum(axis=0), np.finfo(float).tiny)
    between = ((centers - middle) * (2 * sums - present * (centers + middle))).sum()
    return max(totals.squares.sum() + between, 0.0) / present.sum()
