"""The one Lloyd loop. It advances a list of runs together, so that they share each read of the rows."""

import enum
import itertools
import math
from collections import deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dkmeans.algorithms.assigning import RememberedPass, total_clusters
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

# Where the cost can rise, a run ends after this many iterations without a new lowest cost. With many features,
# its centers would seldom stop moving by themselves.
_MAX_ITERATIONS_ABOVE_BEST = 20

_keys = itertools.count()


@dataclass(frozen=True)
class Rules:
    """How a run iterates, and when it stops."""

    metric: Metric
    max_iter: int
    tol: float  # a run ends when its centers' total squared shift is at most this times the mean feature variance
    renumber: bool = False  # whether a run ends with its largest cluster first
    least_gain: float = 0  # it also ends after a step that saves less than this share of the squared error
    # For each k: stop before a step that would save less than this share of the squared error.
    least_payoffs: Mapping[int, float] = field(default_factory=dict)

    @property
    def stopping(self) -> Stopping:
        return Stopping(int(self.max_iter), float(self.tol), float(self.least_gain))


class Stage(enum.Enum):
    """What a run still needs. Its cost and sizes must be those of its last centers, which may take one more pass."""

    ITERATING = enum.auto()  # the next pass assigns the rows, and the centers then move
    FINAL_PASS = enum.auto()  # the centers have stopped moving, and the next pass only measures them
    DONE = enum.auto()  # the last centers have been measured


@dataclass(frozen=True)
class Run:
    """The state of one k-means run between two passes."""

    centers: np.ndarray  # what the next pass measures
    iterations: int = 0
    history: tuple[float, ...] = ()  # the cost after each iteration, once measured
    stage: Stage = Stage.ITERATING
    converged: bool = False  # whether it was stopped by something other than `max_iter`
    latest: Clustering | None = None  # what the last pass measured
    best: Clustering | None = None  # the pass with the lowest cost; kept only where the cost can rise
    variance: float | None = None  # the mean feature variance, which `tol` multiplies; known after the first pass
    key: Hashable = field(default_factory=_keys.__next__)  # under which blocks remember its labels
    remembered: RememberedPass | None = None  # the last pass, if the next can go on from it

    @property
    def done(self) -> bool:
        return self.stage is Stage.DONE

    @property
    def result(self) -> Clustering:
        """`latest`, of a run that has made a pass."""
        assert self.latest is not None
        return self.latest

    def densified(self) -> Run:
        """The run with dense arrays. While it goes on, its centers and sums may be sparse."""
        latest = self.latest and self.latest.densified()
        return replace(self, centers=latest.centers if latest and self.done else dense(self.centers), latest=latest)


def lloyd(rows: Rows, runs: Sequence[Run], rules: Rules) -> Iterator[list[Run]]:
    """Yield the runs after each pass, until all are done."""
    runs = [_with_working_centers(run, rows, rules.metric) for run in runs]
    while active := [run for run in runs if not run.done]:
        stepped = _iterate(rows, active, rules)
        runs = [stepped.get(run.key, run) for run in runs]
        del active, stepped  # The last centers and totals are freed before the next pass makes more.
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
        state[run.key] = _record_pass(
            replace(run, remembered=remembered), metric.clustering(run.centers, totals), rules
        )
    relocated = {key: relocate(rows, run.result, metric) for key, run in state.items() if run.stage is Stage.ITERATING}
    updated = metric.update(rows, {key: clustering for key, (clustering, _) in relocated.items()})
    for key, (clustering, moves) in relocated.items():
        run, centers = state[key], updated.pop(key)
        if not _is_worth_a_pass(run, centers, rules):
            if not moves:
                state[key] = _end_without_moving(run)
                continue
            centers[:] = run.centers  # Only the empty clusters move, which makes the next pass a cheap one.
        centers = rows.transform.round_tripped(replace_rows(centers, moves), clustering.totals)
        state[key] = _advance(run, centers, rules, same_sizes=same_sizes[key], relocated=bool(moves))
    return {key: run.densified() if run.done else run for key, run in state.items()}


def last(states: Iterator[list[Run]]) -> list[Run]:
    """Run `lloyd` to its end, and give the finished runs."""
    return deque(states, maxlen=1)[0]


def best_of(runs: Sequence[Run]) -> Run:
    """The run with the lowest cost; the first of those that only rounding tells apart."""
    lowest = min(run.result.cost for run in runs)
    return next(run for run in runs if run.result.cost <= lowest * (1 + 1e-10))


def _with_working_centers(run: Run, rows: Rows, metric: Metric) -> Run:
    """The run with its centers as the passes take them: rounded, writable, and sparse where that is faster."""
    centers = writable(rows.transform.round_tripped(run.centers))
    if rows.suits_sparse_centers(len(centers)) and metric.bias is NO_BIAS and not run.done:
        centers = compressed(centers)
    return run if centers is run.centers else replace(run, centers=centers)


def _record_pass(run: Run, clustering: Clustering, rules: Rules) -> Run:
    """Take note of what a pass measured for the run's centers. After its final pass, a run is normally done."""
    is_final = run.stage is Stage.FINAL_PASS
    history = run.history + (clustering.cost,) * (run.iterations - len(run.history))
    best = None
    if not rules.metric.descends:
        best = run.best if run.best and run.best.cost < clustering.cost * (1 - ROUNDING) else clustering
    if is_final and best and best is not clustering:  # Earlier centers were better: make another final pass for those.
        return replace(run, centers=_renumbered(best.centers, best, rules), history=history, best=None)
    if is_final and _renumbering_moved_rows(run, clustering, rules):
        run = replace(run, stage=Stage.ITERATING, converged=False)
    elif is_final:
        run = replace(run, stage=Stage.DONE)
    variance = run.variance
    if variance is None:
        totals = clustering.totals
        check_weight(totals.weights.sum(), totals.sizes.sum())
        variance = mean_variance(clustering.centers, totals) if rules.tol else 0.0
    return replace(run, history=history, latest=clustering, best=best, variance=variance)


def _renumbering_moved_rows(run: Run, final: Clustering, rules: Rules) -> bool:
    """Whether renumbering the clusters sent tied rows elsewhere, in a run that must go on until no label changes."""
    if rules.tol or not (run.latest and run.converged and rules.metric.descends and run.iterations < rules.max_iter):
        return False
    return not np.array_equal(np.sort(final.totals.sizes), np.sort(run.latest.totals.sizes))


def _is_worth_a_pass(run: Run, centers: np.ndarray, rules: Rules) -> bool:
    """Whether the step to `centers` saves enough to be worth the pass that must follow it."""
    least, totals = rules.least_payoffs.get(run.centers.shape[0]), run.result.totals
    return not least or movement(run.centers, centers, totals)[1] >= least * totals.squares.sum()


def _end_without_moving(run: Run) -> Run:
    """Let the pass just made be the final one. The clusters are not renumbered, as that could move tied rows."""
    history = (*run.history, run.result.cost)
    return replace(run, iterations=run.iterations + 1, history=history, stage=Stage.DONE, converged=True)


def _advance(run: Run, centers: np.ndarray, rules: Rules, *, same_sizes: bool, relocated: bool) -> Run:
    """Move the run to its updated centers, and decide whether they are its last."""
    totals = run.result.totals
    shift, gain, moved = movement(run.centers, centers, totals)
    # Streamed blocks keep no labels, so sizes and centers must tell that none changed.
    unchanged = same_sizes and not moved
    within_tol = has_converged(shift, gain, totals.squares.sum(), run.variance or 0.0, rules.stopping)
    converged = (unchanged or within_tol or _has_stalled(run, rules)) and not relocated
    if not converged and run.iterations + 1 < rules.max_iter:
        return replace(run, centers=centers, iterations=run.iterations + 1)
    final = _renumbered(run.centers if unchanged else centers, run.result, rules)
    stopped = replace(run, centers=final, iterations=run.iterations + 1, stage=Stage.FINAL_PASS, converged=converged)
    # If the pass just made measured these very centers, it serves as the final pass.
    return _record_pass(stopped, run.result, rules) if are_equal(final, run.centers) else stopped


def _has_stalled(run: Run, rules: Rules) -> bool:
    """Whether a run whose cost can rise is going in circles, or has long stayed above its best."""
    if run.best is None:
        return False
    recent = run.history[-_MAX_ITERATIONS_ABOVE_BEST:]
    if rules.tol and len(recent) == _MAX_ITERATIONS_ABOVE_BEST and min(recent) > run.best.cost:
        return True
    return any(math.isclose(run.result.cost, cost, rel_tol=ROUNDING) for cost in run.history[:-1])


def _renumbered(centers: np.ndarray, clustering: Clustering, rules: Rules) -> np.ndarray:
    """Largest cluster first and ties by center, so that one clustering has one numbering."""
    if not rules.renumber:
        return centers
    return centers[largest_first(dense(centers), clustering.totals.sizes)]
