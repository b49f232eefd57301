"""Mini-batch k-means (Sculley, 2010): a center is the running mean of the rows that it has been given.

The batches are slices of a sample, which is in random order however the rows are stored.
"""

from dataclasses import dataclass, replace

import numpy as np

from dkmeans.algorithms import seeding
from dkmeans.algorithms.clustering import Clustering
from dkmeans.algorithms.geometry import Metric
from dkmeans.algorithms.lloyd import Rules, Run, Stage, last, lloyd
from dkmeans.algorithms.numbering import largest_first
from dkmeans.algorithms.relocation import relocate
from dkmeans.algorithms.sampling import Sample
from dkmeans.algorithms.seeding.search import Search
from dkmeans.engine import Rows, rows_of_sample
from dkmeans.kernels.totals import Totals

# Centers fitted to r rows each cost at least 1/r more than they need; the time grows with r.
_SAMPLE_ROWS_A_CENTER, _LEAST_SAMPLE_ROWS = 4096, 65536
# The sample has this many rows for each center, even where that exceeds the limit on its size.
_FEWEST_SAMPLE_ROWS_A_CENTER = 32
# Smaller batches move the centers more often, and pay a step's fixed cost more often.
_BATCH_ROWS_A_CENTER, _LEAST_BATCH_ROWS = 256, 4096
# The search for a start: enough rows and passes to give each distinct cluster a center, and no more.
_SEARCH_ROWS_A_CENTER, _LEAST_SEARCH_ROWS, _SEARCH_PASSES = 128, 4096, 60
# At large k the search would take longer than the batches, so its rows are capped, but at no fewer than this a center.
_MOST_SEARCH_ROWS, _FEWEST_SEARCH_ROWS_A_CENTER = 32768, 6
# The share of its past that a center takes into the next epoch. Less adapts faster, and follows noise.
_PAST_SHARE = 0.1


@dataclass(frozen=True)
class RunningMeans:
    """Centers, and the weighted sum and the weight of the rows behind each."""

    centers: np.ndarray
    sums: np.ndarray
    weights: np.ndarray

    def faded(self, share: float) -> RunningMeans:
        return RunningMeans(self.centers, self.sums * share, self.weights * share)


def step(batch: Rows, past: RunningMeans, metric: Metric) -> tuple[RunningMeans, float]:
    """The means with one more batch in them, and that batch's cost before they moved."""
    seen = metric.measure_one(batch, past.centers)
    totals = Totals(seen.totals.sums + past.sums, seen.totals.tallies.copy())
    totals.weights[:] += past.weights
    pooled, moves = relocate(batch, replace(seen, totals=totals), metric)
    centers = metric.update(batch, {0: pooled})[0]
    for label, point in moves.items():
        centers[label] = point
    return RunningMeans(centers, pooled.totals.sums, pooled.totals.weights), seen.cost


def draw_sample(rows: Rows, k: int, batch_size: int, rng: np.random.Generator) -> Sample:
    """The first read: the rows that the batches are cut from."""
    usual = min(max(_SAMPLE_ROWS_A_CENTER * k, _LEAST_SAMPLE_ROWS), seeding.sample_limit(rows, k))
    return seeding.plain_sample(rows, max(usual, _FEWEST_SAMPLE_ROWS_A_CENTER * k, batch_size), k, rng)


def needs_no_epochs(rows: Rows, k: int, metric: Metric) -> bool:
    """Whether the default seeding sees more rows than the sample for epochs could hold, so epochs would do harm."""
    return seeding.should_grow(rows, k, metric) and seeding.sample_limit(rows, k) < min(usual_batch_size(k), rows.size)


def usual_batch_size(k: int) -> int:
    return max(_BATCH_ROWS_A_CENTER * k, _LEAST_BATCH_ROWS)


def initial_centers(sample: Sample, k: int, metric: Metric, rng: np.random.Generator) -> np.ndarray:
    """Starting centers: at large k those of `KMeans`, else from a brief search on the first rows of the sample."""
    with sample.rows(k, threaded=True) as rows:
        if seeding.should_grow(rows, k, metric):
            return seeding.initial_centers(rows, [k], metric, rng)[0]
    head = _search_rows(sample, k)
    with head.rows(k, threaded=True) as rows:
        return Search(head, rows, metric, rng).run(k, _SEARCH_PASSES)


def run_epochs(sample: Sample, centers: np.ndarray, batch_size: int, rules: Rules) -> Run:
    """Go through the sample batch by batch, until an epoch gains no more than `rules.tol` of the cost."""
    k, converged = len(centers), False
    costs: list[float] = []
    with _search_rows(sample, k).rows(k, threaded=True) as rows:
        start = rules.metric.measure_one(rows, centers)
    means = RunningMeans(centers, start.totals.sums, start.totals.weights)
    while not converged and len(costs) < rules.max_iter:
        means, cost = _epoch(sample, means.faded(_PAST_SHARE), batch_size, rules.metric)
        converged = bool(costs) and cost >= costs[-1] * (1 - rules.tol)
        costs.append(cost)
    centers = means.centers[largest_first(means.centers, means.weights)] if rules.renumber else means.centers
    # What an epoch measures is the cost after the one before.
    return Run(centers, len(costs), tuple(costs[1:]), stage=Stage.FINAL_PASS, converged=converged)


def finish(rows: Rows, run: Run, rules: Rules) -> Run:
    """The second read: measure the run's centers on all rows."""
    run = last(lloyd(rows, [run], rules))[0]
    if _wastes_centers(run.result):
        return last(lloyd(rows, [Run(run.centers)], rules))[0]
    return run


def _wastes_centers(clustering: Clustering) -> bool:
    """Whether a cluster is empty while rows lie off their centers, as when the sample held only repeats."""
    return clustering.cost > 0 and not clustering.totals.weights.all()


def _epoch(sample: Sample, means: RunningMeans, batch_size: int, metric: Metric) -> tuple[RunningMeans, float]:
    total, k = 0.0, len(means.centers)
    for low in range(0, len(sample), batch_size):
        some = slice(low, low + batch_size)
        with rows_of_sample(sample.values[some], sample.weights[some], sample.transform, k, threaded=True) as batch:
            means, cost = step(batch, means, metric)
        total += cost
    return means, total


def _search_rows(sample: Sample, k: int) -> Sample:
    return sample.head(
        max(min(_SEARCH_ROWS_A_CENTER * k, _MOST_SEARCH_ROWS), _LEAST_SEARCH_ROWS, _FEWEST_SEARCH_ROWS_A_CENTER * k)
    )
