import pickle

import dask.array as da
import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from dkmeans import SpectralKMeans, load_model, open_data
from tests.reference import costs

X, RING = make_circles((1200, 800), noise=0.05, factor=0.5, random_state=0)
EXCUSED = {
    f"check_sample_weight_equivalence_on_{kind}_data": "random draws follow a row's position"
    for kind in ("dense", "sparse")
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([SpectralKMeans()], expected_failed_checks=lambda _: EXCUSED)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def spirals(seed):
    arm, turn = np.arange(600) % 3, np.sqrt(np.linspace(1, 80, 600))
    points = turn * np.exp(1j * (turn + 2 * np.pi / 3 * arm))
    return np.c_[points.real, points.imag] + np.random.default_rng(seed).normal(0, 0.03, (600, 2)), arm


SHAPES = {
    "rings": lambda seed: make_circles(500, noise=0.1, factor=0.5, random_state=seed),
    "large rings": lambda seed: make_circles(20_000, noise=0.1, factor=0.5, random_state=seed),
    "unequal rings": lambda seed: make_circles((2000, 150), noise=0.07, factor=0.5, random_state=seed),
    "moons": lambda seed: make_moons(500, noise=0.1, random_state=seed),
    "spirals": spirals,
    "unequal blobs": lambda seed: make_blobs([600, 200, 50, 20], n_features=20, random_state=seed),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_finds_shapes_given_only_their_number(shape):
    scores = []
    for seed in range(5):
        rows, truth = SHAPES[shape](seed)
        labels = SpectralKMeans(truth.max() + 1, random_state=seed).fit_predict(rows)
        scores.append(adjusted_rand_score(truth, labels))
    assert np.median(scores) > 0.9


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
def test_a_row_has_the_cluster_of_its_nearest_landmark(metric):
    rows = np.c_[X, np.ones(len(X))]  # Seen from the origin, these are still two rings.
    model = SpectralKMeans(2, metric=metric, random_state=0).fit(rows)
    distances = costs(rows, model.cluster_centers_, metric)
    assert_array_equal(model.labels_, model.landmark_labels_[distances.argmin(axis=1)])
    assert_array_equal(model.labels_, RING)
    assert model.inertia_ == pytest.approx(distances.min(axis=1).sum())
    assert (model.cluster_sizes_.tolist(), model.n_passes_) == ([1200, 800], 2)


def test_chunks_workers_and_memory_change_nothing(tmp_path, client):
    rows, _ = make_circles(30_000, noise=0.1, factor=0.5, random_state=0)
    zarr.create_array(tmp_path / "rows.zarr", data=rows, chunks=(1700, 2))
    eager = SpectralKMeans(2, random_state=0).fit(rows)
    for source in tmp_path / "rows.zarr", da.from_array(rows, chunks=((0, 1, 29_999), (1, 1))):
        lazy = SpectralKMeans(2, random_state=0, memory_limit=0).fit(source)
        assert_array_equal(lazy.cluster_centers_, eager.cluster_centers_)
        assert_array_equal(lazy.labels_.compute(), eager.labels_)


def test_saved_and_pickled_models_label_new_rows(tmp_path):
    model = SpectralKMeans(2, standardize=True, random_state=0).fit(X * [1, 1000])
    model.save(tmp_path / "model.zarr")
    new, ring = make_circles(200, noise=0.03, factor=0.5, random_state=1)
    for copy in load_model(tmp_path / "model.zarr"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict(new * [1, 1000]), ring)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_weights_make_the_density_in_any_unit(unit):
    grid = np.mgrid[-1.3:1.3:60j, -1.3:1.3:60j].reshape(2, -1).T
    radius = np.hypot(*grid.T)
    density = np.exp(-(((radius - 1) / 0.1) ** 2)) + np.exp(-(((radius - 0.5) / 0.1) ** 2))
    model = SpectralKMeans(2, random_state=0).fit(grid, sample_weight=density * unit)
    assert_array_equal(model.predict(X), RING)


def test_a_heap_of_equal_rows_does_not_hide_the_shapes():
    rows = np.r_[X, np.full((100_000, 2), 5.0)]
    assert_array_equal(SpectralKMeans(3, random_state=0).fit_predict(rows)[: len(X)], RING + 1)


def test_a_far_outlier_does_not_take_a_cluster():
    assert_array_equal(SpectralKMeans(2, random_state=0).fit_predict(np.r_[X, [[50, 50]]])[:-1], RING)


def test_missing_rows_are_left_out():
    model = SpectralKMeans(2, random_state=0).fit(open_data(np.r_[X, [[-9, -9]]], nodata=-9))
    assert_array_equal(model.labels_, [*RING, -1])
    assert model.n_missing_ == 1


def test_with_too_few_clusters_the_nearest_groups_are_joined():
    rows, blob = make_blobs(400, centers=[[0, 0], [20, 0], [100, 0], [120, 0]], random_state=0)
    assert adjusted_rand_score(blob // 2, SpectralKMeans(2, random_state=0).fit_predict(rows)) == 1


def test_one_cluster_takes_every_row():
    assert SpectralKMeans(1, random_state=0).fit(X).cluster_sizes_.tolist() == [len(X)]


def test_repeated_rows_leave_fewer_landmarks():
    rows = np.repeat([[0.0], [1.0], [10.0]], [50, 40, 30], axis=0)
    model = SpectralKMeans(2, random_state=0).fit(rows)
    assert (len(model.cluster_centers_), model.cluster_sizes_.tolist()) == (3, [90, 30])
    with pytest.warns(ConvergenceWarning, match="3 distinct clusters"):
        assert SpectralKMeans(4, random_state=0).fit(rows).cluster_sizes_.tolist() == [50, 40, 30, 0]


def test_the_landmark_count_can_be_given():
    model = SpectralKMeans(2, n_landmarks=50, random_state=0).fit(X)
    assert model.transform(X).shape == (len(X), 50)
    assert_array_equal(model.labels_, RING)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_landmarks": 7}, "from n_clusters=8 to 2048"),
        ({"n_landmarks": 5000}, "from n_clusters=8 to 2048"),
        ({"n_clusters": 600}, "the limit is 512"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        SpectralKMeans(**parameters).fit(X)
