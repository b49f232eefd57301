"""Starting centers, from a few passes over the rows however many runs need them.

The first pass draws a plain sample. The second oversamples rows that lie far from its k-means++ centers,
as k-means|| does (Bahmani et al., 2012), and so catches clusters too rare for the first. A local search on
that sample, corrected by a further pass, leaves Lloyd on all rows little to do.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dkmeans.algorithms.clustering import check_enough_rows, check_weight, nearest_reduced
from dkmeans.algorithms.geometry import Metric
from dkmeans.algorithms.sampling import Request, Sample, draw, draw_by_weight, new_seed
from dkmeans.algorithms.seeding import starts
from dkmeans.algorithms.seeding.plusplus import PlusPlus
from dkmeans.engine import BlockState, Rows
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.hashes import row_hashes

# The whole sample, with its keys and weights.
_SAMPLE_BYTES = 64 << 20
# Rows a center that a sample needs to say anything, whatever that takes.
_LEAST_ROWS_A_CENTER = 32
# Rows for the rough centers that steer the oversampling. What they miss is far from them, and gets drawn.
_ROUGH_ROWS_A_CENTER = 128
# Rows that the search works on: more tell close optima apart, and slow every step.
_SEARCH_ROWS_A_CENTER, _LEAST_SEARCH_ROWS, _MOST_SEARCH_ROWS = 1024, 4096, 32768
# With fewer rows a center, the sample's error changes as fast as the centers do, and cannot be corrected.
_CORRECTION_ROWS_A_CENTER = 1024
# A correction that goes on for longer has strayed from where the error was measured, and is made again.
_TRUSTED_ITERATIONS = 20
_MAX_PASSES = 8


def random_rows(rows: Rows, ks: Sequence[int], rng: np.random.Generator) -> list[np.ndarray]:
    """For each k, that many rows drawn by weight, different in value as far as the sample allows."""
    affordable = max(_SAMPLE_BYTES // rows.row_bytes, max(ks) + max(ks) // 4)
    sample = plain_sample(rows, min(4 * sum(ks) + 1024, affordable), max(ks), rng)
    return [distinct_rows(sample, k, rng) for k in ks]


def distinct_rows(sample: Sample, k: int, rng: np.random.Generator) -> np.ndarray:
    hashes = row_hashes(sample.values, np.zeros(len(sample), np.int64), seed=0)
    order = np.argsort(rng.exponential(size=len(sample)) / sample.weights)
    repeated = np.ones(len(order), bool)
    repeated[np.unique(hashes[order], return_index=True)[1]] = False
    return sample.kernel.take(np.resize(order[np.argsort(repeated, kind="stable")], k))


def searched(rows: Rows, ks: Sequence[int], metric: Metric, rng: np.random.Generator) -> list[np.ndarray]:
    """For each k, the centers that a search on the shared sample ends with."""
    sample, tasks = weighted_candidates(rows, max(ks), metric, rng), start_tasks(rows, ks, metric, rng)
    found = dict(enumerate(rows.parallel(starts.search, sample, tasks)))
    correctable = metric.correctable and len(sample) >= _CORRECTION_ROWS_A_CENTER * max(ks)
    creeping = list(found) if correctable and not sample.complete else []
    while creeping and rows.passes < _MAX_PASSES:
        measured = metric.measure(rows, {n: found[n] for n in creeping})
        runs = rows.parallel(starts.correct, sample, [(tasks[n], measured[n]) for n in creeping])
        found |= {n: run.centers for n, run in zip(creeping, runs, strict=True)}
        creeping = [n for n, run in zip(creeping, runs, strict=True) if run.iterations > _TRUSTED_ITERATIONS]
    return list(found.values())


def start_tasks(rows: Rows, ks: Sequence[int], metric: Metric, rng: np.random.Generator) -> list[starts.Start]:
    return [starts.Start(k, metric, new_seed(rng), search_size(rows, k), rows.size, len(ks) == 1) for k in ks]


def sample_limit(rows: Rows, k: int) -> int:
    return max(_SAMPLE_BYTES // (rows.row_bytes + 32), _LEAST_ROWS_A_CENTER * k)


def search_size(rows: Rows, k: int) -> int:
    usual = min(max(_SEARCH_ROWS_A_CENTER * k, _LEAST_SEARCH_ROWS), _MOST_SEARCH_ROWS)
    return min(max(usual, 3 * _LEAST_ROWS_A_CENTER * k), sample_limit(rows, k))


def plain_sample(rows: Rows, size: int, k: int, rng: np.random.Generator) -> Sample:
    sample, n_rows = draw_by_weight(rows, size, new_seed(rng))
    check_weight(len(sample), n_rows)
    check_enough_rows(n_rows, k)
    return sample


def weighted_candidates(rows: Rows, k: int, metric: Metric, rng: np.random.Generator, least: int = 0) -> Sample:
    """A sample that misses no rare cluster: an eighth of the rows or `least`, as far as its limit allows."""
    size = min(max(rows.size // 8, search_size(rows, k), least), sample_limit(rows, k))
    rough = min(max(_ROUGH_ROWS_A_CENTER * k, _LEAST_SEARCH_ROWS), search_size(rows, k))
    sample = plain_sample(rows, size if rows.size <= search_size(rows, k) else rough, k, rng)
    if sample.complete:
        return sample
    importance = Sensitivity.estimate(sample, k, metric, rng)
    # The priorities add up to about one, so this threshold lets about `size` through.
    return draw(rows, Request(size, new_seed(rng), threshold=size, importance=importance))[0]


@dataclass(frozen=True)
class Sensitivity:
    """A row's importance: equal shares for being a row, for its cost, and for its cluster being small."""

    centers: Centers
    of_reduced: float
    of_cluster: np.ndarray

    @classmethod
    def estimate(cls, sample: Sample, k: int, metric: Metric, rng: np.random.Generator) -> "Sensitivity":
        rough = PlusPlus(sample, metric, rng, trials=1).start(k)
        with sample.rows(k, threaded=True) as rows:
            totals = metric.measure(rows, {0: rough})[0].totals
        weight, least = totals.weights.sum(), sample.weights.min()
        of_cluster = (1 / weight + 1 / (k * np.maximum(totals.weights, least))) / 3
        # A sample without any spread makes every row that is off its centers as important as can be.
        return cls(metric.prepare(rough), 1 / (3 * max(totals.costs.sum(), 1e-100)), of_cluster)

    def __call__(self, block: BlockState) -> np.ndarray:
        labels, reduced = nearest_reduced(block, self.centers)
        reduced *= self.of_reduced
        reduced += self.of_cluster.take(labels)
        return reduced
