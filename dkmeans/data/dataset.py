"""`Data`: any input, seen as rows of features."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.task_spec import Task

from dkmeans.data import companions, graphs
from dkmeans.data.block import NO_LABEL
from dkmeans.data.boxes import Edges, cut, regions_of
from dkmeans.data.cube import Cube
from dkmeans.data.decoder import Decoder, Encoding
from dkmeans.data.formats import Origin, is_a
from dkmeans.data.matching import find
from dkmeans.data.partition import Partition, make_block
from dkmeans.data.schema import Features, FeatureSchema, Names
from dkmeans.data.source import Entries, Source

if TYPE_CHECKING:
    import xarray as xr

    from dkmeans.data.cells import Column
    from dkmeans.data.table import Table


@dataclass(frozen=True, repr=False, eq=False)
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

    schema: FeatureSchema
    decoder: Decoder
    holder: "Cube | Table"  # of the features
    feature_columns: "tuple[Column, ...]" = ()  # of a table
    skipped: Names = ()
    ids: Names = ()  # the skipped columns that hold numbers
    described: bool = False  # whether the schema's keys are descriptions of bands
    # What it takes to open the input again with other options.
    origin: "Origin | None" = None
    options: dict = field(default_factory=dict)
    location: str | None = None
    locations: Names = ()  # every path or URL that is read

    def __repr__(self) -> str:
        where = f"{self.location!r}, " if self.location else ""
        shape = "unknown" if self.counting_passes else self.shape
        return f"Data({where}shape={shape}, n_features={self.n_features}, dtype={self.dtype})"

    @property
    def n_features(self) -> int:
        return self.decoder.width

    @property
    def dtype(self) -> np.dtype:
        return self.decoder.dtype

    @property
    def feature_names(self) -> Names | None:
        return self.schema.names

    @property
    def feature_keys(self) -> Names | None:
        return self.schema.keys

    @property
    def features(self) -> Features:
        return self.schema.features

    @property
    def nodata(self) -> float | None:
        return self.schema.nodata

    @property
    def map_ndim(self) -> int:
        return self.schema.map_ndim

    @property
    def lazy(self) -> bool:
        return self.holder.lazy

    @property
    def counting_passes(self) -> int:
        return self.holder.counting_passes

    @property
    def scenes(self) -> "Sequence[Data]":
        """If the labels are a list of maps, the data of each."""
        return ()

    @property
    def table(self) -> object:
        """The caller's own dataframe or Arrow object, if that is the input."""
        return None if isinstance(self.holder, Cube) else self.holder.frame

    @property
    def column_names(self) -> Names | None:
        return None if isinstance(self.holder, Cube) else self.holder.names

    @property
    def views(self) -> bool:
        if not isinstance(self.holder, Cube):
            return False
        source, axes = self.holder.source, self.decoder.axes
        last = axes == tuple(range(self.map_ndim, len(source.shape)))
        return source.views and last and source.dtype == self.dtype and self.decoder.changes_nothing

    def entries(self, may_compute: bool) -> Entries | None:
        """What sparse rows store, or None for dense ones. Without `may_compute` it may be a guess."""
        count = self.holder.source.entries if isinstance(self.holder, Cube) else None
        return count(may_compute) if count else None

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The shape of the label map: the input's, less the feature axes."""
        return tuple(self._in_map(self._source().shape))

    @property
    def chunks(self) -> list[Edges | None]:
        """Where each axis of the label map can be cut without decoding a chunk twice; None for anywhere."""
        return self._in_map(self._source().edges)

    @cached_property
    def grid(self) -> "xr.DataArray | None":
        """The label map's dimensions, coordinates and CRS, if the input has any. Its values are all zero."""
        if not isinstance(self.holder, Cube) or self.holder.coords is None:
            return None
        return self.holder.on_grid(np.broadcast_to(np.int8(0), self.shape), self._in_map(self.holder.dims or ()))

    def _source(self, beside: Sequence = ()) -> Source:
        holder = self.holder
        return holder.source.counted() if isinstance(holder, Cube) else holder.rows(self.feature_columns, beside)

    def _in_map(self, by_axis: Sequence) -> list:
        return [item for axis, item in enumerate(by_axis) if not self._holds_features(axis)]

    def _holds_features(self, axis: int) -> bool:
        return isinstance(self.holder, Cube) and axis in self.decoder.axes

    def take(self, positions: Sequence[int] | np.ndarray) -> "Data":
        """The same data, with only these features in its blocks."""
        return replace(self, decoder=self.decoder.taking(positions))

    def with_gaps(self) -> "Data":
        """The same data as floats, with NaN in the missing cells. Only rows with no feature at all are left out."""
        return replace(self, decoder=replace(self.decoder, gaps=True))

    def without_nan(self) -> "Data":
        """The same data, in which NaN is missing whether or not that is declared."""
        decoder = self.decoder
        runs = decoder.runs or ((0, decoder.width, Encoding(decoder.stored)),)
        marked = tuple((low, high, replace(each, missing=(*each.missing, math.nan))) for low, high, each in runs)
        return replace(self, decoder=replace(decoder, runs=marked))

    def partition(
        self,
        max_rows: int,
        *,
        weights: object = None,
        labels: object = None,
        keep: Sequence[str] = (),
        whole_chunks: bool = True,
    ) -> Partition:
        """Cut the rows into blocks of about `max_rows`, with `weights`, `labels` and the columns `keep` cut alike.

        Without `whole_chunks` a block may be part of a chunk, which is then decoded more than once.
        """
        grid = cut(self.shape, self.chunks if whole_chunks else [None] * self.map_ndim, max_rows)
        return self.read(grid, weights, labels, tuple(keep))

    def head(self, count: int, keep: Sequence[str] = ()) -> Partition:
        """One block of up to `count` of a table's first rows."""
        return self.read([(0, min(self.shape[0], count))], None, None, tuple(keep))

    def read(self, grid: Sequence[Edges], weights: object, labels: object, keep: Names) -> Partition:
        """The partition into the regions of `grid`."""
        if keep and self.column_names is None:
            raise ValueError("Only a table has columns to keep, and this input is an array.")
        keep = tuple(map(str, keep))  # A dataframe's columns may go by numbers.
        find(keep, self.column_names or (), "column")
        given = {"sample_weight": weights, "labels": labels}
        opened = [companions.open_companion(value, name, self) for name, value in given.items()]
        source = self._source([*keep, *companions.columns_among(opened)])
        others = [each for each in opened if isinstance(each, Source)]
        regions, name, tasks = regions_of(grid, self.shape), graphs.fresh("read"), []
        for number, region in enumerate(regions):
            parts = iter(region.slices)
            box = (slice(0, n) if self._holds_features(axis) else next(parts) for axis, n in enumerate(source.shape))
            cells = (each.box(region.slices) if isinstance(each, Source) else each for each in opened)
            tasks.append(Task((name, number), make_block, self.decoder, keep, region, source.box(tuple(box)), *cells))
        unused = max(math.prod(source.shape) // max(math.prod(self.shape), 1) - self.n_features, 0)
        read_bytes = source.read_bytes + unused * source.dtype.itemsize * max(region.size for region in regions)
        collections = tuple(collection for each in (source, *others) for collection in each.collections)
        by_part = source.frame is not None and weights is None and labels is None
        frame = (source.frame, partial(make_block, self.decoder, keep)) if by_part else None
        return Partition(grid, regions, tasks, read_bytes, collections, frame)  # type: ignore[arg-type]

    def wrap(self, array: Any, name: str | None = None, along: str = "cluster") -> Any:
        """Give labels, or distances, the form of the input. A last axis that the labels lack is called `along`."""
        if (grid := self.grid) is None:
            return array
        wrapped = type(grid)(array, grid.coords, (*grid.dims, along)[: array.ndim])
        wrapped.name = name or ("labels" if array.dtype.kind == "i" else "distances")
        wrapped.attrs = {"_FillValue": NO_LABEL} if array.dtype.kind == "i" else {}
        wrapped.encoding = dict(grid.encoding)
        return wrapped

    def as_array(self, result: Any) -> Any:
        """Undo `wrap`, and make an array of a Dask series."""
        if is_a(result, "dask.dataframe", "Series"):
            return result.to_dask_array(lengths=True)
        return result.data if is_a(result, "xarray", "DataArray") else result
