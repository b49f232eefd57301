"""Where the cells of a label map lie on the earth, and how large they are."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dkmeans.extras import require

if TYPE_CHECKING:
    import xarray as xr
    from affine import Affine

# Coordinates this far from an even grid, in cells, are still on it: float32 longitudes are that coarse.
_UNEVEN = 0.05
_LATITUDES, _LONGITUDES = {"lat", "latitude", "degrees_north"}, {"lon", "longitude", "degrees_east"}
_EQUATOR_KM = 6378.137 * 2 * np.pi


@dataclass(frozen=True)
class Georeference:
    """A regular grid on two axes of a map."""

    axes: tuple[int, int]  # of y and x
    transform: "Affine | None" = None  # None if the coordinates are absent or uneven
    crs: str | None = None  # as WKT
    uneven: bool = False

    def row_areas(self, height: int) -> np.ndarray | None:
        """The square kilometers of one cell in each row, if the CRS says."""
        if self.crs is None or self.transform is None:
            return None
        pyproj = require("pyproj", "xarray")
        crs, transform = pyproj.CRS(self.crs), self.transform
        method = crs.coordinate_operation.method_name if crs.coordinate_operation else ""
        if crs.is_projected and not method.startswith(("Mercator", "Popular Visualisation")):
            return np.full(height, abs(transform.determinant) * crs.axis_info[0].unit_conversion_factor ** 2 / 1e6)
        if not (crs.geodetic_crs and transform.b == transform.d == 0):
            return None
        # Cells in degrees or in Mercator's meters shrink towards the poles, so measure them on an equal-area map.
        edges = transform.f + transform.e * np.arange(height + 1)
        edges = edges.clip(-90, 90) if crs.is_geographic else edges
        equal_area = pyproj.Transformer.from_crs(crs, "+proj=cea +datum=WGS84 +units=km", always_xy=True)
        north = equal_area.transform(np.zeros_like(edges), edges)[1]
        east = equal_area.transform([0, abs(transform.a)], [0, 0])[0]
        return abs(np.diff(north)) * ((east[1] - east[0]) % _EQUATOR_KM)


def map_dims(array: "xr.DataArray") -> tuple[Hashable, Hashable] | None:
    """The dimensions y and x, if their names or attributes say which they are."""
    y = next((dim for dim in array.dims if _words(array, dim) & {"y", "northing", *_LATITUDES}), None)
    x = next((dim for dim in array.dims if _words(array, dim) & {"x", "easting", *_LONGITUDES}), None)
    return None if x is None or y is None or x == y else (y, x)


def _words(array: "xr.DataArray", dim: Hashable) -> set[str]:
    return {str(word).lower() for word in (dim, array[dim].attrs.get("units"), array[dim].attrs.get("axis"))}


def georeference(grid: "xr.DataArray") -> Georeference:
    """Read it from the coordinates of a map. Latitude and longitude without a CRS are taken as WGS 84."""
    require("rioxarray", "xarray")
    # A map with a CRS lies along its last two dimensions, whatever they are called.
    if (dims := map_dims(grid) or (grid.dims[-2:] if grid.ndim > 1 and grid.rio.crs else None)) is None:
        return Georeference((grid.ndim - 2, grid.ndim - 1))
    y, x = dims
    axes, raster = (grid.dims.index(y), grid.dims.index(x)), grid.rio
    crs = raster.crs.to_wkt() if raster.crs else "EPSG:4326" if _words(grid, y) & _LATITUDES else None
    affine = require("affine", "xarray").Affine
    numbers = grid[raster.grid_mapping].attrs.get("GeoTransform") if raster.grid_mapping in grid.coords else None
    stored = affine.from_gdal(*map(float, numbers.split())) if isinstance(numbers, str) else None
    if not {x, y} <= grid.coords.keys():  # As in a rotated scene, which has only its stored transform.
        return Georeference(axes, stored, crs)
    across, down = _spacing(grid[x].values, stored and stored.a), _spacing(grid[y].values, stored and stored.e)
    if across is None or down is None:
        return Georeference(axes, uneven=True)
    computed = affine(across[1], 0, across[0], 0, down[1], down[0])
    # The stored transform is free of rounding, but stale if cells were cut off or thinned.
    is_current = stored and np.allclose(stored[:6], computed[:6], rtol=0, atol=1e-6 * abs(across[1]))
    return Georeference(axes, stored if is_current else computed, crs)


def _spacing(middles: np.ndarray, usual_step: float | None) -> tuple[float, float] | None:
    """The outer edge of the first cell and the step, if the cells are evenly spaced."""
    if middles.dtype.kind not in "iuf":
        return None
    even, step = np.linspace(float(middles[0]), float(middles[-1]), len(middles), retstep=True)
    step = step if len(middles) > 1 else np.float64(usual_step or np.nan)
    return (float(even[0] - step / 2), float(step)) if abs(middles - even).max() < _UNEVEN * abs(step) else None
