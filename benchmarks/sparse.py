"""Sparse rows: TF-IDF beside scikit-learn, and peak memory."""

import itertools
import json
from collections.abc import Iterator
from functools import partial

import numpy as np
import scipy.sparse as sp
import sklearn.cluster
from sklearn.feature_extraction.text import TfidfVectorizer

import dkmeans
from benchmarks import vectors
from benchmarks.harness import Row, Setting, comparison, timed
from benchmarks.limits import run_python

# A short text is one of WordNet's glosses, and a long one this many in a row of its files, which are sorted by topic.
TEXTS = {"short": 1, "long": 25}
FIT = """
import json, sys, dkmeans

def peak_after_fit(path):
    model = dkmeans.KMeans(int(sys.argv[3]), memory_limit="256MB", random_state=0).fit(path)
    model.labels_.compute()
    return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM")) / 1e3

small, large = map(peak_after_fit, sys.argv[1:3])
print(json.dumps({"peak MB": round(large), "above a small fit": round(large - small)}))
"""


def sparse(setting: Setting) -> Iterator[Row]:
    """scikit-learn takes seconds to minutes on each case, so it runs once."""
    for name, length in TEXTS.items():
        texts = [" ".join(some) for some in itertools.batched(vectors.glosses(), length, strict=False)]
        rows = TfidfVectorizer().fit_transform(texts[: setting.rows(len(texts))])
        for k, given in (50, True), (500, True), (50, False), (500, False):
            case = f"{name} texts, {rows.shape[0]:,} x {rows.shape[1]:,}, k={k}"
            if setting.wants(case := f"{case}, {'20 iterations' if given else 'default fit'}"):
                yield _compare(case, rows, k, given, setting.repeats)


def _compare(case: str, rows: sp.csr_matrix, k: int, given: bool, repeats: int) -> Row:
    start = rows[np.random.default_rng(0).choice(rows.shape[0], k, replace=False)].toarray()
    options = {"init": start, "max_iter": 20, "tol": 0} if given else {"random_state": 0}
    runs = [timed(dkmeans.KMeans(k, **options).fit, rows) for _ in range(1 + (repeats if given else 1))]
    ours = sorted(runs[1:], key=lambda run: run.seconds)[(len(runs) - 1) // 2]  # The first run compiles.
    theirs = timed(sklearn.cluster.KMeans(k, **options).fit, rows)
    mine, other = (_sse(rows, run.result.cluster_centers_) for run in (ours, theirs))
    figures = {"iterations": f"{ours.result.n_iter_} and {theirs.result.n_iter_}", "SSE": f"{mine / other - 1:+.2%}"}
    return comparison(case, ours.seconds, "scikit-learn", theirs.seconds) | figures


def _sse(rows: sp.csr_matrix, centers: np.ndarray) -> float:
    by_feature, squares = np.ascontiguousarray(centers.T), np.einsum("ij,ij->i", centers, centers)
    strips = (rows[low : low + 10_000] for low in range(0, rows.shape[0], 10_000))
    return np.square(rows.data).sum() + sum((squares - 2 * (strip @ by_feature)).min(axis=1).sum() for strip in strips)


def sparse_memory(setting: Setting) -> Iterator[Row]:
    """A fit and its labels from one .npz file, beside a process that has made a small fit."""
    sp.save_npz(small := setting.scratch / "small.npz", _topics(6000, 20_000, 20), compressed=False)
    run_python(FIT, small, small, 20)  # Compiling takes memory too.
    for n, d, k in (1e5, 1 << 20, 20), (3e6, 20_000, 20):
        sp.save_npz(path := setting.scratch / "rows.npz", rows := _topics(setting.rows(n), d, k), compressed=False)
        case = f"{rows.shape[0]:,} x {d:,} ({rows.nnz * 12 / 1e6:,.0f} MB), k={k}"
        bound = round(256 + max(6 * 8 * k * d / 1e6, 128))  # the limit, and the centers or the sample
        yield {"case": case, "limit": "256MB", "bound, MB": bound, **json.loads(run_python(FIT, small, path, k)[-1])}


def _topics(n: int, d: int, k: int) -> sp.csr_array:
    """Forty words a row: twenty from its topic's fifty, and twenty from all."""
    draw = partial(np.random.default_rng(0).integers, dtype=np.int32)
    words = np.hstack([50 * draw(k, size=(n, 1)) + draw(50, size=(n, 20)), draw(d, size=(n, 20))])
    rows = sp.csr_array((np.ones(words.size), words.ravel(), np.arange(n + 1, dtype=np.int32) * 40), (n, d))
    rows.sum_duplicates()
    return rows
