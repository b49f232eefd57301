"""`KMeans`."""

import functools
import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from dkmeans.algorithms import seeding
from dkmeans.algorithms.clustering import check_enough_rows
from dkmeans.algorithms.lloyd import Rules, Run, best_of, last, lloyd
from dkmeans.algorithms.updating import Anchored
from dkmeans.data import Data
from dkmeans.engine import Rows
from dkmeans.estimators.base import Updatable
from dkmeans.estimators.checkpoint import Checkpoint
from dkmeans.model import fitting
from dkmeans.model.parameters import RandomState, generator, given_centers
from dkmeans.model.record import Fit, Model


@dataclass(frozen=True)
class Iteration:
    """What `callback` is given. Of several runs, it describes the one that leads."""

    iteration: int
    centers: np.ndarray  # after this iteration, in the input's units
    inertia: float  # of those centers


class KMeans(Updatable):
    """Exact k-means, in or out of memory.

    Parameters
    ----------
    n_clusters : int, default 8
    metric : {"euclidean", "manhattan", "chebyshev", "cosine"}, default "euclidean"
        Manhattan centers are medians; cosine centers have length one, in the units of the distances.
    init : {"k-means||", "k-means++", "random"} or array, default "k-means||"
        The first two name the same: oversampling, greedy k-means++ and a local search; at large k, centers
        grown by splitting and then pruned. "random" draws distinct rows.
        From those or from an array the iterations are plain Lloyd's.
    n_init : int or "auto", default "auto"
        Independent runs, which share each pass; the best is kept. "auto" is one, or ten for "random".
        From an array there is one run.
    max_iter : int, default 300
        Iterations over all rows, at most.
    tol : float, default 1e-4
        A run ends when its centers' total squared shift is at most `tol` times the mean feature variance.
        With 0 it ends when no label changes. After the default seeding at large k, it also ends when the next
        step would save too small a share of the inertia to pay for its pass: `tol` for every 8,192 values of
        the centers, and at most 100 `tol`. That step is not taken.
    standardize : bool, default False
        Measure distances with each feature at mean 0 and variance 1.
    missing : {"auto", "drop", "partial"}, default "auto"
        "drop" leaves out a row that lacks any feature. "partial", for `KMeans` and the Euclidean metric, takes
        distances and means over the features that each row has. "auto" is "drop", but an error if most rows with
        any data would go, or if a plain array holds NaN. A feature that no row has is set aside.
    feature_weight : array, mapping by name or DataArray, optional
        Multiplies each feature's term in the distance, after `standardize`.
    memory_limit : int or str, default "auto"
        Bytes, or a size such as "2GB", that one process may spend on blocks and per-row state. It changes
        the speed and never the result. "auto" is about a third of the process's memory.
    checkpoint : str or path-like, optional
        A local path that keeps the state of `fit`. The same call goes on from there, to the result that
        it would have had undisturbed. The state of other data or parameters is refused.
    callback : callable, optional
        Called after each iteration with a record that has `iteration`, `centers` and `inertia`.
    verbose : bool or "auto", default "auto"
        Show progress; with "auto", only in a terminal or notebook and after a second.
    random_state : int, RandomState or Generator, optional
        One seed gives one result, under any chunking, scheduler or memory limit.

    Attributes
    ----------
    cluster_centers_ : float64 array of shape (n_clusters, n_features)
        In the input's units, and NaN for a feature that no row has. Largest cluster first, by the sizes before the
        final assignment (at large k, by the seeding's estimate), unless `init` is an array.
    labels_ : int32 array
        In the input's shape less the feature axis, lazy if the input is; -1 for a missing row.
    inertia_ : float
        The weighted sum of distances to the nearest center, squared for "euclidean".
    cluster_sizes_ : int64 array of shape (n_clusters,)
    running_weights_ : float64 array of shape (n_clusters,)
        The weight of all the rows that each cluster has been given, which `partial_fit` goes on from.
    training_distance_ : float
        The mean distance of a row from its center; for "euclidean", the root of the mean square.
    n_iter_ : int
    converged_ : bool
        True if `tol` ended the run, False if `max_iter` did. Only with `tol=0` does it mean a fixed point.
    inertia_history_ : float64 array of shape (n_iter_,)
        The inertia after each iteration.
    n_passes_ : int
        Passes that this call made over all rows, seeding included.
    n_missing_ : int
        Rows that were left out.
    mean_, scale_ : float64 arrays of shape (n_features,), or None without `standardize`
    feature_factors_ : float64 array of shape (n_features,)
        Only with `feature_weight`: what each feature is multiplied by, which is the root of its weight if
        distances are squared.
    n_features_in_ : int
    feature_names_in_ : array of str
        Only if the features have names.
    feature_keys_ : array of str
        Only if the features have numbers or descriptions instead, by which `predict` puts them in order.

    Examples
    --------
    >>> model = KMeans(n_clusters=2, random_state=0).fit([[0.0], [1.0], [10.0], [11.0]])
    >>> model.cluster_centers_.ravel().tolist(), model.inertia_
    ([0.5, 10.5], 1.0)
    >>> model.predict([[3.0], [9.0]])
    array([0, 1], dtype=int32)
    """

    _allows_partial_rows = True

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str = "euclidean",
        init: str | ArrayLike = "k-means||",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        standardize: bool = False,
        missing: str = "auto",
        feature_weight: object = None,
        memory_limit: int | str = "auto",
        checkpoint: str | os.PathLike[str] | None = None,
        callback: Callable[[Iteration], object] | None = None,
        verbose: bool | str = "auto",
        random_state: RandomState = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.standardize = standardize
        self.missing = missing
        self.feature_weight = feature_weight
        self.memory_limit = memory_limit
        self.checkpoint = checkpoint
        self.callback = callback
        self.verbose = verbose
        self.random_state = random_state

    def _prepare_fit(self, data: Data) -> Callable[[Rows], Fit]:
        given = given_centers(self.init, self.n_clusters, data)
        if given is not None and self.n_init not in ("auto", 1):
            message = f"Runs from the same centers are the same, so one is made, not n_init={self.n_init}."
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        checkpoint = None if self.checkpoint is None else Checkpoint(self.checkpoint, self.get_params(), data)
        return functools.partial(self._cluster, data, given, checkpoint)

    def _cluster(self, data: Data, given: np.ndarray | None, checkpoint: Checkpoint | None, rows: Rows) -> Fit:
        rows, stored = checkpoint.resume(rows) if checkpoint else (rows, None)
        states = self._iterate(rows, stored or self._new_runs(rows, given), self._rules(rows))
        run = best_of(checkpoint.store_progress(rows, states) if checkpoint else last(states))
        check_enough_rows(run.result.totals.sizes.sum(), self.n_clusters)
        return fitting.summarize(data, rows, run, self.settings().metric)

    def _update(self, model: Model, rows: Rows) -> tuple[Run, np.ndarray]:
        anchored = Anchored(model.metric, model.points, self.running_weights_)
        (run,) = last(self._iterate(rows, [Run(model.points)], Rules(anchored, self.max_iter, self.tol)))
        result = model.metric.measure_one(rows, run.result.centers)
        run = replace(run, latest=result, history=(*run.history[:-1], result.cost))
        return run, self.running_weights_ + result.totals.weights

    def _centers_per_pass(self) -> int:
        return self.n_clusters * fitting.count_runs(self.init, self.n_init)

    def _new_runs(self, rows: Rows, given: np.ndarray | None) -> list[Run]:
        """Each run at its starting centers."""
        metric = self.settings().metric
        if given is not None:
            return [Run(fitting.given_start(given, rows, metric))]
        ks = [self.n_clusters] * fitting.count_runs(self.init, self.n_init)
        starts = fitting.seed(rows, ks, str(self.init), metric, generator(self.random_state))
        return [Run(centers) for centers in starts]

    def _rules(self, rows: Rows) -> Rules:
        metric, is_given = self.settings().metric, not isinstance(self.init, str)
        default_seeding = not is_given and self.init != "random"
        payoffs = seeding.least_payoffs(rows, [self.n_clusters], metric, self.tol) if default_seeding else {}
        return Rules(metric, self.max_iter, self.tol, renumber=not is_given, least_payoffs=payoffs)

    def _iterate(self, rows: Rows, runs: list[Run], rules: Rules) -> Iterator[list[Run]]:
        """Yield the runs as they start and after each pass of Lloyd's loop. The callback hears of each iteration."""
        reported = max(len(run.history) for run in runs)
        yield runs
        states = lloyd(rows, runs, rules)
        del runs  # Or the starting centers would be held to the end.
        for state in states:
            yield state
            while self.callback and reported < max(len(run.history) for run in state):
                reported += 1
                leader = best_of(state).result.densified()
                self.callback(Iteration(reported, rows.transform.to_input(leader.centers).copy(), leader.cost))
