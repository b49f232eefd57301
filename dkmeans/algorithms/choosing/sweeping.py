"""Starting centers for a range of k, which learn from each other.

A curve is only as smooth as its worst optimum. But what one k's search misses, its neighbours have often
found: the next larger k with two clusters joined, or the next smaller with one split.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dkmeans.algorithms import seeding
from dkmeans.algorithms.choosing.merging import merge
from dkmeans.algorithms.descent import descend
from dkmeans.algorithms.geometry import Metric
from dkmeans.algorithms.lloyd import Run, best_of
from dkmeans.algorithms.sampling import Sample, new_seed
from dkmeans.algorithms.seeding import starts
from dkmeans.algorithms.seeding.plusplus import PlusPlus
from dkmeans.algorithms.seeding.search import Search
from dkmeans.algorithms.seeding.starts import Start
from dkmeans.engine import Rows

# Rows that judge between rival starts: enough to tell costs apart that differ by a thousandth.
_JUDGING_ROWS = 1 << 17
# Values of k that get a search of their own. The others merge down from those: a little worse, and far quicker.
_MAX_SEARCHES = 24
# On so few rows a search is mostly Python's time, so only the largest k gets one.
_FEW_ROWS = 500
# Rival starts of each kind in a round, and rounds. Each lowers the odds of a poor optimum, and takes time.
_MERGES, _SPLITS, _FRESH, _ROUNDS = 3, 2, 1, 2
# Rows tried for each center that a split adds.
_TRIALS = 4
# On n rows, a rival stays in the race while it trails by less than this over the root of n.
_MARGIN, _FINALISTS = 0.6, 2
# A smaller share of the cost is not worth another iteration, and does not tell two optima apart.
_LEAST_GAIN = 4e-6


@dataclass(frozen=True)
class _Contest:
    """One attempt to improve on the centers of one k."""

    start: Start
    current: np.ndarray  # the best centers so far
    neighbours: list[np.ndarray]  # those of the next smaller and the next larger k


def searched(rows: Rows, ks: Sequence[int], metric: Metric, rng: np.random.Generator) -> list[np.ndarray]:
    """Starting centers for each of the ascending `ks`: from its own search, or by merging those of a larger k."""
    sample, tasks = _prepare(rows, ks, metric, rng)
    judges = sample.head(max(_JUDGING_ROWS, tasks[-1].search_size))
    if rows.suits_sparse_centers(ks[-1]):  # Merging so many features would take longer than a search.
        return rows.parallel(starts.search, sample, tasks)
    own = _worth_a_search(ks, len(sample))
    found = dict(zip(own, _search(rows, judges, [tasks[n] for n in own], rng), strict=True))
    gaps = [range(low + 1, high) for low, high in itertools.pairwise([-1, *own]) if high > low + 1]
    chains = rows.parallel(_merge_down, judges, [(tasks[gap.start : gap.stop], found[gap.stop]) for gap in gaps])
    found.update(zip(itertools.chain(*gaps), itertools.chain(*chains), strict=True))
    return _polished(rows, sample, tasks, [found[n] for n in range(len(ks))])


def _worth_a_search(ks: Sequence[int], n_rows: int) -> list[int]:
    """The places in `ks` that get a search: the largest, and others spread evenly on a logarithmic scale."""
    distinct = np.unique(ks)
    count = 1 if n_rows <= _FEW_ROWS else _MAX_SEARCHES
    if len(distinct) > count:
        distinct = distinct[distinct.searchsorted(np.geomspace(ks[-1], ks[0], count).round())]
    return np.flatnonzero(np.isin(ks, distinct)).tolist()


def _search(rows: Rows, judges: Sample, tasks: list[Start], rng: np.random.Generator) -> list[np.ndarray]:
    """For each task, the best of its own search and of starts made from its neighbours' centers."""
    found, ks = rows.parallel(starts.search, judges, tasks), [task.k for task in tasks]
    for _ in range(0 if len(judges) <= _FEW_ROWS or starts.is_thin(judges, ks[-1]) else _ROUNDS):
        by_k = dict(zip(ks, found, strict=True))
        order, contests = sorted(by_k), []
        for task, current in zip(tasks, found, strict=True):
            place = order.index(task.k)
            beside = [by_k[k] for k in order[max(place - 1, 0) : place + 2] if k != task.k]
            contests.append(_Contest(replace(task, seed=new_seed(rng)), current, beside))
        found = rows.parallel(_challenge, judges, contests)
    return found


def _polished(rows: Rows, sample: Sample, tasks: list[Start], found: list[np.ndarray]) -> list[np.ndarray]:
    """The centers after Lloyd on the whole sample, which spares passes over all rows."""
    if len(sample) <= _FEW_ROWS:
        return found
    return rows.parallel(starts.polish, sample, list(zip(tasks, found, strict=True)))


def merged(
    rows: Rows, centers: np.ndarray, ks: Sequence[int], metric: Metric, rng: np.random.Generator
) -> list[np.ndarray]:
    """For each of the ascending `ks`, what is left of `centers` after merging and refitting on a sample."""
    sample, tasks = _prepare(rows, [*ks, len(centers)], metric, rng)
    alone = [replace(task, threaded=True) for task in tasks[:-1]]
    (chain,) = rows.parallel(_merge_down, sample.head(tasks[-1].search_size), [(alone, centers)])
    return _polished(rows, sample, tasks[:-1], chain)


def split(
    rows: Rows, wanted: Sequence[tuple[np.ndarray, int]], metric: Metric, rng: np.random.Generator
) -> list[np.ndarray]:
    """For each set of centers and larger k, those very centers and new ones where they cost the most."""
    most = max(k for _, k in wanted)
    sample = seeding.plain_sample(rows, seeding.search_size(rows, most), most, rng)
    return [_split(PlusPlus(sample, metric, rng, _TRIALS), centers, k) for centers, k in wanted]


def _prepare(rows: Rows, ks: Sequence[int], metric: Metric, rng: np.random.Generator) -> tuple[Sample, list[Start]]:
    sample = seeding.weighted_candidates(rows, max(ks), metric, rng, least=_JUDGING_ROWS)
    return sample, [replace(task, least_gain=_LEAST_GAIN) for task in seeding.start_tasks(rows, ks, metric, rng)]


def _split(plusplus: PlusPlus, centers: np.ndarray, k: int) -> np.ndarray:
    reduced = plusplus.sample.kernel.rank(plusplus.metric.prepare(centers), 1)[1][:, 0]
    return plusplus.extend(centers, reduced, k - len(centers))


def _merge_down(sample: Sample, task: tuple[list[Start], np.ndarray]) -> list[np.ndarray]:
    """Task: centers for each of the ascending starts, by merging those of the next larger and refitting."""
    (ascending, centers), found = task, []
    metric, head = ascending[0].metric, sample.head(ascending[-1].search_size)
    n_rivals = _MERGES if len(sample) <= _FEW_ROWS else 1
    with head.rows(len(centers), threaded=ascending[0].threaded) as rows:
        search = Search(head, rows, metric, np.random.default_rng(ascending[0].seed))
        clustering = metric.measure_one(rows, centers)
        for start in reversed(ascending):
            rivals = [metric.project(merge(clustering, start.k, skip)) for skip in range(n_rivals)]
            best = best_of(descend(rows, rivals, start.rules(metric))).centers if n_rivals > 1 else rivals[0]
            clustering = search.settle(best)
            found.append(clustering.centers)
    return found[::-1]


def _challenge(sample: Sample, contest: _Contest) -> np.ndarray:
    """Task: race rival starts on more and more of the sample, and the last few against the current centers."""
    start, head = contest.start, sample.head(contest.start.search_size)
    rivals = _rivals(head, contest)
    while True:
        entered = [contest.current, *rivals] if head is sample else rivals
        with head.rows(start.k, threaded=start.threaded) as rows:
            runs = descend(rows, entered, start.rules(start.metric))
        rivals = _leaders(runs, _MARGIN / math.sqrt(len(head)))
        if head is sample:
            return rivals[0]
        head = sample.head(len(head) * starts.GROWTH)


def _rivals(sample: Sample, contest: _Contest) -> list[np.ndarray]:
    k, metric = contest.start.k, contest.start.metric
    plusplus = PlusPlus(sample, metric, np.random.default_rng(contest.start.seed), _TRIALS)
    rivals = [plusplus.start(k) for _ in range(_FRESH)]
    for centers in contest.neighbours:
        if len(centers) < k:
            rivals += [_split(plusplus, centers, k) for _ in range(_SPLITS)]
        else:
            with sample.rows(len(centers), threaded=False) as rows:
                larger = metric.measure_one(rows, centers)
            rivals += [metric.project(merge(larger, k, skip)) for skip in range(_MERGES)]
    return rivals


def _leaders(runs: list[Run], margin: float) -> list[np.ndarray]:
    """The centers of the best few optima, each once."""
    best, *others = sorted((run.result for run in runs), key=lambda clustering: clustering.cost)
    leaders = [best]
    for other in others:
        if leaders[-1].cost * (1 + _LEAST_GAIN) < other.cost < best.cost * (1 + margin):
            leaders.append(other)
    return [leader.centers for leader in leaders[:_FINALISTS]]
