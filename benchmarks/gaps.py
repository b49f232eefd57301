"""Rows with 30% of their cells missing at random."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks import datasets
from benchmarks.harness import Row, Setting, race
from dkmeans import KMeans
from dkmeans.metrics import adjusted_rand_score


def gaps(setting: Setting) -> Iterator[Row]:
    """Twenty iterations beside those on the complete rows, and how well default fits agree with that of those."""
    for n, d, k in (4e6, 4, 8), (2e6, 16, 32), (1e6, 48, 12), (3e5, 240, 20), (2e5, 128, 256):
        if not setting.wants(case := f"{int(n):,} x {d}, k={k}"):
            continue
        complete = datasets.blobs(setting.rows(n), d, k // 2)
        rows = np.where(np.random.default_rng(0).random(complete.shape, np.float32) < 0.3, np.nan, complete)
        twenty = partial(KMeans, k, init=complete[:k], max_iter=20, tol=0)
        fits = {"gaps": partial(twenty(missing="partial").fit, rows), "complete": partial(twenty().fit, complete)}
        ours, theirs = (run.seconds / run.result.n_iter_ for run in race(fits, setting.repeats).values())
        truth = KMeans(k, random_state=0).fit_predict(complete)
        partly = KMeans(k, missing="partial", random_state=1).fit_predict(rows)
        filled = KMeans(k, random_state=1).fit_predict(np.where(np.isnan(rows), np.nanmean(rows, axis=0), rows))
        yield {
            "case": case,
            "an iteration, s": ours,
            "times a complete one": ours / theirs,
            'adjusted Rand index, `"partial"`': adjusted_rand_score(truth, partly),
            "filled with means": adjusted_rand_score(truth[partly >= 0], filled[partly >= 0]),
        }
