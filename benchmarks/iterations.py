"""Lloyd's iterations in memory."""

import os
import statistics
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from dask.system import CPU_COUNT

from benchmarks import datasets, peers
from benchmarks.harness import OUT_OF_THE_RACE, Row, Setting, race, sse
from benchmarks.search import screen_name
from dkmeans import KMeans

SHAPES = {
    "4M x 3, k=8": (4e6, 3, 8, "float32"),
    "2M x 16, k=32": (2e6, 16, 32, "float32"),
    "2M x 16, k=32, float64": (2e6, 16, 32, "float64"),
    "500k x 128, k=256": (5e5, 128, 256, "float32"),
    "100k x 768, k=1024": (1e5, 768, 1024, "float32"),
    "embeddings, k=1024": (250_037, 0, 1024, "float32"),
}
MAX_ITERATIONS = 1000
# Past so many multiply-adds an iteration, the peers take many minutes to converge.
MOST_WORK_TO_CONVERGE = float(os.environ.get("MOST_WORK_TO_CONVERGE", 2e10))


def _cases(setting: Setting) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for case, (n, d, k, dtype) in SHAPES.items():
        if setting.wants(case):
            count = setting.rows(n)
            rows = datasets.blobs(count, d, k, dtype) if d else datasets.embeddings()[:count]
            yield case, rows, rows[:k].copy()


def _working(rows: np.ndarray, start: np.ndarray) -> list[str]:
    """The libraries that take this input. Trying also pays for their imports and first calls."""
    names = []
    for name, fit in peers.LLOYD.items():
        try:
            fit(rows[: 4 * len(start) + 1000], start, 1)
            names.append(name)
        except (ImportError, RuntimeError, ValueError, TypeError) as error:
            print(f"{name} is left out: {error}", file=sys.stderr)
    return names


def lloyd(setting: Setting) -> Iterator[Row]:
    """Twenty iterations in every library; then to convergence in those that were near the fastest."""
    ratios: dict[str, list[float]] = {"20": [], "to convergence": []}
    for case, rows, start in _cases(setting):
        names = _working(rows, start)
        counts = {"20": 20}
        if rows.size * len(start) <= MOST_WORK_TO_CONVERGE:
            # All get this count, so that none gains or loses by how its rounding ends the run.
            counts["to convergence"] = KMeans(len(start), init=start, tol=0, max_iter=MAX_ITERATIONS).fit(rows).n_iter_
        for kind, iterations in counts.items():
            fits = {name: partial(peers.LLOYD[name], rows, start, iterations) for name in names}
            results = race(fits, setting.repeats if kind == "20" else 1)
            fastest = min(names[1:], key=lambda name: results[name].seconds)
            ratios[kind].append(results[fastest].seconds / results["dkmeans"].seconds)
            errors = {name: sse(rows, result.result) for name, result in results.items()}
            cells = {
                name: f"{result.seconds:.3g} ({errors[name] / errors['dkmeans'] - 1:+.2%})"
                for name, result in results.items()
            }
            times = {name: cells.get(name, "") for name in peers.LLOYD}
            yield {"case": case, "iterations": iterations, **times, "speed-up": ratios[kind][-1]}
            names = [
                name
                for name in names
                if results[name].seconds <= OUT_OF_THE_RACE * results[fastest].seconds or name == "dkmeans"
            ]
    for kind, each in ratios.items():
        if each:
            yield {"case": "geometric mean", "iterations": kind, "speed-up": statistics.geometric_mean(each)}


def peak(setting: Setting) -> Iterator[Row]:
    """Labelling with no pruning, beside the machine's matrix multiplication and its reading of memory."""
    square, block = (
        np.ones((setting.rows(4000) // 2,) * 2, np.float32),
        np.ones((CPU_COUNT, setting.rows(2**25)), int),
    )
    flops = 2 * len(square) ** 3 / race({"": lambda: square @ square}, setting.repeats)[""].seconds
    with ThreadPoolExecutor(CPU_COUNT) as pool:
        bandwidth = block.nbytes / race({"": lambda: list(pool.map(np.max, block))}, setting.repeats)[""].seconds
    yield {"float32 matrix product, GFLOP/s": round(flops / 1e9), "memory read, GB/s": bandwidth / 1e9}
    for case, rows, start in _cases(setting):
        model = KMeans(len(start), init=start, max_iter=5).fit(rows)
        seconds = race({"": partial(model.predict, rows)}, setting.repeats)[""].seconds
        operations = 2 * rows.size * len(start) / seconds
        yield {
            "case": case,
            "screen": screen_name(rows, start),
            "Gop/s": round(operations / 1e9),
            "of the matrix product": f"{operations / flops:.0%}",
            "GB/s": rows.nbytes / seconds / 1e9,
            "of the memory read": f"{rows.nbytes / seconds / bandwidth:.0%}",
        }
