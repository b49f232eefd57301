"""The rows of a CSV file. They are parsed once, a piece at a time, into Arrow files that the passes read."""

import functools
import itertools
import math
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import dask.system
import numpy as np
import pyarrow as pa
import pyarrow.csv
from dask.task_spec import Task

from dkmeans.data import spelling
from dkmeans.data.cells import UNKNOWN, Column
from dkmeans.data.formats.csv_layout import CsvLayout, find_layout
from dkmeans.data.location import Location
from dkmeans.data.remote import scratch_folder
from dkmeans.data.schema import Names
from dkmeans.data.source import Source, remembering
from dkmeans.data.table import SAMPLE_ROWS, SAVED_INDEX, Table, in_pieces
from dkmeans.errors import Parameter, ParameterError
from dkmeans.extras import require

if TYPE_CHECKING:
    import duckdb
else:
    duckdb = require("duckdb", "tables")

# The text that one thread parses at a time: more makes fewer files, less needs less memory.
PIECE_BYTES = 4 << 20
_MOST_THREADS = 8
# A row of totals comes from a spreadsheet. Fewer rows may add up by chance, unless the last says that it is a total.
_LEAST_TOTALLED, _SPREADSHEET_ROWS = 10, 1 << 20
# A spreadsheet adds up its cells before it rounds them for the file.
_ROUNDING = 5e-3
# Options that have been applied by the time DuckDB sees the text.
_APPLIED = {"header", "skip", "names", "delim", "encoding", "compression", "new_line", "nullstr", "totals"}
_APPLIED |= {"decimal_separator", "thousands"}

Wanted = tuple[Column, ...] | Names  # columns as numbers, or as text
Copy = tuple[object, str, list[int]]  # what keeps the folder in being, the folder, and the length of each piece

_copying = threading.Lock()


def open_csv(location: Location, options: Mapping | None, expected: Names) -> Table:
    layout = find_layout(location, options or {}, expected)
    top = next(layout.pieces(min(layout.line_bytes * SAMPLE_ROWS, PIECE_BYTES)), None)
    if top is None:
        raise ValueError(f"{location} has no rows.")
    owner, folder = scratch_folder()
    head = _parse(layout, layout.names, os.path.join(folder, "head"), top, layout.skip)
    del owner
    decimal = layout.options.get("decimal_separator") or {".": ",", ",": "."}.get(layout.options.get("thousands", ""))
    cells = pa.chunked_array([chunk for column in head[:100].columns for chunk in column.chunks], pa.string())
    decimal = decimal or spelling.decimal_mark(spelling.trimmed(cells)) or ("." if layout.delimiter == "," else None)
    blank = {name for name in layout.names if re.fullmatch(r"column\d+", name) and head[name].null_count == len(head)}
    copy = remembering(partial(_copy, layout, parsed=(top, head)))
    return Table(
        layout.names,
        [None if name in blank and layout.named else UNKNOWN for name in layout.names],
        partial(_scan, head, copy),
        partial(_rows, layout, copy),
        counting_passes=1,
        # A dataframe's saved index is a first column with an empty name.
        index=frozenset(layout.names[: bool(layout.indexed or layout.names[0] == SAVED_INDEX)]),
        named=layout.named,
        untyped=True,
        decimal=decimal,
        sample_rows=min(len(head), SAMPLE_ROWS),
        place=str(location),
    )


@functools.cache
def _database(pid: int) -> "duckdb.DuckDBPyConnection":
    """Starting one takes longer than parsing a small file. It is not shared with a forked process."""
    # The cache would keep files in memory, and the pieces have threads of their own.
    settings: dict = {"autoinstall_known_extensions": False, "enable_external_file_cache": False, "threads": 1}
    return duckdb.connect(config=settings)


def _parse(layout: CsvLayout, wanted: Wanted, path: str, text: str, lines_above: int) -> pa.Table:
    """These columns of a piece, which is put at `path` for DuckDB."""
    names, columns = _names(wanted), [each for each in wanted if isinstance(each, Column)]
    plain = {each.name for each in columns if not (each.width or each.flags or each.decimal == ",")}
    # Without options, quotes or a lone column's blank lines, Arrow reads numbers as DuckDB does, and faster.
    if plain == set(names) and not layout.options and '"' not in text and len(layout.names) > 1:
        with suppress(pa.ArrowInvalid):
            return _plain_numbers(layout, names, text)
    with open(path, "w", encoding="utf-8", newline="") as file:
        file.write(text)
    # DuckDB converts plain numbers. Where it meets others, or would drop their rows, it hands over the text.
    try:
        with suppress(duckdb.ConversionException):
            if plain and not layout.options.get("ignore_errors"):
                return _as_numbers(_select(layout, path, names, plain), wanted)
        return _as_numbers(_select(layout, path, names, set()), wanted)
    except duckdb.Error as error:
        # DuckDB counts the lines of the piece, and goes on to give advice at length.
        cause = re.sub(r"(?<=Line: )\d+(?=\n)", lambda at: str(int(at[0]) + lines_above), str(error), count=1)
        cause = " ".join(re.split(r"\n\s*(?:Possible |Candidates|LINE )", cause)[0].replace(path, "").split())
        problem = (
            f"Cannot read {layout.location}: {cause}. Each line needs the same number of fields; see the options of "
        )
        raise ParameterError(problem, Parameter("csv"), ".") from None
    finally:
        os.remove(path)


def _plain_numbers(layout: CsvLayout, names: list[str], text: str) -> pa.Table:
    kinds = dict.fromkeys(names, pa.float64())
    return pyarrow.csv.read_csv(
        pa.py_buffer(text.encode()),
        pyarrow.csv.ReadOptions(column_names=layout.names, use_threads=False),
        pyarrow.csv.ParseOptions(delimiter=layout.delimiter),
        pyarrow.csv.ConvertOptions(column_types=kinds, include_columns=names, null_values=list(spelling.NULLS)),
    )


def _select(layout: CsvLayout, path: str, names: list[str], plain: set[str]) -> pa.Table:
    """Columns are named by position, so that no text of the file or the caller enters the query."""
    nulls = [*(spelling.NULLS if plain else [""]), *np.ravel(layout.options.get("nullstr", [])).astype(str).tolist()]
    kinds = {f"c{at}": "DOUBLE" if name in plain else "VARCHAR" for at, name in enumerate(layout.names)}
    options = {"quote": '"', "escape": layout.options.get("quote", '"'), "delim": layout.delimiter, "nullstr": nulls}
    options |= {name: value for name, value in layout.options.items() if name not in _APPLIED}
    if unknown := [name for name in options if name in ("columns", "auto_detect") or not str(name).isidentifier()]:
        raise ParameterError(Parameter("csv"), f" cannot take the option {unknown[0]!r}.")
    options |= {"columns": kinds, "header": False, "auto_detect": False, "hive_partitioning": False}
    places = dict(zip(layout.names, kinds, strict=True))
    arguments = ", ".join(f"{name} = ${number}" for number, name in enumerate(options, 2))
    query = f"SELECT {', '.join(places[name] for name in names)} FROM read_csv($1, {arguments})"
    with _database(os.getpid()).cursor() as cursor:
        cursor.execute("SET enable_progress_bar = false")
        return cursor.sql(query, params=[path, *options.values()]).to_arrow_table().rename_columns(names)


def _names(wanted: Wanted) -> list[str]:
    return [each.name if isinstance(each, Column) else each for each in wanted]


def _as_numbers(table: pa.Table, wanted: Wanted) -> pa.Table:
    for at, column in enumerate(wanted):
        if isinstance(column, Column) and table[at].type != pa.float64():
            cells = (
                column.as_lists(table[at]) if column.width else pa.array(column.numbers(table[at]), from_pandas=True)
            )
            table = table.set_column(at, column.name, cells)
    return table


def _copy(layout: CsvLayout, wanted: Wanted, parsed: tuple[str, pa.Table] = ("", None)) -> Copy:
    """`parsed` is a piece that has been split into cells already, which for a small file is all of it."""
    owner, folder = scratch_folder()

    def store(number: int, text: str, lines_above: int) -> int:
        if text == parsed[0]:
            table = _as_numbers(parsed[1].select(_names(wanted)), wanted)
        else:
            table = _parse(layout, wanted, os.path.join(folder, f"{number}.csv"), text, lines_above)
        with pa.OSFile(os.path.join(folder, str(number)), "wb") as file, pa.ipc.new_stream(file, table.schema) as out:
            out.write(table)
        return len(table)

    threads = min(dask.config.get("num_workers", None) or dask.system.CPU_COUNT, _MOST_THREADS)
    lines, text, stored = layout.skip, "", []
    with ThreadPoolExecutor(threads) as pool:
        for number, text in enumerate(layout.pieces(PIECE_BYTES)):
            stored.append(pool.submit(store, number, text, lines))
            lines += text.count("\n")
            if number >= threads:  # No more text than this waits in memory.
                stored[number - threads].result()
    lengths = [future.result() for future in stored]
    if isinstance(wanted[0], Column) and layout.options.get("totals", True):
        _check_no_totals(layout, folder, lengths, text.rpartition("\n")[2])
    return owner, folder, lengths


def _load(folder: str, number: int) -> pa.Table:
    with pa.OSFile(os.path.join(folder, str(number))) as file:
        return pa.ipc.open_stream(file).read_all()


def _check_no_totals(layout: CsvLayout, folder: str, lengths: list[int], last_line: str) -> None:
    labelled = re.search(r"(?i)\b(total|sum)", last_line)
    if not (2 if labelled else _LEAST_TOTALLED) < sum(lengths) <= _SPREADSHEET_ROWS or not lengths[-1]:
        return
    last, stands_out = _load(folder, len(lengths) - 1)[-1:], False
    for at, cell in enumerate(last.columns):
        if cell.type != pa.float64() or cell.null_count:
            return
        others = np.concatenate([_load(folder, number)[at].to_numpy() for number in range(len(lengths))])[:-1]
        with np.errstate(over="ignore"):
            if not math.isclose(np.nansum(others), cell[0].as_py(), rel_tol=_ROUNDING):
                return
        stands_out |= abs(cell[0].as_py()) > np.abs(np.nan_to_num(others)).max()
    if stands_out:
        problem = f"The last row of {layout.location} is the total of the others. Remove it or, if it is data, say "
        raise ParameterError(problem, Parameter("csv", {"totals": False}), ".")


def _scan(head: pa.Table, copy: Callable[[Wanted], Copy], names: Names) -> Iterator[pa.Table]:
    yield head.select(list(names))
    _, folder, lengths = copy(names)
    for number, above in enumerate(itertools.accumulate([0, *lengths[:-1]])):
        yield _load(folder, number)[max(len(head) - above, 0) :]


def _rows(layout: CsvLayout, copy: Callable[[Wanted], Copy], columns: Sequence[Column], beside: Names) -> Source:
    """The other columns stay text, so that an id comes back as it was written, be it 007 or NA."""
    others = tuple(name for name in dict.fromkeys(beside) if name not in {column.name for column in columns})
    copies = {wanted: copy(wanted) for wanted in (tuple(columns), others) if wanted}
    # Holding the owners makes the copies last as long as any lazy result.
    held = [(wanted, owner, folder) for wanted, (owner, folder, _) in copies.items()]

    def read(numbers: list[int]) -> list[Task]:
        return [Task(None, _read, layout, held, numbers)]

    return in_pieces(copies[tuple(columns)][2], read, columns, layout.location)


_own_copy = functools.lru_cache(64)(_copy)


def _read(layout: CsvLayout, copies: list[tuple[Wanted, object, str]], numbers: list[int]) -> pa.Table:
    with suppress(FileNotFoundError):  # The copy still has the rows.
        layout.location.check()
    columns: dict[str, pa.ChunkedArray] = {}
    for wanted, _owner, folder in copies:
        if not os.path.exists(os.path.join(folder, "0")):  # A worker on another machine parses the file for itself.
            with _copying:
                _owner, folder, _ = _own_copy(layout, wanted)
        table = pa.concat_tables([_load(folder, number) for number in numbers])
        columns |= zip(table.column_names, table.columns, strict=True)
    return pa.table(columns)
