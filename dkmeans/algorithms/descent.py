"""Lloyd's loop on a sample, for callers that want only the finished runs.

Rows in one block need no sum over blocks, so a run can *coast*: iterate in compiled code, without a return to Python,
until it stops or a cluster is empty. The usual loop then finishes it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from dkmeans.algorithms.assigning import RememberedPass, new_stamp
from dkmeans.algorithms.clustering import Clustering
from dkmeans.algorithms.lloyd import Rules, Run, Stage, last, lloyd
from dkmeans.engine import BlockState, Rows


def descend(rows: Rows, starts: Sequence[np.ndarray], rules: Rules) -> list[Run]:
    """The finished run from each start."""
    runs = [Run(centers) for centers in starts]
    if rules.metric.least_squares and rows.n_blocks == 1:
        runs = rows.reduce_shards(_coast, (runs, rules, rows.transform.offset), counted=False)
        rows.progress.count(max(run.iterations for run in runs))
    return last(lloyd(rows, runs, rules))


def converge(rows: Rows, centers: np.ndarray, rules: Rules) -> Clustering:
    """Where one run from `centers` ends."""
    return descend(rows, [centers], rules)[0].result


def _coast(blocks: Iterable[BlockState], shared: tuple[list[Run], Rules, float]) -> list[Run]:
    (block,), (runs, rules, offset) = blocks, shared
    return [_coast_run(block, run, rules, offset) for run in runs]


def _coast_run(block: BlockState, run: Run, rules: Rules, offset: float) -> Run:
    end = block.kernel.coast(run.centers, rules.stopping, rules.metric.bias, offset)
    if end is None:
        return run
    last_pass = RememberedPass(new_stamp(), end.assignment.centers, end.totals, end.peaks)
    block.remember(run.key, last_pass.stamp, end.assignment)
    return replace(
        run,
        centers=end.centers,
        iterations=len(end.costs),
        history=tuple(end.costs[1:].tolist()),
        stage=Stage.FINAL_PASS if end.converged or len(end.costs) == rules.max_iter else Stage.ITERATING,
        converged=end.converged,
        variance=end.variance,
        remembered=last_pass,
    )
