"""pandas and Dask dataframes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.task_spec import TaskRef

from dkmeans.data import graphs
from dkmeans.data.boxes import Box
from dkmeans.data.cells import UNKNOWN, Column, as_arrow, dtype_of
from dkmeans.data.decoder import kernel_dtype
from dkmeans.data.schema import Names
from dkmeans.data.source import Source, remembering
from dkmeans.data.table import SAMPLE_ROWS, SAVED_INDEX, Table, in_pieces, names_of, row_dtype, slices_from_top

if TYPE_CHECKING:
    import dask.dataframe as dd


def from_pandas(frame: pd.DataFrame) -> Table:
    return replace(_table(frame, partial(_scan, frame), partial(_rows, frame)), lazy=False)


def from_dask(frame: "dd.DataFrame") -> Table:
    table = _table(
        frame, partial(_scan_partitions, frame), partial(_partitions, remembering(partial(_picked, frame)), {})
    )
    return replace(table, counting_passes=1, is_made_from=partial(_is_made_from, frame))


def _table(frame: "pd.DataFrame | dd.DataFrame", scan: Callable, rows: Callable) -> Table:
    """The named levels of the index are columns too, as they are in Parquet, so that ids can be kept."""
    labels, index = frame.columns.tolist(), getattr(frame, "_meta", frame).index
    named, own = all(isinstance(label, str) for label in labels), tuple(map(str, labels))
    levels = [
        name for name in index.names if isinstance(name, str) and name not in own and index.names.count(name) == 1
    ]
    levels = levels if frame.columns.nlevels == 1 else []
    kinds = [*frame.dtypes.tolist(), *(index[:0].get_level_values(name).dtype for name in levels)]
    dtypes = list(map(_dtype, [*labels, *levels], kinds, strict=True))
    return Table((*own, *levels), dtypes, scan, rows, index=frozenset({SAVED_INDEX, *levels}), named=named, frame=frame)


def _dtype(label: object, dtype: object) -> np.dtype | None:
    if isinstance(dtype, pd.SparseDtype):
        raise TypeError(f"Column {str(label)!r} is sparse, but dense data is required.")
    if isinstance(dtype, pd.ArrowDtype):
        return dtype_of(dtype.pyarrow_dtype)
    if isinstance(dtype, pd.StringDtype) or dtype == UNKNOWN:
        return UNKNOWN
    dtype = getattr(dtype, "numpy_dtype", dtype)
    return kernel_dtype(dtype) if isinstance(dtype, np.dtype) and dtype.kind in "biufc" else None


def _pick(frame: "pd.DataFrame | dd.DataFrame", names: Names) -> "pd.DataFrame | dd.DataFrame":
    own = frame.columns.tolist()
    labels = dict(zip(map(str, own), own, strict=True))
    wanted = [labels.get(name, name) for name in names]
    if levels := [name for name in names if name not in labels]:
        add = partial(_with_levels, levels)
        frame = add(frame) if isinstance(frame, pd.DataFrame) else frame.map_partitions(add, meta=add(frame._meta))
    return frame if wanted == own else frame[wanted]


def _with_levels(names: list[str], frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(**{name: frame.index.get_level_values(name) for name in names})


def _scan(frame: pd.DataFrame, names: Names) -> Iterator[pa.Table]:
    return (as_arrow(_pick(frame.iloc[rows], names), names) for rows in slices_from_top(len(frame)))


def _rows(frame: pd.DataFrame, columns: Sequence[Column], beside: Names) -> Source:
    box = partial(_slice, remembering(partial(_pick, frame, names_of(columns, beside))))
    return Source((len(frame),), row_dtype(columns), box, [None], lazy=False)


def _slice(picked: Callable[[], pd.DataFrame], box: Box) -> pd.DataFrame:
    return picked().iloc[box[0]]


def _is_made_from(frame: "dd.DataFrame", series: object) -> bool:
    import dask.dataframe as dd

    if not isinstance(series, dd.Series) or series.npartitions != frame.npartitions:
        return False
    return any(step is frame.expr for step in series.expr.walk())


def _delayed(frame: "dd.DataFrame") -> list:
    """The partitions. Fully optimised they could be merged, and differently for each choice of columns."""
    return frame.simplify().to_delayed(optimize_graph=False)


def _scan_partitions(frame: "dd.DataFrame", names: Names) -> Iterator[pa.Table]:
    parts = _delayed(_pick(frame, names))
    graph, first, count = dict(parts[0].__dask_graph__()), 0, 1
    while some := parts[first : first + count]:  # Twice as many each time, as each round may repeat a shuffle.
        yield from graphs.compute_each(partial(_head, names), graph, [part.key for part in some])
        first, count = first + count, 2 * count


def _head(names: Names, part: pd.DataFrame) -> pa.Table:
    """The first rows, and those that hold the first values of each column."""
    held = part.notna().to_numpy()
    firsts = [np.flatnonzero(column)[:SAMPLE_ROWS] for column in held.T]
    return as_arrow(part.iloc[np.unique(np.concatenate([np.arange(len(part))[:SAMPLE_ROWS], *firsts]))], names)


def _picked(frame: "dd.DataFrame", names: Names) -> tuple["dd.DataFrame", list]:
    return (picked := _pick(frame, names)), _delayed(picked)


def _partitions(pick: Callable, counted: dict, columns: Sequence[Column], beside: Sequence) -> Source:
    """`beside` may hold pairs of a name and a series. `counted` remembers the partitions' lengths."""
    picked, parts = pick(names_of(columns, [each for each in beside if isinstance(each, str)]))
    if series := dict(each for each in beside if not isinstance(each, str)):
        parts = _delayed(picked.assign(**series))
    keys, graph = [part.key for part in parts], parts[0].__dask_graph__()  # The parts share one graph.
    if len(keys) not in counted:
        counted[len(keys)] = graphs.compute_each(len, dict(graph), keys)
    source = in_pieces(
        counted[len(keys)], lambda numbers: [TaskRef(keys[at]) for at in numbers], columns, "the dataframe"
    )
    return replace(source, collections=(parts[0],), frame=picked)
