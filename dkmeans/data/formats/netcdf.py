"""NetCDF files. xarray reads what they declare, and each task the stored values of its own box."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from dkmeans.data import remote
from dkmeans.data.boxes import Box
from dkmeans.data.cube import Cube, Group
from dkmeans.data.formats.xarrays import decoded, group_of, netcdf_marks, xr
from dkmeans.data.location import Location, naming
from dkmeans.data.source import stored
from dkmeans.extras import require

# `open_groups` does not heed decode_cf=False.
_AS_STORED: dict = dict.fromkeys(("mask_and_scale", "decode_times", "decode_timedelta", "decode_coords"), False)


def open_netcdf(location: Location) -> Group:
    """Every variable, by its path: those of the root have bare names."""
    group: Group = {}
    above: dict[str, dict] = {}  # the coordinates of each group, which those within it inherit
    with naming(location), _groups(location) as (classic, groups):
        for path, raw in sorted(groups.items()):
            dataset, prefix = decoded(raw), f"{path}/".lstrip("/")
            for name, variable in dataset.variables.items():
                if name in dataset.coords or variable.ndim == 0:  # such as a grid mapping
                    variable.load()
            inherited = above.get(path.rpartition("/")[0] or "/", {})
            above[path] = inherited | {dim: dataset.variables[dim] for dim in dataset.indexes}
            fitting = {dim: each for dim, each in above[path].items() if dataset.sizes.get(dim) == each.size}
            group |= group_of(dataset.assign_coords(fitting), partial(_cube, location, classic, prefix, raw), prefix)
    return group


@contextmanager
def _groups(location: Location) -> Iterator[tuple[bool, dict[str, xr.Dataset]]]:
    with location.open() as file:
        classic = file.read(3) == b"CDF"
        file.seek(0)
        if classic:  # Given a path, SciPy maps the file; given a file object, it would read all of it.
            groups = {"/": xr.open_dataset(remote.local_path(location), engine="scipy", decode_cf=False)}
        else:
            groups = xr.open_groups(file, engine="h5netcdf", **_AS_STORED, phony_dims="access")
        try:
            yield classic, groups
        finally:
            for dataset in groups.values():
                dataset.close()


def _cube(location: Location, classic: bool, prefix: str, raw: xr.Dataset, array: xr.DataArray) -> Cube:
    variable = raw.variables[array.name]
    reader = partial(_read_classic if classic else _read, location, f"{prefix}{array.name}")
    chunks = variable.encoding.get("chunksizes")
    source = stored(reader, variable.shape, variable.dtype, chunks, location, remote.buffer_bytes(location))
    return Cube.declared(source, variable.attrs, *netcdf_marks(variable.dtype, variable.attrs)).with_coordinates(array)


def _read(location: Location, path: str, box: Box, _offered: np.ndarray | None) -> np.ndarray:
    h5netcdf = require("h5netcdf", "xarray")
    with location.open() as file, naming(location), h5netcdf.File(file, "r", phony_dims="access") as dataset:
        return dataset[path][box]


def _read_classic(location: Location, name: str, box: Box, _offered: np.ndarray | None) -> np.ndarray:
    from scipy.io import netcdf_file

    location.check()
    with naming(location), netcdf_file(remote.local_path(location)) as dataset:
        return dataset.variables[name].data[box].astype(dataset.variables[name].data.dtype.newbyteorder("="))
