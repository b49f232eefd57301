"""From an input to rows: choose where they run, cut them into blocks, and keep what fits."""

import functools
import itertools
import math
from typing import Any

from dkmeans.data import Data
from dkmeans.engine import plan
from dkmeans.engine.graphs import GraphRows, Scheduler
from dkmeans.engine.local import LocalRows, Slot
from dkmeans.engine.rows import Rows
from dkmeans.engine.state import Transform
from dkmeans.retries import despite_deaths

# An input this small is fetched once and run here: a scheduler's round would take longer than its pass.
_INLINE_BYTES = 8 << 20
# For one this small, asking the system about its memory would take longer than the work.
_TINY_BYTES = 256 << 10


def open_rows(
    data: Data,
    k: int,
    *,
    transform: Transform,
    weights: Any = None,
    labels: Any = None,
    memory_limit: int | str = "auto",
    passes: bool = True,
    output_bytes: int = 0,
) -> Rows:
    """The rows of `data`, planned for `k` centers in all.

    With `passes`, blocks are kept from one pass to the next. Without, nothing is read until it is needed,
    and `map` is lazy for lazy data.
    """
    row_bytes = data.n_features * data.dtype.itemsize + 8 * (weights is not None) + 8 * (labels is not None)
    job = plan.Job(math.prod(data.shape), data.n_features, k, row_bytes + 8 * transform.directions, output_bytes)
    nbytes = job.n_rows * (row_bytes + output_bytes)
    scheduler = Scheduler() if data.lazy else None
    client = scheduler.client if scheduler else None
    if scheduler:
        scheduler.workers()  # An unfit one is named before any work.
    tiny = nbytes < _TINY_BYTES and memory_limit == "auto" and job.worthwhile_tasks == 1
    machine = plan.Machine(1 << 30, 1) if tiny else plan.survey(memory_limit, client)
    max_rows = plan.block_rows(job, machine, keep=passes, copied=not (data.lazy or data.views))
    partition = data.partition(max_rows, weights=weights, labels=labels)
    sizes = [region.size for region in partition.regions]
    views = data.views and not transform.directions  # Leaving out rows of zeros takes a copy.
    threads = plan.threads_within_memory(sizes, job, machine)
    shape = data.n_features, data.dtype.itemsize, transform

    def allot(machine: plan.Machine) -> list[float]:
        return plan.allowances(sizes, job, machine, views=views) if passes else []

    reads: list[Any] = partition.tasks
    if scheduler or partition.graph:
        scheduler = scheduler or Scheduler()
        scheduler.limit_threads(threads)
        if nbytes > _INLINE_BYTES or len(allot(machine)) < len(sizes):
            return GraphRows(partition, *shape, scheduler, lambda: allot(plan.survey(memory_limit, client)))
        blocks = despite_deaths(functools.partial(scheduler.run, partition.tasks, partition.graph))
        reads = [functools.partial(blocks.__getitem__, number) for number in range(len(blocks))]
        threads = min(plan.local_threads(), job.worthwhile_tasks)
    slots = itertools.starmap(Slot, itertools.zip_longest(partition.regions, reads, allot(machine)))
    return LocalRows(list(slots), *shape, threads)
