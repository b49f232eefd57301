"""The norms, and kinds of data that are hard on rounded arithmetic."""

import numpy as np

from dkmeans.kernels.norms import L1, L2, LMax

NORMS = {"euclidean": L2(), "manhattan": L1(), "chebyshev": LMax()}
HAZARDS = {
    "plain": lambda X, rng: X,
    "ties": lambda X, rng: np.round(X / 4),
    "duplicates": lambda X, rng: X[rng.integers(min(len(X), 9), size=len(X))],
    "huge offset": lambda X, rng: X + 10.0 ** rng.integers(4, 13),
    "outliers": lambda X, rng: X * np.where(rng.random((len(X), 1)) < 0.03, 10.0 ** rng.integers(3, 30), 1),
    "mixed scales": lambda X, rng: X * 10.0 ** rng.integers(-8, 9, X.shape[1]),
    "tiny": lambda X, rng: X * 10.0 ** -rng.integers(20, 44),
    "far groups": lambda X, rng: X + 1e6 * rng.integers(2, size=(len(X), 1)),
}
