"""A table: named columns of equal length, and what each of them holds."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dask.task_spec import Task

from dkmeans.data import spelling
from dkmeans.data.boxes import Box, Edges, edges_of, overlaps
from dkmeans.data.cells import FLOAT, UNKNOWN, Column, dtype_of, is_text
from dkmeans.data.schema import Names
from dkmeans.data.source import Source, chunk_bytes

# The leading values that say what a column holds.
SAMPLE_ROWS = 1000
# What pandas calls a saved index that it reads back.
SAVED_INDEX = "Unnamed: 0"


@dataclass(frozen=True, repr=False, eq=False)
class Table:
    names: Names
    dtypes: Sequence[np.dtype | None]  # as `dtype_of` gives them
    scan: Callable[[Names], Iterator[pa.Table]]  # reads columns from the top, here and now, the first rows quickly
    rows: Callable[[Sequence[Column], Sequence], Source]  # its boxes have these features, and then other columns
    lazy: bool = True
    counting_passes: int = 0
    index: frozenset[str] = frozenset()  # the columns that a dataframe's index was saved as
    named: bool = True  # False where the names are only numbers
    untyped: bool = False  # whether all its cells are text, as in a CSV file
    decimal: str | None = None  # the mark for a column of text whose own numbers do not show theirs
    sample_rows: int = SAMPLE_ROWS
    place: str | None = None
    frame: object = None  # the caller's own object
    is_made_from: Callable[[object], bool] | None = None  # tells a lazy series that can be read beside the columns

    @cached_property
    def _samples(self) -> dict[str, pa.ChunkedArray]:
        return {}

    def samples(self, names: Sequence[str]) -> dict[str, pa.ChunkedArray]:
        """The first values of these columns, less nulls. Reading goes on for as long as one has none."""
        found: dict[str, list[pa.ChunkedArray]] = {name: [] for name in names if name not in self._samples}
        seen = 0
        for batch in self.scan(tuple(found)) if found else ():
            for (name, parts), cells in zip(found.items(), batch.columns, strict=True):
                if seen < self.sample_rows or not parts:
                    cells = cells[: self.sample_rows - seen] if parts else cells
                    cells = (spelling.trimmed(cells) if is_text(cells.type) else cells).drop_null()[:SAMPLE_ROWS]
                    found[name] += [cells] if len(cells) and (not parts or cells.type == parts[0].type) else []
            seen += len(batch)
            if seen >= self.sample_rows and all(found.values()):
                break
        for name, parts in found.items():
            chunks = [chunk for part in parts for chunk in part.chunks]
            self._samples[name] = pa.chunked_array(chunks, None if chunks else pa.null())
        return {name: self._samples[name] for name in names}

    def describe(self, names: Sequence[str], chosen: bool) -> list[Column | None]:
        """What each column holds; None if that is not numbers. Codes and blanks count only where they are `chosen`."""
        dtypes = dict(zip(self.names, self.dtypes, strict=True))
        samples = self.samples([name for name in names if dtypes[name] == UNKNOWN])
        place, columns = f" of {self.place}" if self.place else "", []
        for name in names:
            column = None if (dtype := dtypes[name]) is None else Column(name, dtype, place=place)
            columns.append(self._inspect(column, samples[name], chosen) if column and name in samples else column)
        return columns

    def _inspect(self, column: Column, sample: pa.ChunkedArray, chosen: bool) -> Column | None:
        column = replace(column, dtype=FLOAT, decimal=self.decimal)
        if not len(sample):
            return column if chosen else None
        if (dtype := dtype_of(sample.type)) is None or dtype != UNKNOWN:
            return None if dtype is None else column  # Of Python's numbers, later ones may be fractions.
        if not is_text(sample.type):
            vectors = column.holding_vectors(sample)
            # A list of Python's integers says nothing of the lists after it.
            loose = vectors and vectors.dtype == np.int64 and self.frame is not None
            return replace(vectors, dtype=FLOAT) if vectors and loose else vectors
        if not chosen and self.holds_codes(column.name):
            if not self.untyped:  # One stray word makes pandas read a whole column as text.
                for batch in itertools.islice(self.scan((column.name,)), 2):
                    column.numbers(batch[0])
            return None
        if self.decimal != "," and spelling.plain(sample) is not None:
            return replace(column, decimal=self.decimal or spelling.decimal_mark(sample))
        if pc.mean(spelling.are_numbers(sample)).as_py() >= 0.5:
            column = replace(column, decimal=spelling.decimal_mark(sample) or self.decimal)
            column.numbers(sample)
            return column
        if self.untyped and spelling.are_flags(sample):
            return replace(column, flags=True)
        spelling.check_no_unit(sample, column.title)
        return column.holding_vectors(sample)

    def is_blank(self, name: str) -> bool:
        """Whether a column has been looked at, and has no value at all."""
        return name in self._samples and not len(self._samples[name])

    def holds_codes(self, name: str) -> bool:
        """Whether a column is digits that were meant as text: typed so, or written with leading zeros."""
        sample = self._samples.get(name)
        if sample is None or not is_text(sample.type) or not pc.all(pc.ascii_is_decimal(sample)).as_py():
            return False
        return not self.untyped or pc.any(pc.match_substring_regex(sample, r"^0\d")).as_py()

    def column_for(self, values: object, numeric: bool) -> Column | None:
        """The column that weights or labels are, if they are the name of one or a series made from this table."""
        if self.is_made_from and self.is_made_from(values):
            return Column(
                f"__dkmeans_{'weights' if numeric else 'labels'}", FLOAT if numeric else UNKNOWN, series=values
            )
        if not (isinstance(values, str) and values in self.names):
            return None
        column = self.describe([values], chosen=True)[0] if numeric else Column(values, UNKNOWN)
        if column is None or column.width:
            raise ValueError(f"Column {values!r} is not one number a row, so it cannot be the weights.")
        return column


def names_of(columns: Sequence[Column], beside: Sequence[str]) -> Names:
    """The columns of a box: the features first, and none twice."""
    return tuple(dict.fromkeys([*(column.name for column in columns), *beside]))


def row_dtype(columns: Sequence[Column]) -> np.dtype:
    """The narrowest that holds them all."""
    return np.result_type(*{column.dtype for column in columns})


def slices_from_top(length: int) -> list[slice]:
    """How a table in memory is scanned."""
    return [slice(0, SAMPLE_ROWS), slice(SAMPLE_ROWS, length)][: 1 + (length > SAMPLE_ROWS)]


def in_pieces(
    lengths: Sequence[int], read: Callable[[list[int]], Sequence], columns: Sequence[Column], place: object
) -> Source:
    """The rows of a table that is stored in pieces. `read` gives tasks for the pieces that have these numbers."""
    edges, width = edges_of(lengths), sum(column.width or 1 for column in columns)
    dtype = row_dtype(columns)
    read_bytes = chunk_bytes((max(lengths, default=0), width), dtype, place)
    return Source((edges[-1],), dtype, partial(_join_later, edges, read), [edges], read_bytes=read_bytes)


def _join_later(edges: Edges, read: Callable[[list[int]], Sequence], box: Box) -> Task:
    pieces = list(overlaps([edges], box))
    skip = pieces[0][1][0].start if pieces else 0
    numbers = [number for (number,), _, _ in pieces] or [0]
    return Task(None, _join, slice(skip, skip + box[0].stop - box[0].start), *read(numbers))


def _join(rows: slice, *pieces: pa.Table) -> pa.Table:
    if isinstance(pieces[0], pa.Table):
        joined = pa.concat_tables(pieces, promote_options="permissive")[rows]
    else:
        import pandas as pd

        joined = (pd.concat(pieces) if len(pieces) > 1 else pieces[0]).iloc[rows]
    if len(joined) != rows.stop - rows.start:
        raise OSError("The table has changed since it was opened: some of its rows are gone.")
    return joined
