"""Which of the first lines of a CSV file is its header, and which its first row.

DuckDB's sniffer passes over any line that does not fit its guess, so it cannot promise to lose no row.
"""

import re
from collections import Counter

import numpy as np
import pyarrow as pa

from dkmeans.data import spelling
from dkmeans.errors import Parameter, ParameterError

# Rows that a first line of numbers is compared with. Among fewer, any line can look odd.
_LEAST_COMPARED_ROWS = 10
# More lines of numbers than this above the header are a table, not a title.
_MOST_TITLE_NUMBERS = 10
_NO_VALUE = re.compile(r"(?i)[-?.*]*|none|unknown|missing")


def find_header(lines: list[list[str]], stated: bool | None, file: str) -> tuple[list[str] | None, int, int]:
    """The header if there is one, the number of the first row, and the number of columns.

    The header is the line with the most different words above the first full row of numbers.
    """
    lower = np.s_[len(lines) // 2 :]  # lies below any title
    ((width, _),) = Counter(map(len, lines[lower])).most_common(1)
    remarks = np.array([line[0].startswith("#") for line in lines])
    # As numpy.savetxt writes a header.
    lines = [line[1:] if line[0] == "#" and line[width:] else [line[0].removeprefix("# "), *line[1:]] for line in lines]
    cells = np.array([(line + [""] * width)[:width] for line in lines], object)
    used = max(np.flatnonzero((cells[lower] != "").any(axis=0)), default=0) + 1
    fits = np.array([used <= len(line) and not any(line[width:]) for line in lines])
    numbers = are_numbers(cells)
    words = np.zeros_like(numbers)
    words[~numbers] = [cell not in spelling.NULLS and not _NO_VALUE.fullmatch(cell) for cell in cells[~numbers]]
    numeric = numbers[lower].sum(axis=0) > words[lower].sum(axis=0)
    full = fits & numbers[:, numeric].all(axis=1)
    remarks &= ~full
    if stated is False:
        return None, int(np.argmin(remarks)), width

    above = range(int(np.argmax(full)) if full.any() else lower.start + 1)
    counts = [fits[at] * len(set(cells[at, numeric & words[at]])) for at in above]
    if any(counts) and 2 * words[np.argmax(counts), numeric].sum() > numeric.sum():
        top, headed = int(np.argmax(counts)), True
    else:
        top, headed = int(np.argmax(fits & ~remarks)), bool(stated) or not numeric.any()
    titles = np.flatnonzero(~remarks[:top])
    if len(titles) and not headed and not words[top, numeric].any():
        raise _ragged(file, len(titles))
    if np.count_nonzero(numbers[titles].sum(axis=1) > words[titles].sum(axis=1)) > _MOST_TITLE_NUMBERS:
        raise _ragged(file, len(titles))
    if not headed and not _is_header(cells[top:, numeric], bool(words[top, numeric].any()), cells[top, 0] == "", file):
        return None, top, width
    below = top + 1
    units = below < len(lines) - 1 and words[below, numeric].any() and not numbers[below, numeric].any()
    units = units and not any(cell.startswith(("<", ">")) for cell in cells[below, numeric])  # as for traces
    return cells[top].tolist(), below + int(units), width


def are_numbers(cells: np.ndarray) -> np.ndarray:
    """Vectors count too."""
    texts = pa.array(cells.ravel(), pa.string())
    numbers = np.asarray(spelling.are_numbers(texts)) | np.asarray(spelling.are_vectors(texts))
    return numbers.reshape(cells.shape)


@np.errstate(over="ignore", invalid="ignore")  # A mark for missing values may be huge.
def _is_header(cells: np.ndarray, worded: bool, indexed: bool, file: str) -> bool:
    """Whether a first line with numbers above numbers is a header. Where it could be either, that is an error."""
    values = np.vectorize(_float, otypes=[float])(cells)
    given = np.isfinite(values[0])
    first, rows = values[0, given], values[1:, given]
    if not rows.size:
        return False
    counts = cells[0, given].tolist() == [str(at) for at in range(len(first))]
    decimals = all(re.search("[.,]", cell) for cell in cells[1, given])
    if counts and len(first) > 1 and (decimals or indexed):  # pandas' names for unnamed columns
        return True
    low, high = np.fmin.reduce(rows), np.fmax.reduce(rows)
    many = len(rows) >= _LEAST_COMPARED_ROWS
    far = many and ((first < 2 * low - high) | (first > 2 * high - low)).all()
    steps, next_steps = np.diff([first, rows[0]]).round(9)
    even = len(first) > 2 and steps[0] != 0 and np.ptp(steps) == 0 and np.ptp(next_steps) != 0
    if worded and (far or even):
        return True
    if worded or even or (far and len(first) > 1) or (counts and (decimals or indexed or many)):
        options = Parameter("csv", {"header": True}), " or ", Parameter("csv", {"header": False})
        raise ParameterError(f"The first line of {file} may be a header or a row. Say which with ", *options, ".")
    return False


def _float(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan


def _ragged(file: str, count: int) -> ParameterError:
    return ParameterError(
        f"The first {count} line(s) of {file} have another number of fields than the rest. Keep one table in the "
        "file, or pass over them with ",
        Parameter("csv", {"skip": count}),
        ". For one column with decimal commas, give ",
        Parameter("csv", {"delim": ";"}),
        ".",
    )
