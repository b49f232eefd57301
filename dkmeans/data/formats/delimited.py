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

from dkmeans.data.boxes import Box, Edges
from dkmeans.data.catalog import Features, Layout, Names, as_list, find
from dkmeans.data.formats.parquet import Parquet, pa
from dkmeans.data.formats.tables import Column, Table
from dkmeans.data.location import Location, unseen
from dkmeans.data.source import Source
from dkmeans.extras import require

duckdb = require("duckdb", "tables")

# Values in a row group of the copy: more read faster, fewer need less memory while parsing.
GROUP_VALUES = 1 << 20

_NULLS = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"]
# Left to itself the sniffer drops rows that begin with #, and misses quotes beyond its sample. It gets no
# integer type: it would round a later fraction, and take a first row with a fraction for a header.
_SNIFF = """
    SELECT Delimiter, SkipRows, HasHeader, Columns FROM sniff_csv(
        ?, nullstr = ?, comment = '', quote = '"',
        auto_type_candidates = ['BOOLEAN', 'DOUBLE', 'DATE', 'TIME', 'TIMESTAMP', 'VARCHAR']
    )
"""
_FORM = (
    "The file must be UTF-8 text with one kind of line end and the same number of fields on every line, "
    "and its numbers must have no decimal commas."
)
_SAMPLE_ROWS = 20_480  # as many as the sniffer looks at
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
            cause = re.split(r"\n\s*(?:Possible |The search space|This type was|Column \S+ is being)", str(error))[0]
            cause = " ".join(cause.replace(location.url, str(location)).split())
            raise ValueError(f"Cannot read {location}: {cause} ({_FORM})") from None


@dataclass(frozen=True, repr=False)
class Reading:
    """How to read a file: its sniffed dialect, and the columns to parse. The others stay text."""

    location: Location
    delimiter: str
    skip: int
    header: bool
    names: Names
    kinds: dict[str, str]

    @contextmanager
    def rows(self, names: Sequence[str]) -> Iterator[Any]:
        """These columns, as a DuckDB relation. They are picked by position, so no name enters a query."""
        columns = {name: self.kinds.get(name, "VARCHAR") for name in self.names}
        dialect = {"sep": self.delimiter, "skiprows": self.skip, "header": self.header, "na_values": _NULLS}
        with _database(self.location) as (connection, path):
            table = connection.read_csv(
                path, auto_detect=False, columns=columns, quotechar='"', escapechar='"', **dialect
            )
            yield table.select(", ".join(f"#{at + 1}" for at in find(names, self.names, "column")))


class Delimited(Table):
    def __init__(self, location: Location) -> None:
        with _database(location) as (connection, path):
            ((delimiter, skip, header, columns),) = connection.execute(_SNIFF, [path, _NULLS]).fetchall()
        if skip and not header:
            raise ValueError(
                f"The first {skip} line(s) of {location} have another number of fields than the rest, and "
                "no header follows them. Remove title rows, and write numbers without decimal commas."
            )
        if len(columns) == 1 and re.search(r"[,;\t]", columns[0]["name"]):
            raise ValueError(f"The lines of {location} do not split into columns. {_FORM}")
        self.types = {column["name"]: column["type"] for column in columns}
        self.names, self.named = tuple(self.types), header
        self.reading = Reading(location, delimiter, skip, header, self.names, {})
        # A dataframe's saved index is a first column with an empty name.
        indexed = header and re.fullmatch(r"column0+|Unnamed: 0", self.names[0])
        if not header:
            with self.reading.rows(self.names) as rows:
                first, second = [*rows.limit(2).fetchall(), (), ()][:2]
            # pandas heads unnamed columns 0, 1, 2, ..., which the sniffer takes for a row.
            counted = tuple(map(str, range(len(first))))
            indexed = len(first) > 1 and first == (None, *counted[:-1])
            if indexed or (first == counted and len(second) > 1 and all("." in str(x) for x in second)):
                self.reading = replace(self.reading, header=True)
        if indexed:
            self.index = frozenset(self.names[:1])

    def select(self, features: Features) -> Layout:
        # A column of numbers that was taken for text must not be dropped in silence.
        wanted = self.names if features in (None, 1, -1) else as_list(features)
        suspects = [name for name in wanted if self.types.get(name) == "VARCHAR" and name not in self.index]
        try:
            layout = super().select(features)
        except ValueError:
            for name in suspects:
                with self.reading.rows([name]) as rows:
                    _check_text(rows.limit(_SAMPLE_ROWS), name, self.reading.location)
            raise
        assert isinstance(layout.source, DelimitedSource)
        return replace(layout, source=DelimitedSource(layout.source.reading, suspects))

    def column(self, position: int) -> Column | None:
        name = self.names[position]
        return Column(name, np.dtype(float)) if self.types[name] in ("DOUBLE", "BOOLEAN") else None

    def source(self, columns: Sequence[Column]) -> Source:
        kinds = {column.name: self.types[column.name] for column in columns}
        return DelimitedSource(replace(self.reading, kinds=kinds))

    def columns(self, names: Sequence[str]) -> Iterator[Any]:
        return self._batches([self.names[position] for position in find(names, self.names, "column")])

    def _batches(self, names: list[str]) -> Iterator[Any]:
        # As text, so that an id comes back as it was written.
        with self.reading.rows(names) as rows:
            yield from (batch.rename_columns(names) for batch in pa.RecordBatchReader.from_stream(rows))


def _check_text(column: Any, name: str, location: Location) -> None:
    """Refuse a text column whose values mostly look like numbers."""
    summary = f"""
        avg(regexp_full_match(text, '{_NUMBER_LIKE}')::INT),
        coalesce(first(text) FILTER (try_cast(text AS DOUBLE) IS NULL), first(text))
    """
    ((share, example),) = column.select("#1 AS text").filter("text IS NOT NULL").aggregate(summary).fetchall()
    if share is not None and share >= 0.5:
        raise ValueError(
            f"Column {name!r} of {location} mostly looks like numbers but reads as text, as in {example!r}. "
            "Remove stray words, title and unit rows, thousands separators and decimal commas (write 1.5, "
            "not 1,5), or leave the column out with features=."
        )


class Copy:
    """A temporary Parquet copy of a file's numbers, removed with this object (not with a pickle of it)."""

    def __init__(self, reading: Reading, suspects: Sequence[str] = ()) -> None:
        folder = tempfile.mkdtemp(prefix="dkmeans-", dir=dask.config.get("temporary-directory", None))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.reading, self.path = reading, os.path.join(folder, "rows.parquet")
        names = [*reading.kinds, *suspects]
        with reading.rows(names) as rows:
            rows.write_parquet(self.path, row_group_size=max(GROUP_VALUES // len(names), 2048))
        with _database(Location(self.path, {})) as (connection, path):
            for position, name in enumerate(suspects, len(reading.kinds) + 1):
                _check_text(connection.read_parquet(path).select(f"#{position}"), name, reading.location)

    def open(self) -> Source:
        table = Parquet(Location(self.path, {}))
        return table.source([Column(name, np.dtype(float)) for name in table.names[: len(self.reading.kinds)]])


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
