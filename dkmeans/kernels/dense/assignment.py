"""Dense rows' labels and bounds, kept from one set of centers to the next."""

import numpy as np

from dkmeans.kernels.dense import exact
from dkmeans.kernels.dense.assign import NO_TOTALS, label_rows, nearest
from dkmeans.kernels.dense.bounds import Bounds, drifted
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.dense.points import Points, as_points
from dkmeans.kernels.jit import jit
from dkmeans.kernels.norms import Norm
from dkmeans.kernels.totals import RunningTotals

# Loading a row once more and measuring two centers in float64 takes as long as screening this many.
_SETTLING_COST = 200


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
        bounds = self.bounds
        if len(self.centers):
            moves = two_largest_moves(as_points(self.centers), centers.values, centers.norm)
            self.bounds = bounds = bounds._replace(drift=drifted(bounds.drift, moves))
            if (settled := self._settled(centers)) is not None:
                bounds = bounds._replace(slack=np.where(settled, np.float32(np.inf), bounds.slack))
        self.centers = centers.values
        self.coarse = label_rows(self.points, centers, bounds, changes or NO_TOTALS, self.coarse)
        if bounds is not self.bounds:
            np.copyto(self.bounds.slack, bounds.slack, where=bounds.slack < np.inf)

    def _settled(self, centers: Centers) -> np.ndarray | None:
        """Which rows keep their label because their center has not moved, and none that has is as near.

        Among many centers the bounds seldom hold, but at the end of a run few centers move. None if this cannot pay.
        """
        if len(centers) <= _SETTLING_COST:
            return None
        moved = (self.centers != centers.values).any(axis=1)
        unbounded = np.count_nonzero(~(self.bounds.slack > self.bounds.drift))
        # Every row measures the moved centers, and their own rows measure all.
        if not moved.any() or (2 * moved.sum() + _SETTLING_COST) * self.points.size > unbounded * len(centers):
            return None
        rivals = np.flatnonzero(moved).astype(np.int32)[
            nearest(self.points, Centers(centers.values[moved], centers.norm))
        ]
        own, rival = (
            exact.reduced_distances(self.points, centers.norm, centers.values, labels)
            for labels in (self.labels, rivals)
        )
        return ~moved[self.labels] & (own < rival)


@jit
def two_largest_moves(old: Points, new: np.ndarray, norm: Norm) -> float:
    """The most that the gap between a row's nearest center and the others can have shrunk."""
    largest, second = 0.0, 0.0
    for j in range(len(new)):
        move = exact.root(norm, exact.reduced_distance(old, j, norm, new, j))
        largest, second = max(largest, move), max(second, min(largest, move))
    return largest + second
