"""`SpectralKMeans`."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dkmeans.algorithms import spectral
from dkmeans.data import Data
from dkmeans.engine import Rows
from dkmeans.errors import Parameter, ParameterError
from dkmeans.estimators.base import CenterModel
from dkmeans.model import fitting
from dkmeans.model.parameters import RandomState, generator
from dkmeans.model.record import Fit


class SpectralKMeans(CenterModel):
    """Clusters of any shape, such as rings, moons and spirals, in two reads of the data.

    K-means on a sample places many landmarks. Those with dense rows on the border between them are joined in
    a graph, and a spectral cut divides it. A row, new or not, has the cluster of its nearest landmark.

    Parameters
    ----------
    n_clusters : int, default 8
        At most 512, unless `n_landmarks` is given.
    n_landmarks : int or "auto", default "auto"
        From `n_clusters` to 2,048. "auto" tries several counts, and keeps the cut that is clearest and that
        the others find too. Few or repeated rows may leave fewer landmarks than asked for.
    metric, standardize, missing, feature_weight, memory_limit, verbose, random_state
        As in `KMeans`.

    Attributes
    ----------
    cluster_centers_ : float64 array of shape (landmarks, n_features)
        The landmarks. `transform`, `score` and `inertia_` measure distances to them.
    landmark_labels_ : int32 array of shape (landmarks,)
        Each landmark's cluster. The largest cluster is 0.
    cluster_sizes_ : int64 array of shape (n_clusters,)
    n_iter_, converged_, inertia_history_
        Of the k-means run that placed the landmarks, on the sample.

    The other attributes are those of `KMeans`.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> X, ring = make_circles((600, 400), noise=0.05, factor=0.5, random_state=0)
    >>> model = SpectralKMeans(n_clusters=2, random_state=0).fit(X)
    >>> bool((model.labels_ == ring).all())
    True
    >>> model.predict([[0.0, 1.0], [0.0, 0.5]])
    array([0, 1], dtype=int32)
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        n_landmarks: int | str = "auto",
        metric: str = "euclidean",
        standardize: bool = False,
        missing: str = "auto",
        feature_weight: object = None,
        memory_limit: int | str = "auto",
        verbose: bool | str = "auto",
        random_state: RandomState = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_landmarks = n_landmarks
        self.metric = metric
        self.standardize = standardize
        self.missing = missing
        self.feature_weight = feature_weight
        self.memory_limit = memory_limit
        self.verbose = verbose
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        k, most = self.n_clusters, spectral.MAX_LANDMARKS
        if self.n_landmarks == "auto":
            if k > most // 4:
                raise ParameterError(
                    Parameter("n_clusters", k),
                    " is too many for SpectralKMeans, which needs several of its at most "
                    f"{most} landmarks for each; the limit is {most // 4}.",
                )
        elif not k <= int(self.n_landmarks) <= most:
            raise ParameterError(
                Parameter("n_landmarks"),
                " must be from ",
                Parameter("n_clusters", k),
                f" to {most}; got {self.n_landmarks}.",
            )

    def _centers_per_pass(self) -> int:
        return self._given_landmarks() or spectral.most_landmarks(self.n_clusters)

    def _given_landmarks(self) -> int | None:
        return None if self.n_landmarks == "auto" else int(self.n_landmarks)

    def _prepare_fit(self, data: Data) -> Callable[[Rows], Fit]:
        return functools.partial(self._cluster, data)

    def _cluster(self, data: Data, rows: Rows) -> Fit:
        metric, rng = self.settings().metric, generator(self.random_state)
        run, landmark_labels = spectral.cluster(rows, self.n_clusters, self._given_landmarks(), metric, rng)
        fit = fitting.summarize(data, rows, run, metric, landmark_labels)
        # Repeated rows can leave the last clusters without a landmark.
        return replace(fit, sizes=np.pad(fit.sizes, (0, self.n_clusters - len(fit.sizes))))
