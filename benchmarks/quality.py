"""How good the clusters are, on public data."""

import statistics
from collections.abc import Iterator
from functools import partial

import numpy as np
import sklearn.cluster
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris, make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

import dkmeans
from benchmarks import datasets
from benchmarks.harness import Row, Setting, sse, timed

SEEDS = range(5)


def quality(setting: Setting) -> Iterator[Row]:
    """Median SSE over five seeds, as a share above bkmeans', and the median seconds."""
    from bkmeans import BKMeans

    makers = {
        "dkmeans": dkmeans.KMeans,
        "scikit-learn": sklearn.cluster.KMeans,
        "with `n_init=10`": partial(sklearn.cluster.KMeans, n_init=10),
        "bkmeans": BKMeans,
    }
    shares: dict[str, list[float]] = {name: [] for name in makers}
    seconds = dict.fromkeys(makers, 0.0)
    for name, k in datasets.QUALITY:
        rows = datasets.public(setting.public, name)
        dkmeans.KMeans(k).fit(rows)
        runs = [{n: timed(make(n_clusters=k, random_state=s).fit, rows) for n, make in makers.items()} for s in SEEDS]
        errors = {n: statistics.median(sse(rows, run[n].result.cluster_centers_) for run in runs) for n in makers}
        row: Row = {"set": name, "k": k, "bkmeans' SSE": f"{errors['bkmeans']:.4e}"}
        for maker in makers:
            time = statistics.median(run[maker].seconds for run in runs)
            shares[maker].append(errors[maker] / errors["bkmeans"])
            seconds[maker] += time
            row[maker] = f"{shares[maker][-1] - 1:+.2%} ({time:.2g} s)"
        yield row
    totals = {n: f"{statistics.geometric_mean(shares[n]) - 1:+.2%} ({seconds[n]:.3g} s)" for n in makers}
    yield {"set": "geometric mean (total)", **totals}


def recovery(setting: Setting) -> Iterator[Row]:
    """How often every true cluster gets exactly one center."""
    for name in filter(setting.wants, datasets.LABELLED):
        rows, labels = datasets.labelled(setting.public, name)
        true = np.array([rows[labels == label].mean(axis=0) for label in np.unique(labels)])
        fits = (dkmeans.KMeans(len(true), random_state=seed).fit(rows) for seed in range(20))
        apart = [cdist(fit.cluster_centers_, true) for fit in fits]
        right = sum(len(set(each.argmin(0))) == len(set(each.argmin(1))) == len(true) for each in apart)
        yield {"set": name, "right, of 20 seeds": right}

    iris = load_iris().data
    dkmeans.KMeans(3).fit(iris)
    ours = [timed(dkmeans.KMeans(3, random_state=seed).fit, iris) for seed in range(100)]
    theirs = [timed(sklearn.cluster.KMeans(3, n_init=10, random_state=seed).fit, iris) for seed in range(100)]
    yield {
        "Iris: seeds at 78.8514": sum(round(run.result.inertia_, 4) == 78.8514 for run in ours),
        "faster than `n_init=10`": sum(a.seconds < b.seconds for a, b in zip(ours, theirs, strict=True)),
        "median ms": statistics.median(run.seconds for run in ours) * 1e3,
        "`n_init=10`, ms": statistics.median(run.seconds for run in theirs) * 1e3,
    }

    rows = datasets.blobs(setting.rows(1e7), 4, 4)
    worth = np.subtract(*(dkmeans.KMeans(k, random_state=0).fit(rows).inertia_ for k in (7, 8)))
    for ratio in (0.7, 1.1, 1.5, 10):  # what a center for the far rows gains, over what an eighth gains the rest
        far = rows[len(rows) // 2 :][:50]
        far[:] = np.random.default_rng(0).normal([15 + (worth * ratio / 50) ** 0.5, 0, 0, 0], 1, far.shape)
        fits = (dkmeans.KMeans(8, random_state=seed).fit(rows) for seed in range(10))
        own = sum(fit.cluster_sizes_[-1] == 50 for fit in fits)
        yield {"50 far rows: gain over the next best center": ratio, "own center, of 10 seeds": own}


def shapes(setting: Setting) -> Iterator[Row]:
    """Median adjusted Rand index of `SpectralKMeans` over nine seeds."""
    makers = {"circles": partial(make_circles, noise=0.1, factor=0.5), "moons": partial(make_moons, noise=0.1)}
    sets = {f"{name}, {n:,}": partial(make, n) for name, make in makers.items() for n in (500, 100_000)}
    sets["blobs"] = partial(make_blobs, 3000, centers=[[0, 0], [9, 0], [0, 9], [9, 9]])
    for path in sorted((setting.public / "shapes").glob("*.data.gz")):
        name = path.name.partition(".")[0]
        sets[name] = partial(lambda name, random_state: datasets.labelled(setting.public, name), name)
    for name, make in sets.items():
        scores = []
        for seed in range(9):
            rows, labels = make(random_state=seed)
            found = dkmeans.SpectralKMeans(len(np.unique(labels)), random_state=seed).fit_predict(rows)
            scores.append(adjusted_rand_score(labels, found))
        yield {"set": name, "adjusted Rand index": statistics.median(scores)}
