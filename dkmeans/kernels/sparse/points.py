"""Sparse rows and centers as compiled code sees them, and the distance that defines a label."""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from dkmeans.kernels.dense.exact import STEP, NotFiniteError
from dkmeans.kernels.jit import jit, jit_part
from dkmeans.kernels.matrices import SparseRows
from dkmeans.kernels.vector import Operand, Vec, emitted, fma

# A squared distance below this share of the squared lengths has lost three digits, and is taken from differences.
CANCELLED = 1e-3
# Sums of larger squares may overflow.
_LARGEST_SQUARE = 1e300


class SparsePoints(NamedTuple):
    """Rows in CSR form, with ascending features. Row i stands for its values times `factors[i]`."""

    starts: Operand
    features: Operand
    values: Operand
    weights: Operand  # empty when all are one
    factors: Operand  # the same
    squares: Operand  # each point's squared length


class CenterRows(NamedTuple):
    """Centers in CSR form. Dense ones are not copied: they all share one list of features."""

    starts: np.ndarray
    feature_starts: np.ndarray
    features: np.ndarray
    values: np.ndarray


def as_sparse_points(rows: SparseRows, weights: np.ndarray | None, directions: bool) -> SparsePoints:
    """With `directions` the points have length one, and a row of zeros has the factor 0."""
    size = rows.shape[0]
    arrays = rows.indptr.astype(np.int64), rows.indices.astype(np.int32, copy=False), rows.data
    given = np.empty(0) if weights is None else weights
    starts, features, values, given = (np.require(each, requirements=["C", "W"]) for each in (*arrays, given))
    points = SparsePoints(starts, features, values, given, np.ones(size * directions), np.empty(size))
    _measure(points, np.empty(STEP))
    if not (finite := points.squares < _LARGEST_SQUARE).all():
        raise NotFiniteError(int(finite.argmin()))
    return points


@jit
def _measure(points: SparsePoints, lanes: np.ndarray) -> None:
    for row in range(len(points.squares)):
        if len(points.factors):
            scale, squares = 1.0, _squared_length(points, row, 1.0, lanes)
            if not 1e-250 < squares < math.inf:  # The squares left float64's range: measure again within it.
                scale = 2.0**500 if squares < 1 else 2.0**-600
                squares = _squared_length(points, row, scale, lanes)
            points.factors[row] = scale / math.sqrt(squares) if squares else 0.0
        points.squares[row] = _squared_length(points, row, factor_of(points, row), lanes)


@jit_part
def factor_of(points: SparsePoints, row: int) -> float:
    return points.factors[row] if len(points.factors) else 1.0


@jit_part
def weight_of(points: SparsePoints, row: int) -> float:
    return points.weights[row] if len(points.weights) else 1.0


@jit_part
def entries_of(points: SparsePoints, row: int) -> range:
    return range(np.uint64(points.starts[row]), np.uint64(points.starts[row + 1]))


@jit_part
def _squared_length(points: SparsePoints, row: int, factor: float, lanes: np.ndarray) -> float:
    _clear(lanes)
    for entry in entries_of(points, row):
        _add_square(lanes, points.features[entry], points.values[entry] * factor)
    return _fold(lanes)


@jit_part
def reduced_distance(points: SparsePoints, row: int, centers: CenterRows, label: int, lanes: np.ndarray) -> float:
    """The squared distance, from differences. It adds in the dense kernel's order, so the two break ties alike."""
    _clear(lanes)
    at, end, factor = centers.starts[label], centers.starts[label + 1], factor_of(points, row)
    offset = centers.feature_starts[label] - at
    for entry in entries_of(points, row):
        feature, difference = points.features[entry], points.values[entry] * factor
        while at < end and centers.features[at + offset] <= feature:
            own = centers.features[at + offset]
            if own == feature:
                difference -= centers.values[at]
            else:
                _add_square(lanes, own, centers.values[at])
            at += 1
        _add_square(lanes, feature, difference)
    for rest in range(at, end):
        _add_square(lanes, centers.features[rest + offset], centers.values[rest])
    return _fold(lanes)


@jit_part
def from_score(
    points: SparsePoints, row: int, centers: CenterRows, label: int, score: float, lanes: np.ndarray
) -> float:
    """The squared distance, given the score |c|² - 2 x·c."""
    reduced = points.squares[row] + score
    return (
        reduced if reduced > CANCELLED * points.squares[row] else reduced_distance(points, row, centers, label, lanes)
    )


@emitted(types.float64)
def _plus_square(total: Vec, value: Vec) -> Vec:
    return fma(value, value, total)


@jit_part
def _add_square(lanes: np.ndarray, feature: int, value: float) -> None:
    lane = np.uint64(feature) % np.uint64(STEP)
    lanes[lane] = _plus_square(lanes[lane], value)


@jit_part
def _clear(lanes: np.ndarray) -> None:
    for lane in range(STEP):
        lanes[lane] = 0.0


@jit_part
def _fold(lanes: np.ndarray) -> float:
    return ((lanes[0] + lanes[4]) + (lanes[2] + lanes[6])) + ((lanes[1] + lanes[5]) + (lanes[3] + lanes[7]))
