"""Fewer clusters from more, by Ward's rule: join the pair whose union adds the least squared error."""

import numpy as np

from dkmeans.algorithms.clustering import Clustering
from dkmeans.kernels.matrices import squared_lengths


def merge(clustering: Clustering, k: int, skip: int = 0) -> np.ndarray:
    """The `k` means that are left after joining one pair at a time, passing over the `skip` best at first."""
    means, weights = clustering.means, clustering.totals.weights.clip(min=np.finfo(float).tiny)
    alive = np.ones(len(means), bool)

    def rises_with(one: int) -> np.ndarray:
        rises = squared_lengths(means - means[one]) * (weights / (weights + weights[one])) * weights[one]
        rises[~alive] = rises[one] = np.inf
        return rises

    rises = np.array([rises_with(one) for one in range(len(means))])
    for _ in range(min(skip, k - 1)):
        one, other = divmod(int(rises.argmin()), len(means))
        rises[one, other] = rises[other, one] = np.inf
    for _ in range(len(means) - k):
        kept, joined = divmod(int(rises.argmin()), len(means))
        weights[kept] += weights[joined]
        means[kept] += (means[joined] - means[kept]) * (weights[joined] / weights[kept])
        alive[joined] = False
        rises[joined] = rises[:, joined] = np.inf
        rises[kept] = rises[:, kept] = rises_with(kept)
    return means[alive]
