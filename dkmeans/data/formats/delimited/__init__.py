"""CSV and TSV files."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dkmeans.data.catalog import Features, Layout, as_list, find
from dkmeans.data.formats.delimited.parsed import DelimitedSource
from dkmeans.data.formats.delimited.reading import check_text
from dkmeans.data.formats.delimited.sniffing import sniff
from dkmeans.data.formats.parquet import pa
from dkmeans.data.formats.tables import SAVED_INDEX, Column, Table
from dkmeans.data.location import Location
from dkmeans.data.source import Source

_SAMPLE_ROWS = 20_480  # as many as the sniffer looks at


class Delimited(Table):
    def __init__(self, location: Location) -> None:
        reading, self.named = sniff(location)
        self.reading, self.types, self.names = replace(reading, kinds={}), reading.kinds, reading.names
        # A dataframe's saved index is a first column with an empty name.
        if reading.header and re.fullmatch(f"column0+|{SAVED_INDEX}", self.names[0]):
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
                    check_text(rows.limit(_SAMPLE_ROWS), name, self.reading.location)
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
        # As text, so that an id comes back as it was written, be it 007 or NA.
        with replace(self.reading, nulls=[""]).rows(names) as rows:
            yield from (batch.rename_columns(names) for batch in pa.RecordBatchReader.from_stream(rows))
