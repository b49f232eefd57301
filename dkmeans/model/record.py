"""The records of a fitted model."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from dkmeans.algorithms.geometry import Metric
from dkmeans.data import FeatureSchema
from dkmeans.engine import Transform

# A result for each row. Its type follows the input's: a NumPy, Dask or xarray array, or a series.
PerRow: TypeAlias = Any


@dataclass(frozen=True, eq=False)
class Model:
    """All that it takes to label a row."""

    centers: np.ndarray  # in the input's units
    metric: Metric
    schema: FeatureSchema
    transform: Transform
    landmark_labels: np.ndarray | None = None  # the cluster of each center, where several centers make one cluster

    @property
    def points(self) -> np.ndarray:
        """The centers in the units that distances are measured in."""
        return self.transform.to_points(self.centers)

    @property
    def n_features(self) -> int:
        return self.centers.shape[1]

    @property
    def n_clusters(self) -> int:
        return len(self.centers) if self.landmark_labels is None else int(self.landmark_labels.max()) + 1


@dataclass(frozen=True, eq=False)
class Fit:
    """A model, and the figures of the fit that made it."""

    model: Model
    sizes: np.ndarray  # the rows of each cluster
    weights: np.ndarray  # the total weight of the rows of each center
    inertia: float
    inertia_history: np.ndarray
    n_iter: int
    converged: bool
    n_passes: int
    n_missing: int
