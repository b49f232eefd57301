"""Turn values in any layout into C-order rows, leaving out the missing ones.

A cube is an array (outer, features, inner): `inner` is 1 for rows, `outer` is 1 for band-first
data. The kernels see only bit patterns, so one compilation serves every dtype of a width.
"""

import functools
from collections.abc import Collection, Sequence

import numpy as np

from dkmeans.kernels.jit import jit

# Cells handled together: enough to amortise a loop's start, few enough that their rows stay in cache.
_RUN = 256


def patterns(runs: Sequence[tuple[int, int, Collection[float]]], dtype: np.dtype) -> np.ndarray:
    """The values that mark each run of features as missing, as rows of (first, stop, mask, low, high, other).

    A value matches when its bits under the mask lie between low and high, or are those of `other`. Masking the
    sign makes one pattern of both zeros, and one of every NaN.
    """
    unsigned = np.dtype(f"u{dtype.itemsize}")
    every = np.iinfo(unsigned).max

    def bits(mark: float) -> int:
        return int(np.array(mark, dtype).view(unsigned))

    @functools.cache
    def of(marks: frozenset[float]) -> list[tuple[int, int, int, int]]:
        ranges = [(every >> 1, bits(np.inf) + 1, every >> 1) for mark in marks if mark != mark][:1]
        ranges += [(every >> 1, 0, 0)] if 0 in marks and dtype.kind == "f" else []
        others = [bits(mark) for mark in marks if mark == mark and (mark != 0 or dtype.kind != "f")]
        while len(others) > len(ranges):
            ranges.append((every, others[-1], others.pop()))
        return [(*own, others.pop() if others else own[1]) for own in ranges]

    table = [(first, stop, *pattern) for first, stop, marks in runs for pattern in of(frozenset(marks))]
    return np.array(table, np.uint64).reshape(-1, 6)


def pack(cube: np.ndarray, missing: np.ndarray, present: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
    """The rows of `cube` that are `present` and match none of the `missing` patterns, and which those are.

    `present` is updated in place; None, given or returned, stands for every row. Rows that need no
    change are returned as a view.
    """
    outer, features, inner = cube.shape
    cells = outer * inner
    bits = cube.view(f"u{cube.itemsize}")
    bits.flags.writeable = False  # Numba compiles again for a writeable array.
    if present is None:
        present = np.ones(cells, bool)
    if len(missing):
        _strike(bits, missing[:, :2].astype(np.intp), missing[:, 2:].astype(bits.dtype), present)
    count = int(np.count_nonzero(present))
    if count == cells and (inner == 1 or features == 1):
        return cube.reshape(cells, features), None
    rows = np.empty((count, features), bits.dtype)
    _gather(bits, present, np.empty(_RUN, np.uint64), rows)
    return rows.view(cube.dtype), None if count == cells else present


def any_present(absent: np.ndarray) -> np.ndarray:
    """Which cells of a cube have a feature that is not `absent`."""
    if absent.shape[2] > 1:
        return ~absent.all(axis=1).ravel()
    return _any_present(np.ascontiguousarray(absent[:, :, 0]))  # NumPy is slow to reduce short rows.


@jit
def _any_present(absent: np.ndarray) -> np.ndarray:
    present = np.empty(len(absent), np.bool_)
    for row in range(len(absent)):
        lacks_all = True
        for feature in range(absent.shape[1]):
            lacks_all &= absent[row, feature]
        present[row] = not lacks_all
    return present


@jit
def _strike(bits: np.ndarray, runs: np.ndarray, ranges: np.ndarray, present: np.ndarray) -> None:
    outer, _, inner = bits.shape
    for index in range(len(runs)):
        first, stop = runs[index, 0], runs[index, 1]
        mask, low, high, other = ranges[index, 0], ranges[index, 1], ranges[index, 2], ranges[index, 3]
        if inner == 1:
            for row in range(outer):
                found = False
                for feature in range(first, stop):
                    value = bits[row, np.uint64(feature), 0]
                    found |= ((low <= value & mask) & (value & mask <= high)) | (value == other)
                present[row] &= not found
            continue
        for slab in range(outer):
            flags = present[slab * inner : (slab + 1) * inner]
            for feature in range(first, stop):
                plane = np.ascontiguousarray(bits[slab, feature])  # Seldom a copy, and it lets the loop vectorize.
                for cell in range(inner):
                    value = plane[cell] & mask
                    flags[cell] &= ((value < low) | (high < value)) & (plane[cell] != other)


@jit
def _gather(bits: np.ndarray, present: np.ndarray, kept: np.ndarray, rows: np.ndarray) -> None:
    outer, features, inner = bits.shape
    done = 0
    if inner == 1:
        for row in range(outer):
            if present[row]:
                for feature in range(features):
                    rows[np.uint64(done), feature] = bits[row, feature, 0]
                done += 1
        return
    for slab in range(outer):
        for start in range(0, inner, _RUN):
            count = 0
            for cell in range(start, min(start + _RUN, inner)):
                kept[np.uint64(count)] = cell
                count += present[np.uint64(slab * inner + cell)]
            for first in range(0, features - 3, 4):  # Four at a time, a row's cache line is fetched less often.
                for index in range(count):
                    for offset in range(4):
                        column = np.uint64(first + offset)
                        rows[np.uint64(done + index), column] = bits[slab, column, kept[index]]
            for last in range(features & -4, features):
                for index in range(count):
                    rows[np.uint64(done + index), np.uint64(last)] = bits[slab, np.uint64(last), kept[index]]
            done += count
