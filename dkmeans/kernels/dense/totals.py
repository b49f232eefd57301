"""Adding dense rows to their clusters' totals."""

from typing import cast

import numpy as np

from dkmeans.kernels.dense.exact import steps_over_row
from dkmeans.kernels.dense.points import Points
from dkmeans.kernels.jit import jit
from dkmeans.kernels.totals import RunningTotals
from dkmeans.kernels.vector import F64, Array, Variable, Vec, concatenate, emitted, fma, full, when, where


@emitted()
def enter(points: Points, row: Vec, centers: Array, label: Vec, sign: Vec, running: RunningTotals) -> None:
    """Add a row to a cluster's totals, or with a sign of -1 take it out."""
    weight = Variable(sign)
    with when(points.weights.shape[0] > 0):
        weight.value = sign * points.weights[row]
    # An accumulator for rows with gaps has a third part, the weight behind each sum.
    sums, tallies, *for_gaps = (cast(Array, part)[label] for part in running)
    read = points.reader([row])
    for lanes, steps in steps_over_row(centers.shape[1]):
        squares = Variable(full(lanes, 0, F64))
        for features in steps:
            x = read(features)
            difference = x - features.of(centers[label])
            for present in for_gaps:
                has, zero = x.is_number(), x.like(0)
                present.store(features.start, present.load(features.start, lanes) + where(has, weight.value, zero))
                x, difference = where(has, x, zero), where(has, difference, zero)
            sums.store(features.start, fma(x, weight.value, sums.load(features.start, lanes)))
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
