"""The spectral cut of a small dense graph."""

from dataclasses import dataclass

import numpy as np

# Eigenvalues below this are rounding.
_ZERO = 1e-10


@dataclass(frozen=True)
class Cut:
    labels: np.ndarray
    clarity: float  # how much more the next cut would cost than this one


def cut(affinity: np.ndarray, k: int) -> Cut:
    """A normalized cut into k parts (Shi and Malik, 2000)."""
    if k == 1 or len(affinity) <= k:
        return Cut(np.arange(len(affinity)) % k, 0.0)
    affinity = affinity / (affinity.max() or 1) + 1e-14
    scale = affinity.sum(axis=1) ** -0.5
    values, vectors = np.linalg.eigh(np.eye(len(scale)) - scale[:, None] * affinity * scale)
    return Cut(_parts(vectors[:, :k]), float(values[k] / max(values[k - 1], _ZERO)))


def _parts(embedding: np.ndarray) -> np.ndarray:
    """Give each node to the nearest in angle of k nodes that span the embedding (Damle et al., 2019)."""
    rest, pivots = embedding.copy(), []
    for _ in range(embedding.shape[1]):
        pivots.append(np.linalg.norm(rest, axis=1).argmax())
        axis = rest[pivots[-1]] / np.linalg.norm(rest[pivots[-1]])
        rest -= np.outer(rest @ axis, axis)
    left, _, right = np.linalg.svd(embedding[pivots].T)
    return np.abs(embedding @ left @ right).argmax(axis=1)
