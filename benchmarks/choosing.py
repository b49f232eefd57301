"""How often `best_k` is right, beside the usual rules, and how long a sweep takes."""

import itertools
from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np
import sklearn.cluster
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix

import dkmeans
from benchmarks import datasets, mixtures
from benchmarks.harness import Row, Setting, comparison, duel, timed
from benchmarks.mixtures import CLOUDS, FIRST_SEED, HELD_OUT, MIXTURES, Case
from dkmeans.selection import Sweep

KS = range(1, 12)
RULES = ("`best_k`", "silhouette", "Calinski-Harabasz", "gap")
# The gap statistic's reference draws, and the most rows that it looks at.
GAP_DRAWS, GAP_ROWS = 5, 1000


def choice(setting: Setting) -> Iterator[Row]:
    """Right answers among the mixtures that k-means can recover, and among single clouds."""
    totals: dict[str, Counter[str]] = {}
    for kind in filter(setting.wants, [*MIXTURES, *CLOUDS]):
        right: Counter[str] = Counter()
        for n in range(max(round(20 * setting.scale), 1)):
            case = mixtures.draw(kind, FIRST_SEED + n, setting.rows(1e6) if n == 19 else None)
            sweep = dkmeans.elbow(case.rows, KS, standardize=case.standardize, random_state=0)
            if _is_recovered(case, sweep):
                right.update(["cases", *(rule for rule, k in _choices(case, sweep).items() if k == case.k)])
        totals.setdefault("all clouds" if kind in CLOUDS else "all mixtures", Counter()).update(right)
        yield _line(kind + " (held out)" * (kind in HELD_OUT), right)
    yield from itertools.starmap(_line, totals.items())


def _line(kind: str, right: Counter[str]) -> Row:
    return {"kind": kind, **{column: right[column] for column in ("cases", *RULES)}}


def _is_recovered(case: Case, sweep: Sweep) -> bool:
    """Whether the fit at the true k gives each group a cluster, with an adjusted Rand index of 0.9."""
    labels = sweep.model(case.k).labels_
    owners = contingency_matrix(case.groups, labels).argmax(axis=1)
    return len(set(owners)) == case.k and adjusted_rand_score(case.groups, labels) >= 0.9


def _choices(case: Case, sweep: Sweep) -> dict[str, int]:
    """Each rule's k, where 1 says that there are no groups. The two scores cannot say that."""
    by_score = (sweep.k[np.nanargmax(scores)] for scores in (sweep.silhouette, sweep.calinski_harabasz))
    return dict(zip(RULES, (sweep.best_k or 1, *by_score, _gap_rule(case)), strict=True))


def _gap_rule(case: Case) -> int:
    """The first k whose gap is within a standard error of the next, against a box along the principal axes.

    Tibshirani, Walther and Hastie, 2001.
    """
    rows = case.rows[:GAP_ROWS] - case.rows[:GAP_ROWS].mean(axis=0)
    rows = rows / rows.std(axis=0) if case.standardize else rows
    rotated, rng = rows @ np.linalg.svd(rows, full_matrices=False)[2].T, np.random.default_rng(0)
    boxes = [rng.uniform(rotated.min(axis=0), rotated.max(axis=0), rotated.shape) for _ in range(GAP_DRAWS)]
    own, *noise = (np.log(dkmeans.elbow(each, KS, method="merge", random_state=0).sse) for each in (rows, *boxes))
    gaps, errors = np.mean(noise, axis=0) - own, np.std(noise, axis=0) * np.sqrt(1 + 1 / GAP_DRAWS)
    return KS[np.append(gaps[:-1] >= gaps[1:] - errors[1:], True).argmax()]


def public_choice(setting: Setting) -> Iterator[Row]:
    """`best_k` from a sweep of 2 to twice the true k."""
    for name in filter(setting.wants, ["iris", *datasets.LABELLED]):
        rows, labels = load_iris(return_X_y=True) if name == "iris" else datasets.labelled(setting.public, name)
        k = len(np.unique(labels))
        sweep = partial(dkmeans.elbow, rows, range(2, 2 * k + 1), random_state=0)
        yield {"set": name, "true k": k, **{method: sweep(method=method).best_k for method in ("restart", "merge")}}


def sweeps(setting: Setting) -> Iterator[Row]:
    """A tiny sweep and a long one, against a loop of scikit-learn fits."""

    def loop(rows: np.ndarray, ks: range) -> np.ndarray:
        return np.array([sklearn.cluster.KMeans(k, random_state=0).fit(rows).inertia_ for k in ks])

    def above(sse: np.ndarray, theirs: np.ndarray) -> Row:
        return {"mean SSE": f"{np.mean(sse / theirs) - 1:+.2%}", "worst SSE": f"{np.max(sse / theirs) - 1:+.2%}"}

    rows, ks = datasets.blobs(150, 7, 10), range(2, 11)
    if setting.wants(case := "k=2..10, 150 x 7"):
        ours = partial(dkmeans.elbow, rows, ks, random_state=0)
        row = duel(case, ours, "scikit-learn fits", partial(loop, rows, ks), setting.repeats)
        yield row | above(row["results"][0].sse, row["results"][1])

    rows, ks = np.random.default_rng(0).standard_normal((setting.rows(1e5), 16), np.float32), range(2, 201)
    if setting.wants(case := "k=2..200, 100k x 16 noise"):
        # The whole loop takes many minutes. The middle k of each eleven stands for them, the last k for itself.
        dkmeans.elbow(rows[:6000], range(2, 70, 22))
        mine, some = timed(partial(dkmeans.elbow, rows, ks, random_state=0)), timed(loop, rows, ks[5::11])
        seconds = 11 * some.seconds + timed(loop, rows, ks[-1:]).seconds
        row = comparison(case, mine.seconds, "scikit-learn fits, timed at every 11th k", seconds)
        yield row | above(mine.result.sse[5::11], some.result)
