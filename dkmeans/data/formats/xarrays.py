"""xarray objects."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from dask.task_spec import Task

from dkmeans.data.block import NO_LABEL
from dkmeans.data.boxes import Box
from dkmeans.data.catalog import Catalog, Names
from dkmeans.data.formats.arrays import DaskSource
from dkmeans.data.formats.cubes import Cube, Group
from dkmeans.data.recipe import Encoding
from dkmeans.data.source import Source
from dkmeans.extras import require

xr = require("xarray", "xarray")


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
    attach_coords = functools.partial(_dress, array.coords.to_dataset(), crs)
    dims, keys = tuple(map(str, array.dims)), dict(array.indexes)
    if isinstance(descriptions := array.attrs.get("long_name"), tuple | list):
        keys["band"] = _by_band(array, descriptions) or keys.get("band", ())
    return replace(_with_band_scales(cube, array), dims=dims, ticks=ticks, attach_coords=attach_coords, keys=keys)


def _with_band_scales(cube: Cube, array: Any) -> Cube:
    """rioxarray has attributes of its own for bands that are packed differently."""
    if not {"scales", "offsets"} & array.attrs.keys():
        return cube
    common = cube.encodings[0] if cube.encodings else Encoding(cube.source.dtype)
    scales = _by_band(array, array.attrs.get("scales", common.scale))
    offsets = _by_band(array, array.attrs.get("offsets", common.offset))
    if not (scales and offsets):
        raise ValueError(
            "The attributes scales and offsets do not have one number for each band. Keep the bands' numbers "
            "as a coordinate, or open the file with mask_and_scale=True."
        )
    encodings = [replace(common, scale=scale, offset=offset) for scale, offset in zip(scales, offsets, strict=True)]
    return replace(cube, encodings=encodings, banded=array.dims.index("band") if "band" in array.dims else 0)


def _by_band(array: Any, values: Any) -> list[Any]:
    """One of `values` for each band, or none. They go by the file's band numbers, as selecting leaves them be."""
    numbers = (
        np.ravel(array.coords["band"]) if "band" in array.coords else np.zeros(array.sizes.get("band", len(array)))
    )
    if not np.ndim(values):
        return [values] * len(numbers)
    if numbers.dtype.kind == "i" and 1 <= numbers.min() <= numbers.max() <= len(values):
        return [values[number - 1] for number in numbers]
    return list(values) if len(values) == len(numbers) else []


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
    return Cube.declared(source, array.attrs, math.nan)


class VariableSource(Source):
    """An xarray variable without Dask: in memory, or read from its file as it is sliced."""

    lazy = False

    def __init__(self, variable: Any) -> None:
        self.variable, self.shape, self.dtype = variable, variable.shape, variable.dtype

    def box(self, box: Box) -> Task:
        return Task(None, np.asarray, self.variable[box])
