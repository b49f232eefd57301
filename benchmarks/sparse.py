"""Sparse rows: TF-IDF beside scikit-learn, and peak memory."""

import json
from collections.abc import Iterator
from functools import partial

import numpy as np
import scipy.sparse as sp
import sklearn.cluster
from sklearn.feature_extraction.text import TfidfVectorizer

import dkmeans
from benchmarks.harness import Row, Setting, comparison, timed
from benchmarks.limits import FIT_AND_LABEL, run_python

# Files in the `--data` folder, with one text a line.
TEXTS = {"short": "texts.txt", "long": "long_texts.txt"}


def sparse(setting: Setting) -> Iterator[Row]:
    """scikit-learn takes seconds to minutes on each case, so it runs once."""
    for name, file in TEXTS.items():
        texts = (setting.public / file).read_text(encoding="utf-8").splitlines()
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
    """`dkmeans fit` of one .npz file. The bound is the limit plus six copies of the centers."""
    for n, d, k in (1e5, 1 << 20, 20), (3e6, 20_000, 20):
        for n_rows in 6000, setting.rows(n):  # The first run compiles.
            sp.save_npz(path := setting.scratch / "rows.npz", rows := _topics(n_rows, d, k), compressed=False)
            options = "-k", k, "--seed", 0, "--memory-limit", "256MB", "-o", setting.scratch / "out.zarr", "--overwrite"
            *summary, figures = run_python(FIT_AND_LABEL, "fit", path, *options)
        case = f"{n_rows:,} x {d:,} ({rows.nnz * 12 / 1e6:,.0f} MB), k={k}"
        passes, bound = json.loads("".join(summary))["n_passes"], round(256 + 6 * 8 * k * d / 1e6)
        yield {"case": case, "passes": passes, "limit and centers, MB": bound, **json.loads(figures)}


def _topics(n: int, d: int, k: int) -> sp.csr_array:
    """Forty words a row: twenty from its topic's fifty, and twenty from all."""
    draw = partial(np.random.default_rng(0).integers, dtype=np.int32)
    words = np.hstack([50 * draw(k, size=(n, 1)) + draw(50, size=(n, 20)), draw(d, size=(n, 20))])
    rows = sp.csr_array((np.ones(words.size), words.ravel(), np.arange(n + 1, dtype=np.int32) * 40), (n, d))
    rows.sum_duplicates()
    return rows
