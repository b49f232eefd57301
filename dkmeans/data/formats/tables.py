"""What all tables share: which columns are features, and how they become rows."""

import copy
import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dkmeans.data.catalog import Catalog, Features, FeatureSchema, Layout, Names, as_list, find, listing
from dkmeans.data.recipe import Encoding
from dkmeans.data.source import Source

# What pandas calls a saved index that it reads back.
SAVED_INDEX = "Unnamed: 0"


@dataclass(frozen=True)
class Column:
    """A column of numbers, or of lists of `width` numbers."""

    name: str
    dtype: np.dtype
    width: int | None = None


class Table(Catalog):
    """Named columns of equal length."""

    names: Names
    index: frozenset[str] = frozenset()  # columns that identify rows, and so are no features by default
    named = True  # False where the names are only numbers
    nan_is_null = False

    @abstractmethod
    def column(self, position: int) -> Column | None:
        """Describe a column; None if it does not hold numbers."""

    @abstractmethod
    def source(self, columns: Sequence[Column]) -> Source:
        """These columns as a 2-D array."""

    def select(self, features: Features) -> Layout:
        # Axis 1 of a table is its columns, as for an array.
        columns = self._default() if features in (None, 1, -1) else self._chosen(as_list(features))
        names = tuple(column.name for column in columns)
        find(names, self.names, "column")
        missing = (math.nan,) if self.nan_is_null else ()
        encodings = [Encoding(each.dtype, missing) for each in columns for _ in range(each.width or 1)]
        used = set(names)
        skipped = tuple(name for name in self.names if name not in used)
        layout = Layout(self.source(columns), 1, encodings, skipped=skipped)
        if any(column.width for column in columns):
            return layout
        return replace(layout, names=names) if self.named else replace(layout, keys=names)

    def without(self, names: Sequence[str]) -> Catalog:
        table = copy.copy(self)
        table.index = self.index | {self.names[position] for position in find(names, self.names, "column")}
        return table

    def _default(self) -> list[Column]:
        candidates = (self.column(at) for at, name in enumerate(self.names) if name not in self.index)
        columns = [column for column in candidates if column]
        if not columns:
            raise ValueError(f"The table has no numeric column. Its columns are {listing(self.names)}.")
        if len(columns) > 1 and any(column.width for column in columns):
            raise ValueError(
                "The table has a column of lists beside other numbers. Say with features= which of "
                f"{listing([column.name for column in columns])} to use."
            )
        return columns

    def _chosen(self, wanted: list[int | str]) -> list[Column]:
        wanted = [str(name) if str(name) in self.names else name for name in wanted]
        columns = []
        for position in find(wanted, self.names, "column"):
            if not (column := self.column(position)):
                raise ValueError(f"Column {self.names[position]!r} is not numeric, so it cannot be a feature.")
            columns.append(column)
        return columns

    def recall(self, training: FeatureSchema) -> Features:
        features, names = training.features, training.names
        if names and self.named:
            return list(names)
        of_table = training.map_ndim == 1 and not names and (isinstance(features, list) or features in self.names)
        return features if of_table else None


def span(columns: Sequence[Column]) -> tuple[int, np.dtype]:
    """The number of features in `columns`, and the narrowest dtype that holds them all."""
    return sum(column.width or 1 for column in columns), np.result_type(*{each.dtype for each in columns})


def check_widths(column: Column, lengths: np.ndarray) -> None:
    if len(others := lengths[lengths != column.width]):
        raise ValueError(f"Column {column.name!r} has lists of both {column.width} and {others[0]} numbers.")


def side_by_side(parts: Sequence[tuple[np.ndarray, np.ndarray | None]]) -> np.ndarray:
    """Join columns into one 2-D array.

    Each part is the values that are not null, one number or one row each, and which rows are null.
    """
    blocks, null = [], None
    for values, gaps in parts:
        if gaps is not None:
            full = np.zeros((len(gaps), *values.shape[1:]), values.dtype)
            full[~gaps] = values
            values, null = full, gaps if null is None else null | gaps
        blocks.append(values[:, None] if values.ndim == 1 else values)
    # Column after column in memory: the one transposition is left to the packing kernel.
    rows = blocks[0] if len(blocks) == 1 else np.concatenate([block.T for block in blocks]).T
    return rows if null is None else np.ma.masked_array(rows, np.broadcast_to(null[:, None], rows.shape))
