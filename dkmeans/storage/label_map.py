"""Labels and distances with their coordinates and CRS, as the variables that xarray reads them back from."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from dkmeans.data import NO_LABEL
from dkmeans.extras import require
from dkmeans.storage import strict_json
from dkmeans.storage.pieces import DISTANCE, LABELS, Array, Piece, Pieces, chunk_shape, cut

if TYPE_CHECKING:
    import xarray as xr

RANK = "rank"  # the dimension over a row's nearest centers


@dataclass(frozen=True)
class Variable:
    """An eager or lazy array, with what xarray needs to place it."""

    values: Array
    dims: tuple[str, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    fill_value: float | None = None


@dataclass(frozen=True)
class LabelMap:
    """The results for every row, in the input's shape."""

    labels: Array
    distances: "Array | None" = None
    grid: "xr.DataArray | None" = None  # an array over the rows, with the input's coordinates
    ranked: bool = False  # whether both results have a last axis over the nearest centers
    writes_distances: bool = False  # if not, they are only tallied
    n_clusters: int = np.iinfo(np.int32).max  # at most

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(int, self.labels.shape[: self.labels.ndim - self.ranked]))

    @property
    def chunk(self) -> tuple[int, ...]:
        return chunk_shape(self.labels, len(self.shape))

    @property
    def written(self) -> dict[str, Array]:
        return {name: values for name, values in self._arrays.items() if name == LABELS or self.writes_distances}

    def pieces(self, chunk: tuple[int, ...]) -> Pieces[Piece]:
        return cut(self._arrays, chunk)

    def variables(self, taken: Collection[str] = ()) -> tuple[dict[str, Variable], dict[str, Variable]]:
        """The results and their coordinates, avoiding the array and dimension names in `taken`."""
        ndim, rank = len(self.shape), (RANK,) * self.ranked
        dims = ("row",) if ndim == 1 else tuple(f"dim_{axis}" for axis in range(ndim))
        placing, coordinates = {}, {}
        if (grid := self.grid) is not None:
            grid = grid.reset_index([dim for dim in grid.dims if dim in grid.indexes and grid.indexes[dim].nlevels > 1])
            clashes = {*grid.dims, *grid.coords} & {*taken, *self.written, *rank}
            grid = grid.rename({name: f"input_{name}" for name in clashes})
            if grid_mapping := grid.attrs.get("grid_mapping", grid.encoding.get("grid_mapping")):
                placing["grid_mapping"] = grid_mapping
            if auxiliary := [str(name) for name in grid.coords if name not in grid.dims]:
                placing["coordinates"] = " ".join(auxiliary)
            dims = tuple(map(str, grid.dims))
            coordinates = {str(name): _coordinate(coordinate.variable) for name, coordinate in grid.coords.items()}
        results = {LABELS: Variable(self.labels, dims + rank, {"nodata": NO_LABEL, **placing}, NO_LABEL)}
        if DISTANCE in self.written:
            results[DISTANCE] = Variable(self.written[DISTANCE], dims + rank, placing, np.nan)
        return results, coordinates

    @property
    def _arrays(self) -> dict[str, Array]:
        return {LABELS: self.labels} | ({} if self.distances is None else {DISTANCE: self.distances})


def _coordinate(variable: "xr.Variable") -> Variable:
    coders = require("xarray.coders", "xarray")
    variable = variable.to_base_variable()
    variable.encoding = {}
    if getattr(variable.dtype, "tz", None):  # CF's times are in UTC.
        variable = variable.copy(data=np.asarray(variable.data, "datetime64[ns]"))
    for coder in (coders.CFDatetimeCoder(), coders.CFTimedeltaCoder()):
        variable = coder.encode(variable)
    values = variable.values if variable.chunks is None else variable.data
    if values.dtype.kind in "OS":
        values = np.asarray(values).astype(str)
    return Variable(values, tuple(map(str, variable.dims)), _storable(variable.attrs))


def _storable(attributes: Mapping[str, object]) -> dict[str, object]:
    kept = {}
    # Decoded values need no fill value, and xarray expects one of its own encoding there.
    # The variable that "bounds" names is not stored.
    for name in attributes.keys() - {"_FillValue", "bounds"}:
        with suppress(TypeError):
            kept[name] = strict_json.encode(attributes[name])
    return dict(sorted(kept.items()))
