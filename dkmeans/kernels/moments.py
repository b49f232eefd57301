"""Each feature's mean and variance, the same to the last bit however the rows are cut into blocks.

Standardized rows that tie must tie under every chunking, and the last bits of the mean and scale decide that.
So the sums are kept in pairs of floats, a value and its rounding error, and rounded once at the end.
"""

from dataclasses import dataclass

import numpy as np
from numba import types

from dkmeans.kernels.jit import jit, jit_part
from dkmeans.kernels.vector import F64, Vec, call, emitted

# The lines of a table with a column for each feature. The three sums are about the pivot, and take two lines each.
PIVOT, LOWEST, HIGHEST, NEEDS_FLOAT64, WEIGHT, SUM, SQUARES, _LINES = 0, 1, 2, 3, 4, 6, 8, 10

Pair = tuple[float, float]


@dataclass(frozen=True)
class Moments:
    size: int
    table: np.ndarray
    stored_in_float32: bool

    def __add__(self, other: Moments) -> Moments:
        table = self.table.copy()
        _merge(table, other.table)
        return Moments(self.size + other.size, table, self.stored_in_float32)

    @property
    def weights(self) -> np.ndarray:
        """The weight of the rows that have each feature."""
        return self.table[WEIGHT]

    def mean_and_variance(self) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = np.empty((2, self.table.shape[1]))
        _finish(self.table, mean, variance)
        return mean, variance


def empty_table(n_features: int) -> np.ndarray:
    table = np.zeros((_LINES, n_features))
    table[LOWEST], table[HIGHEST] = np.inf, -np.inf
    return table


@emitted(types.float64)
def _fused(a: Vec, b: Vec, c: Vec) -> Vec:
    return call("llvm.fma.f64", F64, a, b, c)


@jit_part
def _exact_sum(a: float, b: float) -> Pair:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@jit_part
def _plus(a: Pair, b: Pair) -> Pair:
    total, error = _exact_sum(a[0], b[0])
    error += a[1] + b[1]
    high = total + error
    return high, error - (high - total)


@jit_part
def _times(a: Pair, b: Pair) -> Pair:
    product = a[0] * b[0]
    return product, _fused(a[0], b[0], -product) + (a[0] * b[1] + a[1] * b[0])


@jit_part
def _over(a: Pair, b: Pair) -> Pair:
    quotient = a[0] / b[0]
    return _exact_sum(quotient, _plus(a, _times((-quotient, 0.0), b))[0] / b[0])


@jit_part
def _pair(table: np.ndarray, line: int, f: int) -> Pair:
    return table[line, f], table[line + 1, f]


@jit_part
def _add(table: np.ndarray, line: int, f: int, amount: Pair) -> None:
    table[line, f], table[line + 1, f] = _plus(_pair(table, line, f), amount)


@jit_part
def add_value(table: np.ndarray, f: int, value: float, weight: float) -> None:
    """Count one value of feature `f`, whose weight is above zero."""
    pivot = table[PIVOT, f] if table[WEIGHT, f] > 0 else value  # A real value, so that the squares do not cancel.
    deviation = _exact_sum(value, -pivot)
    weighted = _times(deviation, (weight, 0.0))
    table[PIVOT, f] = pivot
    table[LOWEST, f], table[HIGHEST, f] = min(table[LOWEST, f], value), max(table[HIGHEST, f], value)
    table[NEEDS_FLOAT64, f] += np.float32(value) != value
    _add(table, WEIGHT, f, (weight, 0.0))
    _add(table, SUM, f, weighted)
    _add(table, SQUARES, f, _times(weighted, deviation))


@jit
def _merge(table: np.ndarray, other: np.ndarray) -> None:
    for f in range(table.shape[1]):
        if not table[WEIGHT, f]:
            table[PIVOT, f] = other[PIVOT, f]
        if other[WEIGHT, f]:
            step, weight = _exact_sum(other[PIVOT, f], -table[PIVOT, f]), _pair(other, WEIGHT, f)
            total = _plus(_pair(other, SUM, f), _times(weight, step))
            _add(table, SQUARES, f, _plus(_pair(other, SQUARES, f), _times(step, _plus(_pair(other, SUM, f), total))))
            _add(table, SUM, f, total)
            _add(table, WEIGHT, f, weight)
            table[LOWEST, f] = min(table[LOWEST, f], other[LOWEST, f])
            table[HIGHEST, f] = max(table[HIGHEST, f], other[HIGHEST, f])
            table[NEEDS_FLOAT64, f] += other[NEEDS_FLOAT64, f]


@jit
def _finish(table: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> None:
    for f in range(table.shape[1]):
        weight, total = _pair(table, WEIGHT, f), _pair(table, SUM, f)
        step = _over(total, weight)
        squares = _plus(_pair(table, SQUARES, f), _times((-step[0], -step[1]), total))
        # Dividing last makes the mean of symmetric values exactly zero, whatever the pivot.
        mean[f] = _over(_plus(_times((table[PIVOT, f], 0.0), weight), total), weight)[0]
        variance[f] = max(_over(squares, weight)[0], 0.0)
