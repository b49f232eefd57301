"""A cube: an array of any rank, with what is declared about it. A group is several, by name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from dask.task_spec import Task

from dkmeans.data.boxes import Box
from dkmeans.data.decoder import DEFAULT_FILL, Encoding
from dkmeans.data.schema import Names, same_coordinates
from dkmeans.data.source import Source

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False)
class Cube:
    source: Source
    encodings: Sequence[Encoding] = ()  # none, one for the whole array, or one for each position along `banded`
    banded: int = 0
    dims: Names | None = None
    coords: "xr.Dataset | None" = None
    crs: str | None = None  # the name of the coordinate that holds it
    default: int | None = None  # the feature axis, where the format settles it
    descriptions: Names | None = None  # of the positions along "band"
    variables: Names | None = None  # if it is a stack of them along its first axis
    columns: Names | None = None  # the names along its last axis, if it has no coordinates to hold them
    with_alpha: "Cube | None" = None  # if an alpha band is taken as a mask: the cube that has it as a band
    flags: bool = False  # whether its values are flags, which are no feature by default
    listed: bool = False  # whether the caller put it in its group, which makes it a feature by default

    @classmethod
    def declared(cls, source: Source, attributes: Mapping, *missing: float) -> "Cube":
        """`source`, to be decoded as its attributes say, and with `missing` as further marks."""
        if source.dtype.kind not in "biuf":
            return cls(source)
        if attributes.get("_Unsigned") == "true" and source.dtype.kind == "i":
            unsigned = np.dtype(f"u{source.dtype.itemsize}")
            source = replace(source, dtype=unsigned, box=partial(_cast_later, source, unsigned), reader=None)
        if source.dtype.kind == "f" and missing:
            missing += (DEFAULT_FILL,)
        encoding = Encoding.declared(source.dtype, attributes, *missing)
        return cls(source, [encoding] if encoding != Encoding(source.dtype) else ())

    @property
    def lazy(self) -> bool:
        return self.source.lazy

    @property
    def counting_passes(self) -> int:
        return int(self.source.count is not None)

    def length(self, axis: int) -> int:
        """The length of one axis, without a counting pass if only others are unknown."""
        return self.source.shape[axis] if self.source.shape[axis] >= 0 else self.source.counted().shape[axis]

    def names_along(self, dim: str) -> Names | None:
        if self.variables and self.dims and dim == self.dims[0]:
            return self.variables
        if self.columns and self.dims and dim == self.dims[-1]:
            return self.columns
        index = None if self.coords is None or dim not in self.coords.dims else self.coords.indexes.get(dim)
        return tuple(index) if index is not None and index.inferred_type == "string" else None

    def with_coordinates(self, array: "xr.DataArray") -> "Cube":
        """With the dimensions, coordinates, CRS and attributes of bands that `array` has."""
        crs = array.attrs.get("grid_mapping", array.encoding.get("grid_mapping"))
        cube = replace(self, dims=tuple(map(str, array.dims)), coords=array.coords.to_dataset(), crs=crs)
        cube = replace(cube, flags=bool({"flag_values", "flag_masks", "flag_meanings"} & array.attrs.keys()))
        if isinstance(descriptions := array.attrs.get("long_name"), tuple | list):
            cube = replace(cube, descriptions=tuple(map(str, _by_band(array, descriptions))) or None)
        if not {"scales", "offsets"} & array.attrs.keys():  # rioxarray's, for bands that are packed differently
            return cube
        common = self.encodings[0] if self.encodings else Encoding(self.source.dtype)
        scales = _by_band(array, array.attrs.get("scales", common.scale))
        offsets = _by_band(array, array.attrs.get("offsets", common.offset))
        if not (scales and offsets):
            raise ValueError(
                "The attributes scales and offsets do not have one number for each band. Keep the bands' numbers "
                "as a coordinate, or open the file with mask_and_scale=True."
            )
        encodings = [replace(common, scale=a, offset=b) for a, b in zip(scales, offsets, strict=True)]
        return replace(cube, encodings=encodings, banded=array.dims.index("band") if "band" in array.dims else 0)

    def on_grid(self, values: np.ndarray, dims: Sequence[str]) -> "xr.DataArray":
        """`values`, with this cube's CRS and its coordinates along `dims`."""
        import xarray as xr

        assert self.coords is not None
        array = xr.DataArray(values, self.coords.drop_dims(set(self.coords.dims) - set(dims)).coords, dims)
        array.encoding = {"grid_mapping": self.crs} if self.crs else {}
        return array

    def lies_on(self, grid: "xr.DataArray") -> bool:
        """Whether it has the dimensions and shape of `grid`, and no coordinate that differs."""
        if (self.dims, self.source.shape) != (grid.dims, grid.shape) or self.coords is None:
            return False
        shared = self.coords.indexes.keys() & grid.indexes.keys() & set(grid.dims)
        return all(same_coordinates(self.coords[dim].values, grid[dim].values) for dim in shared)

    def band(self, position: int) -> "Cube":
        """One position along the default feature axis, without that axis."""
        axis, source = self.default or 0, self.source

        def without(by_axis: Sequence) -> tuple:
            return (*by_axis[:axis], *by_axis[axis + 1 :])

        source = replace(
            source,
            shape=without(source.shape),
            edges=without(source.edges),
            box=partial(_plane_later, source, axis, position),
            reader=source.reader and partial(_plane, source.reader, axis, position),
        )
        coords = (
            self.coords.drop_dims(self.dims[axis], errors="ignore") if self.dims and self.coords is not None else None
        )
        encodings = self.encodings[position : position + 1] if len(self.encodings) > 1 else self.encodings
        return Cube(source, encodings, 0, self.dims and without(self.dims), coords, self.crs)

    def load(self) -> np.ndarray:
        """All the stored values of a cube that reads by itself."""
        values = self.source.box(tuple(slice(0, length) for length in self.source.shape))
        return values() if isinstance(values, Task) else np.asarray(values)


Group = dict[str, Callable[[], Cube]]  # A variable is opened only if it is wanted.


def _cast_later(source: Source, dtype: np.dtype, box: Box) -> Task:
    return Task(None, np.asanyarray, source.box(box), dtype)


def _plane_later(source: Source, axis: int, position: int, box: Box) -> Task:
    return Task(None, np.squeeze, source.box((*box[:axis], slice(position, position + 1), *box[axis:])), axis)


def _plane(reader: Callable, axis: int, position: int, box: Box, offered: np.ndarray | None) -> np.ndarray:
    widened = None if offered is None else np.expand_dims(offered, axis)
    values = reader((*box[:axis], slice(position, position + 1), *box[axis:]), widened)
    return offered if offered is not None and values is widened else values.squeeze(axis)


def _by_band(array: "xr.DataArray", values: Sequence) -> list:
    """One of `values` for each band, or none. They go by the file's band numbers, as selecting leaves them be."""
    numbers = np.ravel(array["band"]) if "band" in array.coords else np.zeros(array.sizes.get("band", len(array)))
    if not np.ndim(values):
        return [values] * len(numbers)
    if numbers.dtype.kind == "i" and 1 <= numbers.min() <= numbers.max() <= len(values):
        return [values[number - 1] for number in numbers.astype(int)]
    return list(values) if len(values) == len(numbers) else []
