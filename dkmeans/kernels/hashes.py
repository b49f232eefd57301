"""A hash of rows that does not depend on how they are cut into blocks."""

import numpy as np

from dkmeans.kernels.draws import uniform
from dkmeans.kernels.jit import jit
from dkmeans.kernels.matrices import SparseRows


def hash_rows(values: np.ndarray, positions: np.ndarray, seed: int) -> int:
    """The sum of a hash of each row's bytes and position. It tells accidents apart, not forgeries."""
    return int(uniform(seed, row_hashes(values, positions, seed)).view(np.uint64).sum())


def row_hashes(values: np.ndarray, positions: np.ndarray, seed: int) -> np.ndarray:
    if isinstance(values, SparseRows):  # A row's hash is the sum of its values', each keyed by its feature.
        entries = uniform(seed, row_hashes(values.data[:, None], values.indices.astype(np.int64), seed))
        sums = np.append(np.uint64(0), (entries.view(np.uint64) * (values.data != 0)).cumsum())
        return np.diff(sums[values.indptr]).view(np.int64) + positions
    words = values.view(f"u{min(values.itemsize, 4)}")  # With 64-bit words, two flipped signs would cancel.
    factors = (uniform(seed, np.arange(words.shape[1])) * 2.0**53).astype(np.uint64)
    return _keys(words, factors, positions)


@jit
def _keys(words: np.ndarray, factors: np.ndarray, positions: np.ndarray) -> np.ndarray:
    keys = np.empty(len(words), np.int64)
    for row in range(len(words)):
        key = np.uint64(positions[row])
        for word in range(words.shape[1]):
            key += np.uint64(words[row, word]) * factors[word]
        keys[row] = key
    return keys
