"""Recognising an input. Each format's module is imported only when it is met."""

import os
import sys
from typing import Any

import numpy as np

from dkmeans.data.catalog import Catalog, Names
from dkmeans.data.formats.arrays import DaskSource, MemorySource, NpySource
from dkmeans.data.formats.cubes import Cube
from dkmeans.data.location import Location

_ZARR_METADATA = ("zarr.json", ".zarray", ".zgroup")
_PARQUET = (".parquet", ".parq", ".pq")
_DELIMITED = (".csv", ".tsv", ".txt")
_NETCDF = (".nc", ".nc4")
_GEOTIFF = (".tif", ".tiff")
_FILES = (".npy", *_PARQUET, *_DELIMITED, *_NETCDF, *_GEOTIFF)


def is_a(value: Any, module: str, *classes: str) -> bool:
    """`isinstance`, without importing a package that the caller has not."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, name) for name in classes))


def discover(source: Any, storage_options: dict[str, Any] | None = None) -> tuple[Catalog, str | None]:
    """What `source` offers, and its path or URL if it has one."""
    if isinstance(source, str | os.PathLike):
        location = Location.of(source, storage_options)
        return _from_path(location), str(location)
    if storage_options is not None:
        raise ValueError("storage_options apply to a URL, but the data is already in memory or opened.")
    if type(source) is np.ndarray:
        return Cube(MemorySource(source)), None
    if is_a(source, "zarr", "Array", "Group"):
        from dkmeans.data.formats.zarr_chunks import place_of
        from dkmeans.data.formats.zarr_metadata import from_zarr

        return from_zarr(source), place_of(source)
    return _from_object(source), None


def aligned(values: Any, like: Any, dims: Names | None) -> Any:
    """A DataArray of weights or labels with its dimensions, and its cells along them, in the order of `like`."""
    if not (dims and is_a(values, "xarray", "DataArray") and set(values.dims) == set(dims)):
        return values
    for dim, theirs in getattr(like, "indexes", {}).items():
        own = values.indexes.get(dim)
        if dim in dims and own is not None and own.is_unique and not own.equals(theirs) and set(own) == set(theirs):
            values = values.sel({dim: theirs})
    return values.transpose(*dims)


def _from_object(source: Any) -> Catalog:
    if is_a(source, "dask.array", "Array"):
        return Cube(DaskSource(source))
    if is_a(source, "dask.dataframe", "Series"):
        return Cube(DaskSource(source.to_dask_array()))
    if (eager := is_a(source, "pandas", "DataFrame")) or is_a(source, "dask.dataframe", "DataFrame"):
        from dkmeans.data.formats.frames import DaskFrame, Frame

        return Frame(source) if eager else DaskFrame(source)
    if is_a(source, "xarray", "DataArray", "Dataset"):
        from dkmeans.data.formats.xarrays import from_xarray

        return from_xarray(source)
    if is_a(source, "scipy.sparse", "sparray", "spmatrix") or is_a(source, "sparse", "SparseArray"):
        raise TypeError("Sparse data was passed, but dense data is required. Convert it with .toarray().")
    return Cube(MemorySource(source if isinstance(source, np.ma.MaskedArray) else np.asarray(source)))


def _from_path(location: Location) -> Catalog:
    system, path = location.resolve()
    system.invalidate_cache()  # The input may have been rewritten since it was last listed.
    suffix = location.suffix
    if suffix not in _FILES and any(system.exists(f"{path}/{name}") for name in _ZARR_METADATA):
        from dkmeans.data.formats.zarr_metadata import from_store

        return from_store(location)
    if not system.exists(path):
        raise FileNotFoundError(f"There is no file or folder {location}.")
    if suffix in _PARQUET or (suffix != ".zarr" and system.isdir(path)):
        from dkmeans.data.formats.parquet import Parquet

        return Parquet(location)
    if suffix in _DELIMITED:
        from dkmeans.data.formats.delimited import Delimited

        return Delimited(location)
    if suffix in _NETCDF + _GEOTIFF:
        from dkmeans.data.formats.scenes import from_geotiff, from_netcdf

        return from_netcdf(location) if suffix in _NETCDF else from_geotiff(location)
    if suffix == ".npy":
        return Cube(NpySource(location))
    raise ValueError(f"{location} is neither a Zarr store nor a file that ends in {', '.join(_FILES)}.")
