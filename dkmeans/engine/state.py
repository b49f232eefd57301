"""A block in memory, as a step sees it."""

import uuid
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dkmeans.data.block import Block
from dkmeans.kernels.dense.assign import nearest
from dkmeans.kernels.dense.assignment import Assignment, assignment_bytes, totals_once
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.dense.coasting import Coasted, Course, coast
from dkmeans.kernels.dense.exact import inverse_lengths
from dkmeans.kernels.dense.points import Points, as_points
from dkmeans.kernels.dense.totals import Totals

# Rounding there and back nearly always settles within two.
_ROUND_TRIPS = 8


@dataclass(frozen=True)
class Transform:
    """How rows become the points that are clustered: standardized, scaled to length one, both or neither."""

    mean: np.ndarray | None = None
    deviation: np.ndarray | None = None
    directions: bool = False
    token: int = field(default_factory=lambda: uuid.uuid4().int)

    def points(self, values: np.ndarray, weights: np.ndarray | None) -> Points:
        points = as_points(values, weights)
        if self.mean is not None and self.deviation is not None:
            points = points._replace(shift=np.array(self.mean), scale=1 / self.deviation)
        return points._replace(factors=inverse_lengths(points)) if self.directions else points

    def to_points(self, centers: np.ndarray) -> np.ndarray:
        return centers if self.deviation is None else (centers - self.mean) * (1 / self.deviation)

    def to_input(self, centers: np.ndarray) -> np.ndarray:
        # Dividing by the very factor that `to_points` multiplies by keeps the round trip from drifting.
        return centers if self.deviation is None else centers / (1 / self.deviation) + self.mean

    def storable(self, centers: np.ndarray) -> np.ndarray:
        """Centers as near as can be that survive the way to the input's units and back, and so break ties alike."""
        for _ in range(0 if self.deviation is None else _ROUND_TRIPS):
            before, centers = centers, self.to_points(self.to_input(centers))
            if np.array_equal(before, centers):
                break
        return centers


class BlockState:
    """A block, and as many of its assignments as fit in `allowance` bytes.

    An assignment records the centers it belongs to, so a stale, copied or lost one changes no result.
    """

    points: Points

    def __init__(self, block: Block, allowance: float = 0) -> None:
        self.block, self._allowance = block, allowance
        self._assignments: dict[Hashable, Assignment] = {}
        self._transform_token: int | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return BlockState, (self.block, self._allowance)

    def __sizeof__(self) -> int:
        """What Dask weighs when it decides to spill or move this block."""
        return self.block.values.nbytes + 8 * len(self.block.values)

    def through(self, transform: Transform) -> "BlockState":
        if transform.token != self._transform_token:
            self.points = transform.points(self.block.values, self.block.weights)
            if transform.directions and not self.points.factors.all():  # A row of zeros has no direction.
                self.block = self.block.select(self.points.factors != 0)
                return self.through(transform)
            self._transform_token, self._assignments = transform.token, {}
        return self

    def assign(self, run: Hashable, centers: Centers) -> Totals:
        """Total the clusters of `centers`, from where `run` left off if that is remembered."""
        assignment = self._assignments.pop(run, None)  # Taken out, so that no two tasks share it.
        if assignment is None or len(assignment.centers) != len(centers):
            shape = (self.points.size, *centers.values.shape)
            held = sum(kept.nbytes for kept in self._assignments.copy().values())
            if held + assignment_bytes(*shape) > self._allowance:
                return totals_once(self.points, centers)
            assignment = Assignment(*shape)
        totals = assignment.advance(self.points, centers)
        self._assignments[run] = assignment
        return totals

    def coast(self, run: Hashable, centers: np.ndarray, course: Course) -> Coasted:
        """Begin `run` with iterations on this block alone."""
        assignment = self._assignments[run] = Assignment(self.points.size, *centers.shape)
        return coast(assignment, self.points, centers, course)

    def labels(self, centers: Centers) -> np.ndarray:
        """Each row's nearest center. Not to be written to."""
        for assignment in self._assignments.copy().values():
            if np.array_equal(assignment.centers, centers.values):
                return assignment.labels
        return nearest(self.points, centers)

    def keep_only(self, runs: Any) -> None:
        for run in self._assignments.keys() - runs:
            self._assignments.pop(run, None)
