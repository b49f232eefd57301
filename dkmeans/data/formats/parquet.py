"""Parquet files and folders, read by row group."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.task_spec import Task

from dkmeans.data.boxes import Box, Edges, edges_of, overlaps
from dkmeans.data.catalog import find
from dkmeans.data.formats.tables import SAVED_INDEX, Column, Table, check_widths, side_by_side, span
from dkmeans.data.location import Location, unseen
from dkmeans.data.source import Source, check_chunk
from dkmeans.extras import require

pa = require("pyarrow", "tables")
pc = require("pyarrow.compute", "tables")
ds = require("pyarrow.dataset", "tables")

# Footers read at once, which hides an object store's latency in a folder of many files.
FOOTER_THREADS = 16


@dataclass(frozen=True, repr=False)
class File:
    """One file of a table. It is opened for each read, so a task carries no footer."""

    location: Location
    keys: Any = None  # the columns that the folder names give, as an Arrow expression

    @contextmanager
    def fragment(self) -> Iterator[Any]:
        try:
            with pa.OSFile(self.location.url) if self.location.local else self.location.open() as file:
                yield ds.ParquetFileFormat().make_fragment(file, partition_expression=self.keys)
        except FileNotFoundError:
            raise unseen(self.location) from None
        except (pa.ArrowException, OSError) as error:
            raise OSError(f"Cannot read {self.location} as Parquet: {error}") from error

    def footer(self) -> tuple[Any, list[int]]:
        """The schema, and the length of each row group."""
        with self.fragment() as fragment:
            return fragment.physical_schema, [group.num_rows for group in fragment.row_groups]

    def read(self, groups: list[int], schema: Any) -> Any:
        with self.fragment() as fragment:
            return fragment.subset(row_group_ids=groups).to_table(schema=schema, use_threads=False)


def _tails(location: Location) -> list[str]:
    """What follows `location` in the path of each of a table's files, with part.2 before part.10."""
    system, root = location.resolve()
    if not system.isdir(root):
        return [""]

    def is_parquet(tail: str) -> bool:
        if re.search(r"\.(parquet|parq|pq)$", tail, re.IGNORECASE):
            return True
        with system.open(root + tail, cache_type="none") as file:  # Hive, Athena and others name files freely.
            return file.read(4) == b"PAR1"

    tails = [path.removeprefix(root) for path in system.find(root)]
    tails = [tail for tail in tails if not re.search(r"/[._]|/$", tail)]
    tails = list(itertools.compress(tails, _at_once(is_parquet, tails)))
    if not tails:
        raise ValueError(f"The folder {location} is no Zarr store and holds no Parquet file.")
    return sorted(tails, key=lambda tail: re.sub(r"\d+", lambda digits: digits[0].zfill(20), tail))


def _at_once(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    with ThreadPoolExecutor(FOOTER_THREADS) as pool:
        return list((pool.map if len(items) > 1 else map)(function, items))


class Parquet(Table):
    def __init__(self, location: Location) -> None:
        self.location = location
        tails = _tails(location)
        places = [Location(location.url + tail, location.options) for tail in tails]
        schemas, lengths = zip(*_at_once(File.footer, [File(place) for place in places]), strict=True)
        try:
            stored = pa.unify_schemas(schemas, promote_options="permissive")
        except pa.ArrowException as error:
            raise ValueError(f"The files of {location} are not one table: {error}") from None
        found = (key for tail in tails for key in re.findall(r"/([^/=]+)=[^/]*(?=/)", tail))
        # The files may hold such a column themselves, in a type of their own.
        keys = pa.schema({key: pa.string() for key in found if key not in stored.names})
        self.schema = pa.schema([*stored, *keys], stored.metadata)
        files = map(File, places, map(ds.HivePartitioning(keys).parse, tails))
        self.groups = [(file, at) for file, own in zip(files, lengths, strict=True) for at in range(len(own))]
        self.edges = edges_of([length for own in lengths for length in own])
        self.names = tuple(self.schema.names)
        saved = (self.schema.pandas_metadata or {}).get("index_columns", ())
        unnamed = (name for name in self.names if re.fullmatch(rf"__index_level_\d+__|{SAVED_INDEX}", name))
        self.index = frozenset(name for name in (*saved, *unnamed) if isinstance(name, str))

    def column(self, position: int) -> Column | None:
        name, kind = self.names[position], self.schema.field(position).type
        if not isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
            return None if (dtype := _dtype(kind)) is None else Column(name, dtype)
        if (dtype := _dtype(kind.value_type)) is None:
            return None
        lengths = (pc.list_value_length(batch[0].drop_null()) for batch in self.columns([name]))
        width = getattr(kind, "list_size", 0) or next((each[0].as_py() for each in lengths if len(each)), 0)
        return Column(name, dtype, width) if width else None

    def source(self, columns: Sequence[Column]) -> Source:
        return ParquetSource(self, columns)

    def subschema(self, names: Sequence[str]) -> Any:
        return pa.schema([self.schema.field(position) for position in find(names, self.names, "column")])

    def columns(self, names: Sequence[str]) -> Iterator[Any]:
        schema = self.subschema(names)
        return (batch for file, at in self.groups for batch in file.read([at], schema).to_batches())


def _dtype(kind: Any) -> np.dtype | None:
    if pa.types.is_decimal(kind):
        return np.dtype(float)
    numeric = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    return np.dtype(kind.to_pandas_dtype()) if numeric else None


class ParquetSource(Source):
    def __init__(self, table: Parquet, columns: Sequence[Column]) -> None:
        self.table, self.columns = table, columns
        self.schema = table.subschema([column.name for column in columns])
        width, self.dtype = span(columns)
        self.shape = (table.edges[-1], width)
        check_chunk((int(np.diff(table.edges).max(initial=0)), width), self.dtype, table.location)

    def edges(self, axis: int) -> Edges:
        return self.table.edges

    def box(self, box: Box) -> Task:
        files: dict[int, tuple[File, list[int]]] = {}
        pieces = list(overlaps([self.table.edges], box[:1]))
        for (number,), _, _ in pieces:
            file, at = self.table.groups[number]
            files.setdefault(id(file), (file, []))[1].append(at)
        skip, count = pieces[0][1][0].start, box[0].stop - box[0].start
        return Task(None, _read, list(files.values()), self.schema, self.columns, skip, count)


def _read(
    files: list[tuple[File, list[int]]], schema: Any, columns: Sequence[Column], skip: int, count: int
) -> np.ndarray:
    table = pa.concat_tables([file.read(groups, schema) for file, groups in files]).slice(skip, count)
    return side_by_side([_values(values, each) for values, each in zip(table.columns, columns, strict=True)])


def _values(values: Any, column: Column) -> tuple[np.ndarray, np.ndarray | None]:
    gaps = None
    if values.null_count:
        gaps, values = values.is_null().to_numpy(), values.drop_null()
    if column.width:
        check_widths(column, pc.list_value_length(values).to_numpy())
        values = pc.list_flatten(values)
        if values.null_count:  # A null within a list makes its row missing too.
            whole = ~values.is_null().to_numpy().reshape(-1, column.width).any(axis=1)
            gaps = np.zeros(len(whole), bool) if gaps is None else gaps.copy()
            gaps[~gaps] = ~whole
            values = values.filter(np.repeat(whole, column.width))
    numbers = values.cast(pa.from_numpy_dtype(column.dtype)).to_numpy()
    return numbers.reshape(-1, column.width) if column.width else numbers, gaps
