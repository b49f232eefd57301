"""Table in, table out: a table's own columns beside the results for its rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from dask.task_spec import Task, TaskRef

from dkmeans.algorithms.inspecting import Labeller
from dkmeans.data import NO_LABEL, Data
from dkmeans.data.formats import is_a
from dkmeans.data.graphs import fresh
from dkmeans.engine import BlockState, Output, graphs
from dkmeans.extras import require
from dkmeans.model import labelling
from dkmeans.model.record import Model, PerRow
from dkmeans.storage.pieces import DISTANCE, LABELS, Piece, Pieces
from dkmeans.storage.tables import as_table, release_unused, result_columns

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd
    import pyarrow as pa

# The first rows of a table, from which the width of its columns is judged.
_SAMPLE_ROWS = 256
# Copies of the kept columns that may be in memory at once: they are read, sorted, encoded and buffered.
_COPIES = 6


@dataclass(frozen=True)
class WantedResults:
    """The results that are wanted for each row."""

    labeller: Labeller
    n: int | None
    distances: bool
    dtype: np.dtype  # of the distances
    table_columns: tuple[str, ...] = ()  # the names of the table's own columns
    with_positions: bool = False  # whether each row's position is a column

    @classmethod
    def of(cls, model: Model, data: Data, n: int | None, distances: bool) -> WantedResults:
        model.check_n_nearest(n)
        return cls(model.labeller(), n, distances, labelling.distance_dtype(data), data.column_names or ())

    def results(self, block: BlockState) -> dict[str, np.ndarray]:
        labels, distances = self.labeller.nearest(block, self.n)
        return {LABELS: labels, DISTANCE: distances.astype(self.dtype, copy=False)}

    def blank(self) -> dict[str, np.ndarray]:
        """The results of no rows."""
        return {LABELS: np.empty((0, self.n or 1), np.int32), DISTANCE: np.empty((0, self.n or 1), self.dtype)}


def assign(model: Model, data: Data, memory_limit: int | str, distances: bool, n: int | None) -> PerRow:
    """The table of `data` with the results as more columns."""
    if data.column_names is None:
        raise TypeError("assign takes a table. For an array or a cube, use predict or nearest.")
    wanted, table = WantedResults.of(model, data, n, distances), data.table
    if table is None or (data.lazy and not is_a(table, "dask.dataframe", "DataFrame")):
        frame = _as_dask_frame(model, data, memory_limit, wanted)
        return frame if data.lazy else frame.compute(scheduler="threads")
    blank = result_columns(wanted.blank(), distances, wanted.table_columns)
    outputs = {name: Output(each.dtype, NO_LABEL if each.dtype.kind == "i" else np.nan) for name, each in blank.items()}
    with labelling.rows_for(model, data, memory_limit, output_bytes=labelling.BYTES_A_RANK * (n or 1)) as rows:
        return _with_columns(table, rows.map_outputs(_columns, wanted, outputs))


def pieces(
    model: Model, data: Data, memory_limit: int | str, wanted: WantedResults, keep: Sequence[str]
) -> Pieces[Piece]:
    """The results of each block beside its columns `keep`. They are read together, and so cannot get out of step."""
    sample = first_rows(data, keep)
    kept_bytes = math.ceil(sample.nbytes / max(len(sample), 1)) if sample is not None else 0
    output_bytes = _COPIES * (kept_bytes + labelling.BYTES_A_RANK * (wanted.n or 1))
    with labelling.rows_for(model, data, memory_limit, output_bytes=output_bytes, keep=keep) as rows:
        graph, keys = rows.block_tasks(_piece, wanted)
    return Pieces(graph, keys, data.lazy)


def first_rows(data: Data, keep: Sequence[str]) -> "pa.Table | None":
    """A few rows of the columns `keep`. None if there are none, or if a graph would have to be computed for them."""
    if not keep:
        return None
    partition = data.head(_SAMPLE_ROWS, keep)
    return None if partition.graph else partition.tasks[0]().columns


def _columns(block: BlockState, wanted: WantedResults) -> dict[str, np.ndarray]:
    return result_columns(wanted.results(block), wanted.distances, wanted.table_columns)


def _piece(state: BlockState, wanted: WantedResults) -> Piece:
    release_unused()
    results, block = wanted.results(state), state.block
    arrays = {name: block.scatter(results[name], fill) for name, fill in ((LABELS, NO_LABEL), (DISTANCE, np.nan))}
    columns = (
        require("pyarrow", "tables").table({"row": block.region.positions()})
        if wanted.with_positions
        else block.columns
    )
    return Piece(block.region.slices, arrays, columns)


def _with_columns(table: PerRow, columns: dict[str, PerRow]) -> PerRow:
    if hasattr(table, "assign"):  # pandas and Dask
        return table.assign(**columns)
    if hasattr(table, "with_columns"):
        return table.with_columns(**columns)
    for name, values in columns.items():
        table = table.append_column(name, require("pyarrow", "tables").array(values))
    return table


def _as_dask_frame(model: Model, data: Data, memory_limit: int | str, wanted: WantedResults) -> "dd.DataFrame":
    keep = data.column_names or ()
    found, name = pieces(model, data, memory_limit, wanted, keep), fresh("assign")
    tasks = [Task((name, n), _as_frame, TaskRef(key), wanted.distances) for n, key in enumerate(found.keys)]
    if (sample := first_rows(data, keep)) is None:
        raise TypeError("assign takes one Dask dataframe. Join several with dask.dataframe.concat.")
    meta = _as_frame(Piece((slice(0, 0),), wanted.blank(), sample[:0]), wanted.distances)
    graph, divisions = found.graph | graphs.by_key(tasks), (None,) * (len(tasks) + 1)
    return require("dask.dataframe", "tables").from_graph(
        graph, meta, divisions, [task.key for task in tasks], "assign"
    )


def _as_frame(piece: Piece, distances: bool) -> "pd.DataFrame":
    """Its index is the rows' positions."""
    frame = as_table(piece, distances).to_pandas(types_mapper=_pandas_dtype)
    return frame.set_axis(range(piece.box[0].start, piece.box[0].stop))


def _pandas_dtype(kind: "pa.DataType") -> "pd.ArrowDtype | None":
    """Columns that pandas would hold as objects stay in Arrow, as Dask takes objects for text.

    So do whole numbers, which a null would turn to floats; but not int32, which floats hold and the labels have.
    """
    types = require("pyarrow", "tables").types
    text = types.is_string(kind) or types.is_large_string(kind) or types.is_dictionary(kind)
    usual = text or types.is_floating(kind) or types.is_int32(kind) or types.is_timestamp(kind)
    return None if usual else require("pandas", "tables").ArrowDtype(kind)
