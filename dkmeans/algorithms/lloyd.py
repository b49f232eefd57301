"""The one Lloyd loop. It advances a list of runs together, so that they share each read of the rows."""

import itertools
import math
from collections import deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dkmeans.algorithms.assigning import Remembered, total_clusters
from dkmeans.algorithms.clustering import Clustering, check_weight
from dkmeans.algorithms.geometry import Metric
from dkmeans.algorithms.numbering import largest_first
from dkmeans.algorithms.relocation import relocate
from dkmeans.engine import Rows
from dkmeans.kernels.dense.points import writable
from dkmeans.kernels.iteration import mean_variance, movement
from dkmeans.kernels.matrices import are_equal, dense, replace_rows
from dkmeans.kernels.sparse.index import compressed
from dkmeans.kernels.update import NO_BIAS, ROUNDING, Stopping, has_converged

# Iterations that a run may wander without a new lowest cost. With many features it would seldom stop.
_PATIENCE = 20

_keys = itertools.count()


@dataclass(frozen=True)
class Rules:
    metric: Metric
    max_iter: int
    tol: float  # of the mean feature variance: a smaller total squared shift ends a run
    renumber: bool = False  # whether a run ends with its largest cluster first
    least_gain: float = 0  # of the squared error: a step that saves less ends a run too
    # For each k: stop before a step that would save less than this share of the squared error.
    least_payoffs: Mapping[int, float] = field(default_factory=dict)

    @property
    def stopping(self) -> Stopping:
        return Stopping(int(self.max_iter), float(self.tol), float(self.least_gain))


@dataclass(frozen=True)
class Run:
    centers: np.ndarray  # what the next pass measures
    iterations: int = 0
    history: tuple[float, ...] = ()  # the cost after each iteration, once measured
    closing: bool = False  # the next pass is the final assignment
    converged: bool = False
    done: bool = False
    latest: Clustering | None = None
    best: Clustering | None = None  # kept only where the cost can rise
    variance: float | None = None
    key: Hashable = field(default_factory=_keys.__next__)  # under which blocks remember its labels
    remembered: Remembered | None = None  # the last pass, if the next can go on from it

    @property
    def result(self) -> Clustering:
        assert self.latest is not None
        return self.latest

    def densified(self) -> Run:
        """While a run goes on, its centers may be sparse."""
        latest = self.latest and self.latest.densified()
        return replace(self, centers=latest.centers if latest and self.done else dense(self.centers), latest=latest)


def lloyd(rows: Rows, runs: Sequence[Run], rules: Rules) -> Iterator[list[Run]]:
    """Yield the runs after each pass, until all are done."""
    runs = [_ready(run, rows, rules.metric) for run in runs]
    while going := [run for run in runs if not run.done]:
        stepped = _iterate(rows, going, rules)
        runs = [stepped.get(run.key, run) for run in runs]
        del going, stepped  # The last centers and totals are freed before the next pass makes more.
        yield runs


def _iterate(rows: Rows, runs: list[Run], rules: Rules) -> dict[Hashable, Run]:
    """One iteration: assign the rows, give empty clusters a row each, and move the centers."""
    metric = rules.metric
    found = total_clusters(
        rows, {run.key: metric.prepare(run.centers) for run in runs}, {run.key: run.remembered for run in runs}
    )
    state, same_sizes = {}, {}
    for run in runs:
        totals, remembered = found[run.key]
        same_sizes[run.key] = not run.latest or np.array_equal(run.latest.totals.sizes, totals.sizes)
        state[run.key] = _record(replace(run, remembered=remembered), metric.clustering(run.centers, totals), rules)
    relocated = {key: relocate(rows, run.result, metric) for key, run in state.items() if not run.closing}
    updated = metric.update(rows, {key: clustering for key, (clustering, _) in relocated.items()})
    for key, (clustering, moves) in relocated.items():
        run, centers = state[key], updated.pop(key)
        if not _pays(run, centers, rules):
            if not moves:
                state[key] = _ended_in_place(run)
                continue
            centers[:] = run.centers  # Only the empty clusters move, which makes the next pass a cheap one.
        centers = rows.transform.storable(replace_rows(centers, moves), clustering.totals)
        state[key] = _advance(run, centers, rules, same_sizes=same_sizes[key], relocated=bool(moves))
    return {key: run.densified() if run.done else run for key, run in state.items()}


def last(states: Iterator[list[Run]]) -> list[Run]:
    return deque(states, maxlen=1)[0]


def best_of(runs: Sequence[Run]) -> Run:
    """The run with the lowest cost; the first of those that only rounding tells apart."""
    lowest = min(run.result.cost for run in runs)
    return next(run for run in runs if run.result.cost <= lowest * (1 + 1e-10))


def _ready(run: Run, rows: Rows, metric: Metric) -> Run:
    """The run with its centers in the form that the passes take."""
    centers = writable(rows.transform.storable(run.centers))
    if rows.suits_sparse_centers(len(centers)) and metric.bias is NO_BIAS and not run.done:
        centers = compressed(centers)
    return run if centers is run.centers else replace(run, centers=centers)


def _record(run: Run, clustering: Clustering, rules: Rules) -> Run:
    """Take note of what a pass measured for the run's centers."""
    history = run.history + (clustering.cost,) * (run.iterations - len(run.history))
    best = None
    if not rules.metric.descends:
        best = run.best if run.best and run.best.cost < clustering.cost * (1 - ROUNDING) else clustering
    if run.closing and best and best is not clustering:  # Go back, and measure the best under its final numbers.
        return replace(run, centers=_numbered(best.centers, best, rules), history=history, best=None)
    if run.closing and _is_unsettled(run, clustering, rules):
        run = replace(run, closing=False, converged=False)
    variance = run.variance
    if variance is None:
        totals = clustering.totals
        check_weight(totals.weights.sum(), totals.sizes.sum())
        variance = mean_variance(clustering.centers, totals) if rules.tol else 0.0
    return replace(run, history=history, latest=clustering, best=best, variance=variance, done=run.closing)


def _is_unsettled(run: Run, final: Clustering, rules: Rules) -> bool:
    """Whether new numbers broke ties another way, in a run that was to end only when no label changes."""
    if rules.tol or not (run.latest and run.converged and rules.metric.descends and run.iterations < rules.max_iter):
        return False
    return not np.array_equal(np.sort(final.totals.sizes), np.sort(run.latest.totals.sizes))


def _pays(run: Run, centers: np.ndarray, rules: Rules) -> bool:
    """Whether the step to `centers` saves enough to be worth the pass that must follow it."""
    least, totals = rules.least_payoffs.get(run.centers.shape[0]), run.result.totals
    return not least or movement(run.centers, centers, totals)[1] >= least * totals.squares.sum()


def _ended_in_place(run: Run) -> Run:
    """Let the pass just made be the final assignment. New numbers could break ties another way, so the old stay."""
    history = (*run.history, run.result.cost)
    return replace(run, iterations=run.iterations + 1, history=history, closing=True, converged=True, done=True)


def _advance(run: Run, centers: np.ndarray, rules: Rules, *, same_sizes: bool, relocated: bool) -> Run:
    """Move the run to its updated centers, and decide whether they are its last."""
    totals = run.result.totals
    shift, gain, moved = movement(run.centers, centers, totals)
    # Streamed blocks keep no labels, so sizes and centers must tell that none changed.
    still = same_sizes and not moved
    close = has_converged(shift, gain, totals.squares.sum(), run.variance or 0.0, rules.stopping)
    converged = (still or close or _has_stalled(run, rules)) and not relocated
    if not converged and run.iterations + 1 < rules.max_iter:
        return replace(run, centers=centers, iterations=run.iterations + 1)
    final = _numbered(run.centers if still else centers, run.result, rules)
    closing = replace(run, centers=final, iterations=run.iterations + 1, closing=True, converged=converged)
    # If no label changed, the pass just made was the final assignment.
    return _record(closing, run.result, rules) if are_equal(final, run.centers) else closing


def _has_stalled(run: Run, rules: Rules) -> bool:
    """Whether a run whose cost can rise is going in circles, or has long stayed above its best."""
    if run.best is None:
        return False
    if rules.tol and len(run.history) >= _PATIENCE and min(run.history[-_PATIENCE:]) > run.best.cost:
        return True
    return any(math.isclose(run.result.cost, cost, rel_tol=ROUNDING) for cost in run.history[:-1])


def _numbered(centers: np.ndarray, clustering: Clustering, rules: Rules) -> np.ndarray:
    """Largest cluster first and ties by center, so that one clustering has one numbering."""
    if not rules.renumber:
        return centers
    return centers[largest_first(dense(centers), clustering.totals.sizes)]
