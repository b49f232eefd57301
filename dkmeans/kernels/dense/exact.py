"""Float64 arithmetic on one row at a time. Every label and every figure rests on it."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from numba import types

from dkmeans.kernels.dense.points import Points, writable
from dkmeans.kernels.jit import jit
from dkmeans.kernels.norms import Norm
from dkmeans.kernels.vector import (
    F64,
    I32,
    Array,
    Features,
    Variable,
    Vec,
    emitted,
    feature_runs,
    fma,
    full,
    index,
    lane_numbers,
    when,
)

# Features a step. It is the same on every CPU, so that all the workers of a cluster add in one order.
STEP = 8


class NotFiniteError(ValueError):
    """A row holds NaN, infinity or a value whose square overflows."""

    def __init__(self, row: int) -> None:
        super().__init__(row)
        self.row = row


def padded(n_features: int) -> int:
    """The row length of an array that `copy_row` writes to."""
    return n_features + -n_features % STEP


def steps_over_row(n_features: Vec) -> Iterator[tuple[int, Iterable[Features]]]:
    """Emit the caller's loop body for short rows and for others. It gets the lanes of a step, and the steps.

    Half a step holds a short row. It gives the same sums, as the other half would only add zeros.
    """
    half = STEP // 2
    with when(n_features < half + 1):
        yield half, [Features(index(0), half, lane_numbers(half) < n_features.cast("trunc", I32))]
    with when(n_features > half):
        yield STEP, feature_runs(n_features, STEP)


@emitted(types.float64)
def reduced_distance(points: Points, row: Vec, norm: Norm, centers: Array, label: Vec) -> Vec:
    """The distance from a row to a center, before its root."""
    read, reduced = points.reader([row]), Variable(Vec(F64(0)))
    for lanes, steps in steps_over_row(centers.shape[1]):
        total = Variable(full(lanes, 0, F64))
        for features in steps:
            total.value = norm.add(total.value, read(features) - features.of(centers[label]))
        reduced.value = total.value.fold(norm.join)
    return reduced.value


@emitted(types.float64)
def root(norm: Norm, reduced: Vec) -> Vec:
    return norm.root(reduced)


@emitted()
def copy_row(points: Points, row: Vec, out: Array) -> None:
    read = points.reader([row])
    for features in feature_runs(points.values.shape[1], STEP):
        out.store(features.start, read(features))


def reduced_distances(points: Points, norm: Norm, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each row's distance, before its root, from the center that `labels` names."""
    out = np.empty(points.size)
    _reduced_distances(points, norm, writable(centers), labels, out)
    return out


@jit
def _reduced_distances(points: Points, norm: Norm, centers: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        out[row] = reduced_distance(points, row, norm, centers, labels[row])


def nearest(points: Points, norm: Norm, centers: np.ndarray) -> np.ndarray:
    """Each row's label by its definition: the nearest center, and the first of equally near ones."""
    labels = np.full(points.size, -1, np.int32)
    _nearest(points, norm, centers, labels)
    if -1 in labels:
        raise NotFiniteError(int(labels.argmin()))
    return labels


@jit
def _nearest(points: Points, norm: Norm, centers: np.ndarray, labels: np.ndarray) -> None:
    for row in range(len(labels)):
        least = math.inf
        for label in range(len(centers)):
            current = reduced_distance(points, row, norm, centers, label)
            if current < least:
                least, labels[row] = current, label


def take(points: Points, rows: np.ndarray | slice | int) -> np.ndarray:
    """A few rows as float64 points."""
    values = points.values[rows]
    out = (values.view(np.float16) if values.dtype.names else values).astype(np.float64)
    if points.shift is not None:
        out = (out - points.shift) * points.scale
    return out if points.factors is None else out * points.factors[rows][..., None]


def inverse_lengths(points: Points) -> np.ndarray:
    """The factor that gives each row length one; zero for a row of zeros, NaN for one that is not finite."""
    out = np.empty(points.size)
    _inverse_lengths(points, out)
    return out


@emitted(types.float64)
def _squares(points: Points, row: Vec, scale: Vec) -> Vec:
    total = Variable(full(STEP, 0, F64))
    read = points.reader([row])
    for features in feature_runs(points.values.shape[1], STEP):
        x = read(features) * scale
        total.value = fma(x, x, total.value)
    return total.value.fold(Vec.__add__)


@jit
def _inverse_lengths(points: Points, out: np.ndarray) -> None:
    for row in range(len(out)):
        scale, squares = 1.0, _squares(points, row, 1.0)
        if not 1e-250 < squares < math.inf:  # The squares left float64's range: measure again within it.
            scale = 2.0**500 if squares < 1 else 2.0**-600
            squares = _squares(points, row, scale)
        out[row] = 0.0 if squares == 0 else scale / math.sqrt(squares) if squares < math.inf else math.nan
