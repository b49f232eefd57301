"""A block in memory, as a step sees it."""

from collections.abc import Hashable, Iterable
from typing import Self

import numpy as np

from dkmeans.data.block import Block
from dkmeans.engine.transform import Transform
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.dense.kernel import DenseKernel
from dkmeans.kernels.dense.points import Points
from dkmeans.kernels.matrices import are_equal
from dkmeans.kernels.protocol import ASSIGNMENT_BYTES_A_ROW, Assignment, Kernel
from dkmeans.kernels.totals import RunningTotals


class BlockState:
    """A block, the kernel that works on it, and its labels in up to `max_runs` runs.

    Labels carry the stamp of the pass that made them, so stale or lost ones are noticed and change no result.
    """

    kernel: Kernel

    def __init__(self, block: Block, max_runs: float = 0) -> None:
        self.block, self._max_runs = block, max_runs
        self.n_read = len(block.values)  # A transform may leave some of these rows out.
        self._runs: dict[Hashable, tuple[bytes, Assignment]] = {}
        self._transform_token: int | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return BlockState, (self.block, self._max_runs)

    def __sizeof__(self) -> int:
        """What Dask weighs when it decides to spill."""
        return self.block.values.nbytes + ASSIGNMENT_BYTES_A_ROW * len(self.block.values)

    @property
    def points(self) -> Points:
        """The rows, for a step that only dense rows can take."""
        assert isinstance(self.kernel, DenseKernel)
        return self.kernel.points

    def through(self, transform: Transform) -> Self:
        """Set `kernel` to read the rows under `transform`. A new transform makes the block forget its labels."""
        if transform.token != self._transform_token:
            self.kernel = transform.kernel(self.block.values, self.block.weights)
            if transform.directions and not (directed := self.kernel.has_direction()).all():
                self.block = self.block.select(directed)
                return self.through(transform)
            self._transform_token, self._runs = transform.token, {}
        return self

    def holds(self, run: Hashable, stamp: bytes) -> bool:
        """Whether it remembers the labels of that pass of `run`."""
        return self._runs.get(run, (None,))[0] == stamp

    def assign(self, run: Hashable, centers: Centers, stamp: bytes) -> np.ndarray:
        """Label the rows, going on from the last pass of `run` if that is remembered. Not to be written to."""
        last, assignment = self._runs.pop(run, (None, None))  # Taken out, so that no two tasks share it.
        if assignment is None or len(assignment.centers) != len(centers):
            if len(self._runs) >= self._max_runs:
                return self.kernel.nearest(centers)
            assignment = self.kernel.assignment()
        if last != stamp:
            assignment.advance(centers)
        self.remember(run, stamp, assignment)
        return assignment.labels

    def reassign(
        self, run: Hashable, centers: Centers, stamp: bytes, since: bytes, changes: RunningTotals
    ) -> np.ndarray | None:
        """Like `assign`, and add to `changes` the rows that have changed cluster since the pass stamped `since`.

        Returns None if the labels of that pass are not remembered.
        """
        last, assignment = self._runs.pop(run, (None, None))
        if last is None or assignment is None:
            return None
        if last == since:
            assignment.advance(centers, changes)
        self.remember(run, stamp if last == since else last, assignment)
        return assignment.labels if last == since else None

    def remember(self, run: Hashable, stamp: bytes, assignment: Assignment) -> None:
        self._runs[run] = stamp, assignment

    def labels(self, centers: Centers) -> np.ndarray:
        """Each row's nearest center, from any run that has just measured these centers. Not to be written to."""
        for _, assignment in self._runs.copy().values():
            if are_equal(assignment.centers, centers.values):
                return assignment.labels
        return self.kernel.nearest(centers)

    def keep_only(self, runs: Iterable[Hashable]) -> None:
        """Forget the labels of all other runs."""
        for run in self._runs.keys() - runs:
            self._runs.pop(run, None)
