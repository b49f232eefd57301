"""Each center's nearest other centers, found roughly.

Centers that were split from one parent have adjacent labels, so a run of labels is a compact group. A center
measures the means of all groups, and then the members of the nearest groups.
"""

import numpy as np

from dkmeans.kernels.jit import jit
from dkmeans.kernels.rough.compact import BATCH, Compact, new_compact, squared_distances, store, value
from dkmeans.kernels.vector import I32, Array, Vec, emitted, lane_numbers, loop, minimum, where

# Candidates are dealt into this many buckets, and the nearest of each is kept. That needs no branch and no sort.
BUCKETS = 128
# Labels around a center's own, and which of those centers, nearest first, tells how isolated it is.
_AROUND, _TELLING = 16, 4


def group_means(centers: Compact, group_size: int) -> Compact:
    out = new_compact(-(-len(centers.steps) // group_size), centers.values.shape[1], centers.values.dtype)
    _group_means(centers, group_size, out)
    return out


@jit
def _group_means(centers: Compact, group_size: int, out: Compact) -> None:
    for group in range(len(out.steps)):
        members = range(group * group_size, min((group + 1) * group_size, len(centers.steps)))
        mean, share = np.zeros(centers.values.shape[1], np.float32), np.float32(1 / len(members))
        for member in members:
            for f in range(len(mean)):
                mean[f] += value(centers, member, f) * share
        store(mean, out, group)


@jit
def isolation(centers: Compact) -> np.ndarray:
    """For each center, the squared distance of one of the nearer centers with a label close to its own."""
    k = len(centers.steps)
    out, zeros = np.empty(k, np.float32), np.zeros(k, np.float32)
    scores, labels = np.empty(_AROUND, np.float32), np.empty(_AROUND, np.int32)
    for query in range(k):
        scores[:] = np.inf
        for bucket in range(0, _AROUND, BATCH):
            first = max(min(query - _AROUND // 2, k - _AROUND), 0) + bucket
            _keep_nearer(centers, query, centers, zeros, first, bucket, scores, labels)
        for _ in range(min(_TELLING, k - 1)):
            scores[scores.argmin()] = np.inf
        out[query] = scores.min()
    return out


@jit
def candidates(
    low: int, high: int, centers: Compact, discounts: np.ndarray, groups: Compact, group_size: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each center from `low` to `high`, the score and the label of the best center in each bucket.

    A score is a squared distance less the center's discount. It is infinite for a bucket that stayed empty.
    """
    scores, labels = np.full((high - low, BUCKETS), np.inf, np.float32), np.zeros((high - low, BUCKETS), np.int32)
    group_scores, nearest = np.empty(BUCKETS, np.float32), np.empty(BUCKETS, np.int32)
    n_groups, zeros = len(groups.steps), np.zeros(len(groups.steps), np.float32)
    for query in range(low, high):
        group_scores[:] = np.inf
        for first in range(0, n_groups, BATCH):
            _keep_nearer(centers, query, groups, zeros, first, first % BUCKETS, group_scores, nearest)
        own_scores, own_labels, bucket = scores[query - low], labels[query - low], 0
        for group in nearest[:n_groups]:
            for first in range(group * group_size, min((group + 1) * group_size, len(discounts)), BATCH):
                _keep_nearer(centers, query, centers, discounts, first, bucket, own_scores, own_labels)
                bucket = (bucket + BATCH) % BUCKETS
    return scores, labels


@jit
def nearest_listed(centers: Compact, graph: np.ndarray) -> np.ndarray:
    """For each center, the nearest other one on its line of `graph`; itself if there is none."""
    out, squares = np.arange(len(graph)), np.empty(graph.shape[1], np.float32)
    for label in range(len(graph)):
        _measure_listed(centers, label, graph, squares)
        least = np.inf
        for place in range(len(squares)):
            if squares[place] < least and graph[label, place] != label:
                least, out[label] = squares[place], graph[label, place]
    return out


@emitted()
def _measure_listed(centers: Compact, label: Vec, graph: Array, squares: Array) -> None:
    with loop(graph.shape[1], BATCH) as at:
        squares.store(at, squared_distances(centers, label, centers, graph[label].load(at, BATCH)))


@emitted()
def _keep_nearer(
    queries: Compact, query: Vec, centers: Compact, discounts: Array, first: Vec, at: Vec, scores: Array, labels: Array
) -> None:
    """Offer a batch of centers from `first` on to the buckets from `at` on."""
    k, offered = discounts.shape[0].cast("trunc", I32), lane_numbers(BATCH) + first.cast("trunc", I32)
    valid = minimum(offered, k - 1)
    score = squared_distances(queries, query, centers, valid) - discounts.gather(valid)
    nearer = (score < scores.load(at, BATCH)) & (offered < k)
    labels.store(at, where(nearer, offered, labels.load(at, BATCH)))
    scores.store(at, where(nearer, score, scores.load(at, BATCH)))
