"""A block's labels, kept from one pass to the next."""

import numpy as np

from dkmeans.kernels.dense.assign import NO_LABELS, NO_TOTALS, label_rows, nearest
from dkmeans.kernels.dense.bounds import Bounds, drifted
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.dense.points import Points, as_points
from dkmeans.kernels.dense.totals import Totals, follow_centers, new_running_totals, recount


def assignment_bytes(n_rows: int, k: int, n_features: int) -> int:
    return 8 * n_rows + 8 * k * (n_features + 16)


class Assignment:
    """One block's labels and totals, kept from one set of centers to the next. Losing it only costs time."""

    def __init__(self, n_rows: int, k: int, n_features: int) -> None:
        self.bounds = Bounds(np.zeros(n_rows, np.int32), np.zeros(n_rows, np.float32), np.float32(0))
        self.running = new_running_totals(k, n_features)
        self.centers = np.empty((0, n_features))  # none yet
        self.coarse = True
        self.nbytes = assignment_bytes(n_rows, k, n_features)

    @property
    def labels(self) -> np.ndarray:
        return self.bounds.labels

    def advance(self, points: Points, centers: Centers) -> Totals:
        """Bring the labels up to date with `centers`, and total the clusters."""
        running = NO_TOTALS
        if len(self.centers):
            running = self.running
            moves = follow_centers(as_points(self.centers), centers.values, centers.norm, running)
            self.bounds = Bounds(self.labels, self.bounds.slack, drifted(self.bounds.drift, moves))
        self.coarse = label_rows(points, centers, self.bounds, running, NO_LABELS, self.coarse)
        self.centers = centers.values
        return recount(points, centers, self.labels, self.running)


def totals_once(points: Points, centers: Centers) -> Totals:
    """What a new `Assignment` would total, without the work of being able to go on."""
    return recount(points, centers, nearest(points, centers), new_running_totals(*centers.values.shape))
