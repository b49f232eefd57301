"""`MiniBatchKMeans`."""

import functools
from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from dkmeans.algorithms import minibatch, seeding
from dkmeans.algorithms.lloyd import Rules, Run, Stage
from dkmeans.algorithms.sampling import Sample
from dkmeans.data import Data
from dkmeans.engine import Rows
from dkmeans.errors import Parameter, ParameterError
from dkmeans.estimators.base import Updatable
from dkmeans.model import fitting
from dkmeans.model.parameters import RandomState, generator, given_centers
from dkmeans.model.record import Fit, Model


class MiniBatchKMeans(Updatable):
    """Approximate k-means in two reads of the data, or on a stream.

    The first read draws a random sample, on which the mini-batch steps run, so the order of the rows does
    not matter. The second measures the resulting centers exactly, on all rows.

    At large k the start is that of `KMeans`. Where it is grown on more rows than one sample in this process could
    hold, and `batch_size` is "auto", it takes a read more and no epochs follow. The sample for epochs has at
    least 32 rows a cluster, whatever `memory_limit` is.

    `partial_fit` takes a later batch of any size as one step, which moves each center to the mean of all that
    it has been given.

    Parameters
    ----------
    n_clusters : int, default 8
    batch_size : int or "auto", default "auto"
        Rows in each step of `fit`. "auto" is 256 a cluster, and at least 4,096.
    metric : {"euclidean", "chebyshev", "cosine"}, default "euclidean"
        "manhattan" is refused: its centers are medians, which have no running form.
    init : {"k-means++", "k-means||", "random"} or array, default "k-means++"
        The first two name the same: greedy k-means++ and a brief local search, on the sample.
    max_iter : int, default 100
        Epochs, at most. An epoch goes once through the sample.
    tol : float, default 1e-3
        The steps end when an epoch lowers the sample's inertia by no more than this share.
    standardize, missing, feature_weight, memory_limit, verbose, random_state
        As in `KMeans`.

    Attributes
    ----------
    n_iter_ : int
        Epochs.
    inertia_history_ : float64 array of shape (n_iter_,)
        The inertia after each epoch: estimated from the sample, but for the last, which is exact.
    running_sums_, running_weights_ : float64 arrays of shape (n_clusters, n_features) and (n_clusters,)
        The weighted sum and the weight of all the rows that each cluster has been given, in the units of
        the distances. `partial_fit` goes on from them.

    The other attributes are those of `KMeans`.

    Examples
    --------
    >>> model = MiniBatchKMeans(n_clusters=2, random_state=0).fit([[0.0], [1.0], [10.0], [11.0]])
    >>> model.partial_fit([[2.0], [12.0]]).cluster_centers_.ravel().tolist()
    [1.0, 11.0]
    """

    running_sums_: np.ndarray

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        batch_size: int | str = "auto",
        metric: str = "euclidean",
        init: str | ArrayLike = "k-means++",
        max_iter: int = 100,
        tol: float = 1e-3,
        standardize: bool = False,
        missing: str = "auto",
        feature_weight: object = None,
        memory_limit: int | str = "auto",
        verbose: bool | str = "auto",
        random_state: RandomState = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.batch_size = batch_size
        self.metric = metric
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.standardize = standardize
        self.missing = missing
        self.feature_weight = feature_weight
        self.memory_limit = memory_limit
        self.verbose = verbose
        self.random_state = random_state

    def adopt(self, fit: Fit) -> Self:
        if not fit.weights.any():  # The centers were given, and hold no rows.
            self.running_sums_ = np.zeros_like(fit.model.centers)
        return super().adopt(fit)

    def _update(self, model: Model, rows: Rows) -> tuple[Run, np.ndarray]:
        past = minibatch.RunningMeans(model.points, self.running_sums_, self.running_weights_)
        means, _ = minibatch.step(rows, past, model.metric)
        result = model.metric.measure_one(rows, model.transform.round_tripped(means.centers))
        self.running_sums_ = means.sums
        return Run(result.centers, 1, (result.cost,), latest=result), means.weights

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.metric == "manhattan":
            raise ParameterError(
                "MiniBatchKMeans keeps running means, and the centers of ",
                Parameter("metric", "manhattan"),
                " are medians; use KMeans for that metric.",
            )

    def _prepare_fit(self, data: Data) -> Callable[[Rows], Fit]:
        return functools.partial(self._cluster, data, given_centers(self.init, self.n_clusters, data))

    def _cluster(self, data: Data, given: np.ndarray | None, rows: Rows) -> Fit:
        rules = Rules(self.settings().metric, self.max_iter, self.tol, renumber=isinstance(self.init, str))
        run = minibatch.finish(rows, self._run(given, rows, rules), rules)
        self.running_sums_ = run.result.totals.sums
        return fitting.summarize(data, rows, run, rules.metric)

    def _run(self, given: np.ndarray | None, rows: Rows, rules: Rules) -> Run:
        k, rng = self.n_clusters, generator(self.random_state)
        batch_size = 0 if self.batch_size == "auto" else int(self.batch_size)
        by_default = given is None and self.init != "random" and not batch_size
        if by_default and minibatch.needs_no_epochs(rows, k, rules.metric):
            (centers,) = seeding.initial_centers(rows, [k], rules.metric, rng)
            return Run(centers, stage=Stage.FINAL_PASS, converged=True)
        sample = minibatch.draw_sample(rows, k, batch_size, rng)
        centers = self._start(given, rows, sample, rng)
        return minibatch.run_epochs(sample, centers, batch_size or minibatch.usual_batch_size(k), rules)

    def _start(self, given: np.ndarray | None, rows: Rows, sample: Sample, rng: np.random.Generator) -> np.ndarray:
        k = self.n_clusters
        if given is not None:
            return fitting.given_start(given, rows, self.settings().metric)
        if self.init == "random":
            return seeding.distinct_rows(sample, k, rng)
        return minibatch.initial_centers(sample, k, self.settings().metric, rng)
