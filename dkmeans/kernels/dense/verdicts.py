"""What a tile's scores prove: which labels stand, and which centers stay in contention for the other rows."""

import numpy as np
from numba import types

from dkmeans.kernels.cpu import GROUP, TILE
from dkmeans.kernels.dense.screens import TINY, Differences, Heads, Screen
from dkmeans.kernels.dense.tile import Tile, batch_size, pick
from dkmeans.kernels.norms import Norm
from dkmeans.kernels.vector import (
    F32,
    F64,
    I32,
    I64,
    Array,
    Variable,
    Vec,
    emitted,
    full,
    index,
    loop,
    maximum,
    minimum,
    where,
)


@emitted(types.int64)
def prove(screen: Screen, norm: Norm, tile: Tile, low: Vec) -> Vec:
    """Label each row by its lowest score in the batch. Returns a bit for each row whose label that does not prove."""
    if isinstance(screen, Differences):  # The others have picked while they scored.
        pick(screen, tile, low)
    best = tile.lowest.load(0, TILE)
    ceiling = screen.ceiling(maximum(best.like(0), best), tile.labels.load(0, TILE), tile.notes)
    doubtful = ~(tile.lowest.load(TILE, TILE) > ceiling)
    tile.gaps.store(0, _gap(screen, norm, tile, ceiling))
    return doubtful.mask()


def _gap(screen: Screen, norm: Norm, tile: Tile, ceiling: Vec) -> Vec:
    """From the nearest center's ceiling to the second lowest score, in the points' units. Zero if either is NaN."""
    gap = norm.root(maximum(tile.lowest.load(TILE, TILE), 0)) - norm.root(ceiling)
    return minimum(maximum(gap * (screen.frame.unit.like(1) / screen.frame.unit), 0), 1e37)


@emitted()
def widen_gaps(screen: Screen, norm: Norm, tile: Tile) -> None:
    """Take the gaps of the verified rows again, from their exact ceilings. The others' ceilings are negative."""
    ceilings = tile.ceilings.load(0, TILE)
    tile.gaps.store(0, where(ceilings < 0, tile.gaps.load(0, TILE), _gap(screen, norm, tile, ceilings)))


@emitted()
def set_ceiling(screen: Screen, norm: Norm, tile: Tile, lane: Vec, reduced: Vec) -> None:
    """Make a float64 reduced distance a row's ceiling, rounded up."""
    unit = screen.frame.unit.to(F64)
    framed = reduced * (unit * unit if norm.exponent == 2 else unit)
    tile.ceilings.store(lane, (framed * (1 + 2.0**-20) + TINY).to(F32))


@emitted(types.boolean)
def take_out(tile: Tile, line: Vec, lane: Vec) -> Vec:
    """Take a center out of a row's contest. Says whether it was in contention."""
    scores = tile.aligned().scores[line]
    contending = ~(scores[lane] > tile.ceilings[lane])
    scores.store(lane, full(1, np.inf))
    return contending


@emitted()
def pick_again(screen: Screen, tile: Tile, low: Vec) -> None:
    pick(screen, tile, low)


def _under_ceilings(tile: Tile, scores: Array, line: Vec) -> Vec:
    return (~(scores.load(line * TILE, TILE) > tile.ceilings.load(0, TILE))).mask()


@emitted(types.int64)
def contenders(tile: Tile, line: Vec) -> Vec:
    """A bit for each row whose ceiling does not rule out this center of the batch."""
    return _under_ceilings(tile, tile.aligned().scores, line)


@emitted(types.int64)
def list_contested(screen: Screen, tile: Tile, low: Vec, doubtful: Vec) -> Vec:
    """List the batch's centers that some doubtful row cannot rule out, in `tile.contested[1]`, and count them."""
    tile, count = tile.aligned(), batch_size(screen, low)
    groups, lines, n_groups, n_lines = tile.contested[0], tile.contested[1], Variable(index(0)), Variable(index(0))
    with loop((count + (GROUP - 1)) / GROUP) as group:
        groups.store(n_groups.value, group.cast("trunc", I32))
        n_groups.value += (_under_ceilings(tile, tile.minima, group) & doubtful).differs(0).cast("zext", I64)
    with loop(n_groups.value) as number:
        for line in (index(groups[number]) * GROUP + offset for offset in range(GROUP)):
            lines.store(n_lines.value, line.cast("trunc", I32))
            contested = (_under_ceilings(tile, tile.scores, line) & doubtful).differs(0) & (line < count)
            n_lines.value += contested.cast("zext", I64)
    return n_lines.value


@emitted(types.boolean)
def fails_second_look(screen: Screen, tile: Tile, label: Vec, lane: Vec) -> Vec:
    """Whether a screen that has a closer score for single pairs rules this one out by it."""
    if not isinstance(screen, Heads):
        return index(0) > 0
    return screen.closer_score(label, lane, tile.aligned().features, tile.notes) > tile.ceilings[lane]


@emitted()
def prefetch_second_look(screen: Screen, label: Vec) -> None:
    if isinstance(screen, Heads):
        with loop(screen.whole.words + 15, 16) as word:
            screen.whole.panel[label].prefetch(word)
