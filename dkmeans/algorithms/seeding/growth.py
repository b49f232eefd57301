"""Many centers, grown from a few by splitting.

The clusters grow past k, and the least useful are then removed. That moves centers from where there are too many to
where the error is, as breathing does in the search. Every iteration is a cheap one, of `Clusters`.
"""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dkmeans.algorithms.geometry import METRICS, Metric
from dkmeans.algorithms.numbering import largest_first
from dkmeans.algorithms.seeding import large_sample
from dkmeans.algorithms.seeding.clusters import Clusters
from dkmeans.algorithms.seeding.large_sample import Frame, Piece, Pilot
from dkmeans.algorithms.seeding.plusplus import PlusPlus
from dkmeans.engine import Derived, Rows
from dkmeans.kernels.dense.points import as_points
from dkmeans.kernels.rough.centers import Sphere
from dkmeans.kernels.rough.compact import compact
from dkmeans.kernels.rough.shortlists import GRID

# With fewer features, bytes are no faster than floats, and too coarse.
_BYTES_MIN_FEATURES = 32
# The most centers to begin with, and how many times as many each level has.
_MOST_FIRST, _BRANCHING = 56, 4
# The most clusters, as a multiple of k. More give a lower cost, and take time and memory in proportion.
_PEAK = 1.5
# A breath splits off this share of k. Another follows if it saved this share of the cost.
_BREATH, _LEAST_BREATH_GAIN, _MAX_BREATHS = 0.1, 0.03, 8
# A small sample gets up to this many times the iterations, until they handle this many values between them.
_MAX_EFFORT, _EFFORT_VALUES = 4, 1e8
# What an iteration spends on a row beside its features, in features.
_ROW_OVERHEAD = 240
_MAX_REFILLS = 3
# In the sample's frame a row costs about one. This leaves room for outliers that the pilot missed.
_MOST_COST_A_ROW = 64.0
# Rounding may account for this share of the cost.
_MOST_ROUNDING = 0.03


class _TooCoarseError(Exception):
    """The clusters are so tight that the rounding of the sample blurs them."""


def grown(rows: Rows, ks: Sequence[int], metric: Metric, rng: np.random.Generator) -> list[np.ndarray | None]:
    """Centers for each k, from one sample; None where even float32 cannot tell that many clusters apart."""
    metric = metric if metric.directions else METRICS["euclidean"]
    pilot, found = Pilot.draw(rows, max(ks), rng), {}
    for dtype in (np.int8, np.float32) if rows.n_features >= _BYTES_MIN_FEATURES else (np.float32,):
        if not (missing := [n for n in range(len(ks)) if n not in found]):
            break
        request = pilot.request(max(ks), large_sample.row_bytes(rows.n_features, dtype), metric, rng)
        frame = pilot.frame(request.size)
        with large_sample.hold(rows, request, frame, dtype) as sample:
            growth = _Growth(rows, sample, pilot, frame, request.size, dtype == np.int8, metric, rng)
            for n in missing:
                with contextlib.suppress(_TooCoarseError):
                    found[n] = growth.centers(ks[n])
    return [found.get(n) for n in range(len(ks))]


@dataclass(frozen=True)
class _Growth:
    rows: Rows
    sample: Derived[Piece]
    pilot: Pilot
    frame: Frame
    size: int  # of the sample, about
    in_bytes: bool
    metric: Metric
    rng: np.random.Generator

    def centers(self, k: int) -> np.ndarray:
        effort = min(max(_EFFORT_VALUES / (self.size * (self.rows.n_features + _ROW_OVERHEAD)), 1), _MAX_EFFORT)
        excess = min(int(k * (_PEAK - 1)), max(self.size - k, 0) // 2)
        clusters = self._grow(k + excess, effort)
        _prune(clusters, k + excess // 2, round(effort))
        clusters.link()
        _breathe(clusters, k, min(math.ceil(k * _BREATH), excess // 2))
        _prune(clusters, k, round(3 * effort))
        clusters.iterate(round(3 * effort) - 1)
        _refill(clusters, k)
        self._check_rounding(clusters)
        return self._means(clusters)

    def _grow(self, count: int, effort: float) -> Clusters:
        levels = [count]
        while levels[0] > _MOST_FIRST:
            levels.insert(0, math.ceil(levels[0] / _BRANCHING))
        clusters = self._first(levels[0])
        for level in levels[1:]:
            clusters.link()
            clusters.iterate(round(effort))
            self._check_rounding(clusters)
            clusters.split(level)
        clusters.iterate(1)
        clusters.link()
        clusters.iterate(round(2 * effort))
        return clusters

    def _first(self, count: int) -> Clusters:
        origin, unit = self.frame.origin, self.frame.unit
        start = as_points(PlusPlus(self.pilot.sample, self.metric, self.rng, trials=1).start(count))
        centers = compact(start, np.arange(count), origin, unit, np.uint8 if self.in_bytes else np.float32)
        middle = np.zeros(centers.values.shape[1], np.float32)
        if self.metric.directions:
            middle[: len(origin)] = -origin * unit
        sphere = Sphere(middle, unit * self.metric.directions)
        return Clusters(self.rows, self.sample, centers, sphere, _MOST_COST_A_ROW * self.size, self.rng)

    def _check_rounding(self, clusters: Clusters) -> None:
        steps = clusters.centers.steps if self.in_bytes else 16 * GRID
        rounding = (clusters.weights * GRID * steps**2).sum() * self.rows.n_features / 12
        if rounding > _MOST_ROUNDING * clusters.cost:
            raise _TooCoarseError

    def _means(self, clusters: Clusters) -> np.ndarray:
        """The clusters' means as points, largest first. Numbered now, they will seldom need renumbering."""
        means = clusters.sums[:, : self.rows.n_features] / np.maximum(clusters.weights, 1)[:, None]
        del clusters.sums
        means /= self.frame.unit
        means += self.frame.origin
        return self.metric.project(means[largest_first(means, clusters.weights)])


def _prune(clusters: Clusters, k: int, steps: int) -> None:
    """Shrink to `k` in ever smaller steps. The iteration after each shows what the other centers are now worth."""
    excess = len(clusters) - k
    for left in reversed(range(steps)):
        clusters.prune(k + int(excess * (left / steps) ** 1.5))
        clusters.iterate(1)


def _breathe(clusters: Clusters, k: int, depth: int) -> None:
    """Split the costliest clusters, for as long as that saves much more than the k-th most useful center does.

    It does where distinct groups still share a center. The last children stay, to be pruned with the rest.
    """
    count = len(clusters)
    for _ in range(_MAX_BREATHS if depth else 0):
        before, worth = clusters.cost, np.sort(clusters.losses)[-k]
        clusters.split(count + depth)
        if before - clusters.cost - depth * worth <= _LEAST_BREATH_GAIN * before:
            return
        clusters.iterate(1)
        clusters.link()
        _prune(clusters, count, 1)


def _refill(clusters: Clusters, k: int) -> None:
    """Give the centers of empty clusters to the costliest. No iteration follows, as it might empty others."""
    for _ in range(_MAX_REFILLS):
        if clusters.weights.all():
            return
        clusters.prune(max(int(np.count_nonzero(clusters.weights)), math.ceil(k / 2)))
        clusters.split(k)
