"""How a CSV file is written: its encoding, its delimiter, its columns' names and where its rows begin."""

import codecs
import csv
import io
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
from fsspec.compression import compr
from fsspec.utils import infer_compression

from dkmeans.data.formats.csv_header import are_numbers, find_header
from dkmeans.data.location import Location
from dkmeans.data.schema import Names
from dkmeans.errors import Parameter, ParameterError

# The header must lie in the first half of these.
_TOP_LINES = 300
_DELIMITERS = "\t;,|"  # in the order of preference: lines with both semicolons and commas have decimal commas
_ALIASES = {"sep": "delim", "delimiter": "delim", "separator": "delim", "null": "nullstr", "column_names": "names"}
# DuckDB's limit on a line. A quote that stays open for longer is an inch mark or the like.
_LONGEST_LINE = 2 << 20


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return bytes(error.object[error.start : error.end]).decode("cp1252", "replace"), error.end


codecs.register_error("dkmeans.cp1252", _as_windows_1252)


@dataclass(frozen=True, repr=False)
class CsvLayout:
    location: Location
    options: dict = field(compare=False)  # the caller's
    skip: int = 0  # the lines above the first row
    delimiter: str = ","
    names: Names = ()
    named: bool = False  # whether the names are words that the file or the caller gave
    indexed: bool = False  # whether the header has no name for the first column, as for a dataframe's saved index
    line_bytes: int = 1

    @contextmanager
    def text(self) -> Iterator[io.TextIOWrapper]:
        """The file from line `skip` on, with one kind of line end. Bytes that are no UTF-8 are Windows-1252."""
        packing = self.options.get("compression") or infer_compression(str(self.location))
        try:
            with self.location.open() as stored:
                file = io.BufferedReader(compr[packing](stored, mode="rb") if packing else stored)
                encoding = self.options.get("encoding") or json.detect_encoding(file.peek(4)[:4])
                lenient = "encoding" not in self.options and encoding.startswith("utf-8")
                with io.TextIOWrapper(file, encoding, "dkmeans.cp1252" if lenient else "strict") as text:
                    yield _from_line(text, self.skip)
        except (UnicodeError, LookupError, EOFError, csv.Error) as error:
            raise ValueError(f"Cannot read {self.location}: {error}") from None

    def pieces(self, size: int) -> Iterator[str]:
        """The text of the rows, in pieces of about `size` that are cut between them."""
        quote = self.options.get("quote", '"') or "\0"
        with self.text() as text:
            following = text.read(size)
            while following:
                parts, added = [following, text.readline()], 0
                opened = sum(part.count(quote) for part in parts if quote in part) % 2
                while opened and added < _LONGEST_LINE and (line := text.readline()):
                    opened, added = opened ^ line.count(quote) % 2, added + len(line)
                    parts.append(line)
                piece, following = self.tidy("".join(parts)), text.read(size)
                if not following:  # Spreadsheets save the empty rows below a table.
                    end = len(piece.rstrip(f"{self.delimiter} \n"))
                    piece = piece[:end] + piece[end:].partition("\n")[0] if end else ""
                if piece:
                    yield piece

    def tidy(self, text: str) -> str:
        """Without the spaces that are all of a line or, where spaces separate, that only align."""
        if self.delimiter != " ":
            blanks = " \t".replace(self.delimiter, "")
            spaced = any(blank in text for blank in blanks)
            return re.sub(rf"\n[{blanks}]+(?=\n|$)", "\n", f"\n{text}")[1:] if spaced else text
        aligned = any(blank in f"\n{text}\n" for blank in ("  ", "\t", "\n ", " \n"))
        return re.sub(r"(?m)^ | $", "", re.sub(r"[ \t]+", " ", text)) if aligned else text


def _from_line(text: io.TextIOWrapper, number: int) -> io.TextIOWrapper:
    for _ in range(number):
        text.readline()
    return text


def find_layout(location: Location, given: Mapping, expected: Names) -> CsvLayout:
    """A line that holds the `expected` names, which are a model's, is the header even if they are numbers."""
    options = {_ALIASES.get(name, name): value for name, value in given.items()}
    if options.get("header") not in (None, True, False):
        raise ParameterError(Parameter("csv"), f" takes true or false for 'header'; got {options['header']!r}.")
    layout = CsvLayout(location, options, int(options.get("skip", 0)))
    with layout.text() as text:
        lines = list(itertools.islice(text, _TOP_LINES))
        if lines and (excel := re.fullmatch(r'"?sep=(.)"?[,;\t]*\n', lines[0])):
            options, lines[0] = {"delim": excel[1]} | options, "\n"
        lines = ["\n" if line.startswith(options.get("comment") or ()) else line for line in lines]
        layout = replace(layout, delimiter=options.get("delim", "").replace("\\t", "\t") or _delimiter(lines))
        records = _records(lines, layout)
    if not records:
        raise ValueError(f"{location} is empty: it has no numeric column.")
    stated = None if options.get("header") is None else bool(options["header"])
    if stated is None and expected and set(expected) <= set(next(iter(records.values()))):
        stated = True
    header, first, width = find_header(list(records.values()), stated, str(location))
    return replace(
        layout,
        skip=layout.skip + [*records, len(lines)][first],
        names=_distinct(options.get("names") or header or [], width),
        named="names" in options or not are_numbers(np.array([cell for cell in header or () if cell], object)).all(),
        indexed=header is not None and not header[0],
        line_bytes=sum(map(len, lines)) // len(lines) + 1,
    )


def _delimiter(lines: list[str]) -> str:
    """Sniffed from the last lines that hold digits, which lie below any title."""
    unquoted = re.sub(r'"[^"]*"', "0", "".join(lines)).replace("'", "").split("\n")
    rows = list(filter(re.compile(r"(?!#).*?\d").match, unquoted))
    sample = "\n".join(re.sub(" +", " ", row.strip(" ")) for row in rows[len(rows) // 2 :][-10:])
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    present = [each for each in _DELIMITERS if each in sample]
    if len(present) > 1:  # One that sets no number apart lies within the cells.
        cells = {each: np.array(sample.replace("\n", each).replace(" ", "").split(each), object) for each in present}
        present = [each for each in present if are_numbers(cells[each]).any()] or present
    candidates = "".join(present)
    try:
        return candidates if len(candidates) == 1 else sniffer.sniff(sample, candidates or " ").delimiter
    except csv.Error:  # One column; or ragged lines, which the reader will name.
        return max(",;\t|", key=sample.count)


def _records(lines: list[str], layout: CsvLayout) -> dict[int, list[str]]:
    """The cells of each record that is not blank, by the number of its first line."""
    lines = [layout.tidy(line).replace(layout.delimiter, "\x1f") for line in lines]  # `csv` takes one character.
    reader = csv.reader(
        lines, delimiter="\x1f", quotechar=layout.options.get("quote", '"') or None, skipinitialspace=True
    )
    records, start = {}, 0
    for cells in reader:
        if cells:
            records[start] = [cell.replace("\x1f", layout.delimiter).strip() for cell in cells]
        start = reader.line_num
    return records


def _distinct(given: list[str], width: int) -> Names:
    """A name for each column. Blank and repeated ones become what DuckDB makes of them."""
    seen: Counter[str] = Counter()
    names = []
    for at, name in itertools.zip_longest(range(width), given[:width]):
        name = str(name or f"column{at:0{len(str(width - 1))}}")
        names.append(f"{name}_{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return tuple(names)
