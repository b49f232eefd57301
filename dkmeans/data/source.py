"""A source: an array of any origin, read a box at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from dkmeans.data.boxes import Box, Edges

MAX_CHUNK_BYTES = 4 << 30


class Source(ABC):
    """An array that is read in boxes. The values may come as masked arrays."""

    shape: tuple[int, ...]
    dtype: np.dtype
    lazy = True
    views = False  # whether a box of whole rows is a C-order view of the caller's memory
    counting_passes = 0  # passes over the data that it takes to learn `shape`

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def length(self, axis: int) -> int:
        """The length of one axis, without a counting pass if only others are unknown."""
        return self.shape[axis]

    def edges(self, axis: int) -> Edges | None:
        """Where `axis` can be cut without decoding a chunk twice; None for anywhere."""
        return None

    def graph(self) -> dict[Any, Any]:
        """The tasks that the boxes depend on."""
        return {}

    @abstractmethod
    def box(self, box: Box) -> Any:
        """The values in `box`, or a task that gives them."""


def check_chunk(shape: Sequence[int], dtype: np.dtype, place: object) -> None:
    """Refuse a chunk too large to be one task's share."""
    if (size := math.prod(shape) * dtype.itemsize) > MAX_CHUNK_BYTES:
        raise ValueError(
            f"One chunk of {place} has shape {tuple(shape)} and takes {size / 2**30:.1f} GiB in memory; the "
            f"limit is {MAX_CHUNK_BYTES >> 30} GiB. Store the data in smaller chunks."
        )
