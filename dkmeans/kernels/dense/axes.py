"""The centers' principal axes, and how many of them a byte screen should work along.

Embeddings and image patches have most of their variance along a few axes. The distance along those, with the lengths
of what is left, rules out nearly all centers for a part of the arithmetic (as in Panorama, arXiv 2510.00566).
The choice made here changes the speed alone: the screen's bound holds for any orthonormal axes.
"""

import functools
import threading

import numpy as np
from threadpoolctl import ThreadpoolController

from dkmeans.kernels.dense import exact
from dkmeans.kernels.dense.points import Points

# The centers that the axes are taken from, and the rows that they are tried on.
_SAMPLED_CENTERS, _SAMPLED_ROWS = 2048, 32
# The number of axes is a multiple of this.
_STEP = 16
# Costs for each feature, in multiply-adds of bytes: of one in float32, and of a second look at a center.
_FLOAT_COST, _SECOND_LOOK_COST = 3, 10
# About what rounding to bytes adds to the bound on x.c, as a share of |x| |c|.
_ROUNDING = 0.02

_BLAS_LOCK = threading.Lock()
_blas = functools.cache(ThreadpoolController)


def may_pay(k: int, n_features: int, n_rows: int) -> bool:
    """Whether rotating a row costs little beside screening it, and finding the axes little beside all rows."""
    return n_features >= 4 * _STEP and k >= max(4 * n_features, 512) and n_rows * k >= 300 * n_features**2 + 2**23


def leading_axes(centers: np.ndarray, origin: np.ndarray, unit: float, points: Points) -> np.ndarray:
    """Orthonormal lines, as many as make the search for rows like `points` cheapest. That may be none."""
    k, d = centers.shape
    with np.errstate(all="ignore"):
        sample = _framed(centers[:: -(-k // max(_SAMPLED_CENTERS, d))], origin, unit)
        rows = _framed(exact.take(points, slice(None, None, -(-points.size // _SAMPLED_ROWS))), origin, unit)
    rows = rows[(abs(rows) < 1e6).all(axis=1)]
    if not (len(rows) and np.isfinite(sample).all()):
        return np.empty((0, d), np.float32)
    with _BLAS_LOCK, _blas().limit(limits=1):  # BLAS threads would go on spinning while the kernels need the cores.
        axes = np.linalg.eigh((sample.T @ sample).astype(np.float64))[1].T[::-1][: d * 2 // 3]
        count = _cheapest_count(rows, sample, axes.astype(np.float32), k)
        # Any basis of the same space gives the same bound. One that evens out the variance rounds best.
        mix = np.linalg.qr(np.random.default_rng(0).normal(size=(count, count)))[0]
        return (mix @ axes[:count]).astype(np.float32)


def _framed(points: np.ndarray, origin: np.ndarray, unit: float) -> np.ndarray:
    framed = np.subtract(points, origin, out=np.empty(points.shape, np.float32), casting="same_kind")
    framed *= unit
    return framed


def _cheapest_count(rows: np.ndarray, sample: np.ndarray, axes: np.ndarray, k: int) -> int:
    """Try the bound with more and more axes, and count the centers that it leaves for a second look."""
    d = rows.shape[1]
    row_squares, center_squares = np.einsum("ij,ij->i", rows, rows), np.einsum("ij,ij->i", sample, sample)
    # A center is in contention while the bound on x.c is above this.
    needed = center_squares / 2 - (center_squares / 2 - rows @ sample.T).min(axis=1, keepdims=True)
    best, least = 0, 0.8 * k * d  # Axes must save a fifth, as these costs are rough.
    for count in range(_STEP, len(axes) + 1, _STEP):
        cost = float(count * (k + _FLOAT_COST * d))
        if cost > least:
            break
        x, c = rows @ axes[count - _STEP : count].T, sample @ axes[count - _STEP : count].T
        needed -= x @ c.T
        row_squares -= (1 - _ROUNDING) * np.einsum("ij,ij->i", x, x)
        center_squares -= (1 - _ROUNDING) * np.einsum("ij,ij->i", c, c)
        margins = np.outer(np.sqrt(abs(row_squares)), np.sqrt(abs(center_squares)))
        # More centers are also nearer ones, so the contenders grow more slowly than k.
        contenders = np.count_nonzero(margins > needed) / len(rows) * (k / len(sample)) ** 0.4
        cost += contenders * _SECOND_LOOK_COST * d
        if cost < least:
            best, least = count, cost
    return best
