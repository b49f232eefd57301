"""xarray objects."""

import itertools
import math
from collections.abc import Callable, Hashable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from dask.task_spec import Task

from dkmeans.data.boxes import Box, cut, regions_of
from dkmeans.data.cube import Cube, Group
from dkmeans.data.formats.arrays import dask_source
from dkmeans.data.source import Source
from dkmeans.extras import require

if TYPE_CHECKING:
    import xarray as xr
else:
    xr = require("xarray", "xarray")

_PACKING = ("scale_factor", "add_offset", "scales", "offsets")
_RANGE = ("valid_range", "valid_min", "valid_max")
# What NetCDF leaves in integer cells that were never written. Bytes have no such value.
_INTEGER_FILLS = {"i2": -32767, "u2": 65535, "i4": -2147483647, "u4": 4294967295, "i8": -(2**63) + 2, "u8": 2**64 - 2}
# Values that are looked at, to tell whether attributes still hold.
_SAMPLE_CELLS = 1 << 16
# More distinct values than this outside a valid range are measurements, not flags.
_MOST_FLAGS = 32


def from_xarray(data: "xr.DataArray | xr.Dataset") -> Cube | Group:
    if isinstance(data, xr.DataArray):
        return _cube(data)
    return group_of(data, _cube)


def group_of(dataset: "xr.Dataset", cube: Callable[["xr.DataArray"], Cube], prefix: str = "") -> Group:
    """The data variables of `dataset`, each to be opened by `cube`."""
    links = (each.attrs.get(key) for each in dataset.variables.values() for key in ("grid_mapping", "bounds"))
    dataset = dataset.set_coords([name for name in links if name in dataset.data_vars])
    return {f"{prefix}{name}": partial(_variable, cube, dataset, name) for name in dataset.data_vars}


def _variable(cube: Callable[["xr.DataArray"], Cube], dataset: "xr.Dataset", name: Hashable) -> Cube:
    return cube(dataset[name])


def decoded(raw: "xr.Dataset") -> "xr.Dataset":
    """A stored dataset with its coordinates decoded. Times that xarray cannot read, such as months, stay numbers."""
    try:
        return xr.decode_cf(raw, decode_timedelta=False)
    except ValueError, OverflowError:
        return xr.decode_cf(raw, decode_timedelta=False, decode_times=False)


def netcdf_marks(dtype: np.dtype, attributes: dict) -> tuple[float, ...]:
    """What is missing in a NetCDF variable without being declared."""
    fill = None if {"_FillValue", "_Unsigned"} & attributes.keys() else _INTEGER_FILLS.get(dtype.str[1:])
    return (math.nan,) if fill is None else (fill,)


def _cube(array: "xr.DataArray") -> Cube:
    if array.chunks is None:  # in memory, or read from its file as it is sliced
        source = Source(array.shape, array.dtype, partial(_slice_later, array.variable), [None] * array.ndim, False)
    else:
        source = dask_source(array.data)
    array = array.copy(deep=False)
    array.attrs = _still_true(array)
    from_netcdf = str(array.encoding.get("source", "")).lower().endswith((".nc", ".nc4"))
    marks = netcdf_marks(array.dtype, array.attrs) if from_netcdf else (math.nan,)
    return Cube.declared(source, array.attrs, *marks).with_coordinates(array)


def _slice_later(variable: "xr.Variable", box: Box) -> Task:
    return Task(None, np.asarray, variable[box])


def _still_true(array: "xr.DataArray") -> dict:
    """The attributes of `array` as they apply to its values. xarray keeps them through decoding and arithmetic."""
    attributes, encoding = dict(array.attrs), array.encoding
    if array.dtype.kind != "f":
        return attributes
    if {"scale_factor", "add_offset"} & encoding.keys():
        scale, offset = encoding.get("scale_factor", 1), encoding.get("add_offset", 0)
        for name, margin in ("valid_range", [-0.5, 0.5]), ("valid_min", -0.5), ("valid_max", 0.5):
            if np.asarray(attributes.get(name)).dtype.kind in "iu":  # still in the stored units
                attributes[name] = (np.asarray(attributes[name]) + margin) * scale + offset
    (declared,) = Cube.declared(Source((), array.dtype, np.asarray, []), attributes, math.nan).encodings
    packed = declared.packed or bool({"scales", "offsets"} & attributes.keys())
    if "dtype" in encoding or not (packed or declared.valid):  # Arithmetic would have dropped the encoding.
        return attributes
    values = _sample(array, declared.missing)
    stale: tuple[str, ...] = _PACKING + _RANGE if packed and not np.array_equal(values, np.rint(values)) else ()
    if declared.valid and len(np.unique(values[values != values.clip(*declared.valid)])) > _MOST_FLAGS:
        stale += _RANGE
    return {name: value for name, value in attributes.items() if name not in stale}


def _sample(array: "xr.DataArray", missing: tuple[float, ...]) -> np.ndarray:
    """The values of a box near the middle, or of the next that holds any."""
    edges = dask_source(array.data).edges if array.chunks else [None] * array.ndim
    regions = regions_of(cut(array.shape, edges, _SAMPLE_CELLS), array.shape)
    for region in itertools.chain(regions[len(regions) // 2 :], regions[: len(regions) // 2]):
        values = array.variable[region.slices].values.ravel()
        if (values := values[np.isfinite(values) & ~np.isin(values, missing)]).any():
            break
    return values
