"""Recognising an input as a cube, a group of cubes or a table. A format's module is imported only when it is met."""

import os
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from dkmeans.data.cube import Cube, Group
from dkmeans.data.formats import folders
from dkmeans.data.location import Location, at_once
from dkmeans.data.schema import Names
from dkmeans.data.source import in_memory
from dkmeans.errors import Parameter, ParameterError
from dkmeans.extras import require

if TYPE_CHECKING:
    from dkmeans.data.table import Table

type Origin = Cube | Group | Table

# The module and the function that open each kind of file.
FILES = {
    ".npy": "arrays.open_npy",
    ".npz": "sparse_arrays.open_npz",
    **dict.fromkeys(folders.PARQUET, "parquet.open_parquet"),
    **dict.fromkeys((".csv", ".tsv", ".txt"), "csv_rows.open_csv"),
    **dict.fromkeys((".nc", ".nc4"), "netcdf.open_netcdf"),
    **dict.fromkeys((".h5", ".hdf5", ".h5ad"), "hdf5.open_hdf5"),
    **dict.fromkeys((".tif", ".tiff", ".vrt", ".jp2"), "rasters.open_raster"),
}
# Those for each kind of object: its package and classes.
_OBJECTS = {
    ("zarr", "Array", "Group"): "zarr_stores.from_zarr",
    ("scipy.sparse", "sparray", "spmatrix"): "sparse_arrays.from_sparse",
    ("sparse", "SparseArray"): "sparse_arrays.from_sparse",
    ("anndata", "AnnData"): "anndata.from_anndata",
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
_INNER_PATH = re.compile(r"(?i)(.*\.(?:nc4?|h5|h5ad|hdf5))/(.+)")


def is_a(value: object, module: str, *classes: str) -> bool:
    """`isinstance`, without importing a package that the caller has not."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, name) for name in classes))


def is_sparse_group(attributes: Mapping) -> bool:
    """Whether a Zarr or HDF5 group with these attributes is one of AnnData's sparse matrices."""
    return attributes.get("encoding-type") in ("csr_matrix", "csc_matrix")


def var_beside(path: str) -> str | None:
    """Where AnnData keeps the names of the columns, if `path` is that of one of its matrices."""
    found = re.fullmatch(r"(.*/)?(?:X|layers/[^/]+)", path)
    return f"{found[1] or ''}var" if found else None


def _opener(name: str) -> Callable[..., Origin]:
    module, function = name.split(".")
    if module in _TABLE_MODULES:
        require("pyarrow", "tables")
    return getattr(import_module(f"{__name__}.{module}"), function)


def is_known(value: object) -> bool:
    return any(is_a(value, *kind) for kind in _OBJECTS)


def discover(
    source: object, storage_options: Mapping | None = None, csv: Mapping | None = None, expected: Names = ()
) -> "tuple[Origin | list[str], Names]":
    """What `source` offers, or the paths that a folder or a glob stands for; and the paths or URLs that it names."""
    if isinstance(source, str | os.PathLike):
        location = Location.of(source, dict(storage_options or {}))
        origin = _from_path(location, csv, expected)
        if csv is not None and not isinstance(origin, list) and not getattr(origin, "untyped", False):
            raise ParameterError(Parameter("csv"), f" applies to a .csv, .tsv or .txt file, and {location} is none.")
        return origin, (str(location),)
    if csv is not None:
        raise ParameterError(Parameter("csv"), " applies to a .csv, .tsv or .txt file, and the input is none.")
    if isinstance(source, dict) and not is_known(source):  # One of SciPy's sparse formats is a dict too.
        return _from_dict(source, storage_options)
    if storage_options is not None:
        problem = " apply to a URL, but the data is already in memory or opened."
        raise ParameterError(Parameter("storage_options"), problem)
    if type(source) is np.ndarray:
        return Cube(in_memory(source)), ()
    for kind, opener in _OBJECTS.items():
        if is_a(source, *kind):
            place = import_module(f"{__name__}.zarr_reader").place_of(source) if kind[0] == "zarr" else None
            return _opener(opener)(source), (str(place),) if place else ()
    array = np.asanyarray(source)  # A variable of netCDF4 gives a masked array.
    return Cube(in_memory(array if np.ma.isMaskedArray(array) else np.asarray(array))), ()


def only_array(source: object, storage_options: Mapping | None) -> tuple[Cube | None, Names]:
    """`source` if it is one array, or a group of one. The options apply only if it is a URL."""
    origin, locations = discover(source, storage_options if isinstance(source, str) and "://" in source else None)
    if isinstance(origin, dict) and len(origin) == 1:
        origin = next(iter(origin.values()))()
    return origin if isinstance(origin, Cube) else None, locations


def _from_dict(entries: dict, storage_options: Mapping | None) -> tuple[Group, Names]:
    """A variable for each entry or, if it has several bands, for each of those."""
    if not entries:
        raise ValueError("The dict is empty. Give it an array or a file for each feature.")
    group: Group = {}
    opened = at_once(partial(only_array, storage_options=storage_options), list(entries.values()))
    for name, (cube, _) in zip(entries, opened, strict=True):
        if cube is None:
            raise ValueError(f"Each entry of a dict must be one array, and {name!r} is a table or several.")
        if cube.default is None and "band" in (cube.dims or ()) and len(cube.source.shape) == 3:
            cube = replace(cube, default=(cube.dims or ()).index("band"))
        bands = [cube] if cube.default is None else list(map(cube.band, range(cube.length(cube.default))))
        for number, band in enumerate(bands, 1):
            group[f"{name}_{number}" if bands[1:] else str(name)] = partial(replace, band, listed=True)
    return group, tuple(location for _, locations in opened for location in locations)


def _from_path(location: Location, csv: Mapping | None = None, expected: Names = ()) -> "Origin | list[str]":
    if (matches := folders.matching(location)) is not None:
        return matches
    if (inner := _INNER_PATH.fullmatch(location.url)) and folders.is_file(file := Location(inner[1], location.options)):
        return _within(_opener(FILES[file.suffix])(file.pinned()), inner[2], file)
    if location.suffix == ".h5ad" and folders.is_file(location):
        return _from_path(location / "X", None)
    if location.suffix in FILES and folders.is_file(location):
        opener = FILES[location.suffix]
        return _opener(opener)(location.pinned(), *((csv, expected) if opener == FILES[".csv"] else ()))
    if store := folders.opener_of(location):
        return _opener(store)(location)
    if folders.is_file(location):
        raise ValueError(f"{location} is neither a Zarr store nor a file that ends in {', '.join(FILES)}.")
    tails = folders.files_in(location)
    if parquet := folders.parquet_among(location, tails, {*FILES, ".zarr"}):
        return _opener("parquet.open_folder")(location, parquet)
    return [(location / tail).url for tail in folders.of_one_kind(location, tails, FILES | {".zarr": "zarr"})]


def _within(group: Any, path: str, file: Location) -> Origin:
    """A variable or a subgroup of a file."""
    if path in group:
        return group[path]()
    if inner := {name.removeprefix(f"{path}/"): cube for name, cube in group.items() if name.startswith(f"{path}/")}:
        return inner
    raise ValueError(f"{file} has no variable or group {path!r}. It has {', '.join(map(repr, group))}.")
