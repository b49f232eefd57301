"""A table's rows as a Parquet folder with one file a cluster, in bounded memory.

It is a sort in two rounds. Each piece is put aside, cut into *buckets* of consecutive clusters. Then each
bucket reads its part of every piece, and writes the files of its clusters. Rows keep their order.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dkmeans.data.location import Location
from dkmeans.extras import require
from dkmeans.storage.ownership import CLUSTER_FILE, mark_folder
from dkmeans.storage.pieces import Piece, Pieces, Tally, Watch, ignore
from dkmeans.storage.tables import as_table, parquet_writer, release_unused
from dkmeans.storage.target import Target
from dkmeans.storage.workspace import Workspace, workspace_in

if TYPE_CHECKING:
    import pyarrow as pa

# More buckets make for larger row groups, and for smaller reads of each piece.
_MOST_BUCKETS = 512
# The files that a bucket may have open.
_MOST_CLUSTERS_A_BUCKET = 64


@dataclass(frozen=True)
class Aside:
    """A piece that has been put aside."""

    number: int
    offsets: np.ndarray  # where each bucket begins in its file, and where the last one ends
    schema: "pa.Schema"
    label_column: int
    tally: Tally


@dataclass(frozen=True)
class Regrouping:
    workspace: Workspace
    folder: Location
    distances: bool
    bucket_edges: np.ndarray  # the first label of each bucket, and one past the last

    def put_aside(self, number: int, piece: Piece) -> Aside:
        arrow = require("pyarrow", "tables")
        table = as_table(piece, self.distances)
        label_column = 0 if piece.columns is None else piece.columns.num_columns
        sink, offsets = arrow.BufferOutputStream(), [0]
        for rows in _cut_by_label(table, label_column, self.bucket_edges):
            if len(rows):
                with arrow.ipc.new_stream(sink, table.schema) as stream:
                    stream.write_table(rows)
            offsets.append(sink.tell())
        self.workspace.put(str(number), memoryview(sink.getvalue()))
        return Aside(number, np.array(offsets), table.schema, label_column, Tally.of(piece))

    def write_bucket(self, schema: "pa.Schema", column: int, held_bytes: int, bucket: int, spans: np.ndarray) -> None:
        """Write the clusters of a bucket. `column` of `schema` is the label, which the folders' names hold."""
        clusters = np.arange(self.bucket_edges[bucket], self.bucket_edges[bucket + 1] + 1)
        with ExitStack() as stack:
            writers = {}
            for table in self._read_bucket(schema, spans, held_bytes):
                for label, rows in zip(clusters, _cut_by_label(table, column, clusters), strict=False):
                    if not len(rows):
                        continue
                    if label not in writers:
                        path = self.folder / f"{schema.names[column]}={label}/{CLUSTER_FILE}"
                        file = stack.enter_context(self.workspace.creating(path))
                        writers[label] = stack.enter_context(parquet_writer(file, schema.remove(column)))
                    writers[label].write_table(rows.remove_column(column))
                del table, rows
                release_unused()
        release_unused()

    def _read_bucket(self, schema: "pa.Schema", spans: np.ndarray, held_bytes: int) -> Iterator["pa.Table"]:
        """A bucket's rows, in tables of about `held_bytes`. `spans` has its start and end in each piece's file."""
        arrow = require("pyarrow", "tables")
        lengths = spans[:, 1] - spans[:, 0]
        rounds = np.cumsum(lengths) // held_bytes
        for _, numbers in itertools.groupby(np.flatnonzero(lengths), rounds.__getitem__):
            parts = (self.workspace.get(str(number), *map(int, spans[number])) for number in numbers)
            yield arrow.concat_tables(arrow.ipc.open_stream(part).read_all().cast(schema) for part in parts)


def regroup(pieces: Pieces[Piece], target: Target, distances: bool, watch: Watch, k: int) -> None:
    """Write the folders `label=0` to `label=k-1`, and `label=-1` for rows that are left out."""
    from dkmeans.data.kept import common_schema

    n_buckets = max(min(k + 1, len(pieces.keys), _MOST_BUCKETS), math.ceil((k + 1) / _MOST_CLUSTERS_A_BUCKET))
    asides: dict[int, Aside] = {}

    def note(aside: Aside) -> None:
        asides[aside.number] = aside
        watch(aside.tally)

    with target.folder() as folder:
        with workspace_in(folder) as workspace:
            job = Regrouping(workspace, folder, distances, np.arange(n_buckets + 1) * (k + 1) // n_buckets - 1)
            workspace.each(job.put_aside, pieces, note)
            offsets = np.array([asides[number].offsets for number in range(len(asides))])
            schema = common_schema([aside.schema for aside in asides.values()])
            write = functools.partial(job.write_bucket, schema, asides[0].label_column, int(offsets.max()))
            spans = (offsets[:, bucket : bucket + 2] for bucket in range(n_buckets))
            workspace.each(write, Pieces.of(spans, pieces.lazy), ignore)
        mark_folder(folder)


def _cut_by_label(table: "pa.Table", column: int, edges: np.ndarray) -> list["pa.Table"]:
    """For each two consecutive `edges`, the rows with a label from the one up to the other."""
    labels = table.column(column).to_numpy()
    order = np.argsort(labels, kind="stable")
    table, starts = table.take(order), np.searchsorted(labels[order], edges).tolist()
    release_unused()
    return [table[start:end] for start, end in itertools.pairwise(starts)]
