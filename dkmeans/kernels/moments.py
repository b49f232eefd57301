"""Each feature's mean and variance, the same to the last bit however the rows are cut into blocks.

Standardized rows that tie must tie under every chunking, and the last bits of the mean and scale decide that.
So the sums are kept in pairs of floats, a value and its rounding error, and rounded once at the end.
"""

from dataclasses import dataclass, replace

import numpy as np

from dkmeans.kernels.dense.exact import STEP, padded
from dkmeans.kernels.jit import jit
from dkmeans.kernels.vector import F32, F64, Array, Vec, call, emitted, maximum, minimum, where

# The lines of a table with a column for each feature. The three sums are about the pivot, and take two lines each.
PIVOT, LOWEST, HIGHEST, NEEDS_FLOAT64, WEIGHT, SUM, SQUARES, _LINES = 0, 1, 2, 3, 4, 6, 8, 10

type Pair = tuple[Vec, Vec]


@dataclass(frozen=True)
class Moments:
    size: int
    n_features: int
    table: np.ndarray
    stored_in_float32: bool

    def __add__(self, other: Moments) -> Moments:
        table = self.table.copy()
        _merge(table, other.table)
        return replace(self, size=self.size + other.size, table=table)

    def line(self, number: int) -> np.ndarray:
        return self.table[number, : self.n_features]

    @property
    def weights(self) -> np.ndarray:
        """The weight of the rows that have each feature."""
        return self.line(WEIGHT)

    def mean_and_variance(self) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = np.empty((2, self.table.shape[1]))
        _finish(self.table, mean, variance)
        return mean[: self.n_features], variance[: self.n_features]


def empty_table(n_features: int) -> np.ndarray:
    table = np.zeros((_LINES, padded(n_features)))
    table[LOWEST], table[HIGHEST] = np.inf, -np.inf
    return table


def _exactly(a: Vec) -> Pair:
    return a, a.like(0)


def _negated(a: Vec) -> Vec:
    return a * -1


def _exact_sum(a: Vec, b: Vec) -> Pair:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _plus(a: Pair, b: Pair) -> Pair:
    total, error = _exact_sum(a[0], b[0])
    error += a[1] + b[1]
    high = total + error
    return high, error - (high - total)


def _times(a: Pair, b: Pair) -> Pair:
    product = a[0] * b[0]
    error = call(f"llvm.fma.{product.suffix}", product.raw.type, a[0], b[0], _negated(product))
    return product, error + (a[0] * b[1] + a[1] * b[0])


def _over(a: Pair, b: Pair) -> Pair:
    quotient = a[0] / b[0]
    return _exact_sum(quotient, _plus(a, _times(_exactly(_negated(quotient)), b))[0] / b[0])


@dataclass(frozen=True)
class Columns:
    """A few adjacent columns of a table, one a lane, in emitted code."""

    table: Array
    start: Vec
    lanes: int = STEP

    def __getitem__(self, line: int) -> Vec:
        return self.table[line].load(self.start, self.lanes)

    def __setitem__(self, line: int, values: Vec) -> None:
        self.table[line].store(self.start, values)

    def pair(self, line: int) -> Pair:
        return self[line], self[line + 1]

    def add(self, line: int, amount: Pair) -> None:
        self[line], self[line + 1] = _plus(self.pair(line), amount)

    def count(self, values: Vec, weights: Vec) -> None:
        """Take in one value of each feature. Those whose weight is zero may be NaN."""
        values = where(weights > 0, values, self[PIVOT])
        self[PIVOT] = pivot = where(self[WEIGHT] > 0, self[PIVOT], values)  # A real value, or the squares would cancel.
        deviation = _exact_sum(values, _negated(pivot))
        weighted = _times(deviation, _exactly(weights))
        self[LOWEST] = where(weights > 0, minimum(values, self[LOWEST]), self[LOWEST])
        self[HIGHEST] = where(weights > 0, maximum(values, self[HIGHEST]), self[HIGHEST])
        self[NEEDS_FLOAT64] = where(values.to(F32).to(F64).differs(values), 1, self[NEEDS_FLOAT64])
        self.add(WEIGHT, _exactly(weights))
        self.add(SUM, weighted)
        self.add(SQUARES, _times(weighted, deviation))


@emitted()
def _merge_columns(table: Array, added: Array, start: Vec) -> None:
    own, other = Columns(table, start), Columns(added, start)
    weight = other.pair(WEIGHT)
    own[PIVOT] = where(own[WEIGHT] > 0, own[PIVOT], other[PIVOT])
    step = _exact_sum(where(weight[0] > 0, other[PIVOT], own[PIVOT]), _negated(own[PIVOT]))
    total = _plus(other.pair(SUM), _times(weight, step))
    own.add(SQUARES, _plus(other.pair(SQUARES), _times(step, _plus(other.pair(SUM), total))))
    own.add(SUM, total)
    own.add(WEIGHT, weight)
    own[LOWEST] = minimum(own[LOWEST], other[LOWEST])
    for line in HIGHEST, NEEDS_FLOAT64:
        own[line] = maximum(own[line], other[line])


@jit
def _merge(table: np.ndarray, other: np.ndarray) -> None:
    for start in range(0, table.shape[1], STEP):
        _merge_columns(table, other, start)


@emitted()
def _finish_columns(table: Array, start: Vec, mean: Array, variance: Array) -> None:
    own = Columns(table, start)
    weight, total = own.pair(WEIGHT), own.pair(SUM)
    high, low = _over(total, weight)
    squares = _plus(own.pair(SQUARES), _times((_negated(high), _negated(low)), total))
    # Dividing last makes the mean of symmetric values exactly zero, whatever the pivot.
    mean.store(start, _over(_plus(_times(_exactly(own[PIVOT]), weight), total), weight)[0])
    variance.store(start, maximum(high.like(0), _over(squares, weight)[0]))


@jit
def _finish(table: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> None:
    for start in range(0, table.shape[1], STEP):
        _finish_columns(table, start, mean, variance)
