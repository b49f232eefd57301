"""Peak memory and start-up, each measured in a process of its own."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import zarr

from benchmarks import datasets
from benchmarks.harness import Row, Setting, timed

FIT_AND_LABEL = """
import json, sys, time
import dask.array, dkmeans.cli.fit, dkmeans.estimators.kmeans

def peak():
    return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM")) / 1e3

bare, start = peak(), time.perf_counter()
dkmeans.cli.main([*sys.argv[1:], "--json"])
seconds = time.perf_counter() - start
print(json.dumps({"seconds": seconds, "peak MB": round(peak()), "above the imports": round(peak() - bare)}))
"""
FIRST_FIT = """
import sys, time, numpy, dkmeans.estimators.kmeans
rows, start = numpy.random.default_rng(0).random((50_000, int(sys.argv[1])), "f4"), time.perf_counter()
dkmeans.KMeans(int(sys.argv[2]), max_iter=1, random_state=0).fit(rows)
print(time.perf_counter() - start)
"""


def run_python(script: str, *arguments: object, **environment: str) -> list[str]:
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.check_output(command, env=os.environ | environment, text=True).strip().splitlines()


def _large_store(path: Path, n: int, d: int, k: int) -> Path:
    """Blobs in 16 MB zstd chunks, each chunk a different draw from one pool of rows."""
    step = min(4_000_000 // d, n)
    pool, store = (datasets.blobs(4 * step, d, k), zarr.create_array(path, shape=(n, d), chunks=(step, d), dtype="f4"))

    def write(low: int) -> None:
        rng = np.random.default_rng(low)
        first, count = rng.integers(3 * step), min(step, n - low)
        store[low : low + count] = pool[first : first + count] + rng.normal(0, 0.1, d).astype("f4")

    with ThreadPoolExecutor(2) as writers:
        list(writers.map(write, range(0, n, step)))
    return path


def _fit_and_label(setting: Setting, n: int, d: int, k: int, limit: str) -> Row:
    small, output = (_large_store(setting.scratch / f"warm-{n}.zarr", 300_000, d, k), setting.scratch / f"out-{n}.zarr")
    for source in small, _large_store(setting.scratch / f"{n}.zarr", n, d, k):
        options = "-k", k, "--seed", 0, "--memory-limit", limit, "-o", output, "--overwrite"
        *summary, figures = run_python(FIT_AND_LABEL, "fit", source, *options)
    case = f"{n:,} x {d} ({n * d * 4 / 1e9:.3g} GB), k={k}"
    return {"case": case, "limit": limit, "passes": json.loads("".join(summary))["n_passes"], **json.loads(figures)}


def memory(setting: Setting) -> Iterator[Row]:
    """`dkmeans fit`, writing the labels too."""
    for gigabytes in 2.5, 10:
        yield _fit_and_label(setting, setting.rows(gigabytes * 1e9 / 64), 16, 32, "256MB")


def billion(setting: Setting) -> Iterator[Row]:
    yield _fit_and_label(setting, setting.rows(1e9), 3, 8, "2GB")


def first_fit(setting: Setting) -> Iterator[Row]:
    """A default fit of 50,000 rows with no compiled code on disk, and again in a new process."""
    for d, k in (16, 8), (64, 64):
        cache = {"NUMBA_CACHE_DIR": str(setting.scratch / f"cache-{d}")}
        first, later = (float(run_python(FIRST_FIT, d, k, **cache)[0]) for _ in range(2))
        yield {"case": f"d={d}, k={k}", "first fit, s": first, "in a later process, s": later}
    yield {
        "case": "`dkmeans --help`",
        "in a later process, s": timed(run_python, "import dkmeans.cli; dkmeans.cli.main()", "--help").seconds,
    }
