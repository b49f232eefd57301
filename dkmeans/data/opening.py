"""The way in: from any input, and perhaps a model's schema, to `Data`."""

import itertools
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from dkmeans.data import cube_features
from dkmeans.data.collection import Collection
from dkmeans.data.companions import side_by_side
from dkmeans.data.cube import Cube
from dkmeans.data.dataset import Data
from dkmeans.data.formats import Origin, discover, is_known
from dkmeans.data.location import Location, at_once
from dkmeans.data.matching import match
from dkmeans.data.schema import Features, FeatureSchema, listing
from dkmeans.data.source import Source
from dkmeans.errors import Parameter, ParameterError

_FEATURES = Parameter("features", ...)


def open_data(
    source: object,
    *,
    features: int | str | Sequence[int | str] | None = None,
    nodata: float | None = None,
    storage_options: Mapping[str, object] | None = None,
    csv: Mapping[str, object] | None = None,
) -> Data:
    """Say how an input is laid out. No more of it is read than it takes to find its features.

    Parameters
    ----------
    source : path, URL, array or table
        A NumPy, Dask, Zarr, HDF5 or xarray object; a pandas, polars, Arrow or Dask table; or the path or URL
        of a Zarr store, a Delta or Lance table, or a .npy, NetCDF, HDF5, GeoTIFF, Parquet, CSV or TSV file.
        A list, a glob or a folder of them gives more rows, and a dict of arrays or files more features.
    features : int, str or list, optional
        An axis number, a dimension name, or a list of dimensions, columns or variables. The default is axis 1
        of a 2-D array, the bands of a GeoTIFF and the numeric columns of a table.
    nodata : float, optional
        A cell that holds this value, which may be NaN, is missing.
    storage_options : dict, optional
        Passed to fsspec for a URL.
    csv : dict, optional
        Options of DuckDB's ``read_csv``, such as ``header``, ``delim`` and ``skip``. They override what is detected.

    Examples
    --------
    >>> import numpy as np
    >>> open_data(np.zeros((3, 40, 50), np.int16), features=0, nodata=-9999)
    Data(shape=(40, 50), n_features=3, dtype=int16)
    """
    return open_like(None, source, features=features, nodata=nodata, storage_options=storage_options, csv=csv)


def open_like(
    training: FeatureSchema | None,
    source: object,
    *,
    features: object = None,
    nodata: object = None,
    storage_options: Mapping[str, object] | None = None,
    csv: Mapping[str, object] | None = None,
    keep: Sequence[str] | None = None,
    weights: object = None,
) -> Data:
    """Open `source`, take from `training` what is not given, and put the features in its order.

    The columns `keep`, and `weights` if that names a column, are no features by default.
    """
    given: dict = {
        "features": _plain_features(features),
        "nodata": _plain_nodata(nodata),
        "keep": tuple(keep or ()) or None,
    }
    given |= {"storage_options": storage_options, "csv": csv, "weights": weights if isinstance(weights, str) else None}
    options = {name: value for name, value in given.items() if value is not None}
    if isinstance(source, Data) and not options and training in (None, source.schema):
        return source
    data = _open(source, options, training)
    if data.ids:
        message = f"Left out as ids or dates: {listing(data.ids)}. To use such a column, list the features."
        warnings.warn(message, stacklevel=3)
    # A model gives no rows no labels, which is what Dask asks for with an empty partition.
    if not training and not data.counting_passes and 0 in data.shape:
        raise ValueError(f"The data is empty: found 0 sample(s) (shape={data.shape}) while a minimum of 1 is required.")
    return data


def _open(source: object, options: dict, training: FeatureSchema | None) -> Data:
    if isinstance(source, Collection):
        return replace(_open_many(source.members, options, training), location=source.location)
    if isinstance(source, Data):
        if "storage_options" in options or "csv" in options or source.origin is None:
            return _open(source.options["source"], source.options | options, training)
        options = source.options | options
        data = choose(source.origin, options, training)
        return replace(
            data, origin=source.origin, options=options, location=source.location, locations=source.locations
        )
    if isinstance(source, list | tuple) and source and _is_an_input(source[0]):
        return _open_many(source, options | _features_of_each(source, options.get("features")), training)
    expected = (training.names or training.keys or ()) if training else ()
    origin, locations = discover(source, options.get("storage_options"), options.get("csv"), expected)
    location = locations[0] if locations and not isinstance(source, Mapping) else None
    if isinstance(origin, list):
        data = _open_many(origin, options, training)
        return replace(data, location=location, locations=locations + data.locations)
    data = choose(origin, options, training)
    return replace(data, origin=origin, options=options | {"source": source}, location=location, locations=locations)


def _is_an_input(item: object) -> bool:
    """As opposed to a row of numbers."""
    whole = isinstance(item, str | os.PathLike | Mapping | Data) or is_known(item)
    return getattr(item, "ndim", 2 if whole else 1) > 1


def _features_of_each(arrays: Sequence, features: Features) -> dict:
    """NumPy would stack arrays of one shape, which moves their axes. Refuse a number that may count that way."""
    first = arrays[0]
    if not isinstance(features, int) or features != getattr(first, "ndim", 0) - 2 or features > 1:
        return {}
    if getattr(first, "dims", None):
        return {"features": "band"} if first.dims[0] == "band" and features == 1 else {}
    if isinstance(first, np.ndarray) and {np.shape(array) for array in arrays} == {first.shape}:
        raise ParameterError(
            "The arrays of a list are more rows, so ",
            Parameter("features", features),
            " is an axis of each. If that is meant, give -2. For an axis of their stack, pass np.stack(arrays).",
        )
    return {}


def _open_many(sources: Sequence, options: dict, training: FeatureSchema | None) -> Collection:
    """The first input settles the features, and each other one must have the same."""
    first = _open(sources[0], options, training)

    def open_one(numbered: tuple[int, object]) -> list[Data]:
        number, source = numbered
        name = Location.of(source, None) if isinstance(source, str | os.PathLike) else f"Input {number} of the list"
        try:
            data = _open(source, options, training or (first.schema if first.column_names else None))
            return [_like(first, member, strict=not training) for member in _members(data)]
        except ValueError as error:
            parts = error.parts if isinstance(error, ParameterError) else (str(error),)
            raise ParameterError(f"{name} does not go with {first.location or 'the first input'}. ", *parts) from None

    others = at_once(open_one, list(enumerate(sources))[1:])
    return Collection.of([*_members(first), *itertools.chain.from_iterable(others)])


def _members(data: Data) -> Sequence[Data]:
    return data.members if isinstance(data, Collection) else [data]


def _like(first: Data, data: Data, strict: bool) -> Data:
    if data.n_features != first.n_features:
        raise ValueError(f"It has {data.n_features:,} features, not {first.n_features:,}.")
    if not strict:  # Both have been matched to a model.
        return data
    if first.features is None and not isinstance(data.holder, Cube):
        judged = [name for name in first.skipped if isinstance(first.holder, Cube) or not first.holder.is_blank(name)]
        unseen = [name for name in data.skipped if name not in (*judged, *data.holder.index)]
        if added := [column.name for column in data.holder.describe(unseen, chosen=False) if column]:
            raise ParameterError(f"It also has the numbers {listing(added)}. List the features with ", _FEATURES, ".")
    return in_order(data, first.schema, strict=True)


def choose(origin: Origin, options: dict, training: FeatureSchema | None) -> Data:
    """The features of one input, in the order of `training`."""
    features, keep = options.get("features"), options.get("keep", ())
    if isinstance(origin, Cube | dict):
        if keep:
            raise ValueError("Only a table has columns to keep, and this input is an array.")
        data = cube_features.choose(origin, features, training)
    else:
        from dkmeans.data import table_features

        weights = tuple({options.get("weights")} & set(origin.names))
        data = table_features.choose(origin, features, training, keep + weights)
    nodata = options.get("nodata", training.nodata if training else None)
    schema = replace(data.schema, features=features, nodata=nodata, keep=keep)
    data = replace(data, schema=schema, decoder=replace(data.decoder, nodata=nodata))
    return in_order(data, training) if training else data


def in_order(data: Data, wanted: FeatureSchema, strict: bool = False) -> Data:
    order = match(wanted, data.schema, strict=strict, described=data.described)
    if order is None:
        return data
    said = {name: getattr(data.schema, name) for name in ("features", "nodata", "map_ndim", "keep")}
    return replace(data.take(order), schema=replace(wanted, **said))


def open_pair(labels_true: object, labels_pred: object) -> tuple[Data, Source]:
    """Blank rows, and labels for them that have the fields "true" and "pred"."""
    blank, pairs = side_by_side(labels_true, labels_pred)
    return choose(blank, {"features": -1}, None), pairs


def _plain_features(features: object) -> Features:
    """`features` in Python's own types, so that a model can store it."""
    if features is None:
        return None
    single = isinstance(features, str) or not np.iterable(features)
    listed: list = [features] if single else list(features)  # type: ignore[call-overload]
    items = [item.item() if isinstance(item, np.generic) else item for item in listed]
    if not items or any(type(item) not in (int, str) for item in items) or len(set(items)) < len(items):
        problem = f" must be an axis number, a name, or a list of distinct names; got {features!r}."
        raise ParameterError(Parameter("features"), problem)
    return items[0] if single else items


def _plain_nodata(nodata: object) -> float | None:
    nodata = nodata.item() if isinstance(nodata, np.generic) else nodata
    if nodata is not None and not isinstance(nodata, int | float):
        raise ParameterError(Parameter("nodata"), f" must be one number, NaN allowed; got {nodata!r}.")
    return nodata
