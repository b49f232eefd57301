"""What the features are. A model holds this, and later inputs are matched to it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from dkmeans.errors import Parameter, ParameterError
from dkmeans.extras import require

if TYPE_CHECKING:
    import xarray as xr

Features = int | str | list[int | str] | None
Names = tuple[str, ...]

# Names listed in a message: enough to choose from, few enough to read.
_LISTED = 50
# Each field's name in the stored format. Version 1 has the first five.
_STORED_AS = {
    "features": "features",
    "nodata": "nodata",
    "names": "feature_names_in",
    "keys": "feature_keys",
    "map_ndim": "map_ndim",
    "dims": "feature_dims",
    "coords": "feature_coords",
    "columns": "feature_columns",
    "keep": "keep",
}


@dataclass(frozen=True)
class FeatureSchema:
    """The features of an input, and how they were asked for. All its values can be written as JSON."""

    features: Features = None  # as given to `open_data`
    nodata: float | None = None
    names: Names | None = None
    keys: Names | None = None  # what tells features without names apart, such as wavelengths
    map_ndim: int = 1  # the number of dimensions of the labels
    dims: dict[str, int] = field(default_factory=dict)  # those of the features, in the order of flattening
    coords: dict[str, list] = field(default_factory=dict)  # [dimension, dtype, values]; several if it is stacked
    columns: dict[str, int] = field(default_factory=dict)  # of a table with a column of vectors: each one's width
    keep: Names = ()  # a table's columns that go along with the labels

    def entries(self) -> dict[str, object]:
        """The stored form."""
        values = vars(self) | {"dims": list(self.dims.items()), "columns": list(self.columns.items())}  # Order counts.
        always = ("features", "nodata", "map_ndim")
        return {stored: values[name] for name, stored in _STORED_AS.items() if name in always or values[name]}

    @classmethod
    def pop_from(cls, entries: dict) -> "FeatureSchema":
        """Take the stored form, of any version, out of `entries`."""
        values = {name: entries.pop(stored) for name, stored in _STORED_AS.items() if stored in entries}
        kinds: dict[str, Callable] = {"names": tuple, "keys": tuple, "keep": tuple, "dims": dict, "columns": dict}
        return cls(**{name: kinds[name](value) if name in kinds else value for name, value in values.items()})

    def levels(self) -> dict[str, tuple[str, np.ndarray | None]]:
        """Each coordinate's dimension and values. A dimension that has none stands for itself, with None."""
        levels: dict[str, tuple[str, np.ndarray | None]] = {}
        for dim in self.dims:
            own = {name: np.array(values, dtype) for name, (on, dtype, values) in self.coords.items() if on == dim}
            levels |= {name: (dim, values) for name, values in own.items()} if own else {dim: (dim, None)}
        return levels

    def spread(self, dim: str, values: np.ndarray) -> np.ndarray:
        """One value a feature, from one for each position along `dim`."""
        shape = [-1 if each == dim else 1 for each in self.dims]
        return np.broadcast_to(values.reshape(shape), tuple(self.dims.values())).ravel()

    def labels(self) -> Names:
        """A text for each feature. There are none in a format 1 schema of features without names or keys."""
        if given := self.names or self.keys:
            return given
        if self.columns:
            return tuple(f"{name}_{at}" if n > 1 else name for name, n in self.columns.items() for at in range(n))
        levels = ((dim, np.arange(self.dims[dim]) if own is None else own) for dim, own in self.levels().values())
        texts = [self.spread(dim, np.array(_texts(values), object)) for dim, values in levels]
        return tuple(map("_".join, zip(*texts, strict=True)))

    def as_xarray(self, values: np.ndarray) -> "xr.DataArray":
        """An array of clusters by features, with the features' dimensions and coordinates."""
        xarray = require("xarray", "xarray")
        dims = self.dims or {"feature": values.shape[1]}
        levels = {name: level for name, level in self.levels().items() if level[1] is not None}
        if not levels and len(dims) == 1 and (given := self.names or self.keys):
            levels = {dim: (dim, np.array(given)) for dim in dims}
        coords = {"cluster": np.arange(len(values)), **levels}
        array = xarray.DataArray(values.reshape(-1, *dims.values()), coords, ("cluster", *dims), "centers")
        stacks = {dim: [name for name, (on, _) in levels.items() if on == dim] for dim in dims}
        return array.set_index({dim: names for dim, names in stacks.items() if len(names) > 1})

    def align(self, values: object, name: str, default: float = 1.0) -> np.ndarray:
        """One float a feature from the parameter `name`: an array, a mapping by name, or a DataArray.

        Features that a mapping leaves out get `default`. A DataArray is broadcast over the dimensions that it lacks.
        """
        shape = tuple(self.dims.values())
        if hasattr(values, "coords"):
            return self._broadcast(values, name)  # type: ignore[arg-type]
        if hasattr(values, "items"):
            return self._look_up({str(key): value for key, value in values.items()}, name, default)
        array = np.asarray(values, np.float64)
        if array.shape not in (shape, (math.prod(shape),)):
            raise ParameterError(Parameter(name), f" has shape {array.shape}, but the features have shape {shape}.")
        return array.ravel()

    def _look_up(self, values: Mapping[str, float], name: str, default: float) -> np.ndarray:
        labels = [self.spread(dim, np.array(_texts(own))) for dim, own in self.levels().values() if own is not None]
        if self.columns:
            labels = [np.repeat(list(self.columns), list(self.columns.values()))]
        labels = labels or [np.array(self.labels())]
        result = np.ones(len(labels[0]))
        named = np.zeros(len(result), bool)
        for key, value in values.items():
            if not (chosen := np.any([each == key for each in labels], axis=0)).any():
                known = list(dict.fromkeys(np.concatenate(labels).tolist()))
                raise ParameterError(Parameter(name), f" names {key!r}, but the features are {listing(known)}.")
            result[chosen] *= value
            named |= chosen
        return np.where(named, result, default)

    def _broadcast(self, array: "xr.DataArray", name: str) -> np.ndarray:
        features = self.as_xarray(np.broadcast_to(0, (1, math.prod(self.dims.values()))))[0]
        for dim in array.dims:
            if dim not in features.coords and dim not in features.dims:
                raise ParameterError(Parameter(name), f" lies along {dim!r}, the features along {list(self.dims)}.")
        array = lined_up(array, features, name)
        return array.variable.set_dims(self.dims).transpose(*self.dims).values.astype(np.float64).ravel()


def lined_up(array: "xr.DataArray", grid: "xr.DataArray", name: str) -> "xr.DataArray":
    """The cells of the parameter `name` that have the coordinates of `grid`, in its order."""
    for dim in array.dims:
        own = array.indexes.get(dim)
        if own is None or dim not in grid.coords or same_coordinates(own.values, grid[dim].values):
            if array.sizes[dim] == grid.sizes.get(dim):
                continue
        elif own.is_unique and ((places := own.get_indexer(grid[dim].values)) >= 0).all():
            array = array.isel({dim: grid[dim].variable.to_base_variable().copy(data=places)})
            continue
        raise ParameterError(Parameter(name), f" does not have the data's length and coordinates along {dim!r}.")
    return array


def same_coordinates(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Floats may differ by a hundredth of a cell, as when one file holds them in single precision."""
    if ours.shape == theirs.shape and ours.dtype.kind == theirs.dtype.kind == "f" and len(ours) > 1:
        return bool(np.abs(ours - theirs).max() <= np.abs(np.diff(ours)).min() / 100)
    return np.array_equal(ours, theirs)


def coordinate(dim: str, values: np.ndarray) -> list:
    """An entry of `FeatureSchema.coords`."""
    if values.dtype.kind not in "biufMm":
        return [dim, "str", list(map(str, values))]
    return [dim, str(values.dtype), values.astype({"M": str, "m": int}.get(values.dtype.kind, values.dtype)).tolist()]


def _texts(values: np.ndarray) -> list[str]:
    return (np.datetime_as_string(values, "auto") if values.dtype.kind == "M" else values.astype(str)).tolist()


def listing(items: Sequence, show: Callable[[object], str] = repr) -> str:
    more = f" and {len(items) - _LISTED:,} more" if len(items) > _LISTED else ""
    return ", ".join(map(show, items[:_LISTED])) + more or "none"


def as_list(features: Features) -> list:
    return [] if features is None else features if isinstance(features, list) else [features]
