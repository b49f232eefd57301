"""What the clusters are: their typical rows, and a table of their figures."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dkmeans.algorithms import inspecting
from dkmeans.data import Data
from dkmeans.extras import require
from dkmeans.model.labelling import rows_for
from dkmeans.model.parameters import check_parameters
from dkmeans.model.record import Model
from dkmeans.storage.georeference import georeference

if TYPE_CHECKING:
    import pandas as pd

# What the steps below allocate for each row: a label, a distance, a position, a weight and a product.
_BYTES_A_ROW = 40


def exemplars(model: Model, data: Data, memory_limit: int | str, n: int) -> np.ndarray:
    """For each cluster, the positions of its `n` rows nearest the center."""
    check_parameters({"n": n})
    model.require_centers("exemplars")
    with rows_for(model, data, memory_limit, output_bytes=_BYTES_A_ROW) as rows:
        return rows.map_reduce(inspecting.exemplars, (model.labeller(), int(n))).table(len(model.centers))


def describe(model: Model, data: Data, memory_limit: int | str, k: int, weights: object = None) -> "pd.DataFrame":
    """One row for each of the `k` clusters."""
    pandas = require("pandas", "tables")
    areas = CellAreas.of(data)
    with rows_for(model, data, memory_limit, weights=weights, output_bytes=_BYTES_A_ROW, records=3) as rows:
        found = rows.reduce_shards(
            inspecting.describe, inspecting.DescribeRequest(model.labeller(), k, rows.n_features, areas)
        )
    profiles = found.profiles
    with np.errstate(invalid="ignore"):  # A cluster with no rows has no means.
        figures = {
            "size": found.sizes.astype(np.int64),
            "share": found.sizes / found.sizes.sum(),
            "weight": found.weights,
            "mean_distance": found.distances / found.weights,
        }
        deviations = np.sqrt(profiles.squares / profiles.weights)
    means = np.where(profiles.weights > 0, profiles.means, np.nan)
    means, deviations = map(model.transform.widen, (means, deviations))
    names = [f"{name}_{figure}" for name in data.schema.labels() for figure in ("mean", "std")]
    by_feature = pandas.DataFrame(np.stack([means, deviations], axis=2).reshape(k, -1), columns=names)
    table = pandas.DataFrame(figures | ({"area_km2": found.areas} if areas else {}))
    return pandas.concat([table, by_feature], axis=1).rename_axis("cluster")


@dataclass(frozen=True)
class CellAreas:
    """The square kilometers of cells, by their positions. Within a scene, they depend on the row alone."""

    starts: np.ndarray  # the first position of each scene
    scenes: list[tuple[int, np.ndarray]]  # the positions from one row to the next, and a cell's area in each row

    @classmethod
    def of(cls, data: Data) -> CellAreas | None:
        """None unless each scene is one georeferenced map. In a stack of maps, a place would count many times."""
        each, scenes = data.scenes or [data], []
        for scene in each:
            if scene.grid is None or scene.map_ndim < 2:
                return None
            place = georeference(scene.grid)
            height, width = (scene.shape[axis] for axis in place.axes)
            if height * width != math.prod(scene.shape) or (areas := place.row_areas(height)) is None:
                return None
            scenes.append((math.prod(scene.shape[place.axes[0] + 1 :]), areas))
        return cls(np.cumsum([0] + [math.prod(scene.shape) for scene in each]), scenes)

    def __call__(self, positions: np.ndarray) -> np.ndarray:
        """`positions` ascend."""
        parts = np.split(positions, np.searchsorted(positions, self.starts[1:-1]))
        located = zip(parts, self.starts, self.scenes, strict=False)
        return np.concatenate([areas[(part - start) // step % len(areas)] for part, start, (step, areas) in located])
