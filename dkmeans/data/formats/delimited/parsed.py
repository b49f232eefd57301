"""The numbers of a delimited file, parsed once into a temporary Parquet file that the passes read."""

import functools
import math
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Sequence

import dask
import numpy as np
from dask.task_spec import Task

from dkmeans.data.boxes import Box, Edges
from dkmeans.data.formats.delimited.reading import Reading, check_text, database
from dkmeans.data.formats.parquet import Parquet
from dkmeans.data.formats.tables import Column
from dkmeans.data.location import Location
from dkmeans.data.source import Source

# Values in a row group of the copy: more read faster, fewer need less memory while parsing.
GROUP_VALUES = 1 << 20
# A row of totals comes from a spreadsheet, and would get a cluster to itself. Few rows may add up by chance.
_LEAST_TOTALLED, _SPREADSHEET_ROWS = 10, 1 << 20
# A spreadsheet adds up its cells before it rounds them for the file.
_ROUNDING = 5e-3


class Copy:
    """A temporary Parquet copy of a file's numbers, removed with this object (not with a pickle of it)."""

    def __init__(self, reading: Reading, suspects: Sequence[str] = ()) -> None:
        folder = tempfile.mkdtemp(prefix="dkmeans-", dir=dask.config.get("temporary-directory", None))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.reading, self.path = reading, os.path.join(folder, "rows.parquet")
        names = [*reading.kinds, *suspects]
        with reading.rows(names) as rows:
            rows.write_parquet(self.path, row_group_size=max(GROUP_VALUES // len(names), 2048))
        for position, name in enumerate(suspects, len(reading.kinds) + 1):
            with database(Location(self.path, {})) as (connection, path):
                check_text(connection.read_parquet(path).select(f"#{position}"), name, reading.location)

    def open(self) -> Source:
        table = Parquet(Location(self.path, {}))
        names = table.names[: len(self.reading.kinds)]
        if _LEAST_TOTALLED < table.edges[-1] <= _SPREADSHEET_ROWS and _ends_in_totals(table, names):
            raise ValueError(f"The last row of {self.reading.location} is the total of the others. Remove it.")
        return table.source([Column(name, np.dtype(float)) for name in names])


def _ends_in_totals(table: Parquet, names: Sequence[str]) -> bool:
    stands_out = False
    for name in names:
        values = np.concatenate([batch[0].to_numpy(zero_copy_only=False) for batch in table.columns([name])])
        others, last = np.nan_to_num(values[:-1].astype(float)), float(np.array(values[-1], float))
        with np.errstate(over="ignore"):
            if not math.isclose(others.sum(), last, rel_tol=_ROUNDING):
                return False
        stands_out |= abs(last) > abs(others).max()
    return stands_out


class DelimitedSource(Source):
    counting_passes = 1
    dtype = np.dtype(float)

    def __init__(self, reading: Reading, suspects: Sequence[str] = ()) -> None:
        self.reading, self.suspects = reading, suspects

    @functools.cached_property
    def _copy(self) -> Copy:
        return Copy(self.reading, self.suspects)

    @functools.cached_property
    def _rows(self) -> Source:
        return self._copy.open()

    @property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return self._rows.shape

    @property
    def ndim(self) -> int:
        return 2

    def length(self, axis: int) -> int:
        return len(self.reading.kinds) if axis else self.shape[0]

    def edges(self, axis: int) -> Edges | None:
        return self._rows.edges(axis)

    def box(self, box: Box) -> Task:
        # Holding the copy makes it last as long as any lazy result.
        return Task(None, _read, self._copy, functools.partial(self._rows.box(box)), box)


_own_copy: dict[str, tuple[Copy, Source]] = {}
_own_copy_lock = threading.Lock()


def _read(copy: Copy, read: Callable[[], np.ndarray], box: Box) -> np.ndarray:
    if os.path.exists(copy.path):
        return read()
    # A worker on another machine parses the file for itself, and keeps the latest such copy.
    with _own_copy_lock:
        if copy.path not in _own_copy:
            _own_copy.clear()
            own = Copy(copy.reading)
            _own_copy[copy.path] = own, own.open()
        own, rows = _own_copy[copy.path]
    return rows.box(box)()
