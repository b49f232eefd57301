"""Recognising an input as a cube, a group of cubes or a table. A format's module is imported only when it is met."""

import os
import re
import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from dkmeans.data.cube import Cube, Group
from dkmeans.data.formats import folders
from dkmeans.data.location import Location
from dkmeans.data.source import in_memory
from dkmeans.errors import Parameter, ParameterError
from dkmeans.extras import require

if TYPE_CHECKING:
    from dkmeans.data.table import Table

Origin: TypeAlias = "Cube | Group | Table"

# The module and the function that open each kind of file.
FILES = {
    ".npy": "arrays.open_npy",
    **dict.fromkeys(folders.PARQUET, "parquet.open_parquet"),
    **dict.fromkeys((".csv", ".tsv", ".txt"), "csv_rows.open_csv"),
    **dict.fromkeys((".nc", ".nc4"), "netcdf.open_netcdf"),
    **dict.fromkeys((".h5", ".hdf5"), "hdf5.open_hdf5"),
    **dict.fromkeys((".tif", ".tiff", ".vrt", ".jp2"), "rasters.open_raster"),
}
# Those for each kind of object: its package and classes.
_OBJECTS = {
    ("zarr", "Array", "Group"): "zarr_stores.from_zarr",
    ("dask.array", "Array"): "arrays.from_dask",
    ("dask.dataframe", "Series"): "arrays.from_dask",
    ("xarray", "DataArray", "Dataset"): "xarrays.from_xarray",
    ("h5py", "Dataset", "Group"): "hdf5.from_h5py",
    ("pandas", "DataFrame"): "frames.from_pandas",
    ("dask.dataframe", "DataFrame"): "frames.from_dask",
    ("polars", "DataFrame", "LazyFrame"): "arrow.from_arrow",
    ("pyarrow", "Table", "RecordBatch", "RecordBatchReader"): "arrow.from_arrow",
    ("lance", "LanceDataset"): "arrow.from_lance",
    ("pyarrow.dataset", "Dataset"): "arrow.from_dataset",
    ("deltalake", "DeltaTable"): "arrow.from_delta",
}
_TABLE_MODULES = ("arrow", "csv_rows", "frames", "parquet")
_INNER_PATH = re.compile(r"(?i)(.*\.(?:nc4?|h5|hdf5))/(.+)")


def is_a(value: object, module: str, *classes: str) -> bool:
    """`isinstance`, without importing a package that the caller has not."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, name) for name in classes))


def _opener(name: str) -> Callable[..., Origin]:
    module, function = name.split(".")
    if module in _TABLE_MODULES:
        require("pyarrow", "tables")
    return getattr(import_module(f"{__name__}.{module}"), function)


def discover(
    source: Any, storage_options: Mapping | None = None, csv: Mapping | None = None
) -> tuple[Origin, str | None]:
    """What `source` offers, and its path or URL if it has one."""
    location = Location.of(source, dict(storage_options or {})) if isinstance(source, str | os.PathLike) else None
    if csv is not None and not (location and FILES.get(location.suffix) == FILES[".csv"]):
        raise ParameterError(Parameter("csv"), " applies to a .csv, .tsv or .txt file, and the input is none.")
    if location:
        return _from_path(location, csv), str(location)
    if storage_options is not None:
        raise ParameterError(
            Parameter("storage_options"), " apply to a URL, but the data is already in memory or opened."
        )
    if type(source) is np.ndarray:
        return Cube(in_memory(source)), None
    for kind, opener in _OBJECTS.items():
        if is_a(source, *kind):
            place = import_module(f"{__name__}.zarr_reader").place_of(source) if kind[0] == "zarr" else None
            return _opener(opener)(source), place and str(place)
    if is_a(source, "scipy.sparse", "sparray", "spmatrix") or is_a(source, "sparse", "SparseArray"):
        raise TypeError("Sparse data was passed, but dense data is required. Convert it with .toarray().")
    return Cube(in_memory(source if isinstance(source, np.ma.MaskedArray) else np.asarray(source))), None


def _from_path(location: Location, csv: Mapping | None) -> Origin:
    if (inner := _INNER_PATH.fullmatch(location.url)) and folders.is_file(file := Location(inner[1], location.options)):
        return _within(_from_path(file, None), inner[2], file)
    if location.suffix in FILES and folders.is_file(location):
        return _opener(FILES[location.suffix])(location.pinned(), **({"options": csv} if csv else {}))
    if opener := folders.opener_of(location):
        return _opener(opener)(location)
    if folders.is_file(location):
        raise ValueError(f"{location} is neither a Zarr store nor a file that ends in {', '.join(FILES)}.")
    if tails := folders.parquet_among(location, folders.files_in(location), FILES):
        return _opener("parquet.open_folder")(location, tails)
    raise ValueError(f"The folder {location} is no Zarr store and holds no Parquet file.")


def _within(group: Any, path: str, file: Location) -> Origin:
    """A variable or a subgroup of a file."""
    if path in group:
        return group[path]()
    if inner := {name.removeprefix(f"{path}/"): cube for name, cube in group.items() if name.startswith(f"{path}/")}:
        return inner
    raise ValueError(f"{file} has no variable or group {path!r}. It has {', '.join(map(repr, group))}.")
