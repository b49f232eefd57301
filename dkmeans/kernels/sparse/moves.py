"""Hartigan's moves for sparse rows, between any two clusters.

In many dimensions a row is near its own center mostly because it is part of it, so Lloyd's iterations stick
almost at once. These moves see the cluster without the row, and go on.
"""

import math

import numpy as np

from dkmeans.kernels.jit import jit, jit_part
from dkmeans.kernels.sparse.points import SparsePoints, entries_of, factor_of, weight_of

# A smaller gain, as a share of the terms that it is made of, may be rounding.
_ROUNDING = 1e-11
# A sweep that saves less than this share of the cost is the last.
_LEAST_GAIN = 1e-4


@jit
def sweep_rows(
    points: SparsePoints, labels: np.ndarray, sums: np.ndarray, weights: np.ndarray, directions: bool, max_sweeps: int
) -> int:
    """Move rows, and count the moves. Fills the clusters' `weights`, and their `sums`, which start as (d, k) zeros."""
    k, moves, cost = len(weights), 0, 0.0
    weights[:], squares, products, gains = 0.0, np.zeros(k), np.empty(k), np.empty(k)
    for row in range(len(labels)):
        _shift(points, row, labels[row], weight_of(points, row), sums, weights, squares)
        cost += weight_of(points, row) * points.squares[row]
    worths = np.array([_worth(squares[j], weights[j], directions) for j in range(k)])
    for _ in range(max_sweeps):
        saved = 0.0
        for row in range(len(labels)):
            source, weight = np.int64(labels[row]), weight_of(points, row)
            if weights[source] - weight <= 1e-6 * weight:
                continue
            products[:] = 0.0
            for entry in entries_of(points, row):
                line, value = sums[points.features[entry]], points.values[entry] * factor_of(points, row) * 2 * weight
                for j in range(k):
                    products[j] += value * line[j]
            own = weight * weight * points.squares[row]
            for j in range(k):
                gains[j] = _worth(squares[j] + products[j] + own, weights[j] + weight, directions) - worths[j]
            without = _worth(squares[source] - products[source] + own, weights[source] - weight, directions)
            gains[source] = worths[source] - without
            target = gains.argmax()
            gain = gains[target] - gains[source]
            if gain > _ROUNDING * (worths[source] + worths[target]):
                for label, signed in (source, -weight), (target, weight):
                    _shift(points, row, label, signed, sums, weights, squares)
                    worths[label] = _worth(squares[label], weights[label], directions)
                labels[row], saved, moves = target, saved + gain, moves + 1
        if saved <= _LEAST_GAIN * (cost - worths.sum()):
            break
    return moves


@jit_part
def _worth(square: float, weight: float, directions: bool) -> float:
    """What a cluster takes off the cost, from the squared length of its sum and its weight."""
    return math.sqrt(abs(square)) if directions else square / (weight + 1e-300)


@jit_part
def _shift(
    points: SparsePoints,
    row: int,
    label: int,
    weight: float,
    sums: np.ndarray,
    weights: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Add a row to a cluster, or with a negative weight take it out."""
    weights[label] += weight
    for entry in entries_of(points, row):
        f, value = points.features[entry], weight * points.values[entry] * factor_of(points, row)
        squares[label] += value * (2 * sums[f, label] + value)
        sums[f, label] += value
