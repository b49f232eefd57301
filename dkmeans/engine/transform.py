"""How rows become the points that are clustered."""

import uuid
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from dkmeans.data import Data
from dkmeans.kernels.dense.exact import inverse_lengths
from dkmeans.kernels.dense.gaps import GappyKernel
from dkmeans.kernels.dense.kernel import DenseKernel
from dkmeans.kernels.dense.points import Points, as_points
from dkmeans.kernels.matrices import SparseRows
from dkmeans.kernels.protocol import Kernel
from dkmeans.kernels.sparse.kernel import SparseKernel, cannot_standardize
from dkmeans.kernels.sparse.points import as_sparse_points
from dkmeans.kernels.totals import Totals

# Rounding there and back nearly always settles within two.
_ROUND_TRIPS = 8
# A mean of standardized rows is off by less than this.
_SUM_ERROR = 1e-10
# Values that are rounded at a time, so that no temporary is as large as the centers.
_STRIP = 1 << 16


@dataclass(frozen=True)
class Transform:
    """How rows become points: features are selected, standardized and weighted, and rows scaled to length one.

    Each step is optional, and is applied as the rows are read. The arrays have a value for each feature of the
    input, also for those that are not `used`.
    """

    mean: np.ndarray | None = None
    deviation: np.ndarray | None = None
    directions: bool = False  # whether rows are scaled to length one
    feature_factors: np.ndarray | None = None  # from `feature_weight`; never zero
    used: np.ndarray | None = None  # a mask of the features that blocks hold; None for all
    missing: str = "auto"  # as the estimators take it
    feature_means: np.ndarray | None = None  # under "partial", for a center that has seen no value
    token: int = field(default_factory=lambda: uuid.uuid4().int, init=False)  # identifies it, even after pickling

    @property
    def has_gaps(self) -> bool:
        return self.missing == "partial"

    def readable(self, data: Data) -> Data:
        """`data` with the blocks that this transform takes."""
        data = data if self.used is None else data.take(np.flatnonzero(self.used))
        return data.with_gaps() if self.has_gaps else data.without_nan() if self.missing == "drop" else data

    def kernel(self, values: np.ndarray, weights: np.ndarray | None) -> Kernel:
        """The kernel for these rows. This is the one place that knows their kinds."""
        if isinstance(values, SparseRows):
            if self._affine:
                raise cannot_standardize()
            return SparseKernel(values, as_sparse_points(values, weights, self.directions))
        points = self.points(values, weights)
        return GappyKernel(points, self.fill) if self.has_gaps else DenseKernel(points)

    def points(self, values: np.ndarray, weights: np.ndarray | None) -> Points:
        points = as_points(values, weights)
        if self._affine:
            points = points._replace(shift=self._affine[0].copy(), scale=self._affine[1].copy())
        return points._replace(factors=inverse_lengths(points)) if self.directions else points

    @cached_property
    def _affine(self) -> tuple[np.ndarray, np.ndarray] | None:
        """What is taken from each used feature, and what it is then multiplied by."""
        scale = self.feature_factors
        if self.deviation is not None:
            scale = (1 if scale is None else scale) / self.deviation
        if scale is None:
            return None
        return self.narrow(np.zeros(len(scale)) if self.mean is None else self.mean), self.narrow(scale)

    @cached_property
    def fill(self) -> np.ndarray | None:
        """`feature_means`, as a point."""
        return None if self.feature_means is None else self.to_points(self.feature_means)

    @property
    def offset(self) -> float:
        """How far the input's origin lies from the points', in their units."""
        return float(np.sqrt(np.square(np.multiply(*self._affine)).sum())) if self._affine else 0.0

    def narrow(self, values: np.ndarray) -> np.ndarray:
        """Only the used features, along the last axis."""
        return values if self.used is None else values.compress(self.used, axis=-1)

    def widen(self, values: np.ndarray) -> np.ndarray:
        """Undo `narrow`, with NaN for the other features."""
        if self.used is None:
            return values
        wide = np.full((*values.shape[:-1], len(self.used)), np.nan)
        wide[..., self.used] = values
        return wide

    def to_points(self, centers: np.ndarray) -> np.ndarray:
        return self._scaled(self.narrow(centers))

    def to_input(self, centers: np.ndarray) -> np.ndarray:
        return self.widen(self._unscaled(centers))

    def _scaled(self, values: np.ndarray) -> np.ndarray:
        if not self._affine:
            return values
        points = values - self._affine[0]
        return np.multiply(points, self._affine[1], out=points)

    def _unscaled(self, points: np.ndarray) -> np.ndarray:
        if not self._affine:
            return points
        values = points / self._affine[1]  # Dividing by the very same factor keeps a round trip from drifting.
        return np.add(values, self._affine[0], out=values)

    def round_tripped(self, centers: np.ndarray, totals: Totals | None = None) -> np.ndarray:
        """The centers, rounded so that converting them to the input's units and back leaves them unchanged.

        A model stores its centers in the input's units, so only then does `predict` break ties as the fit did.
        Given the `totals` whose means they are, the means of whole numbers are made exact too.
        """
        if not self._affine:
            return centers
        out, step = np.empty_like(centers), max(_STRIP // centers.shape[1], 1)
        for low in range(0, len(centers), step):
            strip = centers[low : low + step]
            if totals and not self.directions:
                strip = self._exact_where_whole(strip, totals.by_feature(centers.shape[1])[1][low : low + step])
            for _ in range(_ROUND_TRIPS):
                before, strip = strip, self._scaled(self._unscaled(strip))
                if np.array_equal(before, strip):
                    break
            out[low : low + step] = strip
        return out

    def _exact_where_whole(self, means: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Whole numbers add up exactly in any order, but not once they are scaled, and they often tie.

        So where a sum in the input's units is whole but for rounding, the mean is taken from the whole number.
        """
        values, weights = self._unscaled(means), np.where(weights > 0, weights, np.nan)
        exact = np.rint(values * weights) / weights
        error = _SUM_ERROR * (np.minimum(abs(values), 1) if self.deviation is None else self.narrow(self.deviation))
        return np.where(abs(exact - values) <= error, self._scaled(exact), means)
