"""`elbow`: a fit for every k, on shared passes."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dkmeans.algorithms.choosing import sweeping
from dkmeans.algorithms.clustering import Clustering
from dkmeans.algorithms.geometry import Metric
from dkmeans.algorithms.lloyd import Rules, Run, best_of, last, lloyd
from dkmeans.data import open_like
from dkmeans.engine import Rows
from dkmeans.errors import Parameter, ParameterError
from dkmeans.estimators import KMeans
from dkmeans.model import fitting
from dkmeans.model.parameters import check_parameters, check_size, generator, is_count
from dkmeans.model.record import Fit
from dkmeans.selection.choice import bend
from dkmeans.selection.scoring import Scores, score
from dkmeans.selection.sweep import Sweep

# Every pass measures every k, so the work grows with the square of a range's length.
MAX_SWEEP_LENGTH = 1000
# Past the true k, centers circle inside a cluster for dozens of passes and gain next to nothing. So a run
# also ends with a step that saves less than this times `tol` of its squared error.
_GAIN_OF_TOL = 0.2

_REFUSED = {
    "n_clusters": "give the numbers of clusters as k",
    "callback": "it follows one fit, and a sweep is many",
    "checkpoint": "it holds one fit, and a sweep is many",
}


def elbow(
    X: object,
    k: Iterable[int] = range(2, 11),
    *,
    method: str = "restart",
    sample_weight: object = None,
    **kmeans_params: Any,
) -> Sweep:
    """Fit k-means for every k, on the same passes over the data, and recommend one.

    Parameters
    ----------
    X : path, URL, array, dataframe or the result of `open_data`
    k : iterable of int, default range(2, 11)
        The numbers of clusters to try, 1,000 at most. They may include 1.
    method : {"restart", "merge"}, default "restart"
        "restart" seeds every k on its own. "merge" fits the largest, then joins the two nearest clusters
        and refits, down to the smallest.
    sample_weight : array or path, optional
        A weight for each row.
    **kmeans_params
        Parameters of `KMeans`, except `n_clusters`, `callback`, `checkpoint` and an array for `init`.

    Returns
    -------
    Sweep
        The SSE and the scores of each k, `elbow_k`, `best_k`, and each fitted model.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(600, 2)) + 10 * rng.integers(3, size=(600, 1))
    >>> sweep = elbow(X, range(1, 8), random_state=0)
    >>> sweep.elbow_k, sweep.best_k
    (3, 3)
    >>> sweep.model(3).cluster_centers_.shape
    (3, 2)
    """
    if method not in ("restart", "merge"):
        raise ParameterError(Parameter("method"), f" must be 'restart' or 'merge'; got {method!r}.")
    ks = _checked_ks(k)
    _refuse_single_fit_parameters(kmeans_params)
    models = [KMeans(each, **kmeans_params) for each in ks]
    largest = models[-1]
    check_parameters(largest.get_params())
    settings, n_runs = largest.settings(), fitting.count_runs(largest.init, largest.n_init)
    rules = Rules(settings.metric, largest.max_iter, largest.tol, renumber=True, least_gain=_GAIN_OF_TOL * largest.tol)
    data, rng = open_like(None, X, weights=sample_weight), generator(largest.random_state)
    check_size(sum(ks), data.n_features)

    def sweep(rows: Rows) -> tuple[list[Run], Scores, list[Fit]]:
        fitter = _Fitter(rows, rules, str(largest.init), n_runs, rng)
        runs = fitter.without_rises(fitter.restart(ks) if method == "restart" else fitter.merge(ks))
        scores = score(rows, [run.result for run in runs], settings.metric, rng)
        return runs, scores, [fitting.summarize(data, rows, run, settings.metric) for run in runs]

    n_centers = sum(ks) * n_runs
    runs, scores, fits = fitting.on_training_rows(
        sweep, data, settings, k=ks[-1], n_centers=n_centers, weights=sample_weight
    )
    for model, fit in zip(models, fits, strict=True):
        model.adopt(fit)
    fitting.warn_of_missing(fits[-1])
    fitting.warn_of_repeats(fits[-1], ks[-1])
    sse = np.minimum.accumulate([model.inertia_ for model in models])  # Only rounding is left to rise.
    return Sweep(
        k=np.array(ks),
        sse=sse,
        calinski_harabasz=scores.calinski_harabasz,
        davies_bouldin=scores.davies_bouldin,
        silhouette=scores.silhouette,
        best_k=scores.best_k,
        elbow_k=_elbow_k(ks, sse, scores.best_k, runs[0].result, settings.metric),
        method=method,
        metric=largest.metric,
        n_passes=largest.n_passes_,
        _models=dict(zip(ks, models, strict=True)),
        _data=data,
        _dip=scores.dip,
    )


def _elbow_k(ks: list[int], sse: np.ndarray, best_k: int | None, first: Clustering, metric: Metric) -> int | None:
    if best_k == ks[0] == 2 and sse[0]:  # A curve cannot bend at its end, so it is continued to k=1.
        rise = (first.total_squares / first.totals.squares.sum()) ** (metric.norm.exponent / 2)
        ks, sse = [1, *ks], np.append(sse[0] * rise, sse)
    return best_k and bend(np.array(ks), sse)


@dataclass(frozen=True)
class _Fitter:
    """The sweep's methods, `restart` and `merge`. Each gives a finished run for each of the ascending `ks`."""

    rows: Rows
    rules: Rules
    init: str
    n_runs: int
    rng: np.random.Generator

    def restart(self, ks: list[int]) -> list[Run]:
        every = [k for k in ks for _ in range(self.n_runs)]
        runs = self._converge(fitting.seed(self.rows, every, self.init, self.rules.metric, self.rng, sweeping.searched))
        return [best_of(runs[first : first + self.n_runs]) for first in range(0, len(runs), self.n_runs)]

    def merge(self, ks: list[int]) -> list[Run]:
        (top,) = self.restart(ks[-1:])
        if len(ks) == 1:
            return [top]
        starts = sweeping.merged(self.rows, top.result.centers, ks[:-1], self.rules.metric, self.rng)
        return [*self._converge(starts), top]

    def without_rises(self, runs: list[Run]) -> list[Run]:
        """Refit each k that costs more than the one before, from that one's centers and some more.

        Such a start costs no more than they do, so each round settles at least the first rise for good.
        """
        runs, settled = list(runs), 0
        while rises := [n for n in range(settled + 1, len(runs)) if runs[n].result.cost > runs[n - 1].result.cost]:
            wanted = [(runs[n - 1].result.centers, len(runs[n].centers)) for n in rises]
            refits = self._converge(sweeping.split(self.rows, wanted, self.rules.metric, self.rng))
            for n, run in zip(rises, refits, strict=True):
                runs[n] = run
            settled = rises[0]
        return runs

    def _converge(self, starts: list[np.ndarray]) -> list[Run]:
        return last(lloyd(self.rows, [Run(centers) for centers in starts], self.rules))


def _checked_ks(k: Iterable[int]) -> list[int]:
    if isinstance(k, str) or not np.iterable(k):
        raise ValueError(f"k must be the numbers of clusters to try, such as range(2, 11); got {k!r}.")
    ks = list(itertools.islice(k, MAX_SWEEP_LENGTH + 1))
    if len(ks) > MAX_SWEEP_LENGTH:
        raise ValueError(f"A sweep tries at most {MAX_SWEEP_LENGTH:,} values of k. Take larger steps.")
    if not ks:
        raise ValueError(f"k is empty: {k!r}.")
    for each in ks:
        if not is_count(each):
            raise ValueError(f"Each k must be a whole number of at least 1; got {each!r}.")
    return sorted({int(each) for each in ks})


def _refuse_single_fit_parameters(params: dict[str, object]) -> None:
    for name, reason in _REFUSED.items():
        if params.get(name) is not None:
            raise ValueError(f"A sweep takes no {name}: {reason}.")
    if not isinstance(params.get("init", ""), str):
        raise ValueError("A sweep takes no array for init: each k needs its own number of centers.")
