"""pandas and Dask dataframes."""

import math
import uuid
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from dask.task_spec import Task, TaskRef

from dkmeans.data.boxes import Box
from dkmeans.data.catalog import Features, Layout, find
from dkmeans.data.formats.arrays import DaskSource
from dkmeans.data.formats.tables import SAVED_INDEX, Column, Table, check_widths, side_by_side, span
from dkmeans.data.recipe import kernel_dtype
from dkmeans.data.source import Source

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean"}
# Rows that show a column to be words, and spare converting the rest.
_GLANCE_ROWS = 100


class Frame(Table):
    """A pandas dataframe."""

    nan_is_null = True

    def __init__(self, frame: Any) -> None:
        self.frame, self.dtypes = frame, frame.dtypes.tolist()
        self.labels = frame.columns.tolist()
        self.names = tuple(map(str, self.labels))
        self.named = all(isinstance(label, str) for label in self.labels)
        self.index = frozenset({SAVED_INDEX})

    def select(self, features: Features) -> Layout:
        layout = super().select(features)
        for position, name in enumerate(self.names if features in (None, 1, -1) else ()):
            if (
                name in layout.skipped
                and name not in self.index
                and pd.api.types.is_string_dtype(self.dtypes[position])
            ):
                _check_text(self.sample(position), name)
        return layout

    def column(self, position: int) -> Column | None:
        name, dtype = self.names[position], self.dtypes[position]
        dtype = getattr(dtype, "numpy_dtype", dtype)
        if isinstance(dtype, pd.SparseDtype):
            raise TypeError(f"Column {name!r} is sparse, but dense data is required.")
        if not isinstance(dtype, np.dtype) or dtype.kind not in "biufcO":
            return None
        if dtype.kind != "O":
            return Column(name, kernel_dtype(dtype))
        values = self.sample(position).dropna()
        if len(values) and isinstance(values.iloc[0], list | tuple | np.ndarray):
            first = np.asarray(values.iloc[0])
            if first.ndim == 1 and first.size and first.dtype.kind in "biuf":
                # A list of Python ints says nothing of the lists after it.
                exact = isinstance(values.iloc[0], np.ndarray)
                return Column(name, kernel_dtype(first.dtype) if exact else np.dtype(float), len(first))
        return Column(name, np.dtype(float)) if pd.api.types.infer_dtype(values) in _NUMBERS else None

    def sample(self, position: int) -> Any:
        return self.frame.iloc[:, position]

    def pick(self, names: Sequence[str]) -> Any:
        labels = [self.labels[position] for position in find(names, self.names, "column")]
        return self.frame if labels == self.labels else self.frame[labels]

    def source(self, columns: Sequence[Column]) -> Source:
        return FrameSource(self.pick([column.name for column in columns]), columns)


class FrameSource(Source):
    lazy = False

    def __init__(self, frame: Any, columns: Sequence[Column]) -> None:
        self.frame, self.columns = frame, columns
        width, self.dtype = span(columns)
        self.shape = (len(frame), width)

    def box(self, box: Box) -> Task:
        return Task(None, _rows, self.frame.iloc[box[0]], self.columns)


class DaskFrame(Frame):
    """A Dask dataframe."""

    def sample(self, position: int) -> Any:
        present = (part.compute().dropna() for part in self.frame[self.labels[position]].to_delayed())
        return next((part for part in present if len(part)), pd.Series([], dtype=object))

    def source(self, columns: Sequence[Column]) -> Source:
        import dask.array

        parts = self.pick([column.name for column in columns]).to_delayed()
        name, (width, dtype) = f"dkmeans-rows-{uuid.uuid4().hex}", span(columns)
        graph = dict(parts[0].__dask_graph__())  # The parts share one graph.
        for number, part in enumerate(parts):
            graph[name, number, 0] = Task((name, number, 0), _rows, TaskRef(part.key), columns)
        return DaskSource(dask.array.Array(graph, name, ((math.nan,) * len(parts), (width,)), dtype))


def _check_text(column: Any, name: str) -> None:
    """Refuse numbers that a stray word has turned into text. Text that is all digits is an id."""
    for values in (column.head(_GLANCE_ROWS), column):
        values = values.dropna()
        words = values[pd.to_numeric(values.astype(object), errors="coerce").isna().to_numpy()]
        if 2 * len(words) >= len(values):
            return
    if len(words):
        raise ValueError(
            f"Column {name!r} holds mostly numbers, but also {words.iloc[0]!r}. Convert it with "
            "pandas.to_numeric, or leave it out with features=."
        )


def _rows(frame: Any, columns: Sequence[Column]) -> np.ndarray:
    dtypes = set(frame.dtypes.tolist())
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return frame.to_numpy(kernel_dtype(np.result_type(*dtypes)))
    return side_by_side([_values(series, each) for (_, series), each in zip(frame.items(), columns, strict=True)])


def _values(series: Any, column: Column) -> tuple[np.ndarray, np.ndarray | None]:
    gaps = series.isna().to_numpy()
    present = series[~gaps] if gaps.any() else series
    if column.width:
        lists = present.tolist()
        check_widths(column, np.array([np.size(each) for each in lists], int))
        values = np.array(lists, column.dtype if column.dtype.kind == "f" or not lists else None)
        values = values.reshape(-1, column.width)
    else:
        values = present.to_numpy(column.dtype if series.dtype.kind == "O" else None)
    return values, None if present is series else gaps
