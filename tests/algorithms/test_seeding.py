import dask.array as da
import numpy as np
import pytest
import sklearn.cluster
from sklearn.datasets import load_digits, load_iris

from dkmeans import KMeans, open_data
from dkmeans.algorithms.sampling import draw_by_weight
from dkmeans.engine import Transform, open_rows
from tests import reference


def test_every_seed_finds_the_optimum_of_iris():
    X = load_iris().data
    assert {round(KMeans(3, random_state=seed).fit(X).inertia_, 4) for seed in range(100)} == {78.8514}


@pytest.mark.parametrize(
    ("X", "k"),
    [
        (load_digits().data, 30),
        (reference.blobs(3000, 2, 50, spread=0.4), 50),
        (np.random.default_rng(0).standard_t(2, (3000, 4)), 25),
    ],
    ids=["digits", "blobs", "heavy tails"],
)
def test_the_default_beats_ten_restarts(X, k):
    peer = sklearn.cluster.KMeans(k, n_init=10, random_state=0).fit(X)
    assert np.median([KMeans(k, random_state=seed).fit(X).inertia_ for seed in range(3)]) <= peer.inertia_


@pytest.mark.parametrize("seed", range(3))
def test_a_few_far_rows_in_one_chunk_get_their_own_center(seed):
    X = reference.blobs(1_000_000, 2, 3).astype("f4")
    X[700_000:700_005] = 1000
    model = KMeans(4, random_state=seed).fit(da.from_array(X, chunks=(100_000, 2)))
    assert model.cluster_sizes_[-1] == 5


def test_weights_decide_where_centers_go():
    X = np.random.default_rng(0).normal(size=(50_000, 1))
    weights = np.full(len(X), 1e-12)
    X[:3, 0], weights[:3] = [-3, 0.5, 3], 1e-3
    model = KMeans(3, random_state=0).fit(X, sample_weight=weights)
    np.testing.assert_allclose(np.sort(model.cluster_centers_[:, 0]), [-3, 0.5, 3], atol=1e-3)


def test_one_value_that_nearly_all_rows_share_hides_no_other():
    X = np.zeros((200_000, 1))
    X[[5, 70_000, 199_999], 0] = 1, 2, 3
    assert KMeans(4, random_state=0).fit(X).inertia_ == 0


def test_the_default_makes_few_passes_and_counts_them_truly():
    X, reads = reference.blobs(1_000_000, 8, 32, spread=6).astype("f4"), []

    def counted(chunk):
        reads.append(len(chunk))
        return chunk

    source = da.from_array(X, chunks=(250_000, 8)).map_blocks(counted, meta=X[:0])
    model = KMeans(16, memory_limit=0, random_state=0).fit(source)
    assert sum(reads) / len(X) == model.n_passes_ <= 12
    assert model.converged_


def test_random_starts_are_distinct_rows_and_run_plain_lloyd():
    X = np.repeat(np.arange(6.0), [100, 1, 1, 1, 1, 1])[:, None]
    model = KMeans(6, init="random", n_init=1, max_iter=1, random_state=0).fit(X)
    assert sorted(model.cluster_centers_[:, 0]) == list(range(6))


def test_restarts_share_their_passes_and_the_best_is_kept():
    X = reference.blobs(2000, 2, 15, spread=0.3)
    one, many = (KMeans(15, init="random", n_init=n, max_iter=20, random_state=1).fit(X) for n in (1, "auto"))
    assert many.inertia_ < one.inertia_
    assert many.n_passes_ < 30


def test_a_sample_estimates_sums_without_bias():
    rng = np.random.default_rng(0)
    X, weights = rng.random((20_000, 1)), rng.pareto(1.2, 20_000)
    with open_rows(open_data(X), 1, transform=Transform(), weights=weights) as rows:
        samples = [draw_by_weight(rows, 400, seed)[0].head(200) for seed in range(200)]
    estimates = [sample.weights @ sample.values[:, 0] for sample in samples]
    assert np.mean(estimates) == pytest.approx(weights @ X[:, 0], rel=0.015)
