import pickle

import dask.array as da
import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from dkmeans import KMeans, open_data
from tests.reference import blobs, costs

X = blobs(600, 3, 8, spread=3)
EXCUSED = {
    f"check_sample_weight_equivalence_on_{kind}_data": "random draws follow a row's position"
    for kind in ("dense", "sparse")
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([KMeans()], expected_failed_checks=lambda _: EXCUSED)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_works_in_a_pipeline_and_a_grid_search():
    pipeline = make_pipeline(StandardScaler(), KMeans(random_state=0))
    search = GridSearchCV(pipeline, {"kmeans__n_clusters": [2, 5]}, cv=2).fit(X)
    assert search.best_params_ == {"kmeans__n_clusters": 5}
    assert search.best_estimator_.get_feature_names_out().tolist() == [f"kmeans{j}" for j in range(5)]


def test_eager_input_gives_arrays_and_lazy_input_stays_lazy():
    eager, lazy = (KMeans(3, random_state=0).fit(source) for source in (X, da.from_array(X, chunks=100)))
    assert (type(eager.labels_), eager.labels_.dtype) == (np.ndarray, np.int32)
    assert (type(lazy.labels_), lazy.labels_.compute().dtype) == (da.Array, np.int32)
    assert isinstance(lazy.transform(da.from_array(X)), da.Array)
    assert isinstance(lazy.predict(X), np.ndarray)


def test_lazy_labels_are_of_the_fit_that_made_them():
    model = KMeans(3, random_state=0).fit(da.from_array(X))
    labels, expected = model.labels_, model.predict(X)
    model.cluster_centers_[:] = 0
    np.testing.assert_array_equal(labels, expected)


def test_a_pickle_holds_no_rows(client):
    big = da.from_array(blobs(20_000, 3, 4), chunks=5000).persist()
    model = KMeans(4, random_state=0).fit(big)
    stored = pickle.dumps(model)
    assert len(stored) < 2000
    assert hasattr(model, "labels_")
    np.testing.assert_array_equal(pickle.loads(stored).predict(X), model.predict(X))


def test_the_largest_cluster_comes_first():
    sizes = KMeans(8, tol=0, random_state=0).fit(X).cluster_sizes_
    assert sizes.tolist() == sorted(sizes, reverse=True)


def test_the_callback_sees_each_iteration_with_its_own_inertia():
    seen = []
    model = KMeans(4, init=X[:4], callback=seen.append).fit(X)
    assert [record.iteration for record in seen] == list(range(1, model.n_iter_ + 1))
    assert [record.inertia for record in seen] == model.inertia_history_.tolist()
    for record in seen:
        assert record.inertia == pytest.approx(costs(X, record.centers).min(axis=1).sum())
    np.testing.assert_array_equal(seen[-1].centers, model.cluster_centers_)


@pytest.mark.parametrize(("verbose", "shown"), [(True, True), (False, False), ("auto", False)])
def test_progress_goes_to_stderr_and_by_default_only_to_a_terminal(verbose, shown, capsys):
    model = KMeans(4, init=X[:4], verbose=verbose).fit(X)
    out, err = capsys.readouterr()
    assert (out, f"{model.n_passes_} passes" in err, bool(err)) == ("", shown, shown)


def test_neither_the_rows_nor_the_initial_centers_are_changed():
    rows, init = X.copy(), X[:4].copy()
    KMeans(4, init=init, standardize=True, metric="cosine").fit(rows)
    np.testing.assert_array_equal(rows, X)
    np.testing.assert_array_equal(init, X[:4])


@pytest.mark.parametrize("options", [{}, {"init": X[:3]}, {"standardize": True}, {"metric": "cosine"}])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_a_value_that_is_not_finite_is_located(value, word, options):
    rows = np.tile(X, (20, 1))
    rows[7004, 1] = value
    with pytest.raises(ValueError, match=f"{word} at row 7004.*nodata="):
        KMeans(3, **options).fit(da.from_array(rows, chunks=1000))


@pytest.mark.parametrize("method", ["predict", "transform", "score"])
def test_new_rows_are_checked_too(method):
    use = getattr(KMeans(3).fit(X), method)
    with pytest.raises(ValueError, match="NaN at row 1"):
        use([[0, 0, 0], [0, np.nan, 0]])
    with pytest.raises(ValueError, match="X has 2 features, but KMeans is expecting 3"):
        use(X[:, :2])


@pytest.mark.parametrize(
    ("rows", "weights", "message"),
    [
        (X[:4], None, "n_samples=4 should be >= n_clusters=5"),
        (open_data(np.repeat([[1.0], [0.0]], [4, 9], axis=0), nodata=0), None, "n_samples=4 should be >="),
        (open_data(np.zeros((9, 2)), nodata=0), None, "Every row is missing"),
        (X, np.zeros(600), "Every sample weight is zero"),
        (X, -np.ones(600), "negative"),
        (X, np.ones(5), "sample_weight has shape"),
        (X * 1e200, None, "too large to square"),
        (X[:0], None, "empty"),
        (X.astype(complex), None, "Complex"),
        (np.full((9, 2), "a"), None, "text|string"),
        ("no-such.zarr", None, "no-such.zarr"),
    ],
)
@pytest.mark.parametrize("init", ["k-means||", "random", "array"])
def test_bad_input_gets_an_error_that_names_the_cause(rows, weights, message, init):
    with pytest.raises((ValueError, TypeError, FileNotFoundError), match=message):  # noqa: PT012
        init = np.ones((5, open_data(rows).n_features)) if init == "array" else init
        KMeans(5, init=init).fit(rows, sample_weight=weights)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_clusters": 0}, "n_clusters must be a whole number"),
        ({"n_clusters": 2.0}, "n_clusters must be a whole number"),
        ({"metric": "l2"}, "metric must be one of 'euclidean'"),
        ({"init": "kmeans"}, "init must be"),
        ({"init": X[:2]}, "shape of the initial centers"),
        ({"init": np.full((8, 3), np.nan)}, "initial centers contain NaN"),
        ({"tol": -1}, "tol must be"),
        ({"memory_limit": "lots"}, "memory_limit must be"),
        ({"n_clusters": 10**9}, "the limit is"),
    ],
)
def test_a_bad_parameter_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        KMeans(**options).fit(X)
