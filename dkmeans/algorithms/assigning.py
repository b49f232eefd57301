"""The pass at the heart of every iteration: label the rows, and total the clusters.

Each shard adds its blocks into one accumulator. Once all blocks remember their labels, they add only the rows
that change cluster, and the caller brings the last pass's totals up to date.
"""

import os
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dkmeans.engine import BlockState, Rows
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.iteration import can_follow, follow_centers, inexact_clusters, new_accumulator
from dkmeans.kernels.norms import L2
from dkmeans.kernels.totals import RunningTotals, Totals, new_running_totals


@dataclass(frozen=True)
class RememberedPass:
    """A pass whose labels all the blocks still hold, so that the next can go on from it."""

    stamp: bytes
    centers: np.ndarray
    totals: Totals
    peaks: np.ndarray  # the largest terms in each tally since it was counted afresh, which reveal cancellation


@dataclass(frozen=True)
class TotalsRequest:
    centers: Centers
    has_gaps: bool
    stamp: bytes  # of this pass
    since: bytes | None = None  # asks for the changes since the pass of this stamp
    wanted: np.ndarray | None = None  # or else for the totals of these clusters; None for all


@dataclass
class TotalsAnswer:
    totals: Totals
    remembered: bool  # whether every block now holds this pass's labels; if not, a sum of changes is incomplete

    def __add__(self, other: TotalsAnswer) -> TotalsAnswer:
        return TotalsAnswer(self.totals + other.totals, self.remembered and other.remembered)

    def __iadd__(self, other: TotalsAnswer) -> Self:
        self.totals += other.totals
        self.remembered &= other.remembered
        return self


def new_stamp() -> bytes:
    return os.urandom(8)


def total_clusters(
    rows: Rows, centers: Mapping[Hashable, Centers], earlier: Mapping[Hashable, RememberedPass | None]
) -> dict[Hashable, tuple[Totals, RememberedPass | None]]:
    """The totals of each run's centers, from one read of the rows, and what to give as `earlier` the next time."""
    requests = {}
    for run, each in centers.items():
        last = earlier.get(run)
        requests[run] = TotalsRequest(each, rows.transform.has_gaps, new_stamp(), last.stamp if last else None)
    answers = rows.reduce_shards(assign, requests)
    peaks = {run: np.zeros_like(answer.totals.tallies) for run, answer in answers.items()}
    inexact = {run: np.zeros(len(each), bool) for run, each in centers.items()}
    for run, answer in answers.items():
        if (last := earlier.get(run)) and answer.remembered:
            peaks[run] = _add_last_totals(answer.totals, last, centers[run])
            inexact[run] = inexact_clusters(last.centers, answer.totals, peaks[run])
        elif last:  # A block has lost its labels, so the changes are no use.
            inexact[run][:] = True
    if any(clusters.any() for clusters in inexact.values()):
        _recount(rows, requests, inexact, answers)
    found = {}
    for run, answer in answers.items():
        peaks[run][inexact[run]] = 0
        remembered = RememberedPass(requests[run].stamp, centers[run].values, answer.totals, peaks[run])
        found[run] = answer.totals, remembered if answer.remembered else None
    return found


def _recount(
    rows: Rows,
    requests: Mapping[Hashable, TotalsRequest],
    wanted: Mapping[Hashable, np.ndarray],
    answers: Mapping[Hashable, TotalsAnswer],
) -> None:
    """Count the `wanted` clusters of each run afresh, into its answer. The blocks are in memory, so it is no read."""
    again = {run: replace(request, since=None, wanted=wanted[run]) for run, request in requests.items()}
    for run, fresh in rows.reduce_shards(assign, again, counted=False).items():
        np.copyto(answers[run].totals.sums, fresh.totals.sums, where=wanted[run][:, None])
        np.copyto(answers[run].totals.tallies, fresh.totals.tallies, where=wanted[run][:, None])
        answers[run].remembered = fresh.remembered


def _add_last_totals(changes: Totals, last: RememberedPass, centers: Centers) -> np.ndarray:
    """Turn `changes` into totals, in place, and return their peaks."""
    moved, peaks = Totals(last.totals.sums, last.totals.tallies.copy()), last.peaks.copy()
    follow_centers(last.centers, centers.values, moved, peaks)
    # Only squares can follow a moving center. Under other norms the blocks have summed the costs afresh.
    moved.costs[:] = moved.squares if isinstance(centers.norm, L2) else 0
    changes += moved
    return peaks


def assign(blocks: Iterable[BlockState], requests: Mapping[Hashable, TotalsRequest]) -> dict[Hashable, TotalsAnswer]:
    """Shard step: answer the request of every run, on one read of each block."""
    running = {run: new_accumulator(request.centers.values, request.has_gaps) for run, request in requests.items()}
    remembered = {run: can_follow(request.centers.values) for run, request in requests.items()}
    for block in blocks:
        block.keep_only(requests)
        for run, request in requests.items():
            remembered[run] &= _add_block(block, run, request, running[run])
        del block  # A streamed block is freed before the next is read.
    return {run: TotalsAnswer(_finish(running[run], each.centers), remembered[run]) for run, each in requests.items()}


def block_totals(block: BlockState, centers: Centers, labels: np.ndarray) -> Totals:
    """The totals of one block under any labels."""
    running = new_running_totals(*centers.values.shape)
    block.kernel.accumulate(centers, labels, np.ones(len(centers), bool), running)
    _add_costs(block, centers, labels, running)
    return _finish(running, centers)


def _add_block(block: BlockState, run: Hashable, request: TotalsRequest, running: RunningTotals) -> bool:
    """Add the block's rows, or their changes, to `running`. Returns whether the block remembers the new labels."""
    centers, stamp, wanted = request.centers, request.stamp, request.wanted
    if request.since is not None:
        if (labels := block.reassign(run, centers, stamp, request.since, running)) is None:
            return False
        _add_costs(block, centers, labels, running)
    elif wanted is None or wanted.any():
        labels = block.assign(run, centers, stamp)
        block.kernel.accumulate(centers, labels, np.ones(len(centers), bool) if wanted is None else wanted, running)
        _add_costs(block, centers, labels, running)
    return block.holds(run, stamp)


def _add_costs(block: BlockState, centers: Centers, labels: np.ndarray, running: RunningTotals) -> None:
    if not isinstance(centers.norm, L2):
        costs = block.kernel.weighted(block.kernel.reduced_distances(centers, labels))
        Totals(*running).costs[:] += np.bincount(labels, costs, len(centers))


def _finish(running: RunningTotals, centers: Centers) -> Totals:
    totals = running.totals(centers.values.shape[1])
    if isinstance(centers.norm, L2):
        totals.costs[:] = totals.squares
    return totals
