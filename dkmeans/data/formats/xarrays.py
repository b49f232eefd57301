"""xarray objects, and the NetCDF and GeoTIFF files that xarray opens."""

import functools
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from dask.task_spec import Task

from dkmeans.data.block import NO_LABEL
from dkmeans.data.boxes import Box, Edges, regular_edges
from dkmeans.data.catalog import Catalog, Names
from dkmeans.data.formats.arrays import DaskSource
from dkmeans.data.formats.cubes import Cube, Group
from dkmeans.data.location import Location
from dkmeans.data.recipe import Encoding
from dkmeans.data.source import Source, check_chunk
from dkmeans.extras import require

xr = require("xarray", "xarray")

Opener = Callable[[Location], AbstractContextManager[Any]]  # gives a Dataset of the stored values

_BANDS = "bands"


def from_xarray(data: Any) -> Catalog:
    if isinstance(data, xr.DataArray):
        return with_coordinates(_in_process(data), data)
    return group_of(data, lambda name: _in_process(data[name]))


def group_of(dataset: Any, cube: Callable[[Any], Cube]) -> Group:
    """The data variables of `dataset`, with its coordinates and the values that `cube` finds for a name."""
    links = (each.attrs.get(key) for each in dataset.variables.values() for key in ("grid_mapping", "bounds"))
    dataset = dataset.set_coords([name for name in links if name in dataset.data_vars])
    names = {str(name): name for name in dataset.data_vars}
    return Group(tuple(names), lambda name: with_coordinates(cube(names[name]), dataset[names[name]]))


def with_coordinates(cube: Cube, array: Any) -> Cube:
    """`cube`, with the dimension names, coordinates and CRS of the DataArray `array`."""
    ticks = {
        str(dim): tuple(index)
        for dim, index in array.indexes.items()
        if dim in array.dims and index.inferred_type == "string"
    }
    crs = array.attrs.get("grid_mapping", array.encoding.get("grid_mapping"))
    dress = functools.partial(_dress, array.coords.to_dataset(), crs)
    return replace(cube, dims=tuple(map(str, array.dims)), ticks=ticks, dress=dress)


def _dress(coordinates: Any, crs: str | None, dims: Names, values: Any) -> Any:
    coords = coordinates.drop_dims(set(coordinates.dims) - set(dims)).coords
    if values.ndim == len(dims):
        array = xr.DataArray(values, coords, dims, "labels", {"_FillValue": NO_LABEL})
    else:
        array = xr.DataArray(values, coords, (*dims, "cluster"), "distances")
    if crs:
        array.encoding["grid_mapping"] = crs
    return array


def _in_process(array: Any) -> Cube:
    source = VariableSource(array.variable) if array.chunks is None else DaskSource(array.data)
    return _declared(source, array.attrs)


def _declared(source: Source, attributes: dict[str, Any]) -> Cube:
    if source.dtype.kind not in "biuf":
        return Cube(source)
    encoding = Encoding.declared(source.dtype, attributes, math.nan)
    if not {"scales", "offsets"} & attributes.keys():
        return Cube(source, [encoding])
    # rioxarray's attributes for bands that are packed differently
    bands = np.broadcast(attributes.get("scales", encoding.scale), attributes.get("offsets", encoding.offset))
    return Cube(source, [replace(encoding, scale=scale, offset=offset) for scale, offset in bands])


class VariableSource(Source):
    """An xarray variable without Dask: in memory, or read from its file as it is sliced."""

    lazy = False

    def __init__(self, variable: Any) -> None:
        self.variable, self.shape, self.dtype = variable, variable.shape, variable.dtype

    def box(self, box: Box) -> Task:
        return Task(None, np.asarray, self.variable[box])


class FileSource(Source):
    """A variable of a file. Each task opens the file itself, so no handle is shared or left open."""

    def __init__(self, opener: Opener, location: Location, array: Any) -> None:
        self.opener, self.location, self.name = opener, location, array.name
        self.shape, self.dtype = array.shape, array.dtype
        if array.attrs.get("_Unsigned") == "true" and self.dtype.kind == "i":
            self.dtype = np.dtype(f"u{self.dtype.itemsize}")
        chunks = array.encoding.get("preferred_chunks") or {}
        self.chunks = [chunks.get(dim, 1) for dim in array.dims]
        check_chunk(self.chunks, self.dtype, location)

    def edges(self, axis: int) -> Edges | None:
        return regular_edges(self.shape[axis], self.chunks[axis]) if self.chunks[axis] > 1 else None

    def box(self, box: Box) -> Task:
        return Task(None, _read, self, box)


def _read(source: FileSource, box: Box) -> np.ndarray:
    with _naming(source.location), source.opener(source.location) as dataset:
        return dataset.variables[source.name][box].values.astype(source.dtype, copy=False)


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
    with rasterio.Env(), rioxarray.open_rasterio(path, cache=False, lock=False, **options) as bands:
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
    return group_of(dataset, lambda name: _declared(FileSource(opener, location, raw[name]), raw[name].attrs))
