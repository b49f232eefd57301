"""The sequential moves of the local search."""

import numpy as np

from dkmeans.kernels.dense.exact import copy_row, padded, reduced_distance
from dkmeans.kernels.dense.points import Points
from dkmeans.kernels.jit import jit, jit_sums
from dkmeans.kernels.norms import L2


@jit_sums
def adopt_best(
    distances: np.ndarray, squared: bool, handicaps: np.ndarray, weights: np.ndarray, reduced: np.ndarray
) -> int:
    """Of some candidate centers, the one that lowers the cost most. `reduced` is updated to include it."""
    best, most = 0, -np.inf
    for candidate in range(len(distances)):
        gain = -handicaps[candidate]
        for row in range(len(reduced)):
            distance = np.float64(distances[candidate, row])
            saved = reduced[row] - (distance * distance if squared else distance)
            gain += weights[row] * (saved if saved > 0 else 0.0)
        if gain > most:
            best, most = candidate, gain
    for row in range(len(reduced)):
        distance = np.float64(distances[best, row])
        reduced[row] = min(reduced[row], distance * distance if squared else distance)
    return best


def transfer_rows(
    points: Points, labels: np.ndarray, others: np.ndarray, means: np.ndarray, weights: np.ndarray, sweeps: int
) -> int:
    """Hartigan's move: send a row to its other cluster when that lowers the SSE, both means following.

    Lloyd's step overlooks this gain, as it holds the means still. All arrays are updated in place.
    Returns the number of moves.
    """
    return _transfer_rows(points, L2(), labels, others, means, weights, np.zeros(padded(means.shape[1])), sweeps)


@jit
def _transfer_rows(
    points: Points,
    norm: L2,
    labels: np.ndarray,
    others: np.ndarray,
    means: np.ndarray,
    weights: np.ndarray,
    x: np.ndarray,
    sweeps: int,
) -> int:
    moves, row_weights = 0, points.weights
    for _ in range(sweeps):
        before = moves
        for row in range(len(labels)):
            source, target, weight = labels[row], others[row], row_weights[row]
            left, joined = weights[source] - weight, weights[target] + weight
            if left <= 1e-6 * weight:
                continue
            saved = reduced_distance(points, row, norm, means, source) * weights[source] / left
            if reduced_distance(points, row, norm, means, target) * weights[target] / joined < saved * (1 - 1e-9):
                copy_row(points, row, x)
                for f in range(means.shape[1]):
                    means[source, f] -= (x[f] - means[source, f]) * (weight / left)
                    means[target, f] += (x[f] - means[target, f]) * (weight / joined)
                weights[source], weights[target], labels[row], others[row] = left, joined, target, source
                moves += 1
        if moves == before:
            break
    return moves
