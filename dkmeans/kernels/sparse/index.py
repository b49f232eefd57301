"""The centers by feature, so that a row's entries lead straight to its scores against all of them.

A feature that many centers have gets a dense line, with a value for each center. The others get a list.
"""

from typing import NamedTuple

import numpy as np

from dkmeans.errors import Parameter, ParameterError
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.jit import jit, jit_part
from dkmeans.kernels.matrices import Matrix, SparseRows
from dkmeans.kernels.norms import L2
from dkmeans.kernels.sparse.points import CenterRows, SparsePoints, entries_of, factor_of
from dkmeans.kernels.totals import aligned_zeros
from dkmeans.kernels.vector import Array, emitted, fma, loop

# Centers scored at once. Lines and scores are padded to a multiple of it.
WIDTH = 8
# Lines added at once, between one load and one store of the scores.
_LINES = 4
# A line takes as long as a list of this share of the centers.
_LINE_SHARE = 1 / 5
# Dense centers with a smaller share of values that are not zero are worth a sparse copy.
_SPARSE_SHARE = 1 / 4


class Index(NamedTuple):
    rows: CenterRows
    squares: np.ndarray  # each center's squared length; infinite in the padding
    places: np.ndarray  # (d + 1, 2): where a feature's list starts, and its line or 0
    lines: np.ndarray  # line 0 is all zeros
    listed_labels: np.ndarray  # ascending in each list
    listed_values: np.ndarray
    longest: int  # the most values in one center


def index_of(centers: Centers) -> Index:
    if not isinstance(centers.norm, L2):
        raise ParameterError("For sparse rows, ", Parameter("metric"), " must be 'euclidean' or 'cosine'.")
    return centers.once("index", lambda: _make_index(centers.values))


def _make_index(values: Matrix) -> Index:
    k, d = values.shape
    if isinstance(values := compressed(values), np.ndarray):
        rows = CenterRows(np.arange(k + 1) * d, np.zeros(k, np.int64), np.arange(d, dtype=np.int32), values.ravel())
    else:
        starts = values.indptr.astype(np.int64)
        rows = CenterRows(starts, starts, values.indices.astype(np.int32, copy=False), values.data)
    places, width = np.zeros((d + 1, 2), np.int32), k + -k % WIDTH
    n_lines, n_listed = _lay_out(rows, width * _LINE_SHARE, places)
    lines = aligned_zeros(n_lines * width).reshape(n_lines, width)
    lists = np.empty(n_listed, np.int32), np.empty(n_listed)
    index = Index(rows, np.full(width, np.inf), places, lines, *lists, int(np.diff(rows.starts).max()))
    _fill(index)
    return index


def compressed(values: Matrix) -> Matrix:
    """Float64 centers in sparse form, if most of their values are zero."""
    if not isinstance(values, np.ndarray) or (starts := _count_values(values))[-1] > _SPARSE_SHARE * values.size:
        return values
    features, kept = np.empty(starts[-1], np.int32), np.empty(starts[-1])
    _copy_values(values, features, kept)
    return SparseRows((kept, features, starts), values.shape)


@jit
def _count_values(values: np.ndarray) -> np.ndarray:
    starts, count = np.zeros(len(values) + 1, np.int32), 0
    for j in range(len(values)):
        for f in range(values.shape[1]):
            count += values[j, f] != 0
        starts[j + 1] = count
    return starts


@jit
def _copy_values(values: np.ndarray, features: np.ndarray, kept: np.ndarray) -> None:
    count = 0
    for j in range(len(values)):
        for f in range(values.shape[1]):
            if values[j, f] != 0:
                features[count], kept[count] = f, values[j, f]
                count += 1


@jit
def _lay_out(rows: CenterRows, longest_list: float, places: np.ndarray) -> tuple[int, int]:
    """Give each feature a line or the end of a list, and count the lines and the listed values."""
    for j in range(len(rows.starts) - 1):
        features = rows.features[rows.feature_starts[j] :]
        for at, value in enumerate(rows.values[rows.starts[j] : rows.starts[j + 1]]):
            places[np.uint32(features[at]), 0] += value != 0
    n_lines, n_listed = 1, 0
    for f in range(len(places)):
        if places[f, 0] > longest_list:
            places[f, 1] = n_lines
            n_lines += 1
        else:
            n_listed += places[f, 0]
        places[f, 0] = n_listed
    return n_lines, n_listed


@jit
def _fill(index: Index) -> None:
    """Lists fill from their ends, which leaves each feature's place at its start."""
    rows, places = index.rows, index.places
    for j in range(len(rows.starts) - 2, -1, -1):
        features, square = rows.features[rows.feature_starts[j] :], 0.0
        for at, value in enumerate(rows.values[rows.starts[j] : rows.starts[j + 1]]):
            f = np.uint32(features[at])
            square += value * value
            if places[f, 1] > 0:
                index.lines[np.uint32(places[f, 1]), j] = value
            elif value != 0:
                places[f, 0] -= 1
                index.listed_labels[np.uint32(places[f, 0])], index.listed_values[np.uint32(places[f, 0])] = j, value
        index.squares[j] = square


class Scratch(NamedTuple):
    """What one thread needs to score rows."""

    scores: np.ndarray
    lines: np.ndarray  # those that wait to be added, and their factors
    factors: np.ndarray


def new_scratch(index: Index) -> Scratch:
    return Scratch(aligned_zeros(len(index.squares)), np.zeros(_LINES, np.int32), np.zeros(_LINES))


@jit_part
def score_row(points: SparsePoints, row: int, index: Index, scratch: Scratch) -> None:
    """Set the row's score against every center: |c|² - 2 x·c, which is the squared distance less |x|²."""
    scores, factor, waiting = scratch.scores, factor_of(points, row), 0
    _copy(index.squares, scores)
    for entry in entries_of(points, row):
        f, value = np.uint64(np.uint32(points.features[entry])), -2 * (points.values[entry] * factor)
        line = index.places[f, 1]
        if line > 0:
            scratch.lines[waiting], scratch.factors[waiting] = line, value
            waiting = (waiting + 1) % _LINES
            if not waiting:
                _add_lines(index.lines, scratch.lines, scratch.factors, scores)
        else:
            for at in range(np.uint64(index.places[f, 0]), np.uint64(index.places[f + np.uint64(1), 0])):
                label = np.uint32(index.listed_labels[at])
                scores[label] += value * index.listed_values[at]
    if waiting:
        for spare in range(_LINES):
            scratch.lines[spare] *= spare < waiting
        _add_lines(index.lines, scratch.lines, scratch.factors, scores)


@jit_part
def score_one(points: SparsePoints, row: int, index: Index, label: int) -> float:
    """The row's score against one center."""
    product = 0.0
    for entry in entries_of(points, row):
        f = np.uint32(points.features[entry])
        value, low, end = index.lines[index.places[f, 1], label], index.places[f, 0], index.places[f + 1, 0]
        while low < end and index.listed_labels[low] < label:
            low += 1
        if low < end and index.listed_labels[low] == label:
            value = index.listed_values[low]
        product += points.values[entry] * factor_of(points, row) * value
    return index.squares[label] - 2 * product


@emitted()
def _copy(source: Array, target: Array) -> None:
    with loop(source.shape[0], WIDTH) as first:
        target.store(first, source.load(first, WIDTH))


@emitted()
def _add_lines(lines: Array, numbers: Array, factors: Array, scores: Array) -> None:
    terms = [(lines[numbers[n]], factors[n]) for n in range(_LINES)]
    with loop(lines.shape[1], WIDTH) as first:
        total = scores.load(first, WIDTH)
        for line, factor in terms:
            total = fma(line.load(first, WIDTH), factor, total)
        scores.store(first, total)
