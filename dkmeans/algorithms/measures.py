"""Steps that measure rows: for standardizing, and against a fitted model's centers."""

import numpy as np

from dkmeans.algorithms.clustering import check_weight
from dkmeans.algorithms.geometry import Metric
from dkmeans.engine import BlockState, Rows, Transform
from dkmeans.kernels.dense import pairwise
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.dense.exact import NotFiniteError
from dkmeans.kernels.dense.moments import Moments, moments

# A feature that deviates by less than this share of its mean is constant but for rounding.
_ROUNDING = 1e-14


def standardized(rows: Rows, metric: Metric) -> Transform:
    """The transform in which each feature has mean 0 and variance 1, or stays 0 if it is constant. One pass."""
    rows.transform = Transform()
    total = rows.map_reduce(_moments)
    check_weight(total.weight, total.size)
    deviation = np.sqrt(total.squares / total.weight)
    idle = np.where(deviation > 0, np.maximum(abs(total.mean), 1), 1)  # The scale that keeps rounding small.
    return Transform(total.mean, np.where(deviation > _ROUNDING * abs(total.mean), deviation, idle), metric.directions)


def _moments(block: BlockState, _shared: None) -> Moments:
    return moments(block.points)


def distances(block: BlockState, shared: tuple[Metric, Centers]) -> np.ndarray:
    """Step: each row's distance from every center."""
    metric, centers = shared
    out = metric.from_norm(pairwise.distances(block.points, centers))[:, : block.points.size]
    if not np.isfinite(out[0]).all():
        raise NotFiniteError(int(np.isfinite(out[0]).argmin()))
    return out.T
