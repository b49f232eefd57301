"""Seeded mixtures with a known number of groups, and single clouds, for judging the choice of k."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import pdist

FEATURES = (1, 2, 2, 3, 5, 8, 16, 40, 100)
ROWS = (150, 300, 1000, 3000, 20_000)
MOST_VALUES = 8_000_000

Draw = Callable[[np.random.Generator, np.ndarray, int], np.ndarray]  # rows, given each one's group and d


@dataclass(frozen=True)
class Case:
    rows: np.ndarray
    groups: np.ndarray
    standardize: bool

    @property
    def k(self) -> int:
        return int(self.groups.max()) + 1


def draw(kind: str, seed: int, n_rows: int | None = None) -> Case:
    """A case of one of the `MIXTURES` or `CLOUDS`. The seed also chooses its shape and its number of groups."""
    rng = np.random.default_rng([zlib.crc32(kind.encode()), seed])
    d, n = int(rng.choice(FEATURES)), n_rows or int(rng.choice(ROWS))
    n = min(n, MOST_VALUES // d)
    if kind in CLOUDS:
        rows = CLOUDS[kind](rng, (n, d)) * rng.uniform(1, rng.choice([1, 4]), d)
        return Case(rows, np.zeros(n, int), standardize=bool(rng.integers(2)))
    k = int(rng.integers(4 if kind == "nested" else 2, 9))
    shares = np.geomspace(1, min(30, n / 15 / k), k) if kind in ("unequal sizes", "mixed") else rng.uniform(1, 2, k)
    groups = rng.choice(k, n, p=shares / shares.sum())
    return Case(MIXTURES[kind](rng, groups, d), groups, standardize=kind in ("segments", "counts", "mixed"))


def _means(rng: np.random.Generator, k: int, d: int, least: float = 4.5, most: float = 10) -> np.ndarray:
    """Random means, of which the nearest two are between `least` and `most` apart."""
    means = max((rng.uniform(-1, 1, (k, d)) for _ in range(20)), key=lambda each: pdist(each).min())
    return means * rng.uniform(least, most) / pdist(means).min()


def _round(rng: np.random.Generator, groups: np.ndarray, d: int) -> np.ndarray:
    return _means(rng, groups.max() + 1, d)[groups] + rng.normal(size=(len(groups), d))


def _skewed(rng: np.random.Generator, groups: np.ndarray, d: int) -> np.ndarray:
    noise = rng.lognormal(0, rng.uniform(0.4, 0.8), (len(groups), d))
    return _means(rng, groups.max() + 1, d)[groups] + noise / noise.std()


def _elongated(rng: np.random.Generator, groups: np.ndarray, d: int) -> np.ndarray:
    k = groups.max() + 1
    axes = rng.normal(size=(k, d))
    axes *= rng.uniform(2, 6, (k, 1)) / np.linalg.norm(axes, axis=1, keepdims=True)
    along = rng.normal(size=(len(groups), 1)) * axes[groups]
    return _means(rng, k, d, 12, 25)[groups] + along + rng.normal(size=(len(groups), d))


def _unequal_spreads(rng: np.random.Generator, groups: np.ndarray, d: int) -> np.ndarray:
    spreads = rng.permutation(np.geomspace(0.2, 1, groups.max() + 1))
    return _means(rng, len(spreads), d)[groups] + rng.normal(size=(len(groups), d)) * spreads[groups, None]


def _heavy_tailed(rng: np.random.Generator, groups: np.ndarray, d: int) -> np.ndarray:
    return _means(rng, groups.max() + 1, d, 7, 16)[groups] + rng.standard_t(rng.integers(3, 6), (len(groups), d))


def _segments(rng: np.random.Generator, groups: np.ndarray, d: int) -> np.ndarray:
    """Amounts, whose spread grows with their size."""
    return np.exp(rng.uniform(0.08, 0.2) * _round(rng, groups, d)) * 10 ** rng.uniform(0, 4, d)


def _counts(rng: np.random.Generator, groups: np.ndarray, d: int) -> np.ndarray:
    roots = _means(rng, groups.max() + 1, d) / 2  # The root of a count has a deviation of a half.
    return rng.poisson((roots - roots.min(axis=0) + 1)[groups] ** 2).astype(float)


def _ordinal(rng: np.random.Generator, groups: np.ndarray, d: int) -> np.ndarray:
    """Half of the columns are ratings of a few levels."""
    rows = _round(rng, groups, d)
    rows[:, ::2] = (rows[:, ::2] / 1.5).round() * 1.5
    return rows


def _nested(rng: np.random.Generator, groups: np.ndarray, d: int) -> np.ndarray:
    """Pairs of groups, far from the other pairs."""
    pairs = _means(rng, groups.max() // 2 + 1, d, 25, 50)
    within = np.concatenate([_means(rng, 2, d, 6, 9) for _ in pairs])
    within -= within.reshape(-1, 2, d).mean(axis=1).repeat(2, axis=0)
    return pairs[groups // 2] + within[groups] + rng.normal(size=(len(groups), d))


def _boxes(rng: np.random.Generator, groups: np.ndarray, d: int) -> np.ndarray:
    return _means(rng, groups.max() + 1, d)[groups] + rng.uniform(-1.7, 1.7, (len(groups), d))


def _mixed(rng: np.random.Generator, groups: np.ndarray, d: int) -> np.ndarray:
    """A table of unequal groups: skewed and heavy-tailed columns, and a rating that has nothing to do with them."""
    measured = [make(rng, groups, -(-d // 2)) for make in (_skewed, _heavy_tailed)]
    return np.column_stack([*measured, rng.integers(1, 6, len(groups))])


MIXTURES: dict[str, Draw] = {
    "round": _round,
    "skewed": _skewed,
    "elongated": _elongated,
    "unequal sizes": _round,
    "unequal spreads": _unequal_spreads,
    "heavy-tailed": _heavy_tailed,
    "ordinal": _ordinal,
    "nested": _nested,
    "segments": _segments,
    "counts": _counts,
    "boxes": _boxes,
    "mixed": _mixed,
}
CLOUDS: dict[str, Callable[[np.random.Generator, tuple[int, int]], np.ndarray]] = {
    "uniform cloud": lambda rng, shape: rng.random(shape),
    "Gaussian cloud": lambda rng, shape: rng.normal(size=shape),
    "lognormal cloud": lambda rng, shape: rng.lognormal(size=shape),
    "heavy-tailed cloud": lambda rng, shape: rng.standard_t(3, shape),
    "exponential cloud": lambda rng, shape: rng.exponential(size=shape),
    "cloud of counts": lambda rng, shape: rng.poisson(6, shape).astype(float),
}
# The rule's constants were set on the other kinds, at seeds below `FIRST_SEED`.
HELD_OUT = ("segments", "counts", "boxes", "mixed", "exponential cloud", "cloud of counts")
FIRST_SEED = 1000
