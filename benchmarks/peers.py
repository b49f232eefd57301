"""Lloyd's algorithm from given centers in each library: all rows, every core, labels included.

Each function runs until no label changes or for `iterations`, and returns the centers.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import Timed


def dkmeans(rows: np.ndarray, start: np.ndarray, iterations: int) -> np.ndarray:
    from dkmeans import KMeans

    return KMeans(len(start), init=start, max_iter=iterations, tol=0).fit(rows).cluster_centers_


def scikit_learn(rows: np.ndarray, start: np.ndarray, iterations: int) -> np.ndarray:
    from sklearn.cluster import KMeans

    return KMeans(len(start), init=start, max_iter=iterations, tol=0).fit(rows).cluster_centers_


def intelex(rows: np.ndarray, start: np.ndarray, iterations: int) -> np.ndarray:
    from sklearnex.cluster import KMeans

    return KMeans(len(start), init=start, max_iter=iterations, tol=0).fit(rows).cluster_centers_


def aoclda(rows: np.ndarray, start: np.ndarray, iterations: int) -> np.ndarray:
    from aoclda.clustering import kmeans

    model = kmeans(len(start), "supplied", C=start.copy(), n_init=1, max_iter=iterations, tol=0.0)
    return model.fit(rows).cluster_centres


def faiss(rows: np.ndarray, start: np.ndarray, iterations: int) -> np.ndarray:
    """Float32 only."""
    import faiss

    rows = rows.astype(np.float32, copy=False)
    model = faiss.Kmeans(rows.shape[1], len(start), niter=iterations, max_points_per_centroid=len(rows))
    model.train(rows, init_centroids=start.astype(np.float32))
    model.assign(rows)
    return model.centroids


def superkmeans(rows: np.ndarray, start: np.ndarray, iterations: int) -> Timed:
    """Float32 only, and from a start of its own: it takes none."""
    all_rows = {"sampling_fraction": 1.0, "max_points_per_cluster": len(rows) // len(start) + 1}
    return time_superkmeans(rows, len(start), hierarchical=False, iters=iterations, early_termination=False, **all_rows)


def time_superkmeans(rows: np.ndarray, k: int, **options: object) -> Timed:
    """Its centers, and the seconds that its own process measured."""
    from uv import find_uv_bin

    script = Path(__file__).with_name("run_superkmeans.py")
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/rows.npy", rows.astype(np.float32, copy=False))
        output = subprocess.check_output([find_uv_bin(), "run", "-q", script, folder, str(k), json.dumps(options)])
        return Timed(float(output.split()[-1]), np.load(f"{folder}/centers.npy"))


LLOYD = {
    "dkmeans": dkmeans,
    "scikit-learn": scikit_learn,
    "aoclda": aoclda,
    "intelex": intelex,
    "faiss": faiss,
    "superkmeans": superkmeans,
}
