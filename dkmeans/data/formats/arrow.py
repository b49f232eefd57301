"""Tables that hand over Arrow data: polars, Arrow's own tables and datasets, Delta and Lance."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa
from dask.task_spec import Task

from dkmeans.data.boxes import Box
from dkmeans.data.cells import Column, dtype_of
from dkmeans.data.location import Location, at_once
from dkmeans.data.schema import Names
from dkmeans.data.source import Source, remembering
from dkmeans.data.table import SAMPLE_ROWS, SAVED_INDEX, Table, in_pieces, names_of, row_dtype, slices_from_top
from dkmeans.extras import require

if TYPE_CHECKING:
    import pyarrow.dataset as ds
    from deltalake import DeltaTable
    from lance import LanceDataset

# Delta and Lance reach object stores by themselves, under these names for the options of s3fs.
_S3_OPTIONS = {"key": "aws_access_key_id", "secret": "aws_secret_access_key", "token": "aws_session_token"}
_S3_OPTIONS |= {"endpoint_url": "aws_endpoint", "region_name": "aws_region", "anon": "aws_skip_signature"}


def table_of(schema: pa.Schema, scan: Callable, rows: Callable, place: str | None = None) -> Table:
    saved = (schema.pandas_metadata or {}).get("index_columns", ())
    unnamed = (name for name in schema.names if name == SAVED_INDEX or name.startswith("__index_level_"))
    index = frozenset(name for name in (*saved, *unnamed) if isinstance(name, str))
    return Table(tuple(schema.names), list(map(dtype_of, schema.types)), scan, rows, index=index, place=place)


def from_arrow(frame: object) -> Table:
    """Anything in memory that has Arrow's stream interface."""
    if not hasattr(frame, "__arrow_c_stream__"):
        raise TypeError("A polars LazyFrame cannot be read in blocks. Pass frame.collect(), or the path of its files.")
    table = frame if isinstance(frame, pa.Table) else pa.table(frame)
    rows = partial(_sliced, partial(_slice, table), len(table), False)
    return replace(table_of(table.schema, partial(_scan, table), rows), lazy=False, frame=frame)


def _scan(table: pa.Table, names: Names) -> Iterator[pa.Table]:
    return (table.select(list(names))[rows] for rows in slices_from_top(len(table)))


def _slice(table: pa.Table, names: Names, box: Box) -> pa.Table:
    return table.select(list(names))[box[0]]


def _sliced(read: Callable, length: int, lazy: bool, columns: Sequence[Column], beside: Names) -> Source:
    """The rows of a table that can be cut anywhere."""
    return Source((length,), row_dtype(columns), partial(read, names_of(columns, beside)), [None], lazy)


def from_dataset(dataset: "ds.Dataset") -> Table:
    rows = partial(_fragment_rows, remembering(partial(_fragments, dataset)), dataset.schema)
    return replace(table_of(dataset.schema, partial(_scan_dataset, dataset), rows), frame=dataset)


def _scan_dataset(dataset: "ds.Dataset", names: Names) -> Iterator[pa.Table]:
    return map(pa.table, dataset.to_batches(columns=list(names), batch_size=SAMPLE_ROWS, fragment_readahead=1))


def _fragments(dataset: "ds.Dataset") -> list[tuple["ds.Fragment", int]]:
    """Its files, or the row groups of those that have any, with their lengths."""

    def split(file: "ds.Fragment") -> list[tuple["ds.Fragment", int]]:
        if not hasattr(file, "split_by_row_group"):
            return [(file, file.count_rows())]
        return [(group, group.row_groups[0].num_rows) for group in file.split_by_row_group()]

    return [piece for pieces in at_once(split, list(dataset.get_fragments())) for piece in pieces]


def _fragment_rows(find: Callable, schema: pa.Schema, columns: Sequence[Column], beside: Names) -> Source:
    fragments, names = find(), list(names_of(columns, beside))

    def read(numbers: list[int]) -> list[Task]:
        return [Task(None, _read_fragment, fragments[number][0], schema, names) for number in numbers]

    return in_pieces([length for _, length in fragments], read, columns, "the Arrow dataset")


def _read_fragment(fragment: "ds.Fragment", schema: pa.Schema, names: list[str]) -> pa.Table:
    return fragment.to_table(schema=schema, columns=names, use_threads=False)


def open_delta(location: Location) -> Table:
    table = require("deltalake", "delta").DeltaTable(location.url, storage_options=_store_options(location))
    return replace(from_delta(table, location), frame=None)


def from_delta(table: "DeltaTable", location: Location | None = None) -> Table:
    """The files of the table's present version. deltalake refuses one whose files do not say all."""
    from dkmeans.data.formats.parquet import open_files

    dataset, location = table.to_pyarrow_dataset(), location or Location.of(table.table_uri, None)
    written = pa.table(table.get_add_actions()).sort_by([("modification_time", "ascending"), ("path", "ascending")])
    order = {path: number for number, path in enumerate(written["path"].to_pylist())}
    files = sorted(dataset.get_fragments(), key=lambda file: (order.get(file.path, 0), file.path))
    keys = require("pyarrow.dataset", "tables").get_partition_keys
    parted = set(table.metadata().partition_columns)
    values = [
        {name: value for name, value in keys(file.partition_expression).items() if name in parted} for file in files
    ]
    places = [
        Location.of(file.path, location.options) if "://" in file.path else location / file.path for file in files
    ]
    return open_files(location, places, values, dataset.schema)


def open_lance(location: Location) -> Table:
    dataset = require("lance", "lance").dataset(location.url, storage_options=_store_options(location))
    return replace(from_lance(dataset), frame=None, place=str(location))


def from_lance(dataset: "LanceDataset") -> Table:
    """A dataset stays at the version that it was opened at, in a pickle too."""
    pickled = pickle.dumps(dataset)  # Dask would take the object for one of Arrow's datasets, and fail to hash it.
    rows = partial(_sliced, partial(_read_lance_later, pickled), dataset.count_rows(), True)
    return replace(table_of(dataset.schema, partial(_scan_dataset, dataset), rows), frame=dataset)


def _read_lance_later(pickled: bytes, names: Names, box: Box) -> Task:
    return Task(None, _read_lance, pickled, list(names), box[0])


def _read_lance(pickled: bytes, names: list[str], rows: slice) -> pa.Table:
    return pickle.loads(pickled).to_table(columns=names, offset=rows.start, limit=rows.stop - rows.start)


def _store_options(location: Location) -> dict[str, str] | None:
    given = location.options | location.options.get("client_kwargs", {})
    options = {_S3_OPTIONS[name]: str(value) for name, value in given.items() if name in _S3_OPTIONS}
    if options.get("aws_endpoint", "").startswith("http://"):
        options["aws_allow_http"] = "true"
    return options or None
