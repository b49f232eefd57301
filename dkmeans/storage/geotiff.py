"""Labels and distances as tiled, compressed GeoTIFFs with overviews, written a piece at a time."""

import math
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dkmeans.colors import palette
from dkmeans.data import NO_LABEL
from dkmeans.engine.machine import local_threads
from dkmeans.extras import require
from dkmeans.storage.georeference import Georeference, georeference
from dkmeans.storage.label_map import LabelMap
from dkmeans.storage.pieces import DISTANCE, LABELS, Piece

if TYPE_CHECKING:
    from rasterio.io import DatasetWriter

_TILE = 256
_MOST_BANDS = 2**16 - 1
# GDAL would keep up to 5% of the machine's memory in tiles that are already written.
_CACHE_BYTES = 16 * 2**20
_PROBE_BYTES = 2**16


def place(labels: LabelMap) -> Georeference:
    """The grid of the GeoTIFF. Raises if `labels` cannot be one."""
    if (ndim := len(labels.shape)) < 2:
        raise ValueError("A GeoTIFF holds a map, and these labels have one dimension; write .parquet, .csv or .npy.")
    found = Georeference((ndim - 2, ndim - 1)) if labels.grid is None else georeference(labels.grid)
    if found.uneven:
        raise ValueError("A GeoTIFF needs evenly spaced coordinates, and these are not; write .nc or .zarr.")
    if (bands := labels.labels.size // math.prod(labels.shape[axis] for axis in found.axes)) > _MOST_BANDS:
        raise ValueError(f"These labels would take {bands:,} bands of a GeoTIFF; write .nc or .zarr.")
    return found


@dataclass(frozen=True)
class Raster:
    """The files to write. Axes other than y and x, such as time or rank, become bands in C order."""

    shape: tuple[int, ...]
    place: Georeference
    n_clusters: int
    distance_dtype: np.dtype | None  # None if there are only labels

    @classmethod
    def of(cls, labels: LabelMap) -> "Raster":
        dtype = labels.written[DISTANCE].dtype if DISTANCE in labels.written else None
        return cls(tuple(map(int, labels.labels.shape)), place(labels), labels.n_clusters, dtype)

    def whole_tiles(self, chunk: tuple[int, ...]) -> tuple[int, ...]:
        """`chunk`, grown so that no tile is compressed twice."""
        return tuple(side + -side % _TILE if axis in self.place.axes else side for axis, side in enumerate(chunk))

    def write(self, folder: Path, pieces: Iterable[Piece]) -> None:
        rasterio = require("rasterio", "xarray")
        with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES):
            try:
                self._write_cells(folder, pieces)
            except rasterio.RasterioIOError:
                _check_room(folder / LABELS)
                raise
            for path in list(folder.iterdir()):
                _check_room(path)
                with (
                    rasterio.open(path, "r+") as file,
                    rasterio.Env(ZLEVEL_OVERVIEW=1, GDAL_NUM_THREADS=local_threads()),
                ):
                    levels = max(1, math.ceil(math.log2(max(file.shape) / _TILE)))
                    # The mean of two labels is no label.
                    resampling = rasterio.enums.Resampling["mode" if path.name == LABELS else "average"]
                    file.build_overviews([2 << level for level in range(levels)], resampling)

    def _write_cells(self, folder: Path, pieces: Iterable[Piece]) -> None:
        with ExitStack() as stack:
            files = {LABELS: stack.enter_context(self._create_labels(folder / LABELS))}
            if self.distance_dtype is not None:
                files[DISTANCE] = stack.enter_context(self._create(folder / DISTANCE, self.distance_dtype, np.nan))
            for piece in pieces:
                for name, file in files.items():
                    self._write_piece(file, piece.box, piece.arrays[name])

    @property
    def _bands(self) -> np.ndarray:
        """The number of the band for each index of the other axes."""
        others = [length for axis, length in enumerate(self.shape) if axis not in self.place.axes]
        return 1 + np.arange(math.prod(others)).reshape(others)

    def _create_labels(self, path: Path) -> "DatasetWriter":
        """In the narrowest type, whose largest value marks a missing cell: -1 wraps around to it."""
        dtype = np.min_scalar_type(self.n_clusters)
        if dtype.itemsize > 2:
            return self._create(path, np.dtype(np.int32), NO_LABEL)
        file = self._create(path, dtype, np.iinfo(dtype).max)
        if file.count == 1:  # TIFF has no palette for several bands.
            colors = np.rint(255 * palette(self.n_clusters)).astype(int).tolist()
            file.write_colormap(1, {label: (*color, 255) for label, color in enumerate(colors)})
        return file

    def _create(self, path: Path, dtype: np.dtype, nodata: float) -> "DatasetWriter":
        rasterio = require("rasterio", "xarray")
        height, width = (self.shape[axis] for axis in self.place.axes)
        transform = self.place.transform or rasterio.Affine(1, 0, 0, 0, -1, height)
        grid = {"height": height, "width": width, "transform": transform, "crs": self.place.crs}
        cells = {"count": self._bands.size, "dtype": dtype, "nodata": nodata, "photometric": "minisblack"}
        layout = {"tiled": True, "blockxsize": _TILE, "blockysize": _TILE, "interleave": "band", "bigtiff": "if_safer"}
        compression = {"compress": "deflate", "zlevel": 1, "num_threads": local_threads()}
        return rasterio.open(path, "w", driver="GTiff", **compression, **grid, **cells, **layout)

    def _write_piece(self, file: "DatasetWriter", box: tuple[slice, ...], values: np.ndarray) -> None:
        rows, columns = (box[axis] for axis in self.place.axes)
        bands = self._bands[tuple(side for axis, side in enumerate(box) if axis not in self.place.axes)]
        planes = np.moveaxis(values, self.place.axes, (-2, -1)).astype(file.dtypes[0])
        window = (rows.start, rows.stop), (columns.start, columns.stop)
        file.write(planes.reshape(-1, *planes.shape[-2:]), np.ravel(bands).tolist(), window=window)


def _check_room(path: Path) -> None:
    """Raise the system's own error unless the file can double, which is more than its overviews take.

    GDAL does not say that a disk is full, passes over it when it closes a file, and crashes on it in overviews.
    """
    with path.open("ab") as file:
        size = file.tell()
        for _ in range(size // _PROBE_BYTES + 1):
            file.write(bytes(_PROBE_BYTES))
        file.truncate(size)
