"""Sparse rows as a source: its boxes are CSR arrays with ascending features, each stored once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from dask.task_spec import Task

from dkmeans.data.boxes import Box
from dkmeans.data.decoder import Decoder, kernel_dtype
from dkmeans.data.source import Entries, Source, remembering
from dkmeans.errors import Parameter, ParameterError
from dkmeans.kernels.matrices import SparseRows

# Blocks are planned for the densest stretch of this many rows.
_STRETCH = 256
# Row starts that are read at once to find it.
_STARTS_AT_ONCE = _STRETCH << 12

Slicer = Callable[[slice], np.ndarray]  # gives a part of a 1-D array


def row_dtype(stored: np.dtype) -> np.dtype:
    return np.dtype(np.float32 if kernel_dtype(stored) == np.float32 else np.float64)


def check_shape(shape: Sequence[int]) -> tuple[int, int]:
    if len(shape) != 2:
        raise ValueError(f"Expected a 2D sparse array of rows and features, got a {len(shape)}D one instead.")
    return int(shape[0]), int(shape[1])


def canonical(values: np.ndarray, features: np.ndarray, starts: np.ndarray, n_features: int) -> SparseRows:
    """Rows from the three arrays of CSR, which are left as they are. The kernels rely on these checks."""
    starts = np.subtract(starts, starts[0], dtype=np.int64, casting="unsafe")
    if (np.diff(starts) < 0).any() or not starts[-1] == len(values) == len(features):
        raise ValueError("The sparse data is damaged: its indptr does not match its values.")
    if len(features) and not 0 <= features.min() <= features.max() < n_features:
        raise ValueError(f"The sparse data is damaged: it has indices outside its {n_features:,} features.")
    index = np.int32 if len(values) < 2**31 else np.int64
    values = values.astype(
        np.float32 if values.dtype.kind == "f" and values.itemsize == 2 else kernel_dtype(values.dtype), copy=False
    )
    rows = SparseRows((values, features.astype(index, copy=False), starts.astype(index)), (len(starts) - 1, n_features))
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def count_entries(starts: Slicer, n_rows: int) -> Entries:
    total, densest = 0, 0.0
    for low in range(0, n_rows, _STARTS_AT_ONCE):
        some = starts(slice(low, min(low + _STARTS_AT_ONCE, n_rows) + 1)).astype(np.int64)
        stretches = np.diff(some[::_STRETCH], append=some[-1])
        total, densest = total + int(stretches.sum()), max(densest, stretches.max() / min(_STRETCH, n_rows))
    return Entries(total, densest)


def from_parts(parts: Sequence[Slicer], shape: Sequence[int], dtype: np.dtype) -> Source:
    """A CSR matrix whose data, indices and indptr are read a block at a time."""
    (n_rows, n_features), (values, features, starts) = check_shape(shape), parts
    read, count = (
        partial(_read, values, features, starts, n_features),
        remembering(partial(count_entries, starts, n_rows)),
    )
    box, entries = partial(_read_later, read), partial(_known, count)
    return Source((n_rows, n_features), row_dtype(dtype), box, [None, None], entries=entries)


def _known(count: Callable[[], Entries], _may_compute: bool) -> Entries:
    return count()


def _read_later(read: Callable[[slice], SparseRows], box: Box) -> Task:
    return Task(None, read, box[0])


def _read(values: Slicer, features: Slicer, starts: Slicer, n_features: int, rows: slice) -> SparseRows:
    own = starts(slice(rows.start, rows.stop + 1))
    stored = slice(int(own[0]), int(own[-1]))
    return canonical(values(stored), features(stored), own, n_features)


@dataclass(frozen=True, eq=False)
class SparseDecoder(Decoder):
    @property
    def changes_nothing(self) -> bool:
        return False

    def rows(self, box: object) -> tuple[np.ndarray, np.ndarray | None]:
        assert isinstance(box, SparseRows)
        if self.gaps:
            raise ParameterError("Sparse rows cannot be taken with ", Parameter("missing", "partial"), ".")
        if self.nodata == 0:
            raise ParameterError("In sparse rows a zero is a value, so they cannot have ", Parameter("nodata", 0), ".")
        rows = box.astype(self.stored, copy=False)
        if self.take is not None:
            rows = rows[:, self.take].sorted_indices()
        if self.nodata is None:
            return rows, None
        missing = np.flatnonzero(np.isnan(rows.data) if np.isnan(self.nodata) else rows.data == self.nodata)
        present = np.ones(len(rows), bool)
        present[rows.indptr.searchsorted(missing, "right") - 1] = False
        return (rows[present], present) if len(missing) else (rows, None)


def sparse_decoder(decoder: Decoder) -> SparseDecoder:
    if decoder.axes != (1,):
        raise ValueError("The features of sparse data must be its columns. Transpose it first.")
    return SparseDecoder(decoder.stored, decoder.axes, decoder.width)
