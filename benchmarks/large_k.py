"""Default fits at large k, labels included, on real data."""

import json
import math
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import zarr

from benchmarks import vectors
from benchmarks.harness import Row, Setting, Timed, timed
from benchmarks.limits import FIT_AND_LABEL
from benchmarks.peers import time_superkmeans
from dkmeans import KMeans

CASES = [("sentences", 2048), ("tokens", 8192), ("tokens", 32768), ("patches", 1024), ("words", 1024)]
# A flat peer is left out where one of its iterations would take more multiply-adds than this.
FLAT_WORK = float(os.environ.get("FLAT_WORK", 2e11))
# The SSE is taken on evenly spaced rows, as many as this many multiply-adds allow. All systems get the same rows.
SCORING_WORK = 3e11
SECONDS_TO_REPEAT = 5


def dkmeans(rows: np.ndarray, k: int, **parameters: object) -> np.ndarray:
    return KMeans(k, random_state=0, verbose=False, **parameters).fit(rows).cluster_centers_


def faiss(rows: np.ndarray, k: int) -> np.ndarray:
    import faiss

    model = faiss.Kmeans(rows.shape[1], k, niter=10, min_points_per_centroid=1)
    model.train(rows)
    model.assign(rows)
    return model.centroids


def lance(rows: np.ndarray, k: int) -> np.ndarray:
    from lance.util import KMeans

    model = KMeans(k)
    model.fit(rows)
    model.predict(rows)
    return model.centroids.to_numpy_ndarray()


Fit = Callable[[np.ndarray, int], np.ndarray | Timed]
HIERARCHY = "superkmeans, hierarchy"
# What `large_k` runs, and what `large_k_others` adds to the picture.
RIVALS: dict[str, Fit] = {"dkmeans": dkmeans, HIERARCHY: partial(time_superkmeans, hierarchical=True), "faiss": faiss}
OTHERS: dict[str, Fit] = {
    "dkmeans, `tol=0`": partial(dkmeans, tol=0),
    "superkmeans, hierarchy in sq8": partial(time_superkmeans, hierarchical=True, quantizer="sq8"),
    "superkmeans, flat": partial(time_superkmeans, hierarchical=False),
    "superkmeans, flat RaBitQ": partial(
        time_superkmeans, hierarchical=False, quantizer="rabitq", sampling_fraction=1.0
    ),
    "Lance": lance,
}


def mean_square(rows: np.ndarray, centers: np.ndarray) -> float:
    """The SSE a row, from the centers alone: nearest in float32, and measured in float64."""
    some = rows[:: math.ceil(rows.size * len(centers) / SCORING_WORK)]
    middle, total = some.mean(axis=0), 0.0
    shifted = (centers - middle).astype(np.float32)
    halves = np.square(shifted).sum(axis=1) / 2
    for part in np.array_split(some, math.ceil(len(some) / 1024)):
        labels = ((part - middle) @ shifted.T - halves).argmax(axis=1)
        total += np.square(part.astype(np.float64) - centers[labels]).sum()
    return total / len(some)


def _compare(setting: Setting, systems: dict[str, Fit], cases: list[tuple[str, int]]) -> Iterator[Row]:
    """Every system gets the same float32 rows. Only quick fits are repeated."""
    for name, full_k in cases:
        if not setting.wants(case := f"{name}, k={full_k:,}"):
            continue
        rows, k = vectors.load(setting.data, name), max(int(full_k * setting.scale), 256)
        rows = np.ascontiguousarray(rows[: setting.rows(len(rows))], np.float32)
        dkmeans(rows[:60_000], min(k, 8192))  # This compiles every screen.
        for system, fit in systems.items():
            if system == "faiss" and rows.size * k > FLAT_WORK:
                continue
            runs = [timed(fit, rows, k)]
            runs += [timed(fit, rows, k) for _ in range(1, setting.repeats) if runs[0].seconds < SECONDS_TO_REPEAT]
            seconds, error = statistics.median(run.seconds for run in runs), mean_square(rows, runs[0].result)
            yield {"case": case, "system": system, "seconds": seconds, "SSE a row": f"{error:.5g}"}


def large_k(setting: Setting) -> Iterator[Row]:
    """Against superkmeans' hierarchy and ten iterations of faiss."""
    seconds, speed_ups = {}, []
    for row in _compare(setting, RIVALS, CASES):
        seconds[row["system"]] = row["seconds"]
        speed_up = row["seconds"] / seconds["dkmeans"]
        speed_ups += [speed_up] * (row["system"] == HIERARCHY)
        yield row | {"speed-up": speed_up}
    yield {"case": "geometric mean", "system": HIERARCHY, "speed-up": statistics.geometric_mean(speed_ups)}


def large_k_others(setting: Setting) -> Iterator[Row]:
    """The remaining peers and modes, on the sentences."""
    return _compare(setting, OTHERS, CASES[:1])


def large_k_store(setting: Setting) -> Iterator[Row]:
    """`dkmeans fit` on 10M x 384 float16 under a 2 GB limit. The rows are the tokens, each time with other noise."""
    tokens, k, step = vectors.load(setting.data, "tokens"), max(int(16384 * setting.scale), 256), 20_000
    noise = np.random.default_rng(0).normal(0, 0.1, (2 * step, tokens.shape[1])).astype(np.float32)

    def write(store: zarr.Array, low: int) -> None:
        rng, count = np.random.default_rng(low), min(step, store.shape[0] - low)
        store[low : low + count] = tokens[rng.integers(len(tokens), size=count)] + noise[rng.integers(step) :][:count]

    for name, n in ("warm", max(2 * k, 6000)), ("rows", setting.rows(1e7)):
        path = setting.scratch / f"{name}.zarr"
        store = zarr.create_array(path, shape=(n, tokens.shape[1]), chunks=(step, tokens.shape[1]), dtype="f2")
        with ThreadPoolExecutor(2) as writers:
            list(writers.map(partial(write, store), range(0, n, step)))
        options = [
            "fit",
            path,
            "-k",
            k,
            "--seed",
            0,
            "--memory-limit",
            "2GB",
            "-o",
            setting.scratch / f"{name}-out.zarr",
        ]
        output = subprocess.check_output([sys.executable, "-c", FIT_AND_LABEL, *map(str, options)], text=True)
    *summary, figures = output.strip().splitlines()
    reads = json.loads("".join(summary))["n_passes"]
    yield {"case": f"{n:,} x {tokens.shape[1]} float16, k={k:,}", "reads": reads, **json.loads(figures)}
