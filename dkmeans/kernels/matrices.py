"""Rows and centers are matrices, dense or sparse. These are the few operations that differ between the two."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

# What one stored value takes: itself in float64, and its feature.
ENTRY_BYTES = 12
_STRIP_ENTRIES = 1 << 18


class SparseRows(sparse.csr_array):
    """A CSR array of floats, with each row's features ascending. Like a dense one, it has a length and a size."""

    def __len__(self) -> int:
        return int(self.shape[0])

    @property
    def nbytes(self) -> int:
        return int(self.data.nbytes + self.indices.nbytes + self.indptr.nbytes)


type Matrix = np.ndarray | SparseRows


def is_sparse(matrix: Matrix) -> bool:
    return isinstance(matrix, SparseRows)


def dense(matrix: Matrix) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def are_equal(a: Matrix, b: Matrix) -> bool:
    """Whether two matrices of one kind hold the same. A dense and a sparse one never count as equal."""
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return a is b or np.array_equal(a, b)
    return isinstance(a, SparseRows) and isinstance(b, SparseRows) and a.shape == b.shape and not (a - b).nnz


def stack(parts: Sequence[sparse.csr_array]) -> sparse.csr_array:
    # SciPy takes whatever has a length for a list of blocks, so it is given plain arrays.
    return parts[0] if len(parts) == 1 else SparseRows(sparse.vstack(list(map(sparse.csr_array, parts))))


def take_from(parts: Sequence[np.ndarray], rows: np.ndarray) -> np.ndarray:
    """These `rows`, all different, of the parts laid end to end."""
    if is_sparse(parts[0]):
        return _take_from_sparse(parts, rows)
    places = np.full(sum(map(len, parts)), len(rows))
    places[rows] = np.arange(len(rows))
    # Each part goes straight to its places, which spares a third copy. One more row takes those that are dropped.
    out = np.empty((len(rows) + 1, *parts[0].shape[1:]), parts[0].dtype)
    for part in parts:
        own, places = np.split(places, [len(part)])
        out[own] = part
    return out[:-1]


def _take_from_sparse(parts: Sequence[sparse.csr_array], rows: np.ndarray) -> SparseRows:
    """A strip of rows at a time, so that nothing but the parts and the result is held whole."""
    lengths = np.concatenate([np.diff(part.indptr) for part in parts])[rows]
    starts = np.append(0, lengths.cumsum())
    values, features = np.empty(starts[-1], parts[0].dtype), np.empty(starts[-1], np.int32)
    first = 0
    for part in parts:
        places = np.flatnonzero((rows >= first) & (rows < first + len(part)))
        for strip in np.array_split(places, part.nnz // _STRIP_ENTRIES + 1):
            taken = part[rows[strip] - first]
            targets = (starts[strip] - taken.indptr[:-1]).repeat(lengths[strip]) + np.arange(taken.nnz)
            values[targets], features[targets] = taken.data, taken.indices
        first += len(part)
    starts = starts.astype(np.int32) if starts[-1] < 2**31 else starts
    return SparseRows((values, features, starts), (len(rows), parts[0].shape[1]))


def squared_lengths(vectors: Matrix) -> np.ndarray:
    if isinstance(vectors, np.ndarray):
        # Not through BLAS, whose threads would go on spinning while the kernels need the cores.
        return np.einsum("ij,ij->i", vectors, vectors)
    return with_values(vectors, np.square(vectors.data)).sum(axis=1)


def with_values(matrix: SparseRows, values: np.ndarray) -> SparseRows:
    return SparseRows((values, matrix.indices, matrix.indptr), matrix.shape)


def divide_rows(matrix: Matrix, divisors: np.ndarray) -> Matrix:
    if isinstance(matrix, np.ndarray):
        return matrix / divisors[:, None]
    return with_values(matrix, matrix.data / divisors.repeat(np.diff(matrix.indptr)))


def replace_rows(matrix: Matrix, rows: Mapping[int, np.ndarray]) -> Matrix:
    """The matrix with dense `rows` in their places. A dense matrix is changed in place."""
    if isinstance(matrix, np.ndarray):
        for place, row in rows.items():
            matrix[place] = row
        return matrix
    if not rows:
        return matrix
    order = np.arange(len(matrix))
    order[list(rows)] = len(matrix) + np.arange(len(rows))
    return stack([matrix, *(SparseRows(row[None]) for row in rows.values())])[order]
