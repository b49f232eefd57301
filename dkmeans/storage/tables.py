"""Labels and distances as a Parquet or CSV table, beside columns that were kept from the input."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dkmeans.extras import require
from dkmeans.storage.pieces import DISTANCE, LABELS, Piece

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.parquet as pq

_FORMULA = r"^[=+\-@\t\r]"
_NUMBER = r"^[+-]?[0-9.]+([eE][+-]?[0-9]+)?$"


def result_columns(
    arrays: Mapping[str, np.ndarray], distances: bool, taken: Collection[object]
) -> dict[str, np.ndarray]:
    """`label` and `distance`, then `label_2`, `distance_2` and so on. A name that is taken gets a prefix."""
    results = {"label": arrays[LABELS]} | ({"distance": arrays[DISTANCE]} if distances else {})
    ranked = {name: values[:, None] if values.ndim == 1 else values for name, values in results.items()}
    return {
        _unused(f"{name}_{rank + 1}" if rank else name, taken): values[:, rank]
        for rank in range(ranked["label"].shape[1])
        for name, values in ranked.items()
    }


def as_table(piece: Piece, distances: bool) -> "pa.Table":
    """The kept columns, and after them the results."""
    if piece.columns is None:
        return require("pyarrow", "tables").table(result_columns(piece.arrays, distances, ()))
    table = piece.columns.replace_schema_metadata()  # What pandas notes there is of other columns and rows.
    for name, values in result_columns(piece.arrays, distances, table.column_names).items():
        table = table.append_column(name, [values])
    return table


@contextmanager
def parquet_writer(path: str | Path, schema: "pa.Schema") -> Iterator["pq.ParquetWriter"]:
    arrow, parquet = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")
    # Ids and features are mostly distinct, so a dictionary for them is built only to be thrown away.
    repeating = [field.name for field in schema if "label" in field.name or arrow.types.is_dictionary(field.type)]
    with arrow.OSFile(str(path), "w") as file, parquet.ParquetWriter(file, schema, use_dictionary=repeating) as writer:
        yield writer


def write_parquet(distances: bool, folder: Path, pieces: Iterable[Piece]) -> None:
    """If a piece needs wider types than those before it, as text after nulls does, these are written again."""
    from dkmeans.data.kept import common_schema

    tables = (as_table(piece, distances) for piece in pieces)
    table, path = next(tables), folder / LABELS
    schema = table.schema
    earlier: Iterable[pa.Table] = ()
    for attempt in itertools.count():
        with parquet_writer(path, schema) as writer:
            for each in itertools.chain(earlier, [table]):
                writer.write_table(each.cast(schema))
            for table in tables:
                if (wider := common_schema([schema, table.schema])) != schema:
                    break
                writer.write_table(table.cast(schema))
            else:
                return
        schema, earlier = wider, _drained(path.rename(folder / str(attempt)))


def _drained(path: Path) -> Iterator["pa.Table"]:
    """The row groups of a file, which is then removed."""
    with require("pyarrow.parquet", "tables").ParquetFile(path) as file:
        yield from map(file.read_row_group, range(file.num_row_groups))
    path.unlink()


def write_csv(distances: bool, folder: Path, pieces: Iterable[Piece]) -> None:
    csv = require("pyarrow.csv", "tables")
    with (folder / LABELS).open("wb") as file:
        for number, piece in enumerate(pieces):
            table = _without_formulas(as_table(piece, distances))
            csv.write_csv(table, file, csv.WriteOptions(include_header=number == 0))


def release_unused() -> None:
    """Arrow's allocator would hold on to several times what a thread has in use."""
    require("pyarrow", "tables").default_memory_pool().release_unused()


def check_csv(schema: "pa.Schema") -> None:
    if nested := [field.name for field in schema if getattr(field.type, "storage_type", field.type).num_fields]:
        raise ValueError(f"A CSV file cannot hold the lists or records of column {nested[0]!r}; write .parquet.")


def as_plain_text(text: str) -> str:
    """With an apostrophe in front if a spreadsheet would run it as a formula, as it does even when it is quoted."""
    return f"'{text}" if re.match(_FORMULA, text) and not re.match(_NUMBER, text) else text


def _unused(name: str, taken: Collection[object]) -> str:
    return _unused(f"dkmeans_{name}", taken) if name in taken else name


def _without_formulas(table: "pa.Table") -> "pa.Table":
    arrow = require("pyarrow", "tables")
    check_csv(table.schema)
    names = table.column_names
    return arrow.table([_as_text(name, table[name]) for name in names], list(map(as_plain_text, names)))


def _as_text(name: str, column: "pa.ChunkedArray") -> "pa.ChunkedArray":
    """`as_plain_text` of each cell."""
    arrow, compute = require("pyarrow", "tables"), require("pyarrow.compute", "tables")
    if arrow.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if isinstance(column.type, arrow.BaseExtensionType) or arrow.types.is_duration(column.type):
        # Arrow cannot write UUIDs or periods, and writes a duration as a number without its unit.
        cells = arrow.table([column], [name]).to_pandas()[name].map(str, na_action="ignore")
        column = arrow.array(cells.astype(object), arrow.string(), from_pandas=True)
    if not any(word in str(column.type) for word in ("string", "binary")):
        return column
    try:
        column = column.cast(arrow.large_string())
    except arrow.ArrowInvalid:
        raise ValueError(f"A CSV file cannot hold the bytes of column {name!r}; write .parquet.") from None
    escaped = compute.replace_substring_regex(column, _FORMULA, r"'\0")
    return compute.if_else(compute.match_substring_regex(column, _NUMBER), column, escaped)
