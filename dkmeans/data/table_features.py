"""Choosing the features of a table."""

import math
import re
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np

from dkmeans.data.cells import UNKNOWN, Column, as_array
from dkmeans.data.dataset import Data
from dkmeans.data.decoder import Decoder, Encoding, runs_of
from dkmeans.data.matching import find
from dkmeans.data.schema import Features, FeatureSchema, Names, as_list, listing
from dkmeans.data.spelling import FEATURES
from dkmeans.data.table import Table, row_dtype
from dkmeans.errors import ParameterError

# The word "id" in a name, as in customer_id, ID and userId; or "index" alone.
_ID_NAME = re.compile(r"(?i:(?<![a-z])id(?![a-z])|^(index|idx|rowid|userid|objectid)$)|[a-z](Id|ID)(?![a-z])|^id[A-Z]")
_DATE_NAME = re.compile(r"(?i:(?<![a-z])date(?![a-z]))|[a-z]Date(?![a-z])")
# A spreadsheet may save a date as its count of days since 1900. These are from 1927 to 2119.
_DAYS = 10_000, 80_000


def choose(table: Table, features: Features, training: FeatureSchema | None, aside: Names) -> Data:
    """The given features; else those that answer to a model's; else the numbers, less the columns set `aside`."""
    find(aside, table.names, "column")
    if features is None and training:
        features = _recall(table, training)
    ids: Names = ()
    if features in (None, 1, -1):  # Axis 1 of a table is its columns, as for an array.
        columns, ids = _default(table, aside)
    else:
        columns = _chosen(table, as_list(features), training.columns if training else {})
    names, widths = tuple(column.name for column in columns), [column.width or 1 for column in columns]
    find(names, table.names, "column")
    schema = FeatureSchema(dims={"feature": sum(widths)})
    if any(column.width for column in columns):
        schema = replace(schema, columns=dict(zip(names, widths, strict=True)))
    else:
        schema = replace(schema, names=names) if table.named else replace(schema, keys=names)
    encodings = {own: Encoding(own, (math.nan,)) for own in {column.dtype for column in columns}}
    runs = runs_of([encodings[column.dtype] for column in columns], np.repeat(range(len(widths)), widths))
    decoder = Decoder(row_dtype(columns), (1,), sum(widths), runs, as_array=partial(as_array, columns))
    used = set(names)
    return Data(schema, decoder, table, tuple(columns), tuple(name for name in table.names if name not in used), ids)


def _recall(table: Table, training: FeatureSchema) -> Features:
    features, names = training.features, training.names or tuple(training.columns)
    if names and table.named:
        return list(names)
    flat = training.map_ndim == 1 and len(training.dims) < 2
    return features if flat and not names and (isinstance(features, list) or features in table.names) else None


def _default(table: Table, aside: Names) -> tuple[list[Column], Names]:
    """The columns of numbers, and apart from them those whose numbers are ids, codes or dates."""
    names = [name for name in table.names if name not in table.index and name not in aside]
    if twice := {
        name for name, count in Counter(names).items() if count > 1
    }:  # Only columns of numbers need a name of their own.
        dtypes = zip(table.names, table.dtypes, strict=True)
        find([name for name, dtype in dtypes if dtype is not None and dtype != UNKNOWN], table.names, "column")
        names = [name for name in names if name not in twice]
    described = table.describe(names, chosen=False)
    columns = [column for column in described if column]
    suspects = [
        each for each in columns if not each.width and (_ID_NAME.search(each.name) or _DATE_NAME.search(each.name))
    ]
    samples = table.samples([column.name for column in suspects])
    ids = [each.name for each in suspects if _are_ids(each.name, each.numbers(samples[each.name]))]
    ids += [name for name in names if table.untyped and table.holds_codes(name)]
    columns = [column for column in columns if column.name not in ids]
    title = f"The table {table.place}" if table.place else "The table"
    if not columns and ids:
        problem = f"{title} has no numeric column but ids or dates: {listing(ids)}. List the features with "
        raise ParameterError(problem, FEATURES, f". Its columns are {listing(table.names)}.")
    if not columns:
        raise ValueError(f"{title} has no numeric column. Its columns are {listing(table.names)}.")
    if len(columns) > 1 and (vectors := [column.name for column in columns if column.width]):
        problem = f"{title} has the column of vectors {vectors[0]!r} beside other numbers. Say with "
        raise ParameterError(problem, FEATURES, f" which of {listing([column.name for column in columns])} to use.")
    return columns, tuple(ids)


def _are_ids(name: str, values: np.ndarray) -> bool:
    """Days, or whole numbers that do not repeat. Those are floats in a CSV file, and in pandas if one is missing."""
    values = values[values == values]
    if not _ID_NAME.search(name):
        return len(values) > 0 and np.array_equal(values, values.clip(*_DAYS))
    # Beyond 2**53 floats may repeat where the ids did not.
    distinct = len(np.unique(values)) == len(values) or np.abs(values).max() > 2**53
    return distinct and np.array_equal(values, np.floor(values))


def _chosen(table: Table, wanted: list, widths: dict[str, int]) -> list[Column]:
    known = set(table.names)
    positions = find([str(name) if str(name) in known else name for name in wanted], table.names, "column")
    names, columns = [table.names[position] for position in positions], []
    for name, column in zip(names, table.describe(names, chosen=True), strict=True):
        if column is None:
            raise ValueError(f"Column {name!r} is not numeric, so it cannot be a feature.")
        # A column with no value at all cannot show that it is one of vectors.
        blank = widths.get(name, 1) > 1 and not len(table.samples([name])[name])
        columns.append(replace(column, width=widths[name]) if blank else column)
    return columns
