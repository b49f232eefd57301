"""GeoTIFF, and other rasters that GDAL reads. Each task opens the file itself, so no handle is shared or left open."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from dkmeans.data import remote
from dkmeans.data.boxes import Box
from dkmeans.data.cube import Cube
from dkmeans.data.decoder import Encoding
from dkmeans.data.formats.xarrays import xr
from dkmeans.data.location import Location, naming
from dkmeans.data.source import room, stored
from dkmeans.extras import require

if TYPE_CHECKING:
    import rasterio
else:
    rasterio = require("rasterio", "xarray")
require("rioxarray", "xarray")  # for `.rio`

_DRIVERS = {".vrt": "VRT", ".jp2": "JP2OpenJPEG"}
# Pixels that show whether an alpha band is a mask, taken in windows of this side from all over the scene.
_ALPHA_PIXELS, _ALPHA_WINDOW = 1 << 18, 128
_MARKING_TAGS = ("_FillValue", "missing_value", "valid_range", "valid_min", "valid_max")
_CRS = "spatial_ref"


def open_raster(location: Location) -> Cube:
    files = {location.resolve()[1]: location}
    with _opened(location, files) as file:
        bands = list(file.indexes)
        # GDAL looks for the files that belong to this one only now, and tasks open just those that it found.
        masked = file.mask_flag_enums[0] == [rasterio.enums.MaskFlags.per_dataset]
        cube = _cube(file, partial(_read, location, files, bands, 0 if masked else None), bands, location)
        if len(bands) not in (2, 4) or file.colorinterp[-1] != rasterio.enums.ColorInterp.alpha or not _is_mask(file):
            return cube
        colours = _cube(file, partial(_read, location, files, bands[:-1], bands[-1]), bands[:-1], location)
        return replace(colours, with_alpha=cube)


def _cube(file: "rasterio.DatasetReader", reader: partial, bands: list[int], location: Location) -> Cube:
    dtype, shape = np.result_type(*file.dtypes), (len(bands), file.height, file.width)
    source = stored(reader, shape, dtype, (len(bands), *file.block_shapes[0]), location, remote.buffer_bytes(location))
    encodings: list[Encoding] = []
    for band in bands:
        at, tags = band - 1, file.tags() | file.tags(band)
        attributes = {"nodata": file.nodatavals[at], "scale_factor": file.scales[at], "add_offset": file.offsets[at]}
        attributes |= {name: tags[name] for name in _MARKING_TAGS if name in tags}
        encodings += Cube.declared(replace(source, dtype=np.dtype(file.dtypes[at])), attributes, math.nan).encodings

    grid, coords = file.transform, {"band": np.array(bands)}
    if grid.is_rectilinear and not grid.b:  # A rotated grid is placed by its transform alone.
        coords["y"] = grid.f + grid.e * (np.arange(file.height) + 0.5)
        coords["x"] = grid.c + grid.a * (np.arange(file.width) + 0.5)
    array = xr.DataArray(np.broadcast_to(0, shape), coords, ("band", "y", "x"))
    array.rio.write_transform(grid, _CRS, inplace=True)  # A copy would have the size of the scene.
    if file.crs:
        array.rio.write_crs(file.crs, _CRS, inplace=True)
    if any(descriptions := file.descriptions[: len(bands)]) and len(set(descriptions)) > 1:
        array.attrs["long_name"] = descriptions
    return Cube(source, encodings if len(set(encodings)) > 1 else encodings[:1], default=0).with_coordinates(array)


def _is_mask(file: "rasterio.DatasetReader") -> bool:
    """GDAL calls the fourth of four byte bands alpha even when it is infrared, so its values must tell."""
    if np.dtype(file.dtypes[-1]).kind != "u":
        return False
    opaque, seen = np.iinfo(file.dtypes[-1]).max, 0
    corners = np.mgrid[: file.height : _ALPHA_WINDOW, : file.width : _ALPHA_WINDOW].reshape(2, -1).T
    for y, x in np.random.default_rng(0).permutation(corners).tolist():
        values = file.read(file.count, window=((y, y + _ALPHA_WINDOW), (x, x + _ALPHA_WINDOW)))
        if not np.isin(values, (0, 255, opaque)).all():
            return False
        if (seen := seen + int(np.count_nonzero(values))) >= min(_ALPHA_PIXELS, file.height * file.width // 16):
            break
    return True


class _PixelReader(rasterio.DatasetReader):
    """For tasks, which need only pixels. Looking up the CRS would be most of the time that opening takes."""

    def read_crs(self) -> None:
        return None

    def read_transform(self) -> tuple[float, ...]:
        return rasterio.Affine.identity().to_gdal()


@contextmanager
def _opened(
    location: Location, files: dict[str, Location], *, in_task: bool = False
) -> Iterator["rasterio.DatasetReader"]:
    """`files` holds the remote files that GDAL has asked for, by path. Only a VRT asks for new ones in a task."""
    location.check()
    opening = _PixelReader if in_task else rasterio.open
    if not location.local:
        search = not in_task or location.suffix == ".vrt"
        opening = partial(rasterio.open, opener=partial(_open_remote, location, files, search))
    driver = _DRIVERS.get(location.suffix, "GTiff")
    with naming(location), rasterio.env.env_ctx_if_needed(), opening(location.resolve()[1], driver=driver) as file:
        yield file


def _open_remote(
    location: Location, files: dict[str, Location], search: bool, path: str, mode: str = "rb"
) -> io.IOBase:
    folder, _, _ = location.resolve()[1].rpartition("/")
    if path not in files:
        if not (search and path.startswith(f"{folder}/")):
            raise FileNotFoundError(path)
        try:
            files[path] = Location(
                str(location).rpartition("/")[0] + path.removeprefix(folder), location.options
            ).pinned()
        except PermissionError:  # What S3 says of an absent object, to those who may not list.
            raise FileNotFoundError(path) from None
    return remote.open_remote(files[path])


def _read(
    location: Location,
    files: dict[str, Location],
    bands: list[int],
    mask: int | None,
    box: Box,
    offered: np.ndarray | None,
) -> np.ndarray:
    """`mask` is the number of an alpha band, or 0 for the file's own mask."""
    window, bands = tuple((part.start, part.stop) for part in box[1:]), bands[box[0]]
    with _opened(location, files, in_task=True) as file:
        values = room(offered, box, np.result_type(*file.dtypes))
        if len(set(file.dtypes)) == 1:
            file.read(bands, window=window, out=values)
        else:
            for band, plane in zip(bands, values, strict=True):
                file.read(band, window=window, out=plane)
        if mask is None:
            return values
        absent = (file.read(mask, window=window) if mask else file.read_masks(1, window=window)) == 0
    return np.ma.masked_array(values, np.broadcast_to(absent, values.shape))
