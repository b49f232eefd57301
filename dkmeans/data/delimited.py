"""CSV and TSV files: DuckDB parses them once, into a temporary Parquet file that the passes read."""

import functools
import glob
import os
import re
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import dask
import numpy as np
from dask.task_spec import Task

from dkmeans.data.catalog import Features, Layout, Names, as_list, find
from dkmeans.data.location import Location, unseen
from dkmeans.data.parquet import Parquet, pa
from dkmeans.data.sources import Box, Edges, Source
from dkmeans.data.tables import Column, Table
from dkmeans.extras import require

duckdb = require("duckdb", "tables")

# Values in a row group of the copy: more read faster, fewer need less memory while parsing.
GROUP_VALUES = 1 << 20

# Not left to the sniffer, which would drop rows that begin with # and miss quotes beyond its sample.
_FIXED = """
    nullstr = ['', 'NA', 'N/A', 'n/a', '#N/A', 'NaN', 'nan', 'NULL', 'null'], comment = '', quote = '"'
"""
_READ = f"""read_csv(
    $path, auto_detect = false, delim = $delim, skip = $skip, header = $header, columns = $columns,
    escape = '"', {_FIXED}
)"""
_SAMPLE_ROWS = 20_480  # as many as the sniffer looks at
_NUMERIC = {"BIGINT", "UBIGINT", "HUGEINT", "BIGNUM", "DOUBLE"}
_NUMBER_LIKE = r"[\s\pZ]*[-+\x{2212}(]?\p{Sc}?[.,]?\d[\d.,;''\s\pZ]*([eE][-+]?\d+)?[-)%\p{Sc}\s\pZ]*"


@contextmanager
def _database(location: Location) -> Iterator[tuple[Any, str]]:
    """A connection that can read `location`, and the name to read it by."""
    system, path = location.resolve()
    if not system.exists(path):
        raise unseen(location)
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.execute("SET enable_progress_bar = false")
        if not location.local:
            connection.register_filesystem(system)
        try:
            yield connection, glob.escape(path) if location.local else system.unstrip_protocol(path)
        except duckdb.Error as error:
            # DuckDB goes on to suggest options of its own, which the user cannot pass.
            cause = re.split(
                r"\n\s*(?:Possible |The search space|This type was|Column \S+ is being)", str(error)
            )[0]
            cause = " ".join(cause.replace(location.url, str(location)).split())
            raise ValueError(
                f"Cannot read {location}: {cause} (It must be UTF-8 text with the same number of fields on "
                "every line, and numbers must have a decimal point and no decimal comma.)"
            ) from None


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@dataclass(frozen=True, repr=False)
class Reading:
    """How to read a file: its sniffed dialect, and the columns to parse. The others stay text."""

    location: Location
    dialect: dict[str, Any]
    names: Names
    kinds: dict[str, str]

    @contextmanager
    def database(self) -> Iterator[tuple[Any, dict[str, Any]]]:
        """A connection, and the parameters of `_READ`."""
        with _database(self.location) as (connection, path):
            columns = {name: self.kinds.get(name, "VARCHAR") for name in self.names}
            yield connection, {"path": path, "columns": columns, **self.dialect}


class Delimited(Table):
    def __init__(self, location: Location) -> None:
        with _database(location) as (connection, path):
            query = f"SELECT Delimiter, SkipRows, HasHeader, Columns FROM sniff_csv(?, {_FIXED})"
            ((delimiter, skip, header, columns),) = connection.execute(query, [path]).fetchall()
        if skip and not header:
            raise ValueError(
                f"The first {skip} line(s) of {location} have another number of fields than the rest, and "
                "no header follows them. Remove title rows, and write numbers without decimal commas."
            )
        self.types = {column["name"]: column["type"] for column in columns}
        self.names, self.named = tuple(self.types), header
        self.reading = Reading(location, {"delim": delimiter, "skip": skip, "header": header}, self.names, {})
        # A dataframe's saved index is a first column with an empty name.
        if header and re.fullmatch(r"column0+|Unnamed: 0", self.names[0]):
            self.index = frozenset(self.names[:1])

    def select(self, features: Features) -> Layout:
        # A column of numbers that was taken for text must not be dropped in silence.
        wanted = self.names if features in (None, 1, -1) else as_list(features)
        suspects = [name for name in wanted if self.types.get(name) == "VARCHAR" and name not in self.index]
        try:
            layout = super().select(features)
        except ValueError:
            with self.reading.database() as (connection, values):
                sample = f"(FROM {_READ} LIMIT {_SAMPLE_ROWS})"
                _check_text(connection, sample, values, suspects, self.reading.location)
            raise
        assert isinstance(layout.source, DelimitedSource)
        return replace(layout, source=DelimitedSource(layout.source.reading, suspects))

    def column(self, position: int) -> Column | None:
        name = self.names[position]
        return Column(name, np.dtype(float)) if self.types[name] in {*_NUMERIC, "BOOLEAN"} else None

    def source(self, columns: Sequence[Column]) -> Source:
        # Whole numbers too are read as floats: DuckDB would round a fraction that came after its sample.
        kinds = {each.name: "BOOLEAN" if self.types[each.name] == "BOOLEAN" else "DOUBLE" for each in columns}
        return DelimitedSource(replace(self.reading, kinds=kinds))

    def columns(self, names: Sequence[str]) -> Iterator[Any]:
        return self._batches([self.names[position] for position in find(names, self.names, "column")])

    def _batches(self, names: Sequence[str]) -> Iterator[Any]:
        # As text, so that an id comes back as it was written.
        with self.reading.database() as (connection, values):
            yield from pa.RecordBatchReader.from_stream(connection.sql(_select(names), params=values))


def _select(names: Sequence[str]) -> str:
    return f"SELECT {', '.join(map(_quoted, names))} FROM {_READ}"


def _check_text(connection: Any, table: str, values: Any, names: Sequence[str], location: Location) -> None:
    """Refuse a text column whose values mostly look like numbers."""
    for name in names:
        query = f"""
            SELECT avg(regexp_full_match(text, '{_NUMBER_LIKE}')::INT),
                   coalesce(first(text) FILTER (try_cast(text AS DOUBLE) IS NULL), first(text))
            FROM (SELECT {_quoted(name)} AS text FROM {table}) WHERE text IS NOT NULL"""
        ((share, example),) = connection.execute(query, values).fetchall()
        if share is not None and share >= 0.5:
            raise ValueError(
                f"Column {name!r} of {location} mostly looks like numbers but reads as text, as in "
                f"{example!r}. Remove stray words, unit rows, thousands separators and decimal commas "
                "(write 1.5, not 1,5), or leave the column out with features=."
            )


class Copy:
    """A temporary Parquet copy of a file's numbers, removed with this object (not with a pickle of it)."""

    def __init__(self, reading: Reading, suspects: Sequence[str] = ()) -> None:
        folder = tempfile.mkdtemp(prefix="dkmeans-", dir=dask.config.get("temporary-directory", None))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.reading, self.path = reading, os.path.join(folder, "rows.parquet")
        names = [*reading.kinds, *suspects]
        options = f"FORMAT parquet, ROW_GROUP_SIZE {max(GROUP_VALUES // len(names), 2048)}"
        with reading.database() as (connection, values):
            connection.execute(f"COPY ({_select(names)}) TO $copy ({options})", values | {"copy": self.path})
            _check_text(connection, "read_parquet(?)", [self.path], suspects, reading.location)

    def open(self) -> Source:
        columns = [Column(name, np.dtype(float)) for name in self.reading.kinds]
        return Parquet(Location(self.path, {})).source(columns)


class DelimitedSource(Source):
    counting_passes = 1
    dtype = np.dtype(float)

    def __init__(self, reading: Reading, suspects: Sequence[str] = ()) -> None:
        self.reading, self.suspects = reading, suspects

    @functools.cached_property
    def _copy(self) -> Copy:
        return Copy(self.reading, self.suspects)

    @functools.cached_property
    def _rows(self) -> Source:
        return self._copy.open()

    @property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return self._rows.shape

    @property
    def ndim(self) -> int:
        return 2

    def length(self, axis: int) -> int:
        return len(self.reading.kinds) if axis else self.shape[0]

    def edges(self, axis: int) -> Edges | None:
        return self._rows.edges(axis)

    def box(self, box: Box) -> Task:
        # Holding the copy makes it last as long as any lazy result.
        return Task(None, _read, self._copy, functools.partial(self._rows.box(box)), box)


_own_copy: dict[str, tuple[Copy, Source]] = {}
_own_copy_lock = threading.Lock()


def _read(copy: Copy, read: Callable[[], np.ndarray], box: Box) -> np.ndarray:
    if os.path.exists(copy.path):
        return read()
    # A worker on another machine parses the file for itself, and keeps the latest such copy.
    with _own_copy_lock:
        if copy.path not in _own_copy:
            _own_copy.clear()
            own = Copy(copy.reading)
            _own_copy[copy.path] = own, own.open()
        own, rows = _own_copy[copy.path]
    return rows.box(box)()
