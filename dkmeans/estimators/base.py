"""What all the estimators share: the course of a fit, and fitted attributes to and from a `Model`."""

import os
from collections.abc import Callable, Mapping
from typing import Self

import dask
import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from dkmeans.algorithms.geometry import METRICS
from dkmeans.data import Data, open_like
from dkmeans.engine import Rows, Transform
from dkmeans.estimators.saving import save_model
from dkmeans.model import fitting, labelling
from dkmeans.model.parameters import check_parameters
from dkmeans.model.record import Fit, Model, PerRow


class CenterModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """A model that labels a row by its nearest center."""

    n_clusters: int
    metric: str
    standardize: bool
    memory_limit: int | str
    verbose: bool | str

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
        cluster = self._algorithm(data)
        k, n_centers = self.n_clusters, self._centers_at_once()
        with fitting.training_rows(data, self.settings(), k=k, n_centers=n_centers, weights=sample_weight) as rows:
            fit = cluster(rows)
            self.adopt(fit)
            fitting.warn_of_missing(fit)
            fitting.warn_of_repeats(fit, k)
            self._keep_labels(data, rows)
        return self

    def predict(self, X: object) -> PerRow:
        """Label each row, and each missing row -1. The result is lazy if `X` is."""
        return labelling.predict(*self._open(X), self.memory_limit)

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
        return -labelling.inertia(*self._open(X), self.memory_limit, sample_weight)

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        storage_options: Mapping[str, object] | None = None,
    ) -> None:
        """Store the model, without `labels_`, as a Zarr group that `load_model` reads.

        An existing path is refused, unless `overwrite` is set and dkmeans wrote all that is there.
        """
        save_model(self, path, overwrite=overwrite, storage_options=storage_options)

    def settings(self) -> fitting.Settings:
        """The parameters that all algorithms share, as the functions of `dkmeans.model` take them."""
        return fitting.Settings(METRICS[self.metric], self.standardize, self.memory_limit, self.verbose)

    def as_model(self) -> Model:
        """The fitted attributes, as the record that the functions of `dkmeans.model` take."""
        check_is_fitted(self)
        metric = METRICS[self.metric]
        transform = Transform(self.mean_, self.scale_, metric.directions)
        return Model(self.cluster_centers_, metric, self.schema_, transform, getattr(self, "landmark_labels_", None))

    def adopt(self, fit: Fit) -> Self:
        """Set every fitted attribute but `labels_`, from what the functions of `dkmeans.model` have fitted."""
        model = fit.model
        self.cluster_centers_, self.schema_, self.n_features_in_ = model.centers, model.schema, model.n_features
        self.mean_, self.scale_ = model.transform.mean, model.transform.deviation
        if model.landmark_labels is not None:
            self.landmark_labels_ = model.landmark_labels
        self.cluster_sizes_, self.running_weights_ = fit.sizes, fit.weights
        self.inertia_, self.inertia_history_ = fit.inertia, fit.inertia_history
        self.n_iter_, self.converged_ = fit.n_iter, fit.converged
        self.n_passes_, self.n_missing_ = fit.n_passes, fit.n_missing
        return self

    @property
    def feature_names_in_(self) -> np.ndarray:
        if self.schema_.names is None:
            raise AttributeError("The model was fitted on features without names.")
        return np.array(self.schema_.names, object)

    @property
    def feature_keys_(self) -> np.ndarray:
        if self.schema_.keys is None:
            raise AttributeError("The model was fitted on features without numbers or descriptions.")
        return np.array(self.schema_.keys, object)

    def __getstate__(self) -> dict[str, object]:
        state = dict(super().__getstate__())
        labels = state.get("labels_")
        if dask.is_dask_collection(labels):  # Lazy labels hold the input, or the way to it.
            del state["labels_"]
        return state

    def __sklearn_is_fitted__(self) -> bool:
        return "cluster_centers_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        return tags

    def _check_parameters(self) -> None:
        check_parameters(vars(self))

    def _algorithm(self, data: Data) -> Callable[[Rows], Fit]:
        """What will cluster the rows of `data`. It is asked for before any of them is read."""
        raise NotImplementedError

    def _centers_at_once(self) -> int:
        """How many centers one pass measures, over all its runs."""
        return self.n_clusters

    def _keep_labels(self, data: Data, rows: Rows) -> None:
        model = self.as_model()
        if data.lazy:  # Lazy labels outlive the fit, and so get blocks of their own, without its weights.
            self.labels_ = labelling.predict(model, data, self.memory_limit)
        else:
            self.labels_ = data.wrap(labelling.label_rows(model, rows))

    def _open(self, X: object) -> tuple[Model, Data]:
        model = self.as_model()
        return model, labelling.open_matching(model, X, type(self).__name__)

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)
