"""Steps that set rows against fitted centers: the nearest ones, each cluster's typical rows, and its profile."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from dkmeans.algorithms.geometry import Metric
from dkmeans.engine import Additive, BlockState
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.matrices import is_sparse
from dkmeans.kernels.profiles import Profiles

# The rows of a block that are sorted first. Later ones must beat the best of those, and few do.
_FIRST_ROWS = 4096


@dataclass(frozen=True)
class Labeller:
    """A model's centers, ready to be measured against."""

    metric: Metric
    centers: Centers
    clusters: np.ndarray | None = None  # that of each center, where several make one cluster

    def labels(self, block: BlockState) -> np.ndarray:
        return self._clusters_of(block.labels(self.centers))

    def nearest(self, block: BlockState, n: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Labels and distances; with `n`, along a last axis of that length."""
        labels, reduced = block.kernel.rank(self.centers, n or 1)
        distances = self.metric.from_norm(np.sqrt(reduced, out=reduced) if self.centers.norm.exponent == 2 else reduced)
        return (self._clusters_of(labels), distances) if n else (self._clusters_of(labels[:, 0]), distances[:, 0])

    def _clusters_of(self, labels: np.ndarray) -> np.ndarray:
        return labels if self.clusters is None else self.clusters.take(labels)


@dataclass(frozen=True)
class Exemplars:
    """At most `n` rows of each cluster, sorted by label, then distance, then position."""

    n: int
    labels: np.ndarray
    distances: np.ndarray
    positions: np.ndarray

    def __add__(self, other: Exemplars) -> Exemplars:
        labels, distances, positions = (
            np.concatenate([getattr(self, name), getattr(other, name)]) for name in ("labels", "distances", "positions")
        )
        order = np.lexsort((positions, distances, labels))
        order = order[_ranks(labels[order]) < self.n]
        return Exemplars(self.n, labels[order], distances[order], positions[order])

    def cutoffs(self, k: int) -> np.ndarray:
        """For each cluster, the distance that a later row has to be under."""
        cutoffs, last = np.full(k, np.inf), _ranks(self.labels) == self.n - 1
        cutoffs[self.labels[last]] = self.distances[last]
        return cutoffs

    def table(self, k: int) -> np.ndarray:
        """The positions as k x n, with -1 where a cluster has too few."""
        table = np.full((k, self.n), -1, np.int64)
        table[self.labels, _ranks(self.labels)] = self.positions
        return table


def exemplars(block: BlockState, shared: tuple[Labeller, int]) -> Exemplars:
    """Step: the rows of each cluster that are nearest its center."""
    labeller, n = shared
    (labels, distances), positions = labeller.nearest(block), block.block.positions()
    best, low = Exemplars(n, labels[:0], distances[:0], positions[:0]), 0
    while low < len(labels):
        high = max(4 * low, _FIRST_ROWS)
        rows = low + np.flatnonzero(distances[low:high] < best.cutoffs(len(labeller.centers))[labels[low:high]])
        best, low = best + Exemplars(n, labels[rows], distances[rows], positions[rows]), high
    return best


def _ranks(labels: np.ndarray) -> np.ndarray:
    """Each item's place among those with its label. The labels are sorted."""
    return np.arange(len(labels)) - np.searchsorted(labels, labels)


@dataclass(frozen=True)
class Description(Additive):
    """Sums over the rows of each cluster."""

    sizes: np.ndarray
    weights: np.ndarray
    distances: np.ndarray  # weighted
    areas: np.ndarray
    profiles: Profiles


@dataclass(frozen=True)
class DescribeRequest:
    labeller: Labeller
    k: int
    n_features: int
    areas: Callable[[np.ndarray], np.ndarray] | None  # of the cells at some positions


def describe(blocks: Iterable[BlockState], request: DescribeRequest) -> Description:
    """Step over a shard, which adds all its blocks into one record."""
    k, sparse = request.k, False
    (sizes, weights, distances, areas), profiles = np.zeros((4, k)), Profiles.empty(k, request.n_features)
    for block in blocks:
        labels, own_distances = request.labeller.nearest(block)
        labels, own_weights = labels.astype(np.intp), block.kernel.weighted(np.ones(len(labels)))
        sizes += np.bincount(labels, minlength=k)
        weights += np.bincount(labels, own_weights, k)
        distances += np.bincount(labels, own_weights * own_distances, k)
        if request.areas:
            areas += np.bincount(labels, request.areas(block.block.positions()), k)
        profiles.add_rows(block.block.values, labels, own_weights)
        sparse = is_sparse(block.block.values)
        del block  # Before the next is read.
    return Description(sizes, weights, distances, areas, profiles.with_zeros(weights) if sparse else profiles)
