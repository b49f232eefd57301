"""NetCDF and GeoTIFF files, which xarray opens."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from dask.task_spec import Task

from dkmeans.data.boxes import Box, Edges, regular_edges
from dkmeans.data.formats.cubes import Cube, Group
from dkmeans.data.formats.xarrays import group_of, xr
from dkmeans.data.location import Location
from dkmeans.data.source import Source, check_chunk
from dkmeans.extras import require

Opener = Callable[[Location], AbstractContextManager[Any]]  # gives a Dataset of the stored values

_BANDS = "bands"
_UNMASKED = "unmasked_dtype"  # of a variable that is read as floats, with NaN for its masked cells


class FileSource(Source):
    """A variable of a file. Each task opens the file itself, so no handle is shared or left open."""

    def __init__(self, opener: Opener, location: Location, array: Any) -> None:
        self.opener, self.location, self.name = opener, location, array.name
        self.shape, self.dtype = array.shape, np.dtype(array.encoding.get(_UNMASKED, array.dtype))
        chunks = array.encoding.get("preferred_chunks") or {}
        self.chunks = [chunks.get(dim, 1) for dim in array.dims]
        check_chunk(self.chunks, self.dtype, location)

    def edges(self, axis: int) -> Edges | None:
        return regular_edges(self.shape[axis], self.chunks[axis]) if self.chunks[axis] > 1 else None

    def box(self, box: Box) -> Task:
        return Task(None, _read, self, box)


def _read(source: FileSource, box: Box) -> np.ndarray:
    with _naming(source.location), source.opener(source.location) as dataset:
        values = dataset.variables[source.name][box].values
    if values.dtype.kind == "f" != source.dtype.kind:
        values = np.ma.masked_array(np.nan_to_num(values), np.isnan(values))
    return values.astype(source.dtype, copy=False)


@contextmanager
def _naming(location: Location) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise
    except (OSError, ValueError) as error:
        cause = str(error.__cause__ or error).replace(location.url, str(location))
        raise OSError(f"Cannot read {location}: {cause}") from None


@contextmanager
def _netcdf(location: Location) -> Iterator[Any]:
    with location.open() as file:
        engine = "scipy" if file.read(3) == b"CDF" else "h5netcdf"
        file.seek(0)
        # Given a path, SciPy maps the file; given a file object, it would read all of it.
        with xr.open_dataset(location.url if location.local else file, engine=engine, decode_cf=False) as raw:
            yield raw


@contextmanager
def _geotiff(location: Location) -> Iterator[Any]:
    rasterio, rioxarray = require("rasterio", "xarray"), require("rioxarray", "xarray")
    location.open().close()  # for the error that names a path out of sight
    system, path = location.resolve()
    options = {} if location.local else {"opener": system}
    with rasterio.Env(), rasterio.open(path, **options) as file:
        # Not an alpha band: GDAL calls the fourth of four byte bands that, even when it is infrared.
        masked = file.mask_flag_enums[0] == [rasterio.enums.MaskFlags.per_dataset]
        with rioxarray.open_rasterio(path, masked=masked, cache=False, lock=False, **options) as bands:
            if masked:
                bands.encoding[_UNMASKED], bands.attrs["nodata"] = file.dtypes[0], file.nodata
            yield bands.to_dataset(name=_BANDS)


def from_netcdf(location: Location) -> Group:
    return _from_file(_netcdf, location)


def from_geotiff(location: Location) -> Cube:
    return replace(_from_file(_geotiff, location).variable(_BANDS), default=0)


def _from_file(opener: Opener, location: Location) -> Group:
    with _naming(location), opener(location) as raw:
        dataset = xr.decode_cf(raw, decode_timedelta=False)
        for coordinate in dataset.variables.values():
            if coordinate.ndim == 0:  # a grid mapping
                coordinate.load()
        for name in dataset.coords:
            dataset.variables[name].load()
    return group_of(
        dataset, lambda name: Cube.declared(FileSource(opener, location, raw[name]), raw[name].attrs, math.nan)
    )
