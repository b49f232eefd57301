"""The records of a fitted model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dkmeans.algorithms.geometry import Metric
from dkmeans.algorithms.inspecting import Labeller
from dkmeans.data import FeatureSchema
from dkmeans.engine import Transform
from dkmeans.errors import Parameter, ParameterError
from dkmeans.model.parameters import check_parameters

# A result for each row. Its type follows the input's: a NumPy, Dask or xarray array, or a series.
type PerRow = Any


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

    @property
    def feature_labels(self) -> tuple[str, ...]:
        """A text for each feature."""
        return self.schema.labels() or tuple(map(str, range(self.n_features)))

    def labeller(self) -> Labeller:
        return Labeller(self.metric, self.metric.prepare(self.points), self.landmark_labels)

    def require_centers(self, *wanted: str | Parameter) -> None:
        """Raise if the model has landmarks, and so no center for each cluster. `wanted` names what needs one."""
        if self.landmark_labels is not None:
            raise ParameterError("The clusters of SpectralKMeans have no centers, so it has no ", *wanted, ".")

    def check_n_nearest(self, n: int | None) -> None:
        """Raise unless rows can be given their `n` nearest centers."""
        if n is not None:
            check_parameters({"n": n})
            self.require_centers("nearest ones to give for ", Parameter("n", n))
            if n > len(self.centers):
                problem = f" must be at most the number of clusters, {len(self.centers)}; got {n}."
                raise ParameterError(Parameter("n"), problem)


@dataclass(frozen=True, eq=False)
class Fit:
    """A model, and the figures of the fit that made it."""

    model: Model
    sizes: np.ndarray  # the rows of each cluster
    weights: np.ndarray  # the total weight of the rows of each center
    inertia: float
    training_distance: float  # the typical distance of a row from its center
    inertia_history: np.ndarray
    n_iter: int
    converged: bool
    n_passes: int
    n_missing: int
