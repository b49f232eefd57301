"""The order in which clusters are numbered, which must not depend on the chunking."""

import functools

import numpy as np


def largest_first(centers: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The order of the clusters by size, and of equal ones by center."""
    order = np.lexsort((_coarse(centers[:, 0]), -sizes))
    # Sorting by every feature is slow, so only the clusters that the first leaves tied are.
    same = (np.diff(sizes[order]) == 0) & (np.diff(_coarse(centers[order, 0])) == 0)
    if len(places := np.flatnonzero(np.append(same, False) | np.append(False, same))):
        by_center = functools.cmp_to_key(_compare)
        order[places] = sorted(np.sort(order[places]), key=lambda label: (-sizes[label], by_center(centers[label])))
    return order


def _compare(a: np.ndarray, b: np.ndarray) -> int:
    """-1, 0 or 1, by the first feature in which two centers differ clearly, or else at all."""
    a, b = a[differ := a != b], b[differ]
    signs = np.sign(np.concatenate([_coarse(a) - _coarse(b), a - b]))
    return int(signs[(signs != 0).argmax()]) if len(signs) else 0


def _coarse(values: np.ndarray) -> np.ndarray:
    """The last bits of a center depend on the chunking, and must not decide."""
    mantissas, exponents = np.frexp(values)
    return np.ldexp(mantissas.astype(np.float32).astype(np.float64), exponents)
