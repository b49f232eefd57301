"""What a fitted model can do without scikit-learn. Each method is a call to `dkmeans.model`."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from dkmeans.algorithms.geometry import METRICS
from dkmeans.data import Data, FeatureSchema
from dkmeans.engine import Transform
from dkmeans.model import describing, labelling, tables, writing
from dkmeans.model.record import Model, PerRow
from dkmeans.storage import Target

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


class FittedMethods:
    """The methods that use the fitted centers on new rows."""

    n_clusters: int
    metric: str
    memory_limit: int | str
    cluster_centers_: np.ndarray
    schema_: FeatureSchema
    mean_: np.ndarray | None
    scale_: np.ndarray | None
    training_distance_: float

    def predict(self, X: object) -> PerRow:
        """Label each row, and each missing row -1. The result is lazy if `X` is."""
        return labelling.predict(*self._open(X), self.memory_limit)

    def nearest(self, X: object, n: int | None = None) -> tuple[PerRow, PerRow]:
        """Each row's nearest center and its exact distance, in the units of `transform`. Lazy if `X` is.

        Parameters
        ----------
        X : anything that `predict` takes
        n : int, optional
            Give the `n` nearest centers along a last axis: nearest first, and the lowest index on a tie.

        Returns
        -------
        labels, distances
            -1 and NaN for a missing row. Compute lazy ones together, with `dask.compute`, to read `X` once.

        Examples
        --------
        >>> from dkmeans import KMeans
        >>> labels, distances = KMeans.from_centers([[0.0], [10.0]]).nearest([[3.0], [9.0]], n=2)
        >>> labels.tolist(), distances.tolist()
        ([[0, 1], [1, 0]], [[3.0, 7.0], [1.0, 9.0]])
        """
        return labelling.nearest(*self._open(X), self.memory_limit, n)

    def assign(self, table: object, *, distance: bool = False, n: int | None = None) -> PerRow:
        """The table with all its columns and its index, and a column `label`.

        Parameters
        ----------
        table : dataframe, Arrow table or path
            pandas, polars and Arrow give their own kind. A Dask dataframe or a path gives a Dask dataframe.
        distance : bool, default False
            Add the column `distance`.
        n : int, optional
            Add `label_2`, `distance_2` and so on, for the `n` nearest centers.

        No column is overwritten: a name that the table has gets the prefix `dkmeans_`.
        """
        return tables.assign(*self._open(table), self.memory_limit, distance, n)

    def predict_to(
        self,
        X: object,
        target: str | os.PathLike[str],
        *,
        keep: str | Sequence[str] | None = None,
        distance: bool = False,
        n: int | None = None,
        by_cluster: bool = False,
        overwrite: bool = False,
        storage_options: Mapping[str, object] | None = None,
    ) -> None:
        """Label the rows of `X`, and write the result. It appears whole or not at all.

        Parameters
        ----------
        X : anything that `predict` takes
        target : path or URL
            Its extension chooses the format: .zarr, .npy, .parquet, .csv, .tif or .nc.
        keep : list of str, optional
            Columns of a table to write beside the labels. The default is those of `dkmeans fit --keep`.
        distance : bool, default False
            Write each row's distance too.
        n : int, optional
            Write the `n` nearest centers.
        by_cluster : bool, default False
            Regroup a table's rows into a Parquet folder: `label=0/`, `label=1/` and so on. If no columns are
            named to be kept, all are.
        overwrite : bool, default False
            Replace a file, or a folder that dkmeans wrote.
        storage_options : dict, optional
            For the target's URL. Give those of the input to `open_data`.
        """
        model = self.as_model()
        names = None if keep is None else [keep] if isinstance(keep, str) else list(keep)
        data = labelling.open_matching(model, X, type(self).__name__, keep=names)
        request = writing.Request(
            Target(target, overwrite, storage_options, data.locations), names, distance, n, by_cluster
        )
        writing.write(model, data, self.memory_limit, request)

    def exemplars(self, X: object, n: int = 5) -> np.ndarray:
        """For each cluster, the positions of its `n` rows that are nearest the center, from one pass.

        Returns
        -------
        int64 array of shape (n_clusters, n)
            Positions in the flattened labels: nearest first, the earliest on a tie, and -1 where rows run out.
        """
        return describing.exemplars(*self._open(X), self.memory_limit, n)

    def describe(self, X: object, sample_weight: object = None) -> "pd.DataFrame":
        """What each cluster holds of `X`, from one pass.

        Returns
        -------
        pandas.DataFrame
            One row a cluster: its `size` and `share` of the labelled rows, their `weight`, `mean_distance`,
            `area_km2` for a georeferenced map, and each feature's `NAME_mean` and `NAME_std` in the input's
            units. Means and deviations are weighted, and the deviations have ddof 0.
        """
        model, data = self._open(X, sample_weight)
        return describing.describe(model, data, self.memory_limit, self.n_clusters, sample_weight)

    def centers_as_xarray(self) -> "xr.DataArray":
        """The centers over the dimension `cluster` and those of the features, with their coordinates."""
        model = self.as_model()
        return model.schema.as_xarray(model.centers)

    def as_model(self) -> Model:
        """The fitted attributes, as the record that the functions of `dkmeans.model` take."""
        if not self.__sklearn_is_fitted__():
            from sklearn.utils.validation import check_is_fitted

            check_is_fitted(self)
        metric = METRICS[self.metric]
        centers, stored = self.cluster_centers_, vars(self)
        absent, missing = np.isnan(centers[0]), stored.get("missing", "auto")
        transform = Transform(
            self.mean_,
            self.scale_,
            metric.directions,
            feature_factors=stored.get("feature_factors_"),
            used=~absent if absent.any() else None,
            missing=missing,
            feature_means=centers.mean(axis=0) if missing == "partial" else None,
        )
        return Model(centers, metric, self.schema_, transform, stored.get("landmark_labels_"))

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

    def __sklearn_is_fitted__(self) -> bool:
        return "cluster_centers_" in vars(self)

    def _open(self, X: object, weights: object = None) -> tuple[Model, Data]:
        model = self.as_model()
        return model, labelling.open_matching(model, X, type(self).__name__, weights=weights)
