"""Lloyd's update and its stopping rule, compiled so that Python and the kernels both call the same ones.

None of them makes a temporary the size of the centers.
"""

from typing import NamedTuple

import numpy as np

from dkmeans.kernels.jit import jit, jit_sums
from dkmeans.kernels.totals import SIZE, SQUARES, WEIGHT

# Figures that agree this closely differ only by the order in which rows were added.
ROUNDING = 1e-13
# Rows this near their center, for its size, lie on it. The mean of very many of them can be off by the second.
ON_CENTER, _MEAN_OF_EQUALS = 2.0**-50, 1e-9


class Bias(NamedTuple):
    """What is added to each cluster's totals before its mean is taken."""

    sums: np.ndarray
    weights: np.ndarray
    least: np.ndarray  # a cluster that then weighs no more than this counts as empty


NO_BIAS = Bias(np.empty((0, 0)), np.empty(0), np.empty(0))


class Stopping(NamedTuple):
    max_iter: int
    tol: float  # of the mean feature variance: a smaller total squared shift ends a run
    least_gain: float  # of the squared error: a step that saves less ends a run too


@jit
def move_to_means(
    centers: np.ndarray, sums: np.ndarray, tallies: np.ndarray, bias: Bias, offset: float, out: np.ndarray
) -> int:
    """Write each cluster's mean to `out`, and count the empty clusters, which keep their centers.

    So does a cluster whose rows all lie on its center. Their mean would differ from it by rounding alone, and
    the order of the additions would then decide between equal centers. `offset` is the size of what
    standardizing took from the rows, which adds to that rounding.
    """
    n_empty, biased = 0, len(bias.weights) > 0
    for j in range(len(centers)):
        center, mean, own = centers[j], out[j], tallies[j, WEIGHT]
        weight, least = (own + bias.weights[j], bias.least[j]) if biased else (own, 0.0)
        n_empty += own <= 0 or weight <= least
        if weight <= least:
            for f in range(len(center)):
                mean[f] = center[f]
            continue
        for f in range(len(center)):
            mean[f] = (sums[j, f] + bias.sums[j, f] if biased else sums[j, f]) / weight
        if tallies[j, SIZE] and tallies[j, SQUARES] <= own * (_squared_length(center) + offset**2) * ON_CENTER**2:
            for f in range(len(center)):
                if abs(mean[f] - center[f]) <= _MEAN_OF_EQUALS * (abs(center[f]) + offset):
                    mean[f] = center[f]
    return n_empty


@jit_sums
def _squared_length(vector: np.ndarray) -> float:
    total = 0.0
    for f in range(len(vector)):
        total += vector[f] * vector[f]
    return total


@jit_sums
def movement(old: np.ndarray, new: np.ndarray, tallies: np.ndarray) -> tuple[float, float, bool]:
    """The total squared shift, the squared error that it saves, and whether it is more than rounding."""
    shift, gain, moved = 0.0, 0.0, 0
    for j in range(len(old)):
        own = 0.0
        for f in range(old.shape[1]):
            step = new[j, f] - old[j, f]
            own += step * step
            moved += not abs(step) <= ROUNDING * abs(new[j, f])
        shift, gain = shift + own, gain + own * tallies[j, WEIGHT]
    return shift, gain, moved > 0


@jit
def has_converged(shift: float, gain: float, squares: float, variance: float, stopping: Stopping) -> bool:
    return shift <= stopping.tol * variance or gain < stopping.least_gain * squares


@jit
def mean_variance(centers: np.ndarray, sums: np.ndarray, tallies: np.ndarray) -> float:
    """The mean feature variance: the squared error, referred from the centers to the middle of all rows."""
    (k, d), weight, squares = centers.shape, 0.0, 0.0
    middle = np.zeros(d)
    for j in range(k):
        weight, squares = weight + tallies[j, WEIGHT], squares + tallies[j, SQUARES]
        for f in range(d):
            middle[f] += sums[j, f]
    for f in range(d):
        middle[f] /= weight
    for j in range(k):
        for f in range(d):
            center = centers[j, f]
            squares += (center - middle[f]) * (2 * sums[j, f] - tallies[j, WEIGHT] * (center + middle[f]))
    return max(squares, 0.0) / (weight * d)
