"""The exact search for nearest centers, which `predict`, `nearest` and every full pass rest on."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks import datasets, vectors
from benchmarks.harness import Row, Setting, race
from dkmeans import KMeans
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.dense.points import as_points
from dkmeans.kernels.norms import L2

# Rows times centers in one call.
PAIRS = 4e8


def screen_name(rows: np.ndarray, centers: np.ndarray) -> str:
    return type(next(Centers(centers, L2()).methods(as_points(rows))).screen).__name__


def _cases(setting: Setting, shapes: list[tuple[str, int, int]]) -> Iterator[tuple[str, np.ndarray, KMeans]]:
    """Rows, and a model whose centers are other rows."""
    for kind, d, k in shapes:
        case = f"{kind}, d={d}, k={k:,}"
        if setting.wants(case):
            n = k + setting.rows(min(max(PAIRS / k, 20_000), 200_000))
            rows = datasets.blobs(n, d, k) if kind == "blobs" else vectors.load(setting.data, kind)[:n]
            rows = np.array(rows, np.float32)
            yield case, rows[k:], KMeans.from_centers(rows[:k])


def nearest(setting: Setting) -> Iterator[Row]:
    """What the distance, and the second nearest center, add to `predict`."""
    import faiss

    for case, rows, model in _cases(setting, [(kind, 384, k) for kind in ("blobs", "sentences") for k in (512, 8192)]):
        calls = {"predict": model.predict, "nearest": model.nearest, "n=2": partial(model.nearest, n=2)}
        # Each races alone, as only the first contender is warmed up and always repeated.
        seconds = {
            name: race({name: partial(call, rows)}, setting.repeats)[name].seconds for name, call in calls.items()
        }
        knn = partial(faiss.knn, rows, model.cluster_centers_.astype(np.float32), 2)
        seconds["faiss.knn"] = race({"": knn}, setting.repeats)[""].seconds
        yield {
            "case": case,
            **seconds,
            "nearest / predict": seconds["nearest"] / seconds["predict"],
            "n=2 / predict": seconds["n=2"] / seconds["predict"],
            "speed-up": seconds["faiss.knn"] / seconds["n=2"],
        }


def many_centers(setting: Setting) -> Iterator[Row]:
    """`predict` as k grows, beside a search that is flat but rounds to float32."""
    import faiss

    shapes = [(kind, d, k) for kind, d in [("blobs", 3), ("blobs", 16), ("tokens", 384)] for k in (64, 2048, 32768)]
    for case, rows, model in _cases(setting, shapes):
        centers = model.cluster_centers_.astype(np.float32)
        calls = {"dkmeans": partial(model.predict, rows), "faiss.knn": partial(faiss.knn, rows, centers, 1)}
        ours, theirs = (result.seconds / len(rows) * 1e6 for result in race(calls, setting.repeats).values())
        screen = screen_name(rows, centers)
        yield {
            "case": case,
            "screen": screen,
            "dkmeans, µs a row": ours,
            "faiss.knn": theirs,
            "speed-up": theirs / ours,
        }
