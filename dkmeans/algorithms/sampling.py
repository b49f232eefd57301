"""Priority sampling (Duffield, Lund and Thorup, 2007), in one pass.

A row's key is a uniform draw over its priority, and the sample is the rows with the lowest keys. So samples
of blocks merge into the sample of the whole, and the first rows of a sample are a sample too.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dkmeans.engine import BlockState, Rows, Transform, rows_of_sample
from dkmeans.kernels.dense.points import Points
from dkmeans.kernels.draws import uniform
from dkmeans.kernels.matrices import take_from
from dkmeans.kernels.protocol import Kernel

# A block sends only the rows that would be drawn if this share of the input were present, at weight one.
_LEAST_PRESENT = 0.1
# For a sample larger than this that would be too many, so a pass finds its keys first.
_LARGE_SAMPLE_BYTES = 64 << 20

_DRAW = np.dtype([("key", "f8"), ("weight", "f8"), ("importance", "f8")])


@dataclass(frozen=True)
class Sample:
    """Every row whose key is below `threshold`, by key."""

    values: np.ndarray
    draws: np.ndarray
    threshold: float
    transform: Transform

    def __len__(self) -> int:
        return len(self.values)

    @property
    def complete(self) -> bool:
        """Whether it holds every row that has a weight."""
        return self.threshold == math.inf

    @cached_property
    def weights(self) -> np.ndarray:
        """Each row's weight over its chance of being drawn, which makes sums over the sample unbiased."""
        return np.maximum(self.draws["weight"], 1 / (self.draws["importance"] * self.threshold))

    @cached_property
    def points(self) -> Points:
        return self.transform.points(self.values, self.weights)

    @cached_property
    def kernel(self) -> Kernel:
        return self.transform.kernel(self.values, self.weights)

    def head(self, size: int) -> Sample:
        if size >= len(self):
            return self
        return Sample(self.values[:size], self.draws[:size], self.draws["key"][size], self.transform)

    def rows(self, k: int, *, threaded: bool) -> Rows:
        return rows_of_sample(self.values, self.weights, self.transform, k, threaded=threaded)


@dataclass(frozen=True)
class Request:
    size: int
    seed: int
    threshold: float = math.inf
    importance: Callable[[BlockState], np.ndarray] | None = None  # a row's priority is this times its weight


@dataclass(frozen=True)
class Drawn:
    """A sample in pieces, which are joined only when there is much to drop."""

    size: int
    threshold: float
    pieces: list[tuple[np.ndarray, np.ndarray]]
    n_rows: int
    n_weighted: int

    def __add__(self, other: Drawn) -> Drawn:
        counts = self.n_rows + other.n_rows, self.n_weighted + other.n_weighted
        both = Drawn(self.size, min(self.threshold, other.threshold), self.pieces + other.pieces, *counts)
        return both.joined() if sum(len(draws) for _, draws in both.pieces) > 1.5 * self.size else both

    def joined(self) -> Drawn:
        """The same in one piece, by key, and no larger than asked for."""
        keys = np.concatenate([draws["key"] for _, draws in self.pieces])
        kept, threshold = _lowest(keys, self.size, self.threshold)
        values, draws = (take_from(parts, kept[keys[kept].argsort()]) for parts in zip(*self.pieces, strict=True))
        return replace(self, threshold=threshold, pieces=[(values, draws)])

    def sample(self, transform: Transform) -> Sample:
        drawn = self.joined()
        values, draws = drawn.pieces[0]
        return Sample(values, draws, math.inf if len(values) == self.n_weighted else drawn.threshold, transform)


def new_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))


def draw(rows: Rows, request: Request) -> tuple[Sample, int]:
    """The sample, and the number of rows present."""
    drawn = rows.map_reduce(draw_block, request)
    return drawn.sample(rows.transform), drawn.n_rows


def draw_by_weight(rows: Rows, size: int, seed: int) -> tuple[Sample, int]:
    """`size` rows without replacement, or all if there are no more, and the number of rows present."""
    if size < rows.size and size * rows.row_bytes > _LARGE_SAMPLE_BYTES:
        return draw(rows, Request(size, seed, rows.map_reduce(_draw_keys, Request(size, seed)).joined().threshold))
    sample, n_rows = draw(rows, Request(size, seed, threshold=size / (_LEAST_PRESENT * rows.size)))
    return (sample, n_rows) if len(sample) == size or sample.complete else draw(rows, Request(size, seed))


def draw_block(block: BlockState, request: Request) -> Drawn:
    """Step: the block's part of the sample. The caller's labels, if any, go along as the field "label"."""
    values, weights = block.block.values, block.block.weights
    keys, importance = keys_of(block, request)
    rows, threshold = _lowest(keys, request.size, request.threshold)
    labels = block.block.labels
    draws = np.empty(len(rows), _DRAW if labels is None else [*_DRAW.descr, ("label", labels.dtype)])
    if labels is not None:
        draws["label"] = labels[rows]
    columns = keys, weights, importance
    for name, column in zip(_DRAW.names or (), columns, strict=True):
        draws[name] = 1 if column is None else column[rows]
    drawn = block.kernel.take_stored(rows)
    n_weighted = len(values) if weights is None else np.count_nonzero(weights)
    return Drawn(request.size, threshold, [(drawn, draws)], len(values), int(n_weighted))


def _draw_keys(block: BlockState, request: Request) -> Drawn:
    """Step: the same draw without the rows' values."""
    keys = keys_of(block, request)[0]
    rows, threshold = _lowest(keys, request.size, request.threshold)
    draws = np.zeros(len(rows), _DRAW)
    draws["key"] = keys[rows]
    return Drawn(request.size, threshold, [(np.empty((len(rows), 0)), draws)], 0, 0)


def keys_of(block: BlockState, request: Request) -> tuple[np.ndarray, np.ndarray | None]:
    """Each row's key, and the importance that went into it."""
    keys = uniform(request.seed, block.block.positions())
    importance = request.importance(block) if request.importance else None
    with np.errstate(divide="ignore", over="ignore"):
        for factor in (block.block.weights, importance):
            if factor is not None:
                keys /= factor
    return keys, importance


def _lowest(keys: np.ndarray, size: int, threshold: float) -> tuple[np.ndarray, float]:
    """Which keys lie below the threshold, once that is lowered to let at most `size` through."""
    rows = np.flatnonzero(keys < threshold)
    if len(rows) > size:
        below = keys[rows]
        threshold = np.partition(below, size)[size]
        rows = rows[below < threshold]
    return rows, threshold
