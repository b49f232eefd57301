"""The way in: from any input, and perhaps a model's schema, to `Data`."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from dkmeans.data import cube_features
from dkmeans.data.companions import side_by_side
from dkmeans.data.cube import Cube
from dkmeans.data.dataset import Data
from dkmeans.data.formats import Origin, discover
from dkmeans.data.matching import match
from dkmeans.data.schema import Features, FeatureSchema, listing
from dkmeans.data.source import Source
from dkmeans.errors import Parameter, ParameterError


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


def reopen(source: object, training: FeatureSchema) -> Data:
    """Open `source` as a model's training data was opened, except where the caller has said otherwise."""
    return open_like(training, source)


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
    if isinstance(source, Data):
        if not options and training in (None, source.schema):
            return source
        options = source.options | options
        if storage_options is None and csv is None and source.origin is not None:
            return _open(source.origin, source.location, options, training)
    options.setdefault("source", source)
    return _open(*discover(options["source"], options.get("storage_options"), options.get("csv")), options, training)


def _open(origin: Origin, location: str | None, options: dict, training: FeatureSchema | None) -> Data:
    data = choose(origin, options, training)
    if data.ids:
        message = f"{listing(data.ids)} taken for ids and left out. To use such a column, list the features."
        warnings.warn(f"The column{'s' if data.ids[1:] else ''} {message}", stacklevel=4)
    # A model gives no rows no labels, which is what Dask asks for with an empty partition.
    if not training and not data.counting_passes and 0 in data.shape:
        raise ValueError(f"The data is empty: found 0 sample(s) (shape={data.shape}) while a minimum of 1 is required.")
    return replace(data, origin=origin, options=options, location=location)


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
    return _open(blank, None, {"features": -1}, None), pairs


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
