"""Weights and labels: one value a row, read beside the features."""

import numbers
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeGuard

import numpy as np
from dask.task_spec import Task

from dkmeans.data.boxes import Box
from dkmeans.data.cube import Cube
from dkmeans.data.formats import is_a, only_array
from dkmeans.data.partition import unmasked
from dkmeans.data.schema import lined_up, listing
from dkmeans.data.source import Source, in_memory
from dkmeans.errors import Parameter, ParameterError

if TYPE_CHECKING:
    import xarray as xr

    from dkmeans.data.cells import Column
    from dkmeans.data.dataset import Data

# The cosine of a pole's latitude rounds to below zero, by up to this much in single precision.
_ROUNDING = 1e-6


def is_labelled(values: object) -> TypeGuard["xr.DataArray"]:
    return is_a(values, "xarray", "DataArray")


def open_companion(values: object, name: str, data: "Data") -> "Source | Column | numbers.Real | None":
    """The parameter `name` as a number, a column of `data`, or a source in the shape of its labels."""
    if values is None or isinstance(values, numbers.Real | Source):
        return values
    if not isinstance(data.holder, Cube):
        if column := data.holder.column_for(values, numeric=name == "sample_weight"):
            return column
        if isinstance(values, str) and not ("://" in values or os.path.exists(os.path.expanduser(values))):
            problem = f" is {values!r}, which is no file, and no column among {listing(data.holder.names)}."
            raise ParameterError(Parameter(name), problem)
    if name == "sample_weight" and is_labelled(values) and values.dtype.kind == "f":
        values = values.where(~((values < 0) & (values > -_ROUNDING)), 0)
    source = by_cell(values, name, data.grid, data.options.get("storage_options"))
    if source.shape != data.shape:
        problem = f" has shape {source.shape}, but the rows of the data need {data.shape}."
        raise ParameterError(Parameter(name), problem)
    if name == "sample_weight" and source.dtype.kind not in "biufO":
        raise ParameterError(Parameter(name), f" must be real numbers, but its dtype is {source.dtype}.")
    return source


def columns_among(companions: Sequence[object]) -> list:
    """What a table has to read for them: names of its columns, and series that are made from it."""
    return [each.origin for each in companions if hasattr(each, "origin")]


def by_cell(values: object, name: str, grid: "xr.DataArray | None", storage_options: dict | None = None) -> Source:
    """An array, or the path of one, lined up with `grid` if both have named dimensions."""
    if is_labelled(values):
        return _on_grid(values, name, grid)
    cube = _one_value_a_cell(values, name, storage_options)
    if grid is None or cube.coords is None or cube.lies_on(grid):
        return cube.source.counted()
    return _on_grid(cube.on_grid(cube.load(), cube.dims or ()), name, grid)


def read_array(path: str, name: str, storage_options: dict | None = None) -> "np.ndarray | xr.DataArray":
    """All of the small array that the parameter `name` is the path of, with its coordinates if it has any."""
    cube = _one_value_a_cell(path, name, storage_options)
    return cube.load() if cube.coords is None else cube.on_grid(cube.load(), cube.dims or ())


def _on_grid(values: "xr.DataArray", name: str, grid: "xr.DataArray | None") -> Source:
    if grid is not None and set(values.dims) <= set(grid.dims):
        lined = lined_up(values, grid, name).variable.set_dims([*grid.dims])
        source = _one_value_a_cell(type(grid)(lined), name).source
        return replace(source, shape=grid.shape, box=partial(_broadcast_box, source))
    if grid is not None and values.shape != grid.shape:
        raise ParameterError(
            Parameter(name),
            f" lies along {listing(values.dims)}, and the rows along {listing(grid.dims)}. Features are weighted by ",
            Parameter("feature_weight"),
            ".",
        )
    return _one_value_a_cell(values, name).source.counted()


def _broadcast_box(source: Source, box: Box) -> object:
    """The block repeats the values along the axes of length 1."""
    return source.box(tuple(slice(0, 1) if n == 1 else part for part, n in zip(box, source.shape, strict=True)))


def _one_value_a_cell(values: object, name: str, storage_options: dict | None = None) -> Cube:
    origin, _ = only_array(values, storage_options)
    if origin is None:
        raise TypeError("Weights and labels must be a single array or column.")
    if any(encoding.packed for encoding in origin.encodings):
        raise ParameterError(Parameter(name), " cannot be packed with a scale and offset. Decode it first.")
    cube = origin.band(0) if origin.default is not None and origin.source.shape[origin.default] == 1 else origin
    # 0 and 1 are the fill values of masks and of `zarr.ones`, and are meant as weights.
    marks = [mark for each in cube.encodings for mark in each.marks(None) if mark == mark and mark not in (0, 1)]
    if not marks or name != "sample_weight":
        return cube
    source = cube.source.counted()
    box = partial(_unmarked_later, source, marks)
    return replace(cube, source=replace(source, dtype=np.dtype(float), box=box, reader=None))


def _unmarked_later(source: Source, marks: list[float], box: Box) -> Task:
    return Task(None, _unmarked, source.box(box), marks)


def _unmarked(weights: np.ndarray, marks: list[float]) -> np.ndarray:
    """With NaN for nodata, which would else be a weight such as 65535."""
    return np.where(np.isin(weights, marks), np.nan, np.ma.filled(weights.astype(float), np.nan))


def side_by_side(labels_true: object, labels_pred: object) -> tuple[Cube, Source]:
    """A blank feature in the chunks of two label maps, and a source of records with the fields "true" and "pred"."""
    labels_true, labels_pred = end_to_end(labels_true), end_to_end(labels_pred)
    grid = labels_pred if is_labelled(labels_pred) else None
    true, pred = by_cell(labels_true, "labels_true", grid), by_cell(labels_pred, "labels_pred", None)
    if true.shape != pred.shape or not true.shape:
        raise ValueError(f"The labels must be arrays of one shape; got {true.shape} and {pred.shape}.")
    if 0 in true.shape:
        raise ValueError("The labels are empty.")
    leader = pred if pred.lazy else true
    blank = in_memory(np.broadcast_to(np.uint8(0), (*true.shape, 1)))
    pairs = replace(true, box=partial(_zip_later, true, pred), collections=true.collections + pred.collections)
    return Cube(replace(blank, edges=[*leader.edges, None], lazy=leader.lazy)), pairs


def end_to_end(maps: object) -> object:
    """The cells of a list of maps, eager or lazy, in one run. Anything else stays as it is."""
    if not (isinstance(maps, list) and maps and getattr(maps[0], "ndim", 0) > 1):
        return maps
    return np.concatenate([(each.data if is_labelled(each) else each).ravel() for each in maps])


def _zip_later(true: Source, pred: Source, box: Box) -> Task:
    return Task(None, _zip, true.box(box), pred.box(box))


def _zip(*columns: np.ndarray) -> np.ndarray:
    # A record cannot hold NumPy's strings of varying length.
    true, pred = (each.astype(object) if each.dtype.kind == "T" else each for each in map(unmasked, columns))
    return np.rec.fromarrays(np.broadcast_arrays(true, pred), dtype=[("true", true.dtype), ("pred", pred.dtype)])
