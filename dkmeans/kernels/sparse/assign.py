"""A sparse row's nearest centers: score them all, and verify those that are too close to call."""

import math

import numpy as np
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros

from dkmeans.kernels.dense.exact import STEP
from dkmeans.kernels.jit import jit, jit_part
from dkmeans.kernels.sparse.index import WIDTH, Index, Scratch, score_one, score_row
from dkmeans.kernels.sparse.points import CANCELLED, SparsePoints, from_score, reduced_distance
from dkmeans.kernels.vector import F64, Array, Variable, Vec, emitted, full, loop, minimum

# Centers that tie to within float64's rounding are measured as the dense kernel would, if that takes at most
# this many values. Beyond it their scores decide: a row of unseen words ties with every center.
_TIE_VALUES = 8192


@jit
def rank_rows(points: SparsePoints, index: Index, scratch: Scratch, labels: np.ndarray) -> None:
    """Fill each line of `labels` with a row's nearest centers, nearest first."""
    scores, contenders, lanes = scratch.scores, np.empty(len(scratch.scores), np.int64), np.empty(STEP)
    for row in range(len(labels)):
        score_row(points, row, index, scratch)
        for place in range(labels.shape[1]):
            labels[row, place] = label = _nearest(points, row, index, scores, contenders, lanes)
            scores[label] = math.inf


@jit_part
def _nearest(
    points: SparsePoints, row: int, index: Index, scores: np.ndarray, contenders: np.ndarray, lanes: np.ndarray
) -> int:
    least, square, count = _least(scores), points.squares[row], 0
    if not least < math.inf:
        return 0
    # A contender's length is at most the row's plus the least distance, and each term of a score rounds once.
    terms = index.longest + points.starts[row + 1] - points.starts[row] + 8
    limit = least + terms * 2.0**-49 * (square + abs(square + least))
    for first in range(0, len(scores), WIDTH):
        pending = _not_above(scores, first, limit)
        while pending:
            contenders[count] = first + trailing_zeros(pending)
            count, pending = count + 1, pending & (pending - 1)
    best, nearest = math.inf, contenders[0]
    if count > 1:
        verify = count * terms <= _TIE_VALUES or square + least <= CANCELLED * square
        for at in range(count):  # In order, so that the lowest index wins a tie.
            label = contenders[at]
            measured = reduced_distance(points, row, index.rows, label, lanes) if verify else scores[label]
            if measured < best:
                best, nearest = measured, label
    return nearest


@emitted(types.float64)
def _least(scores: Array) -> Vec:
    least = Variable(full(WIDTH, math.inf, F64))
    with loop(scores.shape[0], WIDTH) as first:
        least.value = minimum(scores.load(first, WIDTH), least.value)
    return least.value.fold(minimum)


@emitted(types.int64)
def _not_above(scores: Array, first: Vec, limit: Vec) -> Vec:
    return (~(scores.load(first, WIDTH) > limit)).mask()


@jit
def reduced_distances(points: SparsePoints, index: Index, labels: np.ndarray) -> np.ndarray:
    out, lanes = np.empty(len(labels)), np.empty(STEP)
    for row, label in enumerate(labels):
        out[row] = from_score(points, row, index.rows, label, score_one(points, row, index, label), lanes)
    return out


@jit
def fill_distances(points: SparsePoints, index: Index, scratch: Scratch, out: np.ndarray) -> None:
    """Fill a (centers, rows) matrix."""
    lanes = np.empty(STEP)
    for row in range(out.shape[1]):
        score_row(points, row, index, scratch)
        for label in range(len(out)):
            out[label, row] = math.sqrt(from_score(points, row, index.rows, label, scratch.scores[label], lanes))
