"""Interleaved timing, independent scoring, and tables."""

import re
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import pairwise_distances_argmin

Row = dict[str, Any]

# A contender this much slower than the best of the other peers is timed only once, as is a very slow one.
OUT_OF_THE_RACE, TOO_SLOW_SECONDS = 1.5, 20


@dataclass(frozen=True)
class Setting:
    scratch: Path
    data: Path | None
    only: str
    repeats: int
    scale: float

    def rows(self, count: float) -> int:
        return max(int(count * self.scale), min(int(count), 6000))

    def wants(self, case: str) -> bool:
        return bool(re.search(self.only, case))

    @property
    def public(self) -> Path:
        if self.data is None:
            raise SystemExit("This suite needs --data; docs/performance.md lists the sets.")
        return self.data


@dataclass(frozen=True)
class Timed:
    seconds: float
    result: Any


def timed(function: Callable[..., Any], *arguments: Any) -> Timed:
    """A function that times itself returns a `Timed`."""
    start = time.perf_counter()
    result = function(*arguments)
    return result if isinstance(result, Timed) else Timed(time.perf_counter() - start, result)


def race(contenders: Mapping[str, Callable[[], Any]], repeats: int) -> dict[str, Timed]:
    """Median times, taken in turns. The first contender is dkmeans, whose compiling run is not counted."""
    ours, *peers = contenders
    contenders[ours]()
    runs: dict[str, list[Timed]] = {name: [] for name in contenders}
    racing = list(contenders)
    for _ in range(repeats):
        for name in racing:
            time.sleep(0.4)  # The last contender's threads go on spinning: aoclda's for 0.2 s.
            runs[name].append(timed(contenders[name]))
            if runs[name][-1].seconds < 0.1:  # Too quick to time from cold.
                runs[name][-1] = sorted((timed(contenders[name]) for _ in range(9)), key=_seconds)[4]
        best = min((runs[name][0].seconds for name in peers), default=0)
        cutoff = min(best * OUT_OF_THE_RACE, TOO_SLOW_SECONDS)
        racing = [ours, *(name for name in peers if runs[name][0].seconds <= cutoff)]
    return {name: Timed(statistics.median(map(_seconds, each)), each[-1].result) for name, each in runs.items()}


def duel(case: str, ours: Callable[[], Any], peer: str, theirs: Callable[[], Any], repeats: int) -> Row:
    """A table row for dkmeans against one alternative. Its `results` are for the caller to take out."""
    mine, other = race({"dkmeans": ours, peer: theirs}, repeats).values()
    return comparison(case, mine.seconds, peer, other.seconds) | {"results": (mine.result, other.result)}


def comparison(case: str, ours: float, peer: str, theirs: float) -> Row:
    return {"case": case, "dkmeans, s": ours, "against": peer, "that, s": theirs, "speed-up": theirs / ours}


def _seconds(run: Timed) -> float:
    return run.seconds


def sse(rows: np.ndarray, centers: Any) -> float:
    """In float64 and from the centers alone, since libraries differ in what they call inertia."""
    centers, total = np.asarray(centers, np.float64), 0.0
    for low in range(0, len(rows), 100_000):
        some = rows[low : low + 100_000].astype(np.float64)
        total += np.square(some - centers[pairwise_distances_argmin(some, centers)]).sum()
    return total


def print_table(rows: Iterable[Row]) -> None:
    columns: list[str] = []
    for row in rows:
        row.pop("results", None)
        if not row.keys() <= set(columns):
            print("\n" * bool(columns), end="")
            columns = list(row)
            print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
        cells = (row.get(column, "") for column in columns)
        print(f"| {' | '.join(f'{c:.3g}' if isinstance(c, float) else str(c) for c in cells)} |", flush=True)
