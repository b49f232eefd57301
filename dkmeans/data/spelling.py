"""Numbers as people and spreadsheets write them."""

import pyarrow as pa
import pyarrow.compute as pc

from dkmeans.errors import Parameter, ParameterError

NULLS: tuple[str, ...] = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
NULLS += ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!")
FEATURES = Parameter("features", ...)

_YES, _NO = ("true", "t", "yes"), ("false", "f", "no")
_SPACES = r" '\x{a0}\x{202f}\x{2009}\x{2019}"  # between thousands
_MINUS = r"\-\x{2212}"


def _pattern(decimal: str) -> str:
    """A number with this decimal mark. It may have thousands, a currency, a percent sign and an accountant's minus."""
    other = "," if decimal == "." else "."
    whole = rf"[1-9]\d{{0,2}}(?:,\d\d)*(?:[{other}{_SPACES}]\d{{3}})+|\d+"
    return (
        rf"^(?P<before>[+({_MINUS}]?(?:\p{{Sc}}[{_SPACES}]?[{_MINUS}]?)?)"
        rf"(?P<digits>(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?|(?i:inf(?:inity)?))"
        rf"(?P<after>(?:[{_SPACES}]?[%\p{{Sc}}])?[-)]?)$"
    )


_NUMBER = {mark: _pattern(mark) for mark in ".,"}
_WITH_UNIT = r"^[-+]?[\d,]*(?:\d\s|[.,]\d+\s?)(?P<unit>[\pL°]{1,3}(?:/\pL{1,3})?[²³]?)$"


def trimmed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text without the spaces around it, and with nulls for the usual marks of a missing value."""
    cells = pc.utf8_trim_whitespace(cells.cast(pa.large_string()))
    return pc.if_else(pc.is_in(cells, pa.array(NULLS, pa.large_string())), None, cells)


def are_numbers(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.or_(*(pc.match_substring_regex(cells, pattern) for pattern in _NUMBER.values()))


def are_vectors(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Lists of numbers, as Python, NumPy and JSON print them."""
    return pc.match_substring_regex(cells, r"^\[[\s\[]*[-+.]?(\d|nan|inf)[\s\d,.eE+\-\[\]naif]*\]$")


def decimal_mark(cells: pa.ChunkedArray) -> str | None:
    """The mark that some cells can only be read with. A point prevails; 1,234 and 1.234 say nothing."""
    point, comma = (pc.match_substring_regex(cells, _NUMBER[mark]) for mark in ".,")
    return (
        "." if pc.any(pc.and_not(point, comma)).as_py() else "," if pc.any(pc.and_not(comma, point)).as_py() else None
    )


def plain(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """The numbers, if all are written as a program would write them."""
    try:
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def numbers(cells: pa.ChunkedArray, decimal: str | None, column: str) -> pa.ChunkedArray:
    """Cast the text of `column`, or name a cell that is no number."""
    cells = trimmed(cells)
    if decimal != "," and (cast := plain(cells)) is not None:
        return cast
    if not (decimal := decimal or decimal_mark(cells)):
        if len(doubtful := cells.filter(pc.and_(are_numbers(cells), pc.match_substring(cells, ",")))):
            raise ParameterError(
                f"{column} holds {doubtful[0].as_py()!r}, whose comma may mark decimals or thousands. For a file, "
                "give the decimal mark, as in ",
                Parameter("csv", {"decimal_separator": ","}),
                ".",
            )
        decimal = "."
    ungrouped = decimal == "," and not pc.any(pc.match_substring(cells, ".")).as_py()
    if ungrouped and (cast := plain(pc.replace_substring(cells, ",", "."))) is not None:
        return cast
    parts = pc.extract_regex(cells, _NUMBER[decimal])
    if parts.null_count > cells.null_count:
        word = cells.filter(pc.and_(parts.is_null(), cells.is_valid()))[0].as_py()
        raise ParameterError(
            f"{column} holds mostly numbers, but also {word!r}. Correct that, or leave the column out with ",
            FEATURES,
            ". In a file, ",
            Parameter("csv", {"nullstr": word}),
            " takes it as missing.",
        )
    before, digits, after = (pc.struct_field(parts, name) for name in ("before", "digits", "after"))
    digits = pc.replace_substring_regex(digits, rf"[{',' if decimal == '.' else '.'}{_SPACES}]", "")
    values = pc.replace_substring(digits, ",", ".").cast(pa.float64())
    negative = pc.or_(pc.match_substring_regex(before, rf"[({_MINUS}]"), pc.ends_with(after, "-"))
    return pc.if_else(negative, pc.negate(values), values)


def flags(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """1 for yes and 0 for no. Other cells stay as they are."""
    cells = trimmed(cells)
    lower = pc.utf8_lower(cells)
    for words, digit in (_YES, "1"), (_NO, "0"):
        cells = pc.if_else(pc.is_in(lower, pa.array(words, cells.type)), pa.scalar(digit, cells.type), cells)
    return cells


def are_flags(cells: pa.ChunkedArray) -> bool:
    return bool(pc.all(pc.is_in(pc.utf8_lower(cells), pa.array(_YES + _NO, cells.type))).as_py())


def check_no_unit(cells: pa.ChunkedArray, column: str) -> None:
    """Refuse measurements that are text only because each has the same unit typed beside it."""
    units = pc.struct_field(pc.extract_regex(cells, _WITH_UNIT), "unit")
    if 2 * units.null_count < len(units) and pc.count_distinct(units).as_py() == 1:
        example = cells.filter(units.is_valid())[0].as_py()
        problem = (
            f"{column} holds numbers with a unit, as in {example!r}. Remove the unit, or leave the column out with "
        )
        raise ParameterError(problem, FEATURES, ".")
