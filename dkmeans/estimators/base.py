"""What all the estimators share: the steps of a fit, and what scikit-learn expects of a fitted one."""

import os
from collections.abc import Callable, Mapping
from typing import Self

import dask
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import Tags

from dkmeans.algorithms.geometry import METRICS
from dkmeans.algorithms.lloyd import Run
from dkmeans.data import Data, open_like
from dkmeans.engine import Rows
from dkmeans.errors import Parameter, ParameterError
from dkmeans.estimators.methods import FittedMethods
from dkmeans.estimators.saving import as_record
from dkmeans.model import fitting, labelling
from dkmeans.model.parameters import check_parameters
from dkmeans.model.progress import progress
from dkmeans.model.record import Fit, Model, PerRow
from dkmeans.storage import Target, write_record


class CenterModel(FittedMethods, ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """A model that labels a row by its nearest center."""

    standardize: bool
    missing: str
    feature_weight: object
    verbose: bool | str
    _allows_partial_rows = False  # whether it takes missing="partial"

    def fit(self, X: object, y: object = None, sample_weight: object = None) -> Self:
        """Cluster the rows of `X`.

        Parameters
        ----------
        X : path, URL, array, dataframe or the result of `open_data`
            Input in memory runs in this process, and lazy input on Dask's current scheduler.
        y : ignored
            Present for scikit-learn's pipelines.
        sample_weight : array or path, optional
            A weight for each row, eager or lazy, in the shape of the labels.
        """
        self._check_parameters()
        data = open_like(None, X, weights=sample_weight)
        cluster = self._prepare_fit(data)

        def fit_and_label(rows: Rows) -> Fit:
            fit = cluster(rows)
            self.adopt(fit)._set_labels(data, rows)
            return fit

        k, n_centers = self.n_clusters, self._centers_per_pass()
        fit = fitting.on_training_rows(
            fit_and_label, data, self.settings(), k=k, n_centers=n_centers, weights=sample_weight
        )
        fitting.warn_of_missing(fit)
        fitting.warn_of_repeats(fit, k)
        return self

    def fit_predict(self, X: object, y: object = None, sample_weight: object = None) -> PerRow:
        """Cluster the rows of `X`, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def transform(self, X: object) -> PerRow:
        """The distance from each row to each center, and NaN for a missing row. Lazy if `X` is.

        Float32 and float16 rows give float32 distances, all others float64.
        """
        return labelling.all_distances(*self._open(X), self.memory_limit)

    def score(self, X: object, y: object = None, sample_weight: object = None) -> float:
        """The opposite of the inertia of `X` under the fitted centers, so that higher is better."""
        return -labelling.inertia(*self._open(X, sample_weight), self.memory_limit, sample_weight)

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        storage_options: Mapping[str, object] | None = None,
    ) -> None:
        """Store the model, without `labels_`, as a Zarr group that `load_model` reads.

        An existing path is refused, unless `overwrite` is set. Even then, a folder must be one that dkmeans wrote.
        """
        write_record(as_record(self), Target(path, overwrite, storage_options))

    def settings(self) -> fitting.Settings:
        """The parameters that all algorithms share, as the functions of `dkmeans.model` take them."""
        return fitting.Settings(
            METRICS[self.metric], self.standardize, self.memory_limit, self.verbose, self.missing, self.feature_weight
        )

    def adopt(self, fit: Fit) -> Self:
        """Set every fitted attribute but `labels_`, from what the functions of `dkmeans.model` have fitted."""
        model = fit.model
        self.cluster_centers_, self.schema_, self.n_features_in_ = model.centers, model.schema, model.n_features
        self.mean_, self.scale_ = model.transform.mean, model.transform.deviation
        self.__dict__.pop("feature_factors_", None)
        if model.transform.feature_factors is not None:
            self.feature_factors_ = model.transform.feature_factors
        if model.landmark_labels is not None:
            self.landmark_labels_ = model.landmark_labels
        self.cluster_sizes_, self.running_weights_ = fit.sizes, fit.weights
        self.inertia_, self.inertia_history_ = fit.inertia, fit.inertia_history
        self.training_distance_ = fit.training_distance
        self.n_iter_, self.converged_ = fit.n_iter, fit.converged
        self.n_passes_, self.n_missing_ = fit.n_passes, fit.n_missing
        return self

    def __getstate__(self) -> dict[str, object]:
        state = dict(super().__getstate__())
        labels = state.get("labels_")
        if dask.is_dask_collection(labels):  # Lazy labels hold the input, or the way to it.
            del state["labels_"]
        return state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing != "auto"
        return tags

    def _check_parameters(self) -> None:
        check_parameters(vars(self))
        if self.missing == "partial" and not self._allows_partial_rows:
            raise ParameterError(
                f"{type(self).__name__} needs whole rows; ", Parameter("missing", "partial"), " is for KMeans."
            )

    def _prepare_fit(self, data: Data) -> Callable[[Rows], Fit]:
        """Check what can be checked before a row of `data` is read, and return the function that clusters its rows."""
        raise NotImplementedError

    def _centers_per_pass(self) -> int:
        """How many centers one pass measures, over all its runs."""
        return self.n_clusters

    def _set_labels(self, data: Data, rows: Rows) -> None:
        model = self.as_model()
        if data.lazy:  # Lazy labels outlive the fit, and so get blocks of their own, without its weights.
            self.labels_ = labelling.predict(model, data, self.memory_limit)
        else:
            self.labels_ = data.wrap(labelling.label_rows(model, rows))

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)


class Updatable(CenterModel):
    """A model with one center for each cluster, which can therefore have `from_centers` and `partial_fit`."""

    @classmethod
    def from_centers(cls, centers: ArrayLike, *, metric: str = "euclidean") -> Self:
        """A fitted model with these centers, such as those of faiss or scikit-learn.

        A dataframe's columns name the features. Cosine centers are scaled to length one. The centers hold no
        rows yet, so `partial_fit` moves them wholly to the rows that it is given.
        """
        check_parameters({"metric": metric})
        fit = fitting.fit_of_centers(centers, METRICS[metric])
        estimator = cls(n_clusters=len(fit.sizes), metric=metric)
        estimator._check_parameters()
        return estimator.adopt(fit)

    def partial_fit(self, X: object, y: object = None, sample_weight: object = None) -> Self:
        """Take more rows. Those seen before count as their centers, at the weight that each cluster held.

        Cluster numbers stay, and so does what `standardize` found. On an unfitted model this is `fit`.
        `labels_`, `inertia_`, `cluster_sizes_` and the counts of iterations, passes and missing rows describe
        the last call alone, and `running_weights_` all of them.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, sample_weight=sample_weight)
        self._check_parameters()
        if (k := len(self.cluster_centers_)) != self.n_clusters:
            raise ValueError(f"The model has {k} clusters; to get n_clusters={self.n_clusters}, call fit.")
        model, data = self._open(X, sample_weight)
        rows = labelling.rows_for(model, data, self.memory_limit, weights=sample_weight, passes=True)
        with rows, progress(rows, self.verbose):
            run, weights = self._update(model, rows)
            fit = fitting.summarize_update(model, data, rows, run, weights)
            self.adopt(fit)
            if data.nodata is None:
                fitting.warn_of_missing(fit)
            self._set_labels(data, rows)
        return self

    def _update(self, model: Model, rows: Rows) -> tuple[Run, np.ndarray]:
        """Go on from `model` with more rows.

        Returns the finished run, measured on `rows` alone, and each cluster's weight over all the rows seen so far.
        """
        raise NotImplementedError
