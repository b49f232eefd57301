"""Starting centers, from a few passes over the rows however many runs need them.

Few centers come from a local search on a sample that the calling process holds (`search`), corrected by a further
pass. Many are grown by splitting, on a large sample that stays on the workers (`growth`). Either leaves Lloyd on
all rows little to do.
"""

from collections.abc import Callable, Sequence

import numpy as np

from dkmeans.algorithms.geometry import Metric
from dkmeans.algorithms.sampling import Sample, new_seed
from dkmeans.algorithms.seeding import growth, starts
from dkmeans.algorithms.seeding.samples import (
    SAMPLE_BYTES,
    plain_sample,
    sample_limit,
    search_size,
    weighted_candidates,
)
from dkmeans.engine import Rows
from dkmeans.kernels.hashes import row_hashes

Seeding = Callable[[Rows, Sequence[int], Metric, np.random.Generator], list[np.ndarray]]

# Centers are grown from this many on, if a pass of the search would take this many multiply-adds.
_LEAST_GROWN, _LEAST_GROWN_WORK = 64, 3e8
# What measuring a row against a center costs beside its features, in features.
_PAIR_OVERHEAD = 16
# An iteration from grown centers must save `tol` of the cost for every so many values of theirs, up to this many `tol`.
_PAYOFF_VALUES, _MAX_PAYOFF = 8192, 100
# With fewer rows a center, a sample is too thin for the search under any metric.
_SEARCHABLE_ROWS_A_CENTER = 32
# With fewer rows a center, the sample's error changes as fast as the centers do, and cannot be corrected.
_CORRECTION_ROWS_A_CENTER = 1024
# A correction that goes on for longer has strayed from where the error was measured, and is made again.
_TRUSTED_ITERATIONS = 20
_MAX_CORRECTIONS = 6


def should_grow(rows: Rows, k: int, metric: Metric) -> bool:
    """Whether `k` centers are grown, and not searched for. Only dense rows without gaps can grow them."""
    if k < _LEAST_GROWN or rows.n_entries is not None or rows.transform.has_gaps:
        return False
    if sample_limit(rows, k) < min(_SEARCHABLE_ROWS_A_CENTER * k, rows.size):
        return True  # Under another norm the grown centers are a worse start, but better than a thin sample's.
    work = min(rows.size, search_size(rows, k)) * k * (rows.n_features + _PAIR_OVERHEAD)
    return metric.correctable and work >= _LEAST_GROWN_WORK


def least_payoffs(rows: Rows, ks: Sequence[int], metric: Metric, tol: float) -> dict[int, float]:
    """For each k that is grown, the share of the cost that an iteration over all rows must save to be worth it."""
    large = [k for k in ks if metric.correctable and should_grow(rows, k, metric)]
    return {k: tol * min(k * (rows.n_features + _PAIR_OVERHEAD) / _PAYOFF_VALUES, _MAX_PAYOFF) for k in large}


def initial_centers(
    rows: Rows, ks: Sequence[int], metric: Metric, rng: np.random.Generator, search: Seeding | None = None
) -> list[np.ndarray]:
    """Centers for each k: grown where it is large, and else from a search on a sample, which the caller may give."""
    large = [n for n, k in enumerate(ks) if should_grow(rows, k, metric)]
    grown = growth.grown(rows, [ks[n] for n in large], metric, rng) if large else []
    found = {n: centers for n, centers in zip(large, grown, strict=True) if centers is not None}
    if rest := [n for n in range(len(ks)) if n not in found]:
        found.update(zip(rest, (search or _search_sample)(rows, [ks[n] for n in rest], metric, rng), strict=True))
    return [found[n] for n in range(len(ks))]


def random_rows(rows: Rows, ks: Sequence[int], rng: np.random.Generator) -> list[np.ndarray]:
    """For each k, that many rows drawn by weight, different in value as far as the sample allows."""
    affordable = max(SAMPLE_BYTES // rows.row_bytes, max(ks) + max(ks) // 4)
    sample = plain_sample(rows, min(4 * sum(ks) + 1024, affordable), max(ks), rng)
    return [distinct_rows(sample, k, rng) for k in ks]


def distinct_rows(sample: Sample, k: int, rng: np.random.Generator) -> np.ndarray:
    hashes = row_hashes(sample.values, np.zeros(len(sample), np.int64), seed=0)
    order = np.argsort(rng.exponential(size=len(sample)) / sample.weights)
    repeated = np.ones(len(order), bool)
    repeated[np.unique(hashes[order], return_index=True)[1]] = False
    return sample.kernel.take(np.resize(order[np.argsort(repeated, kind="stable")], k))


def _search_sample(rows: Rows, ks: Sequence[int], metric: Metric, rng: np.random.Generator) -> list[np.ndarray]:
    """For each k, the centers that a search on the shared sample ends with."""
    sample, tasks = weighted_candidates(rows, max(ks), metric, rng), start_tasks(rows, ks, metric, rng)
    found = dict(enumerate(rows.parallel(starts.search, sample, tasks)))
    correctable = metric.correctable and len(sample) >= _CORRECTION_ROWS_A_CENTER * max(ks)
    unsettled = list(found) if correctable and not (sample.complete or rows.transform.has_gaps) else []
    for _ in range(_MAX_CORRECTIONS):
        if not unsettled:
            break
        measured = metric.measure(rows, {n: found[n] for n in unsettled})
        runs = rows.parallel(starts.correct, sample, [(tasks[n], measured[n]) for n in unsettled])
        found |= {n: run.centers for n, run in zip(unsettled, runs, strict=True)}
        unsettled = [n for n, run in zip(unsettled, runs, strict=True) if run.iterations > _TRUSTED_ITERATIONS]
    return list(found.values())


def start_tasks(rows: Rows, ks: Sequence[int], metric: Metric, rng: np.random.Generator) -> list[starts.Start]:
    return [starts.Start(k, metric, new_seed(rng), search_size(rows, k), rows.size, len(ks) == 1) for k in ks]
