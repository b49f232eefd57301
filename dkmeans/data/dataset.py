"""`Data`: any input, seen as rows of features."""

import numbers
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from dask.task_spec import Task

from dkmeans.data.boxes import Box
from dkmeans.data.catalog import Catalog, Features, FeatureSchema, Layout, find
from dkmeans.data.formats import aligned, discover
from dkmeans.data.partition import Partition, cut, regions_of
from dkmeans.data.recipe import Encoding, Recipe, make_block
from dkmeans.data.source import Source

MAX_FEATURES = 65_536


class Data:
    """An input with its features and missing values settled. Made by `open_data`.

    Attributes
    ----------
    n_features : int
    feature_names : tuple of str, or None
    feature_keys : tuple of str, or None
        The numbers or descriptions of features that have no names.
    skipped : tuple of str
        The columns of a table that are not features.
    dtype : numpy.dtype
        That of the rows.
    lazy : bool
        Whether the work runs on Dask's scheduler and results are lazy.
    views : bool
        Whether the rows are used where they lie in the caller's memory, with no copy.
    features, nodata
        As they were given.
    location : str or None
        The absolute path or the URL, without credentials.
    map_ndim : int
        The number of dimensions of the label map.
    counting_passes : int
        1 if `shape` takes a pass over the data, else 0.
    """

    def __init__(
        self, catalog: Catalog, location: str | None, features: Features, nodata: Any, layout: Layout | None = None
    ) -> None:
        self._catalog, self.location, self.features, self.nodata = catalog, location, features, nodata
        self._layout = layout = layout or catalog.select(features)
        source = layout.source
        self.n_features = len(layout.take) if layout.take else source.length(layout.axis)
        self.feature_names, self.feature_keys, self.skipped = layout.names, layout.keys, layout.skipped
        self.lazy, self.counting_passes, self.map_ndim = source.lazy, source.counting_passes, source.ndim - 1
        if self.n_features == 0:
            raise ValueError(f"Found array with 0 feature(s) (shape={source.shape}) while a minimum of 1 is required.")
        if self.n_features > MAX_FEATURES:
            raise ValueError(
                f"The data has {self.n_features:,} features, and the limit is {MAX_FEATURES:,}. If the array "
                "is transposed, say with features= which axis holds the features."
            )
        encodings = layout.encodings or (() if nodata is None else [Encoding(source.dtype)])
        if len(encodings) == 1:
            encodings = [encodings[0]] * self.n_features
        self._recipe = Recipe(source.dtype, layout.axis, layout.take, encodings, nodata)
        self.dtype = self._recipe.dtype
        self.views = source.views and layout.axis == self.map_ndim and self._recipe.keeps(source.dtype)
        self._shape = None if self.counting_passes else self._measure()

    def __repr__(self) -> str:
        where = f"{self.location!r}, " if self.location else ""
        return f"Data({where}shape={self._shape or 'unknown'}, n_features={self.n_features}, dtype={self.dtype})"

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the label map: the input's, less the feature axis."""
        if self._shape is None:
            self._shape = self._measure()
        return self._shape

    def _measure(self) -> tuple[int, ...]:
        shape, axis = self._layout.source.shape, self._layout.axis
        if 0 in shape:
            raise ValueError(f"The data is empty: found 0 sample(s) (shape={shape}) while a minimum of 1 is required.")
        return shape[:axis] + shape[axis + 1 :]

    def columns(self, names: Sequence[str]) -> Iterator[Any]:
        """These columns of a table's file, in input order, as Arrow record batches."""
        return self._catalog.columns(names)

    def partition(self, max_rows: int, *, weights: Any = None, labels: Any = None) -> Partition:
        """Cut the rows into blocks of about `max_rows`, with `weights` and `labels` cut alike."""
        source, axis, shape, recipe = self._layout.source, self._layout.axis, self.shape, self._recipe
        companions = self._companion(weights, "sample_weight"), self._companion(labels, "labels")
        if isinstance(companions[0], Source) and companions[0].dtype.kind not in "biufO":
            raise ValueError(f"sample_weight must be real numbers, but its dtype is {companions[0].dtype}.")
        grid = cut(shape, [source.edges(other) for other in range(source.ndim) if other != axis], max_rows)
        regions = regions_of(grid, shape)
        name, every = f"dkmeans-read-{uuid.uuid4().hex}", slice(0, source.length(axis))
        tasks = []
        for number, region in enumerate(regions):
            box = region.slices
            values = source.box((*box[:axis], every, *box[axis:]))
            cells = (_cells(companion, box) for companion in companions)
            tasks.append(Task((name, number), make_block, recipe, region, values, *cells))
        graph = source.graph()
        for companion in companions:
            if isinstance(companion, Source):
                graph |= companion.graph()
        return Partition(grid, regions, tasks, graph)

    def _companion(self, values: Any, name: str) -> Source | numbers.Real | None:
        if values is None or isinstance(values, numbers.Real | Source):
            return values
        values = aligned(values, self.wrap(np.broadcast_to(0, self.shape)), self._layout.dims)
        source = discover(values)[0].companion()
        if source.shape != self.shape:
            raise ValueError(f"{name} has shape {source.shape}, but the rows of the data need {self.shape}.")
        return source

    def wrap(self, array: Any) -> Any:
        """Give labels, or distances with a last axis over the clusters, the form of the input."""
        return self._layout.attach_coords(array) if self._layout.attach_coords else array


def _cells(companion: Source | numbers.Real | None, box: Box) -> Any:
    return companion.box(box) if isinstance(companion, Source) else companion


def open_data(
    source: Any,
    *,
    features: int | str | Sequence[int | str] | None = None,
    nodata: float | None = None,
    storage_options: dict[str, Any] | None = None,
) -> Data:
    """Say how an input is laid out. No more of it is read than it takes to find its features.

    Parameters
    ----------
    source : path, URL, array or dataframe
        A NumPy, Dask, Zarr or xarray object, a pandas or Dask dataframe, or the path or URL of a Zarr
        store or a .npy, NetCDF, GeoTIFF, Parquet, CSV or TSV file.
    features : int, str or list, optional
        An axis number, a dimension name, or a list of columns or variables. The default is axis 1 of a
        2-D array, the bands of a GeoTIFF and the numeric columns of a table.
    nodata : float, optional
        A row that holds this value, which may be NaN, is left out and labelled -1.
    storage_options : dict, optional
        Passed to fsspec for a URL.

    Examples
    --------
    >>> import numpy as np
    >>> open_data(np.zeros((3, 40, 50), np.int16), features=0, nodata=-9999)
    Data(shape=(40, 50), n_features=3, dtype=int16)
    """
    features, nodata = _plain_features(features), _plain_nodata(nodata)
    if not isinstance(source, Data):
        return Data(*discover(source, storage_options), features, nodata)
    if storage_options is not None:
        if source.location is None:
            raise ValueError("storage_options apply to a URL, but the data is already in memory or opened.")
        source = open_data(
            source.location, features=source.features, nodata=source.nodata, storage_options=storage_options
        )
    if features is None and nodata is None:
        return source
    features = source.features if features is None else features
    return Data(source._catalog, source.location, features, source.nodata if nodata is None else nodata)


def reopen(source: Any, training: FeatureSchema) -> Data:
    """Open `source` as a model's training data was opened, except where the caller has said otherwise."""
    if isinstance(source, Data):
        return open_like(training, source._catalog, source.location, source.features, source.nodata, source._layout)
    return open_like(training, *discover(source))


def open_like(
    training: FeatureSchema,
    catalog: Catalog,
    location: str | None,
    features: Features = None,
    nodata: float | None = None,
    layout: Layout | None = None,
) -> Data:
    """Fill in from `training` what is not given. A `layout` is kept if it fits, as its rows may be counted."""
    given = features
    if given is None:
        features = catalog.recall(training)
        if layout and features is not None and (not layout.names or layout.names != training.names):
            layout = None
    layout = layout or catalog.select(features)
    if given is None and layout.names and training.names:
        find(training.names, layout.names, "feature")
    if not (layout.described and isinstance(given, list)):
        layout = layout.in_order(training.names or training.keys)
    return Data(catalog, location, features, training.nodata if nodata is None else nodata, layout)


def _plain_features(features: Any) -> Features:
    """`features` in Python's own types, so that a model can store it."""
    if features is None:
        return None
    single = isinstance(features, str) or not np.iterable(features)
    items = [item.item() if isinstance(item, np.generic) else item for item in ([features] if single else features)]
    if not items or any(type(item) not in (int, str) for item in items) or len(set(items)) < len(items):
        raise ValueError(f"features must be an axis number, a name, or a list of distinct names; got {features!r}.")
    return items[0] if single else items


def _plain_nodata(nodata: Any) -> float | None:
    nodata = nodata.item() if isinstance(nodata, np.generic) else nodata
    if nodata is not None and not isinstance(nodata, int | float):
        raise ValueError(f"nodata must be one number, NaN allowed; got {nodata!r}.")
    return nodata
