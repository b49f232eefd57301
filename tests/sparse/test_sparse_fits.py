"""What works on dense rows works on sparse ones, and gives the same."""

import copy
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.cluster
from sklearn import metrics as reference
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from dkmeans import KMeans, MiniBatchKMeans, SpectralKMeans, elbow, load_model, metrics, plot


def topics(n=900, d=30_000, k=6, length=30, seed=0):
    """Word counts: half of a text's words are its topic's, and half are anyone's."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(k, size=n)
    words = np.hstack([truth[:, None] * 40 + rng.integers(40, size=(n, length)), rng.integers(d, size=(n, length))])
    return sp.csr_array((np.ones(words.size), (np.arange(n).repeat(2 * length), words.ravel())), (n, d)), truth


@pytest.mark.filterwarnings("ignore:.*all zero")
@pytest.mark.parametrize("seed", range(24))
def test_from_the_same_centers_sparse_and_dense_rows_get_the_same_labels(seed):
    rng = np.random.default_rng(seed)
    n, d, k = rng.integers(100, 400), rng.choice([3, 50, 9000]), rng.integers(1, 30)
    X = (rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.7 / np.arange(1, d + 1) ** 0.7)).astype(
        rng.choice(["f4", "f8"])
    )
    init = X[X.any(axis=1)][:k] + 0.1 * X[X.any(axis=1)][-k:]
    model = KMeans(k, init=init, metric=("euclidean", "cosine")[seed % 2], max_iter=rng.choice([1, 100]))
    weights = rng.random(n) if seed % 3 else None
    ours, theirs = (sklearn.clone(model).fit(each, sample_weight=weights) for each in (sp.csr_array(X), X))
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    assert ours.inertia_history_ == pytest.approx(theirs.inertia_history_, rel=1e-9)
    np.testing.assert_allclose(ours.transform(sp.csr_array(X)), theirs.transform(X), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("d", [300, 30_000])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("estimator", [KMeans, MiniBatchKMeans])
def test_the_default_seeding_finds_the_topics(estimator, metric, d):
    X, truth = topics(d=d)
    assert reference.adjusted_rand_score(truth, estimator(6, metric=metric, random_state=0).fit(X).labels_) == 1


def test_the_default_fit_beats_ten_restarts_of_scikit_learn():
    X = normalize(topics(n=1500, d=5000, k=40, length=6)[0])
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    theirs = sklearn.cluster.KMeans(40, n_init=10, random_state=0).fit(X)
    assert KMeans(40, random_state=0).fit(X).inertia_ < theirs.inertia_


def test_random_starts_are_different_rows():
    X = sp.vstack([sp.eye_array(4, 50)] * 30)
    assert KMeans(4, init="random", n_init=1, max_iter=1, random_state=0).fit(X).inertia_ == 0


def test_spectral_clustering_takes_sparse_rows():
    X, truth = topics(n=300, d=300, k=3)
    assert reference.adjusted_rand_score(truth, SpectralKMeans(3, random_state=0).fit_predict(X)) == 1


@pytest.mark.parametrize("method", ["restart", "merge"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_sweep_counts_the_topics(method, metric):
    assert elbow(topics(d=12_000)[0], range(2, 9), method=method, metric=metric, random_state=0).best_k == 6


def test_sparse_noise_has_no_best_k():
    assert elbow(topics(k=1)[0], range(2, 6), metric="cosine", random_state=0).best_k is None


def test_the_scores_are_scikit_learns():
    X, truth = topics(n=200, d=500)
    for name in "calinski_harabasz_score", "davies_bouldin_score", "silhouette_score":
        assert getattr(metrics, name)(X, truth) == pytest.approx(getattr(reference, name)(X.toarray(), truth))
    expected = reference.silhouette_score(X, truth, metric="cosine")
    assert metrics.silhouette_score(X, truth, metric="cosine") == pytest.approx(expected)


def test_a_callback_and_a_checkpoint_see_dense_centers(tmp_path):
    X, seen = topics()[0], []

    def stop(iteration):
        seen.append(iteration.centers)
        raise KeyboardInterrupt

    model = KMeans(6, init=X[:6].toarray(), checkpoint=tmp_path / "state.zarr", callback=stop)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X)
    assert isinstance(seen[0], np.ndarray)
    with pytest.raises(ValueError, match="checkpoint"):
        model.set_params(callback=None).fit(X[:, ::-1])
    model.fit(X).save(tmp_path / "model.zarr")
    expected = KMeans(6, init=X[:6].toarray()).fit(X).labels_
    np.testing.assert_array_equal(load_model(tmp_path / "model.zarr").predict(X), expected)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"standardize": True}, "centering would fill them in"),
        ({"metric": "manhattan"}, "must be 'euclidean' or 'cosine'"),
        ({"metric": "chebyshev"}, "must be 'euclidean' or 'cosine'"),
    ],
)
def test_what_would_fill_the_rows_in_is_refused(parameters, message):
    X = topics(n=50, d=300)[0]
    with pytest.raises(ValueError, match=message):
        KMeans(2, **parameters).fit(X)
    with pytest.raises(ValueError, match=message):
        KMeans(2, **parameters).fit(X.toarray()).predict(X)


def test_a_million_features_take_a_few_copies_of_the_centers():
    X, truth = topics(n=3000, d=1 << 20, k=4)
    KMeans(4, random_state=0).fit(X[:50, :30_000])  # Compiling takes memory too.
    tracemalloc.start()
    model = KMeans(4, memory_limit="16MB", random_state=0).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert reference.adjusted_rand_score(truth, model.labels_) == 1
    assert peak < 16e6 + 6 * model.cluster_centers_.nbytes


@pytest.mark.filterwarnings("ignore:.*all zero")
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_calls_after_a_fit_give_what_they_give_for_dense_rows(metric, tmp_path):
    dense = topics(n=200, d=300)[0].toarray() * np.random.default_rng(0).random((200, 300))
    dense[5] = 0
    model, X = KMeans(6, metric=metric, random_state=0).fit(dense), sp.csr_array(dense)
    for n in None, 3:
        np.testing.assert_allclose(model.nearest(X, n), model.nearest(dense, n))
    np.testing.assert_array_equal(model.exemplars(X, 4), model.exemplars(dense, 4))
    np.testing.assert_allclose(model.describe(X), model.describe(dense), atol=1e-12)
    assert model.score(X) == pytest.approx(model.score(dense))
    model.predict_to(X, tmp_path / "labels.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "labels.npy"), model.labels_)
    for fitted in model, MiniBatchKMeans(6, metric=metric, random_state=0).fit(dense):
        ours, theirs = (copy.deepcopy(fitted).partial_fit(each[:50]) for each in (X, dense))
        np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-12)


def test_wide_centers_take_an_update():
    X, truth = topics()
    model = KMeans(6, random_state=0).fit(X[:600]).partial_fit(X[600:])
    assert reference.adjusted_rand_score(truth, model.predict(X)) == 1
    np.testing.assert_allclose(model.cluster_centers_[0], X[model.predict(X) == 0].mean(axis=0), atol=1e-12)


def test_a_plot_shows_the_principal_components_of_sparse_rows():
    X = topics(n=300, k=3)[0]
    ax = plot.clusters(KMeans(3, random_state=0).fit(X), X)
    exact = PCA(2, random_state=0).fit(X)
    assert f"{exact.explained_variance_ratio_[0]:.0%}" in ax.get_xlabel()
    np.testing.assert_allclose(np.std(ax.collections[0].get_offsets(), axis=0), exact.transform(X).std(axis=0))
