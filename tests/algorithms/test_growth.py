"""The default fit at large k."""

import dask.array as da
import numpy as np
import pytest
import sklearn.cluster
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning

from dkmeans import KMeans, MiniBatchKMeans, elbow, open_data
from dkmeans.algorithms import seeding
from dkmeans.algorithms.seeding import growth, large_sample, samples


@pytest.fixture(autouse=True)
def small_inputs_are_large(monkeypatch):
    monkeypatch.setattr(seeding, "_LEAST_GROWN_WORK", 0)


@pytest.fixture
def small_samples(monkeypatch):
    monkeypatch.setattr(large_sample, "_LEAST_ROWS", 0)
    monkeypatch.setattr(large_sample, "_ROWS_A_CENTER", 64)


def groups(n, d, k, spread):
    rng = np.random.default_rng(0)
    labels = rng.integers(k, size=n)
    return (rng.uniform(-10, 10, (k, d))[labels] + spread * rng.normal(size=(n, d))).astype("f4"), labels


def cloud(n, d):
    return (np.random.default_rng(0).standard_t(5, (n, d)) / np.arange(1, d + 1) ** 0.5).astype("f4")


def sse(X, labels):
    return sum(np.square(X[labels == label] - X[labels == label].mean(axis=0)).sum() for label in np.unique(labels))


@pytest.mark.parametrize("d", [2, 48])
def test_the_fit_is_exact_and_beats_scikit_learn(d):
    X = cloud(8000, d)
    model = KMeans(200, random_state=0).fit(X)
    squares = cdist(X, model.cluster_centers_, "sqeuclidean")
    np.testing.assert_array_equal(model.labels_, squares.argmin(axis=1))
    assert model.inertia_ == pytest.approx(squares.min(axis=1).sum(), rel=1e-9)
    assert model.inertia_history_[-1] == model.inertia_
    assert len(model.inertia_history_) == model.n_iter_
    assert model.cluster_sizes_.all()
    assert model.inertia_ < sklearn.cluster.KMeans(200, random_state=0).fit(X).inertia_


@pytest.mark.parametrize(
    ("d", "spread"), [(2, 0.01), (48, 2), (48, 1e-3)], ids=["floats", "bytes", "too tight for bytes"]
)
def test_every_distinct_group_gets_a_center(d, spread):
    X, labels = groups(12_000, d, 150, spread)
    assert KMeans(150, random_state=0).fit(X).inertia_ <= sse(X, labels) * 1.001


def test_groups_too_tight_for_float32_are_left_to_the_search():
    X, labels = groups(3000, 2, 70, 0)
    X = X + np.random.default_rng(0).normal(0, 1e-9, X.shape)
    assert KMeans(70, random_state=0).fit(X).inertia_ <= sse(X, labels) * 1.001


def test_fewer_distinct_rows_than_clusters_are_each_found():
    with pytest.warns(ConvergenceWarning, match="Found 50 distinct"):
        assert KMeans(80, random_state=0).fit(groups(2000, 40, 50, 0)[0]).inertia_ == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("n", [64, 65, 100])
def test_there_may_be_hardly_more_rows_than_clusters(n):
    assert KMeans(64, random_state=0).fit(cloud(n, 40)).cluster_sizes_.all()


def test_a_step_that_does_not_pay_is_not_taken_unless_tol_is_zero():
    X = cloud(8000, 48)
    quick = KMeans(200, tol=1e-2, random_state=0).fit(X)
    assert (quick.n_iter_, quick.n_passes_, quick.converged_) == (1, 3, True)
    full = KMeans(200, tol=0, random_state=0).fit(X)
    means = [X[full.labels_ == label].mean(axis=0, dtype=float) for label in range(200)]
    np.testing.assert_allclose(full.cluster_centers_, means, atol=1e-9)
    assert full.inertia_ <= quick.inertia_


@pytest.mark.parametrize(("d", "metric"), [(3, "euclidean"), (40, "euclidean"), (40, "cosine")])
def test_the_result_is_the_same_for_any_chunks_and_limit(small_samples, d, metric):
    X, weights = cloud(60_000, d), np.random.default_rng(1).pareto(2, 60_000)
    X[::7] = np.nan
    fits = [
        KMeans(70, metric=metric, max_iter=2, memory_limit=limit, random_state=0).fit(
            open_data(source, nodata=np.nan), sample_weight=weights
        )
        for source, limit in [(X, "auto"), (da.from_array(X, chunks=(7001, d)), 0)]
    ]
    np.testing.assert_array_equal(*(np.asarray(fit.labels_) for fit in fits))
    np.testing.assert_allclose(*(fit.cluster_centers_ for fit in fits), atol=1e-9)


def test_cosine_centers_are_good_directions():
    X = cloud(8000, 48) + 0.3
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    model = KMeans(200, metric="cosine", random_state=0).fit(X)
    np.testing.assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)
    peer = sklearn.cluster.KMeans(200, random_state=0).fit(unit).cluster_centers_
    assert model.inertia_ < cdist(X, peer, "cosine").min(axis=1).sum()


def test_weights_decide_where_centers_go():
    X = cloud(8000, 40)
    X[:4000] += 20
    model = KMeans(100, random_state=0).fit(X, sample_weight=np.repeat([1e-6, 1], 4000))
    assert (model.cluster_centers_[:, -1] > 10).sum() <= 1


@pytest.mark.parametrize("far", [300, 1e20])
def test_a_few_far_rows_get_their_own_center_from_a_sample(small_samples, far):
    X = cloud(100_000, 40)
    X[70_000:70_003] = far
    model = KMeans(70, max_iter=3, random_state=0).fit(X)
    assert model.cluster_sizes_[model.labels_[70_000]] == 3


def test_a_row_that_is_not_finite_is_named():
    X = cloud(50_000, 40)
    X[31_234, 5] = np.nan
    with pytest.raises(ValueError, match="NaN at row 31234"):
        KMeans(70, random_state=0).fit(X)


def test_other_metrics_grow_their_start_only_where_a_sample_would_be_thin(monkeypatch):
    X, calls, grown = cloud(4000, 40), [], growth.grown
    monkeypatch.setattr(growth, "grown", lambda *arguments: calls.append(1) or grown(*arguments))
    searched = KMeans(70, metric="manhattan", random_state=0).fit(X)
    assert not calls
    monkeypatch.setattr(samples, "SAMPLE_BYTES", 100_000)
    assert KMeans(70, metric="manhattan", random_state=0).fit(X).inertia_ < searched.inertia_ * 1.02
    assert calls


@pytest.mark.parametrize(("sample_bytes", "passes"), [(64 << 20, 2), (100_000, 3)])
def test_mini_batch_gets_the_same_start(monkeypatch, sample_bytes, passes):
    monkeypatch.setattr(samples, "SAMPLE_BYTES", sample_bytes)
    X = cloud(8000, 48)
    model = MiniBatchKMeans(200, random_state=0).fit(X)
    assert model.n_passes_ == passes
    assert model.inertia_ < KMeans(200, random_state=0).fit(X).inertia_ * 1.003


def test_a_sweep_grows_its_large_ks_from_one_sample(monkeypatch):
    X, calls, grown = cloud(4000, 48), [], growth.grown
    monkeypatch.setattr(growth, "grown", lambda rows, ks, *rest: calls.append(ks) or grown(rows, ks, *rest))
    sweep = elbow(X, [4, 70, 90], random_state=0)
    assert calls == [[70, 90]]
    assert sweep.sse[-1] == pytest.approx(KMeans(90, random_state=0).fit(X).inertia_, rel=0.01)


def test_small_clusters_of_noise_beat_the_search(monkeypatch):
    """All rows move at once, and on noise they are all tempted by the same light or empty cluster."""
    X = np.random.default_rng(0).normal(size=(3000, 128)).astype("f4")
    grown = KMeans(128, random_state=0).fit(X)
    monkeypatch.setattr(seeding, "_LEAST_GROWN", np.inf)
    assert grown.inertia_ < KMeans(128, random_state=0).fit(X).inertia_
