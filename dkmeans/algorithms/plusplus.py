"""Greedy k-means++ (Arthur and Vassilvitskii, 2007) on a weighted sample."""

import math

import numpy as np

from dkmeans.algorithms.metric import Metric
from dkmeans.kernels import exact
from dkmeans.kernels.moves import adopt_best
from dkmeans.kernels.pairwise import distances
from dkmeans.kernels.points import Points

# Candidates for several centers are drawn and measured together, while they are few beside those in place.
_BATCH_SHARE = 0.125
_BATCH_DISTANCES = 2 << 20


def first_centers(
    points: Points, k: int, metric: Metric, rng: np.random.Generator, trials: int
) -> np.ndarray:
    first = exact.take(points, _draw(points.weights, 1, rng))
    powers = exact.powers(points, metric.norm, first, np.zeros(points.size, np.int32))
    return add_centers(points, first, powers, k - 1, metric, rng, trials)


def add_centers(
    points: Points,
    centers: np.ndarray,
    powers: np.ndarray,
    count: int,
    metric: Metric,
    rng: np.random.Generator,
    trials: int,
) -> np.ndarray:
    """Add rows as centers, each the best of `trials` drawn by their cost. `powers` is kept up to date."""
    chosen: list[int] = []
    while (missing := count - len(chosen)) > 0:
        share = (len(centers) + len(chosen)) * _BATCH_SHARE
        batch = math.ceil(min(missing, share, _BATCH_DISTANCES / (trials * points.size)))
        candidates = _draw(points.weights * powers, batch * trials, rng)
        measured = distances(points, metric.prepare(exact.take(points, candidates)))
        for low in range(0, len(candidates), trials):
            best = adopt_best(measured[low : low + trials], metric.norm.exponent == 2, points.weights, powers)
            chosen.append(candidates[low + best])
    return np.concatenate([centers, exact.take(points, np.array(chosen, int))])


def _draw(odds: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    running = odds.cumsum()
    return running.searchsorted(rng.random(count) * running[-1], "right").clip(max=len(odds) - 1)
