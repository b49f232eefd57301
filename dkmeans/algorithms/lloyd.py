"""The one Lloyd loop. It advances a list of runs together, so that they share each read of the rows."""

import itertools
import math
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dkmeans.algorithms.clustering import Clustering, check_weight, squared_lengths
from dkmeans.algorithms.geometry import Metric
from dkmeans.algorithms.relocation import relocate
from dkmeans.engine import Rows, Transform

# Figures that agree this closely differ only by the order in which rows were added.
_ROUNDING = 1e-13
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

    @property
    def result(self) -> Clustering:
        assert self.latest is not None
        return self.latest


def lloyd(rows: Rows, runs: Sequence[Run], rules: Rules) -> Iterator[list[Run]]:
    """Yield the runs after each pass, until all are done."""
    state = {run.key: _storable(run, rows.transform) for run in runs}
    while going := {key: run.centers for key, run in state.items() if not run.done}:
        measured = rules.metric.measure(rows, going)
        earlier = {key: state[key].latest for key in measured}
        state |= {key: _record(state[key], clustering, rules) for key, clustering in measured.items()}
        moving = {key: clustering for key, clustering in measured.items() if not state[key].closing}
        relocated = {key: relocate(rows, clustering, rules.metric) for key, clustering in moving.items()}
        updated = rules.metric.update(rows, {key: clustering for key, (clustering, _) in relocated.items()})
        for key, centers in updated.items():
            moves = relocated[key][1]
            for label, point in moves.items():
                centers[label] = point
            centers = rows.transform.storable(centers)
            still = _stands_still(centers, measured[key], earlier[key])
            state[key] = _advance(state[key], centers, rules, still=still, relocated=bool(moves))
        yield list(state.values())


def last(states: Iterator[list[Run]]) -> list[Run]:
    return deque(states, maxlen=1)[0]


def best_of(runs: Sequence[Run]) -> Run:
    """The run with the lowest cost; the first of those that only rounding tells apart."""
    lowest = min(run.result.cost for run in runs)
    return next(run for run in runs if run.result.cost <= lowest * (1 + 1e-10))


def _storable(run: Run, transform: Transform) -> Run:
    centers = transform.storable(run.centers)
    return run if centers is run.centers else replace(run, centers=centers)


def _record(run: Run, clustering: Clustering, rules: Rules) -> Run:
    """Take note of what a pass measured for the run's centers."""
    history = run.history + (clustering.cost,) * (run.iterations - len(run.history))
    best = None
    if not rules.metric.descends:
        best = run.best if run.best and run.best.cost < clustering.cost * (1 - _ROUNDING) else clustering
    if run.closing and best and best is not clustering:  # Go back, and measure the best under its final numbers.
        return replace(run, centers=_numbered(best.centers, best, rules), history=history, best=None)
    if run.closing and _is_unsettled(run, clustering, rules):
        run = replace(run, closing=False, converged=False)
    variance = run.variance
    if variance is None:
        check_weight(clustering.totals.weights.sum(), clustering.totals.sizes.sum())
        weight = clustering.totals.weights.sum() * clustering.centers.shape[1]
        variance = clustering.total_squares / weight if rules.tol else 0.0
    return replace(run, history=history, latest=clustering, best=best, variance=variance, done=run.closing)


def _is_unsettled(run: Run, final: Clustering, rules: Rules) -> bool:
    """Whether new numbers broke ties another way, in a run that was to end only when no label changes."""
    if rules.tol or not (run.latest and run.converged and rules.metric.descends and run.iterations < rules.max_iter):
        return False
    return not np.array_equal(np.sort(final.totals.sizes), np.sort(run.latest.totals.sizes))


def _stands_still(centers: np.ndarray, now: Clustering, earlier: Clustering | None) -> bool:
    """Whether no label changed. Blocks may have forgotten theirs, so sizes and centers must tell."""
    if earlier and not np.array_equal(earlier.totals.sizes, now.totals.sizes):
        return False
    return bool((abs(centers - now.centers) <= _ROUNDING * abs(centers)).all())


def _advance(run: Run, centers: np.ndarray, rules: Rules, *, still: bool, relocated: bool) -> Run:
    """Move the run to its updated centers, and decide whether they are its last."""
    shifts, totals = squared_lengths(centers - run.centers), run.result.totals
    close = shifts.sum() <= rules.tol * (run.variance or 0)
    flat = rules.least_gain and (totals.weights * shifts).sum() < rules.least_gain * totals.squares.sum()
    converged = bool(still or close or flat or _is_lost(run, rules)) and not relocated
    if not converged and run.iterations + 1 < rules.max_iter:
        return replace(run, centers=centers, iterations=run.iterations + 1)
    final = _numbered(run.centers if still else centers, run.result, rules)
    closing = replace(run, centers=final, iterations=run.iterations + 1, closing=True, converged=converged)
    # If no label changed, the pass just made was the final assignment.
    return _record(closing, run.result, rules) if np.array_equal(final, run.centers) else closing


def _is_lost(run: Run, rules: Rules) -> bool:
    """Whether a run whose cost can rise is going in circles, or has long stayed above its best."""
    if run.best is None:
        return False
    if rules.tol and len(run.history) >= _PATIENCE and min(run.history[-_PATIENCE:]) > run.best.cost:
        return True
    return any(math.isclose(run.result.cost, cost, rel_tol=_ROUNDING) for cost in run.history[:-1])


def _numbered(centers: np.ndarray, clustering: Clustering, rules: Rules) -> np.ndarray:
    """Largest cluster first and ties by center, so that one clustering has one numbering."""
    if not rules.renumber:
        return centers
    return centers[largest_first(centers, clustering.totals.sizes)]


def largest_first(centers: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    # The last bits of a center depend on the chunking, and must not decide.
    coarse = centers.astype(np.float32) if np.abs(centers).max() < 1e38 else centers
    return np.lexsort((*centers.T[::-1], *coarse.T[::-1], -sizes))
