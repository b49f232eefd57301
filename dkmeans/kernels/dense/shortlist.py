"""The nearest centers found so far for each row of a tile, measured in float64."""

import math
from typing import NamedTuple

import numpy as np

from dkmeans.kernels.cpu import TILE
from dkmeans.kernels.jit import jit_part


class Shortlists(NamedTuple):
    """One line a row of the tile: nearest first, and the lowest index first on a tie."""

    labels: np.ndarray  # -1 in a place that is still empty
    reduced: np.ndarray


def new_shortlists(length: int) -> Shortlists:
    return Shortlists(np.empty((TILE, length), np.int32), np.empty((TILE, length)))


@jit_part
def clear(lists: Shortlists, lane: int) -> None:
    for place in range(lists.labels.shape[1]):
        lists.labels[lane, place], lists.reduced[lane, place] = -1, math.inf


@jit_part
def offer(lists: Shortlists, lane: int, label: int, distance: float) -> float:
    """Enter a center, if it is near enough and not there yet. Returns the reduced distance in the last place."""
    labels, reduced = lists
    place = length = labels.shape[1]
    while place and (
        distance < reduced[lane, place - 1]
        or (distance == reduced[lane, place - 1] and label < labels[lane, place - 1])
    ):
        place -= 1
    if place < length and not (place and labels[lane, place - 1] == label):
        for later in range(length - 1, place, -1):
            labels[lane, later], reduced[lane, later] = labels[lane, later - 1], reduced[lane, later - 1]
        labels[lane, place], reduced[lane, place] = label, distance
    return reduced[lane, length - 1]
