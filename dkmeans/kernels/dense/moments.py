"""Each feature's weighted mean and variance."""

from dataclasses import dataclass, replace

import numpy as np

from dkmeans.kernels.dense.exact import NotFiniteError, copy_row, padded, take
from dkmeans.kernels.dense.points import Points
from dkmeans.kernels.jit import jit


@dataclass(frozen=True)
class Moments:
    size: int
    weight: float
    mean: np.ndarray
    squares: np.ndarray  # about the mean

    def __add__(self, other: "Moments") -> "Moments":
        size = self.size + other.size
        if not (self.weight and other.weight):
            return replace(self if self.weight else other, size=size)
        weight, step = self.weight + other.weight, other.mean - self.mean
        between = step**2 * (self.weight * other.weight / weight)
        mean = self.mean + step * (other.weight / weight)
        return Moments(size, weight, mean, self.squares + other.squares + between)


def moments(points: Points) -> Moments:
    d = points.values.shape[1]
    weight = points.weights.sum() if len(points.weights) else points.size
    pivot, sums, squares = np.zeros((3, padded(d)))
    if weight:
        # From a real row, a constant feature's mean is exact; from the mean, the squares do not cancel.
        pivot[:d] = take(points, points.weights.argmax() if len(points.weights) else 0)
        _deviations(points, pivot, sums, squares)
        if not np.isfinite(squares).all():
            raise NotFiniteError(int(np.abs(take(points, slice(None))).max(axis=1).argmax()))
        pivot += sums / weight
        _deviations(points, pivot, sums, squares)
    return Moments(points.size, float(weight), pivot[:d], squares[:d])


@jit
def _deviations(points: Points, pivot: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> None:
    x, weights = np.zeros(len(pivot)), points.weights
    sums[:], squares[:] = 0.0, 0.0
    for row in range(len(points.values)):
        copy_row(points, row, x)
        weight = weights[row] if len(weights) else 1.0
        for f in range(len(x)):
            deviation = x[f] - pivot[f]
            sums[f] += weight * deviation
            squares[f] += weight * deviation * deviation
