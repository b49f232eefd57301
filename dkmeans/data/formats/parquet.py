"""Parquet files and folders, read by row group."""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from dask.task_spec import Task

from dkmeans.data import remote
from dkmeans.data.cells import Column
from dkmeans.data.formats.arrow import table_of
from dkmeans.data.location import Location, at_once, naming
from dkmeans.data.schema import Names
from dkmeans.data.source import Source
from dkmeans.data.table import SAMPLE_ROWS, Table, in_pieces, names_of

# A file, and the columns that have one value throughout it, as the names of its folders say.
File = tuple[Location, dict]

# Footers that a process remembers. Each task would else fetch and parse that of its file again.
_FOOTERS_KEPT = 128
# A buffer lets the first rows of a column be read without the rest of their row group.
_SCAN_BUFFER_BYTES = 64 << 10
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def open_parquet(location: Location) -> Table:
    return open_files(location, [location], [{}])


def open_folder(folder: Location, tails: list[str]) -> Table:
    found = (re.findall(r"(?:^|/)([^/=]+)=([^/]*)(?=/)", tail) for tail in tails)
    keys = [{name: None if value == _HIVE_NULL else unquote(value) for name, value in pairs} for pairs in found]
    return open_files(folder, [folder / tail for tail in tails], keys)


def open_files(place: Location, locations: Sequence[Location], keys: list[dict], schema: pa.Schema = None) -> Table:
    """Files as one table. Where a `schema` is known, a file may lack some of its columns."""
    locations = at_once(Location.pinned, locations)
    layouts = at_once(_layout, locations)
    files = list(zip(locations, keys, strict=True))
    holders = None if schema else {own: location for location, (own, _) in zip(locations, layouts, strict=True)}
    if schema is None:
        try:
            schema = pa.unify_schemas([own for own, _ in layouts], promote_options="permissive")
        except pa.ArrowException as error:
            raise ValueError(f"The files of {place} are not one table: {error}") from None
        # The files may hold such a column themselves, in a type of their own.
        added = {name: pa.string() for own in keys for name in own if name not in schema.names}
        schema = pa.schema([*schema, *added.items()], schema.metadata)
    groups = [(file, at, n) for file, (_, own) in zip(files, layouts, strict=True) for at, n in enumerate(own)]
    rows = partial(_rows, groups, schema, holders or {}, place)
    return table_of(schema, partial(_scan, files, schema), rows, str(place))


@functools.lru_cache(_FOOTERS_KEPT)
def _footer(location: Location) -> pq.FileMetaData:
    with location.open() as file, naming(location, " as Parquet"):
        return pq.read_metadata(file)


def _layout(location: Location) -> tuple[pa.Schema, list[int]]:
    """The schema of a file, and the length of each row group."""
    footer = _footer(location)
    return footer.schema.to_arrow_schema(), [footer.row_group(at).num_rows for at in range(footer.num_row_groups)]


@contextmanager
def _opened(location: Location, **options: object) -> Iterator[pq.ParquetFile]:
    footer = _footer(location)
    with location.open() as file, naming(location, " as Parquet"):
        source = location.url if location.local else file  # Arrow reads a path without Python's lock.
        with pq.ParquetFile(source, metadata=footer, **options) as parquet:
            yield parquet


def _subschema(schema: pa.Schema, names: Names) -> pa.Schema:
    return pa.schema([schema.field(name).with_nullable(True) for name in names])


def _completed(table: pa.Table, keys: dict, schema: pa.Schema) -> pa.Table:
    """With the columns and types of `schema`."""
    held, columns = set(table.column_names), []
    for field in schema:
        if field.name in held:
            columns.append(table[field.name].cast(field.type, safe=False))
        else:
            columns.append(pa.repeat(pa.scalar(keys.get(field.name)).cast(field.type), len(table)))
    return pa.table(columns, schema=schema)


def _scan(files: list[File], schema: pa.Schema, names: Names) -> Iterator[pa.Table]:
    for location, keys in files:
        with _opened(location, buffer_size=_SCAN_BUFFER_BYTES, pre_buffer=False) as file:
            for batch in file.iter_batches(SAMPLE_ROWS, columns=list(names), use_threads=False):
                yield _completed(pa.table(batch), keys, _subschema(schema, names))


def _rows(
    groups: list[tuple[File, int, int]],
    schema: pa.Schema,
    holders: dict[pa.Schema, Location],
    place: Location,
    columns: Sequence[Column],
    beside: Names,
) -> Source:
    stored = {name for own in holders for name in own.names}
    for (own, location), column in itertools.product(holders.items(), columns):
        if column.name in stored and own.get_field_index(column.name) < 0:
            raise ValueError(f"{location} has no column {column.name!r}, which other files of {place} have.")
    wanted = _subschema(schema, names_of(columns, beside))

    def read(numbers: list[int]) -> list[Task]:
        by_file = itertools.groupby((groups[number] for number in numbers), key=lambda group: group[0])
        return [Task(None, _read, file, [at for _, at, _ in own], wanted) for file, own in by_file]

    source = in_pieces([length for _, _, length in groups], read, columns, place)
    # Of a remote file, the stored columns of a row group are fetched together.
    buffers = 0 if place.local or not groups else source.read_bytes + remote.buffer_bytes(groups[0][0][0])
    return replace(source, read_bytes=source.read_bytes + buffers)


def _read(file: File, groups: list[int], schema: pa.Schema) -> pa.Table:
    location, keys = file
    with _opened(location, pre_buffer=not location.local) as parquet:
        return _completed(parquet.read_row_groups(groups, schema.names, use_threads=False), keys, schema)
