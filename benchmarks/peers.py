"""Lloyd's algorithm from given centers in each library: all rows, every core, labels included.

Each function runs until no label changes or for `iterations`, and returns the centers.
"""

import numpy as np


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


def superkmeans(rows: np.ndarray, start: np.ndarray, iterations: int) -> np.ndarray:
    """Float32 only, and from a start of its own: it takes none."""
    from superkmeans import SuperKMeans

    rows = rows.astype(np.float32, copy=False)
    everything = {
        "hierarchical": False,
        "sampling_fraction": 1.0,
        "max_points_per_cluster": len(rows) // len(start) + 1,
    }
    model = SuperKMeans(len(start), rows.shape[1], iters=iterations, early_termination=False, **everything)
    centers = model.train(rows)
    model.assign_training_points(rows, centers)
    return centers


LLOYD = {
    "dkmeans": dkmeans,
    "scikit-learn": scikit_learn,
    "aoclda": aoclda,
    "intelex": intelex,
    "faiss": faiss,
    "superkmeans": superkmeans,
}
