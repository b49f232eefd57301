"""The jobs after a fit, each beside the way it is done without dkmeans; and how long a short job takes to start."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import sklearn.cluster
from sklearn.metrics import pairwise_distances_argmin_min

from benchmarks import datasets
from benchmarks.harness import Row, Setting, duel, sse, timed
from dkmeans import KMeans

REGROUP = """
import json, sys, time
import pandas, pyarrow.parquet, dkmeans

def peak():
    return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM")) / 1e3

model, small, large, target, limit = sys.argv[1:]
model = dkmeans.load_model(model)
model.memory_limit = limit
model.predict_to(small, target, by_cluster=True, overwrite=True)  # Loads the kernels and the libraries.
bare, start = peak(), time.perf_counter()
model.predict_to(large, target, by_cluster=True, overwrite=True)
print(json.dumps({"seconds": time.perf_counter() - start, "peak above the imports, MB": round(peak() - bare)}))
"""


def after_fit(setting: Setting) -> Iterator[Row]:
    for part in _summaries, _tables, _map:
        if setting.wants(part.__name__):
            yield from part(setting)


def _nearest(rows: np.ndarray, centers: np.ndarray) -> pd.DataFrame:
    labels, distances = pairwise_distances_argmin_min(rows, centers.astype(rows.dtype))
    return pd.DataFrame({"label": labels, "distance": distances})


def _summaries(setting: Setting) -> Iterator[Row]:
    for n, d, k in (2e6, 16, 32), (1e5, 384, 512):
        rows = datasets.blobs(setting.rows(n), d, k)
        model, case = KMeans.from_centers(rows[:k]), f"{int(n):,} x {d}, k={k}"

        def described(rows: np.ndarray = rows, k: int = k) -> pd.DataFrame:
            nearest = _nearest(rows, rows[:k])
            return pd.DataFrame(rows).assign(distance=nearest.distance).groupby(nearest.label).agg(["mean", "std"])

        def typical(rows: np.ndarray = rows, k: int = k) -> pd.DataFrame:
            return _nearest(rows, rows[:k]).sort_values("distance").groupby("label").head(5)

        peer = "scikit-learn and pandas"
        yield duel(f"`describe`, {case}", partial(model.describe, rows), peer, described, setting.repeats)
        yield duel(f"`exemplars`, {case}", partial(model.exemplars, rows), peer, typical, setting.repeats)


def _embeddings(folder: Path, n: int, d: int, k: int) -> np.ndarray:
    """Write Parquet shards with an id and a vector, in row groups of 4 MB, and return some of the rows."""
    folder.mkdir()
    pool = datasets.blobs(min(n, 100_000), d, k)
    for low in range(0, n, len(pool)):
        rows = pool[: n - low] + np.float32(low / n)
        columns = {"id": [f"doc-{low + row}" for row in range(len(rows))]}
        table = pa.table(columns | {"vector": pa.FixedSizeListArray.from_arrays(rows.ravel(), d)})
        pq.write_table(table, folder / f"{low:012}.parquet", row_group_size=2**20 // d, use_dictionary=False)
    return pool


def _tables(setting: Setting) -> Iterator[Row]:
    shards, out, k = setting.scratch / "shards", setting.scratch / "out", 1024
    centers = _embeddings(shards, setting.rows(4e5), 128, k)[:k]
    model = KMeans.from_centers(centers)

    def labelled() -> pa.Table:
        table = pq.read_table(shards)
        nearest = _nearest(table["vector"].combine_chunks().flatten().to_numpy().reshape(len(table), -1), centers)
        return table.append_column("label", [nearest.label]).append_column("distance", [nearest.distance])

    def regrouped() -> None:
        shutil.rmtree(out, ignore_errors=True)
        options = pa.dataset.ParquetFileFormat().make_write_options(use_dictionary=False)
        layout = {"partitioning": ["label"], "partitioning_flavor": "hive", "max_partitions": k, "max_open_files": k}
        pa.dataset.write_dataset(labelled().sort_by("label"), out, format="parquet", file_options=options, **layout)

    case, peer = f"400,000 x 128 in Parquet, k={k}", "pyarrow and scikit-learn, in memory"
    write = partial(model.predict_to, shards, distance=True, overwrite=True)
    yield duel(
        f"ids and labels to a file, {case}",
        partial(write, setting.scratch / "ours.parquet", keep=["id"]),
        peer,
        lambda: pq.write_table(labelled().drop_columns("vector"), setting.scratch / "theirs.parquet"),
        setting.repeats,
    )
    ours = partial(write, setting.scratch / "ours", by_cluster=True)
    yield duel(f"`by_cluster`, {case}", ours, peer, regrouped, setting.repeats)


def _map(setting: Setting) -> Iterator[Row]:
    import rasterio

    side, scene = max(int(3000 * setting.scale**0.5), 80), setting.scratch / "scene.tif"
    rows = (datasets.blobs(side**2, 6, 8) * 100 + 5000).clip(1).astype(np.uint16)
    grid = {"crs": "EPSG:32618", "transform": rasterio.Affine(30, 0, 0, 0, -30, 0), "width": side, "height": side}
    with rasterio.open(scene, "w", count=6, dtype="uint16", tiled=True, **grid) as file:
        file.write(rows.T.reshape(6, side, side))
    peer = sklearn.cluster.KMeans(8, init=rows[:8], n_init=1, max_iter=1).fit(rows[:8].astype("f4"))

    def by_hand() -> None:
        with rasterio.open(scene) as file:
            labels = peer.predict(file.read().reshape(6, -1).T.astype("f4", order="C"))
        layout = {"count": 1, "dtype": "uint8", "tiled": True, "compress": "deflate", "zlevel": 1}
        with rasterio.open(setting.scratch / "theirs.tif", "w", **grid, **layout) as file:
            file.write(labels.reshape(1, side, side).astype("u1"))
            file.build_overviews([2, 4, 8, 16], rasterio.enums.Resampling.mode)

    ours = partial(KMeans.from_centers(rows[:8]).predict_to, scene, setting.scratch / "ours.tif", overwrite=True)
    yield duel("GeoTIFF to GeoTIFF, 6 x 3000 x 3000, k=8", ours, "rasterio and scikit-learn", by_hand, setting.repeats)


def regrouping(setting: Setting) -> Iterator[Row]:
    """A table of five times the limit, in a process of its own."""
    n, d, k, limit = setting.rows(2.5e6), 128, 4096, f"{max(round(256 * setting.scale), 16)}MB"
    paths = [setting.scratch / name for name in ("model.zarr", "small", "large", "regrouped")]
    _embeddings(paths[1], 5000, d, k)
    KMeans.from_centers(_embeddings(paths[2], n, d, k)[:k]).save(paths[0])
    figures = json.loads(subprocess.check_output([sys.executable, "-c", REGROUP, *paths, limit]))
    files = len(list(paths[3].rglob("*.parquet")))
    yield {"case": f"{n:,} x {d} ({n * d * 4 / 1e9:.3g} GB), k={k}", "limit": limit, "files": files, **figures}


def updating(setting: Setting) -> Iterator[Row]:
    """`partial_fit` with a tenth more rows, against a refit of all."""
    sets = {"blobs, 220,000 x 16": (datasets.blobs(setting.rows(2.2e5), 16, 32), 32)}
    if setting.data:
        sets["letter"] = np.loadtxt(setting.data / "uci/letter.txt", skiprows=1), 26
        sets["birch1"] = np.loadtxt(setting.data / "sipu/birch1.data.gz"), 100
    for name, (rows, k) in sets.items():
        rows = np.random.default_rng(0).permutation(rows)
        old, new = np.split(rows, [len(rows) * 10 // 11])
        model = KMeans(k, random_state=0).fit(old)
        before = model.labels_
        kept = np.mean(model.partial_fit(new).predict(old) == before)
        excess = sse(rows, model.cluster_centers_) / sse(rows, KMeans(k, random_state=0).fit(rows).cluster_centers_) - 1
        yield {"case": f"{name}, k={k}", "old labels kept": f"{kept:.2%}", "SSE against a refit": f"{excess:+.2%}"}


def starting(setting: Setting) -> Iterator[Row]:
    """Whole processes, with the kernels already compiled."""
    path = setting.scratch / "model.zarr"
    KMeans.from_centers(np.eye(16)).save(path)
    commands = {
        "load a model and label one row": [
            "-c",
            f"import dkmeans; dkmeans.load_model({str(path)!r}).predict([[0.0] * 16])",
        ],
        "import scikit-learn's `KMeans`": ["-c", "from sklearn.cluster import KMeans"],
        "report a missing file": ["-m", "dkmeans", "fit", "missing.csv", "-k", "2", "-o", "result.zarr"],
    }
    for case, arguments in commands.items():
        run = partial(subprocess.run, [sys.executable, *arguments], capture_output=True, check="missing" not in case)
        yield {"case": case, "seconds": float(np.median([timed(run).seconds for _ in range(setting.repeats + 1)][1:]))}
