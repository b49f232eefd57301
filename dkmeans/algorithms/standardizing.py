"""The transform that gives every feature mean 0 and variance 1."""

from dataclasses import replace

import numpy as np

from dkmeans.algorithms.clustering import check_weight
from dkmeans.engine import BlockState, Rows, Transform
from dkmeans.kernels.moments import HIGHEST, LOWEST, NEEDS_FLOAT64, Moments

# A feature whose values lie within this share of their size is constant but for rounding: in float64, in float32.
_ROUNDING_64, _ROUNDING_32 = 1e-13, 1e-6


def measure_features(rows: Rows) -> Moments:
    """One pass, in the input's units."""
    plain = Transform(used=rows.transform.used, missing=rows.transform.missing)
    moments = rows.through(plain).map_reduce(_moments, None)
    check_weight(moments.weights.max(), moments.size)
    return moments


def standardized(transform: Transform, moments: Moments) -> Transform:
    """A constant feature stays at 0, so that its rounding errors get no say."""
    mean, variance = moments.mean_and_variance()
    idle = np.where(variance > 0, np.maximum(abs(mean), 1), 1)  # The scale that keeps the rounding small.
    deviation = np.where(_varies(moments) & (variance > 0), np.sqrt(variance), idle)
    return replace(transform, mean=transform.widen(mean), deviation=transform.widen(deviation))


def _varies(moments: Moments) -> np.ndarray:
    low, high, needs_float64 = map(moments.line, (LOWEST, HIGHEST, NEEDS_FLOAT64))
    # Large whole numbers may fit in float32 by chance. Their differences are real, unless they are stored so.
    in_float32 = (needs_float64 == 0) & ((high - low < 1) | moments.stored_in_float32)
    return high - low > np.where(in_float32, _ROUNDING_32, _ROUNDING_64) * np.maximum(abs(low), abs(high))


def _moments(block: BlockState, _shared: None) -> Moments:
    return block.kernel.moments()
