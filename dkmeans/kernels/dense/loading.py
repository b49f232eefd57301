"""Bringing rows from memory into a tile: transposed, one row a lane, and moved into a screen's frame."""

import functools

from dkmeans.kernels.cpu import LANES, TILE
from dkmeans.kernels.dense.points import Points
from dkmeans.kernels.dense.screens import Frame, Span
from dkmeans.kernels.norms import Norm
from dkmeans.kernels.vector import Array, Variable, Vec, concatenate, feature_runs, full, index, loop, minimum, when

_CACHE_LINE = 64
# Of a wider row, only these first features are fetched ahead of time: more would push the tile out of the cache.
_MAX_PREFETCHED = 2048
# Short rows are fetched this many cache lines ahead.
_LINES_AHEAD = 32


def transpose_rows(points: Points, rows: Array, frame: Frame, norm: Norm, span: Span, out: Array, sizes: Array) -> None:
    """Emit the copy of a span of the first `TILE` of `rows` to `out`, a line a feature.

    `sizes` gets their reduced distances from the origin.
    """
    unit = frame.unit.to(frame.origin.kind)
    with loop(TILE, LANES) as lane:
        strip = [rows[lane + offset] for offset in range(LANES)]
        readers = [points.reader(strip[offset::4], frame.origin.kind) for offset in range(4)]
        size = Variable(full(LANES, 0, out.kind))
        for run in feature_runs(span.width, 4):
            features = run._replace(start=span.start + run.start)
            origin = concatenate([features.of(frame.origin)] * (LANES // 4))
            four = _transpose([((read(features) - origin) * unit).to(out.kind) for read in readers])
            for offset, feature in enumerate(four):
                out.store((run.start + offset) * TILE + lane, feature)
            size.value = norm.join(size.value, functools.reduce(norm.add, four, size.value.like(0)))
        sizes.store(lane, size.value)


def _transpose(four: list[Vec]) -> list[Vec]:
    """Transpose each 4 x 4 square of four vectors, by shuffles that stay within 128 bits."""

    def mix(pair: list[Vec], pattern: tuple[int, ...]) -> Vec:
        a, b = pair
        squares = range(0, a.lanes, 4)
        return a.shuffle(b, [low + lane % 4 + lane // 4 * a.lanes for low in squares for lane in pattern])

    for patterns in ((0, 4, 1, 5), (2, 6, 3, 7)), ((0, 1, 4, 5), (2, 3, 6, 7)):
        four = [mix(pair, pattern) for pattern in patterns for pair in (four[:2], four[2:])]
    return [four[0], four[2], four[1], four[3]]


def prefetch_stretch(points: Points, rows: Array) -> Vec:
    """If a tile's rows lie within a few cache lines, ask for as many lines further on. Says whether they do."""
    line = _CACHE_LINE // points.values.itemsize
    length = (rows[TILE - 1] - rows[0] + 1) * points.values.shape[1]
    close = length < 2 * TILE * line
    with when(close), loop(length + (line - 1), line) as at:
        points.values[rows[0]].prefetch(at + _LINES_AHEAD * line)
    return close


def prefetch_rows(points: Points, rows: Array, start: Vec, count: Vec) -> None:
    """Ask for some rows of a tile ahead of time, while the arithmetic leaves the memory idle."""
    line = _CACHE_LINE // points.values.itemsize
    with loop(minimum(count, index(TILE) - start)) as lane:
        row = points.values[rows[start + lane]]
        with loop(minimum(row.shape[0], _MAX_PREFETCHED) + (line - 1), line) as at:
            row.prefetch(at)
