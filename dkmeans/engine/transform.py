"""How rows become the points that are clustered."""

import uuid
from dataclasses import dataclass, field

import numpy as np

from dkmeans.kernels.dense.exact import inverse_lengths
from dkmeans.kernels.dense.kernel import DenseKernel
from dkmeans.kernels.dense.points import Points, as_points
from dkmeans.kernels.matrices import SparseRows
from dkmeans.kernels.protocol import Kernel
from dkmeans.kernels.sparse.kernel import SparseKernel, cannot_standardize
from dkmeans.kernels.sparse.points import as_sparse_points

# Rounding there and back nearly always settles within two.
_ROUND_TRIPS = 8
# A mean of standardized rows is off by less than this.
_SUM_ERROR = 1e-10
# Values that are rounded at a time, so that no temporary is as large as the centers.
_STRIP = 1 << 16


@dataclass(frozen=True)
class Transform:
    """Rows are standardized, scaled to length one, both or neither. The kernels do so as they read them."""

    mean: np.ndarray | None = None
    deviation: np.ndarray | None = None
    directions: bool = False
    token: int = field(default_factory=lambda: uuid.uuid4().int, init=False)  # by which a block knows it again

    def kernel(self, values: np.ndarray, weights: np.ndarray | None) -> Kernel:
        """The kernel for these rows. This is the one place that knows their kinds."""
        if isinstance(values, SparseRows):
            if self.mean is not None:
                raise cannot_standardize()
            return SparseKernel(values, as_sparse_points(values, weights, self.directions))
        return DenseKernel(self.points(values, weights))

    def points(self, values: np.ndarray, weights: np.ndarray | None) -> Points:
        points = as_points(values, weights)
        if self.mean is not None and self.deviation is not None:
            points = points._replace(shift=np.array(self.mean), scale=1 / self.deviation)
        return points._replace(factors=inverse_lengths(points)) if self.directions else points

    @property
    def offset(self) -> float:
        """How far the input's origin lies from the points', in their units."""
        return 0.0 if self.deviation is None else float(np.sqrt(((self.mean / self.deviation) ** 2).sum()))

    def to_points(self, centers: np.ndarray) -> np.ndarray:
        if self.deviation is None:
            return centers
        points = centers - self.mean
        return np.multiply(points, 1 / self.deviation, out=points)

    def to_input(self, centers: np.ndarray) -> np.ndarray:
        if self.mean is None or self.deviation is None:
            return centers
        # Dividing by the very factor that `to_points` multiplies by keeps the round trip from drifting.
        values = centers / (1 / self.deviation)
        return np.add(values, self.mean, out=values)

    def storable(self, centers: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Centers as near as can be that survive the way to the input's units and back, and so break ties alike.

        Given the `weights` of the clusters whose means they are, those of whole numbers are made exact too.
        """
        if self.deviation is None:
            return centers
        out, step = np.empty_like(centers), max(_STRIP // centers.shape[1], 1)
        for low in range(0, len(centers), step):
            strip = centers[low : low + step]
            if weights is not None and not self.directions:
                strip = self._exact_where_whole(strip, weights[low : low + step, None], self.deviation)
            for _ in range(_ROUND_TRIPS):
                before, strip = strip, self.to_points(self.to_input(strip))
                if np.array_equal(before, strip):
                    break
            out[low : low + step] = strip
        return out

    def _exact_where_whole(self, means: np.ndarray, weights: np.ndarray, deviation: np.ndarray) -> np.ndarray:
        """Whole numbers add up exactly in any order, but not once they are standardized, and they often tie.

        So where a sum in the input's units is whole but for rounding, the mean is taken from the whole number.
        """
        values, weights = self.to_input(means), np.where(weights > 0, weights, np.nan)
        exact = np.rint(values * weights) / weights
        return np.where(abs(exact - values) <= _SUM_ERROR * deviation, self.to_points(exact), means)
