"""Dense rows' labels and bounds, kept from one set of centers to the next."""

import numpy as np

from dkmeans.kernels.dense import exact
from dkmeans.kernels.dense.assign import NO_TOTALS, label_rows
from dkmeans.kernels.dense.bounds import Bounds, drifted
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.dense.points import Points, as_points
from dkmeans.kernels.jit import jit
from dkmeans.kernels.norms import Norm
from dkmeans.kernels.totals import RunningTotals


class DenseAssignment:
    def __init__(self, points: Points) -> None:
        self.points = points
        self.bounds = Bounds(np.zeros(points.size, np.int32), np.zeros(points.size, np.float32), np.float32(0))
        self.centers = np.empty((0, 0))
        self.coarse = True  # until the int8 screen has proved too little

    @property
    def labels(self) -> np.ndarray:
        return self.bounds.labels

    def advance(self, centers: Centers, changes: RunningTotals | None = None) -> None:
        if len(self.centers):
            moves = two_largest_moves(as_points(self.centers), centers.values, centers.norm)
            self.bounds = self.bounds._replace(drift=drifted(self.bounds.drift, moves))
        self.centers = centers.values
        self.coarse = label_rows(self.points, centers, self.bounds, changes or NO_TOTALS, self.coarse)


@jit
def two_largest_moves(old: Points, new: np.ndarray, norm: Norm) -> float:
    """The most that the gap between a row's nearest center and the others can have shrunk."""
    largest, second = 0.0, 0.0
    for j in range(len(new)):
        move = exact.root(norm, exact.reduced_distance(old, j, norm, new, j))
        largest, second = max(largest, move), max(second, min(largest, move))
    return largest + second
