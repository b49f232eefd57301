"""The samples that the seeding works on: a plain one, and one that misses no rare cluster.

The second favours rows that lie far from a rough solution, as k-means|| does (Bahmani et al., 2012).
"""

from dataclasses import dataclass

import numpy as np

from dkmeans.algorithms.clustering import check_enough_rows, check_weight, nearest_reduced
from dkmeans.algorithms.geometry import Metric
from dkmeans.algorithms.sampling import Request, Sample, draw, draw_by_weight, new_seed
from dkmeans.algorithms.seeding.plusplus import PlusPlus
from dkmeans.engine import BlockState, Rows
from dkmeans.kernels.dense.centers import Centers

# A sample that the calling process holds, with its keys and weights.
SAMPLE_BYTES = 64 << 20
# At large k it may be as large as the centers instead, within these numbers of rows for each.
_LEAST_ROWS_A_CENTER, _MOST_EXTRA_ROWS_A_CENTER = 2, 32
# Rows for the rough centers that steer the oversampling. What they miss is far from them, and gets drawn.
_ROUGH_ROWS_A_CENTER = 128
# Rows that the search works on: more tell close optima apart, and slow every step.
_SEARCH_ROWS_A_CENTER, _LEAST_SEARCH_ROWS, _MOST_SEARCH_ROWS = 1024, 4096, 32768
# At large k it takes more than that, to have this many for each center.
_FEWEST_SEARCH_ROWS_A_CENTER = 96


def sample_limit(rows: Rows, k: int) -> int:
    """The most rows that the calling process may hold as a sample."""
    row_bytes, center_bytes = rows.row_bytes + 32, 8 * rows.n_features
    rows_a_center = min(max(center_bytes // row_bytes, _LEAST_ROWS_A_CENTER), _MOST_EXTRA_ROWS_A_CENTER)
    return max(SAMPLE_BYTES // row_bytes, rows_a_center * k)


def search_size(rows: Rows, k: int) -> int:
    usual = min(max(_SEARCH_ROWS_A_CENTER * k, _LEAST_SEARCH_ROWS), _MOST_SEARCH_ROWS)
    return min(max(usual, _FEWEST_SEARCH_ROWS_A_CENTER * k), sample_limit(rows, k))


def plain_sample(rows: Rows, size: int, k: int, rng: np.random.Generator) -> Sample:
    sample, n_rows = draw_by_weight(rows, size, new_seed(rng))
    check_weight(len(sample), n_rows)
    check_enough_rows(n_rows, k)
    return sample


def weighted_candidates(rows: Rows, k: int, metric: Metric, rng: np.random.Generator, least: int = 0) -> Sample:
    """A sample that misses no rare cluster: an eighth of the rows or `least`, as far as its limit allows."""
    size = min(max(rows.size // 8, search_size(rows, k), least), sample_limit(rows, k))
    rough = min(max(_ROUGH_ROWS_A_CENTER * k, _LEAST_SEARCH_ROWS), search_size(rows, k))
    whole = rows.size <= search_size(rows, k)
    if rows.suits_sparse_centers(k):  # Moves on a sample of such rows gain more than passes over all of them.
        size, whole = sample_limit(rows, k), rows.size <= sample_limit(rows, k)
    sample = plain_sample(rows, size if whole else rough, k, rng)
    if sample.complete:
        return sample
    importance = Sensitivity.estimate(sample, PlusPlus(sample, metric, rng, trials=1).start(k), metric)
    # The priorities add up to about one, so this threshold lets about `size` through.
    return draw(rows, Request(size, new_seed(rng), threshold=size, importance=importance))[0]


@dataclass(frozen=True)
class Sensitivity:
    """A row's importance: equal shares for being a row, for its cost, and for its cluster being small."""

    centers: Centers
    of_reduced: float
    of_cluster: np.ndarray

    @classmethod
    def estimate(cls, sample: Sample, rough: np.ndarray, metric: Metric) -> Sensitivity:
        k = len(rough)
        with sample.rows(k, threaded=True) as rows:
            totals = metric.measure_one(rows, rough).totals
        weight, least = totals.weights.sum(), sample.weights.min()
        of_cluster = (1 / weight + 1 / (k * np.maximum(totals.weights, least))) / 3
        # A sample without any spread makes every row that is off its centers as important as can be.
        return cls(metric.prepare(rough), 1 / (3 * max(totals.costs.sum(), 1e-100)), of_cluster)

    def __call__(self, block: BlockState) -> np.ndarray:
        labels, reduced = nearest_reduced(block, self.centers)
        reduced *= self.of_reduced
        reduced += self.of_cluster.take(labels)
        return reduced
