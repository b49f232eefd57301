import pickle

import dask.array as da
import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from dkmeans import KMeans, MiniBatchKMeans, load_model, open_data
from tests.reference import blobs, costs, unit

X = blobs(2000, 3, 8, spread=3)
LARGER_THAN_THE_SAMPLE = blobs(150_000, 4, 16, spread=3)
METRICS = ["euclidean", "chebyshev", "cosine"]
EXCUSED = {
    f"check_sample_weight_equivalence_on_{kind}_data": "random draws follow a row's position"
    for kind in ("dense", "sparse")
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([MiniBatchKMeans()], expected_failed_checks=lambda _: EXCUSED)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def assert_describes(model, rows, weights=1):
    distances = costs(rows, model.cluster_centers_, model.metric)
    assert_array_equal(model.labels_, distances.argmin(axis=1))
    assert_array_equal(model.cluster_sizes_, np.bincount(model.labels_, minlength=model.n_clusters))
    assert model.inertia_ == pytest.approx((distances.min(axis=1) * weights).sum())
    assert (len(model.inertia_history_), model.inertia_history_[-1]) == (model.n_iter_, model.inertia_)


@pytest.mark.parametrize("metric", METRICS)
def test_two_reads_give_exact_figures_for_all_rows(metric):
    rows = LARGER_THAN_THE_SAMPLE
    weights = np.random.default_rng(0).uniform(0.5, 2, len(rows))
    model = MiniBatchKMeans(8, metric=metric, random_state=0).fit(rows, sample_weight=weights)
    assert_describes(model, rows, weights)
    assert (model.n_passes_, model.converged_) == (2, True)


def test_sorted_rows_come_as_close_to_kmeans_as_shuffled_ones():
    exact = KMeans(8, random_state=0).fit(LARGER_THAN_THE_SAMPLE)
    for rows in LARGER_THAN_THE_SAMPLE, LARGER_THAN_THE_SAMPLE[np.argsort(exact.labels_)]:
        assert MiniBatchKMeans(8, random_state=0).fit(rows).inertia_ < 1.01 * exact.inertia_


def test_a_store_on_a_cluster_gives_what_the_array_gives(tmp_path, client):
    zarr.create_array(tmp_path / "rows.zarr", data=LARGER_THAN_THE_SAMPLE, chunks=(7000, 4))
    eager = MiniBatchKMeans(8, random_state=0).fit(LARGER_THAN_THE_SAMPLE)
    lazy = MiniBatchKMeans(8, random_state=0, memory_limit=0).fit(tmp_path / "rows.zarr")
    assert_array_equal(lazy.cluster_centers_, eager.cluster_centers_)
    assert_array_equal(lazy.labels_.compute(), eager.labels_)


def test_smaller_batches_get_further_in_one_epoch():
    def inertia(batch_size):
        return MiniBatchKMeans(8, init=X[:8], batch_size=batch_size, max_iter=1).fit(X).inertia_

    labels = costs(X, X[:8]).argmin(axis=1)
    one_lloyd_step = np.array([X[labels == j].mean(axis=0) for j in range(8)])
    assert inertia(len(X)) == pytest.approx(costs(X, one_lloyd_step).min(axis=1).sum())
    assert inertia(50) < 0.99 * inertia(len(X))


def test_tol_and_max_iter_end_the_epochs():
    def fit(**parameters):
        return MiniBatchKMeans(8, init="random", random_state=0, **parameters).fit(X)

    assert (fit(max_iter=2).n_iter_, fit(max_iter=2).converged_) == (2, False)
    assert fit(tol=0.1).n_iter_ < fit(tol=0).n_iter_


def test_a_row_that_the_sample_misses_still_gets_an_unused_center():
    rows = np.zeros((100_000, 1))
    rows[-1], weights = 1, np.ones(len(rows))
    weights[-1] = 1e-9
    model = MiniBatchKMeans(2, random_state=0).fit(rows, sample_weight=weights)
    assert model.cluster_sizes_.tolist() == [99_999, 1]


@pytest.mark.parametrize("metric", METRICS)
def test_a_stream_keeps_each_center_at_the_mean_of_its_rows(metric):
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    points = unit(X) if metric == "cosine" else X
    model = MiniBatchKMeans(4, metric=metric, random_state=0).partial_fit(X[:500], sample_weight=weights[:500])
    given = model.labels_
    for low, high in (500, 501), (501, 1200), (1200, 2000):
        given = np.append(given, costs(X[low:high], model.cluster_centers_, metric).argmin(axis=1))
        model.partial_fit(X[low:high], sample_weight=weights[low:high])
        means = np.array([np.average(points[:high], 0, weights[:high] * (given == j)) for j in range(4)])
        assert_allclose(model.cluster_centers_, unit(means) if metric == "cosine" else means)
        assert_describes(model, X[low:high], weights[low:high])


def test_a_stream_goes_on_after_saving_or_pickling(tmp_path):
    model = MiniBatchKMeans(4, standardize=True, random_state=0).fit(X[:1000] * [1, 10, 100])
    model.save(tmp_path / "model.zarr")
    copies, scale = [load_model(tmp_path / "model.zarr"), pickle.loads(pickle.dumps(model))], model.scale_
    batch = X[1000:] * [1, 10, 100]
    model.partial_fit(batch)
    assert_array_equal(model.scale_, scale)
    for copy in copies:
        copy.partial_fit(da.from_array(batch, chunks=(300, 3)))
        assert_allclose(copy.cluster_centers_, model.cluster_centers_)
        assert_array_equal(copy.labels_.compute(), model.labels_)


def test_a_center_that_the_first_batch_left_unused_is_put_to_work():
    with pytest.warns(ConvergenceWarning, match="1 distinct clusters"):
        model = MiniBatchKMeans(2, random_state=0).partial_fit([[1.0], [1.0]])
    assert model.partial_fit([[1.0], [9.0]]).cluster_centers_.tolist() == [[1.0], [9.0]]


def test_a_batch_of_missing_rows_moves_nothing():
    model = MiniBatchKMeans(2, random_state=0).partial_fit(open_data(np.c_[[0.0, 1, 10, 11]], nodata=-9))
    model.partial_fit([[-9.0], [-9.0]])
    assert (model.labels_.tolist(), model.cluster_centers_.tolist()) == ([-1, -1], [[0.5], [10.5]])


def test_a_refused_batch_leaves_the_model_as_it_was():
    model = MiniBatchKMeans(8, random_state=0)
    with pytest.raises(ValueError, match="n_samples=3 should be >= n_clusters=8"):
        model.partial_fit(X[:3])
    centers = model.partial_fit(X).cluster_centers_.copy()
    with pytest.raises(ValueError, match="NaN at row 0"):
        model.partial_fit([[np.nan, 0, 0]])
    with pytest.raises(ValueError, match="has 8 clusters"):
        model.set_params(n_clusters=3).partial_fit(X)
    assert_array_equal(model.cluster_centers_, centers)


@pytest.mark.parametrize(
    ("parameters", "message"), [({"metric": "manhattan"}, "use KMeans"), ({"batch_size": 0}, "batch_size must")]
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        MiniBatchKMeans(**parameters).fit(X)
