"""The byte dot product is exact, whichever instruction computes it."""

import numba
import numpy as np
import pytest

from dkmeans.kernels import bytedot
from dkmeans.kernels.cpu import TILE
from dkmeans.kernels.vector import emitted

ROWS = {
    "normal": lambda rng, d: rng.normal(size=(TILE, d)),
    "all at the peak": lambda rng, d: np.ones((TILE, d)) * rng.choice([-1, 1], (TILE, 1)),
    "one pair at the peak": lambda rng, d: (np.arange(d) < 2) * rng.choice([-1.0, 1], (TILE, 1)),
    "half of each word": lambda rng, d: (
        (np.arange(d) % 4 < 2) * rng.choice([-1, 1], (TILE, 1)) * rng.uniform(0.9, 1, d)
    ),
    "squares underflow": lambda rng, d: np.full((TILE, d), 1e-24),
}


@emitted()
def round_tile(tile, words, out):
    for line, value in enumerate(bytedot.round_tile(tile, words)):
        out[line].store(0, value)


@emitted()
def dots(tile, center, words, out):
    out.store(0, bytedot.dots(tile, [center], words)[0])


@numba.njit
def each_with_each(tile, words, centers, notes, products):
    round_tile(tile, words, notes)
    for j in range(TILE):
        bytedot.store_center(tile.view(np.int32)[:words, j], centers[j])
        dots(tile, centers[j], words, products[j])


@pytest.mark.parametrize("kind", ROWS)
@pytest.mark.parametrize("d", [4, 64, 68, 384, bytedot.MAX_FEATURES])
def test_no_sum_saturates_or_overflows(kind, d):
    X = ROWS[kind](np.random.default_rng(0), d).astype("f4")
    centers, products = np.empty((TILE, bytedot.center_width(d)), "i4"), np.empty((TILE, TILE), "i4")
    steps, residuals = notes = np.empty((2, TILE), "f4")
    each_with_each(X.T.copy(), d // 4, centers, notes, products)
    rounded = centers.view("i1")[:, :d].astype("i8")
    np.testing.assert_array_equal(products, rounded @ rounded.T)
    lost = X - rounded * steps[:, None]
    assert (abs(lost) <= 0.501 * steps[:, None]).all()
    np.testing.assert_allclose(residuals, np.linalg.norm(lost, axis=1), rtol=1e-2, atol=1e-4)
