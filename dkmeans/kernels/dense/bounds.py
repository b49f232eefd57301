"""Hamerly's bounds (2010) as one number a row: which labels cannot have changed.

The gap between a row's nearest center and all the others shrinks, in one iteration, by no more than the
two largest moves of any centers. `drift` adds those up, and a row's `slack` is its gap when last screened
plus the drift until then. So a label stands while `slack > drift`, and a pass need not write to its row.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from dkmeans.kernels.cpu import TILE
from dkmeans.kernels.dense.tile import Tile
from dkmeans.kernels.jit import jit_part
from dkmeans.kernels.vector import I64, Array, Operand, Vec, call, emitted

# For each byte, the places of its set bits, in front.
_SET_BITS = np.argsort(~np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], 1, bitorder="little"), stable=True)


class Bounds(NamedTuple):
    labels: Operand
    slack: Operand  # float32; empty to screen every row and keep no bounds
    drift: Operand  # float32


def drifted(drift: np.float32, two_moves: float) -> np.float32:
    # Rounded up by more than a slack may have been. Before a slack could overflow, no bound holds any more.
    total = (np.float64(drift) + two_moves) * (1 + 2.0**-22) + 1e-37 if two_moves else np.float64(drift)
    return np.float32(total if total < 1e37 else math.nan)


@emitted(types.int64)
def _prune_eight(bounds: Bounds, row: Vec, set_bits: Array, survivors: Array, count: Vec) -> Vec:
    failing = (~(bounds.slack.load(row, 8) > bounds.drift)).mask()
    survivors.store(count, set_bits[failing].load(0, 8) + row)
    return call("llvm.ctpop.i64", I64, failing)


@jit_part
def prune(bounds: Bounds, low: int, high: int, survivors: np.ndarray) -> int:
    """List the rows whose bound does not hold, and count them. The last few are listed unasked."""
    count, asked = 0, high - (high - low) % 8 if len(bounds.slack) else low
    for row in range(low, asked, 8):
        count += _prune_eight(bounds, row, _SET_BITS, survivors, count)
    for offset in range(np.uint64(high - asked)):
        survivors[np.uint64(count) + offset] = np.uint64(asked) + offset
    count += high - asked
    for spare in range(np.uint64(2 * TILE)):  # Any row will do to fill the last tile and its look-ahead.
        survivors[np.uint64(count) + spare] = low
    return count


@jit_part
def renew(bounds: Bounds, rows: np.ndarray, first: int, lanes: int, tile: Tile, movers: np.ndarray) -> np.int64:
    """Renew the bounds of a tile's rows, and list the lanes whose label changes. Without bounds, just label."""
    (labels, slack, drift), nearest, gaps = bounds, tile.labels, tile.gaps
    count = np.uint64(0)
    if len(slack):
        for lane in range(np.uint64(lanes)):
            row = rows[np.uint64(first) + lane]
            slack[row], movers[count] = gaps[lane] + drift, lane
            count += np.uint64(nearest[lane] != labels[row])
    else:
        for lane in range(np.uint64(lanes)):
            labels[rows[np.uint64(first)] + lane] = nearest[lane]
    return np.int64(count)
