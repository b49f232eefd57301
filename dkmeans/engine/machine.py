"""The threads and memory that a job has to work with."""

import ctypes
import functools
import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass

import dask
import dask.system
import psutil
from dask.utils import parse_bytes

from dkmeans.errors import Parameter, ParameterError

# Of a process's memory, what "auto" spends. A worker starts to spill at 0.6, its imports included.
_AUTO_SHARE = 0.35


@dataclass(frozen=True)
class Worker:
    threads: int
    memory: float  # infinite if Dask sets it no limit


@dataclass(frozen=True)
class Machine:
    """The processes that will hold blocks: the workers, or else this one."""

    limit: float  # bytes that each may spend on blocks
    threads: int  # in each
    memory: float = math.inf  # that each has
    own_memory: float = math.inf  # that this process has
    workers: tuple[str, ...] = ()  # their addresses

    @property
    def processes(self) -> int:
        return len(self.workers) or 1


def inspect_machine(memory_limit: int | str, workers: Mapping[str, Worker]) -> Machine:
    own = _own_memory()
    if workers:
        memory, threads = min(each.memory for each in workers.values()), max(each.threads for each in workers.values())
        auto = (own / len(workers) if memory == math.inf else memory) * _AUTO_SHARE
    else:
        memory, threads, auto = own, local_threads(), min(own * _AUTO_SHARE, psutil.virtual_memory().available / 2)
    return Machine(auto if memory_limit == "auto" else parse_limit(memory_limit), threads, memory, own, tuple(workers))


@functools.cache
def _own_memory() -> int:
    """That of the machine or of the container."""
    from distributed.system import MEMORY_LIMIT  # Slow to import, and small jobs never ask.

    return MEMORY_LIMIT


def parse_limit(memory_limit: int | str) -> int:
    try:
        if (limit := parse_bytes(memory_limit)) >= 0:
            return limit
    except ValueError, AttributeError, OverflowError:
        pass
    raise ParameterError(
        Parameter("memory_limit"), f" must be 'auto', a number of bytes or a size like '2GB'; got {memory_limit!r}."
    )


def local_threads() -> int:
    return dask.config.get("num_workers", None) or dask.system.CPU_COUNT


def return_freed_memory() -> None:
    """glibc holds on to freed memory, where another thread or a larger array cannot use it."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)
