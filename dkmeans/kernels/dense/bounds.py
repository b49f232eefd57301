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
from dkmeans.kernels.vector import (
    I32,
    I64,
    Array,
    Operand,
    Variable,
    Vec,
    call,
    concatenate,
    emitted,
    full,
    lane_numbers,
    loop,
    when,
)

# For each byte, the places of its set bits, in front.
_SET_BITS = np.argsort(~np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], 1, bitorder="little"), stable=True)
# When more than this share of the rows must be searched, all are: rows in a run are quicker, and get fresh bounds.
_NEARLY_ALL = 0.8


class Bounds(NamedTuple):
    labels: Operand
    slack: Operand  # float32; empty to screen every row and keep no bounds
    drift: Operand  # float32


def drifted(drift: np.float32, two_moves: float) -> np.float32:
    # Rounded up by more than a slack may have been. Before a slack could overflow, no bound holds any more.
    total = (np.float64(drift) + two_moves) * (1 + 2.0**-22) + 1e-37 if two_moves else np.float64(drift)
    return np.float32(total if total < 1e37 else math.nan)


def _append(numbers: Array, count: Vec, chosen: Vec, first: Vec, set_bits: Array) -> Vec:
    """Of the eight numbers from `first` on, list those with a bit in `chosen`. Returns the new count."""
    numbers.store(count, set_bits[chosen].load(0, 8) + first)
    return count + call("llvm.ctpop.i64", I64, chosen)


@emitted(types.int64)
def _prune_eight(bounds: Bounds, row: Vec, set_bits: Array, survivors: Array, count: Vec) -> Vec:
    return _append(survivors, count, (~(bounds.slack.load(row, 8) > bounds.drift)).mask(), row, set_bits)


@jit_part
def prune(bounds: Bounds, low: int, high: int, survivors: np.ndarray) -> int:
    """List the rows whose bound does not hold, and count them. The last few are listed unasked."""
    count, asked = 0, high - (high - low) % 8 if len(bounds.slack) else low
    for row in range(low, asked, 8):
        count = _prune_eight(bounds, row, _SET_BITS, survivors, count)
    if count > _NEARLY_ALL * (high - low):
        count, asked = 0, low
    for offset in range(np.uint64(high - asked)):
        survivors[np.uint64(count) + offset] = np.uint64(asked) + offset
    count += high - asked
    for spare in range(np.uint64(2 * TILE)):  # Any row will do to fill the last tile and its look-ahead.
        survivors[np.uint64(count) + spare] = low
    return count


@emitted(types.int64)
def _renew(
    bounds: Bounds, rows: Array, first: Vec, lanes: Vec, tile: Tile, set_bits: Array, movers: Array, count: Vec
) -> Vec:
    (labels, slack, drift), start = bounds, rows[first]
    nearest, old = tile.labels.load(0, TILE), Variable(full(TILE, 0, I32))
    in_a_run = (lanes > TILE - 1) & (rows[first + (TILE - 1)] - start < TILE)
    with when(in_a_run):
        slack.store(start, tile.gaps.load(0, TILE) + drift)
        old.value = labels.load(start, TILE)
    with when(~in_a_run):
        old.value = concatenate([labels[rows[first + lane]].splat(1) for lane in range(TILE)])
        with loop(lanes) as lane:
            slack.store(rows[first + lane], tile.gaps[lane] + drift)
    moved = old.value.differs(nearest) & (lane_numbers(TILE) < lanes.cast("trunc", I32))
    for number, eight in enumerate(moved.split(8)):
        count = _append(movers, count, eight.mask(), first + 8 * number, set_bits)
    return count


@jit_part
def renew(bounds: Bounds, rows: np.ndarray, first: int, lanes: int, tile: Tile, movers: np.ndarray, count: int) -> int:
    """Renew the bounds of a tile's rows. Those whose label is to change join the `count` movers, by place in `rows`."""
    return _renew(bounds, rows, first, lanes, tile, _SET_BITS, movers, count)
