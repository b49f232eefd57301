"""Greedy k-means++ (Arthur and Vassilvitskii, 2007) on a weighted sample."""

import math
from dataclasses import dataclass

import numpy as np

from dkmeans.algorithms.geometry import Metric
from dkmeans.algorithms.sampling import Sample
from dkmeans.kernels.dense.moves import adopt_best

# Candidates for several centers are drawn and measured together, while they are few beside those in place.
_BATCH_SHARE = 0.125
_BATCH_DISTANCES = 4 << 20


@dataclass(frozen=True)
class PlusPlus:
    sample: Sample
    metric: Metric
    rng: np.random.Generator
    trials: int  # candidates for each center
    farthest: bool = False  # whether to try the farthest row too, which a rare cluster's cost may not get drawn

    def start(self, k: int) -> np.ndarray:
        kernel = self.sample.kernel
        first = kernel.take(self._draw(self.sample.weights, 1))
        reduced = kernel.reduced_distances(self.metric.prepare(first), np.zeros(kernel.size, np.int32))
        return self.extend(first, reduced, k - 1)

    def extend(self, centers: np.ndarray, reduced: np.ndarray, count: int) -> np.ndarray:
        """Add rows as centers, each the best of some that are drawn by their cost. Overwrites `reduced`."""
        kernel, weights, squared = self.sample.kernel, self.sample.weights, self.metric.norm.exponent == 2
        chosen: list[int] = []
        while (missing := count - len(chosen)) > 0:
            share = (len(centers) + len(chosen)) * _BATCH_SHARE
            batch = math.ceil(min(missing, share, _BATCH_DISTANCES / (self.trials * kernel.size)))
            drawn = self._draw(weights * reduced, batch * self.trials)
            if self.farthest:
                drawn[0] = reduced.argmax()
            measured = kernel.distances(self.metric.prepare(kernel.as_centers(drawn)))
            # A candidate takes all of its own row's cost, but not that of the rows which that one stands for.
            unearned = (weights[drawn] - self.sample.draws["weight"][drawn]) * reduced[drawn]
            for low in range(0, len(drawn), self.trials):
                some = slice(low, low + self.trials)
                chosen.append(drawn[low + adopt_best(measured[some], squared, unearned[some], weights, reduced)])
        return np.concatenate([centers, kernel.take(np.array(chosen, int))])

    def _draw(self, odds: np.ndarray, count: int) -> np.ndarray:
        running = odds.cumsum()
        return np.minimum(running.searchsorted(self.rng.random(count) * running[-1], "right"), len(odds) - 1)
