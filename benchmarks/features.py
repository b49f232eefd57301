"""The sweep, the other metrics and estimators, cubes and tables, each beside what it stands in for."""

from collections.abc import Iterator
from functools import partial
from itertools import count

import numpy as np
import sklearn.cluster
import sklearn.metrics
import zarr

import dkmeans
from benchmarks import datasets
from benchmarks.harness import Row, Setting, comparison, duel, sse
from benchmarks.stores import seconds_an_iteration
from dkmeans import KMeans, MiniBatchKMeans, open_data


def features(setting: Setting) -> Iterator[Row]:
    for part in _sweep, _metrics, _minibatch, _cube, _parquet, _checkpoint:
        if setting.wants(part.__name__):
            for row in part(setting):
                yield row | {"note": row.get("note", "")}


def _sweep(setting: Setting) -> Iterator[Row]:
    rows, ks = datasets.blobs(setting.rows(4e6), 16, 8), range(2, 21)
    path = datasets.to_zarr(setting.scratch / "sweep.zarr", rows)
    row = duel(
        "sweep of k=2..20, 4M x 16 in Zarr",
        lambda: dkmeans.elbow(path, ks, random_state=0),
        "a loop of scikit-learn fits",
        lambda: [sklearn.cluster.KMeans(k, random_state=0).fit(rows).cluster_centers_ for k in ks],
        setting.repeats,
    )
    sweep, loop = row["results"]
    worst = max(sse(rows, sweep.model(k).cluster_centers_) / sse(rows, c) for k, c in zip(ks, loop, strict=True))
    reads = dkmeans.elbow(path, ks, random_state=0, memory_limit=0).n_passes
    yield row | {"note": f"{reads} reads with nothing kept; worst SSE {worst - 1:+.3%}"}


def _metrics(setting: Setting) -> Iterator[Row]:
    rows = datasets.blobs(setting.rows(2e6), 16, 32)
    make = partial(KMeans, 32, init=rows[:32], tol=0)
    for metric in "manhattan", "chebyshev":
        model = make(metric=metric, max_iter=1).fit(rows)
        theirs = partial(
            sklearn.metrics.pairwise_distances_argmin, rows, model.cluster_centers_.astype("f4"), metric=metric
        )
        ours = partial(model.predict, rows)
        yield duel(f"{metric} labels, 2M x 16", ours, "`pairwise_distances_argmin`", theirs, setting.repeats)
    for n, d, k in (2e6, 16, 32), (2e5, 384, 256):
        rows = datasets.blobs(setting.rows(n), d, k)
        cosine, plain = (
            partial(KMeans(k, metric=m, init=rows[:k], max_iter=20, tol=0).fit, rows) for m in ("cosine", "euclidean")
        )
        yield duel(f"20 cosine iterations, d={d}", cosine, "Euclidean ones", plain, setting.repeats)


def _minibatch(setting: Setting) -> Iterator[Row]:
    rows, ours = datasets.blobs(setting.rows(2e6), 16, 32), partial(MiniBatchKMeans, 32, random_state=0)
    theirs = sklearn.cluster.MiniBatchKMeans(32, random_state=0)
    row = duel(
        "mini-batch, 2M x 16, k=32",
        lambda: ours().fit(rows),
        "scikit-learn's",
        partial(theirs.fit, rows),
        setting.repeats,
    )
    ordered = ours().fit(rows[np.argsort(row["results"][0].labels_)])
    mine, other, by_cluster = (sse(rows, model.cluster_centers_) for model in (*row["results"], ordered))
    yield row | {"note": f"SSE {mine / other - 1:+.2%}; on sorted rows {by_cluster / other - 1:+.2%}"}
    path = datasets.to_zarr(setting.scratch / "minibatch.zarr", rows)
    fits = (partial(make(memory_limit=0).fit, path) for make in (ours, partial(KMeans, 32, random_state=0)))
    yield duel("the same from Zarr, nothing kept", next(fits), "`KMeans`", next(fits), setting.repeats)


def _cube(setting: Setting) -> Iterator[Row]:
    side, step = int(8000 * setting.scale**0.5) // 8 * 8, int(8000 * setting.scale**0.5) // 8
    strip = (datasets.blobs(side * step, 10, 8) * 100 + 5000).clip(1).astype(np.uint16)
    strip.reshape(step, side, 10)[:, : side // 10] = 0
    cube = zarr.create_array(setting.scratch / "cube", shape=(10, side, side), chunks=(1, step, step), dtype="u2")
    flat = zarr.create_array(setting.scratch / "flat", shape=(side**2, 10), chunks=(step**2, 10), dtype="u2")
    for n in range(8):
        cube[:, n * step : (n + 1) * step] = strip.T.reshape(10, step, side)
        flat[n * len(strip) : (n + 1) * len(strip)] = strip
    sources = open_data(cube, features=0, nodata=0), open_data(flat, nodata=0)
    turns = [
        [seconds_an_iteration(s, strip[-8:], 4, memory_limit="512MB") for s in sources] for _ in range(setting.repeats)
    ]
    mine, theirs = np.median(turns, axis=0)
    yield comparison("an iteration, uint16 cube of 10 x 8000 x 8000", mine, "the same as a 2-D store", theirs)


def _parquet(setting: Setting) -> Iterator[Row]:
    import pandas as pd
    from sklearn.preprocessing import StandardScaler

    path, rows = setting.scratch / "table.parquet", datasets.blobs(setting.rows(1e7), 8, 8, "float64")
    pd.DataFrame(rows, columns=list("abcdefgh")).to_parquet(path)
    yield duel(
        "Parquet to labels, 10M x 8, standardized",
        lambda: np.asarray(KMeans(8, standardize=True, random_state=0).fit_predict(path)),
        "pandas and scikit-learn",
        lambda: sklearn.cluster.KMeans(8, random_state=0).fit_predict(
            StandardScaler().fit_transform(pd.read_parquet(path))
        ),
        setting.repeats,
    )


def _checkpoint(setting: Setting) -> Iterator[Row]:
    rows = datasets.blobs(setting.rows(8e6), 16, 32)
    path, fresh = datasets.to_zarr(setting.scratch / "long.zarr", rows), (setting.scratch / str(n) for n in count())
    for case, options in ("default fit", {"random_state": 0}), ("100 iterations", {"init": rows[:32], "tol": 0}):
        make = partial(KMeans, 32, max_iter=100, **options)
        saving, plain = lambda make=make: make(checkpoint=next(fresh)).fit(path), partial(make().fit, path)
        yield duel(f"{case} of 8M x 16 with a checkpoint", saving, "without", plain, setting.repeats)
