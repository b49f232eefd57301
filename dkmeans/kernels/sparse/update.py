"""Lloyd's update for sparse centers: the functions of `kernels.update`, in time that follows the stored values."""

import numpy as np
from scipy.sparse import csr_array

from dkmeans.kernels.matrices import divide_rows, squared_lengths, stack
from dkmeans.kernels.totals import SQUARES, WEIGHT
from dkmeans.kernels.update import ON_CENTER, ROUNDING


def means(centers: csr_array, sums: csr_array, tallies: np.ndarray) -> csr_array:
    """Each cluster's mean. An empty cluster keeps its center, as does one whose rows all lie on it."""
    weights = tallies[:, WEIGHT]
    moved: csr_array = divide_rows(sums, np.where(weights > 0, weights, 1))
    stays = (weights <= 0) | (tallies[:, SQUARES] <= weights * squared_lengths(centers) * ON_CENTER**2)
    return stack([moved, centers])[np.arange(len(centers)) + len(centers) * stays] if stays.any() else moved


def movement(old: csr_array, new: csr_array, tallies: np.ndarray) -> tuple[float, float, bool]:
    shifts = squared_lengths(new - old)
    return shifts.sum(), (shifts * tallies[:, WEIGHT]).sum(), (shifts > ROUNDING**2 * squared_lengths(new)).any()


def mean_variance(centers: csr_array, sums: csr_array, tallies: np.ndarray) -> float:
    weights = tallies[:, WEIGHT]
    about_zero = tallies[:, SQUARES].sum() + 2 * (centers * sums).sum() - (weights * squared_lengths(centers)).sum()
    squares = about_zero - np.square(sums.sum(axis=0)).sum() / weights.sum()
    return max(squares, 0.0) / (weights.sum() * centers.shape[1])
