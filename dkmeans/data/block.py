"""A block: the rows that one task works on, and where they lie in the input."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pyarrow as pa

NO_LABEL = -1  # of a row that is left out


@dataclass(frozen=True)
class Region:
    """A box in the label map, which is the input less its feature axis."""

    start: tuple[int, ...]
    shape: tuple[int, ...]
    map_shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(slice(low, low + length) for low, length in zip(self.start, self.shape, strict=True))

    def positions(self) -> np.ndarray:
        """Each cell's index in the flattened map: its identity under any chunking."""
        first, *others = self.slices
        positions = np.arange(first.start, first.stop)
        for axis, length in zip(others, self.map_shape[1:], strict=True):
            positions = positions[..., None] * length + np.arange(axis.start, axis.stop)
        return positions.ravel()


@dataclass(frozen=True)
class Block:
    """The rows of a region, less the missing ones."""

    values: np.ndarray  # (rows, features), C order, native byte order, in the input's own dtype
    region: Region
    present: np.ndarray | None = None  # flat, one bool a cell of the region; None if no row is missing
    weights: np.ndarray | None = None  # float64, finite and not negative
    labels: np.ndarray | None = None  # the caller's own labels, for scoring
    columns: "pa.Table | None" = None  # the kept columns of a table, for every cell of the region
    parts: tuple[tuple[str, int, tuple[int, ...]], ...] = ()  # of several inputs: name, first position and shape

    def positions(self) -> np.ndarray:
        """Each row's index in the flattened label map."""
        positions = self.region.positions()
        return positions if self.present is None else positions[self.present]

    def select(self, keep: np.ndarray) -> "Block":
        """This block with only the rows marked in `keep`; the others count as missing."""
        present = np.ones(self.region.size, bool) if self.present is None else self.present.copy()
        present[present.copy()] = keep
        weights, labels = (None if column is None else column[keep] for column in (self.weights, self.labels))
        return replace(self, values=self.values[keep], present=present, weights=weights, labels=labels)

    def scatter(self, results: np.ndarray, fill: float) -> np.ndarray:
        """Lay one result a row out in the region's shape, with `fill` for the missing rows."""
        if self.present is not None:
            cells = np.full((self.region.size, *results.shape[1:]), fill, results.dtype)
            cells[self.present] = results
            results = cells
        return results.reshape(self.region.shape + results.shape[1:])

    def locate(self, row: int) -> str:
        """Where `row` lies in the input, in words."""
        position = self.positions()[row]
        begun = [part for part in self.parts if part[1] <= position]
        name, first, shape = begun[-1] if begun else ("", 0, self.region.map_shape)
        index = tuple(map(int, np.unravel_index(position - first, shape)))
        return (f"row {index[0]}" if len(index) == 1 else f"position {index}") + (name and f" of {name}")
