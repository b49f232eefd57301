"""Fits from Zarr, on threads and on worker processes."""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import sklearn.cluster
import zarr
from distributed import Client

from benchmarks import datasets
from benchmarks.harness import Row, Setting, comparison, duel, race, sse, timed
from dkmeans import KMeans
from dkmeans.engine.cluster import local_cluster

K = 32


def _store(setting: Setting) -> tuple[np.ndarray, str]:
    rows = datasets.blobs(setting.rows(8e6), 16, K)
    return rows, datasets.to_zarr(setting.scratch / "blobs.zarr", rows)


def seconds_an_iteration(source: Any, start: np.ndarray, iterations: int = 6, **options: Any) -> float:
    ends: list[float] = []
    model = KMeans(len(start), init=start, max_iter=iterations, tol=0, **options)
    model.set_params(callback=lambda _: ends.append(time.perf_counter())).fit(source)
    return float(np.median(np.diff(ends)))


def _dask_ml(source: da.Array, **options: Any) -> np.ndarray:
    from dask_ml.cluster import KMeans

    return KMeans(K, **options).fit(source).cluster_centers_


def default_fit(setting: Setting) -> Iterator[Row]:
    """Every library on its defaults, loading included; medians over the seeds."""

    def ours(source: Any, k: int, seed: int) -> np.ndarray:
        return KMeans(k, random_state=seed).fit(source).cluster_centers_

    def scikit_learn(source: Any, k: int, seed: int) -> np.ndarray:
        loaded = zarr.open_array(source, mode="r")[:] if isinstance(source, str) else source
        return sklearn.cluster.KMeans(k, random_state=seed).fit(loaded).cluster_centers_

    def dask_ml(source: str, _k: int, seed: int) -> np.ndarray:
        return _dask_ml(da.from_zarr(source).persist(), random_state=seed)

    def compare(case: str, rows: np.ndarray, source: Any, k: int, peer: Any, seeds: int) -> Row:
        KMeans(k, max_iter=1).fit(source)
        runs = [[timed(fit, source, k, seed) for fit in (ours, peer)] for seed in range(seeds)]
        mine, theirs = (statistics.median(run.seconds for run in each) for each in zip(*runs, strict=True))
        errors = [statistics.median(sse(rows, run.result) for run in each) for each in zip(*runs, strict=True)]
        row = comparison(case, mine, peer.__name__.replace("_", "-"), theirs)
        return row | {"seeds": seeds, "SSE against that": f"{errors[0] / errors[1] - 1:+.2%}"}

    if setting.wants("Zarr"):
        rows, path = _store(setting)
        yield compare("8M x 16 in Zarr, k=32", rows, path, K, scikit_learn, 3)
        if setting.wants("Zarr, dask-ml"):
            yield compare("8M x 16 in Zarr, k=32", rows, path, K, dask_ml, 1)
        passes = [KMeans(K, random_state=seed, memory_limit=0).fit(path).n_passes_ for seed in range(3)]
        yield {"case": f"the same with nothing kept: {passes} passes"}
    if setting.wants("embeddings"):
        rows = datasets.embeddings()[: setting.rows(250_037)]
        yield compare("embeddings, k=1024", rows, rows, 1024, scikit_learn, 1)


def streaming(setting: Setting) -> Iterator[Row]:
    """One iteration with nothing kept in memory, beside Dask merely summing the store."""
    rows, large = _store(setting)
    small = datasets.to_zarr(setting.scratch / "small.zarr", rows, max(len(rows) // 10_000, 50))
    for case, path in ("16 MB chunks", large), ("10,000 chunks", small):
        ours = partial(seconds_an_iteration, path, rows[:K], memory_limit=0)
        turns = [(ours(), timed(da.from_zarr(path).sum().compute).seconds) for _ in range(setting.repeats)]
        mine, theirs = np.median(turns, axis=0)
        yield comparison(f"an iteration, {case}", mine, "`da.from_zarr(path).sum()`", theirs)
    if setting.wants("dask-ml"):
        yield duel(
            "20 iterations, default memory",
            lambda: KMeans(K, init=rows[:K], max_iter=20, tol=0).fit(large),
            "dask-ml, persisted",
            lambda: _dask_ml(da.from_zarr(large).persist(), init=rows[:K], max_iter=20, tol=0),
            1,
        )


def cluster(setting: Setting) -> Iterator[Row]:
    """An iteration on two worker processes, with the rows in their memory for both libraries."""
    rows, path = _store(setting)
    with local_cluster(2) as workers, Client(workers):
        ours = np.median([seconds_an_iteration(path, rows[:K], 10) for _ in range(setting.repeats)])
        held = da.from_zarr(path).persist()
        fits = {str(n): partial(_dask_ml, held, init=rows[:K], max_iter=n, tol=0) for n in (1, 11)}
        short, long = race(fits, 1).values()
        twenty = partial(KMeans(K, init=rows[:K], max_iter=20, tol=0).fit, path)
        both = duel(
            "20 iterations from Zarr", twenty, "dkmeans on threads", partial(_on_threads, twenty), setting.repeats
        )
    yield comparison("an iteration, 8M x 16, k=32", ours, "dask-ml", (long.seconds - short.seconds) / 10)
    yield both


def _on_threads(function: Callable[[], object]) -> object:
    with dask.config.set(scheduler="threads"):
        return function()
