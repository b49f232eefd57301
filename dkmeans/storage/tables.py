"""Labels as a Parquet or CSV table, beside columns that were kept from the input."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dkmeans.extras import require

# Rows a write, and so a Parquet row group: fewer would save memory, more would read back faster.
BATCH_ROWS = 2**19

_FORMULA = r"^[=+\-@\t\r]"
_NUMBER = r"^[+-]?[0-9.]+([eE][+-]?[0-9]+)?$"


def write_parquet(path: Path, labels: Iterable[np.ndarray], kept: Iterable[Any] | None) -> None:
    parquet = require("pyarrow.parquet", "tables")
    batches = _batches(labels, kept)
    first = next(batches)
    # Ids are mostly distinct, so a dictionary for them is built only to be thrown away.
    with parquet.ParquetWriter(path, first.schema, use_dictionary=first.schema.names[-1:]) as writer:
        for batch in itertools.chain([first], batches):
            writer.write(batch)


def write_csv(path: Path, labels: Iterable[np.ndarray], kept: Iterable[Any] | None) -> None:
    csv = require("pyarrow.csv", "tables")
    with path.open("wb") as file:
        for number, batch in enumerate(_batches(labels, kept)):
            csv.write_csv(_without_formulas(batch), file, csv.WriteOptions(include_header=number == 0))


def _batches(labels: Iterable[np.ndarray], kept: Iterable[Any] | None) -> Iterator[Any]:
    """Record batches of the `kept` columns and the labels, which arrive in pieces of unrelated sizes."""
    arrow = require("pyarrow", "tables")
    sources = iter(kept or ())
    columns: Any = ()
    for piece in labels:
        while len(piece):
            while kept is not None and not len(columns):
                columns = next(sources, None)
                if columns is None:
                    raise ValueError("The kept columns have fewer rows than there are labels.")
            count = min(len(piece), len(columns) or BATCH_ROWS, BATCH_ROWS)
            fields = dict(zip(columns.schema.names, columns[:count].columns, strict=True)) if columns else {}
            yield arrow.record_batch(fields | {_unused("label", fields): piece[:count]})
            piece, columns = piece[count:], columns[count:]
    if len(columns) or any(map(len, sources)):
        raise ValueError("The kept columns have more rows than there are labels.")


def _unused(name: str, taken: Iterable[str]) -> str:
    return _unused(f"dkmeans_{name}", taken) if name in taken else name


def _without_formulas(batch: Any) -> Any:
    arrow = require("pyarrow", "tables")
    names = _as_text(arrow.array(batch.schema.names)).to_pylist()
    return arrow.record_batch([_as_text(column) for column in batch.columns], names=names)


def _as_text(column: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula, even when quoted."""
    arrow, compute = require("pyarrow", "tables"), require("pyarrow.compute", "tables")
    if arrow.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if not any(word in str(column.type) for word in ("string", "binary")) or column.type.num_fields:
        return column
    column = column.cast(arrow.string())
    escaped = compute.replace_substring_regex(column, _FORMULA, r"'\0")
    return compute.if_else(compute.match_substring_regex(column, _NUMBER), column, escaped)
