"""DuckDB's guess at a file's dialect, refused where it would lose a row or cluster a header."""

import itertools
import re
from dataclasses import replace

import numpy as np

from dkmeans.data.formats.delimited.reading import FORM, NULLS, Reading, database
from dkmeans.data.location import Location

# Left to itself the sniffer drops rows that begin with #, and misses quotes beyond its sample. It gets no
# integer type: it would round a later fraction, and take a first row with a fraction for a header.
_SNIFF = """
    SELECT Delimiter, SkipRows, HasHeader, Columns FROM sniff_csv(
        ?, nullstr = ?, comment = '', quote = '"', escape = '"', {}
        auto_type_candidates = ['BOOLEAN', 'DOUBLE', 'DATE', 'TIME', 'TIMESTAMP', 'VARCHAR']
    )
"""
# Rows that a first line is compared with. Among fewer than the least, any line can look odd.
_COMPARED_ROWS, _LEAST_COMPARED_ROWS = 200, 10
# More lines of numbers than this above the header are a table, not a title.
_MOST_TITLE_NUMBERS = 10


def sniff(location: Location) -> tuple[Reading, bool]:
    """How to read the file, with each column's type as its kind, and whether its header is words."""
    reading = _guess(location)
    named = reading.header
    if not named and _is_headed_by_numbers(reading):
        reading = _guess(location, "header = true,")
    elif named and _is_headed_by_a_row(reading):
        raise _doubt(location)
    if reading.skip and (not reading.header or _skips_a_table(reading)):
        raise ValueError(
            f"The first {reading.skip} line(s) of {location} have another number of fields than the rest. "
            "Remove title rows, keep one table in the file, and write numbers without decimal commas."
        )
    separators = r'[,;\t]|[\d"] +[-\d"]' if "VARCHAR" in reading.kinds.values() else r"[,;\t]"
    if len(reading.names) == 1 and re.search(separators, reading.names[0]):
        raise ValueError(f"The lines of {location} do not split into columns. {FORM}")
    return reading, named


def _guess(location: Location, options: str = "") -> Reading:
    with database(location) as (connection, path):
        ((delimiter, skip, header, columns),) = connection.execute(_SNIFF.format(options), [path, NULLS]).fetchall()
    kinds = {column["name"]: column["type"] for column in columns}
    return Reading(location, delimiter, skip, header, tuple(kinds), kinds)


def _numbers(reading: Reading) -> tuple[np.ndarray, np.ndarray]:
    """The numeric columns of the first rows: their values, and with how many decimals each is written."""
    names = [name for name, kind in reading.kinds.items() if kind == "DOUBLE"]
    if not names:
        return np.empty((0, 0)), np.empty((0, 0), int)
    with reading.rows(names) as numbers, replace(reading, kinds={}).rows(names) as texts:
        values, cells = (rows.limit(_COMPARED_ROWS).fetchall() for rows in (numbers, texts))
    return np.array(values, float), np.array([list(map(_decimals, row)) for row in cells])


def _decimals(cell: str | None) -> int:
    return len((cell or "").partition(".")[2])


@np.errstate(over="ignore", invalid="ignore")  # A mark for missing values may be huge.
def _is_headed_by_numbers(reading: Reading) -> bool:
    """Whether the first line is pandas' 0, 1, 2, years or wavelengths, which the sniffer takes for a row."""
    values, decimals = _numbers(reading)
    if len(values) < 2:
        return False
    indexed = values.shape[1] > 1 and np.isnan(values[0, 0])  # A saved index has no name.
    if indexed:
        values, decimals = values[:, 1:], decimals[:, 1:]
    first, below, width = values[0], values[1:], values.shape[1]
    counted = np.array_equal(first, range(width)) and not decimals[0].any()
    if counted and (indexed or (width > 1 and decimals[1].all())):
        return True
    steps = np.diff(values).round(9)
    if len(below) < _LEAST_COMPARED_ROWS or not ((steps[0] > 0).all() or (steps[0] < 0).all()):
        return False

    low, high = np.fmin.reduce(below), np.fmax.reduce(below)
    far = ((first < 2 * low - high) | (first > 2 * high - low)).all()
    plainer = not decimals[0].any() and np.count_nonzero(decimals) > np.isfinite(below).sum() / 2
    spaced = width > 1 and (steps[0] == (steps[0, 0] if width > 3 else 1)).all()  # A few may be so by chance.
    even = spaced and (far or not (steps[1:] == steps[0]).all(axis=1).any())
    if (even and (far or plainer or width > 4)) or (far and plainer and width > 2):
        return True
    if ((even or far) and width > 2) or (plainer and (far or counted)):
        raise _doubt(reading.location)
    return False


def _is_headed_by_a_row(reading: Reading) -> bool:
    """Whether a column's name is a fraction like those below it, as when a first row has one stray word."""
    names = [name for name, kind in reading.kinds.items() if kind == "DOUBLE" and re.fullmatch(r"-?\d+\.\d+", name)]
    values, decimals = _numbers(replace(reading, kinds=dict.fromkeys(names, "DOUBLE")))
    if not values.size:
        return False
    heads = np.array(names, float)
    as_precise = np.array(list(map(_decimals, names))) >= np.median(decimals, axis=0) / 2
    return bool((as_precise & (np.fmin.reduce(values) <= heads) & (heads <= np.fmax.reduce(values))).any())


def _skips_a_table(reading: Reading) -> bool:
    number = re.compile(rf"(?!#)(.*{re.escape(reading.delimiter)})?[-+.]?\d".encode())
    with reading.location.open(compression="infer") as file:
        return sum(bool(number.match(line)) for line in itertools.islice(file, reading.skip)) > _MOST_TITLE_NUMBERS


def _doubt(location: Location) -> ValueError:
    return ValueError(
        f"The first line of {location} may be a header or a row. Head the file with names that are not numbers."
    )
