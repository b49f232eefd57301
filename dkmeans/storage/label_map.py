"""Labels with their coordinates and CRS, as the variables that xarray reads them back from."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import dask.array as da
import numpy as np

from dkmeans.data.block import NO_LABEL
from dkmeans.extras import require
from dkmeans.storage import strict_json
from dkmeans.storage.arrays import Variable

LABELS = "labels"


def label_values(labels: Any) -> np.ndarray | da.Array:
    """The bare array of `labels`."""
    values = labels.data if hasattr(labels, "coords") else labels
    return values if isinstance(values, da.Array) else np.asarray(values)


def label_variables(labels: Any, taken: Collection[str]) -> dict[str, Variable]:
    """Name the arrays to store for `labels`, avoiding the array and dimension names in `taken`."""
    values = label_values(labels)
    attributes: dict[str, Any] = {"nodata": NO_LABEL}
    if not hasattr(labels, "coords"):
        dims = ("row",) if values.ndim == 1 else tuple(f"dim_{axis}" for axis in range(values.ndim))
        return {LABELS: Variable(values, dims, attributes, NO_LABEL)}

    stacked = [dim for dim in labels.dims if dim in labels.indexes and labels.indexes[dim].nlevels > 1]
    labels = labels.reset_index(stacked)
    clashes = {*labels.dims, *labels.coords} & {*taken, LABELS}
    labels = labels.rename({name: f"input_{name}" for name in clashes})
    if grid_mapping := labels.attrs.get("grid_mapping", labels.encoding.get("grid_mapping")):
        attributes["grid_mapping"] = grid_mapping
    if auxiliary := [str(name) for name in labels.coords if name not in labels.dims]:
        attributes["coordinates"] = " ".join(auxiliary)
    variables = {str(name): _coordinate(coordinate.variable) for name, coordinate in labels.coords.items()}
    return variables | {LABELS: Variable(values, tuple(map(str, labels.dims)), attributes, NO_LABEL)}


def _coordinate(variable: Any) -> Variable:
    coders = require("xarray.coders", "xarray")
    variable = variable.to_base_variable()
    variable.encoding = {}
    for coder in (coders.CFDatetimeCoder(), coders.CFTimedeltaCoder()):
        variable = coder.encode(variable)
    values = variable.data if isinstance(variable.data, da.Array) else variable.values
    if values.dtype.kind in "OS":
        values = values.astype(str)
    return Variable(values, tuple(map(str, variable.dims)), _storable(variable.attrs))


def _storable(attributes: Mapping[str, Any]) -> dict[str, Any]:
    kept = {}
    # Decoded values need no fill value, and xarray expects one of its own encoding there.
    # The variable that "bounds" names is not stored.
    for name in attributes.keys() - {"_FillValue", "bounds"}:
        with suppress(TypeError):
            kept[name] = strict_json.encode(attributes[name])
    return dict(sorted(kept.items()))
