"""Random draws that depend on the seed and the row's position, and on nothing else."""

import numpy as np

from dkmeans.kernels.jit import jit


@jit
def uniform(seed: int, positions: np.ndarray) -> np.ndarray:
    """A number in (0, 1) for each position: the SplitMix64 stream of `seed`, read at that position."""
    out = np.empty(len(positions))
    for i in range(len(positions)):
        z = np.uint64(seed) + np.uint64(positions[i]) * np.uint64(0x9E3779B97F4A7C15)
        z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        out[i] = (np.int64((z ^ z >> np.uint64(31)) >> np.uint64(12)) + 0.5) * 2.0**-52
    return out
