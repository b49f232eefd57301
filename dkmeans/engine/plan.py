"""How large a block is, and which blocks stay in memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import dask
import dask.system
import psutil
from dask.utils import parse_bytes
from distributed import Client
from distributed.system import MEMORY_LIMIT

from dkmeans.kernels.dense.assignment import assignment_bytes

# Of a process's memory, what "auto" spends. A worker starts to spill at 0.6, its imports included.
_AUTO_SHARE = 0.35
# Large blocks make for few tasks. Streamed ones are smaller, so that the allocator reuses their memory.
_KEPT_BLOCK, _STREAMED_BLOCK, _SMALLEST_BLOCK = 192 << 20, 32 << 20, 4 << 20
# So is that of a step's arrays of one number a row, up to this length.
_MOST_BLOCK_ROWS = 1 << 21
# Rows that are copied from the caller's memory for one use are still in the cache then.
_COPIED_BLOCK = 8 << 20
# What a step allocates for each row: labels, bounds, distances, random keys.
_SCRATCH_A_ROW = 32
# A block being read also exists compressed, and perhaps in another layout.
_COPIES_IN_FLIGHT = 2.5
# The allocator holds on to some of what blocks in flight have freed.
_USABLE_SHARE = 0.85
# A limit below this keeps nothing in memory, but is not worth leaving threads idle for.
_LEAST_IN_FLIGHT = 128 << 20
# Below this many CPU cycles a block is not worth handing to another thread.
_CYCLES_A_TASK = 1.5e6


@dataclass(frozen=True)
class Machine:
    """The processes that will hold blocks."""

    memory: int  # bytes that each may spend
    threads: int  # in each
    workers: tuple[str, ...] = ()  # their addresses; none for this process

    @property
    def processes(self) -> int:
        return len(self.workers) or 1


def survey(memory_limit: int | str, client: Client | None) -> Machine:
    workers = client.scheduler_info(n_workers=-1)["workers"] if client else {}
    if workers:
        memory = min(worker["memory_limit"] or MEMORY_LIMIT / len(workers) for worker in workers.values())
        threads = max(worker["nthreads"] for worker in workers.values())
    else:
        memory, threads = MEMORY_LIMIT, local_threads()
    if memory_limit != "auto":
        return Machine(parse_limit(memory_limit), threads, tuple(workers))
    spare = math.inf if workers else psutil.virtual_memory().available / 2
    return Machine(int(min(memory * _AUTO_SHARE, spare)), threads, tuple(workers))


def parse_limit(memory_limit: int | str) -> int:
    try:
        if (limit := parse_bytes(memory_limit)) >= 0:
            return limit
    except (ValueError, AttributeError, OverflowError):
        pass
    raise ValueError(f"memory_limit must be 'auto', a number of bytes or a size like '2GB'; got {memory_limit!r}.")


def local_threads() -> int:
    return dask.config.get("num_workers", None) or dask.system.CPU_COUNT


@dataclass(frozen=True)
class Job:
    """The shape of the work."""

    n_rows: int
    n_features: int
    k: int  # centers over all the runs
    row_bytes: int  # held for each row of a block
    output_bytes: int = 0  # made for each row of a block

    @property
    def worthwhile_tasks(self) -> int:
        """How many tasks a pass can fill, given that each also handles k x d sums."""
        cycles_a_row = 10 + self.n_features * (1 + self.k / 32) + self.output_bytes
        return max(1, min(int(self.n_rows * cycles_a_row / _CYCLES_A_TASK), self.n_rows // (4 * self.k)))


def block_rows(job: Job, machine: Machine, *, keep: bool, copied: bool) -> int:
    """Rows a block: as many as memory allows, in a number of blocks that keeps every thread busy."""
    fits = keep and job.n_rows * (job.row_bytes + 8) < machine.memory * machine.processes / 2
    share = machine.memory / (3 * _COPIES_IN_FLIGHT * machine.threads)
    usual = _KEPT_BLOCK if fits else _COPIED_BLOCK if copied and not keep else _STREAMED_BLOCK
    target = max(min(usual, share), _SMALLEST_BLOCK)
    needed = math.ceil(job.n_rows * (job.row_bytes + job.output_bytes + _SCRATCH_A_ROW) / target)
    needed = max(needed, math.ceil(job.n_rows / _MOST_BLOCK_ROWS))
    slots = min(machine.threads * machine.processes, job.worthwhile_tasks)
    return math.ceil(job.n_rows / (math.ceil(needed / slots) * slots))


def threads_within_memory(sizes: Sequence[int], job: Job, machine: Machine) -> int:
    memory = max(machine.memory, _LEAST_IN_FLIGHT)
    return max(1, min(machine.threads, len(sizes), int(memory / _in_flight(sizes, job))))


def allowances(sizes: Sequence[int], job: Job, machine: Machine, *, views: bool) -> list[float]:
    """For each of the leading blocks that stay in memory, the bytes it may spend on assignments.

    Every pass visits every block, so no eviction policy beats keeping the same ones throughout.
    """
    in_flight = _in_flight(sizes, job) / (_COPIES_IN_FLIGHT if views else 1)
    room = machine.memory * _USABLE_SHARE - in_flight * min(machine.threads, len(sizes))
    row_bytes = 0 if views else job.row_bytes
    each = max(sizes) * row_bytes + assignment_bytes(max(sizes), job.k, job.n_features)
    kept = min(len(sizes), max(0, int(room // each)) * machine.processes)
    return [room / math.ceil(kept / machine.processes) - size * row_bytes for size in sizes[:kept]]


def _in_flight(sizes: Sequence[int], job: Job) -> float:
    sums = 16 * job.k * job.n_features
    return max(sizes) * (job.row_bytes * _COPIES_IN_FLIGHT + job.output_bytes + _SCRATCH_A_ROW) + sums
