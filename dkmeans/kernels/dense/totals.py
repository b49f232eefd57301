"""Adding dense rows to their clusters' totals."""

from typing import cast

import numpy as np

from dkmeans.kernels.dense.exact import steps_over_row
from dkmeans.kernels.dense.points import Points
from dkmeans.kernels.jit import jit
from dkmeans.kernels.totals import RunningTotals
from dkmeans.kernels.vector import F64, Array, Variable, Vec, concatenate, emitted, fma, full, when


@emitted()
def enter(points: Points, row: Vec, centers: Array, label: Vec, sign: Vec, running: RunningTotals) -> None:
    """Add a row to a cluster's totals, or with a sign of -1 take it out."""
    weight = Variable(sign)
    with when(points.weights.shape[0] > 0):
        weight.value = sign * points.weights[row]
    sums, tallies = (cast(Array, part)[label] for part in running)
    read = points.reader([row])
    for lanes, steps in steps_over_row(centers.shape[1]):
        squares = Variable(full(lanes, 0, F64))
        for features in steps:
            x = read(features)
            sums.store(features.start, fma(x, weight.value, sums.load(features.start, lanes)))
            difference = x - features.of(centers[label])
            squares.value = fma(difference, difference, squares.value)
        terms = sign, weight.value, squares.value.fold(Vec.__add__) * weight.value, sign.like(0)
        tallies.store(0, tallies.load(0, 4) + concatenate([term.splat(1) for term in terms]))


@jit
def accumulate(
    points: Points, centers: np.ndarray, labels: np.ndarray, wanted: np.ndarray, running: RunningTotals
) -> None:
    """Add the rows of the `wanted` clusters."""
    for row in range(np.uint64(len(labels))):
        if wanted[np.uint32(labels[row])]:
            enter(points, row, centers, labels[row], 1.0, running)
