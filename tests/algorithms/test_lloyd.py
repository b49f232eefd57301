"""From the same starting centers, a fit is plain Lloyd's."""

import dask.array as da
import numpy as np
import pytest
import sklearn.cluster
import zarr
from sklearn.datasets import load_digits, load_iris
from sklearn.preprocessing import StandardScaler

from dkmeans import KMeans
from tests import reference

SETS = {
    "iris": (load_iris().data, [0, 1, 2]),
    "digits": (load_digits().data, range(10)),
    "random": (reference.blobs(3000, 5, 12, spread=3), range(7)),
}


@pytest.fixture(params=["threads", "processes"])
def scheduler(request):
    if request.param == "processes":
        request.getfixturevalue("client")


def as_input(X, form, folder):
    if form == "zarr":
        zarr.create_array(folder / "X.zarr", data=X, chunks=(len(X) // 5, 3))
        return folder / "X.zarr"
    return da.from_array(X, chunks=(len(X) // 3, 2)) if form == "dask" else X


@pytest.mark.usefixtures("scheduler", "small_blocks")
@pytest.mark.parametrize("form", ["numpy", "dask", "zarr"])
@pytest.mark.parametrize("name", SETS)
def test_matches_numpy_and_scikit_learn(name, form, tmp_path):
    X, first = SETS[name]
    model = KMeans(len(first), init=X[first], tol=0).fit(as_input(X, form, tmp_path))
    states = reference.lloyd(X, X[first])
    peer = sklearn.cluster.KMeans(len(first), init=X[first], tol=0).fit(X)
    for cost, centers, labels in (states[-1], (peer.inertia_, peer.cluster_centers_, peer.labels_)):
        np.testing.assert_array_equal(model.labels_, labels)
        np.testing.assert_allclose(model.cluster_centers_, centers, rtol=1e-9, atol=1e-12)
        assert model.inertia_ == pytest.approx(cost, rel=1e-10)
    np.testing.assert_allclose(model.inertia_history_[:-1], [state[0] for state in states[1:]], rtol=1e-10)
    assert (model.n_iter_, model.converged_) == (peer.n_iter_, True)


@pytest.mark.parametrize("options", [{"tol": 1e-2}, {"tol": 1e-4}, {"max_iter": 1}, {"max_iter": 4}])
def test_stops_where_scikit_learn_does(options):
    X = reference.blobs(5000, 4, 20, spread=4)
    model, peer = (cls(6, init=X[:6], **options).fit(X) for cls in (KMeans, sklearn.cluster.KMeans))
    assert (model.n_iter_, model.converged_) == (peer.n_iter_, "tol" in options)
    np.testing.assert_array_equal(model.labels_, peer.labels_)
    np.testing.assert_array_equal(model.cluster_sizes_, np.bincount(peer.labels_))


def test_a_huge_offset_does_not_end_a_run_early():
    X = np.round(reference.blobs(2000, 2, 20, spread=4))
    near, far = (KMeans(6, init=X[:6] + offset, tol=0).fit(X + offset) for offset in (0, 2.0**40))
    assert far.n_iter_ == near.n_iter_
    np.testing.assert_array_equal(far.labels_, near.labels_)


def test_relocates_empty_clusters_as_scikit_learn_does():
    X = reference.blobs(500, 2, 4)
    init = np.concatenate([X[:3], [[1e3, 1e3]]])
    model, peer = (cls(4, init=init, tol=0).fit(X) for cls in (KMeans, sklearn.cluster.KMeans))
    np.testing.assert_allclose(model.cluster_centers_, peer.cluster_centers_)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("chunk_rows", [None, 97])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("metric", reference.SCIPY_NAMES)
def test_each_metric_matches_its_reference(metric, weighted, chunk_rows):
    X = reference.blobs(600, 3, 9, spread=3, seed=1)
    weights = np.random.default_rng(0).integers(4, size=len(X)) if weighted else None
    source = da.from_array(X, chunks=(chunk_rows, 2)) if chunk_rows else X
    model = KMeans(5, metric=metric, init=X[:5], tol=0).fit(source, sample_weight=weights)
    cost, centers, labels = min(reference.lloyd(X, X[:5], metric, weights), key=lambda state: state[0])
    np.testing.assert_allclose(model.cluster_centers_, centers, rtol=1e-9)
    np.testing.assert_array_equal(model.labels_, labels)
    assert model.inertia_ == pytest.approx(cost) == -model.score(source, sample_weight=weights)
    expected = reference.costs(X, centers, metric) ** (0.5 if metric == "euclidean" else 1)
    np.testing.assert_allclose(model.transform(source), expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(12))
def test_chebyshev_returns_the_best_state_it_saw(seed):
    X = reference.blobs(80, 4, 3, spread=6, seed=seed)
    model = KMeans(4, metric="chebyshev", init=X[:4], tol=0).fit(X)
    assert model.inertia_ == pytest.approx(min(state[0] for state in reference.lloyd(X, X[:4], "chebyshev")))
    assert model.n_iter_ < 300
    np.testing.assert_array_equal(model.labels_, model.predict(X))


def test_chebyshev_does_not_wander_for_ever_among_many_features():
    X = np.random.default_rng(0).normal(size=(4000, 100))
    model, endless = (KMeans(8, metric="chebyshev", init=X[:8], tol=tol, max_iter=100).fit(X) for tol in (1e-4, 0))
    assert model.n_iter_ <= model.inertia_history_.argmin() + 22 < endless.n_iter_
    assert model.inertia_ == pytest.approx(endless.inertia_)


@pytest.mark.parametrize(
    "column",
    [
        np.random.default_rng(0).standard_cauchy(4000) ** 5,
        np.random.default_rng(0).integers(3, size=4001),
        1e9 + np.arange(1000) * 2.0**-20,
        np.array([-1e150, 5e-324, 1e-300, 1e150]),
        np.array([7.0]),
    ],
)
def test_medians_are_exact_on_awkward_values(column):
    model = KMeans(1, metric="manhattan", init=[[0.0]]).fit(column[:, None].astype(float))
    assert model.cluster_centers_[0, 0] == np.median(column)


def test_weighted_medians_are_exact_from_any_start():
    rng = np.random.default_rng(0)
    for _ in range(150):
        n, d = rng.integers(1, 300), rng.integers(1, 20)
        X = rng.standard_cauchy((n, d)).round(rng.integers(3)) * rng.choice([2.0**-1060, 1, 1e9], d)
        weights, start = rng.integers(1, 4, n), X[:1] * rng.choice([0, 1, 100])
        model = KMeans(1, metric="manhattan", init=start, max_iter=1).fit(X, sample_weight=weights)
        np.testing.assert_allclose(model.cluster_centers_[0], reference.center(X, weights, "manhattan"), 1e-15, 1e-322)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_standardizing_equals_scaling_first(metric):
    X = np.column_stack([reference.blobs(900, 3, 6, spread=3) * [1, 1e4, 1e-3] + 500, np.full(900, 0.1)])
    weights = np.random.default_rng(0).integers(1, 4, size=900)
    scaler = StandardScaler().fit(X, sample_weight=weights)
    model = KMeans(4, metric=metric, init=X[:4], tol=0, standardize=True).fit(X, sample_weight=weights)
    cost, centers, labels = reference.lloyd(scaler.transform(X), scaler.transform(X[:4]), metric, weights)[-1]
    np.testing.assert_allclose(model.cluster_centers_, scaler.inverse_transform(centers), rtol=1e-9)
    np.testing.assert_array_equal(model.labels_, labels)
    np.testing.assert_array_equal(model.predict(X[:50]), labels[:50])
    assert model.inertia_ == pytest.approx(cost)
