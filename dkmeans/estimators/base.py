"""What all the estimators share: opening the input, keeping the result, and using it on new rows."""

import contextlib
import math
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from dkmeans.algorithms import measures
from dkmeans.algorithms.clustering import LABELS, check_enough_rows, label
from dkmeans.algorithms.geometry import METRICS, Metric
from dkmeans.algorithms.lloyd import Run
from dkmeans.data import Data, FeatureSchema, open_data, reopen
from dkmeans.engine import Output, Rows, Transform, open_rows
from dkmeans.estimators.parameters import check_parameters, check_size
from dkmeans.estimators.progress import progress
from dkmeans.estimators.saving import save_model


class CenterModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """A model that labels a row by its nearest center. Sweeps and plots build on its private methods too."""

    n_clusters: int
    metric: str
    standardize: bool
    memory_limit: int | str
    verbose: bool | str

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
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
        data = open_data(X)
        cluster = self._algorithm(data)
        with self._opened(data, sample_weight, self._centers_at_once()) as rows:
            self._keep(data, rows, cluster(rows))
            self._warn_of_missing(data)
            self._warn_of_repeats()
            self._keep_labels(data, rows)
        return self

    def predict(self, X: Any) -> Any:
        """Label each row, and each missing row -1. The result is lazy if `X` is."""
        data = self._reopen(X)
        with self._rows_once(data) as rows:
            return data.wrap(self._labels(rows))

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Cluster the rows of `X`, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def transform(self, X: Any) -> Any:
        """The distance from each row to each center, and NaN for a missing row. Lazy if `X` is.

        Float32 and float16 rows give float32 distances, all others float64.
        """
        data, k = self._reopen(X), len(self.cluster_centers_)
        dtype = np.dtype(np.float32 if data.dtype in (np.float16, np.float32) else np.float64)
        with self._rows_once(data, output_bytes=k * dtype.itemsize) as rows:
            shared = self._metric, self._metric.prepare(self._points())
            return data.wrap(rows.map(measures.distances, shared, Output(dtype, np.nan, (k,))))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The opposite of the inertia of `X` under the fitted centers, so that higher is better."""
        with self._rows_once(self._reopen(X), weights=sample_weight) as rows:
            return -self._metric.measure(rows, {0: self._points()})[0].cost

    def save(
        self, path: str | os.PathLike[str], *, overwrite: bool = False, storage_options: Mapping[str, Any] | None = None
    ) -> None:
        """Store the model, without `labels_`, as a Zarr group that `load_model` reads.

        An existing path is refused, unless `overwrite` is set and dkmeans wrote all that is there.
        """
        save_model(self, path, overwrite=overwrite, storage_options=storage_options)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        labels = state.get("labels_")
        if getattr(labels, "chunks", None) is not None:  # Lazy labels hold the input, or the way to it.
            del state["labels_"]
        return state

    def __sklearn_is_fitted__(self) -> bool:
        return "cluster_centers_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _check_parameters(self) -> None:
        check_parameters(self)

    def _algorithm(self, data: Data) -> Callable[[Rows], Run]:
        """What will cluster the rows of `data`. It is asked for before any of them is read."""
        raise NotImplementedError

    def _centers_at_once(self) -> int:
        """How many centers one pass measures, over all its runs."""
        return self.n_clusters

    @contextlib.contextmanager
    def _opened(self, data: Data, weights: Any, n_centers: int) -> Iterator[Rows]:
        """The rows of `data` for a fit: kept between passes, standardized if asked, with a progress bar."""
        check_size(self.n_clusters, data.n_features)
        check_enough_rows(math.prod(data.shape), self.n_clusters)
        transform = Transform(directions=self._metric.directions)
        rows = open_rows(data, n_centers, transform=transform, weights=weights, memory_limit=self.memory_limit)
        with rows, progress(rows, self.verbose):
            if self.standardize:
                rows.transform = measures.standardized(rows, self._metric)
            yield rows

    def _keep(self, data: Data, rows: Rows, run: Run) -> None:
        """Set every fitted attribute but `labels_`."""
        self._keep_run(data, rows, run)
        self.mean_, self.scale_ = rows.transform.mean, rows.transform.deviation
        self.n_features_in_, self.features_, self.nodata_ = data.n_features, data.features, data.nodata
        self.map_ndim_ = data.map_ndim
        for name, given in ("feature_names_in_", data.feature_names), ("feature_keys_", data.feature_keys):
            self.__dict__.pop(name, None)
            if given is not None:
                setattr(self, name, np.array(given, object))

    def _keep_run(self, data: Data, rows: Rows, run: Run) -> None:
        self.cluster_centers_ = rows.transform.to_input(run.result.centers)
        self.cluster_sizes_, self.inertia_ = run.result.totals.sizes, run.result.cost
        self.n_iter_, self.converged_ = run.iterations, run.converged
        self.inertia_history_ = np.array(run.history)
        self.n_passes_ = rows.passes + data.counting_passes
        self.n_missing_ = rows.size - int(self.cluster_sizes_.sum())

    def _keep_labels(self, data: Data, rows: Rows) -> None:
        # Lazy labels outlive the fit, and so get blocks of their own, without its weights.
        with self._rows_once(data) if data.lazy else contextlib.nullcontext(rows) as labelled:
            self.labels_ = data.wrap(self._labels(labelled))

    def _warn_of_missing(self, data: Data) -> None:
        if self.n_missing_ and data.nodata is None:
            reason = "are missing or all zero" if self._metric.directions else "hold missing values"
            warnings.warn(f"{self.n_missing_:,} rows {reason}; they are left out and labelled -1.", stacklevel=3)

    def _warn_of_repeats(self) -> None:
        if (found := np.count_nonzero(self.cluster_sizes_)) < self.n_clusters:
            message = f"Found {found} distinct clusters, fewer than n_clusters={self.n_clusters}: rows repeat."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def _reopen(self, X: Any) -> Data:
        check_is_fitted(self)
        data = reopen(X, self._training)
        if data.n_features != self.n_features_in_:
            raise ValueError(
                f"X has {data.n_features} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return data

    def _rows_once(self, data: Data, **options: Any) -> Rows:
        k, limit = len(self.cluster_centers_), self.memory_limit
        return open_rows(data, k, transform=self._transform(), memory_limit=limit, passes=False, **options)

    def _labels(self, rows: Rows) -> Any:
        return rows.map(label, self._metric.prepare(self._points()), LABELS)

    def _transform(self) -> Transform:
        return Transform(self.mean_, self.scale_, self._metric.directions)

    def _points(self) -> np.ndarray:
        """The centers in the units that distances are measured in."""
        return self._transform().to_points(self.cluster_centers_)

    @property
    def _training(self) -> FeatureSchema:
        names, keys = (tuple(getattr(self, name, ())) or None for name in ("feature_names_in_", "feature_keys_"))
        return FeatureSchema(self.features_, self.nodata_, names, keys, self.map_ndim_)

    @property
    def _metric(self) -> Metric:
        return METRICS[self.metric]

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)
