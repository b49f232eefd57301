"""What the algorithms may ask of a block's rows. Each kind of rows has a kernel that answers."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.moments import Moments
from dkmeans.kernels.totals import RunningTotals, Totals
from dkmeans.kernels.update import Bias, Stopping

# What an `Assignment` may keep for each row: a label and a bound.
ASSIGNMENT_BYTES_A_ROW = 8


class Assignment(Protocol):
    """The rows' labels, kept from one set of centers to the next. Losing it only costs time."""

    centers: np.ndarray  # that the labels belong to

    @property
    def labels(self) -> np.ndarray: ...

    def advance(self, centers: Centers, changes: RunningTotals | None = None) -> None:
        """Bring the labels up to date. A row that moves is taken from one cluster of `changes` and added to another."""


@dataclass(frozen=True)
class Coasted:
    """Where `Kernel.coast` has left a run."""

    centers: np.ndarray  # after the last update
    costs: np.ndarray  # before each update
    converged: bool
    variance: float
    assignment: Assignment  # of the last pass, as are the totals and their peaks
    totals: Totals
    peaks: np.ndarray


class Kernel(Protocol):
    """Rows as points. Every answer is exact: that of float64 arithmetic, with the lowest index on a tie."""

    @property
    def size(self) -> int: ...

    @property
    def n_features(self) -> int: ...

    def weighted(self, amounts: np.ndarray) -> np.ndarray:
        """One amount a row, times the row's weight."""

    def take(self, rows: np.ndarray | slice) -> np.ndarray:
        """A few rows as dense float64 points, which could be centers."""

    def take_stored(self, rows: np.ndarray) -> np.ndarray:
        """Rows as they are stored, for a sample. They are checked to be finite."""

    def as_centers(self, rows: np.ndarray | slice) -> np.ndarray:
        """Any number of rows as float64 points, to measure distances from. Sparse rows stay sparse."""

    def has_direction(self) -> np.ndarray:
        """Of rows that are scaled to length one, those that are not all zero."""

    def nearest(self, centers: Centers) -> np.ndarray:
        """Each row's label."""

    def rank(self, centers: Centers, n: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's `n` nearest centers, nearest first: labels and float64 reduced distances, both (rows, n)."""

    def reduced_distances(self, centers: Centers, labels: np.ndarray) -> np.ndarray:
        """Each row's distance, before its root, from the center that `labels` names."""

    def distances(self, centers: Centers) -> np.ndarray:
        """Every distance, in the rows' own precision: a line for each center, which may run on past the last row."""

    def assignment(self) -> Assignment:
        """Labels for no centers yet."""

    def accumulate(self, centers: Centers, labels: np.ndarray, wanted: np.ndarray, into: RunningTotals) -> None:
        """Add the rows of the `wanted` clusters, a mask, to their sums, sizes, weights and squares."""

    def moments(self) -> Moments:
        """Each feature's mean, variance and range."""

    def transfer_rows(
        self, labels: np.ndarray, others: np.ndarray, means: np.ndarray, weights: np.ndarray, sweeps: int
    ) -> int:
        """Hartigan's moves, to the cluster that `others` names or a better one. In place; gives their number."""

    def coast(self, start: np.ndarray, stopping: Stopping, bias: Bias, offset: float) -> Coasted | None:
        """Euclidean iterations on these rows alone, in compiled code; None where that would not be faster."""
