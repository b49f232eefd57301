"""A color for each cluster, the same in every picture and map."""

import colorsys

import numpy as np

# The Tableau 20 colors: the strong ones first, and the grays last.
_FIRST = (
    "1f77b4 ff7f0e 2ca02c d62728 9467bd 17becf bcbd22 e377c2 8c564b 7f7f7f "
    "aec7e8 ffbb78 98df8a ff9896 c5b0d5 9edae5 dbdb8d f7b6d2 c49c94 c7c7c7"
)
# Steps of this fraction of a turn keep any number of hues spread out.
_GOLDEN = 0.6180339887


def palette(k: int) -> np.ndarray:
    """RGB from 0 to 1, for clusters 0 to k - 1. A cluster's color does not depend on k."""
    first = np.frombuffer(bytes.fromhex(_FIRST), np.uint8).reshape(-1, 3) / 255
    rest = [
        colorsys.hsv_to_rgb(n * _GOLDEN % 1, 0.45 + 0.2 * (n % 3), 0.9 - 0.2 * (n % 2)) for n in range(k - len(first))
    ]
    return np.vstack([first, *rest])[:k]
