"""Plain float64 NumPy and SciPy, for the tests to compare with."""

import numpy as np
from scipy.spatial.distance import cdist

SCIPY_NAMES = {"euclidean": "sqeuclidean", "manhattan": "cityblock", "chebyshev": "chebyshev", "cosine": "cosine"}


def costs(X, centers, metric="euclidean"):
    return cdist(np.asarray(X, np.float64), centers, SCIPY_NAMES[metric])


def lloyd(X, centers, metric="euclidean", weights=None, max_iter=300):
    """Every state, as (cost, centers, labels), until no label changes."""
    X, centers = np.asarray(X, np.float64), np.asarray(centers, np.float64)
    weights = np.ones(len(X), int) if weights is None else weights
    if metric == "cosine":
        X, centers = unit(X), unit(centers)
    states = []
    for _ in range(max_iter + 1):
        distances = costs(X, centers, metric)
        labels = distances.argmin(axis=1)
        states.append((distances.min(axis=1) @ weights, centers, labels))
        if len(states) > 1 and (labels == states[-2][2]).all():
            break
        centers = np.array([center(X[labels == j], weights[labels == j], metric) for j in range(len(centers))])
    return states


def center(rows, weights, metric):
    if metric == "manhattan":
        return np.median(np.repeat(rows, weights, axis=0), axis=0)
    mean = np.average(rows, axis=0, weights=weights)
    return unit(mean) if metric == "cosine" else mean


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def blobs(n, d, k, spread=1.0, seed=0):
    rng = np.random.default_rng(seed)
    return rng.uniform(-10, 10, (k, d))[rng.integers(k, size=n)] + spread * rng.normal(size=(n, d))
