"""Delimited text through DuckDB, with its errors put in the user's terms."""

import functools
import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from dkmeans.data.catalog import Names, find
from dkmeans.data.location import Location, unseen
from dkmeans.extras import require

duckdb = require("duckdb", "tables")

NULLS = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
FORM = (
    "The file must be UTF-8 text with one kind of line end, the same number of fields on every line, "
    "commas, semicolons, tabs or bars between them, and no decimal commas."
)
_NUMBER_LIKE = r"[\s\pZ]*[-+\x{2212}(]?\p{Sc}?[.,]?\d[\d.,;''\s\pZ]*([eE][-+]?\d+)?[-)%\p{Sc}\s\pZ]*"


def _connect() -> Any:
    # The cache would keep files in memory.
    return duckdb.connect(config={"autoinstall_known_extensions": False, "enable_external_file_cache": False})


@functools.cache
def _local_database(pid: int) -> Any:
    """Starting one takes longer than parsing a small file. It is not shared with a forked process."""
    return _connect()


@functools.cache
def _undated(system: type) -> type:
    """DuckDB asks when a file was modified, for the cache that is off, and HTTP cannot say."""
    return type(system.__name__, (system,), {"modified": lambda self, path: datetime.fromtimestamp(0)})


@contextmanager
def database(location: Location) -> Iterator[tuple[Any, str]]:
    """A connection that can read `location`, and the name to read it by."""
    system, path = location.resolve()
    if not system.exists(path):
        raise unseen(location)
    with _local_database(os.getpid()).cursor() if location.local else _connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        if not location.local:
            kind: Any = type(system)
            connection.register_filesystem(_undated(kind)(*system.storage_args, **system.storage_options))
        try:
            yield connection, glob.escape(path) if location.local else system.unstrip_protocol(path)
        except duckdb.Error as error:
            # DuckDB goes on to suggest options of its own, which the user cannot pass.
            cause = re.split(r"\n\s*(?:Possible |The search space|This type was|Column \S+ is being)", str(error))[0]
            cause = " ".join(cause.replace(location.url, str(location)).split())
            raise ValueError(f"Cannot read {location}: {cause} ({FORM})") from None


@dataclass(frozen=True, repr=False)
class Reading:
    """How to read a file: its dialect, and the columns to parse. The others stay text."""

    location: Location
    delimiter: str
    skip: int
    header: bool
    names: Names
    kinds: dict[str, str] = field(default_factory=dict)
    nulls: Sequence[str] = NULLS

    @contextmanager
    def rows(self, names: Sequence[str]) -> Iterator[Any]:
        """These columns, as a DuckDB relation. They are picked by position, so no name enters a query."""
        columns = {name: self.kinds.get(name, "VARCHAR") for name in self.names}
        dialect = {"sep": self.delimiter, "skiprows": self.skip, "header": self.header, "na_values": list(self.nulls)}
        with database(self.location) as (connection, path):
            table = connection.read_csv(
                path, auto_detect=False, columns=columns, quotechar='"', escapechar='"', **dialect
            )
            yield table.select(", ".join(f"#{at + 1}" for at in find(names, self.names, "column")))


def check_text(column: Any, name: str, location: Location) -> None:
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
