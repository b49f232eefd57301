"""`from_centers`, and `partial_fit` of `KMeans`."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dkmeans import KMeans, MiniBatchKMeans, load_model, open_data
from tests.reference import blobs, center, costs, unit

X = blobs(1200, 3, 4, spread=4) * [1, 3, 9]
WEIGHTS = np.random.default_rng(0).integers(1, 4, len(X))


def updated(anchors, held, rows, weights, metric):
    """Every state of Lloyd's loop with each old center held in its own cluster, as (cost, centers)."""
    rows, centers, states = unit(rows) if metric == "cosine" else rows, anchors, []
    for _ in range(60):
        distances = costs(rows, centers, metric)
        states.append((distances.min(axis=1) @ weights + costs(anchors, centers, metric).diagonal() @ held, centers))
        members = [distances.argmin(axis=1) == j for j in range(len(anchors))]
        groups = [
            (np.vstack([rows[own], anchors[j]]), np.append(weights[own], held[j])) for j, own in enumerate(members)
        ]
        centers = np.array([center(*group, metric) for group in groups])
    return states


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
@pytest.mark.parametrize(("standardize", "lazy"), [(False, False), (True, True)])
def test_old_rows_count_as_their_centers(metric, standardize, lazy, small_blocks):
    model = KMeans(4, metric=metric, standardize=standardize, init=X[:4], tol=0).fit(
        X[:200], sample_weight=WEIGHTS[:200]
    )
    mean, scale = (model.mean_, model.scale_) if standardize else (0, 1)
    held, new = np.bincount(model.labels_, WEIGHTS[:200]).astype(int), X[200:] + 1
    states = updated((model.cluster_centers_ - mean) / scale, held, (new - mean) / scale, WEIGHTS[200:], metric)
    expected = min(states, key=lambda state: state[0])[1] if metric == "chebyshev" else states[-1][1]

    model.partial_fit(da.from_array(new, (300, 3)) if lazy else new, sample_weight=WEIGHTS[200:])
    assert_allclose(model.cluster_centers_, expected * scale + mean)
    distances = costs((new - mean) / scale, expected, metric)
    assert_array_equal(model.labels_, distances.argmin(axis=1))
    assert model.inertia_ == model.inertia_history_[-1] == pytest.approx(distances.min(axis=1) @ WEIGHTS[200:])
    assert_allclose(model.running_weights_, held + np.bincount(distances.argmin(axis=1), WEIGHTS[200:], 4))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("standardize", [False, True])
def test_a_cluster_with_no_new_row_stays_where_it_is(metric, standardize):
    model = KMeans(4, metric=metric, standardize=standardize, random_state=0).fit(X)
    before = model.cluster_centers_.copy()
    model.partial_fit(X[model.labels_ == 2][:3])
    assert_array_equal(np.delete(model.cluster_centers_, 2, 0), np.delete(before, 2, 0))
    before = model.cluster_centers_.copy()
    assert_array_equal(model.partial_fit(open_data(np.full((2, 3), -9), nodata=-9)).cluster_centers_, before)


def test_a_tenth_more_rows_keep_the_labels_and_match_a_refit():
    rows = blobs(22_000, 8, 12, spread=4)
    model = KMeans(12, random_state=0).fit(rows[:20_000])
    old = model.labels_
    assert (model.partial_fit(rows[20_000:]).predict(rows[:20_000]) == old).mean() >= 0.99
    assert -model.score(rows) <= 1.005 * KMeans(12, random_state=0).fit(rows).inertia_


def test_updates_add_up_across_saving(tmp_path):
    KMeans(2, random_state=0).partial_fit([[0.0], [2], [20], [22]]).partial_fit([[4.0]]).save(tmp_path / "model")
    assert load_model(tmp_path / "model").partial_fit([[6.0]]).cluster_centers_.tolist() == [[3], [21]]


@pytest.mark.parametrize("estimator", [KMeans, MiniBatchKMeans])
def test_given_centers_label_save_and_take_rows(tmp_path, estimator):
    estimator.from_centers(pd.DataFrame({"a": [10.0, 0], "b": [1, 1]})).save(tmp_path / "model")
    model, rows = load_model(tmp_path / "model"), pd.DataFrame({"b": [1.0, 3, 5], "a": [8.0, 1, 3]})
    assert model.predict(rows).tolist() == [0, 1, 1]
    assert model.partial_fit(rows).cluster_centers_.tolist() == [[8, 1], [2, 4]]


def test_given_centers_are_copied_and_stay_without_rows():
    centers = np.array([[0.0], [100]])
    model = KMeans.from_centers(centers)
    centers += 1
    assert model.partial_fit([[1.0], [5]]).cluster_centers_.tolist() == [[3], [100]]


def test_given_cosine_centers_count_by_direction():
    labels, distances = KMeans.from_centers([[30, 0], [0, 0.1]], metric="cosine").nearest([[3.0, 4]])
    assert (labels[0], distances[0]) == (1, pytest.approx(0.2))


@pytest.mark.parametrize(
    ("centers", "metric", "message"),
    [
        ([1, 2], "euclidean", "shape"),
        ([[np.nan]], "euclidean", "NaN"),
        ([[0]], "cosine", "direction"),
        ([[1]], "l2", "metric"),
    ],
)
def test_bad_centers_are_refused(centers, metric, message):
    with pytest.raises(ValueError, match=message):
        KMeans.from_centers(centers, metric=metric)
